package sdk

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"reflect"
	"sync"

	"github.com/fnmesh/fnmesh/internal/codec"
	"github.com/fnmesh/fnmesh/retry"
	"github.com/fnmesh/fnmesh/sdk/internal/route"
	"github.com/fnmesh/fnmesh/sdk/internal/schema"
	"github.com/fnmesh/fnmesh/sdk/internal/scope"
)

// Handle makes an HTTP handler of a typed function. [Event] says how the
// request is decoded, [Response] how the result is encoded, and [Errorf] what
// becomes of errors and panics.
//
// The function's context works with [Log], [Call] and [Mirrored]. It ends when
// the caller leaves, or when the time in the caller's X-Timeout header runs out
// before the response has begun.
//
// For parameters in the path, query or header, use [Define]. Handle ignores those tags.
//
// A POST that another site has a browser send, with the user's cookies and with no
// preflight, gets a 403. See [WithCrossSite].
func Handle[In, Out any](fn func(context.Context, Event[In]) (Out, error), options ...Option) http.Handler {
	return handle(fn, nil, options)
}

// handle is Handle for a route, which may be nil.
func handle[In, Out any](fn func(context.Context, Event[In]) (Out, error), defined *route.Route, options []Option) http.Handler {
	if fn == nil {
		panic("sdk.Handle: nil function")
	}
	s := newSettings(options)
	s.route, s.validators = defined, schema.WalkOf(reflect.TypeFor[In]())
	s.decode = func(body []byte, contentType string) (any, error) {
		in := new(In)
		switch any(in).(type) {
		case *io.Reader, *struct{}: // which say nothing of the body
			return nil, nil
		}
		return in, s.decoder.Decode(body, contentType, in)
	}
	s.input = func(inv *invocation, r *http.Request) any {
		if event, err := newEvent[In](inv, r, s); err == nil {
			return event.Body
		}
		return nil
	}
	return s.runOnce(func(w http.ResponseWriter, r *http.Request) {
		if asksForContract(r) { // which is no call, and a defined function would have answered
			http.NotFound(w, r)
			return
		}
		inv := &invocation{w: w}
		defer inv.end()
		r, err := inv.begin(r, s)
		var event Event[In]
		if err == nil {
			event, err = newEvent[In](inv, r, s)
		}
		if held, ok := w.(*heldAnswer); ok {
			held.refused = err != nil
		}
		var out Out
		if all := interceptorsOf(inv, s.interceptors); all != nil {
			out, err = runIntercepted(inv, all, event, err, fn)
		} else if err == nil {
			out, err = fn(&inv.Scope, event)
		}
		if err == nil {
			err = inv.respond(out)
		}
		if err != nil {
			inv.fail(err)
		}
	})
}

// An Option changes a handler made by [Handle] or [Wrap]. A handler that runs
// within another takes the outer one's client and logger by default, and its interceptors.
type Option struct{ set func(*settings) }

// WithClient sets the client behind [Call] and [Transport]. The default is one
// for the mesh entrance at $FNMESH_URL, which retries only a failure to connect.
func WithClient(client *retry.Client) Option {
	return Option{func(s *settings) {
		if client != nil {
			s.client = func() (*retry.Client, error) { return client, nil }
		}
	}}
}

// WithLogger sets the logger that [Log] derives from. The default is
// [slog.Default].
func WithLogger(logger *slog.Logger) Option {
	return Option{func(s *settings) { s.logger = logger }}
}

// WithMaxBodyBytes sets the largest body that [Handle] decodes, or that
// [WithOnce] reads. The default, also for n ≤ 0, is 16 MiB.
func WithMaxBodyBytes(n int64) Option {
	return Option{func(s *settings) { s.maxBodyBytes = n }}
}

// WithKnownFields has [Handle] answer 400 to JSON or a form with a field that the
// input type lacks. A caller can then add a field only after the function has.
func WithKnownFields() Option {
	return Option{func(s *settings) { s.decoder.KnownFields = true }}
}

// WithExactNumbers has [Handle] decode a number as a [encoding/json.Number] where
// the input type has an any. By default it is a float64, which keeps only 15
// digits. For the result of a call, see [retry.WithExactNumbers].
func WithExactNumbers() Option {
	return Option{func(s *settings) { s.decoder.ExactNumbers = true }}
}

type settings struct {
	client, defaultClient func() (*retry.Client, error)
	logger                *slog.Logger
	maxBodyBytes          int64
	once                  *Once
	decoder               codec.Decoder
	tasks                 scope.Tasks // unless a server owns them
	crossSite             crossSite
	interceptors          []interceptor
	route                 *route.Route // nil unless it is defined
	validators            *schema.Walk // nil if the input has none
	// decode gives a body as the function would get it. It is nil under Wrap.
	decode func(body []byte, contentType string) (any, error)
	// input does the same for a whole request, or gives nil.
	input func(*invocation, *http.Request) any
}

func newSettings(options []Option) *settings {
	s := &settings{defaultClient: sync.OnceValues(clientFromEnvironment)}
	for _, option := range options {
		if option.set != nil {
			option.set(s)
		}
	}
	if s.maxBodyBytes <= 0 {
		s.maxBodyBytes = codec.DefaultMaxBytes
	}
	return s
}
