package routing_test

import (
	"compress/gzip"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fnmesh/fnmesh/revision"
	"github.com/fnmesh/fnmesh/routing"
	"github.com/fnmesh/fnmesh/routing/internal/answers"
	"github.com/fnmesh/fnmesh/routing/internal/steer"
)

// shadowed runs imdb with v2 in the shadow of v1, and returns its comparisons.
func shadowed(t *testing.T, shadow steer.Shadow, limits routing.Limits, v1, v2 string) (*gateway, <-chan answers.Comparison) {
	t.Helper()
	imdb := routing.Function{Revisions: []revision.Revision{at("v1", v1), at("v2", v2)}}
	g := startSteered(t, routing.Config{Functions: map[string]routing.Function{"imdb": imdb}, Limits: limits}, shadowing("imdb", shadow))
	return g, g.comparisons()
}

func TestAShadowShowsNoKeyOfOneCallerWithManyCalls(t *testing.T) {
	cart := func(total int) string {
		return serve(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintf(w, `{"alice":%d}`, total) })
	}
	g, compared := shadowed(t, steer.Shadow{}, routing.Limits{}, cart(1), cart(2))
	var last answers.Comparison
	for range 40 {
		g.public.get(imdbURL).want(t, 200)
		c := <-compared
		require.NotContains(t, fmt.Sprint(c), "alice")
		if c.Skipped == "" {
			last = c
		}
	}
	assert.Equal(t, []string{"*"}, last.Differs)
}

func TestWhatAShadowCopies(t *testing.T) {
	var copies atomic.Int64
	function := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(r.Header.Get("Baggage"), "mirror") {
			copies.Add(1)
		}
		switch r.URL.Path {
		case "/events":
			w.Header().Set("Content-Type", "text/event-stream")
		case "/part":
			w.WriteHeader(http.StatusPartialContent)
		case "/broken":
			w.WriteHeader(http.StatusInternalServerError)
		case "/missing":
			w.WriteHeader(http.StatusNotFound)
		case "/huge":
			w.Write(make([]byte, 600<<10))
		}
		_, _ = io.Copy(w, r.Body)
	})
	for _, c := range []struct {
		method, path string
		repeatable   bool
		skipped      string
	}{
		{"GET", "/", false, ""},
		{"HEAD", "/huge", false, ""},
		{"GET", "/missing", false, ""},
		{"POST", "/", true, ""},
		{"POST", "/", false, "only GET and HEAD"},
		{"DELETE", "/", false, "only GET and HEAD"},
		{"GET", "/events", true, "a stream"},
		{"GET", "/part", false, "206"},
		{"GET", "/broken", false, "did not succeed"},
		{"GET", "/huge", false, "512 KiB"},
	} {
		copies.Store(0)
		g, compared := shadowed(t, steer.Shadow{Repeatable: c.repeatable}, routing.Limits{}, function, function)
		require.NoError(t, g.public.get(imdbURL+"-v1").want(t, 200).err, "a pinned call is not copied")
		require.NoError(t, g.public.call(c.method, imdbURL+c.path, "Laura").err)
		got := <-compared
		g.Close()
		assert.Empty(t, compared)
		if c.skipped == "" {
			assert.Equal(t, answers.Comparison{Baseline: "v1", Route: got.Route}, got, c)
			assert.EqualValues(t, 2, copies.Load(), c)
		} else {
			assert.Contains(t, got.Skipped, c.skipped, c)
			assert.Zero(t, copies.Load(), c)
		}
	}
}

func TestAFreshCacheHidesNoWrongAnswer(t *testing.T) {
	cached := func(body string) string {
		return serve(t, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Etag", `"1"`)
			http.ServeContent(w, r, "", time.Time{}, strings.NewReader(body))
		})
	}
	g, compared := shadowed(t, steer.Shadow{}, routing.Limits{}, cached("right"), cached("wrong"))
	g.public.get(imdbURL, "If-None-Match", `"1"`).want(t, http.StatusNotModified)
	assert.Equal(t, []string{"body"}, (<-compared).Differs)
}

