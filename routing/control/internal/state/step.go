package state

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/fnmesh/fnmesh/revision"
	"github.com/fnmesh/fnmesh/routing/control/internal/deepcopy"
	"github.com/fnmesh/fnmesh/routing/control/internal/verdict"
)

// A Step is where a function's rollout stands, as its judges need to know it.
type Step struct {
	// ID comes back in the accounts of the calls whose arm the step drew.
	ID       uint64
	Function string
	Rollout  Rollout
	// Lead is the first function of its release, or else Function.
	Lead     string
	Canaries []string
	// Weights are those of the baseline and the canaries.
	Weights revision.Weights
	// Held says why its split is not in force, if it is not.
	Held error
	// Watch says that its canary has been promoted. Before is the baseline's norm.
	Watch  bool
	Before verdict.Norms
}

// A Verdict is what the evidence shows of a step.
type Verdict struct {
	verdict.Verdict
	// Losers are the canaries that must go, and Winner the one to promote.
	Losers []Loser
	Winner string
	// Judge tells the controller whose evidence it is from any other.
	Judge uint64
	// Idle says that the step has had no call at all.
	Idle bool
	// Norms has what is Usual for each function of the rollout.
	Norms map[string]verdict.Norms
}

// A Loser is a canary that must go.
type Loser struct {
	Tag, Why string
	Harmful  bool // and not merely beaten
}

// Advance is the move, if any, that is due after a verdict on a step.
//
// It does nothing unless the saved rollout is still at that step. With the store's
// compare-and-swap, that is why no number of leaders can repeat or skip one.
func Advance(judged Step, v Verdict) Change {
	return func(d *Draft) (Entry, error) {
		d.open(judged.Function)
		d.automatic, d.doc.amended = true, false
		r := d.saved.judged()
		switch {
		case r == nil || r.stepID() != judged.ID:
			return Entry{}, nil
		case judged.Watch:
			return d.keepWatch(v, judged.Held != nil), nil
		case !d.in.current(d.name, r.slot(), r.ID, r.Replaces) && v.Finding != verdict.Worse:
			return d.hold(v), nil
		}
		if !r.Plan.OneWay {
			d.setLook(v.Look, v.Judge)
		}
		return d.advance(v), nil
	}
}

// mostRaised is the share past which the last step is raised no further.
const mostRaised = 99.9

func (d *Draft) advance(v Verdict) Entry {
	r := d.saved.Rollout
	if v.Finding == verdict.Worse {
		d.fail()
		return d.record(ActionFail, v.Why)
	}
	for _, l := range v.Losers {
		if !slices.Contains(r.canaries(), l.Tag) {
			continue
		}
		d.drop(l.Tag, l.Harmful)
		if l.Harmful || !r.active() {
			return d.record(ActionFail, l.Why)
		}
		return d.record(ActionStep, l.Why)
	}
	if d.abortIfWithdrawn() {
		return d.record(ActionAbort, "the canary or the baseline is withdrawn")
	}
	if next, ok := d.successor(); ok && (!r.Plan.Auto || d.saved.Deploys == nil) {
		const remembered = 8
		earlier := slices.Concat(r.Earlier, []string{r.Canary})
		phase := r.Phase
		d.startRollout(sides{plan: r.Plan, canary: next, rivals: r.Rivals, baseline: r.Baseline})
		fresh := d.saved.Rollout
		fresh.Contract.Due = r.Contract.Due
		if !fresh.Contract.Due {
			fresh.Contract = r.Contract // which is of the baseline alone
		}
		fresh.Phase, fresh.Release, fresh.Earlier = phase, r.Release, earlier[max(0, len(earlier)-remembered):]
		return d.record(ActionStart, r.Plan.Canary+" names another deploy")
	}

	if entry := d.settleAutomatic(v); entry.ID != 0 {
		return entry
	}

	starved := v.Finding == verdict.Open && v.Starved && Percent(r.Rollout) < mostRaised
	due := r.Passed || (v.Finding == verdict.Good || starved) && (r.Stage != "" || d.now.Sub(r.Since) >= r.Plan.Interval)
	overdue := starved && r.Plan.MaxHold > 0 && d.now.Sub(r.Since) >= r.Plan.MaxHold
	switch {
	case !due || overdue && !r.Passed || r.Phase != Running || d.in.overlay(d.name, d.fn, d.saved).problems[rolloutSlot] != nil:
		return d.hold(v)
	case r.Passed, !starved && r.Stage == "" && r.Step == len(r.Plan.Steps)-1:
		return d.finish(v)
	}
	if r.Stage == stageShadow {
		r.Shadow = v.Why
	}
	d.raise()
	r.Unproven = v.Unproven
	d.tellGate()
	return d.record(ActionStep, v.Why)
}

