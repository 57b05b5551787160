package routing

import (
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/fnmesh/fnmesh/internal/wire/chain"
	"github.com/fnmesh/fnmesh/routing/internal/account"
	"github.com/fnmesh/fnmesh/routing/internal/answers"
	"github.com/fnmesh/fnmesh/routing/internal/relay"
)

// A report is a call's account, and what its views need.
type report struct {
	tracker   account.Tracker
	listeners []*account.Listener // as they were when the call began
	traits    account.Traits
	source    uint32
	learning  bool // the route may yet get a better name
	endTrace  func(Record)
}

// openAccount returns the context for the call's work.
func (c *call) openAccount(ctx context.Context) context.Context {
	r, state := &c.report, &c.in.chain
	r.tracker.Start(ctx, (*reporter)(c), c.tries.Start)
	if listeners := c.router.listeners.Load(); listeners != nil && !state.Mirror {
		r.listeners = *listeners
		state.Link = r.tracker.Link(state.Link, state.Depth)
	}
	if r.listeners != nil || c.router.options.observers != nil && !state.Mirror {
		r.tracker.Time(&c.router.alarms)
	}
	if c.router.options.tracer != nil {
		ctx, r.endTrace = c.trace(ctx, true)
	}
	return ctx
}

// watch has the call count against its revision for as long as it hangs.
func (c *call) watch() {
	if d := &c.decision; d.instance != nil && c.report.tracker.Timed() {
		c.report.tracker.Watch(&d.function.load.waits, &d.instance.load.hanging)
	}
}

// trace tells the tracer that the call or a try has begun.
func (c *call) trace(ctx context.Context, whole bool) (traced context.Context, end func(Record)) {
	begun := account.Account{Call: whole, Result: c.result(0, "")}
	(*reporter)(c).Describe(&begun.Subject)
	if whole {
		begun.Result.Start = c.tries.Start
	}
	traced = ctx
	c.router.shield("tracer", func() { traced, end = c.router.options.tracer(ctx, recordOf(&begun), c.in.req.Header) })
	return traced, end
}

// describe notes the call's traits, if anybody could read them.
func (c *call) describe() {
	o, r, d := &c.router.options, &c.report, &c.decision
	if d.function != nil && (r.listeners != nil || o.observers != nil || o.tracer != nil || d.function.rehearses()) {
		r.traits, r.learning = c.in.traits(d)
	}
	c.watch()
	if d.steer != 0 && c.in.chain.Depth == 0 {
		ip := c.in.clientIP().As16()
		r.source = uint32(xxhash.Sum64(ip[:])) | 1
	}
}

// takeRoute has the call named as its function names it, if anybody reads that.
func (c *call) takeRoute(name string) {
	if r := &c.report; r.traits.Route != "" && r.traits.Route != name && c.decision.function.load.routes.Declare(name, c.in.req.Method, c.decision.path) {
		r.traits.Route, r.learning = name, false
	}
}

// result is that of the latest try.
func (c *call) result(status int, code string) account.Result {
	r := account.Result{Attempts: c.tries.Attempts, Outcome: c.try.outcome, Status: status, Code: code, Start: c.try.start, Duration: c.try.duration}
	if c.try.replica != nil {
		r.Endpoint = c.try.replica.Endpoint
	}
	if r.Start.IsZero() {
		r.Start = c.tries.Start
	}
	return r
}

func (c *call) limitMet() string {
	if c.admission.limit == "" && c.tries.Body.Crowded() {
		return account.LimitKeptBytes
	}
	return c.admission.limit
}

func (c *call) reportTrying() {
	if t := &c.report.tracker; t.Timed() {
		t.Trying(c.result(0, ""), c.tries.Attempts > 1 || c.try.delayed || c.decision.reason == ByFallback)
	}
}

// reportUnsent counts it against a revision that its standby must take the call.
func (c *call) reportUnsent(err *Error) {
	result := c.result(err.Status, err.Code)
	result.Outcome = account.Failed
	c.report.tracker.Tried(result, c.limitMet())
}

