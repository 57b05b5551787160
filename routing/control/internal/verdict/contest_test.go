package verdict_test

import (
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fnmesh/fnmesh/internal/testkit/need"
	"github.com/fnmesh/fnmesh/routing/control/internal/verdict"
)

func second(n float64) time.Time {
	return time.Unix(1e9, 0).Add(time.Duration(n * float64(time.Second)))
}

func contestOf(shares ...float64) *verdict.Contest {
	return verdict.NewContest(verdict.Criteria{Risk: 0.05}, shares, time.Minute)
}

// A market has ten new users a second meet revisions that sell at these rates.
type market struct {
	shares, rates []float64
	most          int // users
}

// run returns the first verdict that is not open, or the last, with the users that
// had come by then. missed says that an interval ever left out the baseline's rate.
func (m market) run(seed int) (r verdict.Ranking, users int, missed bool) {
	random, c := rand.New(rand.NewPCG(uint64(seed), 18)), contestOf(m.shares...)
	out := make([]bool, len(m.shares))
	for users < m.most {
		i := random.IntN(len(m.shares))
		if out[i] || random.Float64() > m.shares[i]/slices.Max(m.shares) {
			continue
		}
		users++
		user, now := random.Uint64(), float64(users)/10
		if random.Float64() < m.rates[i] {
			c.Scored(user, 1, second(now+random.Float64()))
		}
		if c.Met(user, i, second(now)); users%200 != 0 {
			continue
		}
		r = c.Verdict(second(now))
		missed = missed || m.rates[0] < r.Revisions[0].Low || m.rates[0] > r.Revisions[0].High
		if r.Finding != verdict.Open {
			break
		}
		for i, s := range r.Revisions {
			if out[i] = s.Beaten; s.Beaten {
				c.Drop(i)
			}
		}
	}
	return r, users, missed
}

func TestContestSimulation(t *testing.T) {
	need.Time(t)
	four := []float64{1, 1, 1, 1}
	worse := func(r verdict.Ranking) bool { return r.Finding == verdict.Worse }
	good := func(r verdict.Ranking) bool { return r.Finding == verdict.Good }
	for _, s := range []struct {
		name string
		market
		counts      func(verdict.Ranking) bool
		least, most float64
		median      int
	}{
		{"5% against 10% fails", market{[]float64{1, 1}, []float64{0.1, 0.05}, 40_000}, worse, 0.99, 1, 0},
		{"5% against 10% fails on a tenth of users", market{[]float64{9, 1}, []float64{0.1, 0.05}, 100_000}, worse, 0.99, 1, 0},
		{"equal scores fail", market{[]float64{1, 1}, []float64{0.1, 0.1}, 60_000}, worse, 0, 0.05, 0},
		{"equal scores fail on a tenth of users", market{[]float64{9, 1}, []float64{0.1, 0.1}, 200_000}, worse, 0, 0.05, 0},
		{"equal scores pass", market{[]float64{1, 1}, []float64{0.5, 0.5}, 60_000}, good, 0.95, 1, 0},
		{"one of four equals wins", market{four, []float64{0.1, 0.1, 0.1, 0.1}, 40_000}, good, 0, 0.05, 0},
		{"15% among three of 10% wins", market{four, []float64{0.1, 0.1, 0.15, 0.1}, 40_000}, func(r verdict.Ranking) bool { return r.Winner == 2 }, 0.95, 1, 4000},
		{"one of two equal best wins", market{four, []float64{0.1, 0.15, 0.15, 0.1}, 40_000}, func(r verdict.Ranking) bool { return r.Winner == 1 || r.Winner == 2 }, 0.95, 1, 0},
	} {
		t.Run(s.name, func(t *testing.T) {
			n := max(*runs, 5)
			var counted, missed float64
			var needed []int
			var last verdict.Ranking
			for seed := range n {
				r, users, miss := s.run(seed)
				if last = r; s.counts(r) {
					counted++
				}
				if miss {
					missed++
				}
				entered := 0
				for _, standing := range r.Revisions {
					entered += standing.Users
				}
				require.LessOrEqual(t, entered, users)
				needed = append(needed, entered)
			}
			slices.Sort(needed)
			t.Logf("%.1f%% of %d runs, median %d users entered; the interval ever missed in %.1f%%\n%s",
				100*counted/float64(n), n, needed[n/2], 100*missed/float64(n), last.Why)
			slack := 0.0
			if n < 100 {
				slack = 1 // run
			}
			assert.GreaterOrEqual(t, counted+slack, s.least*float64(n))
			assert.LessOrEqual(t, counted-slack, s.most*float64(n))
			assert.LessOrEqual(t, missed-slack, 0.05*float64(n))
			if s.median > 0 && n >= 100 {
				assert.LessOrEqual(t, needed[n/2], s.median)
			}
		})
	}
}

