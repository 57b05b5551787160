package routing_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/fnmesh/fnmesh/internal/testkit/need"
	"github.com/fnmesh/fnmesh/retry"
	"github.com/fnmesh/fnmesh/revision"
	"github.com/fnmesh/fnmesh/routing"
)

// wantNoLeak checks, after all later clean-ups, that no new goroutine is left.
func wantNoLeak(t *testing.T) {
	before := goleak.IgnoreCurrent()
	t.Cleanup(func() { goleak.VerifyNone(t, before) })
}

func TestUpdatesAndAKilledReplicaFailNoCall(t *testing.T) {
	need.Time(t)
	eachTransport(t, func(t *testing.T, via routing.Option) {
		wantNoLeak(t)
		doomed := httptest.NewUnstartedServer(answering(200))
		holdPort(t, doomed.Listener)
		doomed.Start()
		defer doomed.Close()
		revisions := []revision.Revision{at("v1", serve(t, answering(200)), doomed.URL), at("v2", serve(t, answering(200)))}
		config := func(i int) routing.Config {
			return routing.Config{Functions: map[string]routing.Function{"imdb": {Revisions: revisions, Rules: []routing.Rule{{
				To: revision.Weights{"v1": 1000, "v2": float64(i)}, Retry: &retry.Policy{Retries: 2},
			}}}}}
		}
		g := start(t, config(0), via)

		var retried atomic.Int64
		var callers sync.WaitGroup
		turns := make(chan struct{})
		for range 8 {
			callers.Go(func() {
				for range turns {
					if a := g.public.get(imdbURL); a.status != 200 || a.err != nil {
						t.Errorf("a call failed: %+v", a)
					} else if a.header.Get("Fnmesh-Attempts") != "1" {
						retried.Add(1)
					}
				}
			})
		}
		for i := range 1000 {
			turns <- struct{}{}
			turns <- struct{}{}
			if err := g.Update(config(i + 1)); err != nil {
				t.Error(err)
			}
			if i == 500 {
				doomed.Config.Close() // cuts the calls in flight too
			}
		}
		close(turns)
		callers.Wait()
		t.Logf("1,000 updates and a killed replica under 2,000 GETs: %d were retried", retried.Load())
		if retried.Load() == 0 {
			t.Error("no call met the killed replica")
		}
	})
}

func TestBadUpdateChangesNothing(t *testing.T) {
	g := start(t, imdbAt(routing.Rule{}, serve(t, echo)))
	before := g.Table()
	if err := g.Update(imdbAt(routing.Rule{})); err == nil || !strings.Contains(err.Error(), "no endpoints") {
		t.Errorf("error = %v", err)
	}
	if g.public.get(imdbURL).want(t, 200); g.Table() != before {
		t.Error("the table changed")
	}
	if router, err := routing.New(imdbAt(routing.Rule{})); router != nil || err == nil {
		t.Errorf("New gave %v and error %v", router, err)
	}
}

func TestConnectionsSurviveAnUpdate(t *testing.T) {
	eachTransport(t, func(t *testing.T, via routing.Option) {
		endpoint := serve(t, func(w http.ResponseWriter, r *http.Request) { io.WriteString(w, r.RemoteAddr) })
		g := start(t, imdbAt(routing.Rule{}, endpoint), via)
		before := g.public.get(imdbURL).want(t, 200).body
		require.NoError(t, g.Update(imdbAt(routing.Rule{Timeout: time.Minute}, endpoint)))
		if after := g.public.get(imdbURL).want(t, 200).body; after != before {
			t.Errorf("the connection from %s was replaced by one from %s", before, after)
		}
	})
}

func TestHealthAndBudgetSurviveAnUpdate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config := func(i int) routing.Config {
			return imdbAt(routing.Rule{Retry: &retry.Policy{Retries: 10 + i, MaxBackoff: 1}}, "http://sick", "http://well")
		}
		sick := 0
		g := startInMemory(t, config(0), func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/busy" {
				w.WriteHeader(http.StatusTooManyRequests)
			} else if r.URL.Host == "sick" {
				sick++
				w.WriteHeader(http.StatusServiceUnavailable)
			}
		})
		for i := range 100 {
			require.NoError(t, g.Update(config(i)))
			g.mesh.get("/")
		}
		if sick != 3 {
			t.Errorf("the sick replica got %d calls, want the 3 that eject it", sick)
		}

		time.Sleep(time.Minute) // so that those calls leave the budget
		g.mesh.get("/busy").want(t, 429, "Fnmesh-Attempts", "11")
		require.NoError(t, g.Update(config(1)))
		g.mesh.get("/busy").want(t, 429, "Fnmesh-Attempts", "1")
	})
}

