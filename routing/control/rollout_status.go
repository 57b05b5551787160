package control

import (
	"fmt"
	"math"
	"time"

	"github.com/fnmesh/fnmesh/routing/control/internal/evidence"
	"github.com/fnmesh/fnmesh/routing/control/internal/state"
	"github.com/fnmesh/fnmesh/routing/control/internal/verdict"
)

// RolloutStatus adds to a [Rollout] the evidence on its current step. In a release, the
// verdict is on all the functions, and the figures are of this one.
type RolloutStatus struct {
	Rollout
	// Percent is the share of users that the rollout now sends to the canary.
	Percent float64 `json:"percent"`
	// Verdict says, for people, what the rollout is waiting for or why it ended.
	Verdict string `json:"verdict"`
	// Watch says, for people, how the watch after its promotion stands. It is empty if
	// there is none. After a rollout that failed or was aborted, it is of the promotion before.
	// Alarm tells of harm that the watch has found and could not undo.
	Watch string `json:"watch,omitempty"`
	Alarm string `json:"alarm,omitempty"`
	// WaysBack has the tags that a watch may bring back, if later rollouts have overlapped it.
	WaysBack []string `json:"ways_back,omitempty"`
	// OnCanary and OnBaseline are zero once the rollout and its watch are over.
	OnCanary   Evidence `json:"on_canary"`
	OnBaseline Evidence `json:"on_baseline"`
	// Signals tells how each signal stands, until the rollout is over.
	Signals []SignalStatus `json:"signals,omitempty"`
	// OnRivals has the same three for each of the Rivals.
	OnRivals []RivalStatus `json:"on_rivals,omitempty"`
	// Routes has at most 50: first those that fail, then those that the canary has not served.
	Routes []RouteStatus `json:"routes,omitempty"`
	// Copies counts the answers that the shadow has compared, and Paths tells of those
	// places in them that have differed.
	Copies int          `json:"copies,omitempty"`
	Paths  []PathStatus `json:"paths,omitempty"`
	// Dropped counts the calls that the shadow has not compared, by the reason.
	Dropped map[string]int `json:"dropped,omitempty"`
	// Scores has each revision's, starting with the baseline's, if the plan has a score.
	Scores []ScoreStatus `json:"scores,omitempty"`
	// Peers is the number of other controllers whose calls the figures include.
	Peers int `json:"peers,omitempty"`
	// Contract says what the contract gate judged, and what it did not. Compatible is true
	// if it is certain that no caller breaks. Shadow says the same of a shadow that passed.
	Contract   string `json:"contract,omitempty"`
	Compatible bool   `json:"compatible,omitempty"`
	Shadow     string `json:"shadow,omitempty"`
}

// RivalStatus compares a further canary with the baseline, as a [RolloutStatus] does the first.
type RivalStatus struct {
	Canary     string         `json:"canary"`
	OnCanary   Evidence       `json:"on_canary"`
	OnBaseline Evidence       `json:"on_baseline"`
	Signals    []SignalStatus `json:"signals,omitempty"`
}

// SignalStatus compares the two sides of a rollout in one signal.
type SignalStatus struct {
	// Name is as in [Plan.Ignore].
	Name string `json:"name"`
	// State is "open" until the signal has "passed", or shown the canary to be
	// "worse". One that is not judged is "ignored".
	State string `json:"state"`
	// Canary and Baseline are the shares, from 0 to 1, of each side's calls that came
	// to the Harm, which is in words such as "went unanswered". Each user's first call
	// counts, until the signal convicts.
	Harm     string  `json:"harm"`
	Canary   float64 `json:"canary"`
	Baseline float64 `json:"baseline"`
	// Lacking is about how many more users an open signal needs on the canary. It is 0
	// until that estimate holds steady.
	Lacking int `json:"lacking,omitempty"`
}

// RouteStatus counts the calls of one route, such as "POST /orders/*/pay".
type RouteStatus struct {
	Route string `json:"route"`
	// Canary and Baseline count each side's since the rollout began.
	Canary   int `json:"canary"`
	Baseline int `json:"baseline"`
	// Failures are the canary's.
	Failures int `json:"failures,omitempty"`
}

// PathStatus tells of one place in the answers that a shadow has compared.
type PathStatus struct {
	// Path is as in [Plan.Expect]. A key that few users share is shown as "*".
	Path string `json:"path"`
	// State is "differs" if the canary is to blame, and else "noise", "new" or "expected".
	State string `json:"state"`
	// Canary and Baseline count each side's copies that differed there from the real
	// answer, and New the answers in which only the canary had it.
	Canary   int `json:"canary"`
	Baseline int `json:"baseline"`
	New      int `json:"new,omitempty"`
}

