package verdict

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/fnmesh/fnmesh/routing/internal/account"
)

// A finding of harm names its test, and the calls that show it.
type finding struct {
	test  test
	tally tally
	why   string
	// signal and harm stand in for those of a test, if an inquest found it.
	signal, harm string
}

func (t *Trial) finding(test test) finding {
	q, calls, detail := test.question(), t.calls[test], ""
	if cause := t.causes[test]; cause != "" {
		detail = "; the last: " + cause
	}
	if test.timed() && test < outerFailed && isHang(t.causes[test]) {
		q.charge = unanswered.question().charge
	}
	if test.timed() {
		g := t.gaugesOf(test)
		detail += fmt.Sprintf("; medians %s and %s, 99th percentiles %s and %s",
			brief(g[canary].percentile(50)), brief(g[baseline].percentile(50)),
			brief(g[canary].percentile(99)), brief(g[baseline].percentile(99)))
	}
	return finding{test: test, tally: calls, why: fmt.Sprintf("%s: %s: %s of its calls (%.0f of %d) %s, against %s of the baseline's (%.0f of %d)%s",
		q.signal, q.charge, percent(calls.mean(canary)), calls[canary].sum, calls[canary].n, t.harm(test),
		percent(calls.mean(baseline)), calls[baseline].sum, calls[baseline].n, detail)}
}

// StillWaiting begins the Cause of a call that is Waiting.
const StillWaiting = "still waiting after "

func isHang(cause string) bool {
	return strings.HasPrefix(cause, StillWaiting) || strings.HasPrefix(cause, "no answer")
}

func (t *Trial) gaugesOf(test test) *[2]gauge {
	if test >= outerFailed {
		return &t.gauges[1]
	}
	return &t.gauges[0]
}

// harm words what a test counts.
func (t *Trial) harm(test test) string {
	if !test.timed() {
		return test.question().harm
	}
	mark, outer := test.mark()
	g, harm := &t.gaugesOf(test)[baseline], "took too long"
	if g.ready() {
		harm = fmt.Sprintf("took over %s (%s on the baseline)", brief(g.limit(canary, mark, t.criteria.Slowdown)), brief(g.marks[mark]))
	}
	if outer {
		return "led to an outer call that " + harm
	}
	return harm
}

// praise words a pass.
func (t *Trial) praise(v *Verdict) string {
	for test := range tests {
		users := &t.first[test]
		m := users.centre()
		noise := math.Sqrt(m * (1 - m) * (1/float64(max(1, users[canary].n)) + 1/float64(max(1, users[baseline].n))))
		if !t.ignored[test] && users[canary].sum >= 3 && users.excess() > 3*noise {
			return fmt.Sprintf("the canary is worse, within the tolerance: %s of its users' calls %s, against the baseline's %s",
				percent(users.mean(canary)), t.harm(test), percent(users.mean(baseline)))
		}
	}
	return "the canary is no worse in any signal: " + v.rates()
}

func (v *Verdict) rates() string {
	return fmt.Sprintf("%s errors over %d users, against the baseline's %s over %d",
		percent(v.Canary.ErrorRate), v.Canary.Users, percent(v.Baseline.ErrorRate), v.Baseline.Users)
}

func percent(rate float64) string { return fmt.Sprintf("%.1f%%", 100*rate) }

// brief writes a duration to two or three digits.
func brief(d time.Duration) string {
	unit := 100 * time.Microsecond
	for d > 200*unit {
		unit *= 10
	}
	return d.Round(unit).String()
}

func (v *Verdict) quiet() string {
	calls := count(v.Canary.Tries, "call") + " by " + count(v.Canary.Users, "user")
	if v.unsettled != "" {
		return "the canary is not shown to be worse in " + calls
	}
	return "no sign of harm in " + calls
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}

// describe words a harm in a slice, as in "errors: POST /pay fails on v2: 6 of 6, against
// 0 of 114 on v1".
func (t *Trial) describe(s *slice, h harm) string {
	m := &s.monitors[h]
	calls := m.canary
	if q := m.inquest; q != nil && q.calls[canary].mean() > 2*calls.mean() { // it began late
		calls = q.calls[canary]
	}
	return t.contrast(s, h, calls, s.norm.rates[h])
}

// contrast is describe, with these counts for the canary and the baseline.
func (t *Trial) contrast(s *slice, h harm, calls, usual rate) string {
	subject := map[string]string{
		"": "a call", account.ByCaller: "a call from ", account.ByClient: "a call by the client ", account.ByAttribute: "a call with ",
	}[s.Kind] + s.Name
	m, does := &s.monitors[h], h.charge().does
	if h == delay && isHang(m.cause) {
		does = hang.charge().does
	}
	words := fmt.Sprintf("%s: %s %s on %s: %.0f of %.0f, against %.0f of %.0f on %s",
		h.charge().signal, subject, does, t.criteria.Names[canary], calls.harmed, calls.calls, usual.harmed, usual.calls, t.criteria.Names[baseline])
	if m.cause != "" {
		words += "; the last: " + m.cause
	}
	return words
}
