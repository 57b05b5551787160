package routing

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/fnmesh/fnmesh/internal/loop"
	"github.com/fnmesh/fnmesh/internal/wire/address"
	"github.com/fnmesh/fnmesh/retry"
	"github.com/fnmesh/fnmesh/revision"
	"github.com/fnmesh/fnmesh/routing/internal/account"
	"github.com/fnmesh/fnmesh/routing/internal/admit"
	"github.com/fnmesh/fnmesh/routing/internal/assets"
	"github.com/fnmesh/fnmesh/routing/internal/balance"
	"github.com/fnmesh/fnmesh/routing/internal/front"
	"github.com/fnmesh/fnmesh/routing/internal/match"
	"github.com/fnmesh/fnmesh/routing/internal/plan"
	"github.com/fnmesh/fnmesh/routing/internal/steer"
	"github.com/fnmesh/fnmesh/routing/internal/tagof"
)

// noDefault is the Default of a function that serves only what its rules match.
const noDefault = "none"

// A function is a compiled [Function].
type function struct {
	// An update reads this first group of every function, so it lies together.
	fingerprint  fingerprint
	conditionSum uint64 // of the ids of carried
	wantsKeys    bool
	serial       uint64 // of the table that it was compiled for
	// links holds the functions that its rules lead into, with nil for a missing one.
	links map[string]*function
	// lacksEndpoints says that it can be checked, but cannot serve.
	lacksEndpoints bool

	name, origin string
	access       access
	settings     settings
	rules        []rule
	generalRule  int // see [Function.GeneralRule]
	defaultRef   string
	byDefault    *destination // of defaultRef; nil if nothing can serve
	steers       steers

	set       *revision.Set
	instances map[string]*instance    // by tag
	aliases   map[string]*destination // those that lead somewhere
	carried   []*match.Condition      // those that travel along a chain
	warnings  []*Problem
	varies    variances
	skew      skew
	held      map[steer.Caller]*held

	load *load
}

// access says who may call a function, and where its contract is.
type access struct {
	private, hostsOnly, takesCopies, keepHost bool
	contract                                  string
}

// load is the state of a function that outlives a table.
type load struct {
	budget     loop.Budget
	mirrors    atomic.Int64 // in flight
	calls      admit.Function
	routes     account.Routes
	waits      account.Waits
	assets     assets.Finder
	baggage    baggageSigns
	decided    atomic.Int32  // by Table.Decide, since a call was last routed
	undirected atomic.Int64  // when a caller who is held to no version last called, in Unix seconds
	rehearsed  atomic.Uint64 // the steer whose rehearsal has begun
	badScore   atomic.Bool   // one has been warned of
}

// settings are compiled [Settings].
type settings struct {
	sticky    []match.Field
	pinInPath bool
	pins      Pins
	retry     *retry.Policy
	timeout   time.Duration
	rehearse  bool
	noSkew    bool
}

// overlay returns s with whatever spec sets.
func (s settings) overlay(spec *Settings, at func(key string) site) settings {
	if len(spec.Sticky) > 0 {
		s.sticky = compileSticky(at("sticky"), spec.Sticky)
	}
	if spec.PinInPath != nil {
		s.pinInPath = *spec.PinInPath
	}
	if spec.Skew != nil {
		s.noSkew = !*spec.Skew
	}
	if spec.Pins != nil {
		s.pins = Pins{None: spec.Pins.None, Only: slices.Clone(spec.Pins.Only)}
	}
	if spec.Retry != nil {
		s.retry = compileRetry(at("retry"), spec.Retry)
	}
	if spec.Timeout != 0 {
		s.timeout = compileTimeout(at("timeout"), spec.Timeout)
	}
	if spec.Rollout != nil {
		policy := plan.Of(spec.Rollout, at("rollout").compiler.cfg.Rollout)
		s.rehearse = policy.Rehearse
		if err := plan.CheckPolicy(policy); err != nil {
			at("rollout").fail("%v", err)
		}
	}
	return s
}

