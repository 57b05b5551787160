package state

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"time"

	"github.com/fnmesh/fnmesh/revision"
	"github.com/fnmesh/fnmesh/routing/internal/steer"
	"github.com/fnmesh/fnmesh/routing/internal/tagof"
)

// arrivals are the revisions of a function that its ledger does not know.
type arrivals struct {
	// waiting would take over calls, and so are kept from them. They are lowest first.
	waiting []arrival
	// harmless would take over none.
	harmless []string
	// unjudged serves, because nothing else can.
	unjudged string
	// serving gets the general calls, rollouts apart.
	serving string
}

// An arrival is a deploy that needs a rollout.
type arrival struct {
	revision.Revision
	// within is the range that it would take over, or "" for the general calls. named says
	// that the configuration has that range.
	within string
	named  bool
}

// holdBack makes a candidate of each revision that has not been accepted, unless it would
// take over no calls or nothing else can serve them.
func (in Inputs) holdBack(name string, o *overlay, saved *functionState) {
	l, held := saved.Deploys, o.markUnjudged(saved)
	for _, r := range o.set.All() {
		lifted := slices.ContainsFunc(saved.Overrides, func(override Override) bool { return l.lifts(override, r) })
		if !held[r.Tag] || l.tried(r) || r.Withdrawn && !lifted || o.lostDefault() && slices.Contains(l.Idle, stamp(r)) {
			continue
		}
		if a, takes := in.takesOver(name, o, r); takes {
			o.waiting = append(o.waiting, a)
		} else if !r.Withdrawn {
			o.harmless = append(o.harmless, r.Tag)
		}
	}
	judged := func(to revision.Weights) []string {
		return slices.DeleteFunc(leadsTo(o.set, to), func(tag string) bool { return held[tag] })
	}
	general := o.general(o.set)
	serving := judged(general)
	standIn := len(serving) == 0 && general != nil
	if standIn { // the configuration names a new revision by its tag, or as the newest
		serving = judged(revision.To(l.Serving.Tag))
	}
	if standIn && len(serving) == 0 {
		serving = judged(revision.To("latest"))
	}
	if !in.Frame().Pending {
		o.unjudged = o.lastResort(saved, serving)
	}
	if o.unjudged != "" {
		serving, standIn = []string{o.unjudged}, false
		o.waiting = slices.DeleteFunc(o.waiting, func(a arrival) bool { return a.Tag == o.unjudged })
	}
	if len(serving) > 0 {
		o.serving = slices.MinFunc(serving, revision.CompareTags)
	}
	if standIn && o.serving != "" {
		o.steers.General = &steer.Steer{Origin: "the rollout policy", Arms: []steer.Arm{{Ref: o.serving, Weight: 100}}}
	}

	free := map[string]bool{}
	for _, tag := range append(o.harmless, o.unjudged) {
		if tag != "" {
			free[tag] = false
		}
	}
	o.setCandidates(free)
}

// markUnjudged makes candidates of the revisions that a ledger does not let serve, and returns
// their tags.
func (o *overlay) markUnjudged(saved *functionState) (held map[string]bool) {
	l, held, listed := saved.Deploys, map[string]bool{}, map[string]bool{}
	for _, known := range slices.Concat(l.Accepted, l.Idle) {
		listed[known] = true
	}
	for _, r := range o.set.All() {
		promoted := slices.ContainsFunc(saved.Overrides, func(o Override) bool { return o.slot() == slot{KindPromoted, r.Tag} })
		inPlace := r.Tag == l.Serving.Tag && !l.tried(r)
		if !r.Candidate && !promoted && !inPlace && !listed[stamp(r)] {
			held[r.Tag] = true
		}
	}
	for o.setCandidates(held); ; o.setCandidates(held) {
		tags := leadsTo(o.set, o.general(o.set))
		if len(tags) != 1 || held[tags[0]] {
			return held
		}
		if r, _ := o.set.Lookup(tags[0]); r.Candidate || r.Tag == l.Serving.Tag || !slices.Contains(l.Idle, stamp(r)) {
			return held
		}
		held[tags[0]] = true
	}
}

