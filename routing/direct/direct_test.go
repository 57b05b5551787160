package direct_test

import (
	"context"
	"fmt"
	"io"
	"iter"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fnmesh/fnmesh/internal/testkit/need"
	"github.com/fnmesh/fnmesh/retry"
	"github.com/fnmesh/fnmesh/revision"
	"github.com/fnmesh/fnmesh/routing"
	"github.com/fnmesh/fnmesh/routing/direct"
	"github.com/fnmesh/fnmesh/routing/internal/contracts"
	"github.com/fnmesh/fnmesh/routing/internal/feed"
	"github.com/fnmesh/fnmesh/routing/internal/port"
	"github.com/fnmesh/fnmesh/sdk"
)

func TestDialRefusesWhatIsNoURL(t *testing.T) {
	for _, url := range []string{"", "gateway:8081", "http://gateway?x=1"} {
		_, err := direct.Dial(t.Context(), url)
		require.ErrorContains(t, err, "http[s]://HOST")
	}
}

func TestCallsGoDirectOnceTheTableHasCome(t *testing.T) {
	t.Parallel()
	g := newGateway(t, newConfig(newReplica(t).URL))
	c := dial(t, g.mesh.URL)
	first := c.get("http://imdb/a%2Fb?q=1;2")
	assert.Equal(t, []any{false, "/a%2Fb?q=1;2"}, []any{first.Direct, first.URI})

	for url, tag := range map[string]string{
		"http://imdb": "v2", "http://imdb:8080": "v2", "http://imdb-v1": "v1",
		g.mesh.URL + "/function/imdb": "v2", g.mesh.URL + "/release/imdb/%3C2": "v1",
	} {
		c.await(true, url+"/")
		e := c.get(url + "/a%2Fb?q=1;2")
		assert.Equal(t, []any{tag, "/a%2Fb?q=1;2"}, []any{e.Tag, e.URI}, url)
	}
	assert.Equal(t, []string{"imdb"}, c.Table().Functions(), "it gets only what it calls")
	assert.Equal(t, "not-found", c.get("http://nobody/").Code)

	c.Close()
	assert.Equal(t, http.StatusOK, c.get("http://imdb/").Status)
}

func TestAMeshBelowAPath(t *testing.T) {
	t.Parallel()
	g := newGateway(t, newConfig(newReplica(t).URL))
	front := httptest.NewServer(http.StripPrefix("/mesh", g.Mesh()))
	t.Cleanup(front.Close)
	c := dial(t, front.URL+"/mesh/")
	assert.Equal(t, "/x", c.get("http://imdb/x").URI)
	c.await(true, front.URL+"/mesh/function/imdb/x")
	assert.Equal(t, "/x", c.get(front.URL+"/mesh/function/imdb/x").URI)
}

func TestAHandlersChainIsPassedOnEitherWay(t *testing.T) {
	t.Parallel()
	g := newGateway(t, newConfig(newReplica(t).URL))
	for _, wrap := range []func(http.RoundTripper) http.RoundTripper{
		func(via http.RoundTripper) http.RoundTripper { return via },
		func(via http.RoundTripper) http.RoundTripper { return &retry.Client{Transport: via} },
	} {
		via := &http.Client{Transport: wrap(dial(t, g.mesh.URL))}
		front := httptest.NewServer(sdk.Wrap(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			out, _ := http.NewRequestWithContext(r.Context(), http.MethodPost, "http://imdb/", r.Body)
			if resp, err := via.Do(out); assert.NoError(t, err) {
				defer resp.Body.Close()
				_, _ = io.Copy(w, resp.Body)
			}
		})))
		defer front.Close()
		require.Eventually(t, func() bool {
			e, err := send(front.Client().Transport, http.MethodPost, front.URL, strings.NewReader("body"), "Baggage", inChain)
			assert.NoError(t, err)
			assert.Equal(t, []string{"fnmesh.from=imdb,fnmesh.key=1,fnmesh.depth=2,fnmesh-rev=v2", "body"}, []string{e.Baggage, e.Body})
			return e.Direct
		}, patience, tick)
	}
}

