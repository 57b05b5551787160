package control_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/fnmesh/fnmesh/internal/testkit/need"
	"github.com/fnmesh/fnmesh/routing"
	"github.com/fnmesh/fnmesh/routing/control"
)

func ownChunks(tag string, r *http.Request) int {
	if r.URL.Path == "/" || r.URL.Path == "" || strings.HasSuffix(r.URL.Path, tag+"Z.js") {
		return 200
	}
	return 404
}

func (g *gateway) browser(ctx context.Context, path, user, ip string) *httptest.ResponseRecorder {
	r, w := request("/function/imdb"+path, user).WithContext(ctx), httptest.NewRecorder()
	r.Header.Set("Sec-Fetch-Dest", "script")
	r.RemoteAddr = ip + ":1"
	g.Router().ServeHTTP(w, r)
	return w
}

func ip(n int) string { return fmt.Sprintf("192.0.2.%d", n%250+1) }

func TestASpentRationConvictsNoRelease(t *testing.T) {
	need.Time(t)
	for name, addr := range map[string]func(int) string{"control": nil, "one address": func(int) string { return ip(0) }, "many addresses": ip} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				g := start(t, automatic("v1"), control.Options{})
				g.answer = ownChunks
				g.deploy(automatic("v1", "v2"))
				noise := addr != nil
				if !noise {
					addr = ip
				}
				for i := 0; noise && i < 70; i++ {
					g.browser(t.Context(), fmt.Sprintf("/%08x.js", 0x7bc00000+i), "scanner", addr(i))
				}
				for i := range 400 {
					if noise {
						g.browser(t.Context(), fmt.Sprintf("/%08x.js", 0x7bd00000+i), "scanner", addr(i))
					}
					g.browser(t.Context(), "/", strconv.Itoa(i), addr(i))
					g.browser(t.Context(), fmt.Sprintf("/assets/p%d-Bx3_Qv1Z.js", i%20), strconv.Itoa(i), addr(i))
					time.Sleep(500 * time.Millisecond)
				}
				assert.NotEqual(t, control.Failed, g.function().Rollout.Phase, g.function().Rollout.Verdict)
			})
		})
	}
}

func TestACancelledSearchIsNotRemembered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := start(t, automatic("v1"), control.Options{})
		g.deploy(automatic("v1", "v2"))
		ctx, cancel := context.WithCancel(t.Context())
		once := true
		g.answer = func(tag string, r *http.Request) int {
			if tag == "v1" && r.Header.Get("X-User") == "leaver" && once {
				once = false
				cancel()
				return refuses
			}
			return ownChunks(tag, r)
		}
		r, w := request("/function/imdb"+chunkOf("v1")+"?dpl=v2", "leaver").WithContext(ctx), httptest.NewRecorder()
		g.Router().ServeHTTP(w, r)
		for i := range 500 {
			g.browser(t.Context(), chunkOf("v1"), strconv.Itoa(i), ip(i))
			time.Sleep(100 * time.Millisecond)
		}
		assert.NotEqual(t, control.Failed, g.function().Rollout.Phase)
	})
}

func TestAFileThatNoBuildHasLocksNoTabOut(t *testing.T) {
	need.Time(t)
	synctest.Test(t, func(t *testing.T) {
		g := start(t, imdb("v1", "v2"), control.Options{})
		g.answer = ownChunks
		failed := 0
		for i := range 24 * 6 {
			g.browser(t.Context(), "/assets/font-Zq9_x1Ab.woff2", "any", ip(i))
			time.Sleep(5 * time.Minute)
			if i%12 == 11 && g.browser(t.Context(), fmt.Sprintf("/assets/p%d-Bx3_Qv1Z.js", i), "tab", ip(i+100)).Code != 200 {
				failed++
			}
			time.Sleep(5 * time.Minute)
		}
		assert.Zero(t, failed, "of 12 old tabs")
	})
}

