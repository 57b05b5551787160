package sdk

import (
	"errors"
	"net/http"
	"reflect"
	"strings"

	"github.com/fnmesh/fnmesh/internal/wire/problem"
	"github.com/fnmesh/fnmesh/sdk/internal/schema"
)

// A FieldError says what is wrong with one field of the input. A method Validate returns one, or
// several by [errors.Join], and a handler may too. The caller gets a 422 that lists each under
// its whole place, such as "lines[2].seats", which a [retry.Error] has in Fields.
type FieldError struct {
	// Field is its name in JSON, within the value that is being validated.
	Field string
	// Message is sent to the caller.
	Message string
}

func (e FieldError) Error() string { return strings.TrimPrefix(e.Field+": ", ": ") + e.Message }

// maxFieldErrors is the most that one answer lists.
const maxFieldErrors = 100

// validate runs each Validate within an input.
func validate(walk *schema.Walk, in reflect.Value) (failure error) {
	var fields []problem.Field
	walk.Run(in, func(place string, err error) bool {
		if errors.As(err, new(*Error)) {
			failure = err
			return false
		}
		fields = append(fields, fieldsIn(err, place)...)
		for _, part := range parts(err) {
			if len(fieldsIn(part, place)) == 0 { // of a Validate, any text is for the caller
				fields = append(fields, problem.Field{Field: place, Detail: part.Error()})
			}
		}
		return len(fields) < maxFieldErrors
	})
	if failure != nil || fields == nil {
		return failure
	}
	return &Error{http.StatusUnprocessableEntity, &detailed{invalid(fields)}}
}

// fieldsIn returns the field errors that err is or wraps.
func fieldsIn(err error, place string) (fields []problem.Field) {
	for _, err := range tree(err) {
		found, ok := err.(FieldError)                        //nolint:errorlint // the tree is being walked
		if pointer, _ := err.(*FieldError); pointer != nil { //nolint:errorlint // likewise
			found, ok = *pointer, true
		}
		if ok {
			fields = append(fields, problem.Field{Field: strings.Trim(place+"."+found.Field, "."), Detail: found.Message})
		}
	}
	return fields
}

// parts takes apart an error that joins field errors with others.
func parts(err error) []error {
	if joined, ok := err.(interface{ Unwrap() []error }); ok && fieldsIn(err, "") != nil { // only its own parts
		return joined.Unwrap()
	}
	return []error{err}
}

func invalid(fields []problem.Field) problem.Details {
	told := problem.Details{Status: http.StatusUnprocessableEntity}
	var words []string
	for _, f := range fields[:min(len(fields), maxFieldErrors)] {
		words = append(words, FieldError{f.Field, f.Detail}.Error())
		if f.Field != "" {
			told.Errors = append(told.Errors, f)
		}
	}
	told.Detail = strings.Join(words, "; ")
	return told
}
