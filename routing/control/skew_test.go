package control_test

import (
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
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

func chunkOf(tag string) string { return "/assets/page-Bx3_Q" + tag + "Z.js" }

func TestOldTabsAreNoEvidenceButAMissingChunkIs(t *testing.T) {
	for name, tc := range map[string]struct {
		lacks string
		end   control.Phase
	}{"a good release": {"", control.Promoted}, "one that lacks its own chunk": {"v2", control.Failed}} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				g := start(t, automatic("v1"), control.Options{})
				g.answer = func(tag string, r *http.Request) int {
					if r.URL.Path != "/" && (r.URL.Path != chunkOf(tag) || tag == tc.lacks) {
						return http.StatusNotFound
					}
					return http.StatusOK
				}
				cfg := automatic("v1", "v2")
				cfg.Rollout.Shadow = true
				g.deploy(cfg)
				for user := range 2000 {
					name := strconv.Itoa(user)
					require.Equal(t, http.StatusOK, g.get("/function/imdb"+chunkOf("v1"), name).Code)
					g.get("/function/imdb"+chunkOf(g.get("/function/imdb", name).Header().Get("Fnmesh-Revision")), name)
					time.Sleep(50 * time.Millisecond)
				}
				g.wantSides("v2", "v1", tc.end)
			})
		})
	}
}

func TestCallsThatNameTheirDeployAreEvidence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := start(t, automatic("v1"), control.Options{})
		cfg := automatic("v1", "v2")
		cfg.Rollout.Shadow = true
		g.deploy(cfg)
		g.wantShares("/function/imdb?dpl=v2", map[string]float64{"v1": 1}) // which no user has met
		g.serveFor(40 * time.Second)
		g.wantShares("/function/imdb?dpl=v2", map[string]float64{"v2": 1})

		g.answer = failing("v2")
		for user := range 200 {
			g.get("/function/imdb?dpl=v"+strconv.Itoa(1+user%2), "tab "+strconv.Itoa(user))
			time.Sleep(100 * time.Millisecond)
		}
		g.wantSides("v2", "v1", control.Failed)
		g.wantShares("/function/imdb?dpl=v2", map[string]float64{"v1": 1})
	})
}

// majors describes imdb, whose every revision uses its own major of db.
func majors(imdbTags, dbTags string) routing.Config {
	cfg := automatic(strings.Fields(imdbTags)...)
	for i, r := range cfg.Functions["imdb"].Revisions {
		cfg.Functions["imdb"].Revisions[i].Uses = map[string]string{"db": "^" + r.Tag[:1]}
	}
	cfg.Functions["db"] = routing.Function{Revisions: revisions(strings.Fields(dbTags)...), Private: true}
	return cfg
}

func TestTwoMajorsServeSideBySideForAMonth(t *testing.T) {
	need.Time(t)
	synctest.Test(t, func(t *testing.T) {
		store, chains := new(control.MemoryStore), map[string]int{}
		var g *gateway
		begin := func(cfg routing.Config) {
			g = start(t, cfg, control.Options{Store: store})
			g.answer = func(tag string, r *http.Request) int {
				if strings.Contains(r.URL.Host, ".imdb.") {
					chains[tag+"+"+g.callDB(r.Header.Get("Baggage")).Header().Get("Fnmesh-Revision")]++
				}
				return http.StatusOK
			}
		}
		users := func(n int, gap time.Duration) {
			for range n {
				g.traffic(3)
				g.get("/function/imdb-v1", "old app "+strconv.Itoa(g.users))
				g.get("/function/imdb-v1", "older app "+strconv.Itoa(g.users))
				time.Sleep(gap)
			}
		}
		begin(majors("1.0.0", "1.0.0"))
		var cfg routing.Config
		for _, cfg = range []routing.Config{
			majors("1.0.0", "1.0.0 2.0.0"), majors("1.0.0 2.0.0", "1.0.0 2.0.0"),
			majors("1.0.0 2.0.0", "1.0.0 1.1.0 2.0.0"), majors("1.0.0 2.0.0", "1.0.0 1.1.0 2.0.0 2.1.0"),
			majors("1.0.0 1.1.0 2.0.0", "1.0.0 1.1.0 2.0.0 2.1.0"), majors("1.0.0 1.1.0 2.0.0 2.1.0", "1.0.0 1.1.0 2.0.0 2.1.0"),
		} {
			g.update(cfg)
			users(300, time.Second)
			for range 5 { // the gateway sleeps through each night, which costs no time to simulate
				g.Close()
				time.Sleep(24 * time.Hour)
				begin(cfg)
				users(20, time.Second)
			}
		}
		for pair := range chains {
			assert.Equal(t, pair[:1], strings.Split(pair, "+")[1][:1], "%v", chains)
		}
		clear(chains)
		users(10, time.Second)
		assert.Equal(t, map[string]int{"1.1.0+1.1.0": 20, "2.1.0+2.1.0": 30}, chains)
		assert.NotContains(t, g.actions(), "fail")
	})
}

