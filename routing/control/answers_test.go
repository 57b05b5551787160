package control_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fnmesh/fnmesh/internal/testkit/need"
	"github.com/fnmesh/fnmesh/revision"
	"github.com/fnmesh/fnmesh/routing"
	"github.com/fnmesh/fnmesh/routing/control"
)

// A market is a gateway on loopback in front of imdb's revisions and a till, with
// users who call until its rollout is over.
type market struct {
	*gateway
	url string
}

func newMarket(t *testing.T, imdb map[string]http.HandlerFunc, till http.HandlerFunc) *market {
	at := func(tag string, h http.Handler) revision.Revision {
		server := httptest.NewServer(h)
		t.Cleanup(server.Close)
		return revision.Revision{Tag: tag, Candidate: tag != "v1", Endpoints: []string{server.URL}}
	}
	var revisions []revision.Revision
	for tag, h := range imdb {
		revisions = append(revisions, at(tag, h))
	}
	c, err := control.New(t.Context(), routing.Config{
		Settings:  routing.Settings{Sticky: []string{"header:X-User"}},
		Functions: map[string]routing.Function{"imdb": {Revisions: revisions}, "till": {Revisions: []revision.Revision{at("v1", till)}}},
	}, control.Options{Logger: quiet})
	require.NoError(t, err)
	t.Cleanup(func() { c.Close() })
	public := httptest.NewServer(c.Router())
	t.Cleanup(public.Close)
	return &market{&gateway{Controller: c, t: t}, public.URL}
}

// call returns the tag that served.
func (m *market) call(method, function, user string) string {
	req, _ := http.NewRequest(method, m.url+"/function/"+function, nil)
	req.Header.Set("X-User", user)
	resp, err := http.DefaultClient.Do(req)
	if !assert.NoError(m.t, err) {
		return ""
	}
	defer resp.Body.Close()
	_, _ = io.Copy(io.Discard, resp.Body)
	assert.Empty(m.t, resp.Header["Fnmesh-Score"])
	return resp.Header.Get("Fnmesh-Revision")
}

// run rolls a plan out, with a new user visiting every few milliseconds.
func (m *market) run(plan control.Plan, visit func(user string)) (control.Entry, error) {
	ctx, stop := context.WithTimeout(m.t.Context(), 2*time.Minute)
	var crowd sync.WaitGroup
	defer http.DefaultClient.CloseIdleConnections()
	defer crowd.Wait()
	defer stop()
	crowd.Go(func() {
		for user, tick := 0, time.Tick(3*time.Millisecond); ctx.Err() == nil; user++ {
			visit(strconv.Itoa(user))
			<-tick
		}
	})
	plan.Interval, plan.Wait = time.Second, true
	return m.StartRollout(ctx, "imdb", plan, "")
}

func TestTheShadowJudgesAnswersBeforeAnyUserMeetsThem(t *testing.T) {
	catalog := func(item string, posts *atomic.Int64) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodPost && strings.Contains(r.Header.Get("Baggage"), "mirror") {
				posts.Add(1)
			}
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprintf(w, `{"id": %d, "items": [{%s}]}`, rand.Uint32(), item)
		}
	}
	for name, tc := range map[string]struct {
		item   string
		expect []string
		fault  string
	}{
		"a wrong price":         {item: `"price": 8`, fault: "shadow: the canary answers differently at items[].price"},
		"a price that is meant": {item: `"price": 8`, expect: []string{"items[].price"}},
		"an added field":        {item: `"stock": 3, "price": 7.0`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var posts, served atomic.Int64
			m := newMarket(t, map[string]http.HandlerFunc{"v1": catalog(`"price": 7`, &posts), "v2": catalog(tc.item, &posts)}, http.NotFound)
			plan := control.Plan{Canary: "v2", Shadow: true, Expect: tc.expect, Steps: []float64{50}, Tolerance: 5, Slowdown: 100}
			entry, err := m.run(plan, func(user string) {
				for _, method := range []string{http.MethodGet, http.MethodPost} {
					if m.call(method, "imdb", user) == "v2" {
						served.Add(1)
					}
				}
			})
			t.Log(entry.Why)
			assert.Zero(t, posts.Load(), "POSTs copied")
			if tc.fault == "" {
				require.NoError(t, err)
				m.wantActions("start step promote")
				return
			}
			assert.ErrorContains(t, err, tc.fault)
			assert.Zero(t, served.Load(), "users served by the canary")
		})
	}
}

func TestTheShadowSaysWhyItHolds(t *testing.T) {
	for repeatable, words := range map[bool]string{false: "nothing could be copied and compared: for 10 calls, only GET and HEAD", true: "from 10 copies"} {
		synctest.Test(t, func(t *testing.T) {
			f := newFleet(t, imdb("v1", "v2?"), 2)
			f.rollOut(control.Plan{Shadow: true, Repeatable: repeatable})
			for user := range 10 {
				post := request("/function/imdb", strconv.Itoa(user))
				post.Method = http.MethodPost
				f.gateways[1].Router().ServeHTTP(httptest.NewRecorder(), post)
			}
			time.Sleep(time.Second)
			for _, g := range f.gateways {
				g.wantRollout(control.Running, 0, words)
				g.wantServing("v1")
				assert.Equal(t, "shadow", g.function().Rollout.Stage)
			}
		})
	}
}

