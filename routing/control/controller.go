package control

import (
	"context"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/fnmesh/fnmesh/routing"
	"github.com/fnmesh/fnmesh/routing/control/internal/deepcopy"
	"github.com/fnmesh/fnmesh/routing/control/internal/evidence"
	"github.com/fnmesh/fnmesh/routing/control/internal/state"
	"github.com/fnmesh/fnmesh/routing/internal/port"
	"github.com/fnmesh/fnmesh/routing/internal/tagof"
)

// Options configure a [Controller]. Every field is optional.
type Options struct {
	// Store keeps changes, history and rollouts. The default is a [MemoryStore].
	Store Store
	// Source finds revisions. By default only the configuration lists them.
	Source Source
	// Leader reports whether this controller is now the one that judges and steps
	// rollouts, from the calls that its own router and its Peers serve. It is asked
	// several times a second, and must not block. The default is always.
	//
	// Two leaders at once cannot repeat or skip a step, since each step is a
	// compare-and-swap. They only add up their risks of a false rollback. With Peers, another
	// controller stands in for a leader that is silent or has other files. Whichever
	// convicts a canary saves that.
	Leader func() bool
	// Peers reaches the other controllers that share the store. By default a rollout
	// is judged by the calls of the leader alone.
	Peers Peers
	// Check lets an embedder judge a step by evidence of its own, such as a query of its
	// metrics. The leader calls it for each function of each rollout, ten times an
	// interval and at least every 30 seconds, which is also its deadline. An error that
	// wraps [ErrWorse] fails the rollout. Any other holds the step until a later call
	// returns nil. Its text is shown and saved.
	Check func(ctx context.Context, function string, r Rollout) error
	// Notify is given each event that the configuration's receivers get: at least once, in
	// order, and only by the leader. After an error it is given the same event again. It
	// delays nothing else, and has 15 seconds.
	Notify func(context.Context, Event) error
	// Logger is told of changes and failures, and is also the router's unless
	// Router gives it another. The default is [slog.Default].
	Logger *slog.Logger
	// Router holds options for the router.
	Router []routing.Option
}

// A Controller owns a router and changes it at run time. It is safe for
// concurrent use.
//
// Each method that makes a change takes the reason for it, which may be empty,
// and returns the entry that it added to the history. By then the change is
// saved, unless [Controller.Withdraw] says otherwise, and this controller's router has it.
type Controller struct {
	router   *routing.Router
	port     port.Router
	store    Store
	leader   func() bool
	peered   bool
	notifier notifier
	log      *slog.Logger

	life    context.Context // ends with Close
	stop    context.CancelFunc
	workers sync.WaitGroup

	// storeTurn is held across each use of the store, so that states are adopted
	// in the order in which they were saved. Reloads never wait for it.
	storeTurn chan struct{}
	version   *string // of in.Document; guarded by storeTurn
	evidence  *evidence.Collector

	// mu guards the rest, and orders router updates. No call takes it. Locks are taken in these
	// orders, and any other is a leaf:
	//
	//	storeTurn > mu > the router's updating
	//	            mu > evidence's inbox > the chains, the onward calls > a trial
	//	a call's Tracker > evidence's inbox
	mu       sync.Mutex
	in       state.Inputs
	serving  *state.Composite // what the router has
	served   chan struct{}    // closed when that is replaced
	deafen   func()           // stops listening to the router; nil without a rollout
	reload   health
	source   health
	loadErr  error // why the saved state is not in force
	saveErr  error // why the controller's own change is not saved
	writeErr error // why the store refused the last write
	trusted  trust
}

// New returns a controller whose router serves cfg, with the saved changes over
// it. It fails if cfg is bad, or if the saved state cannot be read, is corrupt
// or is of a newer format; the store is then left as it was.
//
// The context bounds only the first read of the store. Call [Controller.Close]
// to stop the controller.
func New(ctx context.Context, cfg routing.Config, opts Options) (*Controller, error) {
	c := &Controller{store: opts.Store, leader: opts.Leader, log: opts.Logger, storeTurn: make(chan struct{}, 1), served: make(chan struct{})}
	c.peered = opts.Peers != nil
	c.notifier = notifier{embedder: opts.Notify, sending: map[string]bool{}, failure: map[string]error{}}
	c.notifier.transport = &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true} // news is rare
	if c.store == nil {
		c.store = new(MemoryStore)
	}
	if c.leader == nil {
		c.leader = func() bool { return true }
	}
	if c.log == nil {
		c.log = slog.Default()
	}

	var err error
	if c.router, err = routing.New(routing.Config{}, slices.Concat([]routing.Option{routing.WithLogger(c.log)}, opts.Router)...); err != nil {
		return nil, err
	}
	c.port = port.Of(c.router)
	c.life, c.stop = context.WithCancel(context.WithValue(context.WithoutCancel(ctx), authorKey{}, ""))
	c.evidence = evidence.New(evidence.Options{Peers: opts.Peers, Check: opts.Check, Log: c.log, Workers: &c.workers, Life: c.life})
	in := state.Inputs{Base: deepcopy.Of(cfg), Sourced: opts.Source != nil, Facts: c.port, Alone: opts.Leader == nil && !c.peered, Hears: opts.Notify != nil}
	if err := c.open(ctx, in); err != nil {
		c.Close()
		return nil, err
	}
	c.reload.note(nil)

	changed := make(chan struct{}, 1)
	c.workers.Go(func() { c.run(changed) })
	c.workers.Go(c.judge)
	c.workers.Go(c.keepGates)
	c.workers.Go(c.followDeploys)
	c.workers.Go(c.notify)
	c.workers.Go(func() {
		c.store.Watch(c.life, func() {
			select {
			case changed <- struct{}{}:
			default:
			}
		})
	})
	if opts.Source != nil {
		c.workers.Go(func() { opts.Source.Watch(c.life, c.discovered) })
		c.workers.Go(c.saveUse)
	}
	return c, nil
}