// compileFunction compiles all but the rules. It returns nil if the revisions are
// too broken to go on with. previous may be nil.
func (c *compiler) compileFunction(name string, spec *Function, previous *function) *function {
	f := &function{name: name, origin: spec.Origin, access: access{spec.Private, spec.HostsOnly, spec.TakesCopies, spec.KeepHost, spec.Contract}, generalRule: spec.GeneralRule(), load: new(load)}
	if previous != nil {
		f.load = previous.load
	}
	at := site{c, &f.warnings, spec.Origin, "function " + name}
	checkPath(at, "contract", spec.Contract)
	atKey := func(key string) site { return at.within(spec.Origins[key], key) }
	if !address.IsName(name) {
		checkName(c.at(spec.Origin, "functions"), "the name", name)
		return nil
	}
	f.settings = c.settings.overlay(&spec.Settings, atKey)

	if len(spec.Revisions) == 0 && spec.Default != noDefault {
		at.missing("it has no revisions; list them under functions.%s.revisions, or discover them from a platform", name)
		if !c.cfg.Discovered {
			return nil
		}
	}
	if !c.compileRevisions(at, f, spec, previous) {
		return nil
	}
	f.compileWithin(at, c.steers.Functions[name].Within)
	for _, alias := range sortedKeys(spec.Aliases) {
		for _, ref := range sortedKeys(spec.Aliases[alias]) {
			f.compileRef(atKey("aliases."+alias), ref)
		}
		if d, err := f.resolve(alias); err == nil {
			if f.aliases == nil {
				f.aliases = make(map[string]*destination, len(spec.Aliases))
			}
			f.aliases[alias] = d
		}
		f.wantsKeys = f.wantsKeys || len(spec.Aliases[alias]) > 1 || f.aliases[alias].splits()
	}

	f.defaultRef = cmp.Or(spec.Default, "latest")
	if f.defaultRef != noDefault {
		if spec.Default != "" {
			f.byDefault = f.compileRef(atKey("default"), spec.Default)
		}
		if f.byDefault == nil {
			f.byDefault, _ = f.resolve("latest") // with none, calls are told so
		}
		f.wantsKeys = f.wantsKeys || f.byDefault.splits()
	}
	return f
}

func (c *compiler) compileRules(f *function, specs []Rule) {
	at := site{c, &f.warnings, f.origin, "function " + f.name}
	if limit := c.table.limits.Rules; len(specs) > limit {
		at.fail("there are %d rules, past the limit of %d (limits.rules)", len(specs), limit)
		return
	}
	f.rules = make([]rule, len(specs))
	for i := range specs {
		f.compileRule(at, i, &specs[i])
	}
	f.compileSteers(at, c.steers.Functions[f.name])
	f.compileHeld(c.steers.Functions[f.name])
	f.compileSkew(c.steers.Functions[f.name])
	f.varies = f.findVariances()
}

func (c *compiler) compileRevisions(at site, f *function, spec *Function, previous *function) bool {
	revisions := slices.Clone(spec.Revisions)
	for i := range revisions {
		r := &revisions[i]
		if r.Tag = tagof.Revision(*r); r.Tag == "" {
			continue // NewSet reports it
		}
		if r.Deployment == "" {
			r.Deployment = revision.DeploymentName(f.name, r.Tag)
		}
		if len(r.Endpoints) == 0 && c.cfg.Endpoint != "" {
			r.Endpoints = []string{expandEndpoint(c.cfg.Endpoint, f.name, r.Tag, r.Deployment)}
		}
	}
	var err error
	if f.set, err = revision.NewSet(revisions, spec.Aliases); err != nil {
		reportSetErrors(at, spec, err)
		return false
	}

	all := f.set.All()
	instances := make([]instance, len(all))
	f.instances = make(map[string]*instance, len(all))
	for i := range all {
		in := &instances[i]
		in.Revision, in.function, in.self.instance = &all[i], f, in
		in.load = previous.loadOf(in.Tag)
		in.pool.Pace, f.instances[in.Tag] = &in.load.pace, in
		atRevision := func() site { return at.within(in.Origin, "revision "+in.Tag) }
		for _, name := range sortedKeys(in.Uses) {
			checkName(atRevision(), "under uses, the name", name)
			if in.Uses[name] == "" {
				atRevision().fail("it uses %s, but names no reference", name)
			}
		}
		if len(in.Endpoints) == 0 && !c.cfg.Discovered && !in.Withdrawn {
			f.lacksEndpoints = true
			if c.needEndpoints {
				atRevision().fail("it has no endpoints, and there is no endpoint template")
			}
		}
		for _, endpoint := range in.Endpoints {
			r := previous.replica(in.Tag, endpoint)
			if r == nil {
				r = new(balance.Replica)
				if r.Front, err = front.New(endpoint); err != nil {
					atRevision().missing("endpoint: %v", err)
					continue
				}
			}
			in.pool.Replicas = append(in.pool.Replicas, r)
		}
	}
	return true
}

func reportSetErrors(at site, spec *Function, err error) {
	errs := []error{err}
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		errs = joined.Unwrap()
	}
	for _, err := range errs {
		at := at
		var e *revision.Error
		if errors.As(err, &e) {
			at.origin, err = cmp.Or(e.Origin, at.origin), e.Err
			if e.Alias != "" {
				at = at.within(spec.Origins["aliases."+e.Alias], "aliases."+e.Alias)
			}
		}
		at.fail("%v", err)
	}
}

// replica returns the replica that f has for an endpoint, if any. f may be nil.
func (f *function) replica(tag, endpoint string) *balance.Replica {
	if f == nil || f.instances[tag] == nil {
		return nil
	}
	for _, r := range f.instances[tag].pool.Replicas {
		if r.Endpoint == endpoint {
			return r
		}
	}
	return nil
}

func expandEndpoint(template, function, tag, deployment string) string {
	template = strings.ReplaceAll(template, "{deployment}", deployment)
	template = strings.ReplaceAll(template, "{function}", function)
	return strings.ReplaceAll(template, "{tag}", tag)
}
