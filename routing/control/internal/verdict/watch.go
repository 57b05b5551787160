package verdict

import (
	"cmp"
	"time"
)

// watch gives the verdict on a canary that has been promoted. It is Good while nothing
// is suspected.
func (t *Trial) watch(v *Verdict, now time.Time) {
	// A flawless canary passes a step with about so many users.
	v.Unproven = float64(v.Canary.Users) < 4.5/t.criteria.Tolerance
	for _, q := range t.inquests {
		// With no before, only a failure is surely one.
		known := q.harm <= hang || q.slice.norm.calls > 0
		oneUser := len(q.monitor().victims) == 1 && v.Canary.Users > manyOthers
		if q.persists && q.calls[canary].harmed >= 5 && q.lasted() && known && !oneUser && !t.dormant(q, now) {
			v.Alarm = cmp.Or(v.Alarm, t.describe(q.slice, q.harm))
		}
	}
	lately := func(m *monitor) bool { return now.Sub(m.lastHarm) < t.criteria.lapse() }
	if s, h := t.worst(func(m *monitor) bool { return m.stranded && lately(m) }); s != nil {
		v.Worry = "the baseline cannot be reached: " + t.describe(s, h)
	} else if s, h := t.worst(func(m *monitor) bool { return m.elusive >= 3 && lately(m) }); s != nil {
		v.Worry = "harm stops whenever the baseline shares the load: " + t.describe(s, h)
	}
	if s := t.shared; s.to.Sub(s.from) >= t.criteria.Interval && now.Sub(s.to) < t.criteria.lapse() {
		v.Shared, v.SharedFor = s.what, s.to.Sub(s.from)
	}
	if v.Why = t.doubt(now); v.Why != "" {
		return
	}
	v.Finding, v.Why = Good, v.quiet()
}
