package codec

import (
	"bytes"
	"encoding/json"
	"fmt"
	"mime"
	"mime/multipart"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

// Canonical returns bytes that two bodies share if they differ only in how their JSON
// or form is spelt. Any other body stands for itself.
func Canonical(body []byte, contentType string) []byte {
	var value any
	var err error
	switch mediaType, _, _ := mime.ParseMediaType(contentType); {
	case mediaType == Multipart:
		fields := map[string][]string{}
		err = eachPart(body, contentType, func(part *multipart.Part, content string) {
			fields[part.FormName()] = append(fields[part.FormName()], part.FileName(), part.Header.Get("Content-Type"), content)
		})
		value = fields
	case isForm(body, contentType):
		value, _, err = parseForm(body, contentType)
	case (strings.HasSuffix(mediaType, "json") || mediaType == Form) && utf8.Valid(body):
		err = Decoder{ExactNumbers: true}.Decode(body, JSON, &value)
	}
	if form, ok := CanonicalValue(value); ok && err == nil {
		return append([]byte("decoded "), form...)
	}
	return append([]byte("bytes "), body...)
}

// CanonicalValue returns bytes that two values share only if they are equal. It reads
// every field, since a type's own marshaler may hide one, such as a card's number. It
// reports false for nil, and for a value that is not plain data.
func CanonicalValue(v any) ([]byte, bool) {
	c := canon{room: 4 * DefaultMaxBytes}
	b := c.append(nil, reflect.ValueOf(v), 0)
	return b, v != nil && c.room >= 0
}

// canon writes values. Its room ends a cycle, which a type's own decoder could make.
type canon struct{ room int }

func (c *canon) append(b []byte, v reflect.Value, depth int) []byte {
	const maxDepth = 200
	if c.room--; c.room < 0 || depth > maxDepth {
		c.room = -1
		return b
	}
	switch kind := v.Kind(); {
	case kind == reflect.Invalid:
		return append(b, "null"...)
	case kind == reflect.Pointer, kind == reflect.Interface:
		return c.append(b, v.Elem(), depth+1)
	case v.Type() == reflect.TypeFor[json.Number]():
		return append(b, CanonicalNumber(v.String())...)
	case v.Type() == reflect.TypeFor[time.Time]() && v.CanInterface():
		return v.Interface().(time.Time).AppendFormat(b, time.RFC3339Nano)
	case kind == reflect.String:
		return strconv.AppendQuote(b, v.String())
	case kind == reflect.Bool: // these do not use fmt, which would call a type's String method
		return strconv.AppendBool(b, v.Bool())
	case v.CanInt():
		return strconv.AppendInt(b, v.Int(), 10)
	case v.CanUint():
		return strconv.AppendUint(b, v.Uint(), 10)
	case v.CanFloat():
		return strconv.AppendFloat(b, v.Float(), 'g', -1, 64)
	case kind == reflect.Slice && v.Type().Elem().Kind() == reflect.Uint8:
		return append(fmt.Appendf(b, "%d:", v.Len()), v.Bytes()...)
	case kind == reflect.Slice, kind == reflect.Array:
		b = append(b, '[')
		for i := range v.Len() {
			b = append(c.append(b, v.Index(i), depth+1), ',')
		}
		return append(b, ']')
	case kind == reflect.Map, kind == reflect.Struct:
		return append(append(append(b, '{'), bytes.Join(c.members(v, depth+1), []byte{','})...), '}')
	}
	c.room = -1
	return b
}

// members leaves out a struct's zero fields, so that a new field changes nothing.
func (c *canon) members(v reflect.Value, depth int) (members [][]byte) {
	if v.Kind() == reflect.Map {
		for entry := v.MapRange(); entry.Next(); {
			members = append(members, c.append(append(c.append(nil, entry.Key(), depth), ':'), entry.Value(), depth))
		}
	} else {
		for i := range v.NumField() {
			if !v.Field(i).IsZero() {
				members = append(members, c.append([]byte(v.Type().Field(i).Name+":"), v.Field(i), depth))
			}
		}
	}
	slices.SortFunc(members, bytes.Compare)
	return members
}

// CanonicalNumber gives 1, 1.0 and 10e-1 one spelling, and rounds nothing.
func CanonicalNumber(text string) string {
	mantissa, power, _ := strings.Cut(strings.ToLower(text), "e")
	exponent, err := strconv.ParseInt(power, 10, 32)
	if err != nil && power != "" {
		return text
	}
	unsigned, negative := strings.CutPrefix(mantissa, "-")
	whole, fraction, _ := strings.Cut(unsigned, ".")
	digits := strings.TrimRight(whole+fraction, "0")
	exponent += int64(len(whole) - len(digits))
	switch digits = strings.TrimLeft(digits, "0"); {
	case digits == "":
		return "0"
	case negative:
		digits = "-" + digits
	}
	return digits + "e" + strconv.FormatInt(exponent, 10)
}
