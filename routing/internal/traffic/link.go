package traffic

import (
	"strings"
	"sync"
	"sync/atomic"

	"github.com/fnmesh/fnmesh/routing"
)

// maxLinks bounds the links that are counted at once. One that has had no call
// for a whole window gives up its place.
const maxLinks = 10_000

// A Link is the way from a calling function to a revision.
type Link struct {
	From string
	ID
}

type links struct {
	byLink sync.Map // of Link to *link
	size   atomic.Int64
}

type link struct {
	calls counter
	past  past[tally]
}

// addLink counts a call by its caller. Anyone on the mesh can claim any name, so
// only those in the table are believed.
func (m *Meter) addLink(r *routing.Record, n uint64) {
	key := Link{r.From, ID{r.Function, r.Revision}}
	l, ok := m.links.byLink.Load(key)
	if !ok {
		table := m.table.Load()
		if table == nil || r.Function == "" || m.links.size.Load() >= maxLinks || (*table)().Revisions(r.From) == nil {
			return
		}
		key.From = strings.Clone(r.From) // it is part of a header
		if l, ok = m.links.byLink.LoadOrStore(key, new(link)); !ok {
			m.links.size.Add(1)
		}
	}
	l.(*link).calls[fateOf(r)].Add(n)
}

func (ls *links) all(yield func(Link, *link) bool) {
	ls.byLink.Range(func(key, l any) bool { return yield(key.(Link), l.(*link)) })
}

func (ls *links) advance(ticks int, dropped []int, table *routing.Table) {
	for key, l := range ls.all {
		now := l.calls.read()
		if l.past.add(now, ticks, dropped); now == l.past[0] || !key.in(table) || table.Revisions(key.From) == nil {
			ls.byLink.Delete(key)
			ls.size.Add(-1)
		}
	}
}
