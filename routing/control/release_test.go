package control_test

import (
	"net/http"
	"net/http/httptest"
	"slices"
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

// pair describes imdb, and the db that it calls.
func pair() routing.Config {
	cfg := imdb("v1", "v2?")
	cfg.Functions["db"] = routing.Function{Revisions: revisions("v7", "v8?")}
	return cfg
}

func together() control.Plan {
	return with(func(p *control.Plan) { p.With = map[string]string{"db": "v8"} })
}

// A chain is one whose call to imdb has begun.
type chain struct{ imdb, baggage string }

// enter begins a chain for each of 100 users.
func (g *gateway) enter() (chains []chain) {
	was := g.answer
	g.answer = func(tag string, r *http.Request) int {
		chains = append(chains, chain{tag, r.Header.Get("Baggage")})
		return http.StatusOK
	}
	for i := range 100 {
		g.get("/function/imdb", strconv.Itoa(i))
	}
	g.answer = was
	return chains
}

func (g *gateway) callDB(baggage string) *httptest.ResponseRecorder {
	r, w := request("/function/db", ""), httptest.NewRecorder()
	r.Header.Set("Baggage", baggage)
	g.Router().Mesh().ServeHTTP(w, r)
	return w
}

// finish has chains call db, and returns the pairs of revisions that they met.
func (g *gateway) finish(chains []chain) string {
	var pairs []string
	for _, c := range chains {
		w := g.callDB(c.baggage)
		pairs = append(pairs, c.imdb+"+"+w.Header().Get("Fnmesh-Revision")+w.Header().Get("Fnmesh-Error"))
	}
	slices.Sort(pairs)
	return strings.Join(slices.Compact(pairs), " ")
}

// callsDB has imdb call db, whose revision bad fails.
func (g *gateway) callsDB(bad string) {
	g.answer = func(tag string, r *http.Request) int {
		if strings.Contains(r.URL.Host, ".imdb.") {
			g.callDB(r.Header.Get("Baggage"))
		} else if strings.HasPrefix(tag, bad+".") {
			return http.StatusInternalServerError
		}
		return http.StatusOK
	}
}

func (g *gateway) phases() (phases string) {
	for _, fn := range g.Status().Functions {
		phases += string(fn.Rollout.Phase) + " "
	}
	return strings.TrimSpace(phases)
}

const bothSides, oldSide, newSide = "v1+v7 v2+v8", "v1+v7", "v2+v8"

func TestAReleaseIsPromotedAndRolledBackAsOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := start(t, pair(), control.Options{})
		before := g.enter()
		g.ok(g.StartRollout(t.Context(), "imdb", together(), ""))
		during := g.enter()
		g.wantGeneral(map[string]float64{"v1": 0.8, "v2": 0.2})

		g.interval()
		g.wantRollout(control.Running, 20, "holding: db: the canary has had no calls")
		g.callsDB("")
		g.habit()
		g.interval()
		g.wantActions("start start step step step step promote promote")
		promoted := g.enter()
		assert.Equal(t, []string{oldSide, bothSides, newSide}, []string{g.finish(before), g.finish(during), g.finish(promoted)})

		time.Sleep(11 * time.Minute)
		unpinned := g.enter()
		assert.NotContains(t, unpinned[0].baggage, "pins")
		assert.Equal(t, newSide, g.finish(unpinned))

		promotion := g.History()[0]
		assert.Contains(t, g.ok(g.Withdraw(t.Context(), "db", "v8", "")).What, "warning: the rest of its release")
		g.ok(g.Restore(t.Context(), "db", "v8", ""))
		g.ok(g.Rollback(t.Context(), promotion.ID, ""))
		assert.Equal(t, []string{newSide, oldSide}, []string{g.finish(unpinned), g.finish(g.enter())})
		time.Sleep(11 * time.Minute)
		assert.Equal(t, oldSide, g.finish(g.enter()))
	})
}

func TestAGatewayThatIsBehindMixesNothingWhenAMemberMovesOn(t *testing.T) {
	store := new(control.MemoryStore)
	g, ctx := rolling(t, pair(), together(), control.Options{Store: store}), t.Context()
	var behind []*gateway
	lag := func() {
		deaf := &unreliableStore{Store: store}
		deaf.deaf.Store(true)
		behind = append(behind, start(t, pair(), control.Options{Store: deaf}))
	}
	g.ok(g.Promote(ctx, "db", "v8", ""))
	lag()
	g.ok(g.Rollback(ctx, 0, ""))
	lag()
	g.ok(g.StartRollout(ctx, "db", control.Plan{}, ""))
	for _, other := range behind {
		assert.Equal(t, oldSide, other.finish(g.enter()))
	}
}

