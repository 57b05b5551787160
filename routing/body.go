package routing

import (
	"net/http"
	"time"

	"github.com/fnmesh/fnmesh/internal/wire/chain"
	"github.com/fnmesh/fnmesh/revision"
	"github.com/fnmesh/fnmesh/routing/internal/account"
	"github.com/fnmesh/fnmesh/routing/internal/upload"
)

// prepareBody reads a short body now. A longer one streams, and is kept only if
// something could use it.
func (c *call) prepareBody() *Error {
	body := c.tries.Body
	if c.upload.Source != nil {
		c.upload.Watch(c.uploadLimits(), c.tries.Start, &c.router.alarms)
	}
	body.Prefetch(c.in.req)
	if body.Err() != nil {
		return c.explainError(body.Err())
	}
	if body.Finished() {
		c.upload.Rest()
		return nil
	}
	c.in.own = *c.in.own.WithContext(c.upload.Guard(c.in.req.Context()))
	if c.in.req.ProtoMajor > 1 {
		body.MayRest()
	}
	if c.maySendAgain() {
		body.KeepIn(&c.router.kept, c.in.table.limits.KeptBytes)
	} else {
		body.KeepNothing()
	}
	return nil
}

// maySendAgain reports whether a retry, a fallback or a mirror could use the body. A
// try that cannot connect has read none of it, unless a platform stood between, or a
// server of HTTP/2 refused its stream.
func (c *call) maySendAgain() bool {
	if replicas := c.decision.instance.pool.Replicas; c.rpc.protocol != 0 || len(replicas) > 0 && replicas[0].Scheme == "h2c" {
		return true
	}
	if in := c.decision.instance; len(in.pool.Replicas) > 0 && in.pool.Replicas[0].OnOpenFaaS() &&
		(len(in.pool.Replicas) > 1 || in.Deployment != revision.DeploymentName(c.decision.function.name, in.Tag)) {
		return true
	}
	return c.decision.policy() != nil && c.decision.policy().Retries > 0 && !c.in.chain.Repeat || c.standby() != nil || (c.decision.mirror != nil || c.decision.shadow != nil) && !c.in.chain.Mirror
}

// uploadLimits bound the request's body until the response begins.
func (c *call) uploadLimits() upload.Limits {
	l := upload.Limits{Deadline: c.tries.Deadline}
	if c.decision.timeLimit() == 0 && c.in.req.Header["Upgrade"] == nil && !c.rpc.protocol.Streams() {
		l.CallerIdle, l.ReplicaIdle = c.in.table.limits.UploadIdle, c.in.table.limits.UploadIdle
	}
	if p := c.decision.policy(); p != nil && p.PerTryTimeout > 0 {
		if all := p.PerTryTimeout * time.Duration(p.Retries+1); l.CallerIdle == 0 || all < l.CallerIdle {
			l.CallerIdle = all
		}
	}
	return l
}

// explainStall returns the answer to a call whose body was given up, or nil.
func (c *call) explainStall() *Error {
	s, name := c.upload.Stalled(), c.decision.function.name
	switch {
	case s.Late && s.ByCaller:
		return newError(http.StatusGatewayTimeout, chain.CodeTimeout, "the request body for %s did not arrive in time", name)
	case s.Late:
		return newError(http.StatusGatewayTimeout, chain.CodeTimeout, "%s did not answer in time", name)
	case s.Idle == 0:
		return nil
	case s.Idle != c.uploadLimits().ReplicaIdle:
		return newError(http.StatusRequestTimeout, chain.CodeBadRequest, "the request body stood still for %v, the time of all its tries", s.Idle)
	}
	c.admission.limit = account.LimitUploadIdle
	if s.ByCaller {
		return newError(http.StatusRequestTimeout, chain.CodeBadRequest, "the request body stood still for %v (limits.upload_idle)", s.Idle)
	}
	return newError(http.StatusGatewayTimeout, chain.CodeTimeout, "%s read none of the request body for %v (limits.upload_idle)", name, s.Idle)
}