// setCandidates sets or clears the mark of each tag in the map.
func (o *overlay) setCandidates(marks map[string]bool) {
	if len(marks) == 0 {
		return
	}
	for i, r := range o.Revisions {
		if mark, ok := marks[tagof.Revision(r)]; ok {
			o.Revisions[i].Candidate = mark
		}
	}
	o.set = o.setOf(o.Revisions)
}

func (o *overlay) setOf(revisions []revision.Revision) *revision.Set {
	set, err := revision.NewSet(revisions, o.Aliases)
	if err != nil {
		return new(revision.Set) // the router will refuse the function, and say why
	}
	return set
}

// ifPromoted returns the set as it would be if a revision had passed its rollout.
func (o *overlay) ifPromoted(tag string) *revision.Set {
	revisions := slices.Clone(o.set.All())
	for i, r := range revisions {
		if r.Tag == tag {
			revisions[i].Candidate, revisions[i].Unready, revisions[i].Withdrawn = false, false, false
		}
	}
	return o.setOf(revisions)
}

// general returns where the configuration sends the general calls, or nil if nowhere.
func (o *overlay) general(set *revision.Set) revision.Weights {
	if i := o.GeneralRule(); i < len(o.Rules) && len(leadsTo(set, o.Rules[i].To)) > 0 {
		return o.Rules[i].To
	}
	switch {
	case o.Default == "none":
		return nil
	case len(leadsTo(set, revision.To(o.Default))) > 0:
		return revision.To(o.Default)
	}
	return revision.To("latest")
}

// lostDefault reports whether "latest" only stands in for a default that is withdrawn.
func (o *overlay) lostDefault() bool {
	_, err := o.set.Resolve(o.Default)
	return errors.Is(err, revision.ErrWithdrawn)
}

var minorVersion = regexp.MustCompile(`^v?(\d+\.\d+)`)

// takesOver reports whether a new revision would take over any calls, and which.
func (in Inputs) takesOver(name string, o *overlay, r revision.Revision) (_ arrival, takes bool) {
	after := o.ifPromoted(r.Tag)
	general := o.general(after)
	tags := leadsTo(after, general)
	if slices.Equal(tags, []string{r.Tag}) {
		return arrival{Revision: r}, true
	}
	for ref := range general {
		m, _ := after.Resolve(ref)
		if len(general) == 1 && len(m.Revisions) > 1 && slices.Contains(tags, r.Tag) { // by labels
			return arrival{Revision: r}, true
		}
	}

	named := in.references(name, o)
	ranges := named
	if m := minorVersion.FindStringSubmatch(r.Tag); m != nil { // callers may have these in an address
		ranges = append(ranges, "^"+major(r.Tag), "~"+m[1])
	}
	if o.Default != "none" && o.Default != r.Tag && len(tags) == 1 {
		ranges = append(ranges, "stable")
	}
	for i, ref := range ranges {
		_, alias := o.Aliases[ref]
		before := leadsTo(o.set, revision.To(ref))
		if !alias && ref != "dev" && len(before) == 1 && before[0] != r.Tag && slices.Equal(leadsTo(after, revision.To(ref)), []string{r.Tag}) {
			return arrival{r, ref, i < len(named)}, true
		}
	}
	return arrival{}, false
}

// references returns, sorted, those that the configuration sends a function's calls to.
func (in Inputs) references(name string, o *overlay) []string {
	refs := []string{cmp.Or(o.Default, "latest")}
	for _, to := range o.Aliases {
		refs = slices.AppendSeq(refs, maps.Keys(to))
	}
	for _, rule := range o.Rules {
		refs = slices.AppendSeq(refs, maps.Keys(rule.To))
	}
	for _, host := range in.Base.Hosts {
		if host.Function == name && host.Ref != "" {
			refs = append(refs, host.Ref)
		}
	}
	for _, ref := range in.uses(name) {
		refs = append(refs, ref)
	}
	slices.Sort(refs)
	return slices.Compact(refs)
}

