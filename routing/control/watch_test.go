package control_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"runtime"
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

// oneStep is a plan that one call of interval promotes.
func oneStep(edits ...func(*control.Plan)) control.Plan {
	plan := control.Plan{Steps: []float64{50}, Interval: time.Minute, Tolerance: 10}
	for _, edit := range edits {
		edit(&plan)
	}
	return plan
}

// promoted starts a gateway whose v2 has just been promoted.
func promoted(t *testing.T, cfg routing.Config, plan control.Plan, opts control.Options) *gateway {
	t.Helper()
	g := rolling(t, cfg, plan, opts)
	g.interval()
	g.wantRollout(control.Promoted, 0, "no worse")
	return g
}

// trickle has new users call ten times a second, and counts the calls of each revision.
func (g *gateway) trickle(path string, d time.Duration) map[string]int {
	served := map[string]int{}
	for range d / (100 * time.Millisecond) {
		g.users++
		served[g.get(path, strconv.Itoa(g.users)).Header().Get("Fnmesh-Revision")]++
		time.Sleep(100 * time.Millisecond)
	}
	return served
}

const imdbPath = "/function/imdb"

func TestHarmAfterAPromotionBringsTheBaselineBack(t *testing.T) {
	need.Time(t)
	aliased := edited(imdb("v1", "v2?"), func(fn *routing.Function) { fn.Aliases = map[string]revision.Weights{"live": revision.To("v1")} })
	for name, c := range map[string]struct {
		cfg  routing.Config
		plan control.Plan
		path string
	}{
		"a candidate":      {imdb("v1", "v2?"), oneStep(), imdbPath},
		"no candidate":     {imdb("v1", "v2"), oneStep(), imdbPath},
		"against its rule": {withRules(imdb("v1", "v2?"), routing.Rule{To: revision.To("v1")}), oneStep(), imdbPath},
		"a lane":           {imdb("v1", "v2?"), oneStep(func(p *control.Plan) { p.Lane = "next" }), imdbPath},
		"within a range":   {imdb("v1", "v2?"), oneStep(func(p *control.Plan) { p.Within = ">=1" }), "/release/imdb/>=1"},
		"within an alias":  {aliased, oneStep(func(p *control.Plan) { p.Within = "live" }), "/release/imdb/live"},
		"a release":        {pair(), oneStep(func(p *control.Plan) { p.With = map[string]string{"db": "v8"} }), imdbPath},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				g := rolling(t, c.cfg, c.plan, control.Options{})
				for range 650 {
					g.trickle(c.path, 100*time.Millisecond)
					g.get("/function/db", strconv.Itoa(g.users))
				}
				time.Sleep(10*time.Minute + time.Second) // past the pins of a release
				assert.Equal(t, map[string]int{"v2": 50}, g.trickle(c.path, 5*time.Second))
				require.Contains(t, g.function().Rollout.Watch, "no sign of harm")

				g.answer = failing("v2")
				assert.Less(t, g.trickle(c.path, 10*time.Second)["v2"], 40)
				g.wantRollout(control.Failed, 0, "drawn again")
				assert.Equal(t, map[string]int{"v1": 10}, g.trickle(c.path, time.Second))
				assert.Contains(t, g.History()[0].What, "failed after its promotion")
				if c.plan.With != nil {
					assert.Equal(t, map[string]int{"v7": 10}, g.trickle("/function/db", time.Second))
				}
			})
		})
	}
}

func TestAnOutageOfBothRevisionsLeavesThePromotionAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := promoted(t, imdb("v1", "v2?"), oneStep(), control.Options{})
		g.answer = failing("all")
		assert.Less(t, g.trickle(imdbPath, time.Minute)["v1"], 60, "second looks are short")
		g.wantActions("start promote")
		assert.NotContains(t, g.function().Rollout.Watch, "no sign of harm")

		g.answer = failing("v2") // only the baseline recovers
		g.trickle(imdbPath, 2*time.Minute)
		g.wantActions("start promote fail")
	})
}

