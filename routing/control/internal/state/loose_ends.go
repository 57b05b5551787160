package state

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/fnmesh/fnmesh/revision"
)

// looseEnds warns of users whom a rollout leaves, or will leave, where its operator
// does not expect them. view is the function that is rolled out.
func (in Inputs) looseEnds(name string, r Rollout, view *overlay) (warnings []string) {
	switch {
	case r.Phase == Aborted && r.Plan.Within == "" && usable(view.set, r.Canary) && in.shares(name, view)[r.Canary] == 0:
		if ways := in.waysTo(name, view, r.Canary); len(ways) > 0 {
			warnings = append(warnings, fmt.Sprintf("users still reach %s by %s; withdraw it to stop that", r.Canary, strings.Join(ways, " and ")))
		}
	case r.Plan.Lane != "" && (r.active() || r.Phase == Promoted && in.shares(name, view)[r.Canary] > 0):
		if behind := in.behindLane(name, r.Plan.Lane); len(behind) > 0 {
			warnings = append(warnings, fmt.Sprintf("promoting %s closes the lane %s, and it then calls other revisions than it was tried with: promote %s too",
				r.Canary, r.Plan.Lane, strings.Join(behind, " and ")))
		}
	}
	return warnings
}

// waysTo names the rules and hosts that send users to a revision.
func (in Inputs) waysTo(name string, view *overlay, tag string) (ways []string) {
	reaches := func(to revision.Weights) bool { return slices.Contains(leadsTo(view.set, to), tag) }
	for i, rule := range view.Rules[:view.GeneralRule()] {
		if reaches(rule.To) || reaches(view.Aliases[rule.Lane]) {
			ways = append(ways, "the rule at "+cmp.Or(rule.Origin, fmt.Sprint("position ", i+1)))
		}
	}
	for _, host := range in.Base.Hosts {
		if host.Function == name && host.Ref != "" && reaches(revision.To(host.Ref)) {
			ways = append(ways, "the host "+host.Host+host.Path)
		}
	}
	return ways
}

// behindLane names the other functions' revisions that serve a lane, but not all of
// their general calls.
func (in Inputs) behindLane(except, lane string) (behind []string) {
	names := slices.Concat(slices.Collect(maps.Keys(in.Base.Functions)), slices.Collect(maps.Keys(in.Document.Functions)))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		saved := cmp.Or(in.Document.Functions[name], new(functionState))
		if name == except || in.Base.Functions[name].Aliases[lane] == nil && len(saved.Overrides) == 0 {
			continue
		}
		fn, _, _ := in.function(name, false)
		o := in.overlay(name, fn, saved)
		tags := leadsTo(o.set, o.Aliases[lane])
		if len(tags) == 0 {
			continue
		}
		for tag := range in.shares(name, o) {
			if !slices.Contains(tags, tag) {
				behind = append(behind, slices.Min(tags)+" of "+name)
				break
			}
		}
	}
	return behind
}

// Warnings tells of all that is saved and not in force, and of loose ends.
func (in Inputs) Warnings(serving *Composite, now time.Time) []string {
	ours := slices.Concat(serving.warnings, in.baggageWarnings(serving, now))
	for name := range serving.Steps {
		if in.Facts.OnlyDecided(name) {
			ours = append(ours, name+": its calls are decided by Table.Decide and never routed, so its rollout sees none of them: send them through Router.Transport")
		}
	}
	for name, saved := range in.Document.Functions {
		o := serving.overlays[name]
		for _, override := range saved.Overrides {
			if o == nil {
				ours = append(ours, fmt.Sprintf("%s: %v is not in force: there is no such function", name, override))
			} else if problem := o.problems[override.slot()]; problem != nil {
				ours = append(ours, fmt.Sprintf("%s: %v is not wholly in force: %v", name, override, problem))
			}
		}
		if o == nil && saved.Rollout.active() {
			ours = append(ours, name+": the rollout is holding: there is no such function")
		} else if o != nil && saved.Rollout != nil {
			for _, warning := range in.looseEnds(name, saved.Rollout.Rollout, o) {
				ours = append(ours, name+": "+warning)
			}
			if r := saved.watching(); o.watched && baselineLost(o, r.Baseline) != "" {
				ours = append(ours, fmt.Sprintf("%s: if %s does harm, the watch cannot undo it: %s", name, r.Canary, baselineLost(o, r.Baseline)))
			}
		}
	}
	if names := in.lackingLedgers(); len(names) > 0 {
		ours = append(ours, fmt.Sprintf("the rollouts of %d functions, from %s on, are not automatic: the saved state has no room for their revisions", len(names), names[0]))
	}
	if n := in.Document.LastID - in.SavedID; n > 0 {
		ours = append(ours, fmt.Sprintf("withdrawals and aborts that hold only on this gateway until they are saved: %d", n))
	}
	slices.Sort(ours)

	return ours
}
