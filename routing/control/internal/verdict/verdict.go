package verdict

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fnmesh/fnmesh/routing/internal/plan"
	"github.com/fnmesh/fnmesh/routing/internal/steer"
)

// Criteria say what a [Trial] accepts. Shares and rates are fractions of 1.
type Criteria struct {
	// Share is the chance that a user is on the canary, and not on the baseline.
	Share float64
	// Risk bounds the chance of ever finding an equally good canary Worse.
	Risk float64
	// Tolerance is the excess of harmed users that must be ruled out for Good.
	Tolerance float64
	// MaxErrors is the error rate above which a canary is never Good.
	MaxErrors float64
	// Slowdown is the factor by which the canary may be slower.
	Slowdown float64
	// Interval is the least time of a step, from which other times follow.
	Interval time.Duration
	// Warmup is how long slowness goes unjudged after the canary's first call.
	Warmup time.Duration
	// Ignore lists the signals that are not judged.
	Ignore []string
	// Names are those of the baseline and the canary.
	Names [2]string

	// Patience, unless it is 0, is how long a step waits for evidence. Last says that a
	// promotion follows it, and Raised that its share is already above the plan's.
	Patience     time.Duration
	Last, Raised bool
	// OneWay says that no second look will be taken.
	OneWay bool
	// Automatic says that a policy started the rollout, and no command.
	Automatic bool
	// InRelease says that the function is one of several.
	InRelease bool
	// Watch says that the canary has been promoted. Before is what the Verdict that
	// promoted it said was Usual.
	Watch  bool
	Before Norms
}

// A Finding is what the evidence says of a canary, or of one signal.
type Finding string

// The findings. Only Worse is final.
const (
	Open    Finding = "open" // it has neither passed nor failed
	Good    Finding = "passed"
	Worse   Finding = "worse"
	Ignored Finding = "ignored" // of a signal
)

// A Verdict is a finding with its grounds.
type Verdict struct {
	Finding          Finding
	Why              string
	Canary, Baseline Summary
	Signals          []Signal
	// Routes has first those that fail, and then those that the canary has not served.
	Routes  []Route
	Callers []string
	// Unproven says that it is Good only for want of any sign of harm, and Starved that it
	// is Open only for want of a greater share.
	Unproven, Starved bool
	// Look is the second look that would settle it.
	Look steer.Look
	// Usual is set if the last step is Good.
	Usual Norms `json:"-"`
	// Alarm tells of lasting harm in a watch, whoever is to blame. Worry tells of harm that
	// no second look can settle.
	Alarm, Worry string
	// Shared tells of failures that the baseline has lately shared, for at least an interval.
	Shared    string
	SharedFor time.Duration

	unsettled string // a sign of harm that holds nothing up
}

// A Summary counts what one side has served.
type Summary struct {
	Users, Tries, Failures int
	// ErrorRate is the mean of the users' own error rates.
	ErrorRate float64
}

// Verdict says what the evidence shows so far. It may be called at any time and
// however often, without adding to the risk.
func (t *Trial) Verdict(now time.Time) Verdict {
	t.mu.Lock()
	defer t.mu.Unlock()
	if s := &t.silence; t.guilt == nil && !t.ignored[failed] && s.lasts(t.criteria.Interval, now) {
		t.guilt = &finding{test: failed, tally: tally{{1, 0}, {1, 1}}, why: fmt.Sprintf(
			"%s: the canary is down: 100%% of its %d tries in %s could not connect, while %d of the baseline's did",
			Errors, s.tries, brief(now.Sub(s.first)), s.baselineTries)}
	}
	if t.guilt == nil {
		t.outlive(now)
		t.review(now)
	}
	v := Verdict{Finding: Open, Canary: t.census[canary].summary(), Baseline: t.census[baseline].summary()}
	for _, name := range plan.Signals() {
		if !t.criteria.Watch && (name != Onward || t.whole.monitors[onwardFailure].canary.calls > 0) {
			v.Signals = append(v.Signals, t.signal(name))
		}
	}
	caveats := t.survey(&v)
	switch {
	case t.guilt != nil:
		v.Finding, v.Why = Worse, t.guilt.why
	case t.criteria.Watch:
		t.watch(&v, now)
	default:
		t.judge(&v, now)
	}
	if v.Finding == Good {
		v.Why += caveats
	}
	if v.Finding == Good && t.criteria.Last && !t.criteria.Watch {
		v.Usual = t.saveNorms()
	}
	v.Look = t.look(now)
	return v
}

