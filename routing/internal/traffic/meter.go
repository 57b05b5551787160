// Package traffic counts a router's calls, for Prometheus and for the status
// page.
//
// Both read the same counters. Recording a call takes a lock-free lookup, another
// if a function made it, and a few atomic additions. It allocates nothing; labels
// are only put together when somebody scrapes.
package traffic

import (
	"iter"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fnmesh/fnmesh/internal/wire/chain"
	"github.com/fnmesh/fnmesh/routing"
	"github.com/fnmesh/fnmesh/routing/internal/account"
)

const ms = time.Millisecond

var (
	outcomes = [...]routing.Outcome{routing.Succeeded, routing.Failed, routing.Injected, routing.Abandoned, routing.Refused, routing.Queued}
	classes  = [...]string{"other", "1xx", "2xx", "3xx", "4xx", "5xx"}
	// bounds are the upper ends of the latency buckets. One more has no end.
	bounds = [...]time.Duration{
		ms, 2500 * time.Microsecond, 5 * ms, 10 * ms, 25 * ms, 50 * ms, 100 * ms, 250 * ms, 500 * ms,
		time.Second, 2500 * ms, 5 * time.Second, 10 * time.Second, 30 * time.Second, time.Minute,
	}
)

// A Meter counts calls by function and revision. The zero Meter is ready to
// use, and safe for concurrent use.
type Meter struct {
	series sync.Map // of ID to *series
	links  links
	table  atomic.Pointer[func() *routing.Table] // from Run

	began sync.Once
	mu    sync.Mutex      // guards ticks, and the past of each series and link
	ticks past[time.Time] // when the window began, and each reading since
}

// An ID names a revision. Its fields are empty as far as a call that was
// refused had not reached one.
type ID struct{ Function, Revision string }

// A series is the counters of one ID.
type series struct {
	calls           [len(outcomes)][len(classes)]atomic.Uint64
	tries, mirrored [len(outcomes)]atomic.Uint64
	buckets         [len(bounds) + 1]atomic.Uint64
	microseconds    atomic.Uint64
	errors, limited labelled // by the router's code, and by the limit's key

	// These serve only the window. Untried calls were reported with no try.
	real, copies, untried counter
	direct                atomic.Uint64
	past                  past[reading]
}

// labelled is a counter for each of a fixed list of words.
type labelled struct{ counters sync.Map }

func (l *labelled) add(label string, n uint64) {
	if label == "" {
		return
	}
	c, ok := l.counters.Load(label)
	if !ok {
		c, _ = l.counters.LoadOrStore(label, new(atomic.Uint64))
	}
	c.(*atomic.Uint64).Add(n)
}

func (l *labelled) all(yield func(string, uint64) bool) {
	l.counters.Range(func(label, c any) bool { return yield(label.(string), c.(*atomic.Uint64).Load()) })
}

// Observe counts a record. Give it to [routing.WithObserver].
func (m *Meter) Observe(r routing.Record) { m.add(&r, 1, true) }

// ObserveBatch counts each of another router's records so many times. It skips
// those that name a function or revision which the table of [Meter.Run] lacks.
func (m *Meter) ObserveBatch(batch iter.Seq2[routing.Record, uint64]) {
	table := m.table.Load()
	if table == nil {
		return
	}
	for r, n := range batch {
		if !chain.IsCode(r.Code) {
			r.Code = ""
		}
		if !account.IsLimit(r.Limit) {
			r.Limit = ""
		}
		if (ID{r.Function, r.Revision}).in((*table)()) {
			m.add(&r, n, r.Duration > 0)
			if r.Call {
				m.seriesOf(ID{r.Function, r.Revision}).direct.Add(n)
			}
		}
	}
}

func (m *Meter) add(r *routing.Record, n uint64, timed bool) {
	outcome := slices.Index(outcomes[:], r.Outcome)
	if outcome < 0 {
		return
	}
	switch s := m.seriesOf(ID{r.Function, r.Revision}); {
	case r.Mirrored:
		if r.Call {
			s.mirrored[outcome].Add(n)
			s.copies[fateOf(r)].Add(n)
		}
	case r.Call:
		s.addCall(outcome, r, n)
		if timed {
			s.addTime(r.Duration, n)
		}
		if r.From != "" {
			m.addLink(r, n)
		}
	default:
		s.tries[outcome].Add(n)
	}
}

func (m *Meter) seriesOf(id ID) *series {
	s, ok := m.series.Load(id)
	if !ok {
		m.begin()
		s, _ = m.series.LoadOrStore(id, new(series))
	}
	return s.(*series)
}

func (s *series) addCall(outcome int, r *routing.Record, n uint64) {
	class := r.Status / 100
	if class < 0 || class >= len(classes) {
		class = 0
	}
	s.calls[outcome][class].Add(n)
	s.errors.add(r.Code, n)
	s.limited.add(r.Limit, n)

	fate := fateOf(r)
	if s.real[fate].Add(n); r.Attempts == 0 {
		s.untried[fate].Add(n)
	}
}

func (s *series) addTime(took time.Duration, n uint64) {
	bucket, _ := slices.BinarySearch(bounds[:], took)
	s.buckets[bucket].Add(n)
	s.microseconds.Add(n * uint64(took.Microseconds()))
}

// all iterates over the series.
func (m *Meter) all(yield func(ID, *series) bool) {
	m.series.Range(func(id, s any) bool { return yield(id.(ID), s.(*series)) })
}

// forget drops the series of what the table no longer has.
func (m *Meter) forget(table *routing.Table) {
	for id := range m.all {
		if !id.in(table) {
			m.series.Delete(id)
		}
	}
}

func (id ID) in(table *routing.Table) bool {
	set := table.Revisions(id.Function)
	if set == nil || id.Revision == "" {
		return set != nil || id.Function == ""
	}
	_, ok := set.Lookup(id.Revision)
	return ok
}
