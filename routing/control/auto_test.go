package control_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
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

// automatic returns imdb with a policy of one short step.
func automatic(tags ...string) routing.Config {
	cfg := imdb(tags...)
	cfg.Rollout = &control.Plan{Auto: true, Steps: []float64{50}, Interval: time.Minute}
	return cfg
}

// deploy gives the gateway other files, and lets it act on them.
func (g *gateway) deploy(cfg routing.Config) {
	g.t.Helper()
	g.update(cfg)
	time.Sleep(2 * time.Second)
}

// serveFor has new users call for a while.
func (g *gateway) serveFor(d time.Duration) {
	for end := time.Now().Add(d); time.Now().Before(end); time.Sleep(time.Second) {
		g.traffic(15)
	}
}

func (g *gateway) revision(tag string) control.RevisionStatus {
	g.t.Helper()
	for _, r := range g.function().Revisions {
		if r.Tag == tag {
			return r
		}
	}
	g.t.Fatalf("the status has no %s", tag)
	return control.RevisionStatus{}
}

func (g *gateway) wantSides(canary, baseline string, phase control.Phase) {
	g.t.Helper()
	r := g.function().Rollout
	require.NotNil(g.t, r)
	require.Equal(g.t, []string{canary, baseline, string(phase)}, []string{r.Canary, r.Baseline, string(r.Phase)}, r.Verdict)
}

// An inbox is a receiver in Go.
type inbox struct {
	mu     sync.Mutex
	events []control.Event
	down   bool
}

func (b *inbox) notify(_ context.Context, e control.Event) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.down {
		return errOutage
	}
	b.events = append(b.events, e)
	return nil
}

func (b *inbox) setDown(down bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.down = down
}

func (b *inbox) types() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	var types []string
	for _, e := range b.events {
		types = append(types, e.Type)
	}
	return strings.Join(types, " ")
}

func TestADeployIsTheOnlyAction(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var box inbox
		g := start(t, automatic("v1"), control.Options{Notify: box.notify})
		g.answer = failing("v3")
		g.wantWarning("no saved state tells of the deploys of imdb")
		for _, tags := range [][]string{{"v1", "v2"}, {"v1", "v2", "v3"}, {"v1", "v2", "v3", "v4"}} {
			g.deploy(automatic(tags...))
			g.serveFor(80 * time.Second)
		}
		g.wantServing("v4")
		g.wantSides("v4", "v2", control.Promoted)
		assert.True(t, g.revision("v3").Withdrawn)
		assert.Equal(t, "started promoted started failed started promoted", box.types())
		assert.Len(t, g.function().Overrides, 2, "the marks of old promotions do not pile up")

		g.ok(g.Rollback(t.Context(), 0, ""))
		time.Sleep(time.Minute)
		g.wantServing("v2")
		g.deploy(automatic("v1", "v2", "v3", "v4", "v5"))
		g.wantSides("v5", "v2", control.Running)
	})
}

func TestNoCallSlipsToANewRevision(t *testing.T) {
	naming := func(ref string) func(*routing.Function) { return func(fn *routing.Function) { fn.Default = ref } }
	for name, edit := range map[string]func(*routing.Function){
		"latest": naming(""), "newest": naming("newest"), "its own tag": naming("v2"), "labels": naming("*"),
		"a rule": func(fn *routing.Function) { fn.Rules = []routing.Rule{{To: revision.To("v2")}} },
		"an alias": func(fn *routing.Function) {
			fn.Default, fn.Aliases = "prod", map[string]revision.Weights{"prod": revision.To("v2")}
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				store, cfg := new(control.MemoryStore), edited(automatic("v1", "v2"), edit)
				follower := control.Options{Store: store, Leader: func() bool { return false }}
				g := start(t, automatic("v1"), follower)
				time.Sleep(time.Second)
				g.update(cfg)
				g.wantServing("v1")
				restarted := start(t, cfg, follower)
				restarted.wantServing("v1")

				leader := start(t, cfg, control.Options{Store: store})
				leader.serveFor(80 * time.Second)
				leader.wantSides("v2", "v1", control.Promoted)
				g.wantServing("v2")
			})
		})
	}
}

func TestNoCallSlipsWhileTheStoreIsDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &unreliableStore{Store: new(control.MemoryStore)}
		g := start(t, imdb("v1"), control.Options{Store: store})
		store.down.Store(true)
		g.deploy(automatic("v1", "v2")) // the policy comes with the revision
		g.wantServing("v1")
		store.down.Store(false)
		time.Sleep(5 * time.Second)
		g.wantSides("v2", "v1", control.Running)
	})
}

