package routing

import (
	"context"
	"net/http"
	"time"

	"github.com/fnmesh/fnmesh/routing/internal/account"
	"github.com/fnmesh/fnmesh/routing/internal/contracts"
	"github.com/fnmesh/fnmesh/routing/internal/steer"
)

// An entrance is a router's transport. That of the mesh is also its face to packages control and
// direct, which find it through package port.
type entrance struct {
	router *Router
	public bool
}

func (e entrance) Serve(w http.ResponseWriter, req *http.Request, function string) {
	e.router.serve(w, req, true, function)
}

func (e entrance) Count(count func(*account.Account)) { e.router.count = count }

func (e entrance) Indirect(function string) string { return e.router.indirect(function) }

func (e entrance) OnlyDecided(function string) bool {
	f := e.router.Table().functions[function]
	return f != nil && f.load.decided.Load() >= manyDecisions
}

func (e entrance) Update(cfg Config, steers steer.Table) error { return e.router.update(cfg, steers) }

func (entrance) Compile(cfg Config, steers steer.Table) (*Table, error) {
	return (&compiler{cfg: &cfg, steers: steers, previous: new(Table)}).compile()
}

func (e entrance) Listen(l account.Listener) (stop func()) { return e.router.listen(&l) }

func (e entrance) HasContract(function, tag string) bool {
	return e.router.contracts.Announced(e.router.Table().instance(function, tag).deploy())
}

func (e entrance) Callers(function string) []contracts.Caller {
	return e.router.contracts.Callers(function)
}

func (e entrance) HasAnswered(function, tag string) bool {
	in := e.router.Table().instance(function, tag)
	return in != nil && in.load.answered.Load()
}

func (e entrance) Use(function, tag string) (served time.Time, streams int) {
	if in := e.router.Table().instance(function, tag); in != nil {
		return unixTime(in.load.served.Load()), in.load.streams.Len()
	}
	return served, 0
}

func (e entrance) Hanging(function, tag string) int {
	if in := e.router.Table().instance(function, tag); in != nil {
		return int(in.load.hanging.Load())
	}
	return 0
}

func (e entrance) Addressed(function, tag string) (at time.Time) {
	if in := e.router.Table().instance(function, tag); in != nil {
		at = unixTime(in.load.addressed.Load())
	}
	return at
}

func (e entrance) Undirected(function string) (last, watchedSince time.Time) {
	if f := e.router.Table().functions[function]; f != nil {
		last = unixTime(f.load.undirected.Load())
	}
	return last, e.router.started
}

func (e entrance) Baggage(function string) (passes bool, dropped time.Time) {
	if f := e.router.Table().functions[function]; f != nil {
		return f.load.baggage.passes.Load(), unixTime(f.load.baggage.dropped.Load())
	}
	return false, dropped
}

func (e entrance) SearchContract(ctx context.Context, function, tag string) ([]byte, error) {
	return e.router.contract(ctx, function, tag, contracts.UsualPaths())
}