func TestAReplacedCanarysTabsKeepWorking(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := start(t, automatic("v1"), control.Options{})
		g.answer = ownChunks
		g.deploy(automatic("v1", "v2"))
		g.serveFor(20 * time.Second)
		g.deploy(automatic("v1", "v2", "v3"))
		assert.Equal(t, 200, g.get("/function/imdb"+chunkOf("v2"), "ann").Code)
		assert.Equal(t, "v2", g.get("/function/imdb?dpl=v2", "ann").Header().Get("Fnmesh-Revision"))
	})
}

func usedBy(ref string, tags ...string) routing.Config {
	cfg := automatic(tags...)
	shop := revisions("v1", "v2?")
	shop[1].Uses = map[string]string{"imdb": ref}
	cfg.Functions["shop"] = routing.Function{Revisions: shop}
	return cfg
}

func TestAQuietIntervalDoesNotAcceptAMajor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := start(t, usedBy("^2", "1.0.0"), control.Options{})
		g.serveFor(10 * time.Second) // the public calls it
		g.answer = failing("2.0.0")
		g.deploy(usedBy("^2", "1.0.0", "2.0.0"))
		time.Sleep(70 * time.Second)
		g.wantShares("/function/imdb", map[string]float64{"1.0.0": .5, "2.0.0": .5})
	})
}

func TestARestartDoesNotAcceptAMajor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := new(control.MemoryStore)
		g := start(t, usedBy("^2", "1.0.0"), control.Options{Store: store})
		cfg := usedBy("^2", "1.0.0", "2.0.0")
		g.deploy(cfg)
		for range 18 {
			g.traffic(1)
			time.Sleep(5 * time.Second)
		}
		g.Close()
		g = start(t, cfg, control.Options{Store: store})
		time.Sleep(4 * time.Second)
		g.wantShares("/function/imdb", map[string]float64{"1.0.0": .5, "2.0.0": .5})
	})
}

func TestATesterExposesNoCandidate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := usedBy("^2", "1.0.0", "2.0.0?")
		cfg.Rollout = nil
		g := start(t, cfg, control.Options{})
		g.wantShares("/function/imdb?dpl=2.0.0", map[string]float64{"1.0.0": 1})
		g.answer = func(_ string, r *http.Request) int {
			if strings.Contains(r.URL.Host, ".shop.") {
				next := request("/function/imdb", "")
				next.Header.Set("Baggage", r.Header.Get("Baggage"))
				g.Router().Mesh().ServeHTTP(httptest.NewRecorder(), next)
			}
			return 200
		}
		g.get("/function/shop-v2", "tester")
		g.wantShares("/function/imdb?dpl=2.0.0", map[string]float64{"1.0.0": 1})
	})
}

func (g *gateway) chains(path string) map[string]int {
	got := map[string]int{}
	g.answer = func(tag string, r *http.Request) int {
		if strings.Contains(r.URL.Host, ".imdb.") {
			w := g.callDB(r.Header.Get("Baggage"))
			got[tag+"+"+w.Header().Get("Fnmesh-Revision")+w.Header().Get("Fnmesh-Error")]++
		}
		return 200
	}
	for i := range 100 {
		g.get(path, strconv.Itoa(i))
	}
	return got
}

func TestAnOlderTabKeepsToTheOldSide(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := pair()
		cfg.Functions["imdb"] = routing.Function{Revisions: revisions("v0", "v1", "v2?")}
		g := start(t, cfg, control.Options{})
		g.ok(g.StartRollout(t.Context(), "imdb", together(), ""))
		time.Sleep(2 * time.Second)
		assert.Equal(t, map[string]int{"v0+v7": 100}, g.chains("/function/imdb?dpl=v0"), "during")
		g.ok(g.Promote(t.Context(), "imdb", "v2", ""))
		time.Sleep(time.Hour)
		assert.Equal(t, map[string]int{"v1+v7": 100}, g.chains("/function/imdb?dpl=v1"))
		assert.Equal(t, map[string]int{"v0+v7": 100}, g.chains("/function/imdb?dpl=v0"), "after")
	})
}