func TestChangesArriveAndFailNoCall(t *testing.T) {
	t.Parallel()
	cfg := newConfig(newReplica(t).URL)
	g := newGateway(t, cfg)
	c := dial(t, g.mesh.URL)
	c.await(true, "http://imdb/")

	editIMDb(&cfg, func(f *routing.Function) { f.Revisions[1].Withdrawn = true })
	require.NoError(t, g.Update(cfg))
	require.Eventually(t, func() bool { return c.get("http://imdb/").Tag == "v1" }, patience, tick)
	assert.Equal(t, "withdrawn", c.get(g.mesh.URL+"/release/imdb/v2/").Code)

	// A function takes a name from a reference, and gives it back.
	cfg.Functions["imdb-v1"] = routing.Function{Revisions: []revision.Revision{{Tag: "v9"}}}
	for _, tag := range []string{"v9", "v1"} {
		require.NoError(t, g.Update(cfg))
		require.Eventually(t, func() bool {
			e := c.get("http://imdb-v1/")
			assert.Equal(t, http.StatusOK, e.Status)
			return e.Direct && e.Tag == tag
		}, patience, tick)
		delete(cfg.Functions, "imdb-v1")
	}

	delete(cfg.Functions, "imdb")
	require.NoError(t, g.Update(cfg))
	require.Eventually(t, func() bool { return c.get("http://imdb/").Code == "not-found" }, patience, tick)
}

func TestNoCallFailsWhenTheGatewayIsKilledUnderLoad(t *testing.T) {
	t.Parallel()
	cfg := newConfig("")
	doomed := newReplica(t)
	endpoints := []string{newReplica(t).URL, doomed.URL}
	cfg.Functions = map[string]routing.Function{"imdb": {
		Revisions: []revision.Revision{{Tag: "v1", Endpoints: endpoints}, {Tag: "v2", Endpoints: endpoints}},
		Rules:     []routing.Rule{{To: revision.Weights{"v1": 90, "v2": 10}}},
	}}
	g := newGateway(t, cfg)
	c := dial(t, g.mesh.URL)
	c.await(true, "http://imdb/")

	var calls atomic.Int64
	load := func(each int) {
		var callers sync.WaitGroup
		for range 8 {
			callers.Go(func() {
				for range each {
					e := c.get("http://imdb/")
					assert.Equal(t, []any{http.StatusOK, true}, []any{e.Status, e.Direct})
					if calls.Add(1) == 500 {
						g.kill()
					}
				}
			})
		}
		callers.Wait()
	}
	load(250)
	require.Eventually(t, func() bool { return !c.Fed() }, patience, tick)
	doomed.Close() // with no gateway, the other replica must do
	load(25)
}

func TestATableServesForSoLongWithoutItsGateway(t *testing.T) {
	t.Parallel()
	g := newGateway(t, newConfig(newReplica(t).URL))
	var down atomic.Bool
	balancer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if down.Load() {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		g.Mesh().ServeHTTP(w, r)
	}))
	defer balancer.Close()
	transport, err := direct.DialQuickly(t.Context(), balancer.URL, 300*time.Millisecond)
	require.NoError(t, err)
	defer transport.Close()
	c := client{transport, t}
	c.await(true, "http://imdb/")

	down.Store(true)
	broke := time.Now()
	balancer.CloseClientConnections()
	require.Eventually(t, func() bool {
		e, _ := send(c, http.MethodGet, "http://imdb/", nil)
		return e.Status == http.StatusBadGateway
	}, patience, tick)
	assert.GreaterOrEqual(t, time.Since(broke), 300*time.Millisecond)
	down.Store(false)
	c.await(true, "http://imdb/")
}

func TestAGatewayThatCannotBeFollowedGetsEveryCall(t *testing.T) {
	t.Parallel()
	endpoint := newReplica(t).URL
	table := func(route, shared, function string) string {
		return fmt.Sprintf(`{"Routes":{"imdb":{"Function":"imdb"%s}},"Shared":{"Endpoint":%q%s},"Functions":{"imdb":{"Revisions":[{"Tag":"v1"}]%s}}}`+"\n",
			route, endpoint, shared, function)
	}
	for name, later := range map[string]struct{ contentType, line string }{
		"no feed":              {},
		"another version":      {"application/vnd.fnmesh.feed.v2+jsonl", table("", "", "")},
		"a new kind of route":  {feed.ContentType, table(`,"Novel":true`, "", "")},
		"a new setting":        {feed.ContentType, table("", `,"Novel":true`, "")},
		"a new action":         {feed.ContentType, table("", "", `,"Rules":[{"Novel":true}]`)},
		"a new sticky source":  {feed.ContentType, table("", "", `,"Sticky":["novel"]`)},
		"a route to nowhere":   {feed.ContentType, `{"Routes":{"imdb":{"Function":"x"}},"Shared":{}}` + "\n"},
		"something other than": {feed.ContentType, "<html>\n"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			router, err := routing.New(newConfig(endpoint))
			require.NoError(t, err)
			defer router.Close()
			var replaced atomic.Bool
			s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				switch {
				case r.URL.Path != feed.Path, replaced.Load() && later.line == "":
					router.Mesh().ServeHTTP(w, r)
				case replaced.Load():
					w.Header().Set("Content-Type", later.contentType)
					fmt.Fprint(w, later.line)
				default:
					w.Header().Set("Content-Type", feed.ContentType)
					fmt.Fprint(w, table("", "", ""), `{"Routes":{"cut short`)
				}
			}))
			t.Cleanup(s.Close)
			c := dial(t, s.URL)
			c.await(true, "http://imdb/")
			replaced.Store(true)
			c.await(false, "http://imdb/")
		})
	}
}

