package account

import (
	"math"
	"math/bits"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cespare/xxhash/v2"
)

// A call hangs once it has had nothing for this long, and for half as long again as its route may take.
const leastHang = 8 * time.Second

// Waits remembers how long each route of a function may take, so that a long poll does not pass
// for a hang. The zero value is ready to use, and safe for concurrent use.
type Waits struct {
	mu     sync.Mutex
	routes *[128]histogram // by hash; nil until a call has been answered
}

// A histogram counts a route's last few hundred waits: those under leastWait, under twice that, and so on.
type histogram [16]uint8

const leastWait = time.Second / 16

func (w *Waits) note(route string, waited time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.routes == nil {
		w.routes = new([128]histogram)
	}
	h := &w.routes[xxhash.Sum64String(route)%uint64(len(w.routes))]
	bucket := &h[min(bits.Len64(uint64(waited/leastWait)), len(h)-1)]
	if *bucket++; *bucket == math.MaxUint8 {
		for i := range h {
			h[i] /= 2
		}
	}
}

// of returns a time within which 19 in 20 of a route's calls have been answered, or 0 if none has.
// It also reports whether any of the function's have.
func (w *Waits) of(route string) (usual time.Duration, answers bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.routes == nil {
		return 0, false
	}
	h, all := &w.routes[xxhash.Sum64String(route)%uint64(len(w.routes))], 0
	for _, n := range h {
		all += int(n)
	}
	for i, slower := len(h)-1, 0; all > 0; i-- {
		if slower += int(h[i]); 20*slower > all {
			return leastWait << i, true
		}
	}
	return 0, true
}

// A watch tells whether one call hangs.
type watch struct {
	waits   *Waits
	hanging *atomic.Int64 // its revision's count
	counted bool
	// heard is the clock's reading at the last bytes, and silence the longest wait for any.
	heard, silence time.Duration
}

// Watch has a timed call count in hanging for as long as it hangs.
func (t *Tracker) Watch(waits *Waits, hanging *atomic.Int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.watch.set(false)
	t.watch.waits, t.watch.hanging = waits, hanging
}

func (w *watch) set(hangs bool) {
	switch {
	case hangs == w.counted:
	case hangs:
		w.hanging.Add(1)
	default:
		w.hanging.Add(-1)
	}
	w.counted = hangs
}

func (w *watch) hear(at time.Duration) {
	w.heard, w.silence = at, max(w.silence, at-w.heard)
	w.set(false)
}

func (t *Tracker) checkHang() {
	if w := &t.watch; w.waits != nil && !t.streaming() {
		usual, _ := w.waits.of(t.account.Subject.Route)
		// A stream may be meant to rest until there is news.
		w.set(t.clock.read()-w.heard >= max(leastHang, usual*3/2) && (usual > 0 || !t.account.Stream))
	}
}

func (t *Tracker) endWatch() {
	w, a := &t.watch, &t.account
	w.hear(t.clock.read())
	switch t.call.Outcome { //nolint:exhaustive // the others say nothing of the route
	case Succeeded:
		w.waits.note(a.Subject.Route, w.silence)
	case Abandoned:
		usual, answers := w.waits.of(a.Subject.Route)
		// While others are answered, a route that never has been may be a poll with no news.
		if a.Hasty = w.silence < usual || usual == 0 && (answers || a.Stream); a.Hasty && usual == 0 {
			w.waits.note(a.Subject.Route, w.silence)
		}
	}
}
