// Package port is what packages control and direct may ask of a router, and others not.
package port

import (
	"context"
	"net/http"
	"time"

	"github.com/fnmesh/fnmesh/routing"
	"github.com/fnmesh/fnmesh/routing/internal/account"
	"github.com/fnmesh/fnmesh/routing/internal/contracts"
	"github.com/fnmesh/fnmesh/routing/internal/steer"
)

// A Router is a routing.Router, as they see it.
type Router interface {
	// Update is that of the router, with steers. Those of the last update do not carry over.
	Update(routing.Config, steer.Table) error
	// Compile is routing.Compile with steers, and leaves the router alone.
	Compile(routing.Config, steer.Table) (*routing.Table, error)
	// Listen is that of the router, for the whole account.
	Listen(account.Listener) (stop func())
	// HasContract reports whether an answer of a revision has announced one.
	HasContract(function, tag string) bool
	// HasAnswered reports whether a revision has given a 2xx, which would have.
	HasAnswered(function, tag string) bool
	// Use returns when a revision last answered a call that was no copy, and its open streams.
	Use(function, tag string) (served time.Time, streams int)
	// Addressed returns when an address last led to a revision by other means than its tag.
	Addressed(function, tag string) time.Time
	// Hanging counts the calls to a revision that have waited far longer than their routes take.
	Hanging(function, tag string) int
	// Count sets an observer for which no route is named and no call is timed. Call it first.
	Count(func(*account.Account))
	// Indirect says why calls to a function go through a router that has a feed.
	Indirect(function string) string
	// OnlyDecided reports whether Table.Decide has chosen for many of a function's calls since the
	// router last sent one.
	OnlyDecided(function string) bool
	// Serve is the public entrance for a request whose function its server has chosen, as
	// Router.Transport is.
	Serve(w http.ResponseWriter, r *http.Request, function string)
	// Undirected returns when a caller who is held to no version last called a function.
	Undirected(function string) (last, watchedSince time.Time)
	// Baggage reports whether a function has been seen to pass it on, and when a call to it
	// by the mesh last had none. Both are known only where a release or a use depends on it.
	Baggage(function string) (passes bool, dropped time.Time)
	// SearchContract is Router.Contract, but also tries the paths that frameworks use.
	SearchContract(ctx context.Context, function, tag string) ([]byte, error)
	// Callers returns those who have had an answer under a function's contract.
	Callers(function string) []contracts.Caller
}

// Of returns r's port.
func Of(r *routing.Router) Router { return r.MeshTransport().(Router) }
