package routing

import (
	"fmt"
	"iter"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/fnmesh/fnmesh/internal/wire/chain"
	"github.com/fnmesh/fnmesh/routing/internal/steer"
	"github.com/fnmesh/fnmesh/routing/internal/tagof"
)

// A held is a reference that some callers' calls stay within.
type held struct {
	ref    string
	side   bool
	to     *destination // nil if all that it includes is withdrawn
	inside map[*instance]bool
}

// usesOf yields each revision that uses another function.
func usesOf(cfg *Config) iter.Seq2[steer.Caller, map[string]string] {
	return func(yield func(steer.Caller, map[string]string) bool) {
		for name, f := range cfg.Functions {
			for i := range f.Revisions {
				r := &f.Revisions[i]
				if len(r.Uses) > 0 && !yield(steer.Caller{Function: name, Tag: tagof.Revision(*r)}, r.Uses) {
					return
				}
			}
		}
	}
}

func (f *function) compileHeld(spec steer.Function) {
	for tag, side := range spec.Sides {
		if in := f.instances[tag]; in != nil {
			for _, name := range sortedKeys(side) {
				if in.Uses[name] == "" {
					in.side = chain.AddPin(in.side, name, side[name], true)
				}
			}
		}
	}
	shared := map[steer.Hold]*held{}
	for _, hold := range spec.Held {
		if f.held == nil {
			f.held = make(map[steer.Caller]*held, len(spec.Held))
		}
		kind := steer.Hold{Ref: hold.Ref, Side: hold.Side}
		if shared[kind] == nil {
			shared[kind] = f.holdWithin(hold.Ref, hold.Side)
			f.wantsKeys = f.wantsKeys || shared[kind].to.splits()
		}
		f.held[hold.Caller] = shared[kind]
	}
}

func (f *function) holdWithin(ref string, side bool) *held {
	h := &held{ref: ref, side: side, inside: map[*instance]bool{}}
	to, err := f.resolveOrPass(ref)
	h.to = to
	for _, r := range f.set.All() {
		in := f.instances[r.Tag]
		if !f.set.Includes(ref, r.Tag) && !h.to.reaches(in) {
			continue
		}
		h.inside[in] = true
		if h.to == nil && !r.Withdrawn { // a candidate, and nothing else could serve these callers
			h.to = &in.self
		}
	}
	if h.to == nil && err != nil {
		h.to = &destination{lost: ref}
	}
	return h
}

// used returns the references that other revisions say they use.
func (f *function) used() (refs []string) {
	for _, h := range f.held {
		if !h.side {
			refs = append(refs, h.ref)
		}
		if !h.side && h.to != nil && h.to.instance != nil && h.to.instance.Candidate {
			refs = append(refs, h.to.instance.Tag)
		}
	}
	return refs
}

// holds reports whether some revision of a caller is held within a reference.
func (f *function) holds(caller string) bool {
	for held := range f.held {
		if held.Function == caller {
			return true
		}
	}
	return false
}

// keepWithin moves a call that would leave what its calling revision uses. One that stays
// inside keeps what its rules and rollouts gave it.
func (d *decision) keepWithin(in *request) *Error {
	f, key := d.function, in.chain.Key
	h := f.held[steer.Caller{Function: in.chain.From, Tag: in.chain.Revision}]
	if h == nil || d.reason == ByAddress && d.version() != "" && (!h.side || !f.set.Includes(d.at.ref, h.ref)) {
		return nil
	}
	if d.fallback != nil && (d.fallback.to == nil || d.fallback.to.lost != "" || !h.inside[d.fallback.to.pick(key)]) {
		d.fallback = nil
	}
	if h.inside[d.instance] {
		// Unless it could have had either side, it is no sample of them.
		if s := f.steering(d.steer); s != nil && slices.ContainsFunc(s.Arms, func(arm steer.Arm) bool { return !h.inside[f.instances[arm.Ref]] }) {
			d.steer, d.turn, d.shadow = 0, 0, nil
		}
		return nil
	}
	switch {
	case h.to == nil:
		return newError(http.StatusGone, chain.CodeWithdrawn, "%.130q of %s, which its caller uses, is withdrawn", h.ref, f.name)
	case h.to.lost != "":
		return unavailable("%s has no revision %.130q, which its caller uses", f.name, h.ref)
	}
	d.baseline, d.steer, d.turn, d.shadow = d.instance, 0, 0, nil
	d.to, d.instance, d.reason, d.ref, d.origin = h.to, h.to.pick(key), ByUses, h.ref, ""
	if s := f.steers.within; s != nil {
		d.noteWithin(s, key)
		d.lookAgain(in, s)
	}
	return nil
}

