// Package direct routes a function's calls in its own process, straight to the
// replicas, by a table that the gateway streams to it.
//
//	t, err := direct.Dial(ctx, os.Getenv("FNMESH_URL"))
//	...
//	sdk.Handle(fn, sdk.WithClient(&retry.Client{Transport: t}))
//
// The gateway needs "serve -direct", or an embedded router [routing.WithFeed]. A call
// that needs the gateway still goes through it, and so does any call that the table
// does not cover. docs/direct.md lists them.
package direct

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"math"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fnmesh/fnmesh/internal/wire/address"
	"github.com/fnmesh/fnmesh/routing"
	"github.com/fnmesh/fnmesh/routing/internal/feed"
	"github.com/fnmesh/fnmesh/routing/internal/port"
	"github.com/fnmesh/fnmesh/routing/internal/upstream"
)

// A Transport sends a request for http://NAME/path or http://NAME-REF/path to that
// function, whatever its port, so use it for calls to functions only. It also takes
// the addresses below the mesh entrance, which a retry.Client with that BaseURL makes.
// It is safe for concurrent use.
//
// It logs to [slog.Default] whenever the way to a function changes, and why.
type Transport struct {
	mesh    *url.URL // with no final slash
	log     *slog.Logger
	gateway *upstream.Transport
	router  *routing.Router
	local   http.RoundTripper // the router's mesh entrance

	view     atomic.Pointer[view] // never nil
	fed      atomic.Bool          // the feed is connected
	names    names
	replicas reach
	tally    tally
	table    table
	witness  witness

	stop    context.CancelFunc
	workers sync.WaitGroup
}

// Dial returns a Transport for the mesh entrance at meshURL. It fails only if that is
// no URL, or ctx has ended: it connects in the background from the first call on, so
// that a function can start before its gateway. Close the Transport when done with it.
func Dial(ctx context.Context, meshURL string) (*Transport, error) {
	return dial(ctx, meshURL, pace{stale: 10 * time.Minute, report: 2 * time.Second, evidence: 200 * time.Millisecond, retry: 5 * time.Second})
}

// A pace holds a Transport's intervals.
type pace struct {
	stale    time.Duration // how long a table serves after its stream has ended
	report   time.Duration // between reports
	evidence time.Duration // between batches of it
	retry    time.Duration // the longest between attempts to connect
}

func dial(ctx context.Context, meshURL string, p pace) (*Transport, error) {
	mesh, err := address.ParseBase(meshURL)
	if err != nil {
		return nil, fmt.Errorf("direct: %w", err)
	}
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	mesh.Path, mesh.RawPath = strings.TrimRight(mesh.Path, "/"), strings.TrimRight(mesh.EscapedPath(), "/")

	t := &Transport{mesh: mesh, log: slog.Default(), gateway: upstream.New(nil)}
	if t.router, err = routing.New(routing.Config{}, routing.WithLogger(t.log)); err != nil {
		return nil, err
	}
	t.table.router, t.table.witness = port.Of(t.router), &t.witness
	t.witness.sample, t.witness.since = math.MaxUint64, time.Now()
	t.table.router.Count(t.count)
	t.local = t.router.MeshTransport()
	t.gateway.SetMaxAge(30 * time.Second) // so that new gateways get their share
	t.gateway.SetLimits(30*time.Second, 0)
	t.view.Store(new(view))
	t.tally.counts = map[kind]*count{}
	t.names.set, t.names.added = map[string]bool{}, make(chan struct{}, 1)

	ctx, t.stop = context.WithCancel(context.WithoutCancel(ctx))
	t.replicas = reach{ctx: ctx, slots: make(chan struct{}, maxProbes), sameHost: isLoopback(mesh.Hostname())}
	t.workers.Go(func() { t.follow(ctx, p) })
	t.workers.Go(func() { t.testify(ctx, p.evidence) })
	t.workers.Go(func() { t.keepReporting(ctx, p.report) })
	return t, nil
}

// Close ends the feed, and sends a last report. Calls in flight may
// finish, and any later ones go through the gateway. It always returns nil.
func (t *Transport) Close() error {
	t.stop()
	t.workers.Wait()
	t.replicas.wait()
	t.view.Store(new(view))
	t.report(context.Background())
	t.gateway.Close()
	return t.router.Close()
}

// post sends the feed a request.
func (t *Transport) post(ctx context.Context, path string, body []byte) (*http.Response, error) {
	r, err := http.NewRequestWithContext(ctx, http.MethodPost, t.mesh.String()+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	r.Header.Set("Content-Type", "application/json")
	address.Authorize(r)
	feed.Seal(r.Header, path, body)
	return t.gateway.RoundTrip(r)
}
