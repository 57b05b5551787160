package verdict_test

import (
	"math/rand/v2"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fnmesh/fnmesh/internal/testkit/need"
	"github.com/fnmesh/fnmesh/routing/control/internal/verdict"
)

func defaults(share float64) verdict.Criteria {
	return verdict.Criteria{Share: share, Risk: 0.05, Tolerance: 0.02, MaxErrors: 0.1, Slowdown: 1.25, Interval: 5 * time.Minute, Names: [2]string{"v1", "v2"}}
}

// A crowd sends new users to a trial, one in every so many to the canary.
type crowd struct {
	*verdict.Trial
	t     *testing.T
	every int
	rand  *rand.Rand
	now   time.Time
}

func newCrowd(t *testing.T, every int, ignore ...string) *crowd {
	criteria := defaults(1 / float64(every))
	criteria.Ignore = ignore
	return &crowd{Trial: verdict.New(criteria), t: t, every: every, rand: rand.New(rand.NewPCG(1, 2)), now: time.Unix(0, 0)}
}

// send makes n calls, a tenth of a second apart, that take 20ms unless edited.
func (c *crowd) send(n int, edit func(*verdict.Call)) {
	for i := range n {
		c.now = c.now.Add(100 * time.Millisecond)
		call := verdict.Call{
			User: c.rand.Uint64(), ID: c.rand.Uint64(), Canary: i%c.every == 0,
			Result: verdict.Answered, Start: c.now, At: c.now, Waited: 20 * time.Millisecond,
		}
		if edit != nil {
			edit(&call)
		}
		c.Observe(call)
		c.Observe(verdict.Call{User: call.User, Canary: call.Canary, Outer: true, Result: verdict.Unseen, Start: c.now, At: c.now})
	}
}

func (c *crowd) want(finding verdict.Finding, words string) verdict.Verdict {
	c.t.Helper()
	v := c.Verdict(c.now)
	require.Equal(c.t, finding, v.Finding, v.Why)
	require.Contains(c.t, v.Why, words)
	return v
}

func canaryGets(result verdict.Result) func(*verdict.Call) {
	return func(c *verdict.Call) {
		if c.Canary {
			c.Result = result
		}
	}
}

func TestTheUsersThatAreLackingSuffice(t *testing.T) {
	c := newCrowd(t, 10)
	c.want(verdict.Open, "no calls")
	c.send(500, nil)
	assert.Zero(t, c.want(verdict.Open, "too little evidence").Signals[3].Lacking, "one estimate has not held steady")
	c.send(500, nil)
	v := c.want(verdict.Open, "on errors, unanswered, rejections, latency, chain, wanting about")
	lacking := v.Signals[3].Lacking
	c.send(lacking*10*3/4, nil)
	c.want(verdict.Open, "wanting about")
	c.send(lacking*10/4+50, nil)
	assert.Less(t, c.want(verdict.Good, "no worse").Canary.Users, 250)
}

// On a busy function, enough quick calls to pass are over before any slow one is.
func TestSlowCallsUndoAPassThatQuickOnesWon(t *testing.T) {
	c := newCrowd(t, 2)
	c.send(500, nil)
	c.want(verdict.Good, "no worse")
	slow := 0
	c.send(400, func(call *verdict.Call) {
		if slow++; call.Canary && slow%80 == 1 { // too few to make a finding
			call.Waited *= 10
		}
	})
	c.want(verdict.Open, "too little evidence on latency")
}

func TestEachHarmLandsInItsSignal(t *testing.T) {
	outer := func(edit func(*verdict.Call)) func(*verdict.Call) {
		return func(c *verdict.Call) {
			c.Outer = true
			edit(c)
		}
	}
	slow := func(c *verdict.Call) {
		if c.Canary {
			c.Waited *= 2
		}
	}
	for words, edit := range map[string]func(*verdict.Call){
		"errors: a call fails on v2: 12 of 12, against 0 of 99 on v1": canaryGets(verdict.Failed),
		"unanswered: ":                            canaryGets(verdict.LeftMidway),
		"rejections: a call is rejected":          canaryGets(verdict.Rejected),
		"redirects more":                          canaryGets(verdict.Redirected),
		"answers are empty":                       canaryGets(verdict.Empty),
		"latency: the canary is slower":           slow,
		"chain: a call makes its outer call fail": outer(canaryGets(verdict.Left)),
		"chain: ":                 outer(canaryGets(verdict.Rejected)),
		"chain: the canary slows": outer(slow),
	} {
		c := newCrowd(t, 10)
		c.send(1000, edit)
		c.want(verdict.Worse, words)
	}
}

func TestAnIgnoredSignalNeitherFailsNorHolds(t *testing.T) {
	c := newCrowd(t, 2, verdict.Rejections)
	c.send(2000, func(call *verdict.Call) {
		if c.rand.IntN(2) == 0 {
			canaryGets(verdict.Rejected)(call)
		}
	})
	signal := c.want(verdict.Good, "no worse").Signals[2]
	assert.Equal(t, verdict.Ignored, signal.Finding)
	assert.InDelta(t, 0.5, signal.Canary, 0.05)
}

