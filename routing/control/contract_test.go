package control_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fnmesh/fnmesh/revision"
	"github.com/fnmesh/fnmesh/routing"
	"github.com/fnmesh/fnmesh/routing/control"
	"github.com/fnmesh/fnmesh/sdk"
)

type (
	quote[Line any] struct {
		Lines []Line `json:"lines"`
	}
	line struct {
		Total int `json:"total"`
	}
	renamedLine struct {
		Total int `json:"sum"`
	}
	longerLine struct {
		line
		Note string `json:"note,omitempty"`
	}
)

// quoting returns a defined function that counts its runs.
func quoting[Line any](runs *atomic.Int64) http.Handler {
	return sdk.Define[struct{}, quote[Line]]("imdb", sdk.Route("GET /{$}")).Handle(func(context.Context, sdk.Event[struct{}]) (quote[Line], error) {
		runs.Add(1)
		return quote[Line]{}, nil
	}, sdk.WithLogger(quiet))
}

// serving starts a gateway whose imdb has a defined v1, and this v2.
func serving(t *testing.T, cfg routing.Config, store control.Store, v2 http.Handler) *gateway {
	handlers := map[string]http.Handler{"imdb-v1": quoting[line](new(atomic.Int64)), "imdb-v2": v2}
	if len(cfg.Functions) > 1 {
		handlers["db"] = http.NotFoundHandler()
	}
	c, err := control.New(t.Context(), cfg, control.Options{Store: store, Logger: quiet, Router: []routing.Option{routing.WithHandlers(handlers)}})
	require.NoError(t, err)
	t.Cleanup(func() { c.Close() })
	return &gateway{Controller: c, t: t}
}

func TestABrokenContractEndsARolloutBeforeAnyUserMeetsIt(t *testing.T) {
	var runs atomic.Int64
	store := new(control.MemoryStore)
	g := serving(t, imdb("v1", "v2?"), store, quoting[renamedLine](&runs))
	g.traffic(1)
	_, err := g.StartRollout(t.Context(), "imdb", control.Plan{Wait: true}, "")
	require.ErrorIs(t, err, control.ErrNotPromoted)
	g.traffic(300)
	g.wantRollout(control.Failed, 0, "contract: v2 breaks the callers of v1: GET / result lines[].total is gone")
	assert.Zero(t, runs.Load())
	assert.Contains(t, g.History()[0].What, "failed at the contract gate")

	_, writes, err := store.Load(t.Context())
	require.NoError(t, err)
	assert.Equal(t, "1", writes, "no other gateway saw it running")

	g.ok(g.Restore(t.Context(), "imdb", "v2", ""))
	g.ok(g.StartRollout(t.Context(), "imdb", control.Plan{Ignore: []string{"contract"}}, ""))
	g.wantRollout(control.Running, 5, "no calls")
}

func TestAnAddedFieldGoesAhead(t *testing.T) {
	g := serving(t, imdb("v1", "v2?"), nil, quoting[longerLine](new(atomic.Int64)))
	g.ok(g.StartRollout(t.Context(), "imdb", control.Plan{Contract: true}, ""))
	g.wantRollout(control.Running, 5, "no calls")
	assert.Equal(t, "contract: no caller breaks", g.function().Rollout.Contract)
	assert.True(t, g.function().Rollout.Compatible)
}

func TestAFunctionWhoseAnswersAnnounceNothingIsNotAsked(t *testing.T) {
	for calls, asked := range []int64{1, 0} {
		synctest.Test(t, func(t *testing.T) {
			g := start(t, imdb("v1", "v2?"), control.Options{})
			g.traffic(calls)
			const words = "contract: not judged, since v1 publishes none as the SDK does (-contract looks further)"
			assert.Contains(t, g.ok(g.StartRollout(t.Context(), "imdb", oneStep(), "")).What, words)
			g.interval()
			g.wantActions("start promote")
			assert.Equal(t, words, g.function().Rollout.Contract)
			assert.Equal(t, asked, g.asked.Load())
		})
	}
}

