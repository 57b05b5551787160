package evidence

import (
	"cmp"
	"slices"
	"time"

	"github.com/fnmesh/fnmesh/routing/control/internal/state"
	"github.com/fnmesh/fnmesh/routing/control/internal/verdict"
	"github.com/fnmesh/fnmesh/routing/internal/account"
	"github.com/fnmesh/fnmesh/routing/internal/answers"
)

// A trial gathers the evidence on one function at one step of a rollout.
type trial struct {
	state.Step
	*evidence
}

// evidence lasts as long as its step.
type evidence struct {
	shadows map[string]*verdict.Shadow // by canary; at that stage, and nothing else
	arms    map[string]*verdict.Trial  // by canary
	// contest compares the scores of the entrants, of which the first is the baseline.
	contest  *verdict.Contest
	entrants []string
	opinion  *opinion // if there is a Check
	// judges has, by revision, the arms that hear of its tries.
	judges map[string][]*verdict.Trial
	onward onward
}

// newEvidence keeps what the trial before, if any, learnt of the same baseline.
func (c *Collector) newEvidence(s state.Step, before *trial) *evidence {
	r := &s.Rollout
	e, criteria := &evidence{entrants: append([]string{r.Baseline}, s.Canaries...)}, criteriaOf(s)
	if c.Check != nil && !s.Watch {
		e.opinion = new(opinion)
	}
	if r.Stage != "" {
		e.shadows = make(map[string]*verdict.Shadow)
		for _, tag := range s.Canaries {
			e.shadows[tag] = verdict.NewShadow(criteria, r.Plan.Expect)
		}
		return e
	}
	e.arms, e.judges = map[string]*verdict.Trial{}, map[string][]*verdict.Trial{}
	shares := []float64{s.Weights[r.Baseline]}
	for _, tag := range s.Canaries {
		arm := criteria
		arm.Share = s.Weights[tag] / (s.Weights[tag] + s.Weights[r.Baseline])
		arm.Names = [2]string{r.Baseline, tag}
		e.arms[tag], shares = verdict.New(arm), append(shares, s.Weights[tag])
		e.judges[tag], e.judges[r.Baseline] = []*verdict.Trial{e.arms[tag]}, append(e.judges[r.Baseline], e.arms[tag])
		if before != nil && before.Rollout.ID == r.ID && before.Rollout.Baseline == r.Baseline && before.arms[tag] != nil {
			e.arms[tag].Inherit(before.arms[tag])
		}
	}
	if r.Plan.Score != "" && s.Lead == s.Function && !s.Watch { // a release has one cohort
		e.contest = verdict.NewContest(criteria, shares, cmp.Or(r.Plan.ScoreWindow, r.Plan.Interval))
		if len(r.Plan.Rivals) > 0 {
			e.contest.Name(e.entrants...)
		}
	}
	return e
}

// criteriaOf returns those of one comparison at a step. They all share the risk equally:
// the shadow, the steps and the watch, of each function and canary, and the score beside them.
func criteriaOf(s state.Step) verdict.Criteria {
	p, step := s.Rollout.Plan, s.Rollout.Step
	stages, comparisons := len(p.Steps), 1+len(p.With)+len(p.Rivals)
	if p.Shadow {
		stages++
	}
	if p.Watch >= 0 {
		stages++
	}
	if p.Score != "" {
		comparisons++
	}
	c := verdict.Criteria{
		Share:     state.Percent(s.Rollout) / 100,
		Risk:      p.Risk / 100 / float64(stages*comparisons),
		Tolerance: p.Tolerance / 100,
		MaxErrors: p.MaxErrors / 100,
		Slowdown:  p.Slowdown,
		Interval:  p.Interval,
		Ignore:    p.Ignore,
		Patience:  max(cmp.Or(p.Patience, 3*p.Interval), 0),
		Last:      step == len(p.Steps)-1,
		Raised:    s.Rollout.Raised > 0,
		InRelease: len(p.With) > 0,
		OneWay:    p.OneWay,
		Automatic: p.Auto,
		Watch:     s.Watch,
		Before:    s.Before,
	}
	if step == 0 && !s.Watch { // which cannot pass until the canary has been shown to be quick
		c.Warmup = cmp.Or(p.Warmup, p.Interval/5)
	}
	return c
}

