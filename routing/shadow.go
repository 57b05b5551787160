package routing

import (
	"cmp"
	"context"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/fnmesh/fnmesh/internal/wire/chain"
	"github.com/fnmesh/fnmesh/routing/internal/account"
	"github.com/fnmesh/fnmesh/routing/internal/answers"
	"github.com/fnmesh/fnmesh/routing/internal/assets"
	"github.com/fnmesh/fnmesh/routing/internal/header"
)

// A shadow is one comparison under way.
type shadow struct {
	steering    *steering
	router      *Router
	listeners   []*account.Listener
	function    string
	canary      *instance
	sample      *answers.Sample // nil if the call is not to be copied
	load, cpu   time.Duration   // that it has cost the baseline and the gateway
	key, person uint64
	real        *answers.Recording
	refusal     atomic.Pointer[string] // why a call that a copy caused was refused
	result      answers.Comparison
}

// sampleForShadow decides before the call is sent whether its answer is to be compared with
// those of two copies. It returns nil unless a steer asks for that and anybody listens.
func (c *call) sampleForShadow() *shadow {
	d := &c.decision
	if d.shadow == nil || !slices.ContainsFunc(c.report.listeners, func(l *account.Listener) bool { return l.Compared != nil }) {
		return nil
	}
	canary := d.shadow.canaries.pick(c.in.chain.Key)
	if canary == d.instance || c.isAsset() || assets.IsPageData(d.path) { // which a new build is meant to lack
		return nil
	}
	s := &shadow{
		steering: d.shadow, router: c.router, listeners: c.report.listeners, function: d.function.name, canary: canary,
		key: c.in.chain.Key, person: c.in.person(), result: answers.Comparison{Baseline: d.instance.Tag, Route: c.report.traits.Route},
	}
	switch method := c.in.req.Method; {
	case c.in.req.Header["Upgrade"] != nil:
		s.result.Skipped = answers.SkipStream
	case !d.shadow.Shadow.Repeatable && method != http.MethodGet && method != http.MethodHead:
		s.result.Skipped = "only GET and HEAD are copied unless the function is safe to repeat (-repeatable)"
	default:
		s.sample, s.result.Skipped = d.shadow.pacer.Sample(s.result.Route, c.tries.Start)
	}
	if s.sample != nil {
		answers.AskForDecodable(c.in.req.Header)
	}
	return s
}

// start has the copies sent, if the call was sampled and went well. It returns the recording
// to give the answer's body, or nil. s may be nil.
func (s *shadow) start(c *call, resp *http.Response) *answers.Recording {
	if s == nil {
		return nil
	}
	failed, bytes := c.failure != nil || c.try.outcome != account.Succeeded || c.decision.reason == ByFallback, int64(0)
	if !failed {
		bytes = resp.ContentLength
	}
	s.steering.pacer.Served(s.sample, c.try.duration, bytes, failed || c.tries.Attempts > 1 || resp.StatusCode == http.StatusTooManyRequests, time.Now())

	why := s.result.Skipped
	switch {
	case why != "":
	case failed:
		why = "the real call did not succeed"
	case resp.StatusCode == http.StatusNotModified:
		why = c.startCopies(s.steering.Shadow.Repeatable, s.runWhole, s.canary, c.decision.instance, c.decision.instance)
	default:
		s.real, why = answers.Record(resp, c.try.replica.Front)
		if why == "" {
			why = c.startCopies(s.steering.Shadow.Repeatable, s.run, s.canary, c.decision.instance)
		}
	}
	if why != "" {
		s.report(why)
		return nil
	}
	return s.real
}

func (s *shadow) report(skipped string) {
	s.result.Skipped = skipped
	if s.sample != nil {
		s.sample.End(s.load, s.cpu, time.Now())
	}
	for _, l := range s.listeners {
		if l.Compared != nil && s.router.open.Err() == nil { // or it was Close that ended it
			l.Compared(s.function, s.canary.Tag, s.key, s.result)
		}
	}
}

// run waits for the real answer to end, so that no copy is sent in vain.
func (s *shadow) run(copies []*call) {
	ctx, cancel := context.WithTimeout(s.router.open, mirrorTimeout)
	defer cancel()
	answer, skipped := s.real.Take(ctx)
	if skipped != "" {
		s.report(skipped)
		return
	}
	s.compare(answer, copies)
}

// runWhole is run for a client whose cache was fresh. A last copy fetches what it would have had.
func (s *shadow) runWhole(copies []*call) {
	for _, c := range copies {
		header.AskForWhole(c.in.req.Header)
	}
	answer := copies[2].answerToCopy()
	s.load = time.Since(copies[2].tries.Start)
	if answer.Status != http.StatusOK || len(answer.Body) > answers.MaxBytes {
		s.report("the real answer is a 304, and the whole one is too large, or was not given")
		return
	}
	s.compare(answer, copies[:2])
}

// compare sends the canary's copy and then the baseline's, and reports how they differ from
// an earlier answer. So whatever time changes in the first, such as a clock, it has changed
// in the second too, and is known for noise.
func (s *shadow) compare(answer answers.Answer, copies []*call) {
	// The canary's copy is the call as one of its own users would make it.
	canary := copies[0]
	canary.in.takeNewSide(canary.decision.instance)
	canary.decision.lane = cmp.Or(s.steering.Lane, canary.decision.lane)
	canary.retarget(canary.unedited)
	link := rand.Uint64() | 1
	s.router.shadows.Store(link, s)
	defer s.router.shadows.Delete(link)

	var got [2]answers.Answer
	for i, c := range copies {
		c.in.chain.Link = link
		got[i] = c.answerToCopy()
		if why := s.refusal.Load(); why != nil {
			s.result.Refused = true
			s.report(*why)
			return
		}
	}
	began := time.Now()
	s.load += began.Sub(copies[1].tries.Start)
	skipped := ""
	if err := s.steering.names.Compare(&s.result, s.person, answer, got[0], got[1]); err != nil {
		skipped = err.Error()
	}
	s.cpu = time.Since(began)
	s.report(skipped)
}

// answerToCopy sends a copy. The answer is zero if it failed.
func (c *call) answerToCopy() (got answers.Answer) {
	defer c.end()
	c.sendCopy(func(resp *http.Response) {
		if c.failure == nil {
			got = answers.Receive(resp, c.try.replica.Front)
		}
	})
	return got
}

// noteRefusal keeps a copy from being judged if this call, which it caused, was refused
// for that. The shadow hears of it here if it is this router's, and else from the mark,
// which functions pass on in their answers.
func (c *call) noteRefusal(resp *http.Response) {
	if c.decision.function == nil {
		return
	}
	switch {
	case c.failure == nil:
	case c.failure.Code == chain.CodeCopy:
		chain.MarkRefusedCopy(resp.Header, c.decision.function.name, chain.RefusedUnsafe)
	case c.failure.Code == chain.CodeUnverified:
		chain.MarkRefusedCopy(resp.Header, c.decision.function.name, chain.RefusedUnverified)
	}
	function, why, refused := strings.Cut(chain.Get(resp.Header, chain.RefusedCopy), ";")
	if s, ours := c.router.shadows.Load(c.in.chain.Link); refused && ours {
		if c.in.table.functions[function] == nil {
			function = c.decision.function.name
		}
		words := answers.ExplainRefusal(function, why)
		s.(*shadow).refusal.CompareAndSwap(nil, &words)
	}
}