func TestAReleaseFailsAsOneAndItsChainsFinish(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := rolling(t, pair(), together(), control.Options{})
		during := g.enter()
		g.callsDB("v8")
		g.habit()
		g.habit()
		g.wantRollout(control.Failed, 0, "db: errors: the canary fails more")
		assert.Equal(t, "failed failed", g.phases())
		assert.True(t, g.function().Revisions[1].Withdrawn)
		assert.Equal(t, []string{bothSides, oldSide}, []string{g.finish(during), g.finish(g.enter())})

		g.ok(g.Withdraw(t.Context(), "db", "v8", "it corrupts data"))
		assert.Equal(t, "v1+v7 v2+withdrawn", g.finish(during))
	})
}

func TestAChangeToOneMemberIsAChangeToAll(t *testing.T) {
	for name, tc := range map[string]struct {
		change        func(*gateway) (control.Entry, error)
		phases, sides string
	}{
		"pause":             {func(g *gateway) (control.Entry, error) { return g.PauseRollout(g.t.Context(), "db", "") }, "paused paused", bothSides},
		"abort":             {func(g *gateway) (control.Entry, error) { return g.AbortRollout(g.t.Context(), "db", "") }, "aborted aborted", oldSide},
		"promote":           {func(g *gateway) (control.Entry, error) { return g.Promote(g.t.Context(), "db", "v8", "") }, "promoted promoted", newSide},
		"roll back":         {func(g *gateway) (control.Entry, error) { return g.Rollback(g.t.Context(), 0, "") }, "aborted aborted", oldSide},
		"withdraw a canary": {func(g *gateway) (control.Entry, error) { return g.Withdraw(g.t.Context(), "db", "v8", "") }, "aborted aborted", oldSide},
		"withdraw the old":  {func(g *gateway) (control.Entry, error) { return g.Withdraw(g.t.Context(), "db", "v7", "") }, "aborted aborted", newSide},
		"start again":       {func(g *gateway) (control.Entry, error) { return g.StartRollout(g.t.Context(), "imdb", together(), "") }, "running running", bothSides},
	} {
		t.Run(name, func(t *testing.T) {
			store := new(control.MemoryStore)
			g := rolling(t, pair(), together(), control.Options{Store: store})
			g.ok(tc.change(g))
			_, writes, err := store.Load(t.Context())
			require.NoError(t, err)
			assert.Equal(t, "2", writes)

			restarted := start(t, pair(), control.Options{Store: store})
			assert.Equal(t, tc.phases, restarted.phases())
			assert.Equal(t, tc.sides, restarted.finish(restarted.enter()))
		})
	}
}

func TestAFileThatMovesEveryMemberStands(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, cfg := rolling(t, pair(), together(), control.Options{}), pair()
		for name, fn := range cfg.Functions {
			fn.Default = fn.Revisions[1].Tag
			cfg.Functions[name] = fn
		}
		g.update(cfg)
		time.Sleep(time.Second)
		assert.Equal(t, newSide, g.finish(g.enter()))
	})
}

func TestAFunctionIsInOneRolloutAtATime(t *testing.T) {
	g, ctx := rolling(t, pair(), together(), control.Options{}), t.Context()
	_, err := g.StartRollout(ctx, "db", control.Plan{}, "")
	assert.ErrorContains(t, err, "db is in the rollout of imdb")
	_, err = g.SetWeights(ctx, "db", revision.To("v8"), "")
	assert.ErrorContains(t, err, "would mix its sides")

	g.ok(g.StartRollout(ctx, "imdb", control.Plan{}, ""))
	assert.Equal(t, "aborted running", g.phases())
	g.ok(g.StartRollout(ctx, "db", control.Plan{}, ""))
	_, err = g.StartRollout(ctx, "imdb", together(), "")
	assert.ErrorContains(t, err, "db is in the rollout of db")
	_, err = g.StartRollout(ctx, "imdb", control.Plan{With: map[string]string{"bd": "v8"}}, "")
	assert.ErrorIs(t, err, control.ErrNotFound)
}

