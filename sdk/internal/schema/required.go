package schema

import (
	"bytes"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/fnmesh/fnmesh/internal/codec"
)

// A Shape knows what the JSON of a type must have, so that no part of a value is zero only
// because it was not sent.
type Shape struct {
	nullable, pointer bool
	members           []member // of a struct
	length            int      // of an array
	item              *Shape   // of a pointer, slice, array or map
}

type member struct {
	field
	shape *Shape
}

// ShapeOf returns that of a whole body, or nil if it is not JSON.
func ShapeOf(t reflect.Type) *Shape {
	switch t {
	case reflect.TypeFor[struct{}](), reflect.TypeFor[string](), reflect.TypeFor[[]byte](), reflect.TypeFor[url.Values]():
		return nil
	}
	return ShapeInJSON(t)
}

// ShapeInJSON returns that of a value within JSON.
func ShapeInJSON(t reflect.Type) *Shape { return shapeOf(t, map[reflect.Type]*Shape{}) }

func shapeOf(t reflect.Type, known map[reflect.Type]*Shape) *Shape {
	if s := known[t]; s != nil {
		return s
	}
	s, own := new(Shape), reflect.PointerTo(t)
	known[t] = s
	switch kind := t.Kind(); {
	case t == reflect.TypeFor[time.Time]():
	case implements[json.Unmarshaler](own), kind == reflect.Interface:
		s.nullable = zeroIsNull(t)
	case implements[encoding.TextUnmarshaler](own):
		s.nullable = kind == reflect.Slice || kind == reflect.Map
	case kind == reflect.Struct:
		for _, f := range fieldsOf(t) {
			s.members = append(s.members, member{f, shapeOf(f.Type, known)})
		}
	case kind == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		s.nullable = true
	case hasItems(t):
		s.nullable, s.pointer, s.item = kind != reflect.Array, kind == reflect.Pointer, shapeOf(t.Elem(), known)
		if kind == reflect.Array {
			s.length = t.Len()
		}
	}
	return s
}

// zeroIsNull tells a type that stands for an optional value from one such as a decimal.
func zeroIsNull(t reflect.Type) (null bool) {
	defer func() { null = recover() != nil || null }() // its zero value may be of no use
	zero, err := json.Marshal(reflect.New(t).Interface())
	return err != nil || string(zero) == "null"
}

func (m member) required() bool {
	return !m.indirect && m.Kind() != reflect.Pointer && !m.has("omitempty") && !m.has("omitzero")
}

// Check returns an error that names what a body lacks, given the value that it was decoded to.
// s may be nil.
func (s *Shape) Check(v reflect.Value, body []byte, contentType string) error {
	switch {
	case s == nil || !s.doubtful(v): // which spares most bodies a second reading
		return nil
	case len(bytes.TrimSpace(body)) == 0 && v.Kind() != reflect.Pointer:
		return errors.New("the result is empty")
	}
	var sent any
	if err := (codec.Decoder{ExactNumbers: true}).Decode(body, contentType, &sent); err != nil {
		return err
	}
	switch place, lacks := s.missing(sent); {
	case !lacks:
		return nil
	case place == "":
		return errors.New("the result is null")
	default:
		return fmt.Errorf("the result lacks the field %.200q", strings.TrimPrefix(place, "."))
	}
}

// doubtful reports whether any part of v that must have been sent is zero.
func (s *Shape) doubtful(v reflect.Value) bool {
	switch kind := v.Kind(); {
	case s.members != nil:
		return slices.ContainsFunc(s.members, func(m member) bool {
			part, err := v.FieldByIndexErr(m.index)
			// An optional struct may have come as {}.
			return err == nil && (m.required() || m.shape.members != nil || !part.IsZero()) && m.shape.doubtful(part)
		})
	case v.IsZero() || s.item == nil:
		return v.IsZero()
	case kind == reflect.Pointer:
		return s.item.doubtful(v.Elem())
	}
	for _, item := range v.Seq2() {
		if s.item.doubtful(item) {
			return true
		}
	}
	return false
}

// missing returns the first place in decoded JSON that lacks a value.
func (s *Shape) missing(sent any) (place string, lacks bool) {
	if sent == nil {
		return "", !s.nullable
	}
	if s.pointer {
		return s.item.missing(sent)
	}
	switch sent := sent.(type) {
	case []any:
		if len(sent) < s.length {
			return fmt.Sprintf("[%d]", len(sent)), true
		}
		for i := 0; i < len(sent) && s.item != nil; i++ {
			if place, lacks := s.item.missing(sent[i]); lacks {
				return fmt.Sprintf("[%d]%s", i, place), true
			}
		}
	case map[string]any:
		return s.missingIn(sent)
	}
	return "", false
}

func (s *Shape) missingIn(object map[string]any) (place string, lacks bool) {
	if s.item != nil {
		for _, key := range slices.Sorted(maps.Keys(object)) {
			if place, lacks := s.item.missing(object[key]); lacks {
				return ".*" + place, true // a key is data, and the error may be logged
			}
		}
	}
	for _, m := range s.members {
		value, found := object[m.name]
		for key := range object {
			if found {
				break
			}
			if strings.EqualFold(key, m.name) { // as the decoder has it
				value, found = object[key], true
			}
		}
		if value == "null" && m.has("string") {
			value = nil
		}
		if value == nil && !m.required() {
			continue
		}
		if place, lacks := m.shape.missing(value); lacks || !found {
			return "." + m.name + place, true
		}
	}
	return "", false
}
