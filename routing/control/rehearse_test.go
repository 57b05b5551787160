package control_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fnmesh/fnmesh/internal/testkit/need"
	"github.com/fnmesh/fnmesh/routing"
	"github.com/fnmesh/fnmesh/routing/control"
)

// A quietShop has three clients, and rehearses with the default plan.
type quietShop struct {
	*gateway
	v2     http.HandlerFunc // for the price; nil if it is like v1
	tokens http.HandlerFunc // answers every call, once it is set

	mu     sync.Mutex
	unsafe int
	met    map[string]int
}

func (s *quietShop) RoundTrip(r *http.Request) (*http.Response, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	w := httptest.NewRecorder()
	w.Header().Set("Content-Type", "application/json")
	switch {
	case r.URL.Path == "/_/contract":
		w.WriteHeader(http.StatusNotFound)
	case r.Method == http.MethodPost:
		s.unsafe++
	case s.tokens != nil:
		s.tokens(w, r)
	case r.URL.Path == "/items/7/price" && strings.HasPrefix(r.URL.Host, "v2.") && s.v2 != nil:
		s.v2(w, r)
	default:
		fmt.Fprintf(w, `{"id":%d,"price":250}`, rand.Int64())
	}
	return w.Result(), nil
}

func rehearsing(tags ...string) routing.Config {
	cfg := imdb(tags...)
	cfg.Rollout = &control.Plan{Auto: true, Rehearse: true}
	return cfg
}

// newQuietShop returns one whose price was last asked for an hour ago.
func newQuietShop(t *testing.T) *quietShop {
	s := &quietShop{met: map[string]int{}}
	c, err := control.New(t.Context(), rehearsing("v1"), control.Options{Logger: quiet, Router: []routing.Option{routing.WithTransport(s)}})
	require.NoError(t, err)
	t.Cleanup(func() { c.Close() })
	s.gateway = &gateway{Controller: c, t: t}
	s.get("/function/imdb/items/7/price", "0")
	c.Router().ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/function/imdb/orders", nil))
	s.callEachMinute(60)
	return s
}

func (s *quietShop) callEachMinute(minutes int) {
	for i := range minutes {
		s.met[s.get(fmt.Sprintf("/function/imdb/items/%d/name", i), fmt.Sprint(i%3)).Header().Get("Fnmesh-Revision")]++
		time.Sleep(time.Minute)
	}
}

func TestARehearsalStopsAWrongPriceOnARareRoute(t *testing.T) {
	for name, v2 := range map[string]http.HandlerFunc{
		"a wrong price": func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"id":1,"price":25}`) },
		"an error":      func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusInternalServerError) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := newQuietShop(t)
				s.v2 = v2
				deployed := time.Now()
				s.update(rehearsing("v1", "v2"))
				s.callEachMinute(1)
				s.wantSides("v2", "v1", control.Failed)
				t.Logf("stopped after %v: %s", s.History()[0].Time.Sub(deployed), s.History()[0].Why)
				assert.Zero(t, s.met["v2"])
				assert.Equal(t, 1, s.unsafe, "a POST is never replayed")
			})
		})
	}
}

func TestARehearsalPassesAGoodRevisionInSeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newQuietShop(t)
		s.update(rehearsing("v1", "v2"))
		time.Sleep(20 * time.Second)
		s.wantActions("start step")
		assert.Contains(t, s.function().Rollout.Shadow, "unproven: no sign of a difference in 5 copies")
	})
}

func TestAnswersThatSayATokenHasExpiredProveNothing(t *testing.T) {
	need.Time(t)
	for name, refuse := range map[string]http.HandlerFunc{
		"401":         func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) },
		"a redirect":  func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, "/login", http.StatusFound) },
		"a 200":       func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"error":"Token has expired"}`) },
		"other words": func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"code":401,"msg":"Please sign in"}`) },
		"GraphQL": func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprint(w, `{"errors":[{"message":"no"}],"data":null}`)
		},
		"a page": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "text/html")
			fmt.Fprint(w, "<h1>Welcome back</h1>")
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := newQuietShop(t)
				s.tokens = refuse
				s.update(rehearsing("v1", "v2"))
				time.Sleep(time.Hour)
				s.wantActions("start")
				assert.Contains(t, s.function().Rollout.Verdict, "a token has expired")
			})
		})
	}
}

func TestKeptCallsAreForgottenAfterADay(t *testing.T) {
	need.Time(t)
	synctest.Test(t, func(t *testing.T) {
		s := newQuietShop(t)
		time.Sleep(24 * time.Hour)
		s.update(rehearsing("v1", "v2"))
		time.Sleep(time.Minute)
		assert.Equal(t, "holding: shadow: there has been no call to copy", s.function().Rollout.Verdict)
	})
}

func TestOnePublicRouteDoesNotEndARehearsal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newQuietShop(t)
		s.get("/function/imdb/health", "probe")
		s.tokens = func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path != "/health" {
				w.WriteHeader(http.StatusUnauthorized)
			}
			w.Write([]byte(`{"ok":true}`))
		}
		s.update(rehearsing("v1", "v2"))
		time.Sleep(20 * time.Second)
		s.wantActions("start")
	})
}

// failsOnV2 answers 500 after a delay.
type failsOnV2 time.Duration

func (delay failsOnV2) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	switch {
	case r.URL.Path == "/_/contract":
		w.WriteHeader(http.StatusNotFound)
	case strings.HasPrefix(r.URL.Host, "v2."):
		time.Sleep(time.Duration(delay))
		w.WriteHeader(http.StatusInternalServerError)
	default:
		fmt.Fprint(w, "fine")
	}
	return w.Result(), nil
}

func TestARehearsalStopsARevisionThatFailsManyUsers(t *testing.T) {
	for _, delay := range []time.Duration{0, 30 * time.Millisecond, 300 * time.Millisecond, 2 * time.Second} {
		t.Run(delay.String(), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c, err := control.New(t.Context(), rehearsing("v1"), control.Options{Logger: quiet, Router: []routing.Option{routing.WithTransport(failsOnV2(delay))}})
				require.NoError(t, err)
				defer c.Close()
				g := &gateway{Controller: c, t: t}
				for user := range 24 {
					g.get(fmt.Sprintf("/function/imdb/%c/%d", 'a'+user%6, user), fmt.Sprint(user))
					time.Sleep(time.Minute)
				}
				g.update(rehearsing("v1", "v2"))
				time.Sleep(5 * time.Minute)
				last := g.History()[0]
				assert.Equal(t, control.ActionFail, last.Action, last.Why)
			})
		})
	}
}

func TestTheVerdictOfAPolicySaysHowToAcceptOneChange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newQuietShop(t)
		s.v2 = func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"id":1,"price":25}`) }
		s.update(rehearsing("v1", "v2"))
		s.callEachMinute(1)
		assert.Contains(t, s.History()[0].Why, "restore it, and start its rollout with -expect")

		s.ok(s.Restore(t.Context(), "imdb", "v2", ""))
		s.callEachMinute(1)
		require.Zero(t, s.met["v2"])
		s.ok(s.StartRollout(t.Context(), "imdb", control.Plan{Canary: "v2", Expect: []string{"price"}}, ""))
		for i := 0; i < 600 && s.History()[0].Action != control.ActionPromote; i++ {
			s.traffic(15)
			time.Sleep(5 * time.Second)
		}
		s.wantSides("v2", "v1", control.Promoted)
		assert.Contains(t, s.History()[0].Why, "as expected, it differs at price")
	})
}
