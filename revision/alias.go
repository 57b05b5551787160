package revision

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Aliases that name aliases can describe a tree that is exponentially larger
// than their text. These limits keep a Match cheap to walk.
const (
	maxAliasDepth  = 32
	maxAliasLeaves = 10_000
)

// A resolution is the result of Resolve.
type resolution struct {
	match Match
	err   error
}

// setAliases copies aliases that passed checkAliases, and resolves each once.
func (s *Set) setAliases(aliases map[string]Weights) {
	if len(aliases) == 0 {
		return
	}
	s.aliases = make(map[string]Weights, len(aliases))
	for name, weights := range aliases {
		s.aliases[name] = maps.Clone(weights)
	}
	s.resolved = make(map[string]resolution, len(aliases))
	for name := range aliases {
		s.resolveOnce(name)
	}
}

// resolveOnce is Resolve for a Set that is being built.
func (s *Set) resolveOnce(ref string) resolution {
	r, done := s.resolved[ref]
	if done {
		return r
	}
	if _, isAlias := s.aliases[ref]; isAlias {
		r.match, r.err = s.resolveAlias(ref)
	} else {
		r.match, r.err = s.resolveDirect(ref)
	}
	s.resolved[ref] = r
	return r
}

func (s *Set) resolveAlias(name string) (Match, error) {
	weights := s.aliases[name]
	var live []Match
	var anyWithdrawn bool
	for _, ref := range slices.Sorted(maps.Keys(weights)) {
		if weights[ref] == 0 {
			continue
		}
		r := s.resolveOnce(ref)
		if r.err == nil {
			r.match.Weight = weights[ref]
			live = append(live, r.match)
		}
		anyWithdrawn = anyWithdrawn || errors.Is(r.err, ErrWithdrawn)
	}
	switch {
	case len(live) > 0 && len(weights) > 1:
		return Match{Ref: name, Split: slices.Clip(live)}, nil
	case len(live) > 0:
		return Match{Ref: name, Revisions: live[0].Revisions, Split: live[0].Split}, nil
	case !anyWithdrawn:
		return Match{}, notFound(name, "is an alias of nothing that exists")
	case isKeyword(name):
		if match, err := s.resolveDirect(name); err == nil {
			return match, nil
		}
	}
	return Match{}, withdrawn(name, "is an alias of withdrawn revisions only")
}

func checkAliases(aliases map[string]Weights) []error {
	c := aliasChecker{aliases: aliases, sizes: make(map[string]aliasSize, len(aliases))}
	for _, name := range slices.Sorted(maps.Keys(aliases)) {
		if err := checkTag(name); err != nil {
			c.fail(name, fmt.Errorf("the alias name %w", err))
		}
		if err := aliases[name].Validate(); err != nil {
			c.fail(name, err)
		}
		c.measure(name)
	}
	return c.errs
}

// An aliasChecker walks each alias once, to find cycles and oversized trees.
type aliasChecker struct {
	aliases map[string]Weights
	sizes   map[string]aliasSize
	path    []string // the aliases being measured, outermost first
	errs    []error
}

type aliasSize struct {
	depth, leaves int
	// faulty is set once a fault is reported here or below, so that aliases
	// which merely lead to it add no errors of their own.
	faulty bool
}

func (c *aliasChecker) fail(alias string, err error) {
	c.errs = append(c.errs, &Error{Alias: alias, Err: err})
}

func (c *aliasChecker) measure(ref string) aliasSize {
	weights, isAlias := c.aliases[ref]
	if !isAlias {
		return aliasSize{leaves: 1}
	}
	size, done := c.sizes[ref]
	if done {
		return size
	}
	if i := slices.Index(c.path, ref); i >= 0 {
		c.fail(ref, fmt.Errorf("it is part of a cycle: %s -> %s", strings.Join(c.path[i:], " -> "), ref))
		return aliasSize{faulty: true}
	}
	if len(c.path) == maxAliasDepth {
		c.fail(c.path[0], errTooDeep)
		return aliasSize{faulty: true}
	}

	c.path = append(c.path, ref)
	for _, target := range slices.Sorted(maps.Keys(weights)) {
		below := c.measure(target)
		if below.faulty {
			size.faulty = true
			break
		}
		size.depth = max(size.depth, below.depth+1)
		size.leaves = min(size.leaves+below.leaves, maxAliasLeaves+1)
	}
	c.path = c.path[:len(c.path)-1]

	switch {
	case size.faulty:
	case size.depth > maxAliasDepth:
		c.fail(ref, errTooDeep)
		size.faulty = true
	case size.leaves > maxAliasLeaves:
		c.fail(ref, fmt.Errorf("it expands to more than %d references", maxAliasLeaves))
		size.faulty = true
	}
	c.sizes[ref] = size
	return size
}

var errTooDeep = fmt.Errorf("it passes through more than %d aliases", maxAliasDepth)
