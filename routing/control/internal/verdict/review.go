package verdict

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// review ends the inquests that have nothing more to find.
func (t *Trial) review(now time.Time) {
	for _, q := range slices.Clone(t.inquests) {
		switch {
		case t.won(q) && t.alone(q):
			t.unsettled = "one client alone is harmed, which decides nothing: " + t.describe(q.slice, q.harm)
			t.close(q, q.calls[canary].mean())
			t.excuse(q, now, true)
		case now.Sub(q.from) < shortestSkip:
		case t.cleared(q):
			draws := q.draws()
			if q.turns.tally[canary].n > 0 && draws[canary].sum+draws[baseline].sum == 0 {
				q.monitor().elusive++
			}
			t.close(q, min(q.calls[canary].mean(), 2*max(q.calls[baseline].mean(), q.turns.mean(baseline))))
			t.excuse(q, now, false)
			t.postpone(q, now)
		}
	}
}

// dormant reports whether an inquest has seen no harm for so long that it holds nothing up.
func (t *Trial) dormant(q *inquest, now time.Time) bool {
	return now.Sub(cmp.Or(q.harmed[1], q.from)) >= t.criteria.lapse()
}

// cleared reports whether the canary has had the chance to bear a suspicion out, and has
// not. That is no proof, but a run may open another inquest.
func (t *Trial) cleared(q *inquest) bool {
	enough, calls := max(5, 4/max(q.suspected-q.expected, 0.02)), q.calls[canary]
	if !q.persists && len(q.redrawn) == 0 && calls.calls >= 2*enough && calls.mean()-q.expected < t.material(q) {
		return true
	}
	if q.calls[baseline].harmed >= 3 && q.calls[baseline].mean() >= max(q.suspected, calls.mean(), 0.9) && len(q.redrawn) == 0 {
		return true
	}
	draws := q.draws()
	if len(q.redrawn) > 0 && !t.criteria.OneWay { // those who suffer are the question
		draws = q.turns.tally
	}
	if float64(min(draws[canary].n, 2*draws[baseline].n)) < enough && (draws[baseline].sum < 3 || draws[canary].n < 3) {
		return false
	}
	m := draws.centre()
	noise := math.Sqrt(m * (1 - m) * (1/float64(draws[canary].n) + 1/float64(draws[baseline].n)))
	full := len(q.witnesses) >= maxWitnesses && len(q.redrawn) == 0 && (q.lasted() || q.harmed[1].IsZero())
	return full || draws.excess() < max(noise, t.criteria.Tolerance/2)
}

func (t *Trial) close(q *inquest, shared float64) {
	m := q.monitor()
	if m.lasting {
		shared = max(shared, m.shared)
	}
	m.inquest, m.settled, m.runs, m.shared, m.lately = nil, true, [2]run{}, shared, shared
	t.kinds[q.slice.Kind].inquests--
	t.witnesses -= len(q.witnesses)
	t.inquests = slices.DeleteFunc(t.inquests, func(other *inquest) bool { return other == q })
}

// postpone sets when a watch is to look again at a harm that the baseline has shared, since
// the baseline may recover alone. Each wait is twice the last.
func (t *Trial) postpone(q *inquest, now time.Time) {
	m := q.monitor()
	if !t.criteria.Watch || m.shared <= q.expected {
		return
	}
	if 2*float64(q.refused) > q.calls[baseline].harmed { // it lacks what these calls need, and always will
		m.shared, m.sharedUntil, m.lasting = min(2*m.shared, 1), now, true
		return
	}
	m.wait = max(2*m.wait, 4*t.skip())
	if q.slice == t.whole {
		m.wait = min(m.wait, max(t.criteria.lapse(), 4*t.skip()))
	}
	m.sharedUntil, m.stranded = now.Add(m.wait), 2*float64(q.unreachable) > q.calls[baseline].calls
	if q.harm <= hang && q.calls[baseline].harmed >= 3 && !m.stranded {
		t.noteShared(q, now)
	}
}

// A spell is a time in which second looks have found both revisions failing.
type spell struct {
	from, to time.Time
	what     string
}

// noteShared extends the spell by an inquest, or begins another after a gap.
func (t *Trial) noteShared(q *inquest, now time.Time) {
	s := &t.shared
	if q.harmed[0].Sub(s.to) >= t.criteria.lapse() {
		s.from = cmp.Or(q.harmed[0], now)
	}
	s.to, s.what = now, t.contrast(q.slice, q.harm, q.calls[canary], q.calls[baseline])
}

// excuse takes the users whom the baseline harms too, or else all who were drawn again,
// out of the tests of the whole function. Those then begin afresh.
func (t *Trial) excuse(q *inquest, now time.Time, all bool) {
	before := len(t.excused)
	for _, user := range q.redrawn {
		if (all || q.witnesses[user].harms[baseline] > 0) && len(t.excused) < maxWitnesses && q.slice == t.whole {
			t.excused[user] = 0
		}
	}
	if len(t.excused) > before {
		clear(t.users)
		t.census, t.suspicion = [2]census{}, nil
		t.restart(now)
	}
}

// isExcused also ends the excuse of a user who has had a long run of good calls.
func (t *Trial) isExcused(c *Call) bool {
	run, excused := t.excused[c.User]
	switch {
	case !excused || c.Outer || !c.Result.over():
	case c.Result > Redirected:
		t.excused[c.User] = 0
	case run < few:
		t.excused[c.User]++
	default:
		delete(t.excused, c.User)
	}
	return excused
}
