package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/fnmesh/fnmesh/internal/wire/problem"
	"github.com/fnmesh/fnmesh/routing/control"
)

const (
	maxBody = 1 << 20
	// timeout bounds a request's work, which for a prune is many calls to OpenFaaS.
	timeout = 2 * time.Minute
)

// A statusError is a failure with the status that the API gives it.
type statusError struct {
	status int
	detail string
}

func (e statusError) Error() string { return e.detail }

// Is lets an error that a client received match the one that caused it.
func (e statusError) Is(target error) bool {
	if target == fs.ErrPermission {
		return e.status == http.StatusUnauthorized
	}
	return target == causes[e.status]
}

// causes are the controller's errors that have a status of their own.
var causes = map[int]error{
	http.StatusBadRequest: control.ErrInvalid,
	http.StatusNotFound:   control.ErrNotFound,
	http.StatusConflict:   control.ErrNotPromoted,
}

func statusOf(err error) int {
	for _, status := range slices.Backward(slices.Sorted(maps.Keys(causes))) {
		if errors.Is(err, causes[status]) {
			return status
		}
	}
	return http.StatusServiceUnavailable
}

// badRequest is a mistake that is found before the controller is asked.
func badRequest(detail string) error { return statusError{http.StatusBadRequest, detail} }

type request struct{ *http.Request }

func (r request) function() string { return r.PathValue("function") }

// handle serves a function from JSON to JSON. An empty body is the zero In.
func handle[In, Out any](do func(request, In) (Out, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var in In
		if err := decode(http.MaxBytesReader(w, r.Body, maxBody), &in); err != nil {
			problem.Write(w, http.StatusBadRequest, err.Error())
			return
		}
		ctx, cancel := limit(withAuthor(r), in, timeout)
		defer cancel()
		if waits(in) {
			// A writer that has no deadline to lift says so with an error.
			_ = http.NewResponseController(w).SetReadDeadline(time.Time{})
			_ = http.NewResponseController(w).SetWriteDeadline(time.Time{})
		}
		out, err := do(request{r.WithContext(ctx)}, in)
		if err != nil {
			problem.Write(w, statusOf(err), err.Error())
			return
		}
		reply(w, out)
	})
}

// waits reports whether the request with this body lasts as long as a rollout.
func waits(body any) bool {
	b, ok := body.(start)
	return ok && b.Plan.Wait
}

// limit bounds the request with this body, unless it waits.
func limit(ctx context.Context, body any, d time.Duration) (context.Context, context.CancelFunc) {
	if waits(body) {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, d)
}

func decode(body io.Reader, v any) error {
	dec := json.NewDecoder(body)
	dec.DisallowUnknownFields()
	err := dec.Decode(v)
	if err == nil {
		if _, err = dec.Token(); err == nil {
			err = errors.New("more follows the first value")
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return badRequest(fmt.Sprintf("reading the body: %v", err))
}

func reply(w http.ResponseWriter, v any) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(v) // it fails only if the client has left
}