// open serves the first configuration, with the saved state over it.
func (c *Controller) open(ctx context.Context, in state.Inputs) error {
	table, err := c.checkBase(in)
	if err != nil {
		return err
	}
	shareLabels(in.Base, table)
	st, version, err := c.load(ctx)
	if err != nil {
		return err
	}
	in.Document, in.SavedID, c.version = st, st.LastID, &version
	in.Lapsed = in.LapsesSince(nil)
	return c.serve(in)
}

// checkBase makes sure that the configuration stands by itself. One that leant
// on a run-time alias would break when the alias was cleared.
func (c *Controller) checkBase(in state.Inputs) (*routing.Table, error) {
	return c.router.Compile(in.Frame())
}

// shareLabels has a configuration that nothing reads yet use its table's copy of each
// revision's labels, since those take more memory than all the rest of it.
func shareLabels(cfg routing.Config, table *routing.Table) {
	for name, f := range cfg.Functions {
		set := table.Revisions(name)
		for i, r := range f.Revisions {
			if set == nil || len(r.Labels) == 0 {
				continue
			}
			if same, _ := set.Lookup(tagof.Revision(r)); maps.Equal(same.Labels, r.Labels) {
				f.Revisions[i].Labels = same.Labels
			}
		}
	}
}

// Router returns the controller's router, to serve calls with. Update and close
// it only through the controller.
func (c *Controller) Router() *routing.Router { return c.router }

// Close stops watching and stepping, and closes the router. A rollout stays in
// the store, for the next controller to resume.
func (c *Controller) Close() error {
	c.stop()
	c.workers.Wait()
	return c.router.Close()
}

// Update replaces the configuration, of which it keeps a copy. A bad one is
// refused whole: the last good one goes on serving, and the error shows in
// [Controller.Status]. No run-time change can make a configuration bad, or good.
func (c *Controller) Update(cfg routing.Config) error {
	cfg = deepcopy.Of(cfg)
	c.mu.Lock()
	defer c.mu.Unlock()
	in := c.in
	in.Base = cfg
	table, err := c.checkBase(in)
	if err == nil {
		shareLabels(cfg, table)
		in.Lapsed = in.LapsesSince(&c.in.Base)
		err = c.serve(in)
	}
	c.noteReload(err)
	return err
}

// Reload is [Controller.Update] in the form that a watcher of files calls: with
// either a configuration, or the error that kept it from loading.
func (c *Controller) Reload(cfg routing.Config, err error) {
	if err == nil {
		_ = c.Update(cfg) // it logs and shows its own error
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.noteReload(err)
}

// inputs returns those that are being served.
func (c *Controller) inputs() state.Inputs {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.in
}

// snapshot returns what is being served, and a channel that is closed when that is replaced.
func (c *Controller) snapshot() (state.Inputs, *state.Composite, <-chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.in, c.serving, c.served
}

func (c *Controller) noteReload(err error) {
	c.logChange("the last good configuration is still serving", c.reload.err, err)
	c.reload.note(err)
}

// serve gives the router what in amounts to, or else changes nothing. The caller
// holds c.mu.
func (c *Controller) serve(in state.Inputs) error {
	in, trusted := in.Reconcile(c.in)
	next := in.Compose(false, time.Now())
	if err := c.port.Update(next.Config, next.Steers); err != nil {
		// Looking for the part at fault is slow, so it waits until one is.
		next = in.Compose(true, time.Now())
		if err := c.port.Update(next.Config, next.Steers); err != nil {
			return err
		}
	}
	c.in, c.serving = in, next
	c.noteTrust(trusted)
	c.evidence.Open(next.Steps)
	switch {
	case len(next.Steps) > 0 && c.deafen == nil:
		c.deafen = c.port.Listen(c.evidence.Listener())
	case len(next.Steps) == 0 && c.deafen != nil:
		c.deafen()
		c.deafen = nil
	}
	close(c.served)
	c.served = make(chan struct{})
	return nil
}

// logChange logs an error unless it only repeats the last one.
func (c *Controller) logChange(consequence string, last, err error) {
	if err != nil && errorText(err) != errorText(last) {
		c.log.Error(consequence, "error", err)
	}
}

// health is how an input is doing.
type health struct {
	updated time.Time // when it was last good
	err     error
}

func (h *health) note(err error) {
	h.err = err
	if err == nil {
		h.updated = time.Now()
	}
}
