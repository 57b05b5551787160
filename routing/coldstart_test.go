package routing_test

import (
	"net/http"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fnmesh/fnmesh/routing"
)

func TestColdStartDoesNotFloodTheNewReplica(t *testing.T) {
	for name, c := range map[string]struct {
		takes, allWithin time.Duration
		timeout          string
		most             int
	}{
		// In the 0.64 s that this takes, time alone may let 18 more go than the first 32.
		"a quick function":           {20 * time.Millisecond, time.Second, "", 50},
		"a slow one strands no call": {time.Minute, time.Minute + 5*time.Second, "", 1000},
		"nor does one lose its time": {500 * time.Millisecond, 2 * time.Second, "3s", 1000},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				config := func(endpoints ...string) routing.Config {
					cfg := imdbAt(routing.Rule{}, endpoints...)
					cfg.Discovered, cfg.Limits.Calls = true, 2000
					return cfg
				}
				var mu sync.Mutex
				var now, most int
				count := func(n int) int {
					mu.Lock()
					defer mu.Unlock()
					now += n
					most = max(most, now)
					return now
				}
				g := startInMemory(t, config(), func(http.ResponseWriter, *http.Request) {
					count(1)
					time.Sleep(c.takes)
					count(-1)
				})
				for range 2 { // each cold start is paced afresh
					var running sync.WaitGroup
					for range 1000 {
						running.Go(func() { assert.Equal(t, 200, g.mesh.get("/", "X-Timeout", c.timeout).status) })
					}
					time.Sleep(time.Second)
					began := time.Now()
					require.NoError(t, g.Update(config("http://a")))
					synctest.Wait()
					assert.Equal(t, 32, count(0))
					running.Wait()
					assert.LessOrEqual(t, time.Since(began), c.allWithin)
					require.NoError(t, g.Update(config()))
				}
				assert.LessOrEqual(t, most, c.most)
			})
		})
	}
}
