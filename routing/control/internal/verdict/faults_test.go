package verdict_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/fnmesh/fnmesh/internal/testkit/need"
	"github.com/fnmesh/fnmesh/routing/control/internal/verdict"
)

// The faults are those that two public sets describe: F1 to F22 of
// FudanSELab/train-ticket-fault-replicate, and the flags of open-telemetry/opentelemetry-demo.
// How each would look to a router is model-labelled from its description.

// A fault is a canary's habit on some calls. Its twin has the same habit on both sides,
// so that the release is not to blame.
type fault struct {
	name string
	// habit is nil if no call shows anything to a router.
	habit func(*visit)
}

// The routes of the shop, by their share of calls.
const browse, search, cart, book, cancel, voucher = 0, 1, 3, 6, 13, 19 // 23%, 13%, 7%, 4%, 2% and 1.6%

func on(route int, then func(*visit)) func(*visit) { return when(onRoute(route), then) }

func some(share float64, then func(*visit)) func(*visit) {
	return when(func(v *visit) bool { return v.chance(share) }, then)
}

func class(share float64, then func(*visit)) func(*visit) {
	return when(func(v *visit) bool { return v.class(share) }, then)
}

func every(period, lasting time.Duration, then func(*visit)) func(*visit) {
	return when(func(v *visit) bool { return v.now%period >= period-lasting }, then)
}

func ends(r verdict.Result) func(*visit) { return func(v *visit) { v.end(r) } }
func waits(d time.Duration) func(*visit) { return func(v *visit) { v.delay(d) } }
func hollow(v *visit)                    { v.Bytes, v.harmed = 20, true }
func calleeRefuses(v *visit)             { v.onwardFailed, v.harmed = 1, true }

// leaks slows a revision from its 40th minute, and then kills it now and then.
func leaks(v *visit) {
	if v.now > 40*time.Minute {
		slower(1 + float64(v.now-40*time.Minute)/float64(5*time.Minute))(v)
	}
	if v.now > 50*time.Minute {
		every(5*time.Minute, 30*time.Second, ends(verdict.Unreachable))(v)
	}
}

var faults = []fault{
	{"F1 events out of order leave a wrong status", nil},
	{"F2 a page shows answers out of order", nil},
	{"F3 the container is killed for its memory", every(3*time.Minute, 30*time.Second, ends(verdict.Unreachable))},
	{"F4 TLS on every hop slows a complex request", on(search, slower(5))},
	{"F5 a thread pool runs out under bursts", on(search, every(time.Minute, 15*time.Second, some(0.5, ends(verdict.Failed))))},
	{"F6 an SQL error is retried until a timeout", on(voucher, func(v *visit) { v.onward, v.onwardFailed = 20, 20; v.end(verdict.Failed) })},
	{"F7 a third party times out", on(book, some(0.15, ends(verdict.Failed)))},
	{"F8 a token is not passed on for one class of user", on(book, class(0.2, calleeRefuses))},
	{"F9 right-to-left text is laid out wrongly", nil},
	{"F10 the wrong API is called in a special case", on(book, some(0.1, calleeRefuses))},
	{"F11 two writes race", nil},
	{"F12 a locked station rejects cancellations", on(cancel, some(0.3, ends(verdict.Rejected)))},
	{"F13 a cancellation overtakes its payment", nil},
	{"F14 a price is wrong", nil},
	{"F15 a proxy refuses longer orders", on(book, some(0.3, ends(verdict.Rejected)))},
	{"F16 large uploads are refused", on(voucher, some(0.5, ends(verdict.Rejected)))},
	{"F17 a query outlasts its caller", on(voucher, ends(verdict.Left))},
	{"F18 an answer is null for some trains", on(cart, some(0.3, hollow))},
	{"F19 a price is formatted wrongly", nil},
	{"F20 services disagree about an enum", nil},
	{"F21 a label for screen readers is missing", nil},
	{"F22 a wrong column empties an answer", on(voucher, hollow)},

	{"adFailure", on(browse, fails(0.1))},
	{"adHighCpu", slower(3)},
	{"adManualGc", every(10*time.Second, time.Second, waits(time.Second))},
	{"cartFailure", on(cancel, fails(1))},
	{"emailMemoryLeak", leaks},
	{"failedReadinessProbe", ends(verdict.Unreachable)},
	{"imageSlowLoad", on(search, waits(5*time.Second))},
	{"intlShippingSlowdown", on(book, class(0.1, waits(5*time.Second)))},
	{"kafkaQueueProblems", nil},
	{"paymentFailure", on(book, fails(0.1))},
	{"paymentUnreachable", on(book, func(v *visit) { calleeRefuses(v); v.end(verdict.Failed) })},
	{"productCatalogFailure", on(browse, fails(0.1))},
	{"recommendationCacheFailure", on(search, some(0.5, leaks))},
}

// TestPublicFaults gives the figures of docs/verdict.md with -runs 20 -v. The shop has
// 2,000 users, 20 routes and 3 calls a second.
func TestPublicFaults(t *testing.T) {
	need.Time(t)
	assert.Len(t, faults, 35)
	var caught, falseAlarms [2]float64
	seen := 0
	for _, f := range faults {
		shop := scenario{name: f.name, perSecond: 3, errors: 0.001, users: 2000, routes: 20}
		bad, twin := shop, shop
		bad.canary, twin.both, twin.name = f.habit, f.habit, "twin of "+f.name
		var got [2][2]float64
		for i, rule := range []func(*world) ending{rollOut, flagger} {
			got[i] = [2]float64{simulate(bad, rule).withdrawn, simulate(twin, rule).withdrawn}
			caught[i], falseAlarms[i] = caught[i]+got[i][0]/100, falseAlarms[i]+got[i][1]/100
		}
		if f.habit != nil {
			seen++
		}
		t.Logf("%-52s caught %3.0f%%, twin %3.0f%%; Flagger's rule %3.0f%%, twin %3.0f%%", f.name, got[0][0], got[0][1], got[1][0], got[1][1])
	}
	t.Logf("%d can be seen; caught %.1f with %.1f false alarms; Flagger's rule %.1f with %.1f", seen, caught[0], falseAlarms[0], caught[1], falseAlarms[1])
	assert.GreaterOrEqual(t, caught[0], 0.8*float64(seen))
	assert.LessOrEqual(t, falseAlarms[0], 0.05*float64(len(faults)))
}
