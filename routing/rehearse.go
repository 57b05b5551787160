package routing

import (
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/fnmesh/fnmesh/routing/internal/account"
	"github.com/fnmesh/fnmesh/routing/internal/answers"
	"github.com/fnmesh/fnmesh/routing/internal/assets"
	"github.com/fnmesh/fnmesh/routing/internal/header"
	"github.com/fnmesh/fnmesh/routing/internal/recent"
	"github.com/fnmesh/fnmesh/routing/internal/steer"
)

// A keptCall is a GET or HEAD that can be made again. It holds on to no table.
type keptCall struct {
	call   *call
	shape  string
	person uint64
	gist   answers.Gist
}

func (f *function) rehearses() bool { return f != nil && f.settings.rehearse }

// keepForRehearsal offers the sample a call that went well, if its function's policy asks.
func (c *call) keepForRehearsal(resp *http.Response) {
	d, req := &c.decision, c.in.req
	switch {
	case !d.function.rehearses() || c.failure != nil || c.in.chain.Mirror || c.queued || d.reason == ByDeployment:
		return
	case assets.IsHashed(d.path), assets.IsPageData(d.path):
		return
	case req.Method != http.MethodGet && req.Method != http.MethodHead, req.ContentLength > 0, header.IsStream(resp):
		return
	case resp.StatusCode/100 != 2 && resp.StatusCode != http.StatusNotModified:
		return
	}
	const overhead = 2 << 10
	key := recent.Key{Route: account.Shape(req.Method, d.path), URL: xxhash.Sum64String(req.Method + d.path + "?" + req.URL.RawQuery)}
	key.Bytes = overhead + 2*len(d.path) + len(req.URL.RawQuery)
	for name, values := range req.Header {
		for _, value := range values {
			key.Bytes += len(name) + len(value)
		}
	}
	c.router.recent.Offer(d.function.name, key, c.tries.Start, func() keptCall {
		k := c.copyFor(d.instance, nil, false)
		k.decision = decision{actions: actions{rewrite: d.rewrite, timeout: d.timeout, lane: d.lane}, path: d.path}
		k.in.table, k.in.chain.Pins, k.unedited = nil, "", nil
		header.AskForWhole(k.in.req.Header)
		k.in.req.Header.Set("Accept-Encoding", "identity")
		return keptCall{k, key.Route, c.in.person(), answers.GistOf(resp)}
	})
}

// A rehearsal replays one function's kept calls for the shadow of one steer.
type rehearsal struct {
	router   *Router
	function string
	id       uint64
}

// startRehearsals begins those that a new table calls for.
func (r *Router) startRehearsals(t *Table, steers steer.Table) {
	r.recent.Retain(func(function string) bool { return t.functions[function].rehearses() })
	r.starting.RLock()
	defer r.starting.RUnlock()
	for name := range steers.Functions {
		f := t.functions[name]
		if s := f.rehearsal(); s == nil && f != nil {
			f.load.rehearsed.Store(0)
		} else if s != nil && f.load.rehearsed.Swap(s.ID) != s.ID && r.open.Err() == nil {
			r.mirrors.Go(rehearsal{r, name, s.ID}.run)
		}
	}
}

// rehearsal returns the steer that asks for one, or nil. f may be nil.
func (f *function) rehearsal() *steering {
	if f == nil {
		return nil
	}
	for _, s := range []*steering{f.steers.general, f.steers.within} {
		if s != nil && s.Shadow != nil && s.Shadow.Rehearse && s.baseline != nil && s.canaries != nil && s.canaries.lost == "" {
			return s
		}
	}
	return nil
}

// One difference convicts nobody. So a few of the calls that differed are made again, once a
// second, until they have matched several times in a row.
const mostRounds, mostRepeated, matchesToClear = 600, 8, 5

func (h rehearsal) run() {
	type doubt struct {
		keptCall
		matches int
	}
	var doubts []doubt
	var last *shadow
	compared := map[string]bool{} // by shape
	if !h.pause() {
		return
	}
	for _, k := range h.router.recent.Of(h.function) {
		for _, s := range h.replay(k) {
			if s.result.Skipped == "" || s.result.Skipped == answers.SkipLapsed {
				last, compared[k.shape] = s, compared[k.shape] || s.result.Skipped == ""
			}
			if s.result.Doubtful() {
				doubts = append(doubts, doubt{keptCall: k})
			}
		}
	}
	// A route whose every token has expired leaves the shadow to wait for real calls.
	if last != nil && !slices.Contains(slices.Collect(maps.Values(compared)), false) {
		last.result = answers.Comparison{Last: true}
		last.report("")
	}
	for round := 0; round < mostRounds && len(doubts) > 0 && h.pause(); round++ {
		n := min(len(doubts), mostRepeated)
		for _, d := range doubts[:n] {
			d.matches++
			if slices.ContainsFunc(h.replay(d.keptCall), func(s *shadow) bool { return s.result.Doubtful() }) {
				d.matches = 0
			}
			if d.matches < matchesToClear {
				doubts = append(doubts, d)
			}
		}
		doubts = doubts[n:]
	}
}

// pause waits for a second, and reports whether the shadow is still on.
func (h rehearsal) pause() bool {
	select {
	case <-h.router.open.Done():
		return false
	case <-time.After(time.Second):
		s := h.router.Table().functions[h.function].rehearsal()
		return s != nil && s.ID == h.id
	}
}

// replay makes a kept call of the baseline, and has each canary's shadow compare that answer.
func (h rehearsal) replay(k keptCall) (done []*shadow) {
	t, listeners := h.router.Table(), h.router.listeners.Load()
	f := t.functions[h.function]
	steering := f.rehearsal()
	if steering == nil || steering.ID != h.id || listeners == nil || h.router.open.Err() != nil {
		return nil
	}
	c := &call{router: h.router, id: k.call.id, baggage: k.call.baggage, decision: k.call.decision}
	c.in.table, c.in.chain, c.in.req = t, k.call.in.chain, k.call.in.req
	c.decision.function = f
	c.report.traits.Route, _ = f.load.routes.Name(c.in.req.Method, c.decision.path)
	baseline := steering.baseline.pick(c.in.chain.Key)
	for _, arm := range steering.Arms[1:] {
		s := &shadow{
			steering: steering, router: h.router, listeners: *listeners, function: f.name, canary: f.instances[arm.Ref],
			key: c.in.chain.Key, person: k.person, result: answers.Comparison{Baseline: baseline.Tag, Route: c.report.traits.Route, Rehearsed: true},
		}
		sent := make(chan struct{})
		why := c.startCopies(false, func(copies []*call) {
			defer close(sent)
			if answer := copies[2].answerToCopy(); k.gist.Lapsed(answer) {
				s.report(answers.SkipLapsed)
			} else {
				s.compare(answer, copies[:2])
			}
		}, s.canary, baseline, baseline)
		if why == "" {
			<-sent
		} else {
			s.report(why)
		}
		done = append(done, s)
	}
	return done
}
