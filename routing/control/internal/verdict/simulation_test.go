package verdict_test

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/stretchr/testify/assert"

	"github.com/fnmesh/fnmesh/routing"
	"github.com/fnmesh/fnmesh/routing/control/internal/verdict"
)

var runs = flag.Int("runs", 1, "rollouts for each scenario of TestSimulation")

// The rollout that is simulated.
var steps = []float64{10, 25, 50}

const (
	stepTime  = 5 * time.Minute
	giveUp    = 2 * time.Hour
	lookEvery = 50 // calls
)

// A scenario is a world in which to roll out. Latency is log-normal about 40ms.
type scenario struct {
	name             string
	perSecond        float64
	baseline, canary float64 // error rates
	slower           float64 // the canary's extra latency, as a fraction
	// who picks a call's user. By default each call has a new one.
	who func(*rand.Rand) int
	// uneven gives each user a speed of their own, and makes one in twenty fail
	// half their calls, on either revision.
	uneven bool
	// outage fails every call in the third and fourth minutes.
	outage bool
	// incidents, if set, says when half of the canary's calls fail.
	incidents func(now time.Duration) bool
	// from is when the canary's own error rate begins.
	from time.Duration
	// rejected is the share of calls that both sides answer 404.
	rejected float64
}

func among(n int) func(*rand.Rand) int { return func(r *rand.Rand) int { return r.IntN(n) } }

// every has an incident last for ten seconds, half a minute into each period.
func every(period time.Duration) func(time.Duration) bool {
	return func(now time.Duration) bool { return now%period/(10*time.Second) == 3 }
}

// fewHeavy has five users send four calls in five.
func fewHeavy(r *rand.Rand) int {
	if r.IntN(5) > 0 {
		return r.IntN(5)
	}
	return 5 + r.IntN(100_000)
}

// A world makes the calls of one run.
type world struct {
	scenario
	rand  *rand.Rand
	seed  string
	split *routing.Split
	now   time.Duration

	calls int
	met   map[int]bool // the users of the canary, since its errors began
}

func newWorld(s scenario, seed int) *world {
	return &world{scenario: s, met: map[int]bool{}, rand: rand.New(rand.NewPCG(uint64(seed), xxhash.Sum64String(s.name))), seed: s.name + strconv.Itoa(seed) + "/"}
}

func (w *world) dial(step int) {
	split, err := routing.NewSplit("imdb", map[string]float64{"v1": 100 - steps[step], "v2": steps[step]})
	if err != nil {
		panic(err)
	}
	w.split = split
}

// next advances time to the next call, or by a minute if there are none.
func (w *world) next() (try verdict.Call, called bool) {
	if w.perSecond == 0 {
		w.now += time.Minute
		return try, false
	}
	w.now += time.Duration(w.rand.ExpFloat64() / w.perSecond * float64(time.Second))
	w.calls++
	id := w.calls
	if w.who != nil {
		id = w.who(w.rand)
	}
	key := w.seed + strconv.Itoa(id)
	try = verdict.Call{User: xxhash.Sum64String(key), Canary: w.split.Pick(key) == "v2", Start: w.clock(), At: w.clock(), Result: verdict.Answered}

	rate, latency := w.baseline, 40*math.Exp(0.5*w.rand.NormFloat64())
	if try.Canary && w.now >= w.from {
		w.met[id] = true
		rate, latency = w.canary, latency*(1+w.slower)
	}
	if try.Canary && w.incidents != nil && w.incidents(w.now) {
		rate = 0.5
	}
	if w.uneven {
		habit := xxhash.Sum64String("habit" + key)
		latency *= float64(1 + habit>>32%8)
		if habit%20 == 0 {
			rate = 0.5
		}
	}
	if w.outage && w.now/(2*time.Minute) == 1 {
		rate = 1
	}
	if try.Waited = time.Duration(latency * float64(time.Millisecond)); w.rand.Float64() < rate {
		try.Result = verdict.Failed
	} else if w.rand.Float64() < w.rejected {
		try.Result = verdict.Rejected
	}
	return try, true
}

func (w *world) clock() time.Time { return time.Unix(0, 0).Add(w.now) }

// An ending is how a run came out. If neither is set, it was still holding.
type ending struct {
	rolledBack, promoted bool
	step                 int
}

// sequential rolls out as a controller does with its defaults.
func sequential(w *world) ending {
	for step, percent := range steps {
		w.dial(step)
		c := defaults(percent / 100)
		c.Risk /= float64(len(steps))
		if step == 0 {
			c.Warmup = stepTime / 5
		}
		trial := verdict.New(c)
		for began, passed := w.now, false; !passed; {
			if w.now > giveUp {
				return ending{}
			}
			if try, called := w.next(); called {
				trial.Observe(try)
				// The outer call gets what the try got, a little later.
				try.Outer, try.Waited = true, try.Waited+10*time.Millisecond
				trial.Observe(try)
			}
			if w.calls%lookEvery == 0 || trial.Convicted() {
				finding := trial.Verdict(w.clock()).Finding
				if finding == verdict.Worse {
					return ending{rolledBack: true, step: step}
				}
				passed = finding == verdict.Good && w.now-began >= stepTime
			}
		}
	}
	return ending{promoted: true}
}

