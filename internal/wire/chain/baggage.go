package chain

import (
	"bytes"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/fnmesh/fnmesh/internal/wire/address"
)

const (
	// Our members start with this, then '.' or '-'.
	memberPrefix    = "fnmesh"
	signatureMember = "-signed"
	// maxSignature is above the longest that [State.Sign] makes.
	maxSignature = 3000

	// W3C Baggage obliges a hop to forward this many bytes and members, and
	// lets it drop the rest.
	maxBaggageBytes   = 8192
	maxBaggageMembers = 64

	// MaxMet is the most met conditions that a chain carries.
	MaxMet = 256
)

// State is what a chain's calls share: the fnmesh.* and fnmesh-* members of W3C baggage.
type State struct {
	// From is the function being called, and so the caller of its own calls.
	From string
	// Revision is the tag of its revision.
	Revision string
	// Key is the hash of the sticky key, if HasKey. Drawn says that the
	// entering request had none, so that it is random.
	Key           uint64
	HasKey, Drawn bool
	Lane          string
	// Depth counts the routed calls so far. It is 0 where a chain starts.
	Depth int
	// Met identifies the header and cookie conditions that the entering request
	// met.
	Met []uint64
	// Repeat says that a try above this one is repeating work that ran, so the
	// hops below it try once.
	Repeat bool
	// Mirror says that the chain is a mirror's copy, and Repeatable that its calls
	// are safe to make again. Only the signature carries the latter.
	Mirror, Repeatable bool
	// Link tells the calls of this chain from those of any other. It is 0 unless
	// somebody listens at the router where the chain entered.
	Link uint64
	// Pins holds the chain's side of each release. See [Pin].
	Pins string
	// Attributes are what the embedder said of the entering request.
	Attributes map[string]string
	// Signature vouches for Mirror, Repeatable and Attributes. See [State.Verify].
	Signature string
}

// Parse reads the values of the baggage header. It skips malformed members, and
// of repeated ones takes the last. It verifies nothing.
func Parse(baggage []string) State {
	var s State
	for member := range Items(baggage) {
		name, value, ours := ownMember(member)
		if !ours {
			continue
		}
		switch name {
		case ".from":
			s.From = value
		case ".key", ".draw":
			if key, err := strconv.ParseUint(value, 16, 64); err == nil {
				s.Key, s.HasKey, s.Drawn = key, true, name == ".draw"
			}
		case ".lane":
			s.Lane = value
		case ".depth":
			if depth, err := strconv.ParseUint(value, 10, 30); err == nil {
				s.Depth = int(depth)
			}
		case ".met":
			s.Met = s.Met[:0]
			for text := range strings.SplitSeq(value, ".") {
				if id, err := strconv.ParseUint(text, 16, 64); err == nil && len(s.Met) < MaxMet {
					s.Met = append(s.Met, id)
				}
			}
		case ".repeat":
			s.Repeat = value == "1"
		case ".mirror":
			s.Mirror = value == "1"
		case "-rev":
			s.Revision = value
		case "-pins":
			if ArePins(value) {
				s.Pins = value
			}
		case signatureMember:
			s.Signature = "?" // which no key verifies
			if len(value) <= maxSignature && address.ConsistsOf(value, "-_.") {
				s.Signature = value
			}
		case "-link":
			s.Link, _ = strconv.ParseUint(value, 16, 64)
		default:
			if name, ok := strings.CutPrefix(name, attributePrefix); ok {
				s.readAttribute(name, value)
			}
		}
	}
	return s
}

