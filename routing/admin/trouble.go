package admin

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/fnmesh/fnmesh/internal/wire/chain"
	"github.com/fnmesh/fnmesh/routing/control"
)

// A Trouble is one thing that is wrong with a function.
type Trouble struct {
	// Function is empty for calls that named none in the table.
	Function string `json:"function"`
	// Revision is empty if the trouble is the whole function's.
	Revision string `json:"revision,omitempty"`
	// Kind is what befell the calls: "hanging", "failed", "throttled", "no_room", "abandoned",
	// "injected", "refused", "not_found", "hasty" or "earlier", as in [Traffic]; "retried", for
	// failures that retries hid; or "mirror".
	// "unready" and "withdrawn" need no calls, and "alarm" is that of a rollout's watch.
	Kind string `json:"kind"`
	// Failing says that callers suffer from it now. Otherwise it is a warning.
	Failing bool `json:"failing"`
	// Calls is how many it befell lately.
	Calls uint64 `json:"calls,omitempty"`
	// What describes it and Advice says what to try, for people. Commands are in
	// backquotes.
	What   string `json:"what"`
	Advice string `json:"advice,omitempty"`
}

// The fractions of calls from which there is trouble. Some callers always leave,
// ask for what is not there, or use up their quota.
const (
	tooMany     = 0.01
	tooManyLost = 0.05
	most        = 0.5
	nearlyAll   = 0.95
)

func (s *Status) troubles() (all []Trouble) {
	failing := map[string]bool{}
	for _, fn := range s.Functions {
		for _, t := range s.troublesOf(fn) {
			t.Function, failing[fn.Name] = fn.Name, failing[fn.Name] || t.Failing
			all = append(all, t)
		}
	}
	// A function that fails along with one that it calls is seldom the cause.
	urgency := func(t Trouble) int {
		if !t.Failing {
			return 0
		} else if s.culprit(t, failing) != "" {
			return 1
		}
		return 2
	}
	for i, t := range all {
		if callee := s.culprit(t, failing); callee != "" {
			all[i].Advice = fmt.Sprintf("Its calls to %s are failing, so look there first.", callee)
		}
	}
	slices.SortStableFunc(all, func(a, b Trouble) int { return urgency(b) - urgency(a) })
	return append(all, s.strays()...)
}

// strays tells of calls that found no function, as all those to a deleted one do.
func (s *Status) strays() []Trouble {
	strays := s.Unrouted[""].Calls
	all := strays
	for _, byTag := range s.Traffic {
		all += total(byTag)
	}
	if !reaches(strays, all, tooManyLost) {
		return nil
	}
	return []Trouble{{
		Kind: "refused", Calls: strays, What: percent(float64(strays)/float64(all)) + " of all calls reached no function",
		Advice: "See whether one was renamed or removed.",
	}}
}

func total(byTag map[string]Traffic) (calls uint64) {
	for _, t := range byTag {
		calls += t.Calls
	}
	return calls
}

// culprit returns a failing function that may have caused t, if there is one.
func (s *Status) culprit(t Trouble, failing map[string]bool) string {
	if !t.Failing || t.Kind != "failed" && t.Kind != "abandoned" && t.Kind != "hanging" {
		return ""
	}
	for _, callee := range slices.Sorted(maps.Keys(s.Callers[t.Function])) {
		for _, calls := range s.Callers[t.Function][callee] {
			if callee != t.Function && failing[callee] && calls.Unserved >= tooMany {
				return callee
			}
		}
	}
	return ""
}

