package control

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/fnmesh/fnmesh/internal/contract"
	"github.com/fnmesh/fnmesh/routing/control/internal/state"
)

// contractTimeout bounds the fetching of a pair of contracts.
const contractTimeout = 5 * time.Second

// rule compares the contracts at a gate.
func (c *Controller) rule(ctx context.Context, g state.Gate) state.Ruling {
	ctx, cancel := context.WithTimeout(ctx, contractTimeout)
	defer cancel()
	fetch := c.router.Contract
	if g.Insisted {
		fetch = c.port.SearchContract
	}
	before, err := fetch(ctx, g.Function, g.Baseline)
	switch {
	case err != nil:
		return state.Ruling{Err: fmt.Errorf("%s: %w", g.Baseline, err)}
	case before == nil:
		return state.Ruling{Words: state.NoContract(g.Baseline, g.Insisted), Missing: true, Silent: !c.port.HasContract(g.Function, g.Baseline)}
	}
	if err := contract.Check(before); err != nil {
		return state.Ruling{Words: fmt.Sprintf("contract: not judged, since that of %s cannot be read: %v", g.Baseline, err), Missing: true}
	}
	after, err := fetch(ctx, g.Function, g.Canary)
	switch {
	case err != nil:
		return state.Ruling{Err: fmt.Errorf("%s: %w", g.Canary, err)}
	case after == nil:
		return state.Ruling{Breaks: true, Words: fmt.Sprintf("contract: %s publishes none, and %s does", g.Canary, g.Baseline)}
	}
	report, err := contract.Compare(before, after)
	switch {
	case err != nil:
		return state.Ruling{Breaks: true, Words: "contract: " + err.Error()}
	case len(report.Breaks) > 0:
		return state.Ruling{Breaks: true, Words: fmt.Sprintf("contract: %s breaks the callers of %s: %s", g.Canary, g.Baseline, someOf(report.Breaks))}
	case len(report.Unsure) > 0:
		return state.Ruling{Words: "contract: no break is found, but not all can be judged: " + someOf(report.Unsure)}
	}
	return state.Ruling{Sure: true, Words: "contract: no caller breaks"}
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
func (c *Controller) ruleAll(ctx context.Context, gates []state.Gate) map[state.Gate]state.Ruling {
	results := make([]state.Ruling, len(gates))
	var fetches sync.WaitGroup
	for i, g := range gates {
		fetches.Go(func() { results[i] = c.rule(ctx, g) })
	}
	fetches.Wait()
	rulings := make(map[state.Gate]state.Ruling, len(gates))
	for i, g := range gates {
		rulings[g] = results[i]
	}
	return rulings
}

// keepGates rules on each rollout that this controller did not start, or could not
// rule on then, until it is closed. A break is no matter of chance, so whoever finds
// one ends the rollout, leader or not.
func (c *Controller) keepGates() {
	for wait := lookEvery; ; {
		_, _, served := c.snapshot()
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
	in, serving, _ := c.snapshot()
	steps := serving.Steps
	var gates []state.Gate
	for _, step := range steps {
		gates = append(gates, in.Unruled(step)...)
	}
	if len(gates) > 0 {
		rulings := c.ruleAll(c.life, gates)
		for _, ruling := range rulings {
			failure = errors.Join(failure, ruling.Err)
		}
		c.mu.Lock()
		in = c.in
		in.AddRulings(rulings)
		failure = errors.Join(failure, c.serve(in))
		steps = c.serving.Steps
		c.mu.Unlock()
	}
	for _, step := range steps {
		if change := in.KeepGate(step); change != nil {
			failure = errors.Join(failure, c.commitOwn(change))
		}
	}
	return failure
}
