package state

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/fnmesh/fnmesh/routing/internal/contracts"
	"github.com/fnmesh/fnmesh/routing/internal/plan"
)

// A rollout's first gate compares the contracts of its two revisions. Each controller
// does that for itself, and so also meets a canary that takes another's place.

// A Gate is that of one canary in one rollout.
type Gate struct {
	Function, Baseline, Canary string
	// Insisted says that there must be a contract, and that it may be at any usual path.
	Insisted bool
	rollout  int
}

func (in Inputs) gatesOf(function string, r Rollout) (gates []Gate) {
	for _, canary := range r.canaries() {
		gates = append(gates, Gate{function, r.Baseline, canary, in.insists(function, r), r.ID})
	}
	return gates
}

// A Ruling is what came of comparing two contracts.
type Ruling struct {
	Breaks, Sure bool // Sure that nothing breaks
	Words        string
	Err          error // why they could not be fetched
	// Missing says that the baseline has none that can be read. Silent adds that it had
	// announced none, so that it is asked again if it does.
	Missing, Silent bool
}

// A gateRecord is what is saved of a gate, so that every controller can tell of it.
type gateRecord struct {
	Words string `json:"words,omitempty"`
	Sure  bool   `json:"sure,omitempty"`
	// Due says that the baseline has a contract, so that every controller must compare them.
	Due bool `json:"due,omitempty"`
	// Untold says that the history has yet to tell of it.
	Untold bool `json:"untold,omitempty"`
}

func (in Inputs) insists(function string, r Rollout) bool {
	return r.Plan.Contract || in.Base.Functions[function].Contract != ""
}

func hasGate(r Rollout) bool {
	return r.active() && r.Step == 0 && !slices.Contains(r.Plan.Ignore, plan.ContractSignal)
}

// gated reports whether a rollout must wait for its contracts to be compared.
func (in Inputs) gated(function string, r Rollout) bool {
	return hasGate(r) && (in.due(function, r.ID) || in.insists(function, r) || in.Facts.HasContract(function, r.Baseline))
}

func (in Inputs) due(function string, rollout int) bool {
	saved := in.Document.Functions[function]
	return saved != nil && saved.Rollout != nil && saved.Rollout.ID == rollout && saved.Rollout.Contract.Due
}

// lacks reports whether a rollout that began by insisting on a contract has none.
func (in Inputs) lacks(g Gate) bool {
	return in.Rulings[g].Missing && g.Insisted && in.due(g.Function, g.rollout)
}

// atGate says why a rollout's canary may meet no user yet, if there is a reason.
func (in Inputs) atGate(function string, r Rollout) error {
	for _, g := range in.gatesOf(function, r) {
		switch ruling, ruled := in.Rulings[g]; {
		case in.broken(g, r), in.lacks(g):
			return errors.New(ruling.Words)
		case ruled && ruling.Err == nil, !in.gated(function, r):
		case ruled:
			return fmt.Errorf("the contracts cannot be compared yet: %w", ruling.Err)
		default:
			return errors.New("the contracts are being compared")
		}
	}
	return nil
}

// broken reports whether a canary breaks a caller. Those that move with it in one release are
// meant to expect the change, and those that are held to another major never meet it.
func (in Inputs) broken(g Gate, r Rollout) bool {
	if !in.Rulings[g].Breaks {
		return false
	}
	callers := in.Facts.Callers(g.Function)
	if len(callers) == 0 && len(r.Release) == 0 { // so the configuration alone must tell
		fn, _, _ := in.function(g.Function, false)
		for name := range in.uses(g.Function) {
			callers = append(callers, contracts.Caller{Function: name})
		}
		if !fn.Private || len(callers) == 0 {
			return true
		}
	}
	return slices.ContainsFunc(callers, func(caller contracts.Caller) bool {
		return !slices.Contains(r.Release, caller.Function) && !in.heldApart(caller, g)
	})
}