func (s *Status) troublesOf(fn control.FunctionStatus) (all []Trouble) {
	unrouted := s.Unrouted[fn.Name]
	if tag := lastWithdrawn(fn); tag != "" {
		all = append(all, Trouble{
			Kind: "withdrawn", Failing: true, Calls: unrouted.Refused,
			What:   fmt.Sprintf("no revision serves: %s is withdrawn", tag),
			Advice: fmt.Sprintf("Deploy another, or run `gateway restore %s %s`.", fn.Name, tag),
		})
	} else {
		unrouted.Calls += total(s.Traffic[fn.Name])
		all = unserved(fn, unrouted, "")
	}
	if r := fn.Rollout; r != nil && r.Alarm != "" {
		all = append(all, Trouble{
			Kind: "alarm", Revision: r.Canary, Failing: true, What: "the watch found harm that it could not undo: " + r.Alarm,
			Advice: fmt.Sprintf("Deploy a fix. Only if %s can safely serve again, run `gateway promote %s %[1]s`.", r.Baseline, fn.Name),
		})
	}
	for _, r := range slices.Backward(fn.Revisions) {
		for _, t := range s.troublesOfRevision(fn, r) {
			if t.Revision = r.Tag; r.Withdrawn {
				t.Failing, t.Advice = false, "It has been withdrawn since."
			}
			all = append(all, t)
		}
	}
	return all
}

// lastWithdrawn returns the highest withdrawn revision, if that left none to serve.
func lastWithdrawn(fn control.FunctionStatus) (tag string) {
	for _, r := range fn.Revisions {
		if r.Share > 0 || !r.Withdrawn && !r.Candidate {
			return ""
		} else if r.Withdrawn && (!r.Candidate || tag == "") {
			tag = r.Tag
		}
	}
	return tag
}

func (s *Status) troublesOfRevision(fn control.FunctionStatus, r control.RevisionStatus) (all []Trouble) {
	if r.Unready && !r.Withdrawn {
		all = append(all, Trouble{Kind: "unready", Failing: r.Share > 0, What: "the platform has no working replica of it", Advice: "See there why it does not start."})
	}
	calls, copies := s.Traffic[fn.Name][r.Tag], s.Mirrored[fn.Name][r.Tag]
	all = append(all, unserved(fn, calls, s.remedy(fn, r.Tag))...)
	if r.Hanging > 0 && calls.Hanging == 0 {
		all = append(all, Trouble{Kind: "hanging", Calls: uint64(r.Hanging), What: fmt.Sprintf("calls hang (%d), though most are answered", r.Hanging)})
	}
	if calls.Earlier > 0 && calls.Unserved < tooMany {
		all = append(all, Trouble{
			Kind: "earlier", Calls: calls.Earlier, What: fmt.Sprintf("it has been well for %.0f s, after %d calls went unserved", calls.Seconds, calls.Earlier),
		})
	}
	if calls.ErrorRate >= tooMany && !reaches(calls.Failed+calls.Throttled, calls.Calls, tooMany) {
		all = append(all, Trouble{Kind: "retried", What: percent(calls.ErrorRate) + " of tries failed, though retries or a fallback hid that from callers"})
	}
	if copies.Unserved >= tooMany {
		all = append(all, Trouble{
			Kind: "mirror", Calls: copies.Failed + copies.Throttled + copies.NoRoom + copies.Abandoned + copies.Injected + copies.Refused,
			What: percent(copies.Unserved) + " of mirrored calls failed", Advice: "No caller sees those. Find out why before it serves any.",
		})
	}
	return all
}

