package sdk

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"

	"github.com/fnmesh/fnmesh/internal/codec"
)

// A Response is the result of a handler that sets a status, a header or a
// cookie. Other handlers return the body alone. Either way its type chooses the
// encoding:
//
//   - string and []byte are sent untouched, as text/plain and
//     application/octet-stream;
//   - [net/url.Values] is a form;
//   - a [Stream] or an [io.Reader] is sent as it is produced, and an [io.Closer]
//     is closed afterwards;
//   - struct{} is no body;
//   - any other type is JSON.
type Response[T any] struct {
	// Status is 200 by default, or 204 if there is no body.
	Status int
	// Header is added to the response. It may replace the Content-Type.
	Header http.Header
	// Cookies are set on the caller.
	Cookies []*http.Cookie
	// Body is what is encoded.
	Body T
}

// A Stream is a body that is written bit by bit, such as server-sent events.
// The header is sent before it runs, and each write at once. The handler's
// context stays valid meanwhile, and no longer has the caller's deadline. To bound
// a stream, derive a timeout inside it: before it begins, [context.WithTimeout]
// ignores one that is later than the caller's.
//
// An error or a panic breaks the connection, so that the caller cannot take
// part of the body for the whole.
type Stream func(w io.Writer) error

// A response is a Response of any type.
type response interface{ untyped() Response[any] }

func (r Response[T]) untyped() Response[any] {
	return Response[any]{r.Status, r.Header, r.Cookies, r.Body}
}

// respond sends a handler's result. After an error, nothing has been sent
// unless inv.begun.
func (inv *invocation) respond(out any) error {
	resp := Response[any]{Body: out}
	if typed, ok := out.(response); ok {
		resp = typed.untyped()
	}

	var stream Stream
	switch body := resp.Body.(type) {
	case Stream:
		stream, resp.Body = body, nil
	case io.Reader:
		if closer, ok := body.(io.Closer); ok {
			defer closer.Close()
		}
		stream = func(w io.Writer) error {
			_, err := io.Copy(w, body)
			return err
		}
	}
	if resp.Status != 0 && (resp.Status < 200 || resp.Status > 599) {
		return fmt.Errorf("the handler's Response has status %d", resp.Status)
	}
	if stream != nil {
		return inv.stream(resp, stream)
	}

	body, contentType, err := codec.Encode(resp.Body)
	if err != nil {
		return fmt.Errorf("encoding the response: %w", err)
	}
	if contentType == "" {
		resp.Status = cmp.Or(resp.Status, http.StatusNoContent)
	}
	if err := inv.setHeader(resp, contentType); err != nil {
		return err
	}
	// The server counts a body that fits its buffer, and would chunk the rest.
	if len(body) >= 2048 {
		inv.w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	}
	inv.writeHeader(resp.Status)
	if len(body) > 0 {
		inv.w.Write(body)
	}
	return nil
}

func (inv *invocation) stream(resp Response[any], stream Stream) error {
	if err := inv.setHeader(resp, codec.Bytes); err != nil {
		return err
	}
	inv.writeHeader(resp.Status)
	w := flusher{w: inv.w, head: inv.request.Method == http.MethodHead}
	w.flush()
	if err := stream(w); !errors.Is(err, http.ErrBodyNotAllowed) {
		return err
	}
	return nil
}

func (inv *invocation) setHeader(resp Response[any], contentType string) error {
	for _, cookie := range resp.Cookies {
		// http.SetCookie would drop or mangle it without a word.
		if err := cookie.Valid(); err != nil {
			return fmt.Errorf("the handler's Response has a bad cookie: %w", err)
		}
	}
	h := inv.w.Header()
	addHeader(h, resp.Header)
	for _, cookie := range resp.Cookies {
		http.SetCookie(inv.w, cookie)
	}
	if contentType != "" && h["Content-Type"] == nil {
		inv.contentType[0] = contentType
		h["Content-Type"] = inv.contentType[:]
	}
	return nil
}

// addHeader adds a handler's header to that of the response.
func addHeader(h, more http.Header) {
	for name, values := range more {
		if name = http.CanonicalHeaderKey(name); name == "Set-Cookie" || name == "Vary" {
			values = slices.Concat(h[name], values) // middleware may have set its own
		}
		h[name] = slices.Clip(values)
	}
}

func (inv *invocation) writeHeader(status int) {
	status = cmp.Or(status, http.StatusOK)
	inv.commit(status, nil)
	inv.w.WriteHeader(status)
}

// A flusher sends each write at once.
type flusher struct {
	w    http.ResponseWriter
	head bool
}

func (f flusher) Write(p []byte) (int, error) {
	if f.head {
		// The server would discard an endless stream for ever.
		return 0, http.ErrBodyNotAllowed
	}
	defer f.flush()
	return f.w.Write(p)
}

// flush leaves a broken connection for the next write to report.
func (f flusher) flush() { _ = http.NewResponseController(f.w).Flush() }