func TestAGatewayThatHasSeenNoCallSkipsNoGate(t *testing.T) {
	for words, v2 := range map[string]http.Handler{
		"lines[].total is gone":          quoting[renamedLine](new(atomic.Int64)),
		"v2 publishes none, and v1 does": http.NotFoundHandler(),
	} {
		g := serving(t, imdb("v1", "v2?"), nil, v2)
		g.ok(g.StartRollout(t.Context(), "imdb", control.Plan{}, ""))
		g.wantRollout(control.Failed, 0, words)
	}
}

// publishing answers as a framework does that has its document at one path, and a page at
// any other.
func publishing(path, field string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != path {
			io.WriteString(w, "<html>")
			return
		}
		fmt.Fprintf(w, `{"openapi":"3.1.0","paths":{"/":{"get":{"responses":{"200":{"content":{"application/json":{"schema":
			{"properties":{%q:{"type":"integer"}}}}}}}}}}}`, field)
	}
}

func TestAContractThatIsInsistedOn(t *testing.T) {
	for name, c := range map[string]struct {
		path, key string
		flag      bool
		want      string
	}{
		"is found at FastAPI's path":     {path: "/openapi.json", flag: true, want: "total is gone"},
		"is found at springdoc's":        {path: "/v3/api-docs", flag: true, want: "total is gone"},
		"is found where the key says":    {path: "/docs-json", key: "/docs-json", want: "total is gone"},
		"is missing, with the flag":      {path: "/docs-json", flag: true},
		"is missing from the key's path": {path: "/openapi.json", key: "/docs-json"},
	} {
		t.Run(name, func(t *testing.T) {
			cfg := edited(imdb("v1", "v2?"), func(fn *routing.Function) { fn.Contract = c.key })
			handlers := routing.WithHandlers(map[string]http.Handler{"imdb-v1": publishing(c.path, "total"), "imdb-v2": publishing(c.path, "sum")})
			g, err := control.New(t.Context(), cfg, control.Options{Logger: quiet, Router: []routing.Option{handlers}})
			require.NoError(t, err)
			defer g.Close()
			entry, err := g.StartRollout(t.Context(), "imdb", control.Plan{Contract: c.flag}, "")
			if c.want == "" {
				require.ErrorIs(t, err, control.ErrInvalid)
				require.ErrorContains(t, err, "v1 publishes none")
				assert.Empty(t, g.History())
				return
			}
			require.NoError(t, err)
			assert.Contains(t, entry.Why, c.want)
		})
	}
}

func TestTheGateReachesRevisionsAsCallsDo(t *testing.T) {
	platform := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name, path, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/function/"), "/")
		if r.URL.Path == "/openapi.json" { // Nuclio's scaler
			name, path = r.Header.Get("X-Nuclio-Target"), "openapi.json"
		}
		field := map[string]string{"imdb-v1": "total", "imdb-v2": "sum"}[name]
		if r.URL.Path = "/" + path; field == "" || r.Header.Get("X-Token") != "secret" {
			http.Error(w, "error finding function "+name+".openfaas-fn", http.StatusNotFound)
			return
		}
		publishing("/openapi.json", field)(w, r)
	}))
	defer platform.Close()
	for name, place := range map[string]func(*revision.Revision){
		"Nuclio": func(r *revision.Revision) {
			r.Endpoints, r.Labels = []string{platform.URL}, map[string]string{"nuclio.io/function-name": "imdb-" + r.Tag}
		},
		"OpenFaaS's second name": func(r *revision.Revision) {
			r.Deployment = "key-" + r.Tag
			r.Endpoints = []string{platform.URL + "/function/" + r.Deployment}
		},
	} {
		c, err := control.New(t.Context(), edited(imdb("v1", "v2?"), func(fn *routing.Function) {
			fn.Rules = []routing.Rule{{RequestHeaders: sets("X-Token", "secret")}}
			place(&fn.Revisions[0])
			place(&fn.Revisions[1])
		}), control.Options{Logger: quiet})
		require.NoError(t, err)
		entry, err := c.StartRollout(t.Context(), "imdb", control.Plan{Contract: true}, "")
		c.Close()
		require.NoError(t, err, name)
		assert.Contains(t, entry.Why, "total is gone", name)
	}
}

