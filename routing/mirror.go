package routing

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/fnmesh/fnmesh/internal/loop"
	"github.com/fnmesh/fnmesh/internal/wire/chain"
	"github.com/fnmesh/fnmesh/routing/internal/answers"
)

// mirrorTimeout bounds a copy, body and all, where its call has no timeout.
const mirrorTimeout = 30 * time.Second

// A mirror is a compiled [Mirror].
type mirror struct {
	Mirror
	to *destination

	repeatable bool // its rule copies unsafe calls on purpose
}

// mayBeCopied reports whether a mirror, a shadow or a rehearsal could want the call, here
// or at a function that it may fall back to.
func (c *call) mayBeCopied() bool {
	d := &c.decision
	return d.mirror != nil || d.shadow != nil || d.function.rehearses() || d.fallback != nil
}

// forwardAndCopy is fetch for such a call. It also returns a recording, or nil, to give the answer's body.
func (c *call) forwardAndCopy() (*http.Response, *answers.Recording) {
	shadow := c.sampleForShadow()
	resp := c.fetch()
	c.startMirror()
	recording := shadow.start(c, resp)
	c.keepForRehearsal(resp)
	return resp, recording
}

// startMirror sends a copy of the call in the background, if one is due. It
// follows the real tries, so that it takes nothing from them and a streamed
// body is at hand. A copy that cannot be made at once is dropped.
func (c *call) startMirror() {
	m := c.decision.mirror
	if !m.serves() || m.Percent != nil && !chance(*m.Percent) || c.in.chain.Mirror || c.in.req.Header["Upgrade"] != nil {
		return
	}
	c.startCopies(m.repeatable, func(copies []*call) {
		copies[0].sendCopy(func(resp *http.Response) {
			_, _ = io.Copy(io.Discard, resp.Body) // leaving early would cancel the work being tried out
		})
	}, m.to.pick(c.in.chain.Key))
}

// serves reports whether m has a revision to send to. m may be nil.
func (m *mirror) serves() bool { return m != nil && m.to != nil && m.to.lost == "" }

// startCopies makes a copy of the call for each revision, and has send run on them in
// the background. It says why it could not, or returns "".
func (c *call) startCopies(repeatable bool, send func(copies []*call), to ...*instance) (why string) {
	body, whole := c.tries.Body.Bytes()
	if !whole {
		return "the request's body was not kept (limits.replay_bytes, limits.kept_bytes)"
	}
	if slices.ContainsFunc(to, func(in *instance) bool { return len(in.pool.Replicas) == 0 }) {
		return "the revision has no replica"
	}

	r, inFlight, n := c.router, &c.decision.function.load.mirrors, int64(len(to))
	r.starting.RLock()
	defer r.starting.RUnlock()
	var copies []*call
	end := func() {
		for _, s := range copies {
			s.tries.Body.Release()
			s.end()
		}
		inFlight.Add(-n)
	}
	// A limit of one still lets a pair through.
	if inFlight.Add(n) > max(n, int64(c.in.table.limits.Mirrors)) || r.open.Err() != nil {
		end()
		return "too many copies were in flight (limits.mirrors)"
	}
	for _, in := range to {
		s := c.copyFor(in, body, repeatable)
		if !s.enterAsCopy(len(body)) {
			end()
			return "the gateway was too busy (limits.calls, limits.kept_bytes)"
		}
		copies = append(copies, s)
	}
	r.mirrors.Go(func() {
		defer end()
		send(copies)
	})
	return ""
}

// copyFor returns a copy of c for a revision, with no faults or retries. It neither
// adds to the retry budget nor takes from it.
func (c *call) copyFor(to *instance, body []byte, repeatable bool) *call {
	s := &call{router: c.router, id: c.id, baggage: c.baggage, unedited: c.unedited, decision: c.decision}
	d, in := &s.decision, &s.in
	d.timeout = cmp.Or(d.timeLimit(), mirrorTimeout)
	d.function, d.instance, d.reason, d.origin, d.steer, d.fault, d.fallback = to.function, to, "", "", 0, nil, nil
	in.table, in.chain, s.report.traits = c.in.table, c.in.chain, c.report.traits
	in.chain.Mirror, in.chain.Repeatable = true, repeatable
	in.chain.Sign(time.Now().Add(chain.SignatureLife))

	// The server owns the original, and reuses parts of it once it is answered.
	in.req = (&http.Request{Method: c.in.req.Method, Host: c.in.req.Host, URL: c.in.req.URL, Header: c.in.req.Header, Trailer: c.in.req.Trailer}).Clone(c.router.open)
	delete(in.req.Header, "Expect")
	delete(in.req.Header, chain.HeaderTimeout)
	in.req.ContentLength = int64(len(body))
	if len(body) > 0 {
		loop.SetBody(in.req, body)
	}
	s.tries = loop.Call{Body: loop.NewBody(in.req, 0), Start: time.Now()}
	return s
}

// sendCopy makes a copy's one try, and has read take its response, which is the
// router's own if it sets c.failure.
func (c *call) sendCopy(read func(*http.Response)) {
	ctx, cancel := context.WithTimeout(c.router.open, c.decision.timeout)
	defer cancel()
	c.tries.Start = time.Now()
	c.tries.Deadline, _ = ctx.Deadline()
	c.in.req = c.in.req.WithContext(c.openAccount(ctx))
	resp := c.forward()
	if c.failure != nil {
		resp = c.failure.response()
	}
	c.noteRefusal(resp)
	c.reportAnswer(resp, nil)
	defer resp.Body.Close()
	read(resp)
}

// admitCopy keeps an unsafe call that a copy has caused from its revision. If a rule
// mirrors such calls, it goes where their copies do, and otherwise it is refused.
func (d *decision) admitCopy(in *request) *Error {
	if in.chain.Repeatable || d.function.access.takesCopies || chain.IsSafe(in.req.Method) {
		return nil
	}
	if m := d.mirror; m.serves() && (m.Percent == nil || *m.Percent > 0) {
		d.to, d.fallback, d.instance = m.to, nil, m.to.pick(in.chain.Key)
		d.function = d.instance.function
		return nil
	}
	d.instance = nil
	return newError(http.StatusForbidden, chain.CodeCopy, "%s", answers.ExplainRefusal(d.function.name, chain.RefusedUnsafe))
}
