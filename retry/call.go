package retry

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/fnmesh/fnmesh/internal/codec"
	"github.com/fnmesh/fnmesh/internal/wire/address"
	"github.com/fnmesh/fnmesh/internal/wire/chain"
	"github.com/fnmesh/fnmesh/internal/wire/idempotency"
	"github.com/fnmesh/fnmesh/internal/wire/problem"
)

const maxErrorBytes = problem.MaxBytes

// Call sends in to a function and returns its decoded answer. The default is a
// POST to the path "/" of whichever revision the gateway chooses.
//
// The types choose the formats. A string or []byte is the body itself,
// [url.Values] is a form, struct{} is no body (or one to ignore), and anything
// else is JSON. In addition, in may be nil, or an [io.Reader] to stream.
//
// Any status but 2xx is a failure, redirects included. Every error is an
// [*Error].
func Call[Out any](ctx context.Context, client *Client, function string, in any, options ...CallOption) (Out, error) {
	c := call{client: client, function: function, header: http.Header{}}
	for _, option := range options {
		option.apply(&c)
	}
	var out Out
	if err := c.do(ctx, in, &out); err != nil {
		var zero Out
		return zero, err
	}
	return out, nil
}

// A CallOption changes one call made with [Call] or sdk.Call.
type CallOption struct{ set func(*call) }

func (o CallOption) apply(c *call) {
	if o.set != nil {
		o.set(c)
	}
}

// WithRef calls the revision that a reference names, such as "v2" or "stable".
// The address becomes BaseURL/release/NAME/REF/, or http://NAME-REF/, where "^2" is "v2".
func WithRef(ref string) CallOption {
	return CallOption{func(c *call) { c.ref = ref }}
}

// WithURL sends the call to this URL, and not to where the client would find the function,
// whose name then serves only for errors. Any path and query are added to it, and a reference
// is not. Unless the URL is in the mesh, it learns nothing of the chain.
func WithURL(url string) CallOption {
	return CallOption{func(c *call) { c.url = &url }}
}

// WithMethod replaces POST.
func WithMethod(method string) CallOption {
	return CallOption{func(c *call) { c.method = method }}
}

// WithPath sets the path that the function sees, which may end in a query.
// It is in escaped form: pass outside input through [url.PathEscape]. A "." or
// ".." segment fails the call.
func WithPath(path string) CallOption {
	return CallOption{func(c *call) { c.path = path }}
}

// WithQuery adds query parameters.
func WithQuery(query url.Values) CallOption {
	encoded := query.Encode()
	return CallOption{func(c *call) { c.query = joinQuery(c.query, encoded) }}
}

// WithHeader adds a request header.
func WithHeader(name, value string) CallOption {
	return CallOption{func(c *call) { c.header.Add(name, value) }}
}

// WithIdempotencyKey says that the call may safely run twice, because the
// function recognises a repeat by this Idempotency-Key header. A [Policy], the
// client's or a router's, then retries it after failures that may have run.
func WithIdempotencyKey(key string) CallOption {
	return CallOption{func(c *call) {
		c.header.Set(chain.IdempotencyKey, key)
		c.step = nil
	}}
}

// Idempotent is [WithIdempotencyKey] with a key that no other step has.
//
// Inside a handler whose own request has a key, or is a CloudEvent, the key is derived
// from that one, from its user, and from the step. So each run of the request sends the
// same key for the same step, whatever else has changed. A step that has run with
// other content is not run again: see sdk.WithOnce. Anywhere else the key is random.
//
// A step is the calling function, the callee, the method and the route, which is the
// path with only its plain lower-case words. Calls that share all four are numbered
// in their order, and each item of sdk.Parallel has numbers of its own.
//
//   - Such calls take turns, even from several goroutines.
//   - After one has failed, the same call again is the same step. Any other fails
//     unsent, since the first may have run.
//
// Where the order or number of such calls may differ between runs, use [Step].
func Idempotent() CallOption {
	return CallOption{func(c *call) { c.step = cmp.Or(c.step, new(idempotency.Step)) }}
}

// Step is [Idempotent] for a step with a name, such as "refund " + line.ID. The name
// alone tells it from the handler's other steps, so it may come in any order, beside
// others, or go to another route in the next revision. Within one run, the same call
// under the same name is a repeat, and any other is an error.
func Step(name string) CallOption {
	return CallOption{func(c *call) { c.step = &idempotency.Step{Name: name} }}
}

// WithExactNumbers decodes a number in the result as a [encoding/json.Number] where
// the result's type has an any. By default it is a float64, which keeps only 15
// digits.
func WithExactNumbers() CallOption {
	return CallOption{func(c *call) { c.decoder.ExactNumbers = true }}
}

// ResponseHeader stores the header of the last response in *h, whatever its
// status.
func ResponseHeader(h *http.Header) CallOption {
	return CallOption{func(c *call) { c.responseHeader = h }}
}

// A call is the part of Call that does not depend on its types.
type call struct {
	client                             *Client
	function, ref, method, path, query string
	header                             http.Header
	url                                *string
	responseHeader                     *http.Header
	step                               *idempotency.Step // if it needs a key
	decoder                            codec.Decoder
}