// lastResort returns the new revision that must take the general calls with no rollout, if
// there is one. judged has the tags that would get them otherwise.
func (o *overlay) lastResort(saved *functionState, judged []string) (tag string) {
	was := saved.Deploys.Serving
	alone := func(r revision.Revision) bool {
		return len(judged) == 0 || was.Deployment != "" && r.Deployment == was.Deployment && !o.has(was.Tag)
	}
	down := !saved.Rollout.active() && saved.weightsByHand() == nil && !slices.ContainsFunc(judged, func(tag string) bool {
		r, _ := o.set.Lookup(tag)
		return !r.Unready
	})
	// A baseline that is only unready may be back soon, and its rollout is judging that.
	if r := saved.Rollout; r.active() && r.Plan.Within == "" && len(r.Release) == 0 {
		if canary, _ := o.set.Lookup(r.Canary); canary.Candidate && !canary.Withdrawn && alone(canary) {
			tag = canary.Tag
		}
	}
	for _, a := range o.waiting {
		if a.within == "" && !a.Withdrawn && (alone(a.Revision) && (tag == "" || !a.Unready) || down && !a.Unready) {
			tag = a.Tag
		}
	}
	return tag
}

// weightsByHand returns the weights that somebody asked for, or nil.
func (fn *functionState) weightsByHand() *Override {
	if i := slices.IndexFunc(fn.Overrides, func(o Override) bool { return o.Kind == KindWeights && !o.Implied }); i >= 0 {
		return &fn.Overrides[i]
	}
	return nil
}

// inUse reports whether anybody calls the range that an arrival would take over.
func (in Inputs) inUse(name string, o *overlay, a arrival, now time.Time) bool {
	tags := leadsTo(o.set, revision.To(a.within))
	return a.named || len(tags) == 1 && now.Sub(in.Facts.Addressed(name, tags[0])) < inUseFor
}

// obstacle says why an arrival's rollout cannot start now, or returns "".
func (in Inputs) obstacle(name string, o *overlay, saved *functionState, a arrival, now time.Time) string {
	l, r, suspect := saved.Deploys, saved.Rollout, saved.watching()
	byHand := saved.weightsByHand()
	switch {
	case a.Unready:
		return "it is not ready"
	case a.within == "" && byHand != nil && o.problems[byHand.slot()] == nil:
		return fmt.Sprintf("change %d set weights by hand, which hold until they are cleared", byHand.Entry)
	case a.within != "" && !in.inUse(name, o, a, now):
		return "nobody has called " + a.within + " lately"
	case suspect != nil && saved.look() != nil && l.waited(a.Tag, now) < 12*suspect.Plan.Interval:
		// It would be judged against the suspect, and whatever fault they share would pass.
		return suspect.Canary + " is under suspicion, and its watch goes first"
	case !r.active():
		return ""
	}
	canary, _ := o.set.Lookup(r.Canary)
	switch {
	case !r.Plan.Auto:
		return "the rollout of " + r.Canary + " was started by hand, and goes first"
	case r.Canary == a.Tag:
	case r.Phase == Paused && !r.Passed:
		return "the rollout of " + r.Canary + " is paused"
	case r.Plan.Within != a.within:
		if a.within != "" || now.Sub(r.Since) < longHold(r.Plan) {
			return "the rollout of " + r.Canary + " goes first"
		}
	case !o.has(r.Canary) || canary.Unready:
	case revision.Compare(a.Revision, canary) < 0:
		return "the rollout of " + r.Canary + " goes first"
	case l.Replacing == r.ID:
		return "the rollout of " + r.Canary + " has replaced another, and goes first"
	}
	return ""
}

// waited returns how long a deploy has been noted as waiting.
func (l *ledger) waited(tag string, now time.Time) time.Duration {
	if i := slices.IndexFunc(l.Waiting, func(w wait) bool { return w.Tag == tag }); i >= 0 {
		return now.Sub(l.Waiting[i].Since)
	}
	return 0
}

// Waits says, by tag, why each new revision of a function has no rollout yet.
func (in Inputs) Waits(serving *Composite, name string, now time.Time) map[string]string {
	o := serving.overlays[name]
	if o == nil || o.waiting == nil {
		return nil
	}
	why := map[string]string{}
	for _, a := range o.waiting {
		why[a.Tag] = cmp.Or(in.obstacle(name, o, in.Document.Functions[name], a, now), "its rollout is about to start")
	}
	return why
}