func TestACanaryIsNotBlamedForWhatItsBaselineDoesWorse(t *testing.T) {
	for _, c := range []struct{ v1, v2 int }{{500, 404}, {404, 500}} {
		synctest.Test(t, func(t *testing.T) {
			g := promoted(t, imdb("v1", "v2?"), oneStep(), control.Options{})
			g.answer = func(tag string, r *http.Request) int {
				if tag == "v1" {
					return c.v1
				}
				return map[bool]int{true: c.v2, false: 200}[strings.ContainsAny(r.Header.Get("X-User")[2:], "147")]
			}
			assert.Less(t, g.trickle(imdbPath+"/new", time.Minute)["v1"], 60)
			if c.v1 == http.StatusNotFound {
				assert.Zero(t, g.trickle(imdbPath+"/new", 2*time.Minute)["v1"], "a baseline that lacks a route is not asked again")
			}
			g.wantActions("start promote")
		})
	}
}

func TestAWatchRaisesTheAlarmIfItsBaselineIsDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := promoted(t, imdb("v1", "v2?"), oneStep(), control.Options{})
		g.answer = func(tag string, _ *http.Request) int { return map[string]int{"v1": refuses, "v2": 500}[tag] }
		g.trickle(imdbPath, time.Minute)
		g.wantActions("start promote alarm")
		assert.Contains(t, g.function().Rollout.Alarm, "the baseline cannot be reached")

		g.answer = nil
		g.trickle(imdbPath, 4*time.Minute)
		assert.Empty(t, g.function().Rollout.Alarm)
	})
}

func TestAWatchSurvivesARestartAndItsBaselinesHabits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		missing := func(_ string, r *http.Request) int {
			return map[bool]int{true: 404, false: 200}[strings.HasSuffix(r.Header.Get("X-User"), "7") || r.URL.Path == "/gone"]
		}
		opts := control.Options{Store: new(control.MemoryStore)}
		g := rolling(t, imdb("v1", "v2?"), oneStep(), opts)
		g.answer = missing
		g.trickle(imdbPath+"/gone", 3*time.Second)
		g.trickle(imdbPath, 90*time.Second)
		g.Close()

		g = start(t, imdb("v1", "v2?"), opts)
		g.answer = missing
		assert.Equal(t, map[string]int{"v2": 200}, g.trickle(imdbPath+"/gone", 20*time.Second))
		assert.Equal(t, map[string]int{"v2": 600}, g.trickle(imdbPath, time.Minute))
		g.answer = failing("v2")
		g.trickle(imdbPath, 10*time.Second)
		g.wantActions("start promote fail")
	})
}

func TestAWatchHearsOfEveryGatewaysCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFleet(t, imdb("v1", "v2?"), 2)
		f.rollOut(oneStep())
		follower := f.gateways[1]
		follower.interval()
		follower.answer = failing("v2")
		follower.trickle(imdbPath, 10*time.Second)
		follower.wantActions("start promote fail")
	})
}

func TestAWatchSparesUsersThoughItsVerdictCannotBeSaved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &unreliableStore{Store: new(control.MemoryStore)}
		g := promoted(t, imdb("v1", "v2?"), oneStep(), control.Options{Store: store})
		g.answer = failing("v2")
		for g.trickle(imdbPath, 100*time.Millisecond)["v1"] == 0 {
			require.Less(t, g.users, 1000)
		}
		store.down.Store(true)
		g.trickle(imdbPath, 10*time.Second)
		g.wantActions("start promote")
		assert.Equal(t, map[string]int{"v1": 10}, g.trickle(imdbPath, time.Second))
	})
}

