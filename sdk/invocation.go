package sdk

import (
	"cmp"
	"net/http"
	"time"

	"github.com/fnmesh/fnmesh/internal/wire/chain"
	"github.com/fnmesh/fnmesh/internal/wire/idempotency"
	"github.com/fnmesh/fnmesh/internal/wire/inprocess"
	"github.com/fnmesh/fnmesh/internal/wire/score"
	"github.com/fnmesh/fnmesh/retry"
	"github.com/fnmesh/fnmesh/sdk/internal/route"
	"github.com/fnmesh/fnmesh/sdk/internal/scope"
)

// An invocation is one call being served. Its Scope is the handler's context.
type invocation struct {
	scope.Scope
	w        http.ResponseWriter
	request  *http.Request       // whose Pattern a mux sets
	deadline deadline            // unused without X-Timeout
	upload   *upload             // nil without X-Timeout
	keys     *idempotency.Source // nil unless the call has a key
	trail    chain.Trail
	typed    bool // it is of Handle, whose 429 is the function's own word
	scores   score.Board
	begun    bool // the response's status is decided
	// These back the values of their headers, which saves allocations.
	contentType, route [1]string
}

// begin reads what the request says of its chain, and returns the request to go on
// with. An error is the call's refusal. The caller must defer end.
func (inv *invocation) begin(r *http.Request, s *settings) (*http.Request, error) {
	inv.Scores, inv.typed, inv.request = &inv.scores, s.decode != nil, r
	inv.Context, inv.Client, inv.Logger, inv.Tasks = r.Context(), s.client, s.logger, &s.tasks
	var unverified error
	inv.Incoming, unverified = chain.ReadIncoming(r)
	inv.Incoming.Trail, inv.Revision = &inv.trail, chain.Get(r.Header, chain.Revision)
	if outer := scope.From(inv.Context); outer != nil {
		inv.Outer, inv.Incoming.CallID, inv.trail.Outer = outer, outer.Incoming.CallID, outer.Incoming.Trail
		if inv.Client == nil {
			inv.Client = outer.Client
		}
		inv.Logger = cmp.Or(inv.Logger, outer.Logger)
	}
	if inv.Client == nil {
		inv.Client = s.defaultClient
		if mesh := inprocess.Mesh(inv.Context); mesh != nil { // see routing.WithHandlers
			inv.Client = func() (*retry.Client, error) { return &retry.Client{BaseURL: inprocess.MeshURL, Transport: mesh}, nil }
		}
	}
	timeout := r.Header[chain.Timeout]
	if timeout == nil {
		timeout = r.Header[chain.HeaderTimeout]
	}
	if timeout != nil {
		inv.deadline.Context, inv.deadline.start, inv.deadline.timeout = inv.Context, time.Now(), timeout
		inv.Context = &inv.deadline
	}
	if unverified != nil {
		return r, inv.refuseMarks(unverified)
	}
	if inv.typed && s.crossSite.refuses(r) {
		return r, errCrossSite
	}
	return inv.findKey(r, s.maxBodyBytes)
}

// refuseMarks is logged as a warning, since the cause is most often a missing key.
func (inv *invocation) refuseMarks(cause error) error {
	if state := chain.Parse(inv.Incoming.Baggage); state.Mirror {
		chain.MarkRefusedCopy(inv.w.Header(), state.From, chain.RefusedUnverified)
	}
	inv.Log().WarnContext(inv, "refused a call", "error", cause.Error())
	return &Error{http.StatusForbidden, cause}
}

// findKey takes the call's Idempotency-Key, or else the source and ID of its CloudEvent.
func (inv *invocation) findKey(r *http.Request, limit int64) (_ *http.Request, err error) {
	key := chain.Get(r.Header, chain.IdempotencyKey)
	if key == "" {
		r, key, err = inv.eventKey(r, limit)
	}
	if key != "" {
		inv.Context, inv.keys = idempotency.NewContext(inv.Context, key, r, &inv.Incoming)
	}
	return r, err
}

// commit is called just before the response's header is sent, with the error that
// it reports, if any.
func (inv *invocation) commit(status int, err error) {
	inv.begun = true
	inv.scores.Send(inv.w, false)
	inv.deadline.lift()
	if pattern := inv.request.Pattern; route.HasMethod(pattern) && inv.Revision != "" && (inv.typed || inv.w.Header()[chain.Route] == nil) {
		inv.route[0] = pattern
		inv.w.Header()[chain.Route] = inv.route[:]
	}
	if inv.upload.interrupted() {
		inv.w.Header().Set("Connection", "close")
	}
	if inv.futile(status, err) {
		chain.MarkStop(inv.w.Header())
	}
	inv.trail.PassOnRefusal(inv.w.Header())
	switch {
	case status != http.StatusTooManyRequests:
	case inv.trail.Acted():
		delete(inv.w.Header(), chain.NotRun) // which the handler may have copied from a callee
	case inv.typed:
		chain.MarkNotRun(inv.w.Header(), inv.Incoming.Baggage)
	}
}

// end recovers from a panic, so it must itself be the deferred function.
func (inv *invocation) end() {
	defer inv.deadline.release()
	if value := recover(); value != nil {
		inv.fail(recovered(value))
	}
	inv.scores.Send(inv.w, inv.begun)
}
