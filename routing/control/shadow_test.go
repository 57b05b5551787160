package control_test

import (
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
	"github.com/fnmesh/fnmesh/routing"
	"github.com/fnmesh/fnmesh/routing/control"
)

// shadowing starts a rollout with a shadow, of a function that is told which revision it is.
func shadowing(t *testing.T, function func(w http.ResponseWriter, r *http.Request, canary bool)) *gateway {
	handlers := map[string]http.Handler{}
	for tag, canary := range map[string]bool{"v1": false, "v2": true} {
		handlers["imdb-"+tag] = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { function(w, r, canary) })
	}
	c, err := control.New(t.Context(), imdb("v1", "v2?"), control.Options{Logger: quiet, Router: []routing.Option{routing.WithHandlers(handlers)}})
	require.NoError(t, err)
	t.Cleanup(func() { c.Close() })
	g := &gateway{Controller: c, t: t}
	g.ok(c.StartRollout(t.Context(), "imdb", control.Plan{Shadow: true, Interval: time.Minute, Ignore: []string{"contract"}}, ""))
	return g
}

// untilJudged makes a call every so often until the shadow is over, and returns its reason.
func (g *gateway) untilJudged(every time.Duration, call func(i int) *http.Request) string {
	for i := 0; len(g.History()) == 1; i++ {
		if i == 5000 {
			return g.function().Rollout.Verdict
		}
		g.Router().ServeHTTP(httptest.NewRecorder(), call(i))
		time.Sleep(every)
	}
	return g.History()[0].Why
}

func byUsers(users int) func(int) *http.Request {
	return func(i int) *http.Request { return request(imdbPath, strconv.Itoa(i%users)) }
}

func TestWhatAShadowFinds(t *testing.T) {
	need.Time(t)
	priced := func(w http.ResponseWriter, r *http.Request, canary bool) {
		fmt.Fprintf(w, `{"price":%d}`, map[bool]int{true: 0, false: 7}[canary && strings.HasSuffix(r.URL.Path, "/quote")])
	}
	for name, c := range map[string]struct {
		function func(http.ResponseWriter, *http.Request, bool)
		call     func(int) *http.Request
		want     []string
	}{
		"a clock in whole seconds on a slower canary": {func(w http.ResponseWriter, _ *http.Request, canary bool) {
			time.Sleep(map[bool]time.Duration{false: 400, true: 480}[canary] * time.Millisecond)
			fmt.Fprintf(w, `{"ok":true,"at":%q}`, time.Now().Format(time.TimeOnly))
		}, byUsers(10_000), []string{"no sign of a difference", "differs from itself at at"}},
		"brotli": {func(w http.ResponseWriter, r *http.Request, _ bool) {
			if strings.Contains(r.Header.Get("Accept-Encoding"), "br") {
				w.Header().Set("Content-Encoding", "br")
			}
			io.WriteString(w, "{}")
		}, func(i int) *http.Request {
			r := byUsers(10_000)(i)
			r.Header.Set("Accept-Encoding", "gzip, deflate, br, zstd")
			return r
		}, []string{"as the baseline does"}},
		"a rare route": {priced, func(i int) *http.Request {
			return request(imdbPath+map[bool]string{true: "/quote"}[i%150 == 9], strconv.Itoa(i))
		}, []string{"differently to GET /quote at price", "-expect 'price'"}},
		"three users and a wrong answer": {priced, func(i int) *http.Request {
			return request(imdbPath+"/quote", strconv.Itoa(i%3))
		}, []string{"differently to GET /quote at *"}},
		"three users and a route that is not copied": {priced, func(i int) *http.Request {
			r := byUsers(3)(i)
			if i%10 == 0 {
				r.Method = http.MethodPost
			}
			return r
		}, []string{"unproven: no sign of a difference", "it never compared POST /"}},
		"nothing but noise": {func(w http.ResponseWriter, _ *http.Request, _ bool) {
			fmt.Fprint(w, rand.Int())
		}, byUsers(10_000), []string{"holding: shadow: every body is noise as a whole"}},
		"nothing to copy": {priced, func(i int) *http.Request {
			r := byUsers(3)(i)
			r.Method = http.MethodPost
			return r
		}, []string{"holding: shadow: nothing could be copied"}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				g := shadowing(t, c.function)
				why := g.untilJudged(131*time.Millisecond, c.call)
				for _, words := range c.want {
					assert.Contains(t, why, words)
				}
				if r := g.function().Rollout; r.Phase == control.Running && r.Stage == "" {
					assert.Equal(t, why, r.Shadow)
				}
			})
		})
	}
}

// The baseline has workers for 50 calls a second, and refuses a call that waits 200ms for one.
func TestAShadowSparesABaselineAt60PercentOfItsCapacity(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		workers := make(chan bool, 2)
		g := shadowing(t, func(w http.ResponseWriter, _ *http.Request, canary bool) {
			if !canary {
				select {
				case workers <- true:
					defer func() { <-workers }()
				case <-time.After(200 * time.Millisecond):
					w.WriteHeader(http.StatusServiceUnavailable)
					return
				}
			}
			time.Sleep(40 * time.Millisecond)
			io.WriteString(w, "{}")
		})
		var callers sync.WaitGroup
		var failed atomic.Int64
		arrivals, dropped := rand.New(rand.NewPCG(1, 1)), map[string]int{}
		for user := 0; len(g.History()) == 1; user++ {
			require.Less(t, user, 10_000)
			callers.Go(func() {
				if g.get(imdbPath, strconv.Itoa(user)).Code != http.StatusOK {
					failed.Add(1)
				}
			})
			if user == 500 {
				dropped = g.function().Rollout.Dropped
			}
			time.Sleep(time.Duration(arrivals.Float64() * 2 / 30 * float64(time.Second)))
		}
		callers.Wait()
		g.wantActions("start step")
		assert.Zero(t, failed.Load())
		assert.Greater(t, dropped["copies may add only a tenth to the baseline's work"], 300)
	})
}
