package verdict_test

import (
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/fnmesh/fnmesh/internal/testkit/need"
	"github.com/fnmesh/fnmesh/routing/control/internal/verdict"
)

var runs = flag.Int("runs", 1, "rollouts for each scenario of a simulation")

// A score sums up the runs of one rule. Shares are in percent.
type score struct {
	withdrawn, atFirstStep, inWatch, promoted, promotedIn90 float64
	// These are of the runs in which it was withdrawn.
	medianVictims, mostHarmed int
}

func (s score) String() string {
	return fmt.Sprintf("withdrawn %5.1f%% (first step %5.1f%%, watch %5.1f%%; median %3d users harmed, at most %d calls), promoted %5.1f%% (in 90 minutes %5.1f%%)",
		s.withdrawn, s.atFirstStep, s.inWatch, s.medianVictims, s.mostHarmed, s.promoted, s.promotedIn90)
}

func simulate(s scenario, rule func(*world) ending) (result score) {
	var victims []int
	count := func(share *float64, yes bool) {
		if yes {
			*share += 100 / float64(*runs)
		}
	}
	for seed := range *runs {
		w := newWorld(s, seed)
		end := rule(w)
		count(&result.withdrawn, end.withdrawn)
		count(&result.atFirstStep, end.withdrawn && end.stage == 0)
		count(&result.inWatch, end.withdrawn && end.promoted)
		count(&result.promoted, end.promoted)
		count(&result.promotedIn90, end.promoted && w.promoted <= 90*time.Minute)
		if end.withdrawn {
			victims, result.mostHarmed = append(victims, len(w.victims)), max(result.mostHarmed, w.harmed)
		}
	}
	if slices.Sort(victims); len(victims) > 0 {
		result.medianVictims = victims[len(victims)/2]
	}
	return result
}

func fails(share float64) func(*visit) {
	return func(v *visit) {
		if v.chance(share) {
			v.end(verdict.Failed)
		}
	}
}

func when(holds func(*visit) bool, then func(*visit)) func(*visit) {
	return func(v *visit) {
		if holds(v) {
			then(v)
		}
	}
}

func between(from, to time.Duration) func(*visit) bool {
	return func(v *visit) bool { return from <= v.now && v.now < to }
}

func onRoute(i int) func(*visit) bool {
	return func(v *visit) bool { return v.Traits.Route == routeNames[i] }
}

func slower(factor float64) func(*visit) {
	return func(v *visit) { v.delay(time.Duration((factor - 1) * float64(v.Waited))) }
}

