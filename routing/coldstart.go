package routing

import (
	"time"

	"github.com/fnmesh/fnmesh/internal/loop"
	"github.com/fnmesh/fnmesh/internal/wire/chain"
	"github.com/fnmesh/fnmesh/routing/internal/admit"
)

// awaitReplicas holds a call to a revision that is scaled to zero, until an
// update gives it a replica.
func (c *call) awaitReplicas() *Error {
	c.reportTrying()
	if c.decision.instance.Unready {
		return unavailable("%s has no ready replica", c.decision.function.name)
	}
	coldStart := c.in.table.replicas.ColdStart
	deadline := chain.Earlier(c.tries.Deadline, c.tries.Start.Add(coldStart))
	timer := time.NewTimer(time.Until(deadline))
	defer timer.Stop()
	start := c.decision.instance.load.SlowStart(c.in.table.replicas.ColdCalls)
	for {
		current := c.router.current.Load()
		if !c.refresh(current.Table) {
			return unavailable("the revision of %s was removed while this call waited for it", c.decision.function.name)
		}
		if len(c.decision.instance.pool.Replicas) > 0 {
			return c.awaitTurn(start)
		}
		select {
		case <-current.replaced:
		case <-c.in.req.Context().Done():
			return c.explainError(c.in.req.Context().Err())
		case <-c.router.open.Done():
			return unavailable("the router is closed")
		case <-timer.C:
			if deadline.Equal(c.tries.Deadline) {
				return c.explainError(loop.TimeoutError{})
			}
			return unavailable("%s got no replica within %v (replicas.cold_start)", c.decision.function.name, coldStart)
		}
	}
}

// refresh takes the revision's replicas from a later table, if it has any. It
// reports whether the revision may still serve.
func (c *call) refresh(t *Table) bool {
	f := t.functions[c.decision.function.name]
	if f == nil {
		return false
	}
	in := f.instances[c.decision.instance.Tag]
	if in != nil && len(in.pool.Replicas) > 0 {
		c.decision.instance = in
	}
	return in != nil && !in.Withdrawn
}

func (c *call) awaitTurn(start *admit.SlowStart) *Error {
	c.slowStart = start
	switch ctx := c.in.req.Context(); {
	case !start.Wait(ctx, c.router.open.Done(), len(c.decision.instance.pool.Replicas), c.tries.Deadline):
	case ctx.Err() != nil:
		return c.explainError(ctx.Err())
	case c.router.open.Err() != nil:
		return unavailable("the router is closed")
	case !c.refresh(c.router.Table()):
		return unavailable("the revision of %s was removed while this call waited for it", c.decision.function.name)
	}
	return nil
}