func TestOneIncidentDoesNotConvictAndASecondDoes(t *testing.T) {
	c := newCrowd(t, 2)
	c.send(1000, nil)
	c.want(verdict.Good, "no worse")
	incident := func() {
		c.send(140, func(call *verdict.Call) {
			if c.rand.IntN(3) > 0 {
				canaryGets(verdict.Failed)(call)
			}
		})
	}
	incident()
	c.want(verdict.Open, "one incident does not convict")
	c.send(1500, nil)
	c.want(verdict.Good, "no worse")
	incident()
	c.want(verdict.Worse, "errors: ")
}

func TestACanaryThatFailsEveryCallIsNotGivenTheWholeSkip(t *testing.T) {
	c := newCrowd(t, 2)
	c.send(60, canaryGets(verdict.Failed))
	c.want(verdict.Worse, "errors: ")
}

func TestHarmToALaterCallOfEachUserIsFound(t *testing.T) {
	for _, calls := range []int{3, 100} {
		c := newCrowd(t, 2)
		for user := uint64(0); user < 400 && !c.Convicted(); user++ {
			key := c.rand.Uint64()
			for n := 1; n <= calls; n++ {
				c.send(1, func(call *verdict.Call) {
					if call.User, call.Canary = key, user%2 == 0; n > calls*9/10 {
						canaryGets(verdict.Failed)(call)
					}
				})
			}
		}
		c.want(verdict.Worse, "errors: ")
	}
}

func TestOneUserCannotConvict(t *testing.T) {
	c := newCrowd(t, 100)
	c.send(50_000, func(call *verdict.Call) {
		if call.Canary {
			call.User, call.Result = 1, verdict.Failed
		}
	})
	c.want(verdict.Open, "taking a second look")
}

func TestACanaryThatNeverConnectsFailsWithOneUser(t *testing.T) {
	down := func(call *verdict.Call) {
		if call.Canary {
			call.User, call.Result = 1, verdict.Unreachable
		}
	}
	c := newCrowd(t, 2)
	c.send(2990, down)
	c.want(verdict.Open, "taking a second look")
	c.send(20, down)
	c.want(verdict.Worse, "could not connect")

	c = newCrowd(t, 2)
	c.send(20, down)
	c.now = c.now.Add(time.Hour)
	c.want(verdict.Open, "over the limit")

	c = newCrowd(t, 2)
	c.send(4000, func(call *verdict.Call) { call.Result = verdict.Unreachable })
	c.want(verdict.Open, "both revisions are failing")
}

func TestCallsThatNeverEndCount(t *testing.T) {
	for words, ignore := range map[string][]string{"latency: a call is far slower": nil, "still waiting": {verdict.Latency}} {
		c := newCrowd(t, 2, ignore...)
		c.send(1000, func(call *verdict.Call) {
			if call.Canary && c.rand.IntN(2) == 0 {
				call.Result, call.Waited = verdict.Waiting, time.Second
			}
		})
		assert.Contains(t, c.Verdict(c.now).Why, words)
	}
}

func TestStreamsCountAtOnceAndAgainIfTheyBreak(t *testing.T) {
	c := newCrowd(t, 2)
	c.send(1000, func(call *verdict.Call) { call.Result = verdict.Streaming })
	c.want(verdict.Good, "no worse")
	c.send(400, func(call *verdict.Call) {
		begun := *call
		begun.Result = verdict.Streaming
		c.Observe(begun)
		canaryGets(verdict.Failed)(call)
	})
	c.want(verdict.Worse, "errors: ")
}

func TestMendingTheBaselineIsNoHarm(t *testing.T) {
	for _, broken := range []float64{0.5, 1} {
		c := newCrowd(t, 2)
		c.send(20_000, func(call *verdict.Call) {
			if !call.Canary && c.rand.Float64() < broken {
				call.Result, call.Waited = verdict.Failed, 0
			} else if c.rand.IntN(5) == 0 {
				call.Result = verdict.Rejected
			}
		})
		c.want(verdict.Good, "no worse")
	}
}

func TestAnOutageHoldsAStepThatHadPassed(t *testing.T) {
	for _, result := range []verdict.Result{verdict.Failed, verdict.Left} {
		c := newCrowd(t, 2)
		c.send(5000, nil)
		c.send(200, func(call *verdict.Call) { call.Result = result })
		c.want(verdict.Open, "both revisions are failing")
		c.send(1000, nil)
		c.Verdict(c.now)
		c.send(1000, nil)
		c.want(verdict.Good, "no worse")
	}
}

func TestRevisionsThatRejectEveryCallHold(t *testing.T) {
	c := newCrowd(t, 2)
	c.send(1000, func(call *verdict.Call) { call.Result = verdict.Rejected })
	c.want(verdict.Open, "both revisions reject every call")
}

func TestAFloodOfUsersIsBoundedAndATinyShareOfItPasses(t *testing.T) {
	need.Time(t)
	heap := func() uint64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return stats.HeapAlloc
	}
	before := heap()
	c := newCrowd(t, 600)
	c.send(149_000, nil)
	assert.Less(t, heap(), before+12<<20)
	c.want(verdict.Good, "no worse")
}

func TestVerdictsMayBeAskedOutOfOrder(t *testing.T) {
	c := newCrowd(t, 2)
	c.send(500, func(call *verdict.Call) { call.Result = verdict.Failed })
	c.want(verdict.Open, "both revisions are failing")
	c.send(1000, nil)
	c.want(verdict.Open, "too little evidence")
	c.now = c.now.Add(-time.Microsecond) // as another goroutine read its clock
	c.want(verdict.Open, "too little evidence")
}
