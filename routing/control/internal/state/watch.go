package state

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fnmesh/fnmesh/revision"
	"github.com/fnmesh/fnmesh/routing/control/internal/deepcopy"
	"github.com/fnmesh/fnmesh/routing/control/internal/verdict"
	"github.com/fnmesh/fnmesh/routing/internal/steer"
)

// A watch follows a canary that the controller has promoted. Its beginning and its quiet
// end have no entry in the history, so the promotion stays the change to roll back.
type watch struct {
	Rollout int `json:"rollout"`
	// Before is the baseline's norm, as package verdict sums it up.
	Before verdict.Norms `json:"before,omitempty"`
	// Alarm is why it has been raised, for as long as that holds.
	Alarm string `json:"alarm,omitempty"`
	// Callers are the functions that have called, which fresh evidence would not tell.
	Callers []string `json:"callers,omitempty"`

	// Of is its rollout, once a later one is the function's latest.
	Of *savedRollout `json:"of,omitempty"`
	// Ways has, if rollouts have overlapped it, its own baseline and then earlier ones. It is
	// trying the one at Way and, if that is an earlier one, does so at least Until then.
	Ways  []wayBack `json:"ways,omitempty"`
	Way   int       `json:"way,omitempty"`
	Until time.Time `json:"until,omitzero"`
}

// longestWatch is that of a promotion which stays unproven.
const longestWatch = 24 * time.Hour

// WatchTime returns how long a promoted rollout is watched, unless a suspicion is open.
func WatchTime(r Rollout, proven bool) time.Duration {
	usual := 12 * r.Plan.Interval
	if r.Unproven && !proven {
		usual = max(usual, longestWatch)
	}
	return cmp.Or(r.Plan.Watch, usual)
}

// watching returns the rollout whose watch is in force, or nil.
func (fn *functionState) watching() *savedRollout {
	switch w, latest := fn.Watch, fn.Rollout; {
	case w == nil || latest == nil || latest.active():
	case latest.Phase != Promoted:
		return w.Of
	case latest.ID == w.Rollout:
		return latest
	}
	return nil
}

func (fn *functionState) watched() bool { return fn.watching() != nil }

// judged returns the rollout that is under way or watched, or nil.
func (fn *functionState) judged() *savedRollout {
	if fn.Rollout.active() {
		return fn.Rollout
	}
	return fn.watching()
}

func (fn *functionState) before() verdict.Norms {
	if !fn.watched() {
		return nil
	}
	return fn.Watch.Before
}

// Alarm returns why the watch of a function has raised the alarm, if it has.
func (st *Document) Alarm(function string) string {
	if fn := st.Functions[function]; fn != nil && fn.watched() {
		return fn.Watch.Alarm
	}
	return ""
}

// fellows returns the functions of the open one's rollout that have begun no other.
func (d *Draft) fellows() (names []string) {
	r := d.saved.Rollout
	for _, name := range r.members(d.name) {
		if fn := d.doc.Functions[name]; fn != nil && fn.Rollout != nil && fn.Rollout.ID == r.ID {
			names = append(names, name)
		}
	}
	return names
}

// noteCallers reports whether any is new. It keeps a few hundred.
func (w *watch) noteCallers(names []string) bool {
	const most = 256
	known := len(w.Callers)
	for _, name := range names {
		if len(w.Callers) < most && !slices.Contains(w.Callers, name) {
			w.Callers = append(w.Callers, name)
		}
	}
	return len(w.Callers) > known
}

func (d *Draft) beginWatch(v Verdict) {
	if r := d.saved.Rollout; r.Plan.Watch >= 0 {
		for _, name := range d.fellows() {
			fn, w := d.doc.Functions[name], &watch{Rollout: r.ID, Before: v.Norms[name]}
			w.noteCallers(v.Callers)
			d.succeed(w, fn.Watch)
			fn.Watch = w
		}
	}
}

// endWatch ends the open function's, and with it that of its whole release.
func (d *Draft) endWatch() {
	if ended := d.saved.Watch; ended != nil {
		for _, fn := range d.doc.Functions {
			if fn.Watch != nil && fn.Watch.Rollout == ended.Rollout {
				fn.Watch, d.doc.amended = nil, true
			}
		}
	}
}

// keepWatch acts on a verdict of the watch. An idle one only runs out.
func (d *Draft) keepWatch(v Verdict, idle bool) Entry {
	r, w := d.saved.watching(), d.saved.Watch
	d.doc.amended = w.noteCallers(v.Callers)
	stuck := d.cannotGoBack()
	if entry, changed := d.chooseWayBack(v, stuck != "" || idle); changed {
		return entry
	}
	if stuck != "" || idle {
		v.Look = nil
	}
	d.setLook(v.Look, v.Judge)

	alarm := v.Worry
	switch {
	case idle:
		alarm = ""
	case v.Finding == verdict.Worse && stuck == "":
		return d.revert(v.Why)
	case v.Finding == verdict.Worse:
		alarm = v.Why
	case stuck != "":
		alarm = v.Alarm
	}
	switch {
	case alarm != "" && w.Alarm == "":
		w.Alarm = alarm
		d.showWatched()
		d.say("%s may be doing harm, and still serves: %s", r.Canary, cmp.Or(stuck, "no second look can tell"))
		d.record(ActionAlarm, alarm)
		entry := &d.doc.History[len(d.doc.History)-1]
		entry.Rollout = deepcopy.Of(&r.Rollout) // so that to roll it back brings the baseline back
		return *entry
	case alarm == "" && w.Alarm != "" && v.Finding == verdict.Good:
		w.Alarm, d.doc.amended = "", true
	}

	settled := v.Finding == verdict.Good || idle || w.Alarm != ""
	if settled && d.now.Sub(r.Since) >= WatchTime(r.Rollout, !v.Unproven || idle) {
		d.endWatch()
	}
	return Entry{}
}