func TestAUserEntersOnceWithTheirHighestScoreInTheWindow(t *testing.T) {
	for name, s := range map[string]struct {
		events func(*verdict.Contest)
		want   float64
	}{
		"none": {func(c *verdict.Contest) { c.Met(7, 1, second(0)) }, 0},
		"several": {func(c *verdict.Contest) {
			c.Met(7, 1, second(0))
			c.Scored(7, 0.5, second(9))
			c.Scored(7, 0.25, second(10))
			c.Scored(7, 2, second(11))
			c.Met(7, 1, second(50))
			c.Scored(7, 1, second(61))
		}, 0.5},
		"before its meeting is heard of": {func(c *verdict.Contest) {
			c.Scored(7, 1, second(-30))
			c.Scored(7, 0.5, second(-1))
			c.Met(7, 1, second(0))
		}, 0.5},
		"long before the meeting": {func(c *verdict.Contest) {
			c.Scored(7, 1, second(-30))
			c.Met(7, 1, second(0))
		}, 0},
		"heard of late": {func(c *verdict.Contest) {
			c.Met(7, 0, second(1))
			c.Met(7, 1, second(0))
			c.Verdict(second(61))
			c.Scored(7, 1, second(59.5))
		}, 1},
	} {
		c := contestOf(1, 1)
		s.events(c)
		assert.Zero(t, c.Verdict(second(59)).Revisions[1].Users, name)
		c.Verdict(second(63))
		c.Met(7, 1, second(64))
		got := c.Verdict(second(200)).Revisions
		assert.Equal(t, []int{0, 1}, []int{got[0].Users, got[1].Users}, name)
		assert.InDelta(t, s.want, got[1].Mean, 1e-9, name)
	}
}

func TestADroppedCanarysUsersAreNotCountedAgain(t *testing.T) {
	c := contestOf(1, 1, 1)
	c.Name("v1", "v2", "v3")
	c.Met(1, 1, second(0))
	c.Met(2, 1, second(50))
	c.Verdict(second(70))
	c.Drop(1)
	c.Met(1, 2, second(71))
	c.Met(2, 0, second(71))
	r := c.Verdict(second(200))
	assert.Equal(t, []int{0, 1, 0}, []int{r.Revisions[0].Users, r.Revisions[1].Users, r.Revisions[2].Users})
	assert.Equal(t, verdict.Open, r.Finding)

	c.Drop(2)
	r = c.Verdict(second(200))
	assert.Equal(t, verdict.Worse, r.Finding)
	assert.Equal(t, "v2 was dropped; v3 was dropped", r.Why)
}

func TestAScoreThatNobodyEarnsHoldsAndSaysSo(t *testing.T) {
	r, _, _ := market{[]float64{9, 1}, []float64{0, 0}, 100_000}.run(1)
	assert.Equal(t, verdict.Open, r.Finding)
	assert.Contains(t, r.Why, "no function has reported the score")

	c := contestOf(1, 1)
	c.Met(1, 1, second(0))
	c.Scored(2, 1, second(1))
	assert.Contains(t, c.Verdict(second(100)).Why, "the same sticky key")
}

func TestACrowdIsSampled(t *testing.T) {
	c := contestOf(1, 1)
	var peers sync.WaitGroup
	for peer := range 4 {
		peers.Go(func() {
			random := rand.New(rand.NewPCG(uint64(peer), 0))
			for i := range 20_000 {
				c.Met(random.Uint64(), i%2, second(0))
				c.Scored(random.Uint64(), 1, second(0))
			}
		})
	}
	peers.Wait()
	got := c.Verdict(second(100)).Revisions
	assert.Equal(t, 50_000, got[0].Users+got[1].Users)
}