// dropBroken drops each canary of a function whose contract breaks a caller, and returns
// the last entry.
func (d *Draft) dropBroken(function string) (entry Entry) {
	d.open(function)
	r := d.saved.Rollout
	if !r.active() {
		return entry
	}
	for _, g := range d.in.gatesOf(function, r.Rollout) {
		d.open(function)
		switch ruling := d.in.Rulings[g]; {
		case d.in.broken(g, r.Rollout):
			d.atGate = true
			d.drop(g.Canary, true)
			entry = d.record(ActionFail, About(function, r.Rollout, ruling.Words+" (-ignore contract accepts that)"))
		case d.in.lacks(g) && r.active():
			d.atGate, d.automatic = true, true
			d.retreat(Aborted)
			entry = d.record(ActionAbort, About(function, r.Rollout, ruling.Words))
		}
	}
	return entry
}

// AddRulings also forgets those of rollouts that are over.
func (in *Inputs) AddRulings(rulings map[Gate]Ruling) {
	all := make(map[Gate]Ruling)
	for g, ruling := range in.Rulings {
		if in.Document.IsActive(g.rollout) {
			all[g] = ruling
		}
	}
	maps.Copy(all, rulings)
	in.Rulings = all
}

// Gates returns what the gates of a function's latest rollout have said, and whether no
// caller can break.
func (st *Document) Gates(function string) (contract, shadow string, sure bool) {
	r := st.Functions[function].Rollout
	return r.Contract.Words, r.Shadow, r.Contract.Sure
}

// gateRecord sums up the rulings on a rollout's canaries. It is zero until there are all.
func (in Inputs) gateRecord(function string, r Rollout) gateRecord {
	record, words := gateRecord{Sure: true}, []string{}
	for _, g := range in.gatesOf(function, r) {
		ruling, ruled := in.Rulings[g]
		if !ruled || ruling.Err != nil {
			return gateRecord{}
		}
		if ruling.Breaks && len(r.Release) == 0 && !in.broken(g, r) {
			ruling.Words += "; but every known caller is held to another version"
		}
		record.Sure, words = record.Sure && ruling.Sure, append(words, ruling.Words)
	}
	record.Words = strings.Join(slices.Compact(words), "; ")
	return record
}

// Unruled returns the gates of a step that need a ruling.
func (in Inputs) Unruled(s Step) []Gate {
	if s.Watch {
		return nil
	}
	return slices.DeleteFunc(in.gatesOf(s.Function, s.Rollout), func(g Gate) bool {
		r, ruled := in.Rulings[g]
		due := (!ruled || r.Err != nil) && in.gated(s.Function, s.Rollout) || r.Silent && in.Facts.HasContract(s.Function, g.Baseline)
		return !due
	})
}

// KeepGate returns the change that the rulings on a step call for, or nil. It drops the
// canaries that break a caller, and saves what was found if that is news.
func (in Inputs) KeepGate(s Step) Change {
	if s.Watch {
		return nil
	}
	gates := in.gatesOf(s.Function, s.Rollout)
	stops := func(g Gate) bool { return in.broken(g, s.Rollout) || in.lacks(g) }
	record, saved := in.gateRecord(s.Function, s.Rollout), in.Document.Functions[s.Function].Rollout.Contract
	missing := in.Rulings[gates[0]].Missing
	switch {
	case slices.ContainsFunc(gates, stops):
		return func(d *Draft) (Entry, error) { return d.dropBroken(s.Function), nil }
	case record.Words == "" || saved.Words != "" && (saved.Due || missing) || !in.gated(s.Function, s.Rollout):
		return nil
	}
	return func(d *Draft) (Entry, error) {
		if d.open(s.Function); d.saved.Rollout.active() && d.saved.Rollout.ID == s.Rollout.ID {
			record.Due, record.Untold = !missing, true
			d.saved.Rollout.Contract, d.doc.amended = record, true
		}
		return Entry{}, nil
	}
}

// NoContract words the gate of a baseline that publishes none, where it was insisted on or else
// sought only where the SDK has it.
func NoContract(baseline string, insisted bool) string {
	words := "contract: not judged, since " + baseline + " publishes none"
	if !insisted {
		words += " as the SDK does (-contract looks further)"
	}
	return words
}

// tellGate adds to a change what its rollout's gate has found since the start.
func (d *Draft) tellGate() {
	if record := &d.saved.Rollout.Contract; record.Untold {
		record.Untold = false
		d.say("%s", record.Words)
	}
}
