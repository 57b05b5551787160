package routing

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/fnmesh/fnmesh/internal/loop"
	"github.com/fnmesh/fnmesh/internal/platform"
	"github.com/fnmesh/fnmesh/internal/wire/address"
	"github.com/fnmesh/fnmesh/internal/wire/chain"
	"github.com/fnmesh/fnmesh/routing/internal/account"
	"github.com/fnmesh/fnmesh/routing/internal/admit"
	"github.com/fnmesh/fnmesh/routing/internal/answers"
	"github.com/fnmesh/fnmesh/routing/internal/balance"
	"github.com/fnmesh/fnmesh/routing/internal/header"
	"github.com/fnmesh/fnmesh/routing/internal/rpc"
	"github.com/fnmesh/fnmesh/routing/internal/streams"
	"github.com/fnmesh/fnmesh/routing/internal/upload"
	"github.com/fnmesh/fnmesh/routing/internal/upstream"
)

// maxReconnects is how many other replicas a call with no retry policy tries,
// when it cannot connect.
const maxReconnects = 2

// A call is one request's passage through the pipeline.
type call struct {
	router   *Router
	in       request
	decision decision
	// served says that it came through a server, and inProcess through the mesh's
	// transport. A copy is neither.
	served, inProcess bool

	id       string
	baggage  []string    // as it arrived
	unedited http.Header // see editRequest
	queued   bool        // it is for the platform's queue
	// callerDeadline is zero if the caller set none.
	callerDeadline time.Time

	rpc rpcCall

	tries   loop.Call
	try     try // the latest
	tried   []*balance.Replica
	failure *Error

	upload    upload.Body
	admission admission
	stream    streams.Stream
	slowStart *admit.SlowStart // if it waited for a cold start
	report    report
}

// run is the pipeline. It returns the function's response or the router's own,
// and closes body, which stands in for that of r. Call end when the response's body
// has ended.
func (c *call) run(ctx context.Context, r *http.Request, body io.ReadCloser) *http.Response {
	in := &c.in
	in.table, c.tries.Start = c.router.Table(), time.Now()
	in.admit(r)
	c.id, c.rpc.protocol = chain.IncomingID(in.req.Header), rpc.Of(in.req)
	in.own = *in.own.WithContext(c.openAccount(ctx))
	in.own.Body = body
	if body != nil && body != http.NoBody && r.GetBody == nil {
		in.own.Body = c.report.tracker.Upload(body)
	}
	c.tries.Body = loop.NewBody(in.req, in.table.limits.ReplayBytes)
	defer c.tries.Body.Release()

	var resp *http.Response
	var recording *answers.Recording
	c.failure = c.prepare()
	if c.failure == nil {
		c.allowRetries()
		if c.mayBeCopied() {
			resp, recording = c.forwardAndCopy()
		} else {
			resp = c.fetch()
		}
	}
	c.upload.Rest()
	if c.failure != nil {
		resp = c.failure.response()
	}
	if in.chain.Mirror {
		c.noteRefusal(resp)
	}
	c.finish(resp)
	if c.reportAnswer(resp, recording) {
		c.holdStream(resp)
	}
	return resp
}

// end gives back what the call holds.
func (c *call) end() {
	c.stream.Ended()
	c.leave()
	c.upload.End()
}

// prepare decides, and makes the request ready for its tries.
func (c *call) prepare() *Error {
	if c.router.open.Err() != nil {
		return unavailable("the router is closed")
	}
	d := &c.decision
	err := c.in.decide(d, Target{}, nil)
	c.describe()
	if err != nil {
		return err
	}
	if d.function.held != nil || c.in.table.releases != nil {
		c.noteBaggage()
	}
	c.queued = platform.ForQueue(c.in.req.Context())
	if c.queued {
		if err := c.prepareQueue(); err != nil {
			return err
		}
	}
	c.readDeadline()
	c.setRequestHeaders()
	err = c.enter()
	if err != nil {
		err = c.findOtherRoom(err)
	}
	if err == nil && c.tries.Body != nil {
		err = c.prepareBody()
	}
	if err != nil {
		return err
	}
	if len(d.instance.pool.Replicas) == 0 {
		err = c.awaitReplicas()
	}
	if err == nil && !c.join() {
		err = c.awaitPlace()
	}
	if err != nil && err.Code == chain.CodeUnavailable && c.standby() != nil {
		if !c.admission.blameless {
			c.reportUnsent(err)
		}
		(*sender)(c).FallBack()
		return nil
	}
	return err
}

// readDeadline takes the earliest that the caller gave, by any means.
func (c *call) readDeadline() {
	c.callerDeadline, _ = c.in.req.Context().Deadline()
	if left, ok := chain.TimeLeft(c.in.req.Header); ok {
		c.callerDeadline = chain.Earlier(c.callerDeadline, c.tries.Start.Add(left))
	}
	if c.rpc.protocol != 0 {
		c.readRPCDeadline()
	}
	c.setDeadline(c.tries.Start)
}