// cannotGoBack says why the baseline must not serve again, if there is a reason.
func (d *Draft) cannotGoBack() string {
	r := d.saved.watching()
	if r.Plan.OneWay {
		return "the rollout is one-way"
	}
	for _, name := range d.fellows() {
		m := d.member(name)
		if lost := baselineLost(m.view(), cmp.Or(m.saved.watching(), m.saved.Rollout).Baseline); lost != "" {
			return About(name, r.Rollout, lost)
		}
	}
	since := r.Since
	if w := d.saved.Watch; len(w.Ways) > 0 {
		since = w.Ways[w.Way].Left
	}
	if caller := d.promotedCaller(since); caller != "" {
		return fmt.Sprintf("its caller %s has been promoted since, and may need it", caller)
	}
	return ""
}

// promotedCaller returns a function that calls the open one and has been promoted apart from it
// since a time, or "".
func (d *Draft) promotedCaller(since time.Time) string {
	callers, fellows := d.saved.Watch.Callers, d.fellows()
	for _, e := range d.in.Document.History {
		if e.Action == ActionPromote && e.Time.After(since) && slices.Contains(callers, e.Function) && !slices.Contains(fellows, e.Function) {
			return e.Function
		}
	}
	return ""
}

func baselineLost(o *overlay, tag string) string {
	switch baseline, found := o.set.Lookup(tag); {
	case !found:
		return "the baseline " + tag + " is gone"
	case baseline.Withdrawn:
		return "the baseline " + tag + " is withdrawn"
	case baseline.Unready:
		return "the baseline " + tag + " is not ready"
	}
	return ""
}

// revert brings back the baseline of each function, and returns the open one's entry.
func (d *Draft) revert(why string) (entry Entry) {
	d.showWatched()
	accomplices := d.accomplices() // of which a release has none
	for _, name := range d.fellows() {
		m := d.member(name)
		r := m.saved.Rollout
		r.Phase, r.Stage, r.Since = Failed, stageWatch, d.now
		m.tell(string(Failed))
		m.remove(slot{KindPromoted, r.Canary})
		if _, alias := m.view().Aliases[r.Plan.Within]; alias {
			m.put(Override{Kind: KindAlias, Name: r.Plan.Within, To: revision.To(r.Baseline)})
		}
		harmful := append([]string{r.Canary}, accomplices...)
		for _, tag := range harmful {
			m.put(Override{Kind: KindWithdrawn, Name: tag})
		}
		if r.Plan.Within == "" {
			m.settle(r.Baseline)
		}
		m.say("%s withdrawn; %s serves again", strings.Join(harmful, ", "), r.Baseline)
		if e := m.record(ActionFail, why); name == d.name {
			entry = e
		}
	}
	return entry
}

// watch has the router tell of the calls that a promoted canary serves. It moves none,
// but for a second look or a verdict that is not saved yet.
func (in Inputs) watch(name string, o *overlay, saved *functionState) {
	r := saved.watching()
	serves := slices.Equal(leadsTo(o.set, revision.To(r.Plan.Within)), []string{r.Canary})
	if r.Plan.Within == "" {
		serves = in.shares(name, o)[r.Canary] == 1
	}
	lost := baselineLost(o, r.Baseline)
	switch canary, _ := o.set.Lookup(r.Canary); {
	case !serves:
		o.problems[rolloutSlot] = fmt.Errorf("%s does not serve now", r.Canary)
	case canary.Deployed.After(r.Deployed):
		o.problems[rolloutSlot] = fmt.Errorf("%s has been deployed again", r.Canary)
	case r.Plan.Within != "" && !usable(o.set, r.Baseline): // which a steer needs to find its calls
		o.problems[rolloutSlot] = errors.New(lost)
	}
	o.watched = serves
	if o.problems[rolloutSlot] != nil || len(r.Release) > 0 { // a release is watched by its pins
		return
	}

	s := &steer.Steer{ID: r.stepID(), Origin: r.origin(), Ref: r.Plan.Within, Automatic: r.Plan.Auto, Promoted: true, Arms: []steer.Arm{{Ref: r.Baseline}, {Ref: r.Canary, Weight: 100}}}
	switch {
	case !usable(o.set, r.Baseline):
		s.Arms = s.Arms[1:]
	case lost != "":
	case in.Condemned[Canary{Rollout: r.ID}] != "" && saved.Watch.Alarm == "":
		s.Arms[0].Weight, s.Arms[1].Weight = 100, 0
	default:
		s.Look = saved.look()
	}
	if s.Ref == "" {
		o.steers.General = s
	} else {
		o.steers.Within = s
	}
}

// watches reports whether a watch is in force on each function of a release.
func (out *Composite) watches(lead *savedRollout) bool {
	return lead.Phase == Promoted && !slices.ContainsFunc(lead.Release, func(name string) bool {
		o := out.overlays[name]
		return o == nil || !o.watched || o.problems[rolloutSlot] != nil
	})
}

// watchRelease is watch for a release.
func (in Inputs) watchRelease(r *steer.Release, lead *savedRollout, out *Composite) {
	r.ID, r.Origin = lead.stepID(), lead.origin()
	look, condemned := in.lookAtRelease(lead), in.Condemned[Canary{Rollout: lead.ID}] != ""
	old := map[string]string{}
	for name := range r.New {
		saved := in.Document.Functions[name]
		old[name] = saved.Rollout.Baseline
		if baselineLost(out.overlays[name], old[name]) != "" || condemned && saved.Watch.Alarm != "" {
			return
		}
	}
	switch {
	case condemned:
		r.Old, r.Percent = old, 0
	case look != nil:
		r.Old, r.Look = old, look
	}
}