// version returns the tag or range in the call's address, or "" if it has none, or a keyword or an
// alias.
func (d *decision) version() string {
	if d.at.pinned == nil {
		return ""
	}
	_, alias := d.at.function.set.Aliases()[d.at.ref]
	if alias || slices.Contains([]string{"latest", "stable", "dev", "newest"}, d.at.ref) {
		return ""
	}
	return d.at.ref
}

// leavesOpen reports whether an address takes part in a rollout of the general calls, because it
// leads to one side and would as well take the other. Unless the rollout is automatic, only the
// ranges of callers in the mesh do.
func (d *decision) leavesOpen(in *request, s *steering) bool {
	f, to := d.function, d.to
	if d.reason != ByAddress || s.ID == 0 || d.namesTag() || to == nil || to.instance == nil || !s.Automatic && (in.entrance() == publicEntrance || d.version() == "") {
		return false
	}
	if d.at.ref == "dev" || d.at.ref == "newest" { // which ask for what is new
		return false
	}
	return slices.ContainsFunc(s.Arms, func(arm steer.Arm) bool { return arm.Ref == to.instance.Tag }) &&
		!slices.ContainsFunc(s.Arms, func(arm steer.Arm) bool { return !f.set.Includes(d.at.ref, arm.Ref) })
}

// steering returns the function's steer with this ID, or nil.
func (f *function) steering(id uint64) *steering {
	for _, s := range [...]*steering{f.steers.general, f.steers.within} {
		if s != nil && id != 0 && s.ID == id {
			return s
		}
	}
	return nil
}

// joinSide pins a chain to the side of a past release that one of its revisions was on.
func (in *request) joinSide(member *instance) {
	if member == nil || member.side == "" || strings.HasPrefix(in.chain.Pins, member.side) {
		return
	}
	// Of two pins for one function, the first counts.
	if pins := strings.TrimSuffix(member.side+"/"+in.chain.Pins, "/"); chain.ArePins(pins) {
		in.chain.Pins = pins
	}
}

// unusable warns of each reference that one of f's revisions uses, and that names nothing.
func (t *Table) unusable(f *function) (warnings []*Problem) {
	for _, r := range f.set.All() {
		for _, name := range sortedKeys(r.Uses) {
			callee := t.functions[name]
			switch {
			case r.Withdrawn || t.pending:
			case callee == nil:
				warnings = append(warnings, &Problem{r.Origin, fmt.Sprintf("function %s: revision %s uses %s, and there is no such function", f.name, r.Tag, name)})
			default:
				if h := callee.held[steer.Caller{Function: f.name, Tag: r.Tag}]; h != nil && (h.to == nil || h.to.lost != "") {
					warnings = append(warnings, &Problem{r.Origin, fmt.Sprintf("function %s: revision %s uses %q of %s, where no revision can serve", f.name, r.Tag, h.ref, name)})
				}
			}
		}
	}
	return warnings
}

// baggageSigns tell whether a function's callers, and its own calls, keep their chains.
type baggageSigns struct {
	passes  atomic.Bool  // it has made a call in a chain
	dropped atomic.Int64 // when it last had one by the mesh that was in none, in Unix seconds
}

func (c *call) noteBaggage() {
	in, f := &c.in, c.decision.function
	switch {
	case in.public:
	case in.chain.Depth == 0:
		f.load.baggage.dropped.Store(c.tries.Start.Unix())
	default:
		if caller := in.table.functions[in.chain.From]; caller != nil && !caller.load.baggage.passes.Load() {
			caller.load.baggage.passes.Store(true)
		}
	}
}

func unixTime(seconds int64) (at time.Time) {
	if seconds != 0 {
		at = time.Unix(seconds, 0)
	}
	return at
}