// TestSimulation gives the figures of docs/verdict.md with -runs 100 -v.
func TestSimulation(t *testing.T) {
	need.Time(t)
	const almost = 1e-6
	spared := func(s score) bool { return s.withdrawn <= 5+almost && s.promoted >= 95-almost }
	sparedSoon := func(s score) bool { return spared(s) && s.promotedIn90 >= 95-almost }
	caught := func(s score) bool { return s.withdrawn >= 99-almost }
	mostlyCaught := func(s score) bool { return s.withdrawn >= 90-almost }
	caughtEarly := func(s score) bool { return s.atFirstStep >= 95-almost }
	caughtSoon := func(s score) bool { return caught(s) && (s.medianVictims <= 15 || *runs < 100) }
	goneSoon := func(s score) bool { return caught(s) && s.mostHarmed <= 30 }
	held := func(s score) bool { return s.promoted == 0 && s.withdrawn <= 5+almost }
	afterPromotion := func(v *visit) bool { return v.promoted > 0 }
	const usual, quiet, rare = 0.005, 1. / 60, 59 // that route has 0.3% of calls

	for _, tc := range []struct {
		scenario
		want func(score) bool
	}{
		{scenario{name: "equal", perSecond: 10, errors: usual}, spared},
		{scenario{name: "equal, 1 user, 200 routes", perSecond: 0.5, errors: usual, users: 1, routes: 200}, spared},
		{scenario{name: "equal, 3 users, 200 routes", perSecond: 0.5, errors: usual, users: 3, routes: 200}, spared},
		{scenario{name: "equal, 30 users, 200 routes", perSecond: 0.5, errors: usual, users: 30, routes: 200}, spared},
		{scenario{name: "equal, 100,000 users, 200 routes", perSecond: 10, errors: usual, users: 100_000, routes: 200}, spared},
		{scenario{name: "equal and flaky", perSecond: 10, errors: 0.02}, spared},
		{scenario{name: "equal, heavy users", perSecond: 10, errors: usual, heavy: true}, spared},
		{scenario{name: "equal, heavy and uneven users", perSecond: 10, errors: usual, heavy: true, uneven: true}, spared},
		{scenario{name: "equal, 300 uneven users", perSecond: 2, errors: usual, users: 300, uneven: true}, spared},
		{scenario{name: "equal through an outage", perSecond: 10, errors: usual, both: when(between(2*time.Minute, 4*time.Minute), fails(1))}, spared},
		{scenario{name: "equal through an outage in the watch", perSecond: 10, errors: usual, both: when(between(40*time.Minute, 50*time.Minute), fails(1))}, spared},
		{scenario{name: "equal, a rare route fails on both", perSecond: 10, errors: usual, routes: 200, both: when(onRoute(rare), fails(1))}, spared},
		{scenario{name: "equal, common 404s", perSecond: 10, errors: usual, both: when(func(v *visit) bool { return v.chance(0.2) }, func(v *visit) { v.end(verdict.Rejected) })}, spared},
		{scenario{name: "equal, a replica is killed", perSecond: 40, errors: usual, canary: when(between(30*time.Second, 40*time.Second), fails(0.5))}, spared},
		{scenario{name: "equal, a call a minute", perSecond: quiet, errors: usual}, sparedSoon},
		{scenario{name: "equal, a call a minute, 1 user", perSecond: quiet, errors: usual, users: 1}, sparedSoon},
		{scenario{name: "equal, a call a minute, 3 users", perSecond: quiet, errors: usual, users: 3}, sparedSoon},
		{scenario{name: "equal, a call a minute, 30 users", perSecond: quiet, errors: usual, users: 30}, sparedSoon},
		{scenario{name: "a fifth slower", perSecond: 10, errors: usual, canary: slower(1.2)}, spared},

		{scenario{name: "broken", perSecond: 10, errors: usual, canary: fails(1)}, caughtSoon},
		{scenario{name: "a rare route is broken", perSecond: 10, errors: usual, routes: 200, canary: when(onRoute(rare), fails(1))}, caughtSoon},
		{scenario{name: "a common route is broken", perSecond: 10, errors: usual, routes: 200, canary: when(onRoute(3), fails(1))}, caughtSoon},
		{scenario{name: "a rare route is broken, 30 users", perSecond: 0.5, errors: usual, users: 30, routes: 200, canary: when(onRoute(rare), fails(1))}, mostlyCaught},
		{scenario{name: "broken, a call a minute", perSecond: quiet, errors: usual, canary: fails(1)}, goneSoon},
		{scenario{name: "broken, a call a minute, 1 user", perSecond: quiet, errors: usual, users: 1, canary: fails(1)}, goneSoon},
		{scenario{name: "broken, a call a minute, 3 users", perSecond: quiet, errors: usual, users: 3, canary: fails(1)}, goneSoon},
		{scenario{name: "broken, a call a minute, 30 users", perSecond: quiet, errors: usual, users: 30, canary: fails(1)}, goneSoon},
		{scenario{name: "broken once promoted", perSecond: 10, errors: usual, canary: when(afterPromotion, fails(1))}, caught},
		{scenario{name: "5% errors once promoted", perSecond: 10, errors: usual, canary: when(afterPromotion, fails(0.05))}, caught},
		{scenario{name: "a replica is killed each minute", perSecond: 40, errors: usual, canary: when(func(v *visit) bool { return v.now%time.Minute/(10*time.Second) == 3 }, fails(0.5))}, caughtEarly},
		{scenario{name: "20% errors late in the step", perSecond: 40, errors: usual, canary: when(between(4*time.Minute, time.Hour), fails(0.2))}, caught},
		{scenario{name: "5% errors", perSecond: 10, errors: usual, canary: fails(0.05)}, caught},
		{scenario{name: "5% errors, 300 users", perSecond: 10, errors: usual, users: 300, canary: fails(0.05)}, caught},
		{scenario{name: "20% errors, 3 users", perSecond: 0.5, errors: usual, users: 3, canary: fails(0.2)}, mostlyCaught},
		{scenario{name: "twice as slow", perSecond: 10, errors: usual, canary: slower(2)}, caughtEarly},
		{scenario{name: "both failing", perSecond: 1, errors: 0.5}, held},
	} {
		t.Run(tc.name, func(t *testing.T) {
			t.Parallel()
			got := simulate(tc.scenario, rollOut)
			t.Log(got)
			if *runs >= 100 { // fewer give no figures
				t.Logf("Flagger's rule: withdrawn %.1f%%", simulate(tc.scenario, flagger).withdrawn)
			}
			assert.True(t, tc.want(got), "the verdict misses its target")
		})
	}
}
