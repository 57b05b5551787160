package state

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/fnmesh/fnmesh/routing/internal/contracts"
)

// GatesAhead rehearses the start of a rollout, and returns its gates. They lack its ID,
// which is not known before it is saved.
//
// A function that publishes no contract runs when it is asked for one. So a baseline whose
// answers have announced none is not asked, and one that has yet to answer is.
func (in Inputs) GatesAhead(start Change, now time.Time) (gates []Gate) {
	d := in.Rehearsal(now)
	entry, err := start(d)
	if err != nil || entry.ID == 0 {
		return nil // the real start will say why
	}
	for _, name := range entry.Rollout.members(entry.Function) {
		r := d.doc.Functions[name].Rollout.Rollout
		if r.ID = 0; in.gated(name, r) || hasGate(r) && !in.Facts.HasAnswered(name, r.Baseline) {
			gates = append(gates, in.gatesOf(name, r)...)
		}
	}
	return gates
}

// PassGates applies the rulings on the gates ahead to a rollout that d has just started.
// It returns them under its ID, and the entry of its failure or else that of its start.
func (d *Draft) PassGates(start Entry, ahead map[Gate]Ruling) (map[Gate]Ruling, Entry, error) {
	rulings := make(map[Gate]Ruling)
	for g, r := range ahead {
		if r.Missing && g.Insisted {
			tried := cmp.Or(d.in.Base.Functions[g.Function].Contract, strings.Join(contracts.UsualPaths(), ", "))
			return nil, Entry{}, invalid("%s: %s; it was looked for at %s, and the key contract must give the path of OpenAPI 3 in JSON", g.Function, r.Words, tried)
		}
		g.rollout = start.Rollout.ID
		rulings[g] = r
	}
	d.in.AddRulings(rulings)
	members := start.Rollout.members(start.Function)
	for i, e := range d.doc.History {
		if e.ID >= start.ID && e.Action == ActionStart && slices.Contains(members, e.Function) {
			d.doc.History[i].What += d.noteGate(e.Function)
		}
		if e.ID == start.ID {
			start = d.doc.History[i]
		}
	}
	for _, name := range members {
		if entry := d.dropBroken(name); entry.ID != 0 && !entry.Rollout.active() {
			return rulings, entry, nil
		}
	}
	return rulings, start, nil
}

// noteGate saves how a function's gate stands at the start, and returns words for its entry.
func (d *Draft) noteGate(function string) string {
	r := d.doc.Functions[function].Rollout
	if !r.active() || !hasGate(r.Rollout) {
		return ""
	}
	first := d.in.gatesOf(function, r.Rollout)[0]
	r.Contract = d.in.gateRecord(function, r.Rollout)
	switch ruling := d.in.Rulings[first]; {
	case d.in.gated(function, r.Rollout):
		r.Contract.Due = true
	case ruling.Err != nil:
		r.Contract.Words = "contract: not judged, since " + r.Baseline + " could not be asked for one"
	case r.Contract.Words == "":
		r.Contract.Words = NoContract(r.Baseline, false)
	}
	if r.Contract.Words == "" || d.in.broken(first, r.Rollout) {
		return ""
	}
	return "; " + r.Contract.Words
}