func TestAnUnreadyMemberSendsNewChainsToTheOldSide(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := rolling(t, pair(), together(), control.Options{})
		cfg := pair()
		cfg.Functions["db"].Revisions[1].Unready = true
		g.update(cfg)
		assert.Equal(t, oldSide, g.finish(g.enter()))
		g.wantRollout(control.Running, 0, "db: the canary v8 is not ready")

		cfg.Functions["db"].Revisions[1] = revision.Revision{Tag: "v8", Candidate: true, Deployed: time.Now()}
		g.update(cfg)
		time.Sleep(time.Second)
		g.wantActions("start start start start") // a new deploy of one starts all afresh
		assert.Equal(t, bothSides, g.finish(g.enter()))
	})
}

func TestAReleaseThatLosesABaselineFailsNoCall(t *testing.T) {
	g, cfg := rolling(t, pair(), together(), control.Options{}), pair()
	cfg.Functions["db"] = routing.Function{Revisions: revisions("v7.1", "v8?")}
	g.update(cfg)
	assert.Equal(t, "v1+v7.1", g.finish(g.enter()))
	g.wantRollout(control.Running, 0, "db: the baseline v7 is gone")
}

func TestARolloutWithinARangeLeavesOtherUsersAlone(t *testing.T) {
	need.Time(t)
	const ranged, general = "/release/imdb/^2", "/function/imdb"
	plan := with(func(p *control.Plan) { p.Canary, p.Within = "2.1.0", "^2" })
	for _, canary := range []string{"2.1.0?", "2.1.0"} {
		synctest.Test(t, func(t *testing.T) {
			g := rolling(t, imdb("2.0.0", "3.0.0", canary), plan, control.Options{})
			assert.Equal(t, "2.0.0", g.function().Rollout.Baseline)
			g.wantShares(ranged, map[string]float64{"2.0.0": 0.8, "2.1.0": 0.2})
			g.wantServing("3.0.0")
			g.interval()
			g.wantRollout(control.Running, 20, "no calls")

			for range 3 {
				for i := range 300 {
					g.get("/function/imdb-v2", strconv.Itoa(i))
				}
				time.Sleep(61 * time.Second)
			}
			g.wantActions("start step step promote")
			g.wantShares(ranged, map[string]float64{"2.1.0": 1})
			g.wantShares(general, map[string]float64{"3.0.0": 1})

			g.ok(g.Rollback(t.Context(), 0, ""))
			g.wantShares(ranged, map[string]float64{"2.0.0": 1})
			g.wantServing("3.0.0")
		})
	}
}

func TestARolloutWithinAnAlias(t *testing.T) {
	cfg := edited(imdb("v1", "v2", "v3?"), func(fn *routing.Function) { fn.Aliases = map[string]revision.Weights{"beta": revision.To("v1")} })
	g := rolling(t, cfg, with(func(p *control.Plan) { p.Within = "beta" }), control.Options{})
	g.wantShares("/function/imdb-beta", map[string]float64{"v1": 0.8, "v3": 0.2})
	g.ok(g.Promote(t.Context(), "imdb", "v3", ""))
	g.wantShares("/function/imdb-beta", map[string]float64{"v3": 1})
	g.wantServing("v2")
}

func TestARolloutWithinARangeCanStartAgain(t *testing.T) {
	plan := with(func(p *control.Plan) { p.Canary, p.Within = "2.1.0", "^2" })
	g := rolling(t, imdb("2.0.0", "3.0.0", "2.1.0"), plan, control.Options{})
	g.ok(g.StartRollout(t.Context(), "imdb", plan, ""))
	g.wantShares("/release/imdb/^2", map[string]float64{"2.0.0": 0.8, "2.1.0": 0.2})
}

func TestCrossingAMajorVersionIsWarnedOf(t *testing.T) {
	g := start(t, imdb("2.0.0", "3.0.0", "2.1.0?"), control.Options{})
	assert.Contains(t, g.ok(g.StartRollout(t.Context(), "imdb", control.Plan{}, "")).What, "from version 3 to version 2; to move only those of 2, roll out within ^2")
	_, err := g.StartRollout(t.Context(), "imdb", control.Plan{Within: "^3"}, "")
	assert.ErrorContains(t, err, "nor a range that would lead to 2.1.0")
}
