package admin_test

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fnmesh/fnmesh/revision"
	"github.com/fnmesh/fnmesh/routing"
	"github.com/fnmesh/fnmesh/routing/admin"
	"github.com/fnmesh/fnmesh/routing/control"
)

func TestTheAdviceDuringAWatchKeepsItsWayBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var down atomic.Bool
		imdb := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			if down.Load() {
				w.WriteHeader(http.StatusInternalServerError)
			}
		})
		meter := new(admin.Meter)
		c, err := control.New(t.Context(), routing.Config{Functions: map[string]routing.Function{"imdb": {
			Revisions: []revision.Revision{{Tag: "v1"}, {Tag: "v2", Candidate: true}},
		}}}, control.Options{Logger: slog.New(slog.DiscardHandler), Router: []routing.Option{
			routing.WithHandlers(map[string]http.Handler{"imdb": imdb}), routing.WithObserver(meter.Observe),
		}})
		require.NoError(t, err)
		defer c.Close()
		api := &admin.Client{URL: "http://gateway", Token: "sesame"}
		s := &stage{Controller: c, t: t, serving: make(chan *admin.Handler, 1)}
		s.serving <- &admin.Handler{Controller: c, Meter: meter, Token: api.Token}
		api.Transport = s
		call := func(n int) {
			for range n {
				c.Router().ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/function/imdb", nil))
				time.Sleep(50 * time.Millisecond)
			}
		}

		s.did(c.StartRollout(t.Context(), "imdb", control.Plan{Canary: "v2", Steps: []float64{50}, Interval: 10 * time.Second, Tolerance: 10}, ""))
		call(300)
		down.Store(true)
		call(200)
		status, err := api.Status(t.Context())
		require.NoError(t, err)
		advice := map[string]string{}
		for _, trouble := range status.Troubles {
			advice[trouble.Revision] = trouble.Advice
		}
		assert.Contains(t, advice["v2"], "Its watch is judging it. To go back now, run `gateway promote imdb v1`.")
		assert.Contains(t, advice["v1"], "leave it deployed")
	})
}
