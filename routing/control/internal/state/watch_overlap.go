package state

import (
	"cmp"
	"slices"
	"time"

	"github.com/fnmesh/fnmesh/routing/control/internal/deepcopy"
	"github.com/fnmesh/fnmesh/routing/control/internal/verdict"
)

// A rollout that starts during a watch is judged against the very revision in doubt, so a fault
// that both have would pass. The watch is therefore only set aside. It resumes if that rollout
// fails, and otherwise hands its baseline to the next watch, as a further way back.

// A wayBack is the baseline of a watch that was set aside.
type wayBack struct {
	Baseline string `json:"baseline"`
	// Left is when it last had the calls. It may get them again until longestWatch later.
	Left time.Time `json:"left"`
}

const maxWaysBack = 3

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
	if w.Left = cmp.Or(w.Left, r.Since); d.now.Sub(w.Left) < longestWatch {
		w.Of = r
	}
}

// succeed takes over from a watch that was set aside, if there is one.
func (w *watch) succeed(last *watch) {
	if last.setAside() {
		w.Before = w.Before.FailingNoMoreThan(last.Before)
		w.Earlier = slices.Concat([]wayBack{{last.Of.Baseline, last.Left}}, last.Earlier)
		w.Earlier = w.Earlier[:min(len(w.Earlier), maxWaysBack)]
	}
}

// goFurtherBack has the watch begin again with an earlier baseline, if one can serve.
func (d *Draft) goFurtherBack(why string) Entry {
	r, w := d.saved.watching(), d.saved.Watch
	i := slices.IndexFunc(w.Earlier, func(b wayBack) bool {
		return b.Baseline != r.Canary && b.Baseline != r.Baseline && d.now.Sub(b.Left) < longestWatch && baselineLost(d.view(), b.Baseline) == ""
	})
	if i < 0 {
		return Entry{}
	}
	back := w.Earlier[i]
	d.say("%s fails as %s does, so the watch now compares that with %s", r.Baseline, r.Canary, back.Baseline)
	w.Shared, w.Left, w.Earlier = append(w.Shared, r.Baseline), back.Left, w.Earlier[i+1:]
	r.Baseline, r.Since = back.Baseline, d.now
	d.before.Rollout, d.revision = deepcopy.Of(d.saved.Rollout), r.Canary // it is no change to the rollout, to undo
	return d.record(ActionHold, why)
}

// showWatched makes the watched rollout the function's latest, since there is news of it.
func (d *Draft) showWatched() {
	d.saved.Rollout, d.saved.Watch.Of = d.saved.watching(), nil
	d.before.Rollout = deepcopy.Of(d.saved.Rollout)
}