// live returns the trial of a function, if its split is in force.
func (c *Collector) live(function string) *trial {
	if trials := c.trials.Load(); trials != nil {
		if t := (*trials)[function]; t != nil && t.Held == nil {
			return t
		}
	}
	return nil
}

// heard takes a call's account. A revision's own signals count tries, not calls, so that
// retries cannot hide failures. They count only the tries whose revision the step drew,
// since callers who name one, or whom a rule picks out, are no random sample.
func (c *Collector) heard(a *account.Account) {
	if !a.At.IsZero() && !c.batched.Load() {
		c.batched.Store(true)
	}
	if !a.Call {
		if t := c.live(a.Subject.Function); t != nil && a.Subject.Steer == t.ID && slices.Contains(t.entrants, a.Subject.Revision) {
			e := event{Call: evidenceOf(a), revision: a.Subject.Revision, link: a.Link, inner: a.Depth > 0}
			if e.inner {
				c.chains.want()
			}
			c.post(t.event(e))
		}
		return
	}
	trials := c.trials.Load()
	if trials == nil {
		return
	}
	if a.Depth == 0 && (c.chains.wanted.Load() || c.pool.wanted.Load()) {
		c.post(event{Call: evidenceOf(a), link: a.Link})
	}
	if t := c.live(a.Subject.From); t != nil && t.arms != nil && !a.Pending && a.Depth > 0 && a.Link != 0 {
		c.post(t.event(event{Call: onwardOf(a), link: a.Link, onward: true}))
	}
	if len(a.Scores) == 0 {
		return
	}
	for _, t := range *trials {
		if score, ok := a.Scores[t.Rollout.Plan.Score]; ok && t.contest != nil {
			c.post(t.event(event{Call: verdict.Call{User: a.Subject.KeyHash, At: toldAt(a)}, score: &score}))
		}
	}
}

func (c *Collector) compared(function, canary string, user uint64, comparison answers.Comparison) {
	if t := c.live(function); t != nil && t.shadows != nil {
		c.post(t.event(event{Call: verdict.Call{User: user, At: time.Now()}, revision: canary, comparison: &comparison}))
	}
}

// event marks an event as one of this trial.
func (t *trial) event(e event) event {
	e.function, e.step = t.Function, t.ID
	return e
}

// take adds an event, of this router or of a peer's, to the evidence.
func (c *Collector) take(trials map[string]*trial, e event) {
	switch t := trials[e.function]; {
	case e.Outer:
		c.chains.entered(e.link, e.Call)
	case t == nil || t.ID != e.step:
	case e.onward:
		t.onward.called(e.link, e.Call)
	case e.comparison != nil:
		if shadow := t.shadows[e.revision]; shadow != nil {
			shadow.Observe(e.User, *e.comparison, e.At)
		}
	case e.score != nil && t.contest != nil:
		t.contest.Scored(e.User, *e.score, e.At)
	case e.revision != "" && t.arms != nil:
		c.takeTry(t, trials[t.Lead], e)
	}
}

// takeTry compares a canary's try with the baseline's, and the baseline's with every
// canary's. lead has the contest, if there is one.
func (c *Collector) takeTry(t, lead *trial, e event) {
	e.Canary = e.revision != t.Rollout.Baseline
	outer := e.link
	if !e.inner {
		outer = 0
	}
	judges := t.judges[e.revision]
	for _, arm := range judges {
		arm.Observe(e.Call)
		if e.Result != verdict.Excused {
			c.chains.touched(outer, arm, e.Call)
		}
	}
	if e.Result > verdict.Streaming && e.Result != verdict.Excused {
		t.onward.ended(e.link, e.Call, judges, c.onwardDelay())
	}
	if i := slices.Index(t.entrants, e.revision); i >= 0 && lead != nil && lead.contest != nil && e.Turn == 0 {
		lead.contest.Met(e.User, i, e.Start)
	}
}