func TestWaysThatAWatchEnds(t *testing.T) {
	for name, end := range map[string]func(*gateway){
		"its time":         func(*gateway) { time.Sleep(12 * time.Minute) },
		"a change by hand": func(g *gateway) { g.ok(g.SetAlias(g.t.Context(), "imdb", "a", revision.To("v1"), "")) },
		"a later rollout": func(g *gateway) {
			g.ok(g.StartRollout(g.t.Context(), "imdb", control.Plan{Canary: "v0", Steps: []float64{0.001}}, ""))
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				g := promoted(t, imdb("v0", "v1", "v2?"), oneStep(), control.Options{})
				end(g)
				assert.Empty(t, g.function().Rollout.Watch)
				g.answer = failing("v2")
				assert.Equal(t, map[string]int{"v2": 200}, g.trickle(imdbPath, 20*time.Second))
			})
		})
	}
	synctest.Test(t, func(t *testing.T) {
		g := promoted(t, imdb("v1", "v2?"), oneStep(func(p *control.Plan) { p.Watch = -1 }), control.Options{})
		assert.Empty(t, g.function().Rollout.Watch)
	})
	synctest.Test(t, func(t *testing.T) {
		g := promoted(t, imdb("v1", "v2?"), oneStep(), control.Options{})
		g.update(imdb("v1", "v2?", "v3"))
		g.wantServing("v3")
	})
}

func TestAWatchThatCannotGoBackRaisesTheAlarm(t *testing.T) {
	need.Time(t)
	for words, c := range map[string]struct {
		oneWay bool
		then   func(*gateway)
	}{
		"one-way": {true, func(*gateway) {}},
		"the baseline v1 is gone": {false, func(g *gateway) {
			g.update(edited(pair(), func(fn *routing.Function) { fn.Revisions = fn.Revisions[1:] }))
			g.wantWarning("the watch cannot undo it")
		}},
		"its caller db has been promoted since": {false, func(g *gateway) {
			call := request(imdbPath, "u")
			call.Header.Set("Baggage", "fnmesh.from=db,fnmesh.depth=1")
			g.Router().Mesh().ServeHTTP(httptest.NewRecorder(), call)
			g.ok(g.Promote(g.t.Context(), "db", "v8", ""))
		}},
	} {
		t.Run(words, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				g := promoted(t, pair(), oneStep(func(p *control.Plan) { p.OneWay = c.oneWay }), control.Options{})
				c.then(g)
				g.answer = failing("v2")
				assert.Equal(t, map[string]int{"v2": 300}, g.trickle(imdbPath, 30*time.Second))
				assert.Equal(t, 1, strings.Count(g.actions(), "alarm"))
				assert.Contains(t, g.History()[0].What, words)
				assert.Contains(t, g.function().Rollout.Alarm, "a call fails on v2")
				time.Sleep(12 * time.Minute)
				assert.Empty(t, g.function().Rollout.Watch)
			})
		})
	}
}

// regulars has a few users call once a second each, and counts each user's moves from one
// revision to the other.
func (g *gateway) regulars(d time.Duration, users ...string) (moves int) {
	last := map[string]string{}
	for range d / time.Second {
		for _, user := range users {
			tag := g.get(imdbPath, user).Header().Get("Fnmesh-Revision")
			if last[user] != "" && last[user] != tag {
				moves++
			}
			last[user] = tag
		}
		time.Sleep(time.Second)
	}
	return moves
}

// userOn returns one whom a revision now serves.
func (g *gateway) userOn(tag string) string {
	for {
		g.users++
		user := strconv.Itoa(g.users)
		if d, _ := g.Router().Table().Decide(request(imdbPath, user), routing.Target{}); d.Revision.Tag == tag {
			return user
		}
	}
}

