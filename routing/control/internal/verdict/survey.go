package verdict

import (
	"cmp"
	"slices"

	"github.com/fnmesh/fnmesh/routing/internal/account"
)

// A Route counts the calls of one route.
type Route struct {
	Route string
	// Failures are the canary's.
	Canary, Baseline, Failures int
}

// maxRoutes bounds those of a Verdict.
const maxRoutes = 50

// survey gives v its routes and callers, and returns words on what was not seen.
func (t *Trial) survey(v *Verdict) (words string) {
	for _, s := range t.all {
		switch {
		case s.Kind == account.ByCaller:
			v.Callers = append(v.Callers, s.Name)
		case s.Kind == account.ByRoute && !s.passing() && (s.calls[canary]+s.norm.logWait.n > 0 || s.norm.rates[failure].harmed > 0):
			v.Routes = append(v.Routes, Route{s.Name, s.calls[canary], s.calls[baseline], int(s.monitors[failure].canary.harmed)})
		}
	}
	slices.SortFunc(v.Routes, func(a, b Route) int {
		return cmp.Or(b.Failures-a.Failures, min(a.Canary, 1)-min(b.Canary, 1), b.Canary+b.Baseline-a.Canary-a.Baseline, cmp.Compare(a.Route, b.Route))
	})
	var unseen []string
	for _, r := range v.Routes {
		if r.Canary == 0 {
			unseen = append(unseen, r.Route)
		}
	}
	v.Routes = v.Routes[:min(len(v.Routes), maxRoutes)]

	if len(unseen) > 0 && v.Canary.Tries > 0 {
		words = "; the canary has not served " + someOf(unseen)
	}
	if v.unsettled = t.leftOpen(); v.unsettled != "" {
		words += "; " + v.unsettled
	}
	return words
}

// leftOpen tells of a sign of harm that has neither convicted the canary nor been cleared.
func (t *Trial) leftOpen() string {
	const tooFew = "too few calls came to settle this: "
	if s := t.failingAlone(); s != nil && !s.passing() {
		return tooFew + t.describe(s, failure)
	}
	for _, q := range t.inquests {
		if !q.slice.passing() && (q.persists || q.calls[canary].harmed == q.calls[canary].calls) {
			return tooFew + t.describe(q.slice, q.harm)
		}
	}
	if s, h := t.worst(func(m *monitor) bool { return !m.sharedUntil.IsZero() && m.shared > t.criteria.Tolerance }); s != nil {
		return "a second look found the baseline no better now: " + t.describe(s, h)
	}
	if s := t.failingOnBoth(); s != nil && t.unsettled == "" {
		return "neither revision serves this well: " + t.describe(s, failure)
	}
	return t.unsettled
}

// failingOnBoth returns the route with most failures of those that mostly fail on each side, or nil.
func (t *Trial) failingOnBoth() (found *slice) {
	for _, s := range t.all {
		own := s.monitors[failure].canary
		if s.Kind != account.ByRoute || own.mean() <= 0.5 || s.norm.rates[failure].mean() <= 0.5 {
			continue
		}
		if found == nil || cmp.Or(cmp.Compare(own.harmed, found.monitors[failure].canary.harmed), cmp.Compare(found.Name, s.Name)) > 0 {
			found = s
		}
	}
	return found
}

// worst returns the slice and harm of the monitor with most harm among some, or nil.
func (t *Trial) worst(among func(*monitor) bool) (found *slice, at harm) {
	for _, s := range t.all {
		for h := range harms {
			m := &s.monitors[h]
			if among(m) && (found == nil || cmp.Or(cmp.Compare(m.canary.harmed, found.monitors[at].canary.harmed), cmp.Compare(s.Kind, found.Kind)) > 0) {
				found, at = s, h
			}
		}
	}
	return found, at
}