// unserved returns a trouble for each bad end that too many calls came to.
func unserved(fn control.FunctionStatus, calls Traffic, remedy string) (all []Trouble) {
	add := func(kind string, n uint64, from float64, what, advice string) {
		if reaches(n, calls.Calls, from) {
			what = fmt.Sprintf("%s of calls %s", percent(float64(n)/float64(calls.Calls)), what)
			all = append(all, Trouble{Kind: kind, Failing: isFailure(kind, calls), Calls: n, What: what, Advice: advice})
		}
	}
	code := ""
	if calls.Code != "" {
		code = " (" + calls.Code + ")"
	}
	stopFault := "-abort-percent 0"
	if slices.ContainsFunc(fn.Overrides, func(o control.Override) bool { return o.Kind == control.KindFault }) {
		stopFault = "-clear"
	}
	add("hanging", calls.Hanging, tooMany, "hang: they have had nothing for far longer than usual", remedy)
	add("failed", calls.Failed, tooMany, "failed"+code, remedy)
	add("throttled", calls.Throttled, tooManyLost, "were answered 429", "See which of its limits they meet.")
	add("not_found", calls.NotFound, nearlyAll, "were answered 404", "See whether its paths have changed.")
	add("hasty", calls.Hasty, tooManyLost, "were given up sooner than their routes may take, as long polls are", "")
	add("abandoned", calls.Abandoned, tooManyLost, "were given up by their callers, unanswered", strings.TrimSpace("It may be hanging. "+remedy))
	add("no_room", calls.NoRoom, tooMany, "were turned away for lack of room", "See why calls pile up, or raise limits.calls or limits.waiting.")
	add("injected", calls.Injected, tooMany, "were aborted by an injected fault", fmt.Sprintf("To stop it, run `gateway fault %s %s`.", fn.Name, stopFault))
	add("refused", calls.Refused, tooMany, "were refused by the gateway"+code, "`gateway explain URL` says why a call is refused.")
	return all
}

// isFailure tells what callers suffer from what they may have brought on themselves.
func isFailure(kind string, calls Traffic) bool {
	switch kind {
	case "refused":
		return calls.Code != chain.CodeNotFound && calls.Code != chain.CodeBadRequest
	case "throttled":
		return reaches(calls.Throttled, calls.Calls, most)
	case "hasty":
		return reaches(calls.Hasty, calls.Calls, nearlyAll) && calls.Seconds > 5
	}
	return kind != "not_found"
}

// remedy says how to take calls away from a revision, if another could serve them.
func (s *Status) remedy(fn control.FunctionStatus, tag string) string {
	if r := fn.Rollout; r != nil && underWay(r.Phase) && r.Canary == tag && len(r.Rivals) == 0 {
		return fmt.Sprintf("Its rollout is judging it. To stop now, run `gateway rollout abort %s`.", fn.Name)
	}
	if r := fn.Rollout; r != nil && r.Plan.OneWay && r.Phase == control.Promoted && r.Canary == tag {
		return "Its rollout was one-way, so deploy a fix."
	}
	if r := fn.Rollout; r != nil && r.Watch != "" && r.Phase == control.Promoted && r.Alarm == "" {
		switch tag {
		case r.Canary:
			return fmt.Sprintf("Its watch is judging it. To go back now, run `gateway promote %s %s`.", fn.Name, r.Baseline)
		case r.Baseline:
			return fmt.Sprintf("The watch on %s is trying it as the way back, so leave it deployed.", r.Canary)
		}
	}
	untried := ""
	for _, r := range fn.Revisions {
		calls := s.Traffic[fn.Name][r.Tag]
		sound := !r.Withdrawn && !r.Unready && (!r.Candidate || r.Share > 0) && max(calls.Unserved, calls.ErrorRate) < tooManyLost
		switch {
		case r.Tag == tag, !sound:
		case calls.Calls > 0 && (r.Share > 0 || time.Since(r.LastServed) < 10*time.Second):
			return fmt.Sprintf("To keep calls from it, run `gateway withdraw %s %s`.", fn.Name, tag)
		default:
			untried = r.Tag
		}
	}
	if untried != "" {
		return fmt.Sprintf("Nothing shows that %s is any better, so first try a failing path under /release/%s/%[1]s. If it is, run `gateway withdraw %[2]s %[3]s`.", untried, fn.Name, tag)
	}
	return "No sound revision can take its calls, so look at its logs."
}

func reaches(n, of uint64, fraction float64) bool { return n > 0 && float64(n) >= fraction*float64(of) }

func percent(fraction float64) string { return fmt.Sprintf("%.3g%%", 100*fraction) }