func TestASaleFurtherOnJudgesTheCanaries(t *testing.T) {
	need.Time(t)
	for name, tc := range map[string]struct {
		buying map[string]float64
		plan   control.Plan
		want   string
	}{
		"one that sells less": {map[string]float64{"v1": 0.5, "v2": 0.2}, control.Plan{Steps: []float64{50}}, "v1"},
		"the best of several": {map[string]float64{"v1": 0.3, "v2": 0.3, "v3": 0.6}, control.Plan{Rivals: []string{"v3"}}, "v3"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			imdb := map[string]http.HandlerFunc{}
			for tag := range tc.buying {
				imdb[tag] = func(w http.ResponseWriter, _ *http.Request) { io.WriteString(w, "a movie") }
			}
			m := newMarket(t, imdb, func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Fnmesh-Score", "bought=1") })
			tc.plan.Canary, tc.plan.Score, tc.plan.Slowdown = "v2", "bought", 100
			chance := rand.New(rand.NewPCG(1, 2))
			entry, err := m.run(tc.plan, func(user string) {
				if chance.Float64() < tc.buying[m.call(http.MethodGet, "imdb", user)] {
					m.call(http.MethodPost, "till", user)
				}
			})
			t.Log(entry.Why)
			require.NotErrorIs(t, err, context.DeadlineExceeded)
			assert.Contains(t, entry.Why, "score bought: ")
			assert.True(t, entry.Automatic())
			m.wantServing(tc.want)
		})
	}
}

func several() control.Plan {
	return control.Plan{Canary: "v2", Rivals: []string{"v3", "v4"}, Score: "bought", Interval: time.Minute}
}

func TestDroppingACanaryMovesOnlyItsUsers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &unreliableStore{Store: new(control.MemoryStore)}
		g := rolling(t, imdb("v1", "v2?", "v3?", "v4?"), several(), control.Options{Store: store})
		g.wantGeneral(map[string]float64{"v1": 0.25, "v2": 0.25, "v3": 0.25, "v4": 0.25})
		before := g.enter()

		store.down.Store(true)
		g.answer = failing("v2")
		g.habit()
		for i, c := range g.enter() {
			assert.True(t, c.imdb != "v2" && (c.imdb == before[i].imdb || before[i].imdb == "v2"), "from %s to %s", before[i].imdb, c.imdb)
		}
		store.down.Store(false)
		time.Sleep(2 * time.Second)
		g.wantActions("start fail")
		assert.Contains(t, g.History()[0].Why, "v2: errors: ")
		g.wantRollout(control.Running, 66.67, "no function has reported the score")
		assert.True(t, g.function().Rollout.Scores[1].Dropped)

		g.ok(g.Withdraw(t.Context(), "imdb", "v4", ""))
		g.wantGeneral(map[string]float64{"v1": 0.5, "v3": 0.5})
	})
}

func TestIfNoCanaryWinsTheBaselineStays(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		plan := several()
		plan.MaxHold = 3 * time.Minute
		sells := roundTripper(func(r *http.Request) (*http.Response, error) {
			user, _ := strconv.Atoi(strings.TrimPrefix(r.Header.Get("X-User"), "user-"))
			return &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Fnmesh-Score": {"bought=" + strconv.Itoa(user%2)}}}, nil
		})
		g := rolling(t, imdb("v1", "v2", "v3", "v4"), plan, control.Options{Router: []routing.Option{
			routing.WithMiddleware(func(http.RoundTripper) http.RoundTripper { return sells }),
		}})
		g.habit()
		g.habit()
		g.wantRollout(control.Aborted, 0, "no canary has beaten the baseline")
		assert.Regexp(t, `rules out a loss of over [\d.]+ points and a gain of over`, g.function().Rollout.Verdict)
		g.wantServing("v1")
	})
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestACheckHoldsOrFailsAStep(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var says atomic.Pointer[func() error]
		say := func(f func() error) { says.Store(&f) }
		say(func() error { return errors.New("the query timed out") })
		g := rolling(t, imdb("v1", "v2?"), quick(), control.Options{Check: func(_ context.Context, function string, r control.Rollout) error {
			assert.Equal(t, "imdb v2", function+" "+r.Canary)
			return (*says.Load())()
		}})
		g.interval()
		g.wantRollout(control.Running, 20, "holding: check: the query timed out")

		say(func() error { panic("oops") })
		g.interval()
		g.wantRollout(control.Running, 20, "check: it panicked: oops")

		say(func() error { return nil })
		time.Sleep(10 * time.Second)
		g.wantActions("start step")

		say(func() error { return fmt.Errorf("%w: its queue grows", control.ErrWorse) })
		time.Sleep(10 * time.Second)
		g.wantRollout(control.Failed, 0, "check: the canary is worse: its queue grows")
	})
}
