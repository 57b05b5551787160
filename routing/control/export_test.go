package control_test

import (
	"strconv"
	"strings"
	"testing"
	"testing/fstest"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/fnmesh/fnmesh/internal/testkit/need"
	"github.com/fnmesh/fnmesh/revision"
	"github.com/fnmesh/fnmesh/routing"
	"github.com/fnmesh/fnmesh/routing/config"
	"github.com/fnmesh/fnmesh/routing/control"
)

func TestAnExportRoutesAlikeWithAnEmptyStore(t *testing.T) {
	need.Time(t)
	tag := rapid.SampledFrom([]string{"1.0.0", "1.1.0", "2.0.0", "2.1.0", "3.0.0"})
	options := control.Options{Logger: quiet, Router: []routing.Option{routing.WithTransport(new(gateway))}}
	rapid.Check(t, func(rt *rapid.T) {
		cfg := imdb("1.0.0", "1.1.0?", "2.0.0", "2.1.0?")
		later := imdb("1.0.0", "1.1.0?", "2.0.0", "2.1.0?", "3.0.0")
		policy, shape := rapid.Bool().Draw(rt, "auto"), rapid.IntRange(0, 3).Draw(rt, "shape")
		for _, cfg := range []*routing.Config{&cfg, &later} {
			cfg.Rollout = &control.Plan{Auto: policy}
			edited(*cfg, func(fn *routing.Function) {
				fn.Default = []string{"", "1.0.0", "newest", ""}[shape]
				fn.Aliases = map[string]revision.Weights{"beta": revision.To("^2")}
				if shape == 3 {
					fn.Rules = []routing.Rule{{To: revision.Weights{"^1": 30, "^2": 70}}}
				}
			})
		}
		changes := rapid.SliceOfN(rapid.Custom(func(rt *rapid.T) [3]string {
			return [3]string{rapid.SampledFrom([]string{"promote", "withdraw", "weights", "alias"}).Draw(rt, "verb"), tag.Draw(rt, "a"), tag.Draw(rt, "b")}
		}), 0, 5).Draw(rt, "changes")

		rapid.SyncTest(rt, func(rt *rapid.T) {
			first, err := control.New(rt.Context(), cfg, options)
			require.NoError(rt, err)
			defer first.Close()
			require.NoError(rt, first.Update(later))
			time.Sleep(time.Second)
			_, _ = first.AbortRollout(rt.Context(), "imdb", "") // if there is one
			for _, c := range changes {                         // of which some are refused
				switch to := (revision.Weights{c[1]: 25, c[2]: 75}); c[0] {
				case "promote":
					_, _ = first.Promote(rt.Context(), "imdb", c[1], "")
				case "withdraw":
					_, _ = first.Withdraw(rt.Context(), "imdb", c[1], "")
				case "weights":
					_, _ = first.SetWeights(rt.Context(), "imdb", to, "")
				case "alias":
					_, _ = first.SetAlias(rt.Context(), "imdb", "beta", to, "")
				}
			}
			time.Sleep(5 * time.Second) // for the policy to act on them
			exported, omitted := first.Export()
			if strings.Contains(strings.Join(omitted, ""), "under way") {
				return
			}
			file, err := config.Marshal(exported)
			require.NoError(rt, err)
			exported, err = config.Loader{FS: fstest.MapFS{"f.yml": {Data: file}}}.Load("f.yml")
			require.NoError(rt, err, "%s", file)
			second, err := control.New(rt.Context(), exported, options)
			require.NoError(rt, err)
			defer second.Close()
			for _, path := range []string{"", "-beta", "-v1", "-v2", "-latest"} {
				for user := range 20 {
					r := request("/function/imdb"+path, strconv.Itoa(user))
					want, _ := first.Router().Table().Decide(r, routing.Target{})
					got, _ := second.Router().Table().Decide(r, routing.Target{})
					require.Equal(rt, want.Revision.Tag, got.Revision.Tag, "%s\n%s", path, file)
				}
			}
		})
	})
}

func TestAnExportLeavesOutARolloutUnderWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := new(platform)
		g := start(t, automatic(), control.Options{Source: p})
		synctest.Wait()
		p.runs(revisions("v1")...)
		p.runs(revisions("v1", "v2")...)
		time.Sleep(time.Second)
		cfg, omitted := g.Export()
		assert.Equal(t, []string{"imdb: the rollout of v2 is under way, and is left out"}, omitted)
		assert.Equal(t, revisions("v2?"), cfg.Functions["imdb"].Revisions)

		g.deploy(cfg) // as if it had been committed
		g.serveFor(80 * time.Second)
		g.wantServing("v2")
	})
}