func TestAServerShutsDownDespiteItsStreams(t *testing.T) {
	t.Parallel()
	g := newGateway(t, newConfig(newReplica(t).URL))
	c := dial(t, g.mesh.URL)
	c.await(true, "http://imdb/")
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	require.NoError(t, g.mesh.Config.Shutdown(ctx))
	assert.True(t, c.get("http://imdb/").Direct)
}

func TestReportsCountCallsAndAnnounceContracts(t *testing.T) {
	t.Parallel()
	var mu sync.Mutex
	counted := map[routing.Record]uint64{}
	g := newGateway(t, newConfig(newReplica(t).URL), routing.WithFeed(func(batch iter.Seq2[routing.Record, uint64]) {
		mu.Lock()
		defer mu.Unlock()
		for r, n := range batch {
			assert.Positive(t, r.Duration)
			r.Duration = 0
			counted[r] += n
		}
	}))
	c := dial(t, g.mesh.URL)
	c.await(true, "http://imdb/")
	for range 100 {
		require.True(t, c.get(g.mesh.URL+"/release/imdb/v1/", "Baggage", inChain).Direct)
	}
	c.Close()

	try := routing.Record{Attempts: 1, Function: "imdb", Revision: "v1", Outcome: routing.Succeeded, Status: http.StatusOK}
	call := try
	call.Call, call.From = true, "front"
	assert.Equal(t, []uint64{100, 100}, []uint64{counted[try], counted[call]})
	assert.True(t, port.Of(g.Router).HasContract("imdb", "v1"))
	assert.Contains(t, port.Of(g.Router).Callers("imdb"), contracts.Caller{Function: "front"})
}

func TestNoRoundBoundLiesInsideABucket(t *testing.T) {
	const ms = time.Millisecond
	for _, bound := range []time.Duration{ms, 5 * ms / 2, 5 * ms, 10 * ms, 25 * ms, 100 * ms, 2500 * ms, 10 * time.Second, 30 * time.Second, time.Minute} {
		assert.Equal(t, bound, direct.Bucket(bound))
		assert.Greater(t, direct.Bucket(bound+1), bound)
	}
}

func TestAThousandClientsGetAChange(t *testing.T) {
	need.Time(t)
	cfg := newConfig(newReplica(t).URL)
	g := newGateway(t, cfg)
	if _, most := g.Usage(); most.Calls < 4000 {
		t.Skip("the limit on file descriptors is too low")
	}
	clients := make([]client, 1000)
	for i := range clients {
		transport, err := direct.Dial(t.Context(), g.mesh.URL)
		require.NoError(t, err)
		defer transport.Close()
		clients[i] = client{transport, t}
		clients[i].get("http://imdb/")
	}
	awaitAll := func(has func(client) bool) {
		waiting := slices.Clone(clients)
		require.Eventually(t, func() bool {
			waiting = slices.DeleteFunc(waiting, has)
			return len(waiting) == 0
		}, 3*patience, tick)
	}
	awaitAll(func(c client) bool { return c.get("http://imdb/").Direct })
	before := clients[0].Table().Digest()

	editIMDb(&cfg, func(f *routing.Function) { f.Revisions[1].Withdrawn = true })
	start := time.Now()
	require.NoError(t, g.Update(cfg))
	awaitAll(func(c client) bool { return c.Table().Digest() != before })
	t.Logf("all had the change after %v", time.Since(start))
	for _, c := range clients {
		e := c.get("http://imdb/")
		require.Equal(t, []any{"v1", true}, []any{e.Tag, e.Direct})
	}
}

func TestADirectCallStaysWithinWhatItsRevisionUses(t *testing.T) {
	t.Parallel()
	cfg := newConfig(newReplica(t).URL)
	cfg.Functions["front"] = routing.Function{Revisions: []revision.Revision{{Tag: "old", Uses: map[string]string{"imdb": "^1"}}, {Tag: "new"}}}
	c := dial(t, newGateway(t, cfg).mesh.URL)
	c.await(true, "http://imdb/")
	for caller, want := range map[string]string{"old": "v1", "new": "v2"} {
		e := c.get("http://imdb/", "Baggage", inChain+",fnmesh-rev="+caller)
		assert.Equal(t, []any{true, want}, []any{e.Direct, e.Tag})
	}
}
