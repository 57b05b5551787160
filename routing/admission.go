package routing

import (
	"cmp"
	"sync/atomic"
	"time"

	"github.com/fnmesh/fnmesh/routing/internal/account"
	"github.com/fnmesh/fnmesh/routing/internal/admit"
	"github.com/fnmesh/fnmesh/routing/internal/balance"
	"github.com/fnmesh/fnmesh/routing/internal/local"
	"github.com/fnmesh/fnmesh/routing/internal/streams"
)

// revisionLoad is the state of a revision that outlives a table.
type revisionLoad struct {
	admit.Revision
	pace     balance.Pace
	answered atomic.Bool // with a 2xx
	met      atomic.Bool // it has had a general call
	// served is when it last had a user's call, and addressed when a reference in an address
	// last chose it, in Unix seconds.
	served, addressed atomic.Int64
	streams           streams.Set
	hanging           atomic.Int64 // calls
}

func (l *revisionLoad) noteServed(at time.Time) {
	if l.served.Load() < at.Unix() {
		l.served.Store(at.Unix())
	}
}

// loadOf returns the state that f has for a tag, or else a new one. f may be nil.
func (f *function) loadOf(tag string) *revisionLoad {
	if f == nil || f.instances[tag] == nil {
		return new(revisionLoad)
	}
	return f.instances[tag].load
}

// Usage returns the limits in force, with their defaults filled in, and how much of
// Calls and KeptBytes is in use.
func (r *Router) Usage() (used, most Limits) {
	most = r.Table().limits
	most.Calls = cmp.Or(most.Calls, r.defaultCalls)
	return Limits{Calls: r.limiter.Calls(), KeptBytes: r.kept.Used()}, most
}

// An admission is what one call holds, from its decision to the end of its body, or the
// limit that it met instead.
type admission struct {
	permit  admit.Permit
	place   admit.Place
	replica *balance.Replica // whose answer is being read
	bytes   int64            // of a copy's body

	limit     string // its key
	blameless bool   // it was reached by others
}

// enter takes the call's permit, or refuses the call.
func (c *call) enter() *Error {
	a, f, in := &c.admission, c.decision.function, c.decision.instance
	a.limit, a.blameless = "", false

	calls, size := c.in.table.limits.Calls, int64(admit.WholeCall)
	if calls == 0 {
		calls, size = c.router.defaultCalls, c.size()
	}
	var v admit.Verdict
	a.permit, v = c.router.limiter.Admit(calls, size, &f.load.calls, &in.load.Revision)
	if v.Crowded && c.in.table.limits.Calls == 0 { // descriptors are getting short
		c.router.upstream.ShedIdle()
	}
	if v.Admitted {
		return nil
	}
	a.limit, a.blameless = account.LimitCalls, v.Blameless
	return unavailable("%s has its share of the %d calls that may be in flight (limits.calls)", f.name, calls)
}

// join takes the call's place among those that wait for its revision, if there is one.
func (c *call) join() (ok bool) {
	route := account.ShapeHash(c.in.req.Method, c.decision.path)
	c.admission.place, ok = c.decision.instance.load.Overload.Join(route, c.in.table.limits.Waiting, c.tries.Start)
	return ok
}

// awaitPlace holds the call while its revision is swamped.
func (c *call) awaitPlace() *Error {
	c.reportTrying()
	ctx := c.in.req.Context()
	switch {
	case c.admission.place.Wait(ctx, c.router.open.Done(), c.in.person(), c.tries.Deadline):
		return nil
	case ctx.Err() != nil:
		return c.explainError(ctx.Err())
	case c.router.open.Err() != nil:
		return unavailable("the router is closed")
	}
	c.admission.limit, c.admission.blameless = account.LimitWaiting, c.shortened()
	return unavailable("%s has more calls than it can answer in time, and this one's turn did not come (limits.waiting)", c.decision.function.name)
}

// size is the room that the call needs, going by its descriptors.
func (c *call) size() int64 {
	in, out := int64(admit.SharedSide), int64(admit.OwnSide)
	if c.served && c.in.req.ProtoMajor == 1 {
		in = admit.OwnSide
	}
	_, inProcess := c.router.options.transport.(*local.Transport)
	if replicas := c.decision.instance.pool.Replicas; inProcess || len(replicas) > 0 && replicas[0].Scheme == "h2c" && c.in.req.Header["Upgrade"] == nil {
		out = admit.SharedSide
	}
	return in + out
}

// enterAsCopy takes a permit for a mirror's copy, whose body has so many bytes. A copy
// gets none once half of the room is taken, for real calls come first.
func (c *call) enterAsCopy(bytes int) bool {
	used, most := c.router.Usage()
	if 2*used.Calls > most.Calls || c.enter() != nil {
		return false
	}
	if !c.join() || !c.router.kept.Take(int64(bytes), most.KeptBytes) {
		c.leave()
		return false
	}
	c.admission.bytes = int64(bytes)
	return true
}

// leave gives back whatever the call holds.
func (c *call) leave() {
	a := &c.admission
	a.leaveReplica()
	a.place.Leave()
	a.permit.Release()
	if a.bytes > 0 {
		c.router.kept.Give(a.bytes)
		a.bytes = 0
	}
}

func (a *admission) leaveReplica() {
	if a.replica != nil {
		a.replica.Finished()
		a.replica = nil
	}
}

// lacksRoom reports whether the call was refused for lack of room.
func (c *call) lacksRoom() bool {
	return c.failure != nil && (c.admission.limit == account.LimitCalls || c.admission.limit == account.LimitWaiting)
}

// findOtherRoom admits the call with its standby, once its own revision has refused it.
func (c *call) findOtherRoom(refusal *Error) *Error {
	if !c.admission.blameless {
		c.reportTrying()
	}
	if c.standby() == nil {
		return refusal
	}
	if !c.admission.blameless {
		c.reportUnsent(refusal)
	}
	(*sender)(c).FallBack()
	if err := c.enter(); err != nil {
		return c.findOtherRoom(err)
	}
	return nil
}

// longestQueue is how long the attributes of a call in the platform's queue hold.
const longestQueue = 7 * 24 * time.Hour

// prepareQueue readies a call that is for the platform's queue.
// The queue answers before the function runs, which leaves nothing to compare
// with a mirror or to fall back from.
func (c *call) prepareQueue() *Error {
	c.decision.mirror, c.decision.shadow, c.decision.fallback = nil, nil, nil
	if c.in.chain.Attributes != nil {
		c.in.chain.Sign(c.tries.Start.Add(longestQueue))
	}
	for _, r := range c.decision.instance.pool.Replicas {
		if !r.OnOpenFaaS() {
			return notFound("%s does not run on OpenFaaS, so it has no queue", c.decision.function.name)
		}
	}
	return nil
}
