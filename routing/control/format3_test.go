package control_test

import (
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fnmesh/fnmesh/revision"
	"github.com/fnmesh/fnmesh/routing"
	"github.com/fnmesh/fnmesh/routing/control"
)

// testdata/format3.json is of a watch with an alarm and a second look, and may never be edited.
func TestFormat3AlwaysOpens(t *testing.T) {
	data, err := os.ReadFile("testdata/format3.json")
	require.NoError(t, err)
	synctest.Test(t, func(t *testing.T) {
		cfg := imdb("v1", "v2?")
		cfg.Functions["db"] = routing.Function{Revisions: revisions("v7", "v8?")}
		g := start(t, cfg, control.Options{Store: holding(t, data), Leader: func() bool { return false }})
		g.wantActions("start abort start step step promote alarm")
		assert.True(t, g.History()[5].Automatic())
		assert.False(t, g.History()[6].Automatic(), "whatever its reason says")
		r := g.function().Rollout
		assert.True(t, r.Unproven)
		assert.Contains(t, r.Alarm, "the baseline cannot be reached")
		assert.Contains(t, r.Contract, "publishes none")
		assert.Contains(t, r.Shadow, "unproven")
	})
}

// deploysConfig and found are what testdata/format3-deploys.json was saved over. That file has a
// policy's ledger, the sides of a past release, when a revision served and an event that is yet to
// be sent, and may never be edited.
func deploysConfig() routing.Config {
	return edited(imdb(), func(fn *routing.Function) { fn.Rollout = automatic().Rollout })
}

func found(tags ...string) map[string][]revision.Revision {
	return map[string][]revision.Revision{"imdb": revisions(tags...), "cart": revisions("v1", "v2?"), "db": revisions("v7", "v8?")}
}

func TestTheDeploysOfFormat3AlwaysOpen(t *testing.T) {
	data, err := os.ReadFile("testdata/format3-deploys.json")
	require.NoError(t, err)
	synctest.Test(t, func(t *testing.T) {
		box, p := new(inbox), new(platform)
		g := start(t, deploysConfig(), control.Options{Store: holding(t, data), Notify: box.notify, Source: p})
		synctest.Wait()
		p.report(found("v1", "v2", "v3"), nil)
		time.Sleep(time.Minute)
		g.wantServing("v2")
		assert.True(t, g.revision("v3").Withdrawn)
		assert.Equal(t, "started failed", box.types())
		assert.Equal(t, map[string]string{"db": "v7"}, g.Status().Functions[0].Revisions[0].Uses, "of cart")
		assert.NotZero(t, g.revision("v1").LastServed)
	})
}
