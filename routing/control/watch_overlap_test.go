package control_test

import (
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fnmesh/fnmesh/internal/testkit/need"
	"github.com/fnmesh/fnmesh/routing"
	"github.com/fnmesh/fnmesh/routing/control"
)

// cannotPay has these revisions fail on one route.
func cannotPay(tags ...string) func(string, *http.Request) int {
	return func(tag string, r *http.Request) int {
		if strings.HasSuffix(r.URL.Path, "/pay") && slices.Contains(tags, tag) {
			return http.StatusInternalServerError
		}
		return http.StatusOK
	}
}

// shop has 30 regulars browse, and pay once in so many calls if that is not 0, until a revision
// has all the calls with no rollout under way. It returns how many payments failed.
func (g *gateway) shop(payEvery int, until string, most time.Duration) (failed int) {
	for end := time.Now().Add(most); time.Now().Before(end); time.Sleep(2 * time.Second) {
		g.users++
		user := strconv.Itoa(g.users % 30)
		g.get(imdbPath+"/items", user)
		if payEvery > 0 && g.users%payEvery == 0 && g.get(imdbPath+"/pay", user).Code != http.StatusOK {
			failed++
		}
		if until != "" && g.users%10 == 0 && g.revision(until).Share == 1 && g.function().Rollout.Phase != control.Running {
			break
		}
	}
	return failed
}

// afterDeploys returns a gateway that has promoted each tag after v1 in turn, while nobody paid.
func afterDeploys(t *testing.T, opts control.Options, tags ...string) *gateway {
	g := start(t, automatic("v1"), opts)
	for i, tag := range tags {
		g.deploy(automatic(append([]string{"v1"}, tags[:i+1]...)...))
		g.shop(0, tag, 10*time.Minute)
		g.wantServing(tag)
	}
	return g
}

func TestAFaultThatLaterDeploysShareLeadsBackToTheLastGoodRevision(t *testing.T) {
	need.Time(t)
	for name, c := range map[string]struct {
		deploys, broken []string
		good            string
	}{
		"the last alone":  {[]string{"v2", "v3"}, []string{"v3"}, "v2"},
		"the last two":    {[]string{"v2", "v3"}, []string{"v2", "v3"}, "v1"},
		"two of three":    {[]string{"v2", "v3", "v4"}, []string{"v3", "v4"}, "v2"},
		"all three in it": {[]string{"v2", "v3", "v4"}, []string{"v2", "v3", "v4"}, "v1"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				g := afterDeploys(t, control.Options{}, c.deploys...)
				g.answer = cannotPay(c.broken...)
				failed := g.shop(31, c.good, 2*time.Hour)
				t.Log(failed, "payments failed")
				g.wantServing(c.good)
				assert.Less(t, failed, 25*len(c.broken))
				for _, tag := range c.deploys {
					assert.Equal(t, slices.Contains(c.broken, tag), g.revision(tag).Withdrawn, tag)
				}

				g.deploy(automatic(slices.Concat([]string{"v1"}, c.deploys, []string{"v9"})...))
				g.wantSides("v9", c.good, control.Running)
			})
		})
	}
}

func TestTheFailuresOfAWatchedBaselineAreNoHabit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var box inbox
		g := afterDeploys(t, control.Options{Notify: box.notify}, "v2")
		g.answer = cannotPay("v2", "v3")
		g.deploy(automatic("v1", "v2", "v3"))
		g.shop(13, "v1", 2*time.Hour)
		g.wantServing("v1")
		assert.Equal(t, "started promoted started promoted held reverted", box.types())
		assert.Equal(t, "v2 fails as v3 does, so the watch now compares that with v1", g.History()[1].What)
	})
}

func TestAWatchResumesIfTheNextRolloutComesToNothing(t *testing.T) {
	for name, end := range map[string]func(*gateway){
		"it fails":      func(g *gateway) { g.answer = failing("v3"); g.shop(0, "v2", 10*time.Minute) },
		"it is aborted": func(g *gateway) { g.ok(g.AbortRollout(g.t.Context(), "imdb", "")) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				opts := control.Options{Store: new(control.MemoryStore)}
				g := afterDeploys(t, opts, "v2")
				g.deploy(automatic("v1", "v2", "v3"))
				end(g)
				g.Close()

				g = start(t, automatic("v1", "v2", "v3"), opts)
				r := g.function().Rollout
				assert.Equal(t, "v3", r.Canary, "whoever waits for v3 must not read of a promotion")
				assert.Contains(t, r.Watch, "watching v2 again")
				g.answer = cannotPay("v2")
				g.shop(31, "v1", time.Hour)
				g.wantSides("v2", "v1", control.Failed)
				assert.Equal(t, map[string]int{"v1": 10}, g.trickle(imdbPath, time.Second))
			})
		})
	}
}

