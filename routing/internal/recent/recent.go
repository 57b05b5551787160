// Package recent keeps a small sample of each function's calls, in which a rare route is not
// crowded out by a common one.
package recent

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	// A function keeps so many calls in all, and so many of one route.
	maxCalls, perRoute = 128, 4
	// maxBytes bounds the sample of all functions, and maxCall one call.
	maxBytes, maxCall = 32 << 20, 16 << 10
	// maxAge is how long a call is kept, and turnover how long before another of its route
	// may take its place.
	maxAge, turnover = 24 * time.Hour, 10 * time.Second
)

// A Sample holds calls, by function. The zero Sample is empty, and safe for concurrent use.
type Sample[T any] struct {
	mu        sync.Mutex
	functions map[string][]kept[T] // oldest first
	bytes     int
	sweep     *time.Timer // nil while it is empty
}

type kept[T any] struct {
	Key
	at   time.Time
	call T
}

// A Key tells calls apart.
type Key struct {
	// Route is the path without its IDs. URL is a hash of the whole address.
	Route string
	URL   uint64
	// Bytes is the call's size.
	Bytes int
}

// Offer keeps the call that clone returns, if it is wanted.
func (s *Sample[T]) Offer(function string, key Key, now time.Time, clone func() T) {
	s.mu.Lock()
	defer s.mu.Unlock()
	calls := s.functions[function]
	old := displaced(calls, key)
	bytes := s.bytes + key.Bytes
	if old >= 0 {
		bytes -= calls[old].Bytes
	}
	switch {
	case key.Bytes > maxCall, bytes > maxBytes, old >= 0 && now.Sub(calls[old].at) < turnover:
		return
	case old >= 0:
		calls = slices.Delete(calls, old, old+1)
	}
	if s.sweep == nil {
		s.functions, s.sweep = map[string][]kept[T]{}, time.AfterFunc(maxAge/24, s.expire)
	}
	s.functions[function], s.bytes = append(calls, kept[T]{key, now, clone()}), bytes
}

// displaced returns the index of the call that must make room for another, or -1.
func displaced[T any](calls []kept[T], key Key) int {
	oldest, alike := -1, 0
	for i, c := range slices.Backward(calls) {
		if c.URL == key.URL {
			return i
		}
		if c.Route == key.Route {
			oldest, alike = i, alike+1
		}
	}
	switch {
	case alike >= perRoute:
		return oldest
	case len(calls) < maxCalls:
		return -1
	}
	// Names in a path make many routes of one, so the largest family gives way.
	families, most := map[family]int{}, 0
	for i, c := range slices.Backward(calls) {
		f := familyOf(c.Route)
		families[f]++
		if families[f] >= most {
			oldest, most = i, families[f]
		}
	}
	return oldest
}

// A family is the routes of one depth under one first segment. Those of a single segment are
// one family.
type family struct {
	first string
	depth int
}

func familyOf(route string) family {
	_, path, _ := strings.Cut(route, "/")
	first, _, deeper := strings.Cut(path, "/")
	if !deeper {
		return family{}
	}
	return family{first, strings.Count(path, "/")}
}

// Of returns a function's calls, newest first.
func (s *Sample[T]) Of(function string) (calls []T) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range slices.Backward(s.functions[function]) {
		calls = append(calls, c.call)
	}
	return calls
}

// Retain forgets the calls of each function that is not wanted. With none left, the Sample
// has nothing running.
func (s *Sample[T]) Retain(wanted func(function string) bool) {
	s.drop(func(function string, _ time.Time) bool { return !wanted(function) })
}

// expire runs each hour, and forgets what would be too old by the next.
func (s *Sample[T]) expire() {
	s.drop(func(_ string, at time.Time) bool { return time.Since(at) > maxAge-maxAge/24 })
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sweep != nil {
		s.sweep.Reset(maxAge / 24)
	}
}

func (s *Sample[T]) drop(gone func(function string, at time.Time) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.bytes = 0
	for function, calls := range s.functions {
		s.functions[function] = slices.DeleteFunc(calls, func(c kept[T]) bool { return gone(function, c.at) })
		for _, c := range s.functions[function] {
			s.bytes += c.Bytes
		}
	}
	maps.DeleteFunc(s.functions, func(_ string, calls []kept[T]) bool { return len(calls) == 0 })
	if len(s.functions) == 0 && s.sweep != nil {
		s.sweep.Stop()
		s.sweep = nil
	}
}