// judge gives the verdict on a step whose canary is not convicted.
func (t *Trial) judge(v *Verdict, now time.Time) {
	why, lacksOnlyEvidence := t.hindrance(v, now)
	switch doubt := t.doubt(now); {
	case doubt != "" && (why == "" || lacksOnlyEvidence && !t.outage):
		v.Why = doubt
	case why == "":
		v.Finding, v.Why = Good, t.praise(v)
	default:
		if v.Why = why; lacksOnlyEvidence && doubt == "" {
			t.losePatience(v, now)
		}
	}
}

// Convicted reports whether a test has found the canary worse. It is much cheaper
// than a Verdict.
func (t *Trial) Convicted() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.guilt != nil
}

// hindrance says what keeps the canary from passing, if anything does, and whether
// patience may overcome it.
func (t *Trial) hindrance(v *Verdict, now time.Time) (why string, lacksOnlyEvidence bool) {
	var errors, lost [2]float64
	for s := range t.census {
		errors[s], lost[s], _ = t.census[s].lately()
		errors[s] = max(errors[s], t.first[failed].mean(side(s)))
	}
	failing := func(s side) bool {
		return !t.ignored[failed] && errors[s] > t.criteria.MaxErrors || !t.ignored[unanswered] && !t.ignored[failed] && lost[s] > 0.5
	}
	level := func(s side) string { return percent(max(errors[s], lost[s])) }
	overdue := t.overdue(now)
	stuck := func(s side) float64 { return float64(overdue[s]) / float64(max(1, overdue[s]+t.census[s].users)) }

	switch {
	case t.suspicion != nil && now.Before(t.from):
		return fmt.Sprintf("one incident does not convict, so the canary is judged afresh in %s: %s", brief(t.from.Sub(now)), t.suspicion.why), false
	case !t.ignored[unanswered] && stuck(canary)-stuck(baseline) > t.criteria.Tolerance:
		return fmt.Sprintf("%d calls to the canary are overdue and still waiting, against %d to the baseline", overdue[canary], overdue[baseline]), false
	case v.Canary.Users == 0:
		return "the canary has had no calls", true
	case failing(canary) && failing(baseline):
		return fmt.Sprintf("both revisions are failing (the canary %s, the baseline %s), so the canary is neither blamed nor passed", level(canary), level(baseline)), true
	case failing(canary):
		return fmt.Sprintf("the canary fails %s of its users, over the limit of %s, but is not yet shown to be worse", level(canary), percent(t.criteria.MaxErrors)), true
	case v.Baseline.Users == 0:
		return "the baseline has had no calls to compare with", true
	case t.first[rejected].mean(canary) == 1 && t.first[rejected].mean(baseline) == 1:
		return "both revisions reject every call, so their answers cannot be compared", false
	}

	var open []string
	lacking, steady := 0, true
	for _, signal := range v.Signals {
		if signal.Finding == Open {
			open, lacking = append(open, signal.Name), max(lacking, signal.Lacking)
			steady = steady && signal.Lacking > 0
		}
	}
	switch {
	case !t.warmed && now.Before(t.warm) && slices.Equal(open, []string{Latency}):
		return fmt.Sprintf("%s is open, and the canary has %s left to warm up", Latency, brief(t.warm.Sub(now))), false
	case len(open) > 0 && steady:
		return fmt.Sprintf("too little evidence on %s, wanting about %d more users on the canary: %s", strings.Join(open, ", "), lacking, v.rates()), true
	case len(open) > 0:
		return fmt.Sprintf("too little evidence on %s: %s", strings.Join(open, ", "), v.rates()), true
	case !t.ignored[failed] && t.silence.tries > 0:
		return "the canary's last try could not connect", false
	}
	return "", false
}
