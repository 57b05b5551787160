package sdk

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"runtime/debug"

	"github.com/fnmesh/fnmesh/internal/wire/chain"
	"github.com/fnmesh/fnmesh/internal/wire/idempotency"
	"github.com/fnmesh/fnmesh/internal/wire/problem"
	"github.com/fnmesh/fnmesh/retry"
)

// statusCallerLeft is what nginx logs for a call whose client hung up.
const statusCallerLeft = 499

var (
	errNoHandler = errors.New("the context is not a handler's: use the one from sdk.Handle, sdk.Wrap or sdktest")
	errGoexit    = errors.New("the task called runtime.Goexit")
)

// An Error is a failure that a handler means its caller to see. See [Errorf].
type Error struct {
	// Status is the HTTP status. One outside 400 to 599 is sent as 500.
	Status int
	// Err is the cause. Its text is sent to the caller.
	Err error
}

// Errorf returns an [*Error], formatted as by [fmt.Errorf]. A handler that
// returns it, wrapped or not, answers with the status and the text, that of any %w
// included, as application/problem+json.
//
// The text of any other failure stays in the log. The error of a [Call] is a
// 502 unless it is a defined one (see [DefineError]), or a 504 if it timed out; the end
// of the handler's own context is a 504, or a 499 if the caller left; all else,
// panics included, is a 500. A 5xx is logged at error level with its whole cause,
// a panic with its stack, and a 4xx at debug level.
//
// After a call has run out of retries, an answer that is a 5xx or wraps that call's
// error tells outer hops not to retry. So does the 502 for a called function's 4xx,
// except for a 408, a 429 or one with Retry-After.
//
// The error of a call whose step already ran with other content is passed on as that
// 422, so that the client does not take its order for one that never ran.
//
// Under [Handle], a 429 says that the handler has done nothing, so that even a POST is
// retried. It does not once the handler has started background work, or made a call
// other than a GET, HEAD or OPTIONS.
func Errorf(status int, format string, args ...any) error {
	return &Error{Status: status, Err: fmt.Errorf(format, args...)}
}

func (e *Error) Error() string {
	if e.Err == nil {
		return http.StatusText(e.Status)
	}
	return e.Err.Error()
}

// Unwrap returns Err.
func (e *Error) Unwrap() error { return e.Err }

// A panicError keeps the stack of the goroutine that panicked.
type panicError struct {
	value any
	stack []byte
}

func recovered(value any) error {
	if err, ok := value.(*panicError); ok {
		return err
	}
	return &panicError{value, debug.Stack()}
}

func (e *panicError) Error() string { return fmt.Sprint("panic: ", e.value) }

// fail logs err and answers with it, or breaks a response that has begun.
func (inv *invocation) fail(err error) {
	told := inv.describe(err)
	status := told.Status
	level, attrs := slog.LevelError, []any{"status", status, "error", err.Error()}
	if inv.begun {
		attrs = attrs[2:]
	}
	var panicked *panicError
	switch {
	case errors.As(err, &panicked):
		if cause, _ := panicked.value.(error); errors.Is(cause, http.ErrAbortHandler) {
			panic(http.ErrAbortHandler)
		}
		attrs = append(attrs, "stack", string(panicked.stack))
	case inv.begun && inv.Err() != nil, !inv.begun && status < 500:
		level = slog.LevelDebug // the caller's doing, and the caller knows
	}
	if inv.begun {
		inv.Log().Log(inv, level, "response broke off", attrs...)
		panic(http.ErrAbortHandler)
	}
	inv.Log().Log(inv, level, "handler failed", attrs...)

	if status == http.StatusUnprocessableEntity && isConflict(err) {
		inv.w.Header().Set(chain.Conflict, "1")
	}
	addErrorHeaders(inv.w.Header(), err, told)
	inv.commit(status, err)
	told.Write(inv.w)
}