// fixed checks each minute that at least 99% of the canary's calls succeeded, and
// rolls back at the fifth failed check. A minute without calls is a failed check.
func fixed(w *world) ending {
	failedChecks := 0
	for step := range steps {
		w.dial(step)
		for passed := time.Duration(0); passed < stepTime; {
			calls, failures := 0, 0
			for end := w.now + time.Minute; w.now < end; {
				if try, _ := w.next(); try.Canary {
					if calls++; try.Result == verdict.Failed {
						failures++
					}
				}
			}
			if calls > 0 && failures*100 <= calls {
				passed += time.Minute
			} else if failedChecks++; failedChecks == 5 {
				return ending{rolledBack: true, step: step}
			}
		}
	}
	return ending{promoted: true}
}

// A score sums up the runs of one rule. Shares are in percent.
type score struct {
	rolledBack, atFirstStep, promoted float64
	medianUsers                       int // of the canary, before a rollback
}

func (s score) String() string {
	return fmt.Sprintf("rolled back %5.1f%% (%5.1f%% at the first step, median %4d canary users), promoted %5.1f%%",
		s.rolledBack, s.atFirstStep, s.medianUsers, s.promoted)
}

func simulate(s scenario, rule func(*world) ending) score {
	var users []int
	first, promoted := 0, 0
	for seed := range *runs {
		w := newWorld(s, seed)
		switch end := rule(w); {
		case end.promoted:
			promoted++
		case end.rolledBack:
			if users = append(users, len(w.met)); end.step == 0 {
				first++
			}
		}
	}
	percent := func(n int) float64 { return 100 * float64(n) / float64(*runs) }
	result := score{rolledBack: percent(len(users)), atFirstStep: percent(first), promoted: percent(promoted)}
	if slices.Sort(users); len(users) > 0 {
		result.medianUsers = users[len(users)/2]
	}
	return result
}

// TestSimulation gives the figures of docs/verdict.md with -runs 1000 -v.
func TestSimulation(t *testing.T) {
	spared := func(s score) bool { return s.rolledBack <= 5 && s.promoted >= 90 }
	notBlamed := func(s score) bool { return s.rolledBack <= 5 }
	caught := func(s score) bool { return s.atFirstStep >= 99 }
	caughtFast := func(s score) bool { return caught(s) && (s.medianUsers <= 250 || *runs < 100) }
	held := func(s score) bool { return s.promoted == 0 && s.rolledBack <= 5 }

	for _, tc := range []struct {
		scenario
		want func(score) bool
	}{
		{scenario{name: "equal", perSecond: 10, baseline: 0.005, canary: 0.005}, spared},
		{scenario{name: "equal and thin", perSecond: 2, baseline: 0.005, canary: 0.005}, spared},
		{scenario{name: "equal and flaky", perSecond: 10, baseline: 0.02, canary: 0.02}, spared},
		{scenario{name: "equal with heavy users", perSecond: 10, baseline: 0.005, canary: 0.005, who: fewHeavy}, spared},
		{scenario{name: "equal with heavy and uneven users", perSecond: 10, baseline: 0.005, canary: 0.005, who: fewHeavy, uneven: true}, notBlamed},
		{scenario{name: "equal through an outage", perSecond: 10, baseline: 0.005, canary: 0.005, outage: true}, spared},
		{scenario{name: "equal with 300 users", perSecond: 10, baseline: 0.005, canary: 0.005, who: among(300), uneven: true}, notBlamed},
		{scenario{name: "equal with common 404s", perSecond: 10, baseline: 0.005, canary: 0.005, rejected: 0.2}, spared},
		{scenario{name: "equal with a killed replica", perSecond: 40, baseline: 0.005, canary: 0.005, incidents: every(time.Hour)}, spared},
		{scenario{name: "a fifth slower", perSecond: 10, baseline: 0.005, canary: 0.005, slower: 0.2}, notBlamed},
		{scenario{name: "a replica killed each minute", perSecond: 40, baseline: 0.005, canary: 0.005, incidents: every(time.Minute)}, caught},
		{scenario{name: "broken", perSecond: 10, baseline: 0.005, canary: 1}, caughtFast},
		{scenario{name: "worse late in the step", perSecond: 40, baseline: 0.005, canary: 0.2, from: 4 * time.Minute}, caught},
		{scenario{name: "worse late for 300 users", perSecond: 40, baseline: 0.005, canary: 0.2, from: 3 * time.Minute, who: among(300)}, caught},
		{scenario{name: "worse", perSecond: 10, baseline: 0.005, canary: 0.05}, caughtFast},
		{scenario{name: "worse and thin", perSecond: 2, baseline: 0.005, canary: 0.05}, caughtFast},
		{scenario{name: "worse with 300 users", perSecond: 10, baseline: 0.005, canary: 0.05, who: among(300)}, caught},
		{scenario{name: "twice as slow", perSecond: 10, baseline: 0.005, canary: 0.005, slower: 1}, caught},
		{scenario{name: "both failing", perSecond: 1, baseline: 0.5, canary: 0.5}, held},
		{scenario{name: "no traffic"}, held},
	} {
		t.Run(tc.name, func(t *testing.T) {
			got := simulate(tc.scenario, sequential)
			t.Logf("sequential: %v", got)
			if *runs >= 100 { // fewer give no figures
				t.Logf("fixed:      %v", simulate(tc.scenario, fixed))
			}
			assert.True(t, tc.want(got), "the sequential verdict misses its target")
		})
	}
}
