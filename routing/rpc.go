package routing

import (
	"net/http"
	"time"

	"github.com/fnmesh/fnmesh/internal/wire/chain"
	"github.com/fnmesh/fnmesh/routing/internal/front"
	"github.com/fnmesh/fnmesh/routing/internal/rpc"
)

// An rpcCall is what is particular to a call of gRPC, gRPC-Web or Connect.
type rpcCall struct {
	protocol rpc.Protocol
	// deadline is the caller's for its whole call, stream and all, or zero.
	deadline time.Time
	bound    time.Time // what the last try was told
}

func (c *call) readRPCDeadline() {
	if left, ok := c.rpc.protocol.TimeLeft(c.in.req.Header); ok {
		c.rpc.deadline = c.tries.Start.Add(left)
		c.callerDeadline = chain.Earlier(c.callerDeadline, c.rpc.deadline)
	}
}

// passOnRPCDeadline tells the try what is left. The table's timeouts are for the header alone, and
// so must not end a stream, unless the policy says so.
func (c *call) passOnRPCDeadline() {
	deadline := c.rpc.deadline
	if p := c.decision.policy(); p != nil && p.WholeResponse {
		if deadline = chain.Earlier(deadline, c.tries.Deadline); p.PerTryTimeout > 0 {
			deadline = chain.Earlier(deadline, c.try.start.Add(p.PerTryTimeout))
		}
	}
	if c.rpc.bound = deadline; !deadline.IsZero() {
		c.rpc.protocol.SetTimeLeft(c.in.req.Header, deadline.Sub(c.try.start))
	}
}

// restate gives such a caller the router's failure in its own protocol.
func (c *call) restate(resp *http.Response) {
	code := chain.Get(resp.Header, chain.Error)
	if c.rpc.protocol == 0 || code == "" && (c.failure == nil || resp.StatusCode < http.StatusBadRequest) {
		return
	}
	message := "the gateway answered " + resp.Status + " (" + code + ")"
	if c.failure != nil {
		message = c.failure.Message
	}
	c.rpc.protocol.Restate(resp, c.in.req, message)
}

// endRPC gives a stream that has broken off a status, if its protocol has trailers.
func (c *call) endRPC(h http.Header) bool {
	status, name := http.StatusBadGateway, c.decision.function.name
	if !c.rpc.bound.IsZero() && time.Until(c.rpc.bound) < front.DeadlineSlack {
		status = http.StatusGatewayTimeout
	}
	return rpc.End(h, c.in.req, status, "the stream of "+name+" broke off")
}