func TestNoCallGoesFurtherBack(t *testing.T) {
	need.Time(t)
	oneWay := func(tags ...string) routing.Config {
		cfg := automatic(tags...)
		cfg.Rollout.OneWay = true
		return cfg
	}
	for name, before := range map[string]func(*testing.T) *gateway{
		"past a one-way rollout": func(t *testing.T) *gateway {
			g := afterDeploys(t, control.Options{}, "v2")
			g.deploy(oneWay("v1", "v2", "v3"))
			g.shop(0, "v3", 10*time.Minute)
			g.deploy(automatic("v1", "v2", "v3", "v4"))
			g.shop(0, "v4", 10*time.Minute)
			return g
		},
		"after a one-way rollout that failed": func(t *testing.T) *gateway {
			g := afterDeploys(t, control.Options{}, "v2")
			g.deploy(oneWay("v1", "v2", "v3"))
			g.ok(g.AbortRollout(t.Context(), "imdb", ""))
			return g
		},
		"after a rollout that was paused for a day": func(t *testing.T) *gateway {
			opts := control.Options{Store: new(control.MemoryStore)}
			g := afterDeploys(t, opts, "v2")
			g.deploy(automatic("v1", "v2", "v3"))
			g.ok(g.PauseRollout(t.Context(), "imdb", ""))
			g.Close()
			time.Sleep(24 * time.Hour)
			g = start(t, automatic("v1", "v2", "v3"), opts)
			g.ok(g.AbortRollout(t.Context(), "imdb", ""))
			return g
		},
		"to a tag that was deployed again": func(t *testing.T) *gateway {
			g := afterDeploys(t, control.Options{}, "v2", "v3")
			g.deploy(edited(automatic("v1", "v2", "v3"), func(fn *routing.Function) { fn.Revisions[0].Image = "imdb:other" }))
			return g
		},
		"past the promotion of a caller": func(t *testing.T) *gateway {
			withDB := func(tags ...string) routing.Config {
				cfg := automatic(tags...)
				cfg.Functions["db"] = pair().Functions["db"]
				return cfg
			}
			g := afterDeploys(t, control.Options{}, "v2")
			g.deploy(withDB("v1", "v2"))
			call := request(imdbPath, "u")
			call.Header.Set("Baggage", "fnmesh.from=db,fnmesh.depth=1")
			g.Router().Mesh().ServeHTTP(httptest.NewRecorder(), call)
			time.Sleep(time.Second)
			g.ok(g.Promote(t.Context(), "db", "v8", ""))
			g.deploy(withDB("v1", "v2", "v3"))
			g.shop(0, "v3", 10*time.Minute)
			return g
		},
		"past a watch that ran its course": func(t *testing.T) *gateway {
			g := afterDeploys(t, control.Options{}, "v2")
			g.serveFor(time.Minute)
			time.Sleep(12 * time.Minute)
			g.deploy(automatic("v1", "v2", "v3"))
			g.shop(0, "v3", 10*time.Minute)
			return g
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				g := before(t)
				g.answer = failing("all")
				assert.Zero(t, g.trickle(imdbPath, 4*time.Minute)["v1"])
			})
		})
	}
}

func TestAnOutageCostsAWatchNoGoodBaseline(t *testing.T) {
	need.Time(t)
	for name, c := range map[string]struct {
		outage time.Duration
		then   []string // are deployed
	}{
		"it ends at the earlier one": {150 * time.Second, []string{"v1", "v2", "v3"}},
		"it outlasts both":           {6 * time.Minute, []string{"v1", "v2", "v3"}},
		"the earlier one is removed": {150 * time.Second, []string{"v2", "v3"}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				g := afterDeploys(t, control.Options{}, "v2", "v3")
				assert.Equal(t, []string{"v2", "v1"}, g.function().Rollout.WaysBack)
				g.answer = failing("all")
				assert.Zero(t, g.trickle(imdbPath, 30*time.Second)["v1"], "a short one reaches no further back")
				g.trickle(imdbPath, c.outage)
				g.wantActions("start promote start promote hold")
				g.answer = nil
				g.deploy(automatic(c.then...))
				g.shop(0, "", 8*time.Minute)

				g.answer = failing("v3")
				g.trickle(imdbPath, time.Minute)
				assert.Contains(t, g.History()[0].What, "; v3 withdrawn; v2 serves again")
			})
		})
	}
}

func TestARevisionThatReturnedIsOneWayBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := afterDeploys(t, control.Options{}, "v2")
		g.ok(g.StartRollout(t.Context(), "imdb", control.Plan{Canary: "v1"}, ""))
		g.shop(0, "v1", 10*time.Minute)
		g.deploy(automatic("v1", "v2", "v3"))
		g.shop(0, "v3", 10*time.Minute)
		assert.Equal(t, []string{"v1", "v2"}, g.function().Rollout.WaysBack)
	})
}

// testdata/format3-watches.json is of a watch that has gone further back, and that a later
// rollout has set aside. It may never be edited.
func TestTheWatchesOfFormat3AlwaysOpen(t *testing.T) {
	data, err := os.ReadFile("testdata/format3-watches.json")
	require.NoError(t, err)
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Hour) // past its last entry
		g := start(t, automatic("v1", "v2", "v3", "v4", "v5"), control.Options{Store: holding(t, data)})
		g.ok(g.AbortRollout(t.Context(), "imdb", ""))
		g.answer = cannotPay("v2", "v3", "v4")
		g.shop(7, "v1", time.Hour)
		assert.Contains(t, g.History()[0].What, "v4, v3, v2 withdrawn; v1 serves again")
	})
}