// ScoreStatus is one revision's score at the current step.
type ScoreStatus struct {
	Tag string `json:"tag"`
	// Users counts those whose score is final, and Mean is theirs, from 0 to 1.
	Users int     `json:"users"`
	Mean  float64 `json:"mean"`
	// With a chance of 95%, the true mean is always from Low to High.
	Low  float64 `json:"low"`
	High float64 `json:"high"`
	// Dropped marks a canary that is out of the rollout.
	Dropped bool `json:"dropped,omitempty"`
}

// Evidence counts what one side of a rollout has served.
type Evidence struct {
	// Users is the number of sticky keys.
	Users    int `json:"users"`
	Tries    int `json:"tries"`
	Failures int `json:"failures"`
	// ErrorRate, from 0 to 1, is the mean of the users' own error rates.
	ErrorRate float64 `json:"error_rate"`
}

func (r *RolloutStatus) addFigures(j evidence.Judgement) {
	r.OnCanary, r.OnBaseline, r.Copies, r.Peers = Evidence(j.Canary), Evidence(j.Baseline), j.Copies, j.Peers
	r.Dropped = j.Dropped
	for _, route := range j.Routes {
		r.Routes = append(r.Routes, RouteStatus(route))
	}
}

func (r *RolloutStatus) addWatch(j evidence.Judged, alarm string) {
	watched, words := j.Step.Rollout, "watching"
	if watched.ID == r.ID {
		r.addFigures(j.Judgement)
	} else {
		words += " " + watched.Canary + " again"
	}
	if left := time.Until(watched.Since.Add(state.WatchTime(watched, !j.Unproven || j.Step.Held != nil))); left > 0 {
		words += fmt.Sprint(" for another ", left.Round(time.Second))
	}
	r.Watch, r.Alarm = words+": "+j.Why, alarm
}

func signalsOf(v verdict.Verdict) (all []SignalStatus) {
	for _, s := range v.Signals {
		all = append(all, SignalStatus{s.Name, string(s.Finding), s.Harm, s.Canary, s.Baseline, s.Lacking})
	}
	return all
}

// addRollout describes a rollout under way.
func (fn *FunctionStatus) addRollout(t state.Step, v evidence.Judgement) {
	r := t.Rollout
	fn.Rollout = &RolloutStatus{Rollout: r}
	fn.Rollout.addFigures(v)
	for _, p := range v.Paths {
		fn.Rollout.Paths = append(fn.Rollout.Paths, PathStatus{p.Path, string(p.State), p.Canary, p.Baseline, p.New})
	}
	for _, s := range v.Scores {
		fn.Rollout.Scores = append(fn.Rollout.Scores, ScoreStatus(s))
	}
	fn.Rollout.Signals = signalsOf(v.Verdict)
	for _, rival := range v.Rivals {
		own := rival.Verdict
		fn.Rollout.OnRivals = append(fn.Rollout.OnRivals, RivalStatus{rival.Tag, Evidence(own.Canary), Evidence(own.Baseline), signalsOf(own)})
	}
	switch {
	case v.Finding == verdict.Worse:
		fn.Rollout.Verdict = "failing: " + v.Why
	case r.Phase == Paused && r.Passed:
		fn.Rollout.Verdict = "paused: it has passed, and is promoted once the rollout is resumed"
	case r.Phase == Paused && t.Held == nil:
		fn.Rollout.Verdict = "paused: " + v.Why
	case v.Finding == verdict.Good:
		fn.Rollout.Verdict = "passing: " + v.Why
	default:
		fn.Rollout.Verdict = "holding: " + v.Why
	}
	if t.Held != nil || r.Stage != "" {
		return
	}

	fn.Rollout.Percent = state.Percent(r)
	if dropped := len(r.Plan.Rivals) - len(r.Rivals); dropped > 0 {
		gone := fn.Rollout.Percent * float64(dropped) / float64(1+len(r.Plan.Rivals))
		fn.Rollout.Percent = math.Round(1e4*(fn.Rollout.Percent-gone)/(100-gone)) / 100
	}
	if r.Plan.Lane != "" || len(r.Release) > 0 {
		share := fn.Rollout.Percent / 100
		for i, rev := range fn.Revisions {
			fn.Revisions[i].Share = map[string]float64{r.Canary: share, r.Baseline: 1 - share}[rev.Tag]
		}
	}
}
