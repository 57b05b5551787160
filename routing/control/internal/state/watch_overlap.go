package state

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/fnmesh/fnmesh/routing/control/internal/deepcopy"
	"github.com/fnmesh/fnmesh/routing/control/internal/verdict"
)

// A rollout that starts during a watch is judged against the very revision in doubt, so a fault
// that both have would pass. The watch is therefore only set aside. It resumes if that rollout
// fails, and otherwise hands its baseline to the next watch, as a further way back.

// A wayBack is a baseline that a watch may bring back.
type wayBack struct {
	Baseline string `json:"baseline"`
	// Stamp tells its deploy from a later one of that tag.
	Stamp string `json:"stamp"`
	// Left is when it last had the calls. It stays a way back until longestWatch later.
	Left time.Time `json:"left"`
}

// maxWaysBack includes a watch's own baseline.
const maxWaysBack = 4

func (d *Draft) wayBackOf(r *savedRollout) wayBack {
	baseline, _ := d.view().set.Lookup(r.Baseline)
	return wayBack{r.Baseline, stamp(baseline), r.Since}
}

func (d *Draft) stillDeployed(way wayBack) bool {
	baseline, there := d.view().set.Lookup(way.Baseline)
	return there && stamp(baseline) == way.Stamp
}

func (d *Draft) tooOld(way wayBack) bool { return d.now.Sub(way.Left) >= longestWatch }

// mayOverlap reports whether all of a plan's calls may go back past it, one function at a time.
func mayOverlap(p Plan) bool {
	return p.Watch >= 0 && !p.OneWay && p.Within == "" && len(p.With) == 0 &&
		!slices.Contains(p.Ignore, verdict.Errors) && !slices.Contains(p.Ignore, verdict.Unanswered)
}

func (w *watch) setAside() bool { return w != nil && w.Of != nil }

// setWatchAside keeps the open function's watch through a rollout that is about to start, if it can.
func (d *Draft) setWatchAside(s sides) {
	w := d.saved.Watch
	if w == nil {
		return
	}
	r := cmp.Or(w.Of, d.saved.watching())
	w.Of = nil
	if r == nil || w.Alarm != "" || r.Canary != s.baseline || !mayOverlap(r.Plan) || !mayOverlap(s.plan) {
		return
	}
	if len(w.Ways) == 0 {
		w.Ways = []wayBack{d.wayBackOf(r)}
	}
	if !d.tooOld(w.Ways[0]) {
		w.Of = r
	}
}

// resumeWatch restarts the time of a watch that was set aside for a rollout which is over.
func (d *Draft) resumeWatch() {
	switch w := d.saved.Watch; {
	case !w.setAside():
	case d.tooOld(w.Ways[0]):
		d.endWatch()
	default:
		w.Of.Since = d.now
	}
}

// succeed has a new watch take over from the one that was set aside, if there is one.
func (d *Draft) succeed(w, last *watch) {
	if !last.setAside() {
		return
	}
	r := d.saved.Rollout
	earlier := slices.DeleteFunc(last.Ways, func(way wayBack) bool { return way.Baseline == r.Canary || way.Baseline == r.Baseline })
	w.Ways = slices.Concat([]wayBack{d.wayBackOf(r)}, earlier[:min(len(earlier), maxWaysBack-1)])
	w.Before = w.Before.FailingNoMoreThan(last.Before)
	w.noteCallers(last.Callers)
}

// chooseWayBack has the watch begin again with an earlier baseline if the present one fails as
// the canary does, or with its own once that has led nowhere. It reports whether it has.
func (d *Draft) chooseWayBack(v Verdict, stuck bool) (_ Entry, changed bool) {
	r, w := d.saved.watching(), d.saved.Watch
	if len(w.Ways) == 0 || v.Finding == verdict.Worse && !stuck {
		return Entry{}, false
	}
	turnTo := func(i int) {
		w.Way, r.Baseline, d.doc.amended = i, w.Ways[i].Baseline, true
		r.Since = r.Since.Add(max(d.now.Sub(r.Since), 1)) // always later, so that no evidence carries over
	}
	closed := func(way wayBack) bool {
		return d.tooOld(way) || !d.stillDeployed(way) || baselineLost(d.view(), way.Baseline) != "" || d.promotedCaller(way.Left) != ""
	}
	next := slices.IndexFunc(w.Ways[w.Way+1:], func(way wayBack) bool { return !closed(way) })
	switch {
	case v.Shared != "" && !stuck && next >= 0:
		w.Ways = slices.Delete(w.Ways, w.Way+1, w.Way+1+next)
		d.say("%s fails as %s does, so the watch now compares that with %s", r.Baseline, r.Canary, w.Ways[w.Way+1].Baseline)
		turnTo(w.Way + 1)
		w.Until = d.now.Add(2 * v.SharedFor) // in which so rare a failure would show again

		d.before.Rollout, d.revision = deepcopy.Of(d.saved.Rollout), r.Canary // it is no change to the rollout, to undo
		return d.record(ActionHold, v.Shared), true
	case w.Way == 0:
		return Entry{}, false
	case v.Shared != "": // all of them fail, so it is an outage
		w.Ways = w.Ways[:1]
	case closed(w.Ways[w.Way]), v.Finding == verdict.Good && len(v.Look) == 0 && d.now.After(w.Until):
	default:
		return Entry{}, false
	}
	turnTo(0)
	return Entry{}, true
}

// accomplices returns the baselines that the watch has passed, since they fail as its canary does.
func (d *Draft) accomplices() (tags []string) {
	w := d.saved.Watch
	for _, way := range w.Ways[:w.Way] {
		if d.stillDeployed(way) {
			tags = append(tags, way.Baseline)
		}
	}
	return tags
}

// WaysBack returns the tags that a function's watch may bring back, even one that is set aside.
func (st *Document) WaysBack(function string) (tags []string) {
	if fn := st.Functions[function]; fn != nil && fn.Watch != nil {
		for _, way := range fn.Watch.Ways {
			tags = append(tags, way.Baseline)
		}
	}
	return tags
}

func (w *watch) validate(latest *savedRollout) error {
	r := cmp.Or(w.Of, latest)
	switch {
	case w.setAside() && (r.Phase != Promoted || !mayOverlap(r.Plan) || r.validate() != nil || len(w.Ways) == 0):
		return errors.New("its watch is of no rollout that a later one could follow")
	case w.Way < 0 || w.Way >= max(1, len(w.Ways)),
		r != nil && slices.ContainsFunc(w.Ways, func(way wayBack) bool { return way.Baseline == "" || way.Baseline == r.Canary }):
		return errors.New("its watch has no such way back")
	}
	return nil
}

// showWatched makes the watched rollout the function's latest, since there is news of it.
func (d *Draft) showWatched() {
	d.saved.Rollout, d.saved.Watch.Of = d.saved.watching(), nil
	d.before.Rollout = deepcopy.Of(d.saved.Rollout)
}