func TestAnOldMemberCallsOldMembersForAsLongAsItServes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, cfg := new(control.MemoryStore), pair()
		cfg.Functions["helper"] = routing.Function{Revisions: revisions("v1")}
		g := start(t, cfg, control.Options{Store: store})
		longLived := g.enter()
		g.ok(g.StartRollout(t.Context(), "imdb", together(), ""))
		g.ok(g.Promote(t.Context(), "imdb", "v2", ""))
		g.Close()
		time.Sleep(30 * 24 * time.Hour)

		g = start(t, cfg, control.Options{Store: store})
		assert.Equal(t, []string{oldSide, newSide}, []string{g.finish(longLived), g.finish(g.enter())})
		assert.Equal(t, map[string]string{"db": "v7"}, g.revision("v1").Uses)
		var met []string
		g.answer = func(_ string, r *http.Request) int {
			met = append(met, r.URL.Host)
			next, w := request(map[int]string{1: "/function/helper", 2: "/function/db"}[len(met)], ""), httptest.NewRecorder()
			if next.Header.Set("Baggage", r.Header.Get("Baggage")); len(met) < 3 {
				g.Router().Mesh().ServeHTTP(w, next)
			}
			return http.StatusOK
		}
		g.get("/function/imdb?dpl=v1", "an old tab")
		assert.Equal(t, []string{"v1.imdb.test", "v1.helper.test", "v7.db.test"}, met, "also through a function that was no member")
	})
}

func TestAMemberThatDropsBaggageIsWarnedOf(t *testing.T) {
	for _, drops := range []bool{false, true} {
		g := rolling(t, pair(), together(), control.Options{})
		g.answer = func(_ string, r *http.Request) int {
			if strings.Contains(r.URL.Host, ".imdb.") {
				g.callDB(map[bool]string{false: r.Header.Get("Baggage")}[drops])
			}
			return http.StatusOK
		}
		g.traffic(5)
		assert.Equal(t, drops, strings.Contains(strings.Join(g.Status().Warnings, ""), "db: calls come by the mesh with no baggage, and none has come with that of imdb"))
	}
}

func TestTheLastCallOfADiscoveredRevisionOutlastsARestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, called := new(control.MemoryStore), time.Now()
		for _, call := range []bool{true, false} {
			p := new(platform)
			g := start(t, imdb(), control.Options{Store: store, Source: p})
			synctest.Wait()
			p.runs(revision.Revision{Tag: "v1"}, revision.Revision{Tag: "v2"})
			if call {
				g.get("/function/imdb-v1", "ann")
			}
			time.Sleep(2 * time.Minute)
			assert.True(t, called.Equal(g.revision("v1").LastServed))
			assert.Zero(t, g.revision("v2").LastServed)
			g.Close()
		}
	})
}
