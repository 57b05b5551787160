package control

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/fnmesh/fnmesh/revision"
	"github.com/fnmesh/fnmesh/routing/control/internal/verdict"
)

// judge keeps calls from each canary that is found worse, until the controller is
// closed. It never waits for the store, which may be down.
func (c *Controller) judge() {
	look := time.NewTicker(lookEvery)
	defer look.Stop()
	for {
		select {
		case <-c.life.Done():
			return
		case <-look.C:
		}
		c.look(time.Now())
	}
}

func (c *Controller) look(now time.Time) {
	c.catchUp()
	c.chains.expire(now)
	condemned := make(map[condemnation]string)
	if trials := c.trials.Load(); trials != nil {
		in, each, leads := c.inputs(), c.judgeEach(*trials, now), c.leader()
		if leads {
			c.gather(*trials, each, now)
		}
		for _, t := range *trials {
			if leads {
				c.consult(t, now)
			}
			j := in.ofRollout(t, each)
			if j.Finding == verdict.Worse {
				condemned[condemnation{t.rollout.ID, ""}] = j.Why
			}
			for _, l := range j.Losers {
				if l.Harmful && j.Finding != verdict.Worse {
					condemned[condemnation{t.rollout.ID, l.Tag}] = l.Why
				}
			}
		}
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	in, news := c.in, false
	for key, why := range condemned {
		if in.condemned[key] == "" {
			c.log.Warn("a canary has failed, and gets no more calls", "why", why)
			news = true
		}
	}
	for key, why := range in.condemned {
		if in.state.isActive(key.rollout) {
			condemned[key] = why
		}
	}
	in.condemned = condemned
	if expires := c.serving.expires; news || !expires.IsZero() && !now.Before(expires) {
		c.logChange("the last table is still serving", nil, c.serve(in))
	}
}

// stepRollouts acts on each verdict, if this controller leads.
func (c *Controller) stepRollouts(ctx context.Context) error {
	trials := c.trials.Load()
	if trials == nil || !c.leader() {
		return nil
	}
	var errs []error
	rehearsal := c.rehearsal() // so that a rollout that only waits costs the store nothing
	each := c.judgeEach(*trials, time.Now())
	for name, t := range *trials {
		v := rehearsal.in.ofRollout(t, each)
		advance := func(d *draft) (Entry, error) {
			d.open(name)
			return d.advance(t.rollout, v), nil
		}
		if entry, _ := advance(rehearsal); entry.ID != 0 {
			_, err := c.commit(ctx, advance)
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

// advance makes the move, if any, that is due after a verdict on the step judged.
//
// It does nothing unless the saved rollout is still at that step. With the store's
// compare-and-swap, that is why no number of leaders can repeat or skip one.
func (d *draft) advance(judged Rollout, v judgement) Entry {
	r := d.saved.Rollout
	if !r.active() || !sameStep(r.Rollout, judged) || !d.in.current(d.name, r.slot(), r.ID, r.Replaces) {
		return Entry{}
	}
	if v.Finding == verdict.Worse {
		d.fail()
		return d.record(ActionFail, v.Why)
	}
	for _, l := range v.Losers {
		if !slices.Contains(r.canaries(), l.Tag) {
			continue
		}
		if d.drop(l.Tag, l.Harmful); l.Harmful || !r.active() {
			return d.record(ActionFail, l.Why)
		}
		return d.record(ActionStep, l.Why)
	}
	if d.abortIfWithdrawn() {
		return d.record(ActionAbort, whyWithdrawn)
	}
	if next, ok := d.successor(); ok {
		const remembered = 8
		earlier := slices.Concat(r.Earlier, []string{r.Canary})
		phase := r.Phase
		d.startRollout(sides{plan: r.Plan, canary: next, rivals: r.Rivals, baseline: r.Baseline})
		fresh := d.saved.Rollout
		fresh.Phase, fresh.Release, fresh.Earlier = phase, r.Release, earlier[max(0, len(earlier)-remembered):]
		return d.record(ActionStart, r.Plan.Canary+whySuperseded)
	}

	if limit := r.Plan.MaxHold; limit > 0 && r.Phase == Running && v.Finding != verdict.Good && d.now.Sub(r.Since) >= limit {
		d.retreat(Aborted)
		return d.record(ActionAbort, fmt.Sprintf("%s%v: %s", whyHeld, limit, v.Why))
	}

	due := v.Finding == verdict.Good && r.Phase == Running && (r.Stage != "" || d.now.Sub(r.Since) >= r.Plan.Interval)
	switch {
	case !due || d.in.overlay(d.name, d.fn, d.saved).problems[rolloutSlot] != nil:
		return Entry{}
	case r.Stage == "" && r.Step == len(r.Plan.Steps)-1:
		winner := cmp.Or(v.Winner, r.Canary)
		if !slices.Contains(r.canaries(), winner) {
			return Entry{}
		}
		d.promote(winner)
		return d.record(ActionPromote, v.Why)
	}
	d.raise()
	return d.record(ActionStep, v.Why)
}

func sameStep(a, b Rollout) bool {
	return a.ID == b.ID && a.Stage == b.Stage && a.Step == b.Step && a.Since.Equal(b.Since)
}

// successor returns the revision that takes the canary's place, if the plan's
// reference has moved on to one.
func (d *draft) successor() (revision.Revision, bool) {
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
