package codec

import (
	"bytes"
	"cmp"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"mime"
	"mime/multipart"
	"net/url"
	"reflect"
	"strconv"
	"strings"
)

const (
	// Multipart is the media type of a form with files.
	Multipart = "multipart/form-data"
	// maxFields keeps a body of tiny fields from taking many times its size in
	// memory.
	maxFields = 10_000
)

var errTooManyFields = fmt.Errorf("the form has more than %d fields", maxFields)

// Is reports whether a Content-Type has the given media type.
func Is(contentType, mediaType string) bool {
	if len(contentType) < len(mediaType) {
		return false // plain JSON, on every call, need look no further
	}
	contentType, _, _ = strings.Cut(contentType, ";")
	return strings.EqualFold(strings.TrimSpace(contentType), mediaType)
}

// isForm looks at the body too, because curl -d labels JSON as a form.
func isForm(body []byte, contentType string) bool {
	if !Is(contentType, Form) {
		return Is(contentType, Multipart)
	}
	text := bytes.TrimSpace(toUTF8(body, contentType))
	return bytes.ContainsRune(text, '=') && !bytes.ContainsAny(text[:1], `{["'`)
}

// A file has the fields of sdk.File.
type file struct {
	Name, Type string
	Data       []byte
}

// parseForm gives an uploaded file's content as its field's value. It also returns the name
// and type of each value's part, if the form has parts.
func parseForm(body []byte, contentType string) (url.Values, map[string][]file, error) {
	if !Is(contentType, Multipart) {
		if bytes.Count(body, []byte("&")) >= maxFields {
			return nil, nil, errTooManyFields
		}
		form, err := url.ParseQuery(string(body))
		if err != nil {
			return nil, nil, fmt.Errorf("invalid form: %w", err)
		}
		return form, nil, nil
	}
	form, files := url.Values{}, map[string][]file{}
	err := eachPart(body, contentType, func(part *multipart.Part, content string) {
		name := part.FileName()
		name = name[strings.LastIndexByte(name, '\\')+1:] // as some clients on Windows send it
		form.Add(part.FormName(), content)
		files[part.FormName()] = append(files[part.FormName()], file{Name: name, Type: part.Header.Get("Content-Type")})
	})
	if err != nil {
		return nil, nil, err
	}
	return form, files, nil
}

// eachPart reads a multipart form.
func eachPart(body []byte, contentType string, take func(part *multipart.Part, content string)) error {
	_, params, _ := mime.ParseMediaType(contentType)
	parts := multipart.NewReader(bytes.NewReader(body), params["boundary"])
	for range maxFields + 1 {
		part, err := parts.NextPart()
		if err == io.EOF { //nolint:errorlint // a wrapped EOF is a form cut short
			return nil
		}
		var content strings.Builder
		if err == nil {
			_, err = io.Copy(&content, part)
		}
		if err != nil {
			return fmt.Errorf("invalid form: %w", err)
		}
		take(part, content.String())
	}
	return errTooManyFields
}

// decodeForm fills a struct or a map from a form. It restates the form as
// JSON, so that both formats name and fill fields by the same rules.
func (d Decoder) decodeForm(body []byte, contentType string, v any) error {
	form, files, err := parseForm(body, contentType)
	if err != nil {
		return err
	}
	t := indirect(reflect.TypeOf(v))
	if k := t.Kind(); k != reflect.Struct && k != reflect.Map && k != reflect.Interface {
		return errors.New("expected JSON, got a form")
	}
	fields := fieldTypes(t)
	object := make(map[string]any, len(form))
	for name, values := range form {
		field := fields[strings.ToLower(name)]
		switch t.Kind() {
		case reflect.Map:
			field = t.Elem()
		case reflect.Interface:
			field = t
		}
		switch {
		case field != nil && files != nil && takesFiles(field):
			object[name] = fileValue(values, files[name], field)
		case field != nil:
			object[name] = formValue(values, field)
		case d.KnownFields:
			object[name] = nil // for the JSON decoder to refuse
		}
	}
	text, err := json.Marshal(object)
	if err == nil {
		err = d.unmarshal(text, v)
	}
	var mismatch *json.UnmarshalTypeError
	switch {
	case errors.As(err, &mismatch) && mismatch.Field != "":
		return fmt.Errorf("form field %q: expected %s", mismatch.Field, describe(mismatch.Type))
	case mismatch != nil:
		return fmt.Errorf("form fields: expected %s", describe(mismatch.Type))
	case err != nil:
		return d.blame(err, "form", text, v)
	}
	return nil
}

// fieldTypes lists a struct's fields by their JSON names, in lower case.
func fieldTypes(t reflect.Type) map[string]reflect.Type {
	if t.Kind() != reflect.Struct {
		return nil
	}
	types := map[string]reflect.Type{}
	for _, field := range reflect.VisibleFields(t) {
		tag, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		name := strings.ToLower(cmp.Or(tag, field.Name))
		if !field.IsExported() || types[name] != nil && len(field.Index) > 1 {
			continue
		}
		types[name] = field.Type
		if strings.Contains(options, "string") {
			types[name] = reflect.TypeFor[string]()
		}
	}
	return types
}

func takesFiles(t reflect.Type) bool {
	t = indirect(t)
	if t.Kind() == reflect.Slice {
		t = indirect(t.Elem())
	}
	return t.ConvertibleTo(reflect.TypeFor[file]())
}

// fileValue is formValue for a field that takes files. An input with none chosen is left out.
func fileValue(values []string, parts []file, t reflect.Type) any {
	var files []file
	for i, f := range parts {
		if f.Name+values[i] != "" {
			files = append(files, file{f.Name, f.Type, []byte(values[i])})
		}
	}
	if indirect(t).Kind() == reflect.Slice || files == nil {
		return files
	}
	return files[0]
}

// formValue returns the JSON value that a field of type t would take. Text that
// does not fit stays a string, for the JSON decoder to refuse.
func formValue(values []string, t reflect.Type) any {
	t = indirect(t)
	text := values[0]
	zero := reflect.Zero(t)
	isText := reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
	switch {
	case t.Kind() == reflect.Slice && !isText && t.Elem().Kind() != reflect.Uint8:
		list := make([]any, len(values))
		for i := range values {
			list[i] = formValue(values[i:i+1], t.Elem())
		}
		return list
	case t.Kind() == reflect.Interface && len(values) > 1:
		return values
	case t.Kind() == reflect.String, t.Kind() == reflect.Interface:
		return text
	case text == "": // an input left blank
		return nil
	case isText:
		return text
	case t.Kind() == reflect.Slice:
		return []byte(text)
	case t.Kind() == reflect.Bool:
		if b, err := strconv.ParseBool(text); err == nil || text == "on" { // a ticked checkbox sends "on"
			return b || text == "on"
		}
	case zero.CanInt():
		if n, err := strconv.ParseInt(text, 10, 64); err == nil {
			return n
		}
	case zero.CanUint():
		if n, err := strconv.ParseUint(text, 10, 64); err == nil {
			return n
		}
	case zero.CanFloat():
		if n, err := strconv.ParseFloat(text, 64); err == nil && !math.IsNaN(n) && !math.IsInf(n, 0) {
			return n
		}
	}
	return text
}

func indirect(t reflect.Type) reflect.Type {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t
}
