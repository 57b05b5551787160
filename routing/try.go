package routing

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/fnmesh/fnmesh/internal/loop"
	"github.com/fnmesh/fnmesh/internal/wire/chain"
	"github.com/fnmesh/fnmesh/routing/internal/account"
	"github.com/fnmesh/fnmesh/routing/internal/balance"
	"github.com/fnmesh/fnmesh/routing/internal/contracts"
	"github.com/fnmesh/fnmesh/routing/internal/front"
	"github.com/fnmesh/fnmesh/routing/internal/header"
	"github.com/fnmesh/fnmesh/routing/internal/upstream"
	"github.com/fnmesh/fnmesh/routing/internal/urlpath"
)

// A try is what is known of one attempt to reach a replica.
type try struct {
	start    time.Time
	duration time.Duration
	replica  *balance.Replica // nil if a fault came first
	// pool is set while its replica is yet to be judged by the answer's body.
	pool     *balance.Pool
	delayed  bool
	outcome  account.Outcome
	endTrace func(Record)
}

// sender is a call as the retry loop sees it.
type sender call

// Send is the inside of the pipeline: fault, pick a replica, send.
func (s *sender) Send(ctx context.Context) (*http.Response, error) {
	c := (*call)(s)
	again := c.tries.Attempts > 1
	if again {
		c.endTry()
	}
	c.try = try{start: time.Now()}
	if c.router.options.tracer != nil {
		ctx, c.try.endTrace = c.trace(ctx, false)
	}
	if c.decision.fault != nil {
		if resp, err := c.injectFault(ctx); resp != nil || err != nil {
			return resp, err
		}
	}
	if again {
		c.refresh(c.router.Table())
	}
	to := c.decision.instance.pool.Pick(c.tried, c.try.start, c.in.table.replicas.tuning())
	c.try.replica = to
	c.reportTrying()

	via := front.Try{Front: to.Front, Function: c.decision.function.name, Revision: c.decision.instance.Revision, Header: c.in.req.Header, Deadline: c.tries.Deadline, Queued: c.queued}
	resp, err := c.tries.Body.Send(c.request(ctx, &via), c.router.send.RoundTrip)
	if err != nil {
		return nil, err
	}
	c.noteServed(resp)
	if err := c.readAnswer(resp, &via); err != nil {
		resp.Body.Close()
		return nil, err
	}
	return resp, nil
}

// endTry clears the way for another.
func (c *call) endTry() {
	if last := c.try.replica; last != nil {
		c.tried = append(c.tried, last)
	}
	c.admission.leaveReplica()
	c.report.tracker.Retrying()
	c.in.req.Header = maps.Clone(c.in.req.Header) // a transport may still be reading the last try's
	delete(c.in.req.Header, chain.Timeout)
	delete(c.in.req.Header, chain.HeaderTimeout)
}

// noteServed keeps what a controller may ask of the revision's use.
func (c *call) noteServed(resp *http.Response) {
	d, now := &c.decision, c.try.start.Unix()
	if answered := &d.instance.load.answered; !answered.Load() && resp.StatusCode/100 == 2 {
		answered.Store(true)
	}
	if c.in.chain.Mirror {
		return
	}
	d.instance.load.noteServed(c.try.start)
	if n := &d.function.load.decided; n.Load() > 0 {
		n.Store(0)
	}
	if last := &d.function.load.undirected; d.undirected && last.Load() < now {
		last.Store(now)
	}
	if d.at.pinned != nil && !d.namesTag() {
		d.instance.load.addressed.Store(now)
	}
}

// readAnswer takes from a replica's response what is not for the caller. An error is the try's.
func (c *call) readAnswer(resp *http.Response, via *front.Try) error {
	d, has := &c.decision, header.Survey(resp.Header)
	if has.Ours {
		c.takeMarks(resp.Header)
	}
	if err := via.Read(resp); err != nil {
		if errors.Is(err, front.ErrRenamed) {
			c.tries.Reconnects = max(c.tries.Reconnects, 1)
		}
		return err
	}
	if has.Location {
		via.KeepAddress(resp, front.Address{Whole: d.at.whole, Prefix: d.at.prefix, Path: d.path, Query: c.in.req.URL.RawQuery})
		via.HideAddress(resp.Header, d.path)
	}
	if resp.StatusCode == http.StatusSwitchingProtocols {
		if asked := chain.Get(via.Header, "Upgrade"); asked == "" || !strings.EqualFold(asked, chain.Get(resp.Header, "Upgrade")) {
			return errors.New("the replica switched to a protocol that was not asked for")
		}
	} else if has.HopByHop {
		header.DropHopByHop(resp.Header)
	}
	return nil
}

