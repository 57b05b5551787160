package answers

import (
	"bytes"
	"encoding/json"
	"strings"
	"unicode/utf8"

	"github.com/cespare/xxhash/v2"
)

// A place is one path in a document, with a digest of all that lies there.
type place struct {
	parent *place
	step
	children map[step]*place
	cells    []cell
	// values sums the hashes of the cells. placed does so with their positions.
	values, placed uint64
	kinds          kind
}

// A step leads to a key of an object, to every element of an array, or to a header.
type step struct {
	key             string
	element, header bool
}

// A cell is one value, or one word of a text. An object or array is only its kind.
type cell struct {
	hash uint64
	item int32 // counts the elements of the array that it is in
}

// A kind is a set of sorts of value. Noise may change a value, but seldom its sort.
type kind uint8

const (
	null kind = 1 << iota
	boolean
	number
	emptyText
	text
	object
	array
)

// An outliner builds the places of one document.
type outliner struct{ places, unzipped int }

func (o *outliner) child(p *place, s step) *place {
	child := p.children[s]
	if child == nil {
		if p.children == nil {
			p.children = map[step]*place{}
		}
		s.key = strings.Clone(s.key)
		child = &place{parent: p, step: s}
		p.children[s] = child
		o.places++
	}
	return child
}

// A position is where in its arrays a value lies.
type position struct {
	hash uint64 // of all their indices
	item int32
}

func (p *place) add(k kind, hash uint64, at position) {
	hash = blend(uint64(k), hash)
	p.cells, p.kinds = append(p.cells, cell{hash, at.item}), p.kinds|k
	p.values += hash
	p.placed += blend(at.hash, hash)
}

// leaf reports whether p holds any value that is no object or array.
func (p *place) leaf() bool { return p.kinds&^(object|array) != 0 }

// next is the position of a value that has none but its order.
func (p *place) next() position { return position{uint64(len(p.cells)), -1} }

// addWords adds a text word by word, so that one random word hides no other.
func (p *place) addWords(words []byte) {
	for word := range bytes.FieldsFuncSeq(words, func(c rune) bool { return c <= ' ' || c == ',' || c == '&' }) {
		p.add(text, xxhash.Sum64(word), p.next())
	}
}

// outline returns the root of a document of any media type.
func outline(media string, content []byte) (*place, error) {
	o, root := new(outliner), new(place)
	content = bytes.TrimPrefix(content, []byte("\ufeff"))
	read := true
	switch {
	case isGRPC(media):
		read = o.readFrames(root, content)
	case json.Valid(content):
		_, read = o.readJSON(root, content, position{item: -1}, 0)
	case strings.Contains(media, "html"):
		o.readHTML(root, content)
	case strings.HasSuffix(media, "xml") && o.readXML(root, content):
	case utf8.Valid(content):
		o, root = new(outliner), new(place)
		root.addWords(content)
	default:
		o, root = new(outliner), new(place)
		root.add(text, xxhash.Sum64(content), position{})
	}
	if !read || o.places > maxPlaces {
		return nil, errIntricate
	}
	return root, nil
}

// blend hashes a pair.
func blend(a, b uint64) uint64 {
	x := (a*0x9e3779b97f4a7c15 + b) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>29) * 0x94d049bb133111eb
	return x ^ x>>32
}
