package codec

import (
	"bytes"
	"mime"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// charsets are those besides UTF-8 in which Windows tools send JSON.
var charsets = map[string]encoding.Encoding{
	"utf-16":     unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM), // as .NET sends it
	"utf-16be":   unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM),
	"utf-16le":   unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM),
	"iso-8859-1": charmap.ISO8859_1,
	"latin1":     charmap.ISO8859_1,
}

// toUTF8 decodes a body as its byte order mark says, or else its charset.
func toUTF8(body []byte, contentType string) []byte {
	if len(body) == 0 || body[0] < utf8.RuneSelf && strings.IndexByte(contentType, ';') < 0 {
		return body // it has neither
	}
	if utf8.Valid(body) && bytes.IndexByte(body, 0) < 0 {
		return bytes.TrimPrefix(body, []byte("\ufeff")) // some clients label UTF-8 as Latin-1
	}
	_, params, _ := mime.ParseMediaType(contentType)
	declared, ok := charsets[strings.ToLower(params["charset"])]
	if !ok {
		declared = encoding.Nop
	}
	// These decoders replace what they cannot read, and so do not fail.
	text, _, _ := transform.Bytes(unicode.BOMOverride(declared.NewDecoder()), body)
	return text
}
