package routing

import (
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/fnmesh/fnmesh/internal/wire/chain"
)

// A Release moves several functions together, so that a chain meets all of their old
// revisions or all of their new ones. Package control makes one for a rollout; files
// cannot hold it.
//
// The router at which a chain enters chooses its side, and pins each function's tag in
// the baggage. Every router obeys a pin, whether or not it knows of the release. The
// pin takes the place of the function's usual destination, and of any rule or lane that
// leads to the other side, but not of a reference in the address. A pinned call never
// falls back. A chain that arrives with no pins gets the old side.
type Release struct {
	// Old and New give each function's tag on the two sides. They name the same
	// functions, none of which is in another release.
	Old, New map[string]string
	// Percent is the share of sticky keys whose chains get the new side. Raising it
	// only adds keys. A chain also takes the side of its first revision, if an
	// address, lane or conditional rule chose that.
	Percent float64
	// Origin is that of the calls whose side was chosen by their key.
	Origin string
}

// A release is a compiled [Release].
type release struct {
	sides   [2]map[string]string // old, then new
	pins    [2][2]string         // by whether the side was picked by hand, then by side
	percent float64
	salt    uint64
	origin  string
}

func (c *compiler) compileReleases() {
	t, size := c.table, 0
	for _, spec := range c.cfg.Releases {
		names := sortedKeys(spec.New)
		at := c.at(spec.Origin, "release of "+strings.Join(names, ", "))
		checkPercent(at, "percent", spec.Percent)
		if !slices.Equal(names, sortedKeys(spec.Old)) || len(names) == 0 {
			at.fail("its two sides must name the same functions")
			continue
		}
		r := &release{percent: spec.Percent, salt: salt(strings.Join(names, "\x00"), "release"), origin: spec.Origin}
		for side, tags := range [...]map[string]string{spec.Old, spec.New} {
			r.sides[side] = make(map[string]string, len(tags))
			for _, name := range names {
				r.sides[side][name] = tags[name]
				r.pins[0][side] = chain.AddPin(r.pins[0][side], name, tags[name], false)
				r.pins[1][side] = chain.AddPin(r.pins[1][side], name, tags[name], true)
			}
			if !chain.ArePins(r.pins[1][side]) {
				at.fail("a name or tag is malformed, or they are too long")
			}
		}
		for _, name := range names {
			if t.releaseOf(name) != nil {
				at.fail("%s is in another release", name)
			}
		}
		if size += 1 + max(len(r.pins[1][0]), len(r.pins[1][1])); size > chain.MaxPins {
			at.fail("the names and tags of all releases are past the limit of %d bytes", chain.MaxPins)
		}
		t.releases = append(t.releases, r)
		t.wantsKeys = t.wantsKeys || 0 < r.percent && r.percent < 100
	}
}

func (t *Table) releaseOf(function string) *release {
	for _, r := range t.releases {
		if _, ok := r.sides[0][function]; ok {
			return r
		}
	}
	return nil
}

// sideOf returns the side that has a revision, or -1.
func (r *release) sideOf(in *instance) int {
	return slices.IndexFunc(r.sides[:], func(tags map[string]string) bool { return tags[in.function.name] == in.Tag })
}

// sideOfPins returns the side that a chain's other functions are on, or else the old
// one. Its entrance may know that this function has since left the release.
func (r *release) sideOfPins(pins string) int {
	for function, tag := range chain.Pins(pins) {
		if tag == r.sides[1][function] && tag != r.sides[0][function] {
			return 1
		}
	}
	return 0
}

// chooseSides gives a chain that enters here its pins.
func (q *inquiry) chooseSides(usual bool) {
	q.chain.Pins = ""
	for _, r := range q.table.releases {
		side, picked := 0, 0
		if own := r.sideOf(q.instance); own >= 0 && !usual {
			side, picked = own, 1
		} else if draw(q.chain.Key, r.salt)*100 < r.percent {
			side = 1
		}
		q.chain.Pins = chain.JoinPins(q.chain.Pins, r.pins[picked][side])
	}
}

// keepToSide gives the call the revision that its chain is pinned to, if any. linked
// says that another function's rule led here.
func (q *inquiry) keepToSide(linked bool) *Error {
	f := q.function
	usual := q.reason == ByDefault || q.reason == ByRule && q.decidingRule.covers(new(rule)) && !linked
	if q.chain.Depth == 0 {
		q.chooseSides(usual)
	}
	r := q.table.releaseOf(f.name)
	tag, picked := chain.Pin(q.chain.Pins, f.name)
	byKey := tag != "" && !picked
	if tag == "" && r != nil {
		tag = r.sides[r.sideOfPins(q.chain.Pins)][f.name]
	}
	if tag == "" {
		return nil
	}
	if q.fallback = nil; q.reason == ByAddress || !usual && (r == nil || r.sideOf(q.instance) < 0) {
		return nil
	}

	in := f.instances[tag]
	switch {
	case in == nil:
		return unavailable("%s has no revision on this chain's side of a release", f.name)
	case in.Withdrawn && !slices.Contains(f.draining, tag):
		return newError(http.StatusGone, chain.CodeWithdrawn, "the revision of %s on this chain's side of a release is withdrawn", f.name)
	}
	q.instance, q.to, q.reason, q.ref, q.origin = in, &in.self, ByRelease, tag, ""
	if byKey && r != nil {
		q.origin = r.origin
	}
	return nil
}

// explainPins adds the chain's pins to d, and the split behind a side that was drawn.
func (q *inquiry) explainPins(d *Decision) {
	if q.chain.Pins != "" {
		d.ChainPins = maps.Collect(chain.Pins(q.chain.Pins))
	}
	if r := q.table.releaseOf(d.Function); r != nil && q.reason == ByRelease && q.chain.Depth == 0 && 0 < r.percent && r.percent < 100 {
		clear(d.Shares)
		d.Shares[r.sides[0][d.Function]] += 1 - r.percent/100
		d.Shares[r.sides[1][d.Function]] += r.percent / 100
	}
}
