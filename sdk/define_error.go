package sdk

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"

	"github.com/fnmesh/fnmesh/internal/codec"
	"github.com/fnmesh/fnmesh/internal/wire/address"
	"github.com/fnmesh/fnmesh/internal/wire/problem"
	"github.com/fnmesh/fnmesh/retry"
	"github.com/fnmesh/fnmesh/sdk/internal/schema"
)

// An ErrorDefinition is a failure that callers can tell from any other, with data of the type T.
// Make one with [DefineError]. Give it to [Define] to declare it in a route's contract.
type ErrorDefinition[T any] struct {
	name   string
	status int
	shape  *schema.Shape
}

// DefineError returns the definition of an error, to keep beside those of routes:
//
//	var Declined = sdk.DefineError[Decline]("declined", http.StatusPaymentRequired)
//
// It travels as application/problem+json, whose type is "urn:fnmesh:error:NAME" and whose data
// is the T. A handler that returns its callee's passes it on, status and data too, so T should
// hold only what any caller may see, and under 32 KiB of it. DefineError panics
// if the name is not like a function's, or the status is not from 400 to 599.
func DefineError[T any](name string, status int) ErrorDefinition[T] {
	if !address.IsName(name) || status < 400 || status > 599 {
		panic(fmt.Sprintf("sdk.DefineError: %q, %d: it needs a name of letters, digits, '-', '_' and '.', and a status from 400 to 599", name, status))
	}
	return ErrorDefinition[T]{name, status, schema.ShapeInJSON(reflect.TypeFor[T]())}
}

func (d ErrorDefinition[T]) define(to *definition) {
	to.errors = append(to.errors, schema.Error{Name: d.name, Status: d.status, Data: reflect.TypeFor[T]()})
}

// New returns the error for a handler to return, which is an [*Error]. Its text is that of data,
// if that is an error itself, and otherwise the name.
func (d ErrorDefinition[T]) New(data T) error {
	encoded, err := json.Marshal(data)
	if len(encoded) > problem.MaxBytes/2 {
		err = errors.New("its data is past 32 KiB")
	}
	if err != nil {
		return fmt.Errorf("encoding the error %s: %w", d.name, err)
	}
	told := problem.Details{Type: problem.TypeOf(d.name), Status: d.status, Detail: d.name, Data: encoded}
	if own, ok := any(data).(error); ok {
		told.Detail = own.Error()
	}
	return &Error{d.status, &detailed{told}}
}

// As returns the data of err, if that is or wraps this error, whether it was made here or by a
// function that was called. It returns false if the data lacks a field, as a result may not.
func (d ErrorDefinition[T]) As(err error) (data T, ok bool) {
	for _, err := range tree(err) {
		var read T
		if told := definedBy(err); told.Type == problem.TypeOf(d.name) && told.Status == d.status &&
			json.Unmarshal(told.Data, &read) == nil && d.shape.Check(reflect.ValueOf(&read).Elem(), told.Data, codec.JSON) == nil {
			return read, true
		}
	}
	return data, false
}

// detailed is the cause of an [Error] that has more to tell than its text.
type detailed struct{ problem.Details }

func (d *detailed) Error() string { return d.Detail }

// definedBy returns the details of an error that is itself a defined one, or zero.
func definedBy(err error) (told problem.Details) {
	switch err := err.(type) { //nolint:errorlint // its callers walk the tree
	case *detailed:
		told = err.Details
	case *retry.Error:
		if err.Code == "" && 400 <= err.Status && err.Status <= 599 {
			told = problem.Read(err.Header, err.Body)
			told.Status = err.Status
		}
	}
	if !told.Defined() {
		return problem.Details{}
	}
	return told
}

// definedIn returns the first that err is or wraps.
func definedIn(err error) problem.Details {
	for _, err := range tree(err) {
		if told := definedBy(err); told.Defined() {
			return told
		}
	}
	return problem.Details{}
}

// tree returns err and all that it wraps, in the order of [errors.As].
func tree(err error) []error {
	all := []error{err}
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, part := range joined.Unwrap() {
			all = append(all, tree(part)...)
		}
	} else if inner := errors.Unwrap(err); inner != nil {
		all = append(all, tree(inner)...)
	}
	return all
}