func TestClose(t *testing.T) {
	eachTransport(t, func(t *testing.T, via routing.Option) {
		wantNoLeak(t)
		arrived, finish := make(chan struct{}), make(chan struct{})
		cfg := imdbAt(routing.Rule{}, serve(t, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/socket" {
				shouting(w, r)
				return
			}
			close(arrived)
			<-finish
		}))
		g := start(t, cfg, via)
		socket := upgrade(t, g.public, "websocket")
		inFlight := make(chan answer)
		go func() { inFlight <- g.public.get(imdbURL) }()
		<-arrived

		if err := g.Close(); err != nil {
			t.Error(err)
		}
		close(finish)
		(<-inFlight).want(t, 200)
		if _, err := socket.in.ReadByte(); err != io.EOF {
			t.Errorf("reading the WebSocket gave %v", err)
		}
		g.public.get(imdbURL).want(t, 503, "Fnmesh-Error", "unavailable")
		if err := g.Update(cfg); err == nil {
			t.Error("a closed router took an update")
		}
	})
}

func TestSlowStartIsWaitedFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// A platform's own gateway holds the request while it starts a replica.
		g := startInMemory(t, imdbAt(routing.Rule{}, "http://platform"), func(http.ResponseWriter, *http.Request) { time.Sleep(6 * time.Second) })
		g.mesh.call("POST", "/", "Laura").want(t, 200, "Fnmesh-Attempts", "1")
	})
}

func TestCallWaitsForARevisionScaledToZero(t *testing.T) {
	discovered := func(revisions ...revision.Revision) routing.Config {
		return routing.Config{Discovered: true, Functions: map[string]routing.Function{"imdb": {Revisions: revisions}}}
	}
	to := func(cfg routing.Config) func(*gateway) error {
		return func(g *gateway) error { return g.Update(cfg) }
	}
	started := to(discovered(at("v1", "http://a"), at("v2", "http://b")))
	for _, tc := range []struct {
		name    string
		then    func(*gateway) error // after 6 s
		timeout string
		status  int
		text    string
		took    time.Duration
	}{
		{"it starts", started, "", 200, `"Body":"Laura"`, 6 * time.Second},
		{"the deadline comes first", started, "2s", 504, "imdb did not answer in time", 2 * time.Second},
		{"only another starts", to(discovered(at("v1"), at("v2", "http://b"))), "", 503, "replicas.cold_start", 30 * time.Second},
		{"it is removed", to(discovered(at("v2", "http://b"))), "", 503, "removed", 6 * time.Second},
		{"its function is removed", to(routing.Config{}), "", 503, "removed", 6 * time.Second},
		{"the router closes", (*gateway).Close, "", 503, "closed", 6 * time.Second},
	} {
		t.Run(tc.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				g := startInMemory(t, discovered(at("v1")), echo)
				result := make(chan error)
				time.AfterFunc(6*time.Second, func() { result <- tc.then(g) })
				began := time.Now()
				a := g.mesh.call("POST", "/", "Laura", "X-Timeout", tc.timeout).want(t, tc.status, "Fnmesh-Revision", "v1")
				if took, err := time.Since(began), <-result; took != tc.took || !strings.Contains(a.body, tc.text) || err != nil {
					t.Errorf("after %v got %s; error = %v", took, a.body, err)
				}
			})
		})
	}

	g := startInMemory(t, discovered(revision.Revision{Tag: "v1", Unready: true}), echo)
	if a := g.mesh.get("/").want(t, 503, "Fnmesh-Error", "unavailable"); !strings.Contains(a.body, "no ready replica") {
		t.Errorf("an unready revision gave %s", a.body)
	}
}

// closeCounter is a request body that counts how often it is closed.
type closeCounter struct {
	io.Reader
	closed chan struct{}
}

func (c closeCounter) Close() error {
	c.closed <- struct{}{}
	return nil
}

func TestMeshTransportIsAWellBehavedRoundTripper(t *testing.T) {
	eachTransport(t, func(t *testing.T, via routing.Option) {
		g := start(t, imdbAt(retrying(retry.Policy{}), serve(t, answering(429))), via)
		for host, status := range map[string]int{"imdb": 429, "nobody": 404} {
			body := closeCounter{strings.NewReader("Laura"), make(chan struct{}, 8)}
			req, _ := http.NewRequest(http.MethodPost, "http://"+host+"/a?b", body)
			req.Header.Set("X-Timeout", "1m")
			before := fmt.Sprint(req.URL, req.Header)
			resp, err := g.MeshTransport().RoundTrip(req)
			if err != nil {
				t.Fatal(err)
			}
			resp.Body.Close()
			<-body.closed
			if after := fmt.Sprint(req.URL, req.Header); after != before || resp.StatusCode != status || resp.Request != req || len(body.closed) > 0 {
				t.Errorf("%s became %s, was closed %d times and got %+v", before, after, 1+len(body.closed), resp)
			}
		}
	})
}
