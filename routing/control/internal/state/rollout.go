package state

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/fnmesh/fnmesh/revision"
	"github.com/fnmesh/fnmesh/routing/internal/plan"
)

// A Plan describes a rollout.
type Plan = plan.Plan

// A Rollout is how far a [Plan] has got.
type Rollout struct {
	// ID is that of the history entry which started it.
	ID int `json:"id"`
	// Plan has its defaults filled in.
	Plan Plan `json:"plan"`
	// Canary and Baseline are the tags of the two revisions.
	Canary   string `json:"canary"`
	Baseline string `json:"baseline"`
	Phase    Phase  `json:"phase"`
	// Step is an index into Plan.Steps.
	Step int `json:"step"`
	// Since is when the step began or, once the rollout is over, when it ended.
	Since time.Time `json:"since"`
	// Why is the reason that it ended.
	Why string `json:"why,omitempty"`
	// Release lists the functions of a plan that has With, starting with the one that
	// the rollout was started on. Each has a Rollout of its own, with the same ID.
	Release []string `json:"release,omitempty"`
	// Rivals are the tags of the canaries, besides Canary, that are still on trial.
	Rivals []string `json:"rivals,omitempty"`
	// Stage is "shadow" while calls are only copied to the canary, which comes before
	// the first step. Of a rollout that is over it may also be "contract" or, after its
	// promotion, "watch". It is otherwise empty.
	Stage string `json:"stage,omitempty"`
	// Raised is the percentage to which the last step has been raised, to find a user.
	Raised float64 `json:"raised,omitempty"`
	// Unproven says that the last step to end did so for want of any sign of harm, with too
	// few users to rule that out.
	Unproven bool `json:"unproven,omitempty"`
	// Passed says that the last step has, so that a paused rollout only awaits confirmation.
	Passed bool `json:"passed,omitempty"`
}

// A Phase is the state of a [Rollout].
type Phase string

// The phases, which package control documents.
const (
	Running  Phase = "running"
	Paused   Phase = "paused"
	Promoted Phase = "promoted"
	Failed   Phase = "failed"
	Aborted  Phase = "aborted"
)

// A savedRollout adds what only the controller needs.
type savedRollout struct {
	Rollout
	// Replaces is as in an [Override].
	Replaces string `json:"replaces,omitempty"`
	// Deployed and Number are the canary's, to tell a later deploy even after the
	// canary has gone. Of several canaries, Deployed is the latest.
	Deployed time.Time `json:"deployed,omitzero"`
	Number   int       `json:"number,omitempty"`
	// Earlier are the last few canaries that gave way. The rollout never goes back
	// to one, so controllers with different lists cannot toss it to and fro.
	Earlier []string `json:"earlier,omitempty"`
	// Contract and Shadow are what those gates have found.
	Contract gateRecord `json:"contract,omitzero"`
	Shadow   string     `json:"shadow,omitempty"`
	// Held is the ID of the last step whose long hold the history has told of.
	Held uint64 `json:"held,omitempty"`
}

func (r *savedRollout) active() bool { return r != nil && r.Rollout.active() }

func (r Rollout) active() bool { return r.Phase == Running || r.Phase == Paused }

// slot is what the rollout lies over in the configuration.
func (r Rollout) slot() slot { return slot{rolloutSlot.kind, r.Plan.Within} }

// origin names the rollout's step, for people.
func (r Rollout) origin() string {
	if r.Phase == Promoted {
		return fmt.Sprintf("rollout %d, %s", r.ID, stageWatch)
	}
	if r.Stage != "" {
		return fmt.Sprintf("rollout %d, %s", r.ID, r.Stage)
	}
	return fmt.Sprintf("rollout %d, step %d", r.ID, r.Step+1)
}

// stepID tells the rollout's step from any other, even in another store. It is never 0.
func (r Rollout) stepID() uint64 {
	return xxhash.Sum64String(r.origin()+strconv.FormatInt(r.Since.UnixNano(), 36)) | 1
}

const stageContract, stageShadow, stageWatch = "contract", "shadow", "watch"

// Percent returns the canaries' share of users at a rollout's step.
func Percent(r Rollout) float64 { return cmp.Or(r.Raised, r.Plan.Steps[r.Step]) }

// place says where a rollout stands or ended, as in "at 5%".
func place(r Rollout) string {
	places := map[string]string{stageContract: "at the contract gate", stageShadow: "in the shadow", stageWatch: "after its promotion"}
	return cmp.Or(places[r.Stage], "at "+number(Percent(r))+"%")
}

// tell says what has happened to the rollout, as in "rollout of v2 paused at 5%".
func (d *Draft) tell(verb string) {
	r := d.saved.Rollout
	if d.atGate && !r.active() {
		r.Stage = stageContract
	}
	d.say("rollout of %s %s %s", strings.Join(r.canaries(), ", "), verb, place(r.Rollout))
}