func TestWhatOnlyOneBuildOrReplicaKnowsIsNotCompared(t *testing.T) {
	warm := serve(t, func(w http.ResponseWriter, _ *http.Request) { io.WriteString(w, `{"data":{}}`) })
	cold := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		io.WriteString(w, `{"errors":[{"message":"PersistedQueryNotFound"}]}`)
	})
	g, compared := shadowed(t, steer.Shadow{}, routing.Limits{}, warm, cold)
	g.public.get(imdbURL + "/_next/data/build-1/cart.json")
	g.public.get(imdbURL + "/graphql")
	got := <-compared
	assert.Contains(t, got.Skipped, "persisted query")
	assert.Empty(t, got.Differs)
	g.Close()
	assert.Equal(t, "GET /*", got.Route, "and the page's data was not copied")
	assert.Empty(t, compared)
}

func TestABadShadowChangesNoRealAnswer(t *testing.T) {
	v1 := serve(t, func(w http.ResponseWriter, _ *http.Request) { io.WriteString(w, `{"ok":true}`) })
	piece := make([]byte, 32<<10)
	endless := func(w io.Writer) {
		for {
			if _, err := w.Write(piece); err != nil {
				return
			}
		}
	}
	for name, c := range map[string]struct {
		v2      http.HandlerFunc
		differs string
	}{
		"dead": {func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, "status"},
		"broken off": {func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", "100")
			io.WriteString(w, `{"ok":true}`)
		}, "status"},
		"endless": {func(w http.ResponseWriter, _ *http.Request) { endless(w) }, "body"},
		"large once decompressed": {func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Encoding", "gzip")
			z, _ := gzip.NewWriterLevel(w, gzip.BestSpeed)
			for range 256 {
				_, _ = z.Write(piece)
			}
			z.Close()
		}, "body"},
	} {
		t.Run(name, func(t *testing.T) {
			g, compared := shadowed(t, steer.Shadow{}, routing.Limits{}, v1, serve(t, c.v2))
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			const calls = 5
			for i := range calls {
				assert.JSONEq(t, `{"ok":true}`, g.public.get(imdbURL).want(t, 200, "Fnmesh-Revision", "v1").body)
				if got := <-compared; i == 0 || got.Skipped == "" { // later copies may be over the shadow's budget
					assert.Contains(t, got.Differs, c.differs)
				}
			}
			runtime.ReadMemStats(&after)
			assert.Less(t, (after.TotalAlloc-before.TotalAlloc)/calls, uint64(7<<20))
		})
	}
}

func TestASlowShadowHoldsFewCopies(t *testing.T) {
	v1 := serve(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, rand.Int()) })
	waiting := make(chan struct{}, 100)
	v2 := serve(t, func(_ http.ResponseWriter, r *http.Request) {
		waiting <- struct{}{}
		<-r.Context().Done()
	})
	g, compared := shadowed(t, steer.Shadow{}, routing.Limits{Mirrors: 6}, v1, v2)
	for i := range 50 {
		if g.public.get(imdbURL).want(t, 200); i < 3 {
			<-waiting
		} else {
			assert.Contains(t, (<-compared).Skipped, "limits.mirrors")
		}
	}
	g.Close()
	assert.Empty(t, waiting)
	assert.Empty(t, compared, "a copy that Close ends is not blamed")

	imdb := routing.Function{Revisions: []revision.Revision{at("v1", v1), at("v2", v2)}, Settings: routing.Settings{Timeout: time.Second}}
	g = startSteered(t, routing.Config{Functions: map[string]routing.Function{"imdb": imdb}}, shadowing("imdb", steer.Shadow{}))
	compared = g.comparisons()
	g.public.get(imdbURL).want(t, 200)
	assert.Equal(t, []string{"status"}, (<-compared).Differs)
}

func TestAShadowInAReleaseCallsOnlyItsOwnSide(t *testing.T) {
	baggage := make(chan string, 3)
	note := serve(t, func(_ http.ResponseWriter, r *http.Request) { baggage <- r.Header.Get("Baggage") })
	steers := shadowing("checkout", steer.Shadow{})
	steers.Releases = releasing(0).Releases
	g := startSteered(t, editFunction(shop(t), "checkout", func(f *routing.Function) {
		f.Revisions[1], f.Revisions[2] = at("v1", note), at("v2", note)
	}), steers)
	g.comparisons()
	g.public.get("/function/checkout").want(t, 200, "Fnmesh-Revision", "v1")
	var onward []string
	for range 3 {
		onward = append(onward, g.mesh.get("/function/pricing", "Baggage", <-baggage).revision())
	}
	assert.ElementsMatch(t, []string{"v1", "v1", "v2"}, onward)
}
