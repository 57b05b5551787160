package verdict

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/fnmesh/fnmesh/routing/internal/account"
)

// An average is a plain mean at first, and then follows a drift.
type average struct {
	value float64
	n     int
}

func (a *average) add(x float64) {
	a.n = min(a.n+1, 128)
	a.value += (x - a.value) / float64(a.n)
}

// A norm is what the baseline does in a slice. It carries over from step to step, and on
// into the watch.
type norm struct {
	calls int
	rates [harms]rate
	// logWait is in seconds, and spread is the mean distance from it.
	logWait, spread average
	slowAfter       time.Duration // 0 until that is known
	bytes, onward   average
	// media is the most common, if any is. lead is by how much.
	media string
	lead  int
}

func (n *norm) count(h harm, harmed bool) {
	r := &n.rates[h]
	if r.add(harmed); r.calls > 1024 {
		*r = rate{r.calls / 2, r.harmed / 2}
	}
}

// learn takes a call of the baseline that went well.
func (n *norm) learn(c *Call, logWait, slowdown float64) {
	if n.logWait.n > 0 {
		n.spread.add(math.Abs(logWait - n.logWait.value))
	}
	n.logWait.add(logWait)
	if n.calls < few || n.calls%few == 0 {
		usual := time.Duration(math.Exp(n.logWait.value+2*n.spread.value) * float64(time.Second))
		n.slowAfter = 2*allowance(usual, slowdown) + 10*grace
	}
	if c.Result != Answered || c.Media == "" {
		return
	}
	n.bytes.add(math.Log2(float64(1 + c.Bytes)))
	switch {
	case c.Media == n.media:
		n.lead++
	case n.lead > 0:
		n.lead--
	default:
		n.media, n.lead = c.Media, 1
	}
}

// oddity says how an answer differs in kind from the usual one of its route, if it does.
func (n *norm) oddity(c *Call) string {
	const tiny, substantial = 64, 8 // bytes, and a power of 2 of them
	switch {
	case c.Result == Redirected:
		return c.Cause
	case c.Result == Empty:
		return "no body"
	case c.Media == "" || n.media == "":
	case c.Media != n.media && n.media == "HTML": // which an app gives for any path that it lacks
	case c.Media != n.media:
		return c.Media + " in place of " + n.media
	case c.Bytes <= tiny && n.bytes.value >= max(substantial, math.Log2(float64(1+c.Bytes))+3):
		return "next to no body"
	}
	return ""
}

// Norms sum up a baseline for the saved state: the whole function under "", and then each
// of its commonest routes.
type Norms map[string]map[string]float64

const maxSavedRoutes = 64

// The keys of a saved norm, besides those of the harms.
const callsKey, slowAfterKey, onwardKey, bytesKey, mediaKey = "calls", "slow_after", "onward_calls", "log2_bytes", "media "

// saveNorms returns what a watch needs after a restart.
func (s *slicing) saveNorms() Norms {
	var routes []*slice
	for _, one := range s.all {
		if one.Kind == account.ByRoute && one.norm.calls > 0 && !one.passing() {
			routes = append(routes, one)
		}
	}
	slices.SortFunc(routes, func(a, b *slice) int { return cmp.Or(b.norm.calls-a.norm.calls, cmp.Compare(a.Name, b.Name)) })
	norms := Norms{"": s.whole.norm.save()}
	for _, route := range routes[:min(len(routes), maxSavedRoutes)] {
		norms[route.Name] = route.norm.save()
	}
	return norms
}

func (n *norm) save() map[string]float64 {
	saved := map[string]float64{
		callsKey: n.rates[failure].calls, slowAfterKey: n.slowAfter.Seconds(), onwardKey: n.onward.value,
		bytesKey: n.bytes.value, mediaKey + n.media: float64(n.lead),
	}
	for h, r := range n.rates {
		saved[harm(h).charge().key] = r.mean()
	}
	for key, value := range saved {
		saved[key] = math.Round(value*1e4) / 1e4
	}
	maps.DeleteFunc(saved, func(_ string, value float64) bool { return value == 0 })
	return saved
}

func (s *slicing) restoreNorms(norms Norms) {
	for name, saved := range norms {
		if one := s.saved(name); one != nil {
			one.norm = restoreNorm(saved)
		}
	}
}

// FailingNoMoreThan returns n with no more failures or hangs in a route than the earlier norms
// have there, or in all if they lack it. It is for a baseline whose faults may be no habits.
func (n Norms) FailingNoMoreThan(earlier Norms) Norms {
	capped := Norms{}
	for name, saved := range n {
		most, known := earlier[name]
		if !known {
			most = earlier[""]
		}
		capped[name] = maps.Clone(saved)
		for _, h := range []harm{failure, hang} {
			if key := h.charge().key; saved[key] > most[key] {
				capped[name][key] = most[key]
			}
		}
	}
	return capped
}

// capFailures forgets the failures and hangs that the saved norms do not own to.
func (s *slicing) capFailures(norms Norms) {
	for name, saved := range norms {
		one := s.saved(name)
		for _, h := range []harm{failure, hang} {
			if most := saved[h.charge().key]; one != nil && one.norm.rates[h].mean() > most+leastRate {
				one.norm.rates[h].harmed = most * one.norm.rates[h].calls
				one.monitors[h].shared = 0
			}
		}
	}
}

// saved returns the slice that has this name among [Norms], or nil if there is no room for it.
func (s *slicing) saved(name string) *slice {
	if name == "" {
		return s.whole
	}
	return s.find(account.Slice{Kind: account.ByRoute, Name: name})
}

func restoreNorm(saved map[string]float64) (n norm) {
	calls := min(max(saved[callsKey], 0), 1024)
	n.calls = int(calls)
	n.onward, n.bytes = average{saved[onwardKey], n.calls}, average{saved[bytesKey], n.calls}
	n.slowAfter = time.Duration(saved[slowAfterKey] * float64(time.Second))
	for h := range n.rates {
		n.rates[h] = rate{calls, calls * min(max(saved[harm(h).charge().key], 0), 1)}
	}
	for key, lead := range saved {
		if media, ok := strings.CutPrefix(key, mediaKey); ok {
			n.media, n.lead = media, int(lead)
		}
	}
	return n
}