// reportAnswer also reports whether it is a stream.
func (c *call) reportAnswer(resp *http.Response, recording *answers.Recording) (stream bool) {
	result := c.result(resp.StatusCode, "")
	if c.rpc.protocol != 0 {
		c.restate(resp)
	}
	answer := account.Answer{Response: resp, Limit: c.limitMet(), Held: c.served && relay.HoldsHeader(resp), Recording: recording}
	switch {
	case c.failure != nil:
		result.Code, answer.Cause = c.failure.Code, c.failure.cause
	case c.try.replica == nil:
		result.Code = chain.CodeAborted
	case c.report.learning && resp.StatusCode != http.StatusNotFound && resp.StatusCode/100 != 3:
		isGRPC := strings.HasPrefix(chain.Get(resp.Header, "Content-Type"), "application/grpc") && resp.Header["Grpc-Status"] == nil
		c.decision.function.load.routes.Learn(c.decision.path, c.in.person(), isGRPC)
	}
	result.Outcome, result.Start, result.Duration = c.outcome(result.Code), c.tries.Start, time.Since(c.tries.Start)
	return c.report.tracker.Answered(result, answer)
}

// outcome is that of the whole call, as far as its response's header.
func (c *call) outcome(code string) account.Outcome {
	switch {
	case code == chain.CodeCanceled:
		return account.Abandoned
	case c.tries.Attempts > 0:
		return c.try.outcome
	case c.decision.instance == nil, c.admission.blameless:
		return account.Refused
	case code == chain.CodeBadRequest, code == chain.CodeTimeout && (c.shortened() || c.upload.Stalled().ByCaller):
		return account.Abandoned
	}
	return account.Failed // it has no replica, or no room of its own
}

// reporter is a call as its tracker sees it. It hands the account to each view.
type reporter call

func (r *reporter) Describe(s *account.Subject) {
	in, d := &r.in, &r.decision
	s.Traits, s.From, s.Method = r.report.traits, in.chain.From, account.KnownMethod(in.req.Method)
	s.Lane, s.Reason, s.Origin, s.Digest, s.CallID = d.lane, string(d.reason), d.origin, in.table.digest, r.id
	s.KeyHash, s.Steer, s.Turn, s.Source, s.Mirrored = in.chain.Key, d.steer, d.turn, r.report.source, in.chain.Mirror
	if d.reason == ByDeployment { // or one client could choose a side as any number of users
		s.KeyHash = in.person()
	}
	if d.function != nil {
		s.Function = d.function.name
	}
	if d.instance != nil {
		s.Revision = d.instance.Tag
	}
}

func (r *reporter) Tell(a *account.Account) {
	router := r.router
	if !a.Call && !a.Pending {
		(*call)(r).learnEnd(a)
	}
	for _, l := range r.report.listeners {
		router.shield("listener", func() { l.Heard(a) })
	}
	if a.Pending || !a.Call && a.Result.Attempts == 0 {
		return
	}
	if router.count != nil {
		router.count(a)
	}
	for _, observe := range router.options.observers {
		router.shield("observer", func() { observe(recordOf(a)) })
	}
	endTrace := r.try.endTrace
	if a.Call {
		endTrace = r.report.endTrace
		router.log.Write(r.in.req.Context(), a)
	}
	if endTrace != nil {
		router.shield("tracer", func() { endTrace(recordOf(a)) })
	}
}

func (r *reporter) BadScore(err error) {
	d := &r.decision
	if !d.function.load.badScore.Swap(true) {
		r.router.options.logger.Warn("dropped a bad score; further ones of this function are dropped silently",
			"function", d.function.name, "revision", d.instance.Tag, "error", err)
	}
}

func (r *reporter) Drained() {
	if r.inProcess {
		(*call)(r).end()
	}
}

// shield runs the embedder's code where a panic in it need fail nothing.
func (r *Router) shield(what string, run func()) {
	if err := guard(what, run); err != nil {
		r.options.logger.Error(err.Message, "error", err.cause)
	}
}
