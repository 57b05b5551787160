package control

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/fnmesh/fnmesh/internal/contract"
)

// A rollout's first gate compares the contracts of its two revisions. Each controller
// does that for itself and saves only a failure, so the gate needs nothing of the saved
// state, and also meets a canary that takes another's place.

const (
	contractSignal = "contract"
	// contractTimeout bounds the fetching of a pair of contracts.
	contractTimeout = 5 * time.Second
)

// A gate is that of one canary in one rollout.
type gate struct {
	function, baseline, canary string
	rollout                    int
}

func gatesOf(function string, r Rollout) (gates []gate) {
	for _, canary := range r.canaries() {
		gates = append(gates, gate{function, r.Baseline, canary, r.ID})
	}
	return gates
}

// ahead returns g without its rollout, whose ID is not known before it is saved.
func (g gate) ahead() gate {
	g.rollout = 0
	return g
}

// A ruling is what came of comparing two contracts.
type ruling struct {
	breaks, sure bool // sure that nothing breaks
	words        string
	err          error // why they could not be fetched
	// silent says that the canary had announced none. It may only have been starting, so
	// it is asked again if it does.
	silent bool
}

// gated reports whether a rollout's contracts are to be compared. A function that has
// announced none is never asked, since it would run.
func (in inputs) gated(function string, r Rollout) bool {
	return r.active() && r.Step == 0 && !slices.Contains(r.Plan.Ignore, contractSignal) &&
		(r.Plan.Contract || in.router.HasContract(function, r.Baseline))
}

// atGate says why a rollout's canary may meet no user yet, if there is a reason.
func (in inputs) atGate(function string, r Rollout) error {
	for _, g := range gatesOf(function, r) {
		switch ruling, ruled := in.rulings[g]; {
		case in.broken(g, r):
			return errors.New(ruling.words)
		case ruled && ruling.err == nil, !in.gated(function, r):
		case ruled:
			return fmt.Errorf("the contracts cannot be compared yet: %w", ruling.err)
		default:
			return errors.New("the contracts are being compared")
		}
	}
	return nil
}

// broken reports whether a canary breaks a caller. Those that move with it in one
// release are meant to expect the change.
func (in inputs) broken(g gate, r Rollout) bool {
	return in.rulings[g].breaks && (len(r.Release) == 0 ||
		slices.ContainsFunc(in.router.ContractCallers(g.function), func(caller string) bool { return !slices.Contains(r.Release, caller) }))
}

// rule compares the contracts at a gate.
func (c *Controller) rule(ctx context.Context, g gate) ruling {
	ctx, cancel := context.WithTimeout(ctx, contractTimeout)
	defer cancel()
	var documents [2][]byte
	for i, tag := range []string{g.baseline, g.canary} {
		var err error
		if documents[i], err = c.router.Contract(ctx, g.function, tag); err != nil {
			return ruling{err: fmt.Errorf("%s: %w", tag, err)}
		}
		if documents[i] == nil {
			return ruling{words: "contract: cannot judge, since " + tag + " publishes none", silent: tag == g.canary && !c.router.HasContract(g.function, tag)}
		}
	}
	report, err := contract.Compare(documents[0], documents[1])
	switch {
	case err != nil:
		return ruling{words: "contract: cannot judge: " + err.Error()}
	case len(report.Breaks) > 0:
		return ruling{breaks: true, words: fmt.Sprintf("contract: %s breaks the callers of %s: %s", g.canary, g.baseline, someOf(report.Breaks))}
	case len(report.Unsure) > 0:
		return ruling{words: "contract: no break is found, but not all can be judged: " + someOf(report.Unsure)}
	}
	return ruling{sure: true, words: "contract: no caller breaks"}
}

func someOf(findings []contract.Finding) string {
	const most = 3
	var words []string
	for _, f := range findings[:min(len(findings), most)] {
		words = append(words, f.String())
	}
	if len(findings) > most {
		words = append(words, fmt.Sprintf("and %d more", len(findings)-most))
	}
	return strings.Join(words, ", ")
}

// ruleAll rules on several gates at once.
func (c *Controller) ruleAll(ctx context.Context, gates []gate) map[gate]ruling {
	results := make([]ruling, len(gates))
	var fetches sync.WaitGroup
	for i, g := range gates {
		fetches.Go(func() { results[i] = c.rule(ctx, g) })
	}
	fetches.Wait()
	rulings := make(map[gate]ruling, len(gates))
	for i, g := range gates {
		rulings[g] = results[i]
	}
	return rulings
}