func (c *call) takeMarks(h http.Header) {
	if h[chain.Contract] != nil {
		c.router.contracts.Note(c.decision.instance.deploy(), contracts.Caller{Function: c.in.table.known(c.in.chain.From), Ref: c.decision.version()})
	}
	if name := chain.Get(h, chain.Route); name != "" {
		delete(h, chain.Route)
		c.takeRoute(name)
	}
	// A function must not claim that it did not run.
	delete(h, chain.Error)
	if depth := h[chain.NotRun]; depth != nil && (c.tries.Ran || depth[0] != strconv.Itoa(c.in.chain.Depth+1)) {
		delete(h, chain.NotRun) // it is of a call further in, or of this try alone
	}
}

// request returns the request of a try, still without a body.
func (c *call) request(ctx context.Context, via *front.Try) *http.Request {
	in := c.in.req
	onward := c.in.chain
	onward.From, onward.Revision, onward.Lane = c.decision.function.name, c.decision.instance.Tag, c.decision.lane
	onward.Depth++
	onward.Repeat = onward.Repeat || c.tries.Ran
	c.in.set(chain.Baggage, onward.Format(c.baggage))
	c.in.set(chain.Revision, c.decision.instance.Tag)
	if deadline := c.tries.Deadline; !deadline.IsZero() {
		c.in.set(chain.Timeout, chain.FormatTimeLeft(deadline.Sub(c.try.start)))
	}
	if c.rpc.protocol != 0 {
		c.passOnRPCDeadline()
	}

	out := new(struct { // in one allocation
		http.Request
		url url.URL
		ctx chain.WithoutBaggage
	})
	if c.router.options.transport != nil && c.router.options.middleware == nil { // below middleware, a baggageRestorer hides it
		out.ctx.Context = ctx
		ctx = &out.ctx
	}
	out.Request = *out.WithContext(ctx)
	out.Method, out.URL, out.Header = in.Method, &out.url, in.Header
	out.Proto, out.ProtoMajor, out.ProtoMinor = "HTTP/1.1", 1, 1
	out.url = url.URL{Scheme: via.Front.Scheme, Host: via.Front.Host, RawQuery: in.URL.RawQuery, ForceQuery: in.URL.ForceQuery}
	urlpath.SetRaw(out.URL, via.Prepare()+c.decision.path)
	if c.tries.Body != nil {
		out.ContentLength = in.ContentLength
	}
	if c.decision.function.access.keepHost {
		out.Host = in.Host
	}
	if c.decision.rewrite != nil {
		out.Host = cmp.Or(c.decision.rewrite.Host, out.Host)
	}
	return &out.Request
}

// Tried judges a try, for the replica's health and for observers.
func (s *sender) Tried(resp *http.Response, err error) {
	c := (*call)(s)
	if c.try.start.IsZero() || c.try.outcome != "" { // the deadline passed before Send
		c.report.tracker.Retrying()
		c.try = try{start: time.Now()}
	}
	c.try.duration = time.Since(c.try.start)
	now := c.try.start.Add(c.try.duration)

	var status int
	var code string
	if err != nil {
		e := c.explainError(err)
		status, code = e.Status, e.Code
	} else {
		status, code = resp.StatusCode, chain.Get(resp.Header, chain.Error)
	}
	c.try.outcome = c.judge(status, code, err, now)

	if c.try.replica != nil {
		c.learn(resp, status, code, now)
	}
	c.report.tracker.Tried(c.result(status, code), c.limitMet())
}

func (c *call) judge(status int, code string, err error, now time.Time) account.Outcome {
	switch {
	case code == chain.CodeAborted:
		return account.Injected
	case code == chain.CodeCanceled, code == chain.CodeBadRequest, err != nil && c.upload.Stalled().ByCaller,
		code == chain.CodeTimeout && c.report.tracker.Uploading():
		return account.Abandoned
	case upstream.NoDescriptor(err):
		return account.Refused
	case c.queued:
		return account.Queued
	case status < http.StatusInternalServerError && code == "":
		return account.Succeeded
	case c.shortened() && !errors.Is(err, loop.TimeoutError{PerTry: true}) && c.tries.Deadline.Sub(now) < front.DeadlineSlack:
		return account.Abandoned
	case c.try.delayed && status == http.StatusGatewayTimeout:
		return account.Injected
	case c.try.replica == nil: // the time went on earlier tries, or on the upload
		return account.Abandoned
	}
	return account.Failed
}

func (r *Replicas) tuning() balance.Tuning {
	return balance.Tuning{EjectAfter: r.EjectAfter, EjectFor: r.EjectFor}
}