// describe returns what the caller may know of err.
func (inv *invocation) describe(err error) problem.Details {
	var public *Error
	if errors.As(err, &public) {
		return public.details()
	}
	if !errors.As(err, new(*panicError)) {
		if fields := fieldsIn(err, ""); fields != nil {
			return invalid(fields)
		}
		if defined := definedIn(err); defined.Defined() {
			return defined
		}
	}
	status, detail := inv.classify(err)
	return problem.Details{Status: status, Detail: detail}
}

// details returns e as a problem, with the type and data of a defined error that it wraps, if
// that has its status.
func (e *Error) details() (told problem.Details) {
	if own, ok := e.Err.(*detailed); ok { //nolint:errorlint // one that is wrapped has been given other words
		return own.Details
	}
	if defined := definedIn(e); defined.Status == e.Status {
		told = defined
	}
	told.Status, told.Detail = e.Status, e.Error()
	if e.Status < 400 || e.Status > 599 {
		told.Status = http.StatusInternalServerError
	}
	return told
}

// ErrorHeader returns err with a header for its answer, such as Retry-After or WWW-Authenticate.
// It returns nil for nil.
func ErrorHeader(err error, name, value string) error {
	if err == nil {
		return nil
	}
	return &headed{err, name, value}
}

type headed struct {
	error
	name, value string
}

func (e *headed) Unwrap() error { return e.error }

func addErrorHeaders(h http.Header, err error, told problem.Details) {
	var call *retry.Error
	if (told.Defined() || told.Status == http.StatusConflict) && errors.As(err, &call) && call.Header["Retry-After"] != nil {
		h["Retry-After"] = call.Header["Retry-After"]
	}
	own := http.Header{}
	for e := (*headed)(nil); errors.As(err, &e); err = e.error {
		own.Add(e.name, e.value)
	}
	addHeader(h, own)
}

// classify sums up an error whose text stays in the log. It does not name a called
// function, which may be private.
func (inv *invocation) classify(err error) (status int, detail string) {
	var call *retry.Error
	switch {
	case errors.Is(err, context.Canceled) && errors.Is(inv.Err(), context.Canceled):
		return statusCallerLeft, "the caller left"
	case isConflict(err):
		return http.StatusUnprocessableEntity, "a step of this request already ran under its Idempotency-Key, with other content or credentials, and was not run again"
	case errors.As(err, &call) && inv.keys != nil && inProgress(call):
		return http.StatusConflict, "a step of this request is still in progress under its Idempotency-Key"
	case call != nil && call.Timeout():
		return http.StatusGatewayTimeout, "a call to another function timed out"
	case call != nil:
		return http.StatusBadGateway, "a call to another function failed"
	case errors.Is(err, context.DeadlineExceeded) && inv.Err() != nil:
		return http.StatusGatewayTimeout, "the call's deadline passed"
	}
	return http.StatusInternalServerError, ""
}

// isConflict reports whether err says that a key already ran as another call, here or
// further in.
func isConflict(err error) bool {
	var call *retry.Error
	return errors.Is(err, idempotency.ErrAlreadyRan) || errors.As(err, &call) && call.Header[chain.Conflict] != nil
}

// inProgress reports whether a call has met an earlier run of itself.
func inProgress(call *retry.Error) bool {
	return call.Status == http.StatusConflict && call.Header["Retry-After"] != nil
}

// futile reports whether running the handler again, after it answered with this
// status and error, would only repeat a failure further in.
func (inv *invocation) futile(status int, err error) bool {
	if status >= 500 && inv.trail.Spent() {
		return true // whatever failed, a retry would repeat the spent call
	}
	if err == nil {
		return false
	}
	var call *retry.Error
	return errors.Is(err, chain.ErrSpent) ||
		errors.As(err, &call) && (chain.Stopped(call.Header) || status == http.StatusBadGateway && refused(call))
}

// refused reports whether the called function would refuse the same call again.
func refused(call *retry.Error) bool {
	return idempotency.LastingRefusal(call.Status, call.Header) && chain.Get(call.Header, chain.Error) != chain.CodeAborted
}