func TestAnyGatewayThatKnowsTheContractKeepsTheGate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var runs atomic.Int64
		var up atomic.Bool
		v2 := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if up.Load() {
				quoting[renamedLine](&runs).ServeHTTP(w, r)
			} else {
				w.WriteHeader(http.StatusInternalServerError)
			}
		})
		store := new(control.MemoryStore)
		idle, busy := serving(t, imdb("v1", "v2?"), store, v2), serving(t, imdb("v1", "v2?"), store, v2)
		busy.traffic(1)
		idle.ok(idle.StartRollout(t.Context(), "imdb", quick(), ""))
		time.Sleep(time.Second)
		busy.wantRollout(control.Running, 0, "the contracts cannot be compared yet: v2: it answered 500")

		up.Store(true)
		busy.interval()
		idle.wantRollout(control.Failed, 0, "lines[].total")
		assert.Zero(t, runs.Load())
	})
}

func TestABreakIsOnlyReportedWhileAllCallersAreMembers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := serving(t, pair(), nil, quoting[renamedLine](new(atomic.Int64)))
		fromDB := request("/function/imdb", "")
		fromDB.Header.Set("Baggage", "fnmesh.from=db,fnmesh.depth=1")
		resp, err := g.Router().MeshTransport().RoundTrip(fromDB)
		require.NoError(t, err)
		resp.Body.Close()

		g.ok(g.StartRollout(t.Context(), "db", control.Plan{With: map[string]string{"imdb": "v2"}}, ""))
		time.Sleep(time.Second)
		g.wantRollout(control.Running, 5, "no calls")
		assert.Contains(t, g.function().Rollout.Contract, "lines[].total")

		g.traffic(1)
		time.Sleep(time.Second)
		g.wantRollout(control.Failed, 0, "imdb: contract: ")
		g.wantShares("/function/db", map[string]float64{"v7": 1})
	})
}

func TestACanaryThatIsStartingIsAskedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var up atomic.Bool
		g := serving(t, imdb("v1", "v2?"), nil, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if up.Load() {
				quoting[longerLine](new(atomic.Int64)).ServeHTTP(w, r)
			} else {
				w.WriteHeader(http.StatusInternalServerError)
			}
		}))
		g.ok(g.StartRollout(t.Context(), "imdb", quick(), ""))
		g.wantRollout(control.Running, 0, "cannot be compared yet")
		up.Store(true)
		time.Sleep(11 * time.Second)
		g.interval()
		assert.Contains(t, g.History()[0].What, "contract: no caller breaks", g.function().Rollout.Verdict)
	})
}

func TestABreakIsNoObstacleIfEveryKnownCallerIsHeldToAnotherMajor(t *testing.T) {
	for name, tc := range map[string]struct {
		uses   string
		public int
		phase  control.Phase
	}{"held": {"^1", 0, control.Running}, "free": {"", 0, control.Failed}, "held to both": {">=1", 0, control.Failed}, "the public calls too": {"^1", 1, control.Failed}} {
		t.Run(name, func(t *testing.T) {
			cfg, caller := imdb("v1", "v2?"), revision.Revision{Tag: "v7"}
			if tc.uses != "" {
				caller.Uses = map[string]string{"imdb": tc.uses}
			}
			cfg.Functions["db"] = routing.Function{Revisions: []revision.Revision{caller}}
			g, r := serving(t, cfg, nil, quoting[renamedLine](new(atomic.Int64))), request("/function/imdb", "")
			r.Header.Set("Baggage", "fnmesh.from=db,fnmesh-rev=v7,fnmesh.depth=1")
			g.Router().Mesh().ServeHTTP(httptest.NewRecorder(), r)
			g.traffic(tc.public)
			e := g.ok(g.StartRollout(t.Context(), "imdb", control.Plan{}, ""))
			assert.Equal(t, tc.phase, e.Rollout.Phase)
			assert.Equal(t, tc.phase == control.Running, strings.Contains(e.What, "every known caller is held to another version"))
		})
	}
}