func TestPatience(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := rolling(t, imdb("v1", "v2?"), oneStep(), control.Options{})
		time.Sleep(10 * time.Minute)
		g.wantRollout(control.Running, 50, "no calls")

		user := g.userOn("v1")
		g.regulars(62*time.Second, user)
		g.wantRollout(control.Running, 75, "")
		for g.function().Rollout.Phase == control.Running {
			require.LessOrEqual(t, g.regulars(10*time.Second, user), 1)
		}
		g.wantRollout(control.Promoted, 0, "unproven: no sign of harm in")
		assert.Contains(t, g.function().Rollout.Watch, "watching for another 23h59m")
		g.traffic(50)
		assert.Contains(t, g.function().Rollout.Watch, "watching for another 11m", "once it is proven")
	})
	for want, edit := range map[string]func(*control.Plan){
		"start":       func(p *control.Plan) { p.Patience = -1 },
		"start abort": func(p *control.Plan) { p.MaxHold = 2 * time.Minute },
	} {
		synctest.Test(t, func(t *testing.T) {
			g := rolling(t, imdb("v1", "v2?"), oneStep(edit), control.Options{})
			g.regulars(10*time.Minute, g.userOn("v1"), g.userOn("v2"))
			g.wantActions(want)
		})
	}
}

func TestASecondLook(t *testing.T) {
	for name, c := range map[string]struct {
		oneWay, onBoth bool
		want           string
	}{
		"convicts with one user":           {want: "start fail"},
		"clears a user who fails on both":  {onBoth: true, want: "start promote"},
		"is not taken if there is one way": {oneWay: true, want: "start"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				g := rolling(t, imdb("v1", "v2?"), oneStep(func(p *control.Plan) { p.OneWay = c.oneWay }), control.Options{})
				sufferer, others := g.userOn("v2"), []string{g.userOn("v1"), g.userOn("v2")}
				g.answer = func(tag string, r *http.Request) int {
					return map[bool]int{true: 500, false: 200}[r.Header.Get("X-User") == sufferer && (c.onBoth || tag == "v2")]
				}
				moves := 0
				for range 100 {
					moves += g.regulars(2*time.Second, sufferer)
					if untouched := g.regulars(2*time.Second, others...); g.actions() == "start" {
						require.Zero(t, untouched)
					}
				}
				g.wantActions(c.want)
				assert.Equal(t, c.oneWay, moves == 0)
			})
		})
	}
}

func TestAChainKeepsOneSideInASecondLook(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := imdb("v1", "v2?")
		cfg.Functions["front"] = routing.Function{Revisions: revisions("v1")}
		g := promoted(t, cfg, oneStep(), control.Options{})
		sides := map[string]bool{}
		g.answer = func(tag string, r *http.Request) int {
			if !strings.Contains(tag, "front") {
				return failing("v2")(tag, r)
			}
			met := ""
			for range 3 {
				onward, w := request(imdbPath, ""), httptest.NewRecorder()
				onward.Header["Baggage"] = r.Header["Baggage"]
				g.Router().Mesh().ServeHTTP(w, onward)
				met += w.Header().Get("Fnmesh-Revision")
				time.Sleep(time.Second)
			}
			if g.actions() == "start promote" {
				sides[met] = true
			}
			return 200
		}
		for user := 0; g.actions() == "start promote"; user++ {
			require.Less(t, user, 100)
			g.get("/function/front", strconv.Itoa(user))
		}
		assert.True(t, sides["v1v1v1"] && sides["v2v2v2"], sides)
		assert.LessOrEqual(t, len(sides), 3, "only the chain that the look began in can be mixed: %v", sides)
	})
}