// hold leaves a rollout at its step, unless it has been there too long.
func (d *Draft) hold(v Verdict) Entry {
	r := d.saved.Rollout
	if v.Finding == verdict.Good {
		return Entry{}
	}
	if limit := r.Plan.MaxHold; limit > 0 && r.Phase == Running && !r.Passed && d.now.Sub(r.Since) >= limit {
		why := fmt.Sprintf("the step neither passed nor failed in %v: %s", limit, v.Why)
		if canary, there := d.view().set.Lookup(r.Canary); there && r.Plan.Auto && d.saved.Deploys != nil {
			return d.passOver(canary, why)
		}
		d.retreat(Aborted)
		return d.record(ActionAbort, why)
	}
	return d.tellHold(v.Why)
}

// finish promotes the winner of the last step, or pauses if that has to be confirmed.
func (d *Draft) finish(v Verdict) Entry {
	r := d.saved.Rollout
	winner, why := cmp.Or(v.Winner, r.Canary), v.Why
	switch {
	case r.Passed:
		winner, why = r.Canary, "it had passed its last step, and was confirmed"
	case !slices.Contains(r.canaries(), winner):
		return Entry{}
	case r.Plan.Confirm:
		r.lead(winner)
		r.Phase, r.Passed, r.Unproven = Paused, true, v.Unproven
		d.tell("awaits confirmation")
		d.tellGate()
		return d.record(ActionPause, why)
	default:
		r.Unproven = v.Unproven
	}
	if r.Shadow != "" { // which says what it excused, and what it never compared
		why += "; " + r.Shadow
	}
	d.promote(winner)
	d.tellGate()
	entry := d.record(ActionPromote, why)
	d.beginWatch(v)
	return entry
}

// successor returns the revision that takes the canary's place, if the plan's
// reference has moved on to one.
func (d *Draft) successor() (revision.Revision, bool) {
	r, set := d.saved.Rollout, d.view().set
	if len(r.Plan.Rivals) > 0 {
		first, found := set.Lookup(r.Canary)
		return first, found && lastDeployed(set, r.canaries()).After(r.Deployed)
	}
	next, err := d.resolveOne(set, r.Plan.Canary)
	if next.Tag == r.Canary { // the evidence is of the old code if the tag was deployed again
		return next, next.Deployed.After(r.Deployed)
	}
	if err != nil || next.Tag == r.Baseline || slices.Contains(r.Earlier, next.Tag) ||
		r.Plan.Within != "" && !d.view().wouldReach(r.Plan.Within, next.Tag) {
		return next, false
	}
	// A computed reference falls back to an older deploy when the canary is
	// unready or gone. That is no new canary.
	_, alias := set.Aliases()[r.Plan.Canary]
	return next, alias || cmp.Or(next.Deployed.Compare(r.Deployed), cmp.Compare(next.Number, r.Number)) >= 0
}

// About says which function of a release some words are about.
func About(function string, r Rollout, words string) string {
	if len(r.Release) == 0 {
		return words
	}
	return function + ": " + words
}

// Ending finds how a rollout that is over ended.
func (st *Document) Ending(start Entry) (Entry, error) {
	for _, e := range st.History {
		r := e.Rollout
		if e.ID < start.ID || e.Function != start.Function || r == nil || r.ID == start.ID && r.active() {
			continue
		}
		e = deepcopy.Of(e)
		if r.ID == start.ID && r.Phase == Promoted {
			return e, nil
		}
		return e, fmt.Errorf("%s of %s was %w: %s", start.Rollout.Canary, e.Function, ErrNotPromoted, strings.TrimSuffix(e.What+": "+e.Why, ": "))
	}
	return start, fmt.Errorf("%w, as far as the history of %s still tells", ErrNotPromoted, start.Function)
}
