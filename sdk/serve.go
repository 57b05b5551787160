package sdk

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	"github.com/fnmesh/fnmesh/internal/wire/chain"
	"github.com/fnmesh/fnmesh/sdk/internal/scope"
)

const defaultMaxInFlight = 1000

// Serve serves a function as the zero [Server] does: on $PORT, until SIGTERM or
// the end of ctx. It returns nil after a clean shutdown.
func Serve(ctx context.Context, handler http.Handler) error {
	return Server{}.Serve(ctx, handler)
}

// A Server says how a function is served. Zero fields take their defaults, and
// a negative limit or duration means none.
//
// It speaks HTTP/1.1 and unencrypted HTTP/2, and answers two paths itself:
// /_/health is 200 while it listens, and /_/ready is 200 while it wants calls.
// /__internal/health, which Nuclio probes, is the same as /_/ready. Under
// Nuclio, the default listener comes with one for its probe of /live on 8082.
type Server struct {
	// Listener is served, and closed at the end. The default listens on $PORT,
	// which is a number, or an address such as 127.0.0.1:9000 for one interface;
	// else, behind of-watchdog, at its $http_upstream_url or $upstream_url; else
	// on port 8080.
	Listener net.Listener
	// Ready is asked on each readiness probe. An error is logged, and makes the
	// answer 503.
	Ready func(context.Context) error
	// MaxInFlight is the most calls served at once. Further calls, and readiness
	// probes, get a 429. The default is 1,000.
	MaxInFlight int
	// MaxBackground is the most tasks of [Go] that run at once. The default is
	// 1,000.
	MaxBackground int
	// BackgroundTimeout ends the context of each such task. The default is 5m.
	BackgroundTimeout time.Duration

	// ReadHeaderTimeout bounds the reading of a request's header. The default
	// is 10s.
	ReadHeaderTimeout time.Duration
	// ReadTimeout bounds the reading of a whole request, except one that is
	// handled as an Event[io.Reader]. The default is 1m.
	ReadTimeout time.Duration
	// WriteTimeout bounds the time from a request's header to the end of its
	// response. The default is none, as it would cut streams.
	WriteTimeout time.Duration
	// IdleTimeout is how long an unused connection is kept. The default is 2m.
	IdleTimeout time.Duration

	// DrainDelay is how long new calls are still served after the server turns
	// unready, since balancers take time to notice. SIGINT skips it. The
	// default is 2s, or behind of-watchdog 1s more than it goes on forwarding.
	DrainDelay time.Duration
	// DrainTimeout is how long calls and background tasks then have to finish,
	// before they are cut off and Serve fails. The default is 25s.
	DrainTimeout time.Duration

	// Logger gets the server's own messages. The default is [slog.Default].
	Logger *slog.Logger
}

// Serve serves handler until SIGTERM, SIGINT or the end of ctx, none of which
// cancels a call. It then drains, and returns nil if every call and background
// task finished. A second signal has its usual effect.
func (s Server) Serve(ctx context.Context, handler http.Handler) error {
	if handler == nil {
		panic("sdk.Serve: nil handler")
	}
	if err := chain.CheckKeys(); err != nil {
		return err
	}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM, os.Interrupt)
	defer signal.Stop(signals)

	if s.Listener == nil {
		stop, err := answerNuclio()
		if err != nil {
			return err
		}
		defer stop()
		if s.Listener, err = listen(); err != nil {
			return err
		}
	}
	log := cmp.Or(s.Logger, slog.Default())
	calls, cancelCalls := context.WithCancel(context.WithoutCancel(ctx))
	defer cancelCalls()
	tasks := &scope.Tasks{Limit: s.MaxBackground, Timeout: s.BackgroundTimeout}
	calls = tasks.Own(calls)
	g := &gate{next: handler, ready: s.Ready, limit: int64(cmp.Or(s.MaxInFlight, defaultMaxInFlight)), log: log}
	server := &http.Server{
		Handler:           g,
		ReadHeaderTimeout: cmp.Or(s.ReadHeaderTimeout, 10*time.Second),
		ReadTimeout:       cmp.Or(s.ReadTimeout, time.Minute),
		WriteTimeout:      s.WriteTimeout,
		IdleTimeout:       cmp.Or(s.IdleTimeout, 2*time.Minute),
		BaseContext:       func(net.Listener) context.Context { return calls },
		ErrorLog:          slog.NewLogLogger(log.Handler(), slog.LevelWarn),
		Protocols:         new(http.Protocols),
	}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	defer server.Close()

	log.Info("listening", "address", s.Listener.Addr().String())
	stopped := make(chan error, 1)
	go func() { stopped <- server.Serve(s.Listener) }()
	delay := cmp.Or(s.DrainDelay, defaultDrainDelay())
	select {
	case err := <-stopped:
		return err
	case <-ctx.Done():
	case received := <-signals:
		if received == os.Interrupt {
			delay = 0
		}
	}
	signal.Stop(signals)

	g.draining.Store(true)
	log.Info("draining", "in_flight", g.inFlight.Load())
	time.Sleep(delay)
	err := shutDown(calls, server, g, tasks, cmp.Or(s.DrainTimeout, 25*time.Second))
	if served := <-stopped; !errors.Is(served, http.ErrServerClosed) {
		return errors.Join(served, err)
	}
	return err
}

// shutDown stops listening, and waits for the calls in flight and their
// background work.
func shutDown(ctx context.Context, server *http.Server, g *gate, tasks *scope.Tasks, timeout time.Duration) error {
	if timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	err := server.Shutdown(ctx)
	// Shutdown does not wait for handlers that took over their connections.
	for g.inFlight.Load() > 0 && ctx.Err() == nil {
		time.Sleep(10 * time.Millisecond)
	}
	if n := g.inFlight.Load(); n > 0 {
		return fmt.Errorf("%d calls still in flight after the DrainTimeout of %v: %w", n, timeout, ctx.Err())
	}
	if n := tasks.Wait(ctx); n > 0 {
		return fmt.Errorf("%d background tasks still running after the DrainTimeout of %v: %w", n, timeout, ctx.Err())
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return nil // only connections with no call were left
	}
	return err
}

func listen() (net.Listener, error) {
	if value := os.Getenv("PORT"); value != "" {
		host, port, err := net.SplitHostPort(value)
		if err != nil {
			port = value
		}
		if _, err := strconv.ParseUint(port, 10, 16); err != nil {
			return nil, fmt.Errorf("PORT is %q, which is neither a port number nor HOST:PORT", value)
		}
		return net.Listen("tcp", net.JoinHostPort(host, port))
	}
	// of-watchdog holds port 8080 itself.
	upstream := watchdogUpstream()
	if upstream == "" {
		return net.Listen("tcp", ":8080")
	}
	u, err := url.Parse(upstream)
	if err != nil || u.Port() == "" {
		return nil, fmt.Errorf("of-watchdog's upstream URL %q names no port", upstream)
	}
	return net.Listen("tcp", u.Host)
}