func (c *call) do(ctx context.Context, in, out any) error {
	r, err := c.request(ctx, in)
	if err != nil {
		return &Error{Function: c.function, Err: err}
	}
	if c.step == nil {
		_, err = c.exchange(r, out)
		return err
	}
	c.step.Function, c.step.Target = c.function, c.path+"?"+c.query
	end, err := c.step.Begin(r)
	if err != nil {
		r.Body.Close()
		return &Error{Function: c.function, Err: err}
	}
	var answered *http.Response
	defer func() { end(answered) }()
	answered, err = c.exchange(r, out)
	return err
}

// exchange sends r and decodes its answer. It returns the response only if the caller
// learns from it what became of the call.
func (c *call) exchange(r *http.Request, out any) (*http.Response, error) {
	to := callee{function: c.function, inMesh: true}
	if c.url != nil {
		to = c.client.calleeOf(r.URL)
	} else if c.client.BaseURL != "" {
		to.host = r.URL.Host
	}
	resp, err := c.client.send(r, to, true)
	if err != nil {
		// A Transport built on an http.Client quotes the whole URL.
		if quoting := (*url.Error)(nil); errors.As(err, &quoting) {
			err = &redacted{err, strings.ReplaceAll(err.Error(), quoting.Error(), quoting.Err.Error())}
		}
		if errors.Is(err, io.EOF) {
			err = fmt.Errorf("the connection closed before any answer, and the function may have run: %w", err)
		}
		failure := &Error{Function: c.function, Err: err}
		if spent := (*spentError)(nil); errors.As(err, &spent) {
			failure.NotRetried = spent.notRetried
		}
		return nil, failure
	}
	defer resp.Body.Close()
	if c.responseHeader != nil {
		*c.responseHeader = resp.Header
	}

	if resp.StatusCode/100 != 2 {
		body, err := io.ReadAll(io.LimitReader(resp.Body, maxErrorBytes))
		return resp, c.failure(resp, body, err)
	}
	length := resp.ContentLength
	if r.Method == http.MethodHead {
		length = 0
	}
	limit := cmp.Or(max(c.client.MaxResponseBytes, 0), codec.DefaultMaxBytes)
	body, err := codec.Read(resp.Body, length, limit)
	if kept, ok := out.(interface {
		Keep(*http.Response, []byte) any
	}); ok {
		out = kept.Keep(resp, body)
	}
	if err == nil {
		err = c.decoder.Decode(body, chain.Get(resp.Header, "Content-Type"), out)
	} else if errors.As(err, new(*http.MaxBytesError)) {
		err = fmt.Errorf("the response is larger than the client's MaxResponseBytes, %d", limit)
	}
	if err != nil {
		return nil, c.failure(resp, body, err)
	}
	return resp, nil
}

func (c *call) request(ctx context.Context, in any) (*http.Request, error) {
	if c.client == nil {
		return nil, errors.New("the client is nil: pass a retry.Client with the gateway's BaseURL")
	}
	u, err := c.address()
	if err != nil {
		return nil, err
	}
	u.RawQuery = joinQuery(u.RawQuery, c.query)

	body, streamed := in.(io.Reader)
	contentType := codec.Bytes
	if !streamed {
		var data []byte
		if data, contentType, err = codec.Encode(in); err != nil {
			return nil, fmt.Errorf("encoding the request: %w", err)
		}
		body = bytes.NewReader(data)
	}
	r, err := http.NewRequestWithContext(ctx, cmp.Or(c.method, http.MethodPost), "", body)
	if err != nil {
		return nil, err
	}
	r.URL, r.Host, r.Header = u, u.Host, c.header
	if contentType != "" && r.Header["Content-Type"] == nil {
		r.Header["Content-Type"] = []string{contentType}
	}
	address.Authorize(r)
	return r, nil
}

func (c *call) address() (*url.URL, error) {
	if c.url != nil {
		return address.Below(*c.url, c.path)
	}
	return address.URL(c.client.BaseURL, c.function, c.ref, c.path)
}

func (c *call) failure(resp *http.Response, body []byte, cause error) *Error {
	told := problem.Read(resp.Header, body)
	e := &Error{
		Function: c.function, Status: resp.StatusCode, Header: resp.Header, Body: bytes.Clone(body[:min(len(body), maxErrorBytes)]),
		Detail: told.Detail, Code: chain.Get(resp.Header, chain.Error), NotRetried: chain.Get(resp.Header, chain.NotRetried), Err: cause,
	}
	for _, field := range told.Errors {
		if e.Fields == nil {
			e.Fields = map[string]string{}
		}
		e.Fields[field.Field] = strings.TrimPrefix(e.Fields[field.Field]+"; "+field.Detail, "; ")
	}
	return e
}

func joinQuery(a, b string) string {
	if a == "" || b == "" {
		return a + b
	}
	return a + "&" + b
}

// redacted is an error with another text.
type redacted struct {
	err  error
	text string
}

func (e *redacted) Error() string { return e.text }
func (e *redacted) Unwrap() error { return e.err }
