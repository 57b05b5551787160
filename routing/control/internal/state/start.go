package state

import (
	"maps"
	"regexp"
	"slices"

	"github.com/fnmesh/fnmesh/internal/wire/chain"
	"github.com/fnmesh/fnmesh/revision"
	"github.com/fnmesh/fnmesh/routing/internal/plan"
)

// Start is the change that starts a rollout. See also [Inputs.GatesAhead].
func Start(function string, asked Plan, why string) Change {
	return byCaller(function, ActionStart, why, func(d *Draft) error {
		policy := d.in.policy(function)
		whole := plan.Over(asked, &policy).WithDefaults()
		whole.Auto = false
		return d.start(whole)
	})
}

// sides are the revisions that a plan compares, for one function.
type sides struct {
	plan     Plan
	canary   revision.Revision
	rivals   []string
	baseline string
}

// start starts a plan on the open function. The other functions of a release are only
// prepared, for carry to start.
func (d *Draft) start(plan Plan) error {
	if err := d.mustExist(); err != nil {
		return err
	}
	if err := plan.Check(); err != nil {
		return invalid("%s: %w", d.name, err)
	}
	own, err := d.prepare(plan, d.name)
	if err != nil {
		return err
	}
	if _, twice := plan.With[d.name]; twice {
		return invalid("%s cannot be rolled out with itself", d.name)
	}
	d.joining = make(map[string]*sides)
	size := own.pinSize(d.name)
	for _, name := range slices.Sorted(maps.Keys(plan.With)) {
		theirs := plan
		theirs.Canary, theirs.Baseline = plan.With[name], ""
		s, err := d.member(name).prepare(theirs.WithDefaults(), d.name)
		if err != nil {
			return err
		}
		d.joining[name], size = &s, size+s.pinSize(name)
	}
	for name, saved := range d.doc.Functions {
		if r := saved.Rollout; r.active() && len(r.Release) > 0 && r.Release[0] != d.name {
			size += sides{canary: revision.Revision{Tag: r.Canary}, baseline: r.Baseline}.pinSize(name)
		}
	}
	if len(plan.With) > 0 && size > chain.MaxPins {
		return invalid("the names and tags of all releases under way would take %d bytes of each call's baggage, and the limit is %d", size, chain.MaxPins)
	}

	d.startRollout(own)
	if len(plan.With) > 0 {
		d.saved.Rollout.Release = append([]string{d.name}, slices.Sorted(maps.Keys(plan.With))...)
	}
	return nil
}

func (s sides) pinSize(function string) int { return pinSize(function, s.baseline, s.canary.Tag) }

// prepare finds the sides of a plan for the open function, as part of lead's rollout.
func (d *Draft) prepare(plan Plan, lead string) (s sides, err error) {
	err = d.mustExist()
	if err == nil && plan.Within == "" {
		err = d.mustServeGeneral()
	}
	if err != nil {
		return s, err
	}
	if r := d.saved.Rollout; r.active() && r.members(d.name)[0] != lead {
		return s, invalid("%s is in the rollout of %s, and can be in only one: abort that first", d.name, r.members(d.name)[0])
	}
	view := d.view()
	if s.canary, err = d.resolveOne(view.set, plan.Canary); err != nil {
		return s, err
	}
	if plan.Within != "" && !view.wouldReach(plan.Within, s.canary.Tag) {
		return s, invalid("%s: %q is no alias, nor a range that would lead to %s once it is promoted", d.name, plan.Within, s.canary.Tag)
	}
	if s.rivals, err = d.rivals(view, plan, s.canary.Tag); err != nil {
		return s, err
	}
	if s.baseline, err = d.baseline(view, plan, append([]string{s.canary.Tag}, s.rivals...)); err != nil {
		return s, err
	}
	if plan.Lane != "" {
		if err := view.alias(plan.Lane, revision.To(s.canary.Tag)); err != nil {
			return s, invalid("%s: the lane must be fit to name an alias: %w", d.name, err)
		}
	}
	s.plan = plan
	return s, nil
}

// baseline returns the tag of the revision that canaries are compared with.
func (d *Draft) baseline(view *overlay, plan Plan, canaries []string) (string, error) {
	if plan.Baseline != "" {
		r, err := d.resolveOne(view.set, plan.Baseline)
		if err == nil && slices.Contains(canaries, r.Tag) {
			err = invalid("%s: %s cannot be both the canary and the baseline", d.name, r.Tag)
		}
		return r.Tag, err
	}
	if r := d.saved.Rollout; r.active() && r.Plan.Within == plan.Within && !slices.Contains(canaries, r.Baseline) && usable(view.set, r.Baseline) {
		return r.Baseline, nil
	}

	gone := d.saved.with(slices.Clone(d.saved.Overrides))
	for _, tag := range canaries {
		gone.Overrides = append(gone.Overrides, Override{Kind: KindWithdrawn, Name: tag})
	}
	without := d.in.overlay(d.name, d.fn, gone)
	most := ""
	if plan.Within == "" {
		shares := d.in.shares(d.name, without)
		for _, tag := range slices.SortedFunc(maps.Keys(shares), revision.CompareTags) {
			if shares[tag] >= shares[most] && usable(view.set, tag) {
				most = tag
			}
		}
	} else if r, err := d.resolveOne(without.set, plan.Within); err == nil {
		most = r.Tag
	}
	if most == "" {
		return "", invalid("%s has no other revision serving to compare %s with: name a baseline", d.name, canaries[0])
	}
	return most, nil
}

func (d *Draft) startRollout(s sides) {
	d.setWatchAside(s)
	if old := d.saved.Rollout; old.active() && old.Canary == s.canary.Tag && old.Plan.Within == s.plan.Within {
		d.tell(string(Aborted)) // with no retreat, which might withdraw this canary
	} else {
		d.endRollout(Aborted)
	}
	r := &savedRollout{
		Rollout:  Rollout{ID: d.id(), Plan: s.plan, Canary: s.canary.Tag, Rivals: s.rivals, Baseline: s.baseline, Phase: Running, Since: d.now},
		Deployed: s.canary.Deployed.UTC(), Number: s.canary.Number,
	}
	if len(s.rivals) > 0 {
		r.Deployed = lastDeployed(d.view().set, r.canaries())
	}
	r.Replaces, d.saved.Rollout = configured(d.in.Base.Functions[d.name], r.slot()), r
	if s.plan.Shadow {
		r.Stage = stageShadow
	}
	against := "against " + r.Baseline
	if s.plan.Within != "" {
		against += " within " + s.plan.Within
	}
	d.tell(against + " started")

	if from, to := major(r.Baseline), major(r.Canary); from != to && from != "" && to != "" && s.plan.Within == "" && len(s.plan.With) == 0 {
		d.say("warning: this moves users from version %s to version %s; to move only those of %[2]s, roll out within ^%[2]s", from, to)
	}
	if s.plan.Fallback && len(s.plan.With) > 0 && !d.carried {
		d.say("warning: the calls of a release never fall back, since that would mix its sides")
	}
}

var dottedVersion = regexp.MustCompile(`^v?(\d+)\.\d`)

// major returns the major version of a tag such as 2.1.0, or "". A lone number, as in
// v2, more often counts releases than says that callers will break.
func major(tag string) string {
	if m := dottedVersion.FindStringSubmatch(tag); m != nil {
		return m[1]
	}
	return ""
}