func TestWhatNeedsNoRolloutGetsNone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := start(t, automatic("1.0.0"), control.Options{})
		g.deploy(automatic("1.0.0", "1.1.0-rc.1", "1.2.0?", "a1b2c3d"))
		g.wantServing("1.0.0")
		g.wantShares("/function/imdb-dev", map[string]float64{"a1b2c3d": 1})
		split := routing.Rule{To: revision.Weights{"1.0.0": 50, "2.0.0": 50}}
		g.deploy(withRules(automatic("1.0.0", "2.0.0?"), split))
		g.wantGeneral(map[string]float64{"1.0.0": 0.5, "2.0.0": 0.5})
		g.wantActions("")

		g.deploy(automatic("1.0.0", "2.0.0"))
		g.wantSides("2.0.0", "1.0.0", control.Running) // since its mark has gone
	})
}

func TestWhenNothingElseCanServeTheNewRevisionDoes(t *testing.T) {
	run := func(name string, change func(*gateway, *platform), serves, events string) {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var box inbox
				p := new(platform)
				g := start(t, automatic(), control.Options{Source: p, Notify: box.notify})
				synctest.Wait()
				p.runs(revision.Revision{Tag: "v1", Image: "imdb:one", Deployment: "imdb"})
				time.Sleep(time.Second)
				change(g, p)
				g.wantServing(serves) // at once
				time.Sleep(time.Minute)
				g.wantServing(serves)
				assert.Equal(t, events, box.types())
			})
		})
	}
	v0, v1, v2 := revision.Revision{Tag: "v0"}, revision.Revision{Tag: "v1", Image: "imdb:one", Deployment: "imdb"}, revision.Revision{Tag: "v2", Deployment: "imdb"}
	run("another tag in its place", func(_ *gateway, p *platform) { p.runs(v2) }, "v2", "unjudged")
	run("another image under its tag", func(_ *gateway, p *platform) { p.runs(revision.Revision{Tag: "v1", Image: "imdb:two"}) }, "v1", "unjudged")
	run("beside one that is down", func(_ *gateway, p *platform) { p.runs(revision.Revision{Tag: "v1", Unready: true}, v2) }, "v2", "unjudged")
	run("a rolling update", func(_ *gateway, p *platform) {
		p.runs(v1, v2)
		time.Sleep(5 * time.Second)
		p.runs(v2)
	}, "v2", "started unjudged")
	run("in place, beside an ancient one", func(_ *gateway, p *platform) {
		p.runs(v0, v1)
		time.Sleep(5 * time.Second)
		p.runs(v0, v2)
	}, "v2", "unjudged")
}

func TestADeployWaitsUntilItIsReady(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var box inbox
		p, cfg := new(platform), automatic()
		cfg.Rollout.MaxHold = 10 * time.Minute
		g := start(t, cfg, control.Options{Source: p, Notify: box.notify})
		synctest.Wait()
		v1 := revision.Revision{Tag: "v1"}
		p.runs(v1)
		p.runs(v1, revision.Revision{Tag: "v2", Unready: true})
		time.Sleep(5 * time.Minute)
		assert.Equal(t, "it is not ready", g.revision("v2").Waits)
		assert.Equal(t, "held", box.types())
		time.Sleep(6 * time.Minute)
		assert.True(t, g.revision("v2").Withdrawn)

		p.runs(v1, revision.Revision{Tag: "v3", Unready: true})
		time.Sleep(time.Minute)
		p.runs(v1, revision.Revision{Tag: "v3"})
		time.Sleep(2 * time.Second)
		assert.Equal(t, "held aborted started", box.types())
	})
}

func TestARangeInUseGetsARolloutWithinIt(t *testing.T) {
	need.Time(t)
	synctest.Test(t, func(t *testing.T) {
		g := start(t, automatic("2.0.0", "3.0.0"), control.Options{})
		g.deploy(automatic("2.0.0", "3.0.0", "2.1.0"))
		g.wantShares("/function/imdb-v2", map[string]float64{"2.0.0": 1})
		assert.Equal(t, "nobody has called ^2 lately", g.revision("2.1.0").Waits)

		g.get("/function/imdb-2.0.0", "bob")
		time.Sleep(2 * time.Second)
		g.wantActions("")
		g.get("/function/imdb-v2", "ann")
		time.Sleep(2 * time.Second)
		g.wantShares("/function/imdb-v2", map[string]float64{"2.0.0": 0.5, "2.1.0": 0.5})
		g.wantServing("3.0.0")

		g.deploy(automatic("2.0.0", "3.0.0", "2.1.0", "3.1.0"))
		assert.Equal(t, "the rollout of 2.1.0 goes first", g.revision("3.1.0").Waits)
		time.Sleep(5 * time.Minute) // with no call, it gives way
		g.wantSides("3.1.0", "3.0.0", control.Running)
		g.serveFor(80 * time.Second)
		g.wantServing("3.1.0")
		g.wantSides("2.1.0", "2.0.0", control.Running)
	})
}

