package direct_test

import (
	"bytes"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fnmesh/fnmesh/internal/testkit/need"
	"github.com/fnmesh/fnmesh/routing"
	"github.com/fnmesh/fnmesh/routing/admin"
	"github.com/fnmesh/fnmesh/routing/control"
	"github.com/fnmesh/fnmesh/routing/direct"
	"github.com/fnmesh/fnmesh/routing/internal/feed"
)

// before returns another way to g's mesh entrance, on which meddle sees each request first, and
// reports whether it goes on.
func before(t *testing.T, g gateway, meddle func(http.ResponseWriter, *http.Request) bool) string {
	s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if meddle(w, r) {
			g.Mesh().ServeHTTP(w, r)
		}
	}))
	t.Cleanup(s.Close)
	return s.URL
}

// unsealing has a client pass for one with no key.
func unsealing(_ http.ResponseWriter, r *http.Request) bool {
	r.Header.Del("Fnmesh-Seal")
	return true
}

type rolling struct {
	*control.Controller
	gateway
	meter *admin.Meter
}

// roll gives half of imdb's users to v2, for as long as the test lasts.
func roll(t *testing.T, plan control.Plan) rolling {
	cfg, meter := newConfig(newReplica(t).URL), new(admin.Meter)
	editIMDb(&cfg, func(f *routing.Function) { f.Revisions[1].Candidate = true })
	c, err := control.New(t.Context(), cfg, control.Options{Router: []routing.Option{routing.WithObserver(meter.Observe), routing.WithFeed(meter.ObserveBatch)}})
	require.NoError(t, err)
	t.Cleanup(func() { c.Close() })
	go meter.Run(t.Context(), c.Router())
	plan.Canary, plan.Steps, plan.Interval, plan.Ignore = "v2", []float64{50}, time.Hour, []string{"contract", "latency"}
	_, err = c.StartRollout(t.Context(), "imdb", plan, "")
	require.NoError(t, err)
	return rolling{c, serveMesh(t, c.Router()), meter}
}

func (r rolling) imdb() control.FunctionStatus { return r.Status().Functions[1] }

func (r rolling) tries() int {
	return r.imdb().Rollout.OnCanary.Tries + r.imdb().Rollout.OnBaseline.Tries
}

// canaryUsers counts those of 40 who get v2.
func (c client) canaryUsers() (n int) {
	for user := range 40 {
		if c.get("http://imdb/", "X-User", strconv.Itoa(user)).Tag == "v2" {
			n++
		}
	}
	return n
}

func TestEachDirectCallOfARolloutCountsOnce(t *testing.T) {
	t.Parallel()
	r := roll(t, control.Plan{})
	var batches atomic.Int64
	c := dial(t, before(t, r.gateway, func(_ http.ResponseWriter, req *http.Request) bool {
		if req.URL.Path != feed.EvidencePath {
			return true
		}
		// Somebody sends each batch again, and then with other content.
		batches.Add(1)
		body, _ := io.ReadAll(req.Body)
		forged := feed.Batch{Client: 1, Number: 1, Accounts: []feed.Told{{Function: "imdb", Revision: "v2"}}}
		for want, body := range map[int][]byte{http.StatusNoContent: body, http.StatusForbidden: forged.Encode()} {
			again, answer := req.Clone(req.Context()), httptest.NewRecorder()
			again.Body = io.NopCloser(bytes.NewReader(body))
			r.Mesh().ServeHTTP(answer, again)
			assert.Equal(t, want, answer.Code)
		}
		req.Body = io.NopCloser(bytes.NewReader(body))
		return true
	}))
	c.await(true, "http://other/")
	calls := 1
	for ; !c.get("http://imdb/", "X-User", "first").Direct; calls++ {
		require.Less(t, calls, 100_000)
	}
	assert.InDelta(t, 20, c.canaryUsers(), 10)
	require.Eventually(t, func() bool { return r.tries() >= calls+40 }, patience, tick)
	require.NoError(t, c.Close())
	assert.Equal(t, calls+40, r.tries())
	assert.Positive(t, batches.Load())

	status := r.meter.Status(r.Controller)
	assert.EqualValues(t, 41, status.Traffic["imdb"]["v1"].Direct+status.Traffic["imdb"]["v2"].Direct)
	assert.Contains(t, r.imdb().Indirect, "$FNMESH_KEY")
}

func TestAClientThatCannotReportSparesTheCanary(t *testing.T) {
	t.Parallel()
	r := roll(t, control.Plan{})
	var refusing atomic.Bool
	c := dial(t, before(t, r.gateway, func(w http.ResponseWriter, req *http.Request) bool {
		if req.URL.Path == feed.EvidencePath && refusing.Load() {
			w.WriteHeader(http.StatusBadGateway)
			return false
		}
		return true
	}))
	c.await(true, "http://imdb/")
	for _, refused := range []bool{false, true, false} {
		refusing.Store(refused)
		require.Eventually(t, func() bool { return c.canaryUsers() == 0 == refused }, patience, tick)
	}
	r.Close()
	require.Eventually(t, func() bool { return c.canaryUsers() == 0 }, patience, tick)
	assert.Equal(t, "v1", c.get("http://imdb/").Tag)
}

// A blackHole is a way to a gateway whose connections so far can all be made to drop their data.
type blackHole struct {
	net.Listener
	accepted, lost atomic.Int64
}

type losable struct {
	net.Conn
	hole   *blackHole
	number int64
}

func (h *blackHole) Accept() (net.Conn, error) {
	conn, err := h.Listener.Accept()
	return losable{conn, h, h.accepted.Add(1)}, err
}

func (c losable) Write(p []byte) (int, error) {
	if c.number <= c.hole.lost.Load() {
		return len(p), nil
	}
	return c.Conn.Write(p)
}

func TestAfterASilentFeedNoPooledConnectionIsTried(t *testing.T) {
	need.Time(t)
	t.Parallel()
	cfg := newConfig(newReplica(t).URL)
	g := newGateway(t, cfg)
	const pooled = 30
	var waiting sync.WaitGroup
	var subscriptions atomic.Int64
	waiting.Add(pooled)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == feed.Path {
			subscriptions.Add(1)
		} else if r.URL.RawQuery == "together" {
			waiting.Done()
			waiting.Wait()
		}
		g.Mesh().ServeHTTP(w, r)
	}))
	hole := &blackHole{Listener: server.Listener}
	server.Listener = hole
	server.Start()
	t.Cleanup(server.Close)
	transport, err := direct.Dial(t.Context(), server.URL)
	require.NoError(t, err)
	t.Cleanup(func() { transport.Close() })
	c := client{transport, t}
	c.await(true, "http://imdb/")
	var callers sync.WaitGroup
	for range pooled {
		callers.Go(func() { c.get(server.URL + "/?together") })
	}
	callers.Wait()

	hole.lost.Store(hole.accepted.Load())
	began, before := time.Now(), subscriptions.Load()
	editIMDb(&cfg, func(f *routing.Function) { f.Revisions[1].Withdrawn = true })
	require.NoError(t, g.Update(cfg))
	require.Eventually(t, func() bool { return c.get("http://imdb/").Tag == "v1" }, patience, 20*time.Millisecond)
	t.Logf("the withdrawal took %v to arrive", time.Since(began).Round(100*time.Millisecond))
	assert.Equal(t, before+1, subscriptions.Load())
}
