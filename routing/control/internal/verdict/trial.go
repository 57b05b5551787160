package verdict

import (
	"cmp"
	"slices"
	"sync"
	"time"
)

const (
	// maxLasting bounds the calls that are remembered as not over yet.
	maxLasting = 16 << 10
	// One that is waiting is forgotten if nothing is heard of it for so long.
	lastingSilence = 10 * time.Second
)

// A Trial gathers the evidence of one step of a rollout, or of the watch after it. It is
// safe for concurrent use.
type Trial struct {
	criteria Criteria
	ignored  [tests]bool
	spared   [harms]bool // likewise

	mu      sync.Mutex
	users   map[uint64]*user
	lasting map[uint64]lasting // by ID
	census  [2]census
	gauges  [2][2]gauge // of tries and of outer calls, by side
	causes  [tests]string
	// calls counts every call since the first finding. They are what a verdict quotes,
	// since the few users who won a bet overstate the harm.
	calls   [tests]tally
	silence silence
	warm    time.Time // when the warm-up ends; zero before the canary's first call
	warmed  bool
	outage  bool

	evidence
	// One round runs for as long as the evidence does. The other begins afresh
	// several times an interval, so that a long good record hides no late harm.
	long, recent round
	rounds       int // since the last finding
	serial       uint32
	nextRound    time.Time

	suspicion *suspicion
	guilt     *finding

	began time.Time // with the first call
	crowd crowd
	blame [tests]majority
	// forecasts are of the users that each signal needs.
	forecasts map[string]forecast

	slicing
	opened int   // inquests
	shared spell // in a watch
	// excused are the users who count against neither side, with their runs of good calls.
	excused map[uint64]int
}

// evidence is what is dropped after a finding or an outage.
type evidence struct {
	from   time.Time // calls that began earlier are none
	first  [tests]tally
	blocks [tests]tally
	// harmed is when the canary first harmed a call, and when it last did.
	harmed [tests][2]time.Time
	safety [tests]comparison
	safe   [tests]bool
}

// A lasting call has been observed, and is not over.
type lasting struct {
	side            side
	timed, answered bool // it has entered those tests
	heard           time.Time
}

// New returns a trial with no evidence.
func New(c Criteria) *Trial {
	t := &Trial{criteria: c, users: map[uint64]*user{}, lasting: map[uint64]lasting{}, warmed: c.Warmup <= 0}
	for i := range tests {
		q := i.question()
		t.ignored[i] = slices.Contains(c.Ignore, q.signal) || q.also != "" && slices.Contains(c.Ignore, q.also)
	}
	for h := range harms {
		t.spared[h] = slices.Contains(c.Ignore, h.charge().signal)
	}
	t.slicing, t.excused, t.forecasts = newSlicing(), map[uint64]int{}, map[string]forecast{}
	t.restoreNorms(c.Before)
	t.begin(&t.long)
	return t
}

// Observe adds a call to the evidence.
func (t *Trial) Observe(c Call) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.guilt != nil {
		return
	}
	t.began = cmp.Or(t.began, c.At)
	if c.Result != Excused {
		t.keepTime(&c)
	}
	t.observeSlices(&c)
	switch {
	case t.guilt != nil:
	case t.criteria.Watch:
		if !c.Outer && c.Result.over() && c.Result != Excused {
			t.count(t.user(c.User), &c)
		}
	case c.Turn != 0, t.isExcused(&c): // the split did not draw it, or it counts for nothing
	default:
		t.observeWhole(&c)
	}
}

func (t *Trial) count(u *user, c *Call) {
	if u.tries == 0 && c.Canary {
		t.crowd.add(c.Source)
	}
	t.census[c.side()].count(u, c.User, c.Result)
}

func (t *Trial) user(key uint64) *user {
	u := t.users[key]
	if u != nil {
		return u
	}
	if len(t.users) >= maxUsers {
		// Those who return would enter the same bets twice. Among so many, that
		// matters little to safety, which must go on or a tiny share could never pass.
		clear(t.users)
		t.begin(&t.long)
		t.recent.serial = 0
	}
	u = new(user)
	t.users[key] = u
	return u
}

// keepTime starts the warm-up, ends it, and begins rounds.
func (t *Trial) keepTime(c *Call) {
	if t.warm.IsZero() && c.Canary {
		t.warm = c.Start.Add(t.criteria.Warmup)
	}
	if !t.warmed && !t.warm.IsZero() && !c.Start.Before(t.warm) {
		// A canary that was quick from the start has shown it. Any other starts afresh.
		t.warmed = true
		var again uint32
		for i := range tests {
			if i.timed() && !t.safe[i] {
				t.safety[i], t.first[i], again = comparison{}, tally{}, again|1<<i
			}
		}
		for _, u := range t.users {
			u.shown &^= again
		}
	}
	if c.At.Before(t.nextRound) || c.At.Before(t.from) {
		return
	}
	if !t.nextRound.IsZero() {
		t.begin(&t.recent)
	}
	t.nextRound = c.At.Add(max(t.criteria.Interval/8, time.Second))
}

func (t *Trial) begin(r *round) {
	t.serial++
	*r = round{serial: t.serial, weight: share(t.rounds, 0.85)}
	t.rounds++
}

// restart drops the evidence, and takes none from calls that begin before from.
func (t *Trial) restart(from time.Time) {
	t.evidence, t.nextRound, t.recent.serial = evidence{from: from}, time.Time{}, 0
	t.begin(&t.long)
	for _, u := range t.users {
		u.shown = 0
	}
}