// setDeadline takes the earlier of the caller's deadline, and the table's timeout from a time.
func (c *call) setDeadline(from time.Time) {
	c.tries.Deadline = c.callerDeadline
	if limit := c.decision.timeLimit(); limit > 0 {
		c.tries.Deadline = chain.Earlier(from.Add(limit), c.callerDeadline)
	}
}

// shortened reports whether the deadline is the caller's, and not the table's.
func (c *call) shortened() bool {
	return !c.callerDeadline.IsZero() && c.tries.Deadline.Equal(c.callerDeadline)
}

// setRequestHeaders sets those that are the same for every try.
func (c *call) setRequestHeaders() {
	h := c.in.req.Header
	if prefix := c.in.publicPrefix(&c.decision.at); prefix != "" {
		c.in.set(header.ForwardedPrefix, prefix)
	}
	c.editRequest()
	if c.decision.steer != 0 && c.in.req.Method == http.MethodPost && strings.Contains(chain.Get(h, "Accept-Encoding"), "gzip") {
		answers.AskForDecodable(h) // so that an error inside a 200 can be read
	}
	c.baggage = h[chain.Baggage]
	delete(h, chain.Timeout)
	c.in.set(chain.CallID, c.id)
	if c.in.chain.From != "" && address.IsName(c.in.chain.From) {
		c.in.set(chain.Caller, c.in.chain.From)
	}
}

// allowRetries gives the call its policy, and a share in its function's budget.
func (c *call) allowRetries() {
	t := &c.tries
	t.Policy, t.Reconnects = (*loop.Policy)(c.decision.policy()), min(len(c.decision.instance.pool.Replicas)-1, maxReconnects)
	t.Budget, t.Once = &c.decision.function.load.budget, c.in.chain.Repeat
	t.Standby = nil
	if c.decision.fallback != nil && c.standby() != nil {
		t.Standby = (*sender)(c)
	}
}

// fetch is forward, but may take an asset from another revision.
func (c *call) fetch() *http.Response {
	resp := c.forward()
	if c.failure == nil && c.decision.function.skew.recent != nil {
		return c.serveOldClient(resp)
	}
	return resp
}

// forward makes the tries. It returns nil if it sets c.failure.
func (c *call) forward() *http.Response {
	c.tries.Request, c.tries.Sender = c.in.req, (*sender)(c)
	resp, err := c.tries.Do()
	if err != nil {
		c.failure = c.explainError(err)
	}
	return resp
}

// statusClientClosed is nginx's status for a caller who left. Only records and
// logs see it.
const statusClientClosed = 499

// explainError turns the error of a try into the router's answer. The message
// leaves out the cause, which names addresses.
func (c *call) explainError(err error) *Error {
	name := c.decision.function.name
	e := c.explainStall()
	switch left := c.in.req.Context().Err(); {
	case e != nil:
	case errors.Is(left, context.Canceled):
		e = newError(statusClientClosed, chain.CodeCanceled, "the caller left")
	case c.tries.Body.Err() != nil:
		e = badRequest("the request body could not be read")
		if tooLarge := new(http.MaxBytesError); errors.As(c.tries.Body.Err(), &tooLarge) {
			e = newError(http.StatusRequestEntityTooLarge, chain.CodeBadRequest, "the request body is past the limit of %d bytes", tooLarge.Limit)
		}
	case left != nil, errors.As(err, new(loop.TimeoutError)):
		e = newError(http.StatusGatewayTimeout, chain.CodeTimeout, "%s did not answer in time", name)
	case upstream.NoDescriptor(err):
		c.admission.limit, e = account.LimitCalls, unavailable("the gateway has no file descriptor left for a call to %s (limits.calls)", name)
	case upstream.HeaderTooLong(err):
		c.admission.limit = account.LimitHeaderBytes
		e = newError(http.StatusBadGateway, chain.CodeBroken, "the response headers of %s are past the limit of %d bytes (limits.header_bytes)", name, c.in.table.limits.HeaderBytes)
	case loop.NotConnected(err):
		e = newError(http.StatusServiceUnavailable, chain.CodeUnreachable, "%s is unreachable", name)
	default:
		e = newError(http.StatusBadGateway, chain.CodeBroken, "the connection to %s broke before it answered", name)
	}
	return e.because(err)
}

// finish gives the response the router's headers.
func (c *call) finish(resp *http.Response) {
	h := resp.Header
	if c.failure == nil {
		c.decision.responseHeaders.apply(h)
	} else {
		c.tries.Mark(h)
	}
	if c.failure == nil || c.failure.own != nil { // the router's errors are never stored
		if method := c.in.req.Method; method == http.MethodGet || method == http.MethodHead {
			c.decision.markVariance(h)
		}
	}
	if c.lacksRoom() {
		h.Set("Retry-After", "1")
	}
	if c.in.public {
		delete(h, chain.Contract)
		delete(h, chain.RefusedCopy)
	}
	h[chain.CallID] = c.in.one(c.id)
	if c.decision.instance != nil {
		h[chain.Revision] = c.in.one(c.decision.instance.Tag)
		h[chain.Attempts] = c.in.one(strconv.Itoa(c.tries.Attempts))
	}
	if c.in.newVisitor != "" {
		c.in.welcome(h)
	}
}
