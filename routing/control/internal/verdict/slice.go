package verdict

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/fnmesh/fnmesh/routing/internal/account"
)

const (
	// maxSlices bounds those of each kind, and maxInquests the open ones of each kind.
	maxSlices, maxInquests = 256, 24
	// leastRate is the rate of harm that is expected of a flawless baseline.
	leastRate = 0.005
	// hung is the wait that is too long where nothing says what is usual.
	hung = 30 * time.Second
)

// A slice is what is known of the calls that have one trait in common.
type slice struct {
	account.Slice
	norm     norm
	calls    [2]int // by side
	monitors [harms]monitor
	// renamed marks a route that may only be the name which another had for its first users.
	renamed bool
}

// slicing is a rollout's slices, and the inquests into them.
type slicing struct {
	whole *slice
	// route is that of the call at hand, or else whole. What is usual there is no harm in the
	// call's other slices, so that a shift in the traffic raises no suspicion.
	route *slice
	all   map[account.Slice]*slice
	kinds map[string]*kind
	// late holds the calls that have been counted as slow, and are not over.
	late map[uint64]bool

	inquests  []*inquest
	witnesses int // of those
	// unsettled tells of the last one that ended with no answer.
	unsettled string
}

// A kind counts its slices and their inquests, and the slices that found no room.
type kind struct{ slices, inquests, refused int }

func newSlicing() slicing {
	whole := new(slice)
	return slicing{whole: whole, route: whole, all: map[account.Slice]*slice{{}: whole}, late: map[uint64]bool{}, kinds: map[string]*kind{
		"": {}, account.ByRoute: {}, account.ByCaller: {}, account.ByClient: {}, account.ByAttribute: {},
	}}
}

// find returns nil for a new slice that there is no room for. Names come from the public,
// so room is made, now and then, only from those that were seen just once.
func (s *slicing) find(name account.Slice) *slice {
	if name.Kind == "" {
		return s.whole
	}
	if found := s.all[name]; found != nil {
		return found
	}
	k := s.kinds[name.Kind]
	if k.slices >= maxSlices {
		if k.refused++; k.refused%(maxSlices/4) == 1 {
			s.sweep(name.Kind, k.refused%(16*maxSlices) == 1)
		}
	}
	if k.slices >= maxSlices {
		return nil
	}
	k.slices++
	fresh := &slice{Slice: name}
	if name.Kind == account.ByRoute {
		for _, other := range s.all {
			fresh.renamed, other.renamed = fresh.renamed || standsFor(fresh, other), other.renamed || standsFor(other, fresh)
		}
	}
	s.all[name] = fresh
	return fresh
}

// passing reports whether a route had calls only until it got a better name.
func (s *slice) passing() bool { return s.renamed && s.calls[baseline]+s.calls[canary] <= few }

func standsFor(vague, exact *slice) bool {
	return vague.Kind == exact.Kind && covers(vague.Name, exact.Name)
}

// covers reports whether a route's name may be an earlier one of another.
func covers(vague, exact string) bool {
	matches, _ := path.Match(vague, exact) // a route has no other special character
	return matches && strings.HasSuffix(vague, "/") == strings.HasSuffix(exact, "/")
}

func (s *slicing) routeOf(c *Call) *slice {
	return cmp.Or(s.all[account.Slice{Kind: account.ByRoute, Name: c.Traits.Route}], s.whole)
}

func (s *slicing) sweep(kind string, harmedToo bool) {
	maps.DeleteFunc(s.all, func(_ account.Slice, one *slice) bool {
		idle := one.Kind == kind && one.norm.calls+one.calls[canary] <= 1 && !slices.ContainsFunc(one.monitors[:], func(m monitor) bool {
			return m.inquest != nil || m.canary.harmed > 0 && !harmedToo
		})
		if idle {
			s.kinds[kind].slices--
		}
		return idle
	})
}

// Inherit hands the slices of an earlier trial of the same revisions on to one that has had
// no calls. A rare route may need the whole rollout to be judged.
func (t *Trial) Inherit(earlier *Trial) {
	earlier.mu.Lock()
	defer earlier.mu.Unlock()
	if earlier.began.IsZero() && earlier.whole.norm.calls == 0 {
		return
	}
	t.slicing, earlier.slicing = earlier.slicing, newSlicing()
	t.capFailures(t.criteria.Before)
	for h := range t.whole.monitors {
		t.whole.monitors[h].settled = false
	}
	for _, q := range t.inquests {
		if t.criteria.Watch { // which draws everybody
			q.redrawn = nil
			for _, w := range q.witnesses {
				w.redrawn = true
			}
		}
	}
}

