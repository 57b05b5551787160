// Package scope is the context of one call to a function: what package sdk
// gives a handler, and what package sdktest gives one in its place.
package scope

import (
	"cmp"
	"context"
	"log/slog"
	"sync/atomic"

	"github.com/fnmesh/fnmesh/internal/wire/chain"
	"github.com/fnmesh/fnmesh/internal/wire/score"
	"github.com/fnmesh/fnmesh/retry"
)

// A Scope is a context that holds one call. Set its fields before sharing it.
type Scope struct {
	context.Context
	// Outer is the scope that this one is nested in, or nil.
	Outer *Scope
	// Client gives the client for the function's own calls.
	Client func() (*retry.Client, error)
	// Logger is the logger that Log derives from. The default is slog's.
	Logger   *slog.Logger
	Incoming chain.Incoming
	Revision string
	// Tasks takes the background work, unless another owns the context.
	Tasks *Tasks
	// Scores takes the outcomes reported for the answer. It is nil in background work.
	Scores *score.Board

	log atomic.Pointer[slog.Logger]
}

type key struct{}

// From returns the innermost scope of ctx, or nil.
func From(ctx context.Context) *Scope {
	s, _ := ctx.Value(key{}).(*Scope)
	return s
}

// Value implements [context.Context].
func (s *Scope) Value(k any) any {
	switch k.(type) {
	case key:
		return s
	case chain.IncomingKey:
		return &s.Incoming
	}
	return s.Context.Value(k)
}

// Log returns a logger that names the call. It is built on first use, since
// most calls log nothing.
func (s *Scope) Log() *slog.Logger {
	if log := s.log.Load(); log != nil {
		return log
	}
	state := chain.Parse(s.Incoming.Baggage)
	var attrs []any
	if state.From != "" {
		attrs = append(attrs, slog.String("function", state.From))
	}
	if s.Revision != "" {
		attrs = append(attrs, slog.String("revision", s.Revision))
	}
	attrs = append(attrs, slog.String("call_id", s.Incoming.CallID))
	if s.Incoming.Mirrored() {
		attrs = append(attrs, slog.Bool("mirror", true))
	}
	log := cmp.Or(s.Logger, slog.Default()).With(attrs...)
	s.log.Store(log)
	return log
}
