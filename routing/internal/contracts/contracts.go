// Package contracts remembers which revisions have announced a contract and who relies
// on it, and fetches the documents.
package contracts

import (
	"maps"
	"slices"
	"strings"
	"sync"
)

// maxCallers bounds the callers that are remembered of one function.
const maxCallers = 64

// A Deploy names one deploy of a revision, across tables.
type Deploy struct {
	Function, Tag string
	At            int64
}

// A Registry holds what answers have announced. The zero Registry is empty, and it is
// safe for concurrent use.
type Registry struct {
	mu        sync.RWMutex
	announced map[Deploy]bool
	callers   map[string][]Caller // by function
}

// A Caller is a function, or "" for any other, and the version that it asks for, if any.
type Caller struct{ Function, Ref string }

// Note remembers that a deploy has answered a caller under a contract.
func (r *Registry) Note(d Deploy, caller Caller) {
	r.mu.RLock()
	callers := r.callers[d.Function]
	if len(callers) >= maxCallers && !slices.Contains(callers, caller) {
		caller = Caller{}
	}
	known := r.announced[d] && slices.Contains(callers, caller)
	r.mu.RUnlock()
	if known {
		return
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	r.announce(d)
	if callers := r.callers[d.Function]; !slices.Contains(callers, caller) {
		r.callers[d.Function] = append(slices.Clip(callers), Caller{caller.Function, strings.Clone(caller.Ref)})
	}
}

// Publishes remembers that a deploy has shown its contract.
func (r *Registry) Publishes(d Deploy) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.announce(d)
}

func (r *Registry) announce(d Deploy) {
	if r.announced == nil {
		r.announced, r.callers = map[Deploy]bool{}, map[string][]Caller{}
	}
	r.announced[d] = true
}

// Announced reports whether a deploy is known to publish a contract.
func (r *Registry) Announced(d Deploy) bool {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.announced[d]
}

// Callers returns those whom a change to a function's contract could break. The caller
// must not change the list.
func (r *Registry) Callers(function string) []Caller {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.callers[function]
}

// Keep forgets all but the deploys and the functions that are still there.
func (r *Registry) Keep(deploy func(Deploy) bool, function func(string) bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.announced, func(d Deploy, _ bool) bool { return !deploy(d) })
	maps.DeleteFunc(r.callers, func(name string, _ []Caller) bool { return !function(name) })
}