func TestANewerDeployReplacesARolloutButNotTwiceInARow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var box inbox
		g := start(t, automatic("v1"), control.Options{Notify: box.notify})
		tags := []string{"v1"}
		for _, tag := range []string{"v2", "v3", "v4", "v5"} {
			tags = append(tags, tag)
			g.deploy(automatic(tags...))
		}
		g.wantGeneral(map[string]float64{"v1": 0.5, "v3": 0.5})
		assert.Contains(t, g.revision("v5").Waits, "has replaced another")
		g.serveFor(150 * time.Second)
		g.wantSides("v5", "v3", control.Promoted)
		assert.True(t, g.revision("v4").Withdrawn, "it was never judged")
		assert.True(t, g.revision("v2").Candidate && !g.revision("v2").Withdrawn, "its users may have tabs open")
		assert.Equal(t, "started aborted started promoted aborted started promoted", box.types())
	})
}

func TestAFailedTagIsTriedAgainOnlyOnceItIsDeployedAgain(t *testing.T) {
	for name, redeploy := range map[string]func(*revision.Revision){
		"later":         func(r *revision.Revision) { r.Deployed = time.Now() },
		"another image": func(r *revision.Revision) { r.Image = "imdb:mended" },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				store := new(control.MemoryStore)
				g := start(t, automatic("v1"), control.Options{Store: store})
				g.answer = failing("v2")
				g.deploy(automatic("v1", "v2"))
				g.serveFor(time.Minute)
				g.Close()

				g = start(t, automatic("v0", "v1", "v2"), control.Options{Store: store})
				g.serveFor(time.Minute)
				g.wantActions("start fail")
				g.deploy(edited(automatic("v1", "v2"), func(fn *routing.Function) { redeploy(&fn.Revisions[1]) }))
				g.serveFor(80 * time.Second)
				g.wantServing("v2")
			})
		})
	}
}

func TestAnOperatorsDecisionOutranksThePolicy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := start(t, automatic("v1"), control.Options{})
		g.deploy(automatic("v1", "v2"))
		g.ok(g.AbortRollout(t.Context(), "imdb", ""))
		time.Sleep(time.Minute)
		g.wantServing("v1")

		g.ok(g.SetWeights(t.Context(), "imdb", revision.To("v1"), "an emergency"))
		g.deploy(automatic("v1", "v2", "v3"))
		assert.Contains(t, g.revision("v3").Waits, "set weights by hand")
		g.ok(g.Withdraw(t.Context(), "imdb", "v3", ""))
		g.ok(g.SetWeights(t.Context(), "imdb", nil, ""))
		g.deploy(edited(automatic("v1", "v2", "v3"), func(fn *routing.Function) { fn.Revisions[2].Deployed = time.Now() }))
		g.wantServing("v1")

		g.deploy(automatic("v1", "v2", "v3", "v4"))
		g.ok(g.PauseRollout(t.Context(), "imdb", ""))
		g.deploy(automatic("v1", "v2", "v3", "v4", "v5"))
		g.wantSides("v4", "v1", control.Paused)
	})
}

func TestARefusedDeployIsNotTriedForEver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := automatic("v1", "v2")
		cfg.Rollout.Contract = true
		g := start(t, automatic("v1"), control.Options{})
		g.deploy(cfg)
		time.Sleep(time.Minute)
		g.wantActions("abort")
		assert.Contains(t, g.History()[0].Why, "publishes none")
		g.wantServing("v1")
	})
}

