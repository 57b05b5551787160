package answers

import (
	"bytes"
	"cmp"
	"slices"
)

// An original is the answer that a caller got, ready for copies to be compared with.
type original struct {
	Answer
	content []byte
	headers *place
	root    *place // made when a copy first differs
}

// differences are where a copy departs from the original. They hold keys, which may
// be users' own, so only [Names] can show them.
type differences struct {
	status         bool
	changed, added []difference
	// valueAgrees and valueDiffers say that one in the body does.
	valueAgrees, valueDiffers bool
}

// blind reports whether the body differs in all of its values. If it is the baseline's,
// it is noise as a whole.
func (d *differences) blind() bool { return d.valueDiffers && !d.valueAgrees }

type difference struct {
	at *place // nil for the whole body
	// cells is how many differ there.
	cells int
	// order says that only their order does, and sort that they are gone or of another sort.
	order, sort bool
}

// compare finds where a copy differs. If its status does, nothing else is looked at. It
// fails only if the original is too intricate.
func (o *original) compare(a Answer) (d differences, err error) {
	if d.status = a.Status != o.Status || a.grpcStatus() != o.grpcStatus(); d.status {
		return d, nil
	}
	d.walk(o.headers, a.headers())
	d.valueAgrees, d.valueDiffers = false, false
	content, unreadable := a.content()
	if unreadable == nil && bytes.Equal(content, o.content) {
		return d, nil
	}
	if o.root == nil {
		if o.root, err = outline(o.media(), o.content); err != nil {
			return d, err
		}
	}
	var root *place
	if unreadable == nil {
		root, _ = outline(o.media(), content)
	}
	d.walk(o.root, root)
	return d, nil
}

// walk compares two places. Below one that is of another sort, all would follow from that.
func (d *differences) walk(want, got *place) {
	leaf := want.leaf()
	switch {
	case got == nil:
		d.changed, d.valueDiffers = append(d.changed, difference{at: want, cells: max(1, len(want.cells)), sort: true}), true
		return
	case want.values != got.values:
		differing := unmatched(want.cells, got.cells)
		d.changed = append(d.changed, difference{at: want, cells: differing, sort: want.kinds != got.kinds})
		d.valueDiffers, d.valueAgrees = true, d.valueAgrees || leaf && differing < max(len(want.cells), len(got.cells))
		if want.kinds == got.kinds {
			d.walkUneven(want, got)
		}
		return
	case want.placed != got.placed:
		d.changed = append(d.changed, difference{at: want, cells: 1, order: true})
	}
	d.valueAgrees = d.valueAgrees || leaf
	for s, child := range want.children {
		d.walk(child, got.children[s])
	}
	if want.element {
		d.compareItems(want, got)
	}
	for s, child := range got.children {
		switch {
		case want.children[s] != nil:
		case s.element:
			d.changed = append(d.changed, difference{at: child, cells: 1})
		default:
			d.added = append(d.added, difference{at: child, cells: 1})
		}
	}
}

// walkUneven goes below a list whose length differs. There it finds only what does not
// follow from that: a field that is gone or of another sort, and values of the shorter
// list that the longer one lacks.
func (d *differences) walkUneven(want, got *place) {
	for s, child := range want.children {
		twin := got.children[s]
		if twin == nil {
			d.changed = append(d.changed, difference{at: child, cells: 1, sort: true})
			continue
		}
		surplus := max(len(child.cells)-len(twin.cells), len(twin.cells)-len(child.cells))
		if differing := unmatched(child.cells, twin.cells) - surplus; differing > 0 {
			d.changed = append(d.changed, difference{at: child, cells: differing, sort: child.kinds != twin.kinds})
		}
		d.walkUneven(child, twin)
	}
}

// unmatched counts the cells of the longer list that have no twin in the other.
func unmatched(a, b []cell) int {
	if len(a) < len(b) {
		a, b = b, a
	}
	twins := make(map[uint64]int, len(b))
	for _, c := range b {
		twins[c.hash]++
	}
	count := 0
	for _, c := range a {
		if twins[c.hash]--; twins[c.hash] < 0 {
			count++
		}
	}
	return count
}

// A column is a field of a list's items that has the same values in both answers.
type column struct {
	want, got *place
	distinct  int
}

// compareItems finds the fields whose values have moved from one item to another, which is
// more than a new order. It knows an item by the field that explains most.
func (d *differences) compareItems(want, got *place) {
	columns := columnsOf(want, got, nil)
	if len(columns) < 2 || !slices.ContainsFunc(columns, func(c column) bool { return c.want.placed != c.got.placed }) {
		return
	}
	for i, c := range columns {
		seen := make(map[uint64]bool, len(c.want.cells))
		for _, cell := range c.want.cells {
			seen[cell.hash] = true
		}
		columns[i].distinct = len(seen)
	}
	slices.SortFunc(columns, func(a, b column) int {
		return cmp.Or(b.distinct-a.distinct, cmp.Compare(a.want.key, b.want.key), cmp.Compare(a.want.values, b.want.values))
	})

	var fewest []column
	for i, key := range columns[:min(len(columns), 3)] {
		if key.distinct < columns[0].distinct {
			break
		}
		wantKeys, gotKeys := keysOf(key.want, len(want.cells)), keysOf(key.got, len(got.cells))
		moved := slices.DeleteFunc(slices.Clone(columns), func(c column) bool { return bound(c.want, wantKeys) == bound(c.got, gotKeys) })
		if i == 0 || len(moved) < len(fewest) {
			fewest = moved
		}
	}
	for _, c := range fewest {
		d.changed = slices.DeleteFunc(d.changed, func(found difference) bool { return found.at == c.want })
		d.changed = append(d.changed, difference{at: c.want, cells: 1})
	}
}

// columnsOf goes into objects, but not into further lists.
func columnsOf(want, got *place, columns []column) []column {
	for s, child := range want.children {
		if twin := got.children[s]; !s.element && twin != nil && twin.values == child.values {
			if child.leaf() {
				columns = append(columns, column{want: child, got: twin})
			}
			columns = columnsOf(child, twin, columns)
		}
	}
	return columns
}

func keysOf(p *place, items int) []uint64 {
	keys := make([]uint64, items)
	for _, c := range p.cells {
		keys[c.item] += c.hash
	}
	return keys
}

// bound sums up which value goes with which key.
func bound(p *place, keys []uint64) (sum uint64) {
	for _, c := range p.cells {
		sum += blend(keys[c.item], c.hash)
	}
	return sum
}