// Format returns a baggage header that holds s, followed by as many of the
// other owners' members in baggage as the W3C limits leave room for. Ours go
// first, so that a client cannot push them out by filling the header. Malformed
// members are dropped, since one can make a hop's parser discard them all.
func (s *State) Format(baggage []string) string {
	b := make([]byte, 0, 224)
	if s.From != "" {
		b = append(member(b, ".from"), escape(s.From)...)
	}
	if s.HasKey {
		name := ".key"
		if s.Drawn {
			name = ".draw"
		}
		b = strconv.AppendUint(member(b, name), s.Key, 16)
	}
	if s.Depth > 0 {
		b = strconv.AppendInt(member(b, ".depth"), int64(s.Depth), 10)
	}
	if s.Lane != "" {
		b = append(member(b, ".lane"), escape(s.Lane)...)
	}
	for i, id := range s.Met[:min(len(s.Met), MaxMet)] {
		if i == 0 {
			b = member(b, ".met")
		} else {
			b = append(b, '.')
		}
		b = strconv.AppendUint(b, id, 16)
	}
	if s.Repeat {
		b = append(member(b, ".repeat"), '1')
	}
	if s.Mirror {
		b = append(member(b, ".mirror"), '1')
	}
	if s.Revision != "" {
		b = append(member(b, "-rev"), escape(s.Revision)...)
	}
	if s.Pins != "" {
		b = append(member(b, "-pins"), s.Pins...)
	}
	if s.Link != 0 {
		b = strconv.AppendUint(member(b, "-link"), s.Link, 16)
	}
	if len(s.Attributes) > 0 {
		for _, name := range slices.Sorted(maps.Keys(s.Attributes)) {
			b = append(member(b, attributePrefix+name), escape(s.Attributes[name])...)
		}
	}
	if s.Signature != "" {
		b = append(member(b, signatureMember), s.Signature...)
	}

	room := maxBaggageMembers
	if len(b) > 0 {
		room -= 1 + bytes.Count(b, []byte{','})
	}
	for other := range Items(baggage) {
		size := len(b) + min(len(b), 1) + len(other)
		if _, _, ours := ownMember(other); ours || room == 0 || size > maxBaggageBytes || !wellFormed(other) {
			continue
		}
		b = append(separate(b), other...)
		room--
	}
	return string(b)
}

// ownMember splits "fnmesh.name = value;properties" into ".name" and the value.
// It accepts the prefix in any letter case, since some tracing libraries fold keys,
// and a member that is not recognised here would pass the public entrance.
func ownMember(member string) (name, value string, ours bool) {
	if !hasOurPrefix(member) {
		// Some also decode keys, which would turn fnmesh%2Efrom into ours.
		key, _, _ := strings.Cut(member, "=")
		if plain, err := url.QueryUnescape(key); err == nil && plain != key {
			ours = hasOurPrefix(strings.TrimSpace(plain))
		}
		return "", "", ours
	}
	pair, _, _ := strings.Cut(member[len(memberPrefix):], ";")
	name, value, _ = strings.Cut(pair, "=")
	value, _ = url.PathUnescape(strings.TrimSpace(value)) // a bad escape reads as empty
	return strings.TrimSpace(name), value, true
}

func hasOurPrefix(key string) bool {
	const n = len(memberPrefix)
	return len(key) > n && (key[n] == '.' || key[n] == '-') && strings.EqualFold(key[:n], memberPrefix)
}

// wellFormed reports whether a member follows the W3C grammar: key=value, then
// any properties, each ";key" or ";key=value".
func wellFormed(member string) bool {
	const space = " \t"
	property := false
	for pair := range strings.SplitSeq(member, ";") {
		key, value, hasValue := strings.Cut(pair, "=")
		key, value = strings.Trim(key, space), strings.Trim(value, space)
		if key == "" || !hasValue && !property || !isVisible(key, `"(),/:;<=>?@[\]{}`) || !isVisible(value, `"\`) {
			return false
		}
		if _, err := url.PathUnescape(value); err != nil {
			return false
		}
		property = true
	}
	return true
}

// isVisible reports whether s is all visible ASCII, with none of except.
func isVisible(s, except string) bool {
	return !strings.ContainsFunc(s, func(r rune) bool { return r <= ' ' || r > '~' }) && !strings.ContainsAny(s, except)
}

func member(b []byte, name string) []byte {
	b = append(separate(b), memberPrefix...)
	return append(append(b, name...), '=')
}

func separate(b []byte) []byte {
	if len(b) == 0 {
		return b
	}
	return append(b, ',')
}

// escape percent-encodes a value. In baggage '+' is not a space.
func escape(value string) string {
	if address.ConsistsOf(value, "-_.") {
		return value
	}
	return strings.ReplaceAll(url.QueryEscape(value), "+", "%20")
}