// checkContractsAhead rehearses the start of a rollout, and rules on its gates. So a
// break is known before any other controller hears of the rollout.
func (c *Controller) checkContractsAhead(ctx context.Context, function string, start func(*draft) (Entry, error)) map[gate]ruling {
	d := c.rehearsal()
	entry, err := start(d)
	if err != nil {
		return nil // the real start will say why
	}
	var gates []gate
	for _, name := range entry.Rollout.members(function) {
		if r := d.state.Functions[name].Rollout.Rollout; d.in.gated(name, r) {
			for _, g := range gatesOf(name, r) {
				gates = append(gates, g.ahead())
			}
		}
	}
	return c.ruleAll(ctx, gates)
}

// passGate applies rulings made ahead to a rollout that d has just started. It returns
// the entry of its failure, or else that of its start.
func (c *Controller) passGate(d *draft, start Entry, ahead map[gate]ruling) Entry {
	members, rulings := start.Rollout.members(start.Function), make(map[gate]ruling)
	for _, name := range members {
		for _, g := range gatesOf(name, d.state.Functions[name].Rollout.Rollout) {
			if ruling, ok := ahead[g.ahead()]; ok {
				rulings[g] = ruling
			}
		}
	}
	c.mu.Lock()
	c.in.addRulings(rulings)
	d.in.rulings = c.in.rulings
	c.mu.Unlock()
	for _, name := range members {
		if entry := d.dropBroken(name); entry.ID != 0 && !entry.Rollout.active() {
			return entry
		}
	}
	return start
}

// dropBroken drops each canary of a function whose contract breaks a caller, and returns
// the last entry.
func (d *draft) dropBroken(function string) (entry Entry) {
	d.open(function)
	r := d.saved.Rollout
	if !r.active() {
		return entry
	}
	for _, g := range gatesOf(function, r.Rollout) {
		if d.open(function); d.in.broken(g, r.Rollout) {
			d.atGate = true
			d.drop(g.canary, true)
			entry = d.record(ActionFail, about(function, r.Rollout, d.in.rulings[g].words))
		}
	}
	return entry
}

// addRulings also forgets those of rollouts that are over.
func (in *inputs) addRulings(rulings map[gate]ruling) {
	all := make(map[gate]ruling)
	for g, ruling := range in.rulings {
		if in.state.isActive(g.rollout) {
			all[g] = ruling
		}
	}
	maps.Copy(all, rulings)
	in.rulings = all
}

// keepGates rules on each rollout that this controller did not start, or could not
// rule on then, until it is closed. A break is no matter of chance, so whoever finds
// one ends the rollout, leader or not.
func (c *Controller) keepGates() {
	for wait := lookEvery; ; {
		c.mu.Lock()
		served := c.served
		c.mu.Unlock()
		if wait > lookEvery {
			served = nil
		}
		select {
		case <-c.life.Done():
			return
		case <-served:
		case <-time.After(wait):
		}
		if c.tendGates() == nil {
			wait = lookEvery
		} else {
			wait = min(max(2*wait, retryAfter), 8*retryAfter) // each request may run a function
		}
	}
}

func (c *Controller) tendGates() (failure error) {
	trials := c.trials.Load()
	if trials == nil {
		return nil
	}
	in := c.inputs()
	var gates []gate
	for name, t := range *trials {
		for _, g := range gatesOf(name, t.rollout) {
			ruling, ruled := in.rulings[g]
			if (!ruled || ruling.err != nil) && in.gated(name, t.rollout) || ruling.silent && c.router.HasContract(name, g.canary) {
				gates = append(gates, g)
			}
		}
	}
	if len(gates) > 0 {
		rulings := c.ruleAll(c.life, gates)
		for _, ruling := range rulings {
			failure = errors.Join(failure, ruling.err)
		}
		c.mu.Lock()
		in = c.in
		in.addRulings(rulings)
		failure = errors.Join(failure, c.serve(in))
		c.mu.Unlock()
	}

	for name, t := range *trials {
		if slices.ContainsFunc(gatesOf(name, t.rollout), func(g gate) bool { return in.broken(g, t.rollout) }) {
			ctx, cancel := context.WithTimeout(c.life, storeTimeout)
			_, err := c.commit(ctx, func(d *draft) (Entry, error) { return d.dropBroken(name), nil })
			cancel()
			failure = errors.Join(failure, err)
		}
	}
	return failure
}
