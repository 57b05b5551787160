package address

import (
	"strconv"
	"strings"
)

// MaxName is the length of the longest name, which is that of a DNS name.
const MaxName = 253

// IsName reports whether a function, lane or host may be called s.
func IsName(s string) bool {
	return len(s) <= MaxName && ConsistsOf(s, "-_.") && s[0] != '.' && s[0] != '-'
}

// ConsistsOf reports whether s is one or more letters, digits and extra bytes.
func ConsistsOf(s, extra string) bool {
	for i := range len(s) {
		if !IsAlphanumeric(s[i]) && strings.IndexByte(extra, s[i]) < 0 {
			return false
		}
	}
	return s != ""
}

// IsAlphanumeric reports whether c is an ASCII letter or digit.
func IsAlphanumeric(c byte) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9'
}

// HasDotSegment reports whether any server might read a segment of the escaped
// path as "." or "..". Servers differ: some decode twice, take a backslash for
// a slash, cut a segment at ';', or skip white space.
func HasDotSegment(path string) bool {
	if strings.IndexByte(path, '.') < 0 && strings.IndexByte(path, '%') < 0 {
		return false
	}
	for segment := range strings.FieldsFuncSeq(decodeFully(path), func(r rune) bool { return r == '/' || r == '\\' }) {
		if end := strings.IndexAny(segment, ";?#\x00"); end >= 0 {
			segment = segment[:end]
		}
		if segment = strings.TrimRight(segment, " "); segment == "." || segment == ".." {
			return true
		}
	}
	return false
}

// decodeFully decodes escapes, and those that decoding brings about, in a single
// pass. It drops tabs and line breaks, as a WHATWG URL parser does.
func decodeFully(path string) string {
	if !strings.Contains(path, "%") {
		return path
	}
	out := make([]byte, 0, len(path))
	for i := range len(path) {
		out = append(out, path[i])
		for n := len(out); n >= 3 && out[n-3] == '%'; n = len(out) {
			c, err := strconv.ParseUint(string(out[n-2:]), 16, 8)
			if err != nil {
				break
			}
			if out = out[:n-3]; c != '\t' && c != '\n' && c != '\r' {
				out = append(out, byte(c))
			}
		}
	}
	return string(out)
}
