// Package urlpath reads and compares escaped paths without respelling them.
package urlpath

import (
	"net/url"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/fnmesh/fnmesh/internal/wire/address"
)

// Raw returns u's path as the client wrote it. EscapedPath alone would
// re-encode one that holds a byte such as '|', and turn its %2F into a slash.
func Raw(u *url.URL) string {
	if u.RawPath != "" && !strings.ContainsFunc(u.RawPath, Unsendable) {
		if path, err := url.PathUnescape(u.RawPath); err == nil && path == u.Path {
			return u.RawPath
		}
	}
	return u.EscapedPath()
}

// isPlain reports whether a path has only one spelling, as most do.
func isPlain(path string) bool { return address.ConsistsOf(path, "/-_.") }

// Unsendable reports whether r would end a path, or a request line.
func Unsendable(r rune) bool { return r <= ' ' || r == 0x7f || r == '?' || r == '#' }

// SetRaw makes a request for u carry exactly the path raw.
func SetRaw(u *url.URL, raw string) {
	if isPlain(raw) {
		u.Path = raw
		return
	}
	u.Path, _ = url.PathUnescape(raw) // raw has been through a URL parser
	u.RawPath = raw
	if u.EscapedPath() == raw {
		return
	}
	// Only Opaque is sent unchecked. One that starts with "//" is taken to
	// include the host.
	u.Opaque = raw
	if strings.HasPrefix(raw, "//") {
		u.Opaque = "//" + u.Host + raw
	}
}

// Normalize gives one spelling to paths that RFC 3986 makes equal, so that
// /%61dmin meets a rule for /admin, and /caf%c3%a9 one for /café.
func Normalize(path string) string {
	if !strings.ContainsFunc(path, func(r rune) bool { return r == '%' || r >= utf8.RuneSelf }) {
		return path
	}
	const hex = "0123456789ABCDEF"
	out := make([]byte, 0, len(path))
	for path != "" {
		var c pathByte
		c, path = cutByte(path)
		if c.escaped {
			out = append(out, '%', hex[c.value>>4], hex[c.value&15])
		} else {
			out = append(out, c.value)
		}
	}
	return string(out)
}

// A pathByte is a byte of a path, and whether its normal spelling is an escape.
type pathByte struct {
	value   byte
	escaped bool
}

// cutByte takes the first byte or escape off a path that is not empty.
func cutByte(path string) (_ pathByte, rest string) {
	if path[0] == '%' && len(path) >= 3 {
		if n, err := strconv.ParseUint(path[1:3], 16, 8); err == nil {
			c := byte(n)
			return pathByte{c, !address.IsAlphanumeric(c) && strings.IndexByte("-._~", c) < 0}, path[3:]
		}
	}
	return pathByte{path[0], path[0] >= utf8.RuneSelf}, path[1:]
}

// CutPrefix is strings.CutPrefix for any spelling of prefix. What it leaves
// keeps its own spelling.
func CutPrefix(path, prefix string) (rest string, ok bool) {
	for path != "" && prefix != "" {
		var got, want pathByte
		got, path = cutByte(path)
		want, prefix = cutByte(prefix)
		if got != want {
			return "", false
		}
	}
	return path, prefix == ""
}

// IsUnder reports whether path is prefix, or below it by whole segments.
func IsUnder(path, prefix string) bool {
	rest, ok := strings.CutPrefix(path, strings.TrimSuffix(prefix, "/"))
	return ok && (rest == "" || rest[0] == '/')
}

// CutSegment splits "/a/b/c" into "a", unescaped, and "/b/c".
func CutSegment(path string) (segment, rest string) {
	segment = strings.TrimPrefix(path, "/")
	if end := strings.IndexByte(segment, '/'); end >= 0 {
		segment, rest = segment[:end], segment[end:]
	}
	segment, _ = url.PathUnescape(segment)
	return segment, rest
}
