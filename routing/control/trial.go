package control

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/fnmesh/fnmesh/routing"
	"github.com/fnmesh/fnmesh/routing/control/internal/verdict"
)

// A trial gathers the evidence on one function at one step of a rollout.
type trial struct {
	function string
	rollout  Rollout
	origin   string // of its calls
	step     string // tells it from any other, even in another store
	held     error  // why the step's split is not in force
	*evidence
}

// evidence lasts as long as its step.
type evidence struct {
	shadow *verdict.Shadow           // at that stage, and nothing else
	arms   map[string]*verdict.Trial // by canary
	// contest compares the scores of the entrants, of which the first is the baseline.
	contest  *verdict.Contest
	entrants []string
	opinion  *opinion // if there is an Options.Check
}

func (c *Controller) newEvidence(function string, r Rollout) *evidence {
	e, criteria := new(evidence), r.Plan.criteria(r.Step)
	if c.check != nil {
		e.opinion = new(opinion)
	}
	if r.Stage == stageShadow {
		e.shadow = verdict.NewShadow(criteria, r.Plan.Expect)
		return e
	}
	weights := r.weights(r.canaries())
	e.arms, e.entrants = make(map[string]*verdict.Trial), []string{r.Baseline}
	shares := []float64{weights[r.Baseline]}
	for _, tag := range r.canaries() {
		arm := criteria
		arm.Share = weights[tag] / (weights[tag] + weights[r.Baseline])
		e.arms[tag], e.entrants, shares = verdict.New(arm), append(e.entrants, tag), append(shares, weights[tag])
	}
	if r.Plan.Score != "" && r.members(function)[0] == function { // a release has one cohort
		e.contest = verdict.NewContest(criteria, shares, cmp.Or(r.Plan.ScoreWindow, r.Plan.Interval))
		if len(r.Plan.Rivals) > 0 {
			e.contest.Name(e.entrants...)
		}
	}
	return e
}

// openTrials gives each rollout under way a trial, which is a new one only if its
// step is. The caller holds c.mu.
func (c *Controller) openTrials() {
	c.catchUp()
	var old map[string]*trial
	if p := c.trials.Load(); p != nil {
		old = *p
	}
	trials, kept := make(map[string]*trial), false
	for name, saved := range c.in.state.Functions {
		if !saved.Rollout.active() {
			continue
		}
		r := saved.Rollout.Rollout
		t := &trial{function: name, rollout: r, origin: r.origin(), step: strconv.FormatInt(r.Since.UnixNano()+int64(r.ID), 36), held: c.serving.hold(name, r)}
		if was := old[name]; was != nil && sameStep(was.rollout, r) && was.covers(r) {
			t.evidence, kept = was.evidence, true
		} else {
			t.evidence = c.newEvidence(name, r)
		}
		trials[name] = t
	}
	c.recall(trials)
	if !kept {
		c.pool.journal.clear()
	}
	switch {
	case len(trials) > 0:
		if c.trials.Store(&trials); c.deafen == nil {
			c.deafen = c.router.Listen(c.hear)
		}
	case c.deafen != nil:
		c.trials.Store(nil)
		c.chains.wanted.Store(false)
		c.deafen()
		c.deafen = nil
	}
}

// recall keeps the calls that the trials need from passing the router by. The caller
// holds c.mu.
func (c *Controller) recall(trials map[string]*trial) {
	if release := c.release; release != nil {
		defer release() // after the next is made, so that there is no gap
	}
	functions := slices.Collect(maps.Keys(trials))
	for _, t := range trials {
		if t.rollout.Plan.Score != "" {
			functions = nil // any function may report it
		}
	}
	if c.release = nil; len(trials) > 0 {
		c.release = c.router.Recall(functions...)
	}
}

// hear is the router's listener. A revision's own signals count tries, not calls, so
// that retries cannot hide failures.
func (c *Controller) hear(d routing.Delivery) {
	trials := c.trials.Load()
	if trials == nil {
		return
	}
	t := (*trials)[d.Function]
	if t != nil && t.held != nil {
		t = nil
	}
	switch {
	case d.Comparison != nil:
		if t != nil && t.shadow != nil {
			c.post(t.event(event{Call: verdict.Call{User: d.KeyHash, At: time.Now()}, comparison: d.Comparison}))
		}
	case !d.Call && t != nil && t.assigned(&d.Record):
		e := event{Call: evidenceOf(&d), revision: d.Revision}
		if d.Depth > 0 {
			e.link = d.Link
			c.chains.want()
		}
		c.post(t.event(e))
	case d.Call:
		if d.Depth == 0 && (c.chains.wanted.Load() || c.pool.wanted.Load()) {
			c.post(event{Call: evidenceOf(&d), link: d.Link})
		}
		if len(d.Scores) == 0 {
			return
		}
		for _, t := range *trials {
			if score, ok := d.Scores[t.rollout.Plan.Score]; ok && t.contest != nil {
				c.post(t.event(event{Call: verdict.Call{User: d.KeyHash, At: time.Now()}, score: &score}))
			}
		}
	}
}

// event marks an event as one of this trial.
func (t *trial) event(e event) event {
	e.function, e.step = t.function, t.step
	return e
}

// take adds an event, of this router or of a peer's, to the evidence.
func (c *Controller) take(trials map[string]*trial, e event) {
	switch t := trials[e.function]; {
	case e.Outer:
		c.chains.entered(e.link, e.Call)
	case t == nil || t.step != e.step:
	case e.comparison != nil && t.shadow != nil:
		t.shadow.Observe(e.User, *e.comparison, e.At)
	case e.score != nil && t.contest != nil:
		t.contest.Scored(e.User, *e.score, e.At)
	case e.revision != "":
		c.takeTry(t, trials[t.rollout.members(t.function)[0]], e)
	}
}

// takeTry compares a canary's try with the baseline's, and the baseline's with every
// canary's. lead has the contest, if there is one.
func (c *Controller) takeTry(t, lead *trial, e event) {
	e.Canary = e.revision != t.rollout.Baseline
	for tag, arm := range t.arms {
		if e.Canary && e.revision != tag {
			continue
		}
		if arm.Observe(e.Call); e.Result != verdict.Excused {
			c.chains.touched(e.link, arm, e.Call)
		}
	}
	if i := slices.Index(t.entrants, e.revision); i >= 0 && lead != nil && lead.contest != nil {
		lead.contest.Met(e.User, i, e.Start)
	}
}

// covers reports whether the evidence is of all of a rollout's canaries.
func (e *evidence) covers(r Rollout) bool {
	return e.shadow != nil || !slices.ContainsFunc(r.canaries(), func(tag string) bool { return e.arms[tag] == nil })
}

// assigned reports whether the rollout chose a try's revision. Callers who name a
// revision, or whom a rule picks out, are no random sample.
func (t *trial) assigned(rec *routing.Record) bool {
	r := &t.rollout
	switch {
	case rec.Reason == routing.ByFallback, !slices.Contains(t.entrants, rec.Revision):
		return false
	case rec.Reason == routing.ByLane && rec.Lane == r.Plan.Lane:
		return rec.Revision == r.Canary
	case len(r.Release) > 0 && rec.Reason != routing.ByRelease:
		return false
	}
	// A call that is already in another lane could never have joined ours.
	return rec.Origin == t.origin && (r.Plan.Lane == "" || rec.Lane == "")
}