func (r Rollout) validate() error {
	if err := r.Plan.Check(); err != nil {
		return err
	}
	switch {
	case !slices.Contains([]Phase{Running, Paused, Promoted, Failed, Aborted}, r.Phase):
		return fmt.Errorf("unknown phase %q", r.Phase)
	case r.Step < 0 || r.Step >= len(r.Plan.Steps):
		return fmt.Errorf("the plan has no step %d", r.Step)
	case r.Canary == "" || r.Baseline == "" || slices.Contains(r.canaries(), r.Baseline):
		return errors.New("a rollout needs two revisions")
	case r.Raised != 0 && !(r.Plan.Steps[r.Step] < r.Raised && r.Raised < 100):
		return fmt.Errorf("the step cannot be raised to %v%%", r.Raised)
	case !r.active() && (r.Stage == stageContract || r.Stage == stageWatch):
	case r.Stage != "" && (r.Stage != stageShadow || !r.Plan.Shadow), len(r.Rivals) > len(r.Plan.Rivals):
		return errors.New("the stage or the canaries are not those of its plan")
	case len(r.Release) != 0 && len(r.Release) != len(r.Plan.With)+1:
		return errors.New("the functions of the release are not those of its plan")
	}
	return nil
}

// PauseRollout is the change that the controller's method of that name makes.
func PauseRollout(function, why string) Change {
	return ofRollout(function, ActionPause, why, func(d *Draft) error { return d.setPhase(Paused) })
}

// ResumeRollout is the change that the controller's method of that name makes.
func ResumeRollout(function, why string) Change {
	return ofRollout(function, ActionResume, why, func(d *Draft) error { return d.setPhase(Running) })
}

// AbortRollout is the change that the controller's method of that name makes.
func AbortRollout(function, why string) Change {
	aborted := 0 // its ID, so that an abort which is saved late spares a later rollout
	return byCaller(function, ActionAbort, why, func(d *Draft) error {
		r := d.saved.Rollout
		if !r.active() || aborted != 0 && r.ID != aborted {
			return notFound("%s has no rollout under way", function)
		}
		aborted = r.ID
		d.retreat(Aborted)
		return nil
	})
}

func ofRollout(function string, action Action, why string, edit func(*Draft) error) Change {
	return byCaller(function, action, why, func(d *Draft) error {
		if !d.saved.Rollout.active() {
			return notFound("%s has no rollout under way", function)
		}
		return edit(d)
	})
}

func usable(set *revision.Set, tag string) bool {
	r, ok := set.Lookup(tag)
	return ok && !r.Withdrawn
}

func (d *Draft) setPhase(phase Phase) error {
	r := d.saved.Rollout
	if r.Phase == phase {
		return invalid("the rollout of %s is already %s", d.name, phase)
	}
	r.Phase = phase
	d.tell(string(phase))
	return nil
}

// endRollout ends the rollout, if one is under way. Where the general calls go next
// is for the caller to say.
func (d *Draft) endRollout(phase Phase) {
	if r := d.saved.Rollout; r.active() {
		r.Phase, r.Since = phase, d.now
		d.tell(string(phase))
		d.resumeWatch()
		if r.Plan.Within != "" {
			d.retreatWithin(r.Rollout)
		}
	}
}

// raise takes the rollout to its next step, or from the shadow to its first. At the last
// it halves the baseline's share.
func (d *Draft) raise() {
	r := d.saved.Rollout
	switch {
	case r.Stage != "":
	case r.Step < len(r.Plan.Steps)-1:
		r.Step++
	default:
		r.Raised = (100 + Percent(r.Rollout)) / 2
	}
	r.Stage, r.Since = "", d.now
	d.say("rollout of %s raised to %s%%", strings.Join(r.canaries(), ", "), number(Percent(r.Rollout)))
}

// fail ends the rollout, and withdraws its canaries.
func (d *Draft) fail() {
	canaries := d.saved.Rollout.canaries()
	for _, tag := range canaries {
		d.put(Override{Kind: KindWithdrawn, Name: tag})
	}
	d.retreat(Failed)
	d.say("%s withdrawn", strings.Join(canaries, ", "))
}

// retreat ends the rollout in favour of its baseline. If that is withdrawn, the canary
// serves where the alternative is no answer, or a release with mixed sides.
func (d *Draft) retreat(phase Phase) {
	d.endRollout(phase)
	r, view := d.saved.Rollout, d.view()
	switch {
	case r.Plan.Within != "":
	case usable(view.set, r.Baseline):
		d.settle(r.Baseline)
		if r.Plan.Auto && !d.automatic && usable(view.set, r.Canary) {
			d.pin(r.Baseline) // which holds even if the policy is taken away
		}
	case d.isWithdrawn(r.Baseline) && (len(r.Release) > 0 || len(d.in.shares(d.name, view)) == 0):
		d.yieldToCanary()
	}
}

func (d *Draft) yieldToCanary() {
	if canary := d.saved.Rollout.Canary; usable(d.view().set, canary) {
		d.settle(canary)
		d.say("%s serves, since the old side is withdrawn", canary)
	}
}

// abortIfWithdrawn ends a rollout that has lost a side to a withdrawal, or drops one of
// several canaries. It reports whether it did either.
func (d *Draft) abortIfWithdrawn() (changed bool) {
	r := d.saved.Rollout
	if !r.active() {
		return false
	}
	for _, tag := range r.canaries() {
		if len(r.Rivals) > 0 && d.isWithdrawn(tag) {
			d.drop(tag, false)
			changed = true
		}
	}
	if d.isWithdrawn(r.Canary) || d.isWithdrawn(r.Baseline) {
		d.retreat(Aborted)
		changed = true
	}
	return changed
}

func (d *Draft) isWithdrawn(tag string) bool {
	r, _ := d.view().set.Lookup(tag)
	return r.Withdrawn
}
