package routing

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fnmesh/fnmesh/internal/loop"
	"github.com/fnmesh/fnmesh/internal/wire/chain"
	"github.com/fnmesh/fnmesh/routing/internal/account"
	"github.com/fnmesh/fnmesh/routing/internal/admit"
	"github.com/fnmesh/fnmesh/routing/internal/alarm"
	"github.com/fnmesh/fnmesh/routing/internal/contracts"
	"github.com/fnmesh/fnmesh/routing/internal/feed"
	"github.com/fnmesh/fnmesh/routing/internal/recent"
	"github.com/fnmesh/fnmesh/routing/internal/steer"
	"github.com/fnmesh/fnmesh/routing/internal/upstream"
)

// A Router forwards calls to the revisions that its table chooses. As an
// [http.Handler] it is the public entrance: it hides private functions, and
// believes nothing that a client says about its chain. It is safe for
// concurrent use.
type Router struct {
	options  options
	started  time.Time
	count    func(*account.Account) // an observer that needs neither routes nor hangs
	current  atomic.Pointer[generation]
	upstream *upstream.Transport
	send     http.RoundTripper // upstream, within the middleware
	feed     *feed.Server      // nil unless it has one
	buffers  sync.Pool
	alarms   alarm.Pool

	limiter      admit.Limiter
	defaultCalls int
	kept         loop.Store // the bodies that calls share memory for

	listeners atomic.Pointer[[]*account.Listener] // nil if there are none
	log       account.Log
	contracts contracts.Registry
	recent    recent.Sample[keptCall]
	shadows   sync.Map // those under way, by the link of their copies

	// open ends on Close, and with it what the router itself keeps running.
	open  context.Context
	close context.CancelFunc

	updating sync.Mutex
	starting sync.RWMutex // keeps a mirror from starting while Close waits
	mirrors  sync.WaitGroup
}

// A generation is a table for as long as it is the router's.
type generation struct {
	*Table
	replaced chan struct{}
}

// New returns a router for cfg. It fails as [Compile] does, and also if a
// revision has no endpoint or $FNMESH_KEY is malformed. Close the router when done with it.
func New(cfg Config, options ...Option) (*Router, error) {
	if err := chain.CheckKeys(); err != nil {
		return nil, err
	}
	r := &Router{started: time.Now(), options: newOptions(options)}
	r.log.Logger = r.options.logger
	r.defaultCalls = admit.DefaultCalls()
	r.upstream = upstream.New(r.options.transport)
	r.send = r.options.wrap(r.upstream)
	r.open, r.close = context.WithCancel(context.Background())
	r.startFeed()
	r.current.Store(&generation{&Table{hooks: r.options.hooks}, make(chan struct{})})
	if err := r.Update(cfg); err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

// Update has new calls decided by cfg; those in flight keep their revision. A
// bad Config is refused whole, and changes nothing. Only the functions that
// changed are compiled again, and connections, replica health and retry budgets
// carry over.
func (r *Router) Update(cfg Config) error { return r.update(cfg, steer.Table{}) }

func (r *Router) update(cfg Config, steers steer.Table) error {
	r.updating.Lock()
	defer r.updating.Unlock()
	if r.open.Err() != nil {
		return errors.New("the router is closed")
	}
	old := r.current.Load()
	cfg = r.localize(cfg)
	c := &compiler{cfg: &cfg, steers: steers, previous: old.Table, needEndpoints: true}
	table, err := c.compile()
	if err != nil {
		return err
	}
	r.upstream.SetMaxAge(table.replicas.MaxConnectionAge)
	r.upstream.SetLimits(table.replicas.MaxIdle, table.limits.HeaderBytes)
	r.current.Store(&generation{table, make(chan struct{})})
	close(old.replaced)
	r.publish(cfg, c.steers, table)
	table.endStreams(old.Table)
	r.logSetbacks(c.setbacks)
	r.startRehearsals(table, steers)
	r.contracts.Keep(func(d contracts.Deploy) bool { return table.instance(d.Function, d.Tag).deploy() == d }, func(function string) bool { return table.functions[function] != nil })
	return nil
}

// Table returns the table in force.
func (r *Router) Table() *Table { return r.current.Load().Table }

// Close refuses new calls with a 503, ends mirrored calls and WebSockets, and
// closes idle connections. Other calls in flight may finish; to wait for them,
// shut the servers down first. It always returns nil.
func (r *Router) Close() error {
	r.starting.Lock()
	r.close()
	r.starting.Unlock()
	r.mirrors.Wait()
	r.recent.Retain(func(string) bool { return false })
	r.upstream.Close()
	return nil
}

// ServeHTTP is the public entrance.
func (r *Router) ServeHTTP(w http.ResponseWriter, req *http.Request) { r.serve(w, req, true, "") }

// Mesh returns the entrance for functions that call one another. It reaches
// private functions, and of the chain's baggage it verifies only the attributes and
// the mirror's mark, so serve it on a private network only.
func (r *Router) Mesh() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if !r.feed.Takes(w, req) {
			r.serve(w, req, false, "")
		}
	})
}