// observeSlices puts a try, or an outer call, to each slice that it is in.
func (t *Trial) observeSlices(c *Call) {
	counted := t.late[c.ID] && !c.Outer
	switch {
	case c.Result == Excused, c.Result == Unseen, c.Result == Streaming, c.Result == Waiting && (counted || c.Outer):
		if c.Result == Excused {
			delete(t.late, c.ID)
		}
		return
	case counted:
		delete(t.late, c.ID)
	}
	t.route = t.routeOf(c)
	logWait := 0.0
	if !c.Canary && !c.Outer {
		logWait = math.Log(max(c.Waited, shortest).Seconds())
	}
	for name := range c.Traits.Slices {
		s := t.find(name)
		switch {
		case s == nil:
		case c.Outer:
			t.note(s, c, outerFailure, c.Result.failed() || c.Result.left() || c.Result == Flawed || c.Result == Rejected && !t.spared[rejection])
		case c.Result == Waiting:
			t.timeInSlice(s, c)
		default:
			t.endInSlice(s, c, counted, logWait)
		}
	}
}

func (t *Trial) endInSlice(s *slice, c *Call, timed bool, logWait float64) {
	r := c.Result
	s.calls[c.side()]++
	if !c.Canary && teaches(s, c) {
		s.norm.calls++
	}
	for h, harmed := range [...]bool{failure: r.failed() || r == Flawed, hang: r.left(), rejection: r == Rejected} {
		t.note(s, c, harm(h), harmed)
		if harmed {
			t.noteSpoilt(s, c, harm(h))
			return
		}
	}
	if s.Kind == account.ByRoute {
		odd := *c
		odd.Cause = s.norm.oddity(c)
		t.note(s, &odd, oddAnswer, odd.Cause != "")
	}
	if !timed {
		t.timeInSlice(s, c)
	}
	if !c.Canary && teaches(s, c) {
		s.norm.learn(c, logWait, t.criteria.Slowdown)
	}
}

// noteSpoilt tells the inquests into later harms of a call that ended before their
// question arose.
func (t *Trial) noteSpoilt(s *slice, c *Call, h harm) {
	for later := h + 1; later <= delay; later++ {
		if q := s.monitors[later].inquest; q != nil {
			t.hear(q, c, false)
		}
	}
}

// teaches reports whether a baseline's call shows what is usual. Those of a second look
// were picked for being in trouble, but are better than none, unless they may be of an outage.
func teaches(s *slice, c *Call) bool { return c.Turn == 0 || s.norm.calls < 5 && c.Result <= Rejected }

func (t *Trial) timeInSlice(s *slice, c *Call) {
	limit := cmp.Or(max(s.norm.slowAfter, t.route.norm.slowAfter), t.whole.norm.slowAfter, hung)
	slow := c.Waited > limit
	if !t.warmed || c.Start.Before(t.warm) || c.Result == Waiting && !slow {
		return
	}
	if c.Result == Waiting {
		if len(t.late) >= maxLasting {
			clear(t.late)
		}
		t.late[c.ID] = true
	}
	if slow && c.Canary && c.Result != Waiting {
		late := *c
		late.Cause = brief(c.Waited) + ", where " + brief(limit) + " is ample"
		c = &late
	}
	t.note(s, c, delay, slow)
}

// ObserveOnward adds the calls to other functions that a try made, and how many of them
// failed or were refused. Its Cause is that of the last of those.
func (t *Trial) ObserveOnward(try Call, calls, failed int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.route = t.routeOf(&try)
	for name := range try.Traits.Slices {
		s := t.find(name)
		if s == nil || t.guilt != nil {
			continue
		}
		t.note(s, &try, onwardFailure, failed > 0)
		usual, many := cmp.Or(s.norm.onward, t.whole.norm.onward), try
		flood := usual.n > 0 && float64(calls) > 3*max(usual.value, t.route.norm.onward.value)+3
		if flood {
			many.Cause = fmt.Sprintf("%d calls, against the usual %.2g", calls, usual.value)
		}
		t.note(s, &many, onwardFlood, flood)
		if !try.Canary && try.Turn == 0 {
			s.norm.onward.add(float64(calls))
		}
	}
}
