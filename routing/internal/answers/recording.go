package answers

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/fnmesh/fnmesh/internal/wire/chain"
	"github.com/fnmesh/fnmesh/routing/internal/front"
	"github.com/fnmesh/fnmesh/routing/internal/header"
)

// A Comparison says how the answers to two copies of a call differed from the one that
// its caller got.
//
// The order of keys, spacing, the spelling of numbers and compression make no difference. A
// copy that fails or times out differs in "status", and if either copy's status differs,
// nothing else is compared.
//
// A Comparison holds no value from an answer. As a key can be one, it is shown as *
// until 8 users have had it. Callers with no sticky key count by their address.
type Comparison struct {
	// Baseline is the tag of the revision that served the call.
	Baseline string
	Route    string
	// Differs lists the paths that the mirror's revision changed or left out, Noise
	// those that the baseline did when it was asked again, and New those that only the
	// mirror's revision has. Each has at most 64, of at most 256 bytes.
	Differs, Noise, New []string
	// Skipped says why the call was not copied or not compared, or is empty.
	Skipped string
	// Blind says that the body is noise as a whole.
	Blind bool
	// Refused says that the reason is a call which a copy made and was refused.
	Refused bool
	// Rehearsed says that the call is a kept one. Last marks no call, but that all have been
	// replayed once, and each route compared that could be.
	Rehearsed, Last bool
}

// Doubtful reports whether the same call is worth comparing again.
func (c *Comparison) Doubtful() bool {
	return slices.ContainsFunc(c.Differs, func(path string) bool { return !slices.Contains(c.Noise, path) })
}

// SkipStream is why a call that never ends is not compared.
const SkipStream = "the call is a stream or an upgrade"

// unaryTime is how long after its header a gRPC answer may end, and not be a stream.
const unaryTime = time.Second

// A Recording keeps the real answer as it passes to its caller. A nil Recording does
// nothing. It is safe for concurrent use.
type Recording struct {
	grpc bool

	mu      sync.Mutex
	answer  Answer
	resp    *http.Response // whose trailer comes last
	skipped string         // why it is of no use
	over    bool
	done    chan struct{}
}

// Record begins with the header of an answer that succeeded, or says why it is of no use.
func Record(resp *http.Response, from *front.Front) (_ *Recording, skipped string) {
	grpc := isGRPC(header.MediaType(resp.Header))
	switch {
	case header.IsStream(resp) && !grpc:
		return nil, SkipStream
	case resp.StatusCode == http.StatusPartialContent:
		return nil, "the real answer is a 206, which depends on the revision's own bytes"
	case resp.ContentLength > MaxBytes && resp.Body != http.NoBody:
		return nil, errTooLarge.Error()
	}
	r := &Recording{grpc: grpc, answer: headOf(resp, from), resp: resp, done: make(chan struct{})}
	r.answer.Body = make([]byte, 0, min(max(resp.ContentLength, 0), MaxBytes))
	r.Add(nil, resp.Body == http.NoBody || resp.ContentLength == 0)
	return r, ""
}

func headOf(resp *http.Response, from *front.Front) Answer {
	return Answer{Status: resp.StatusCode, Coding: resp.Header.Get("Content-Encoding"), Header: resp.Header.Clone(), Host: from.Host, Base: from.Path}
}

// Add takes a piece of the body.
func (r *Recording) Add(piece []byte, last bool) {
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.over:
	case len(r.answer.Body)+len(piece) > MaxBytes:
		r.finish(errTooLarge.Error())
	default:
		r.answer.Body = append(r.answer.Body, piece...)
		if last {
			r.answer.Trailer = r.resp.Trailer.Clone()
			r.finish("")
		}
	}
}

// End is called when no more will be added.
func (r *Recording) End() {
	if r != nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.finish("the real answer was not read to its end")
	}
}

func (r *Recording) finish(skipped string) {
	if !r.over {
		r.over, r.skipped = true, skipped
		close(r.done)
	}
}

// Take waits for the whole answer until ctx ends. The recording then lets go of it, since
// its call may last longer.
func (r *Recording) Take(ctx context.Context) (_ Answer, skipped string) {
	var unary <-chan time.Time
	if r.grpc {
		unary = time.After(unaryTime)
	}
	skipped = "the real answer took too long to deliver"
	select {
	case <-r.done:
	case <-ctx.Done():
	case <-unary:
		skipped = SkipStream
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.finish(skipped)
	answer := r.answer
	r.answer, r.resp = Answer{}, nil
	return answer, r.skipped
}

// AskForDecodable keeps a request from offering a coding that cannot be compared.
func AskForDecodable(h http.Header) {
	const accept = "Accept-Encoding"
	offered := slices.Collect(chain.Items(h[accept]))
	known := slices.DeleteFunc(slices.Clone(offered), func(item string) bool {
		coding, _, _ := strings.Cut(item, ";")
		return !decodes(strings.TrimSpace(coding))
	})
	if len(known) < len(offered) {
		h.Set(accept, cmp.Or(strings.Join(known, ", "), "identity"))
	}
}

// Receive reads a byte more of a copy's answer than can be compared. One that breaks off
// is the zero Answer.
func Receive(resp *http.Response, from *front.Front) Answer {
	body, err := io.ReadAll(io.LimitReader(resp.Body, MaxBytes+1))
	if err != nil {
		return Answer{}
	}
	a := headOf(resp, from)
	a.Body, a.Trailer = body, resp.Trailer
	return a
}

// ExplainRefusal says why a function did not take a call of a copy's, and the remedy.
func ExplainRefusal(function, why string) string {
	switch why {
	case chain.RefusedOnce:
		return function + " runs once for each key and refused a copy: set Once.TakesCopies if it skips its effects in one"
	case chain.RefusedUnverified:
		return "a copy's mark could not be verified on its way to " + function + ": give every gateway and function the same $" + chain.KeyVariable
	}
	return "a copy made an unsafe call to " + function + ", which was refused: give it takes_copies: true if it skips its effects in a copy, or roll out with -repeatable"
}
