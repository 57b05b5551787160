package state

import (
	"errors"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/fnmesh/fnmesh/internal/wire/chain"
	"github.com/fnmesh/fnmesh/revision"
	"github.com/fnmesh/fnmesh/routing"
	"github.com/fnmesh/fnmesh/routing/internal/contracts"
	"github.com/fnmesh/fnmesh/routing/internal/steer"
)

// Inputs are all that the router's configuration is made from. What they refer
// to is never changed, so a copy may be read without a lock.
type Inputs struct {
	Base     routing.Config
	Sourced  bool                           // there is a Source
	Found    map[string][]revision.Revision // nil until it has reported
	Document *Document
	Unsaved  []*Unsaved // the changes in Document that the store lacks
	SavedID  int        // of the last entry that it has
	Lapsed   Lapses     // lapses that are yet to be saved

	// Alone says that no other controller is known to share the store, and Hears that the
	// embedder is a receiver.
	Alone, Hears bool

	// Condemned says why this controller has found a canary worse. Calls are kept from
	// it at once, whether or not that can be saved.
	Condemned map[Canary]string
	Rulings   map[Gate]Ruling
	Facts     Facts
}

// Facts are what only a router can tell.
type Facts interface {
	Compile(routing.Config, steer.Table) (*routing.Table, error)
	HasContract(function, tag string) bool
	HasAnswered(function, tag string) bool
	Use(function, tag string) (served time.Time, streams int)
	Addressed(function, tag string) time.Time
	Hanging(function, tag string) int
	Indirect(function string) string
	OnlyDecided(function string) bool
	Undirected(function string) (last, watchedSince time.Time)
	Baggage(function string) (passes bool, dropped time.Time)
	Callers(function string) []contracts.Caller
}

// A Canary names one of a rollout or, with no tag, all.
type Canary struct {
	Rollout int
	Tag     string
}

// withCondemned returns saved with its condemned canaries withdrawn, and their tags.
func (in Inputs) withCondemned(saved *functionState) (_ *functionState, tags []string) {
	r := saved.Rollout
	if !r.active() || len(in.Condemned) == 0 {
		return saved, nil
	}
	overrides := slices.Clone(saved.Overrides)
	for _, tag := range r.canaries() {
		if in.Condemned[Canary{r.ID, ""}]+in.Condemned[Canary{r.ID, tag}] != "" {
			overrides, tags = append(overrides, Override{Kind: KindWithdrawn, Name: tag}), append(tags, tag)
		}
	}
	return &functionState{Overrides: overrides, Rollout: r, Look: saved.Look, Deploys: saved.Deploys, Sides: saved.Sides}, tags
}

// A Composite is a configuration made from inputs.
type Composite struct {
	Config routing.Config
	Steers steer.Table
	// Steps has that of each rollout that is under way or watched, by function.
	Steps    map[string]Step
	overlays map[string]*overlay // of the functions that have saved state
	warnings []string
	Expires  time.Time // when it would come out otherwise; zero for never
}

func (out *Composite) expire(at, now time.Time) {
	if at.After(now) {
		out.Expires = chain.Earlier(out.Expires, at)
	}
}

// hold says why a rollout's split is not in force, if it is not.
func (out *Composite) hold(function string, r Rollout) error {
	for _, name := range r.members(function) {
		if o := out.overlays[name]; o == nil {
			return errors.New(About(name, r, "there is no such function"))
		} else if problem := o.problems[rolloutSlot]; problem != nil {
			return errors.New(About(name, r, problem.Error()))
		}
	}
	return nil
}

// Frame returns the base configuration, marked for discovery if need be.
func (in Inputs) Frame() routing.Config {
	cfg := in.Base
	if in.Sourced {
		cfg.Discovered, cfg.Pending = true, in.Found == nil
	}
	return cfg
}

// compile compiles one function alone, but for the revisions that its rules name as
// FUNCTION@REF.
func (in Inputs) compile(name string, o *overlay) (*routing.Table, error) {
	cfg := in.Frame()
	cfg.Functions, cfg.Hosts = map[string]routing.Function{name: o.Function}, nil
	for _, rule := range o.Rules {
		refs := append(slices.Collect(maps.Keys(rule.To)), rule.Fallback)
		if rule.Mirror != nil {
			refs = append(refs, rule.Mirror.To)
		}
		for _, ref := range refs {
			other, _, link := strings.Cut(ref, "@")
			if f, ok := in.Base.Functions[other]; link && ok && other != name {
				f.Rules = nil
				cfg.Functions[other] = f
			}
		}
	}
	return in.Facts.Compile(cfg, steer.Table{Functions: map[string]steer.Function{name: o.steers}})
}

func (in Inputs) check(name string, o *overlay) error {
	_, err := in.compile(name, o)
	return err
}

// Compose lays discovery, then the saved state, over the base configuration. If
// careful, it checks each function, and leaves out what would spoil it.
func (in Inputs) Compose(careful bool, now time.Time) *Composite {
	out := &Composite{Config: in.Frame(), overlays: map[string]*overlay{}, Steps: map[string]Step{}}
	out.Steers.Functions = map[string]steer.Function{}
	functions := make(map[string]routing.Function, len(in.Base.Functions)+len(in.Found))
	maps.Copy(functions, in.Base.Functions)
	for name := range in.Found {
		functions[name] = in.Base.Functions[name]
	}

	for name := range functions {
		fn, ok, warnings := in.function(name, careful)
		out.warnings = append(out.warnings, warnings...)
		if !ok {
			delete(functions, name)
			continue
		}
		if saved := in.Document.Functions[name]; saved != nil {
			draining := in.draining(saved, out, now)
			saved, condemned := in.withCondemned(saved)
			o := in.overlay(name, fn, saved)
			if careful {
				if err := in.check(name, o); err != nil {
					o = in.marksOnly(name, fn, saved, err)
				}
			}
			if saved.watched() {
				in.watch(name, o, saved)
			}
			o.steers.Draining = slices.Concat(draining, condemned)
			o.steers.Met = saved.met()
			out.overlays[name], fn = o, o.Function
			if !reflect.ValueOf(o.steers).IsZero() {
				out.Steers.Functions[name] = o.steers
			}
		}
		functions[name] = fn
	}
	out.Config.Functions = functions
	in.releases(out, now)
	in.sides(out)
	for name, saved := range in.Document.Functions {
		if r := saved.judged(); r != nil {
			out.Steps[name] = Step{
				ID: r.stepID(), Function: name, Rollout: r.Rollout, Lead: r.members(name)[0],
				Canaries: r.canaries(), Weights: r.weights(r.canaries()), Held: out.hold(name, r.Rollout),
				Watch: saved.watched(), Before: saved.before(),
			}
			out.Steers.HearAll = out.Steers.HearAll || r.active() && r.Plan.Score != "" // which any function may report
		}
	}
	return out
}