func TestOneClientAmongManyDecidesNothing(t *testing.T) {
	need.Time(t)
	for name, key := range map[string]func(g *gateway, own string) string{
		"it invents keys": func(g *gateway, _ string) string { return g.userOn("v2") },
		"it has one key":  func(_ *gateway, own string) string { return own },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				g := rolling(t, imdb("v1", "v2?"), oneStep(func(p *control.Plan) { p.Interval = time.Hour }), control.Options{})
				// It makes only the canary fail, and has an agent of its own.
				g.answer = func(tag string, r *http.Request) int {
					return map[bool]int{true: 500, false: 200}[tag == "v2" && r.UserAgent() == "evil/1"]
				}
				call := func(user, address, agent string) {
					r := request(imdbPath, user)
					r.RemoteAddr = address + ":1"
					r.Header.Set("User-Agent", agent)
					g.Router().ServeHTTP(httptest.NewRecorder(), r)
				}
				own := g.userOn("v2")
				for i := range 6000 {
					call(fmt.Sprint("honest", i), fmt.Sprint("192.0.2.", i%200), "app/1")
					if i > 50 && i%3 == 0 {
						call(key(g, own), "198.51.100.1", "evil/1")
					}
					time.Sleep(100 * time.Millisecond)
				}
				g.wantActions("start")
			})
		})
	}
}

func TestAPassSaysWhatWasWorseAndWhatWasNotSeen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := rolling(t, imdb("v1", "v2?"), oneStep(), control.Options{})
		for range 10 {
			g.get(imdbPath+"/orders/7/pay", g.userOn("v1"))
		}
		g.answer = func(tag string, r *http.Request) int {
			return map[bool]int{true: 500, false: 200}[tag == "v2" && strings.HasSuffix(r.Header.Get("X-User"), "07")]
		}
		g.traffic(5000)
		assert.Contains(t, g.function().Rollout.Routes, control.RouteStatus{Route: "GET /orders/*/pay", Baseline: 5})
		time.Sleep(4 * time.Second)
		g.traffic(3000)
		time.Sleep(time.Minute)
		g.wantRollout(control.Promoted, 0, "the canary is worse, within the tolerance")
		g.wantRollout(control.Promoted, 0, "the canary has not served GET /orders/*/pay")
	})
}

func TestAScannerFillsNoMemoryAndHidesNoRoute(t *testing.T) {
	need.Time(t)
	synctest.Test(t, func(t *testing.T) {
		g := rolling(t, imdb("v1", "v2?"), oneStep(func(p *control.Plan) { p.Interval = time.Hour }), control.Options{})
		broken := false
		g.answer = func(tag string, r *http.Request) int {
			return map[bool]int{true: 500, false: 200}[broken && tag == "v2" && r.URL.Path == "/pay"]
		}
		g.trickle(imdbPath+"/pay", time.Second)
		heap := func() uint64 {
			var m runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&m)
			return m.HeapAlloc
		}
		before := heap()
		for i := range *scans {
			word := strings.Map(func(r rune) rune { return r - '0' + 'a' }, strconv.Itoa(i))
			r := request(imdbPath+"/"+word+"/"+word, "scanner")
			r.Header.Set("User-Agent", word)
			g.Router().ServeHTTP(httptest.NewRecorder(), r)
		}
		grown := float64(int64(heap()-before)) / (1 << 20)
		t.Logf("%d paths and agents add %.1f MiB", *scans, grown)
		assert.Less(t, grown, 20.0)

		broken = true
		g.trickle(imdbPath+"/pay", 10*time.Second)
		g.wantRollout(control.Failed, 0, "fails on v2")
	})
}

var scans = flag.Int("scans", 20_000, "calls of the scanner in TestAScannerFillsNoMemoryAndHidesNoRoute")

func TestPatienceAndWatchInJSON(t *testing.T) {
	for text, want := range map[string]control.Plan{
		`{"patience":"never","watch":"0"}`:   {Patience: -1, Watch: -1},
		`{"patience":"1m0s","watch":"2m0s"}`: {Patience: time.Minute, Watch: 2 * time.Minute},
		`{}`:                                 {},
	} {
		var got control.Plan
		require.NoError(t, json.Unmarshal([]byte(text), &got))
		assert.Equal(t, want, got)
		again, err := json.Marshal(got)
		require.NoError(t, err)
		assert.JSONEq(t, text, string(again))
	}
	assert.ErrorContains(t, json.Unmarshal([]byte(`{"patience":"0"}`), new(control.Plan)), `or "never"`)
}
