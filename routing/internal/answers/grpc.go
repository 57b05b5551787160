package answers

import (
	"encoding/binary"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/cespare/xxhash/v2"
)

func isGRPC(media string) bool { return strings.HasPrefix(media, "application/grpc") }

// readFrames adds the messages of a gRPC answer. With no schema, a field's key is its number.
func (o *outliner) readFrames(root *place, content []byte) bool {
	for len(content) > 0 {
		if len(content) < 5 || int64(binary.BigEndian.Uint32(content[1:])) > int64(len(content)-5) {
			root.add(text, xxhash.Sum64(content), root.next()) // as in base64
			break
		}
		flags, end := content[0], 5+int(binary.BigEndian.Uint32(content[1:]))
		message := content[5:end]
		content = content[end:]
		if flags&1 != 0 {
			var err error
			message, err = Answer{Coding: "gzip", Body: message}.content()
			if o.unzipped += len(message); err != nil || o.unzipped > MaxBytes {
				return false
			}
		}
		if flags&0x80 == 0 && isMessage(message) {
			o.readMessage(root, message, root.next(), 0)
		} else { // gRPC-Web's trailers, or JSON
			root.addWords(message)
		}
	}
	return true
}

// A field is one of a message in the wire format of Protocol Buffers.
type field struct {
	number uint64
	value  []byte
	nested bool // it has a length, and so is text, bytes or a message
}

func cutField(data []byte) (f field, rest []byte, ok bool) {
	tag, n := binary.Uvarint(data)
	if n <= 0 || tag>>3 == 0 {
		return f, nil, false
	}
	data, f.number = data[n:], tag>>3
	varint, n := binary.Uvarint(data)
	var size uint64
	switch wire := tag & 7; {
	case wire == 1:
		size = 8
	case wire == 5:
		size = 4
	case wire == 0 && n > 0:
		size = uint64(n)
	case wire == 2 && n > 0:
		data, size, f.nested = data[n:], varint, true
	default:
		return f, nil, false
	}
	if size > uint64(len(data)) {
		return f, nil, false
	}
	f.value = data[:size]
	return f, data[size:], true
}

func isMessage(data []byte) bool {
	ok := true
	for ok && len(data) > 0 {
		_, data, ok = cutField(data)
	}
	return ok
}

func (o *outliner) readMessage(p *place, data []byte, at position, depth int) {
	p.add(object, 0, at)
	for len(data) > 0 && o.places <= maxPlaces {
		var f field
		f, data, _ = cutField(data)
		child := o.child(p, step{key: strconv.FormatUint(f.number, 10)})
		if f.nested && depth < maxDepth && !isText(f.value) && isMessage(f.value) {
			o.readMessage(child, f.value, child.next(), depth+1)
		} else {
			child.add(text, xxhash.Sum64(f.value), child.next())
		}
	}
}

// isText keeps words from being read as a message. Most of those hold a byte that is no
// letter in the tags of their first fields.
func isText(data []byte) bool {
	return utf8.Valid(data) && !slices.ContainsFunc(data, func(c byte) bool { return c < ' ' })
}