func TestAnAbortedSideEndsWhenItIsOvertaken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := pair()
		cfg.Functions["db"] = routing.Function{Revisions: revisions("v7", "v8?", "v9?")}
		g := start(t, cfg, control.Options{})
		g.ok(g.StartRollout(t.Context(), "imdb", together(), ""))
		time.Sleep(2 * time.Second)
		g.ok(g.AbortRollout(t.Context(), "imdb", ""))
		time.Sleep(time.Hour)
		g.ok(g.Promote(t.Context(), "db", "v9", ""))
		g.ok(g.Promote(t.Context(), "imdb", "v2", ""))
		time.Sleep(time.Hour)
		assert.Equal(t, map[string]int{"v2+v9": 100}, g.chains("/function/imdb"))
	})
}

func TestARollbackKeepsTheSides(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := start(t, pair(), control.Options{})
		g.ok(g.StartRollout(t.Context(), "imdb", together(), ""))
		e := g.ok(g.Promote(t.Context(), "imdb", "v2", ""))
		time.Sleep(time.Hour)
		g.ok(g.Rollback(t.Context(), e.ID, ""))
		time.Sleep(time.Hour)
		assert.Equal(t, map[string]int{"v1+v7": 100}, g.chains("/function/imdb"))
		assert.Equal(t, map[string]int{"v2+v8": 100}, g.chains("/function/imdb?dpl=v2"))
		assert.Empty(t, g.revision("v1").Uses)
	})
}

func TestOneClientThatNamesTheCanaryCannotWithdrawIt(t *testing.T) {
	for _, query := range []string{"", "?dpl=v2"} {
		synctest.Test(t, func(t *testing.T) {
			g := start(t, automatic("v1"), control.Options{})
			g.answer = ownChunks
			g.deploy(automatic("v1", "v2"))
			n := 0
			for ; n < 200 && g.function().Rollout.Phase == control.Running; n++ {
				g.traffic(5)
				g.browser(t.Context(), "/nothing"+query, "", ip(0)) // keeps no cookie
				time.Sleep(time.Second)
			}
			assert.Equal(t, control.Promoted, g.function().Rollout.Phase, g.function().Rollout.Verdict)
		})
	}
}

// spa answers a missing file with its page. v2 lacks its own chunk.
type spa struct{ missing int }

func (s spa) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	switch {
	case r.URL.Path == "/_/contract":
		w.WriteHeader(http.StatusNotFound)
	case strings.HasPrefix(r.URL.Host, "v1.") && r.URL.Path == chunkOf("v1"):
		w.Header().Set("Content-Type", "text/javascript")
	case r.URL.Path == "/":
		w.Header().Set("Content-Type", "text/html")
	default:
		w.Header().Set("Content-Type", "text/html")
		w.WriteHeader(s.missing)
	}
	io.WriteString(w, "some text of a fair length, some text of a fair length")
	resp := w.Result()
	resp.Request = r
	return resp, nil
}

func TestASinglePageServerHidesNoMissingChunk(t *testing.T) {
	for _, missing := range []int{404, 200} {
		synctest.Test(t, func(t *testing.T) {
			c, err := control.New(t.Context(), automatic("v1"), control.Options{Logger: quiet, Router: []routing.Option{routing.WithTransport(spa{missing})}})
			assert.NoError(t, err)
			defer c.Close()
			g := &gateway{Controller: c, t: t}
			g.deploy(automatic("v1", "v2"))
			for i := 0; i < 2000 && g.function().Rollout.Phase == control.Running; i++ {
				tag := g.browser(t.Context(), "/", strconv.Itoa(i), ip(i)).Header().Get("Fnmesh-Revision")
				g.browser(t.Context(), chunkOf(tag), strconv.Itoa(i), ip(i))
				time.Sleep(100 * time.Millisecond)
			}
			assert.Equal(t, control.Failed, g.function().Rollout.Phase, missing)
		})
	}
}
