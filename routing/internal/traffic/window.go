package traffic

import (
	"context"
	"slices"
	"time"

	"github.com/fnmesh/fnmesh/routing"
)

// Counters are read each second. Of the readings that are older than a few, one in so many is kept.
const (
	window, readEvery = time.Minute, time.Second
	thinned           = 5
)

// A past is the readings that were taken of some counters, one at each of the meter's ticks. Those
// from before the counters were made are zero.
type past[T any] []T

// add takes a reading, after dropping some of those at so many earlier ticks.
func (p *past[T]) add(now T, ticks int, dropped []int) {
	*p = p.padded(ticks)
	for _, i := range slices.Backward(dropped) {
		*p = slices.Delete(*p, i, i+1)
	}
	*p = append(*p, now)
}

func (p past[T]) padded(ticks int) past[T] {
	if len(p) == ticks {
		return p
	}
	return append(make(past[T], ticks-len(p), ticks+1), p...)
}

// begin opens the window, at the first call.
func (m *Meter) begin() {
	m.began.Do(func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.ticks = append(m.ticks, time.Now())
	})
}

// Run moves the window of [Meter.Recent] along, and drops the counters of
// revisions that have left the table, until ctx ends. Callers and batches count
// only once it has started.
func (m *Meter) Run(ctx context.Context, table func() *routing.Table) {
	m.table.Store(&table)
	ticker := time.NewTicker(readEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case now := <-ticker.C:
			m.advance(now, table())
		}
	}
}

func (m *Meter) advance(now time.Time, table *routing.Table) {
	m.forget(table)
	m.mu.Lock()
	defer m.mu.Unlock()
	ticks := len(m.ticks)
	if ticks == 0 {
		return
	}
	var dropped []int
	for i, at := range m.ticks {
		if now.Sub(at) >= window || i > 0 && i == ticks-thinned && at.Sub(m.ticks[i-1]) < thinned*readEvery-readEvery/2 {
			dropped = append(dropped, i)
		}
	}
	m.ticks.add(now, ticks, dropped)
	for _, s := range m.all {
		s.past.add(s.read(), ticks, dropped)
	}
	m.links.advance(ticks, dropped, table)
}