func TestThePolicyIsTheDefaultOfEveryRollout(t *testing.T) {
	cfg := edited(imdb("v1", "v2?"), func(fn *routing.Function) { fn.Rollout = &control.Plan{Interval: time.Hour} })
	cfg.Rollout = &control.Plan{Steps: []float64{10, 20}, Interval: time.Minute, Rehearse: true, Expect: []string{"id"}, Fallback: true}
	g := start(t, cfg, control.Options{})
	p := g.ok(g.StartRollout(t.Context(), "imdb", control.Plan{Risk: 1}, "")).Rollout.Plan
	assert.Equal(t, []any{[]float64{10, 20}, time.Hour, 1.0, true}, []any{p.Steps, p.Interval, p.Risk, p.Shadow})
	p = g.ok(g.StartRollout(t.Context(), "imdb", control.Plan{Off: []string{"shadow"}, OneWay: true}, "")).Rollout.Plan
	assert.False(t, p.Shadow || p.Rehearse || p.Fallback || p.Expect != nil, "nothing of it may contradict the plan")
}

func TestConfirmPausesBeforeThePromotion(t *testing.T) {
	need.Time(t)
	synctest.Test(t, func(t *testing.T) {
		var box inbox
		cfg, store := automatic("v1", "v2"), new(control.MemoryStore)
		cfg.Rollout.Confirm, cfg.Rollout.MaxHold = true, 5*time.Minute
		g := start(t, automatic("v1"), control.Options{Store: store, Notify: box.notify})
		g.deploy(cfg)
		g.serveFor(80 * time.Second)
		g.Close()

		g = start(t, cfg, control.Options{Store: store, Notify: box.notify}) // with no evidence
		time.Sleep(time.Hour)
		g.wantGeneral(map[string]float64{"v1": 0.5, "v2": 0.5})
		assert.Contains(t, g.function().Rollout.Verdict, "promoted once the rollout is resumed")
		g.ok(g.ResumeRollout(t.Context(), "imdb", ""))
		time.Sleep(2 * time.Second)
		g.wantServing("v2")
		assert.NotEmpty(t, g.function().Rollout.Watch)
		assert.Equal(t, "started awaiting promoted", box.types())
	})
}

func TestARangeThatNobodyCallsIsTakenOverUnjudged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var box inbox
		g := start(t, automatic("2.0.0", "3.0.0"), control.Options{Notify: box.notify})
		g.deploy(automatic("2.0.0", "3.0.0", "2.1.0"))
		time.Sleep(time.Hour)
		g.wantShares("/function/imdb-v2", map[string]float64{"2.1.0": 1})
		assert.Equal(t, "unjudged", box.types())
	})
}

func TestADeployWaitsForTheWatchOfASuspectAndAFaultThatBothShareIsNamed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := start(t, automatic("v1"), control.Options{})
		broken := "v2 v3"
		g.answer = func(tag string, r *http.Request) int {
			return map[bool]int{true: 500, false: 200}[r.URL.Path == "/pay" && strings.Contains(broken, tag)]
		}
		pay := func(times int) {
			for i := range times {
				g.get(imdbPath+"/pay", fmt.Sprint("payer", i%3))
				g.serveFor(2 * time.Second)
			}
		}
		g.deploy(automatic("v1", "v2"))
		g.serveFor(80 * time.Second)
		g.wantServing("v2")
		pay(8)
		require.Contains(t, g.function().Rollout.Watch, "taking a second look")

		g.deploy(automatic("v1", "v2", "v3"))
		assert.Contains(t, g.revision("v3").Waits, "v2 is under suspicion")
		for i := 0; i < 60 && !g.revision("v2").Withdrawn; i++ {
			pay(1)
		}
		broken = "v1 v2 v3"
		for i := 0; i < 200 && g.History()[0].Action != control.ActionPromote; i++ {
			g.get(imdbPath+"/pay", fmt.Sprint("other", i))
			g.serveFor(2 * time.Second)
		}
		g.wantSides("v3", "v1", control.Promoted)
		assert.Contains(t, g.History()[0].Why, "neither revision serves this well: errors: GET /pay fails on v3")
	})
}

func TestASuspicionThatNoCallSettlesHoldsADeployForOnlyAWhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := start(t, automatic("v1"), control.Options{})
		g.deploy(automatic("v1", "v2"))
		g.serveFor(80 * time.Second)
		g.answer = func(tag string, r *http.Request) int {
			return map[bool]int{true: 500, false: 200}[r.URL.Path == "/pay" && tag == "v2"]
		}
		for i := range 8 {
			g.get(imdbPath+"/pay", fmt.Sprint("payer", i%3))
			g.serveFor(2 * time.Second)
		}
		g.deploy(automatic("v1", "v2", "v3"))
		time.Sleep(11 * time.Minute)
		g.wantSides("v2", "v1", control.Promoted)
		time.Sleep(2 * time.Minute)
		g.wantSides("v3", "v2", control.Running)
	})
}
