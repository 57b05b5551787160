package routing_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"

	"github.com/cespare/xxhash/v2"

	"github.com/fnmesh/fnmesh/revision"
	"github.com/fnmesh/fnmesh/routing"
)

// A benchmark that compares holds both sides, so that one run gives the ratio.

// fleet returns n functions, each with a 90/10 split over the first two of its
// ten revisions.
func fleet(n int) routing.Config {
	cfg := routing.Config{
		Endpoint:  "http://{deployment}:8080",
		Settings:  routing.Settings{Sticky: []string{"header:X-User"}},
		Functions: make(map[string]routing.Function, n),
	}
	for i := range n {
		f := routing.Function{Rules: []routing.Rule{{To: revision.Weights{"1.0.0": 90, "1.1.0": 10}}}}
		for minor := range 10 {
			f.Revisions = append(f.Revisions, revision.Revision{Tag: fmt.Sprintf("1.%d.0", minor)})
		}
		cfg.Functions[fmt.Sprintf("fn%05d", i)] = f
	}
	return cfg
}

func BenchmarkPick(b *testing.B) {
	keys := make([]string, 1024)
	for i := range keys {
		keys[i] = "user-" + strconv.Itoa(100_000+i)
	}
	split, err := routing.NewSplit("imdb", revision.Weights{"v1": 90, "v2": 10})
	if err != nil {
		b.Fatal(err)
	}
	b.Run("xxhash", func(b *testing.B) {
		for i := 0; b.Loop(); i++ {
			xxhash.Sum64String(keys[i%len(keys)])
		}
	})
	b.Run("split", func(b *testing.B) {
		for i := 0; b.Loop(); i++ {
			split.Pick(keys[i%len(keys)])
		}
	})
}

// BenchmarkDecide calls either ten of a table's functions, or all in turn, which
// defeats the processor's caches.
func BenchmarkDecide(b *testing.B) {
	for _, size := range []struct{ functions, called int }{{10, 10}, {10_000, 10}, {10_000, 10_000}} {
		b.Run(fmt.Sprintf("functions=%d/called=%d", size.functions, size.called), func(b *testing.B) {
			table, err := routing.Compile(fleet(size.functions))
			if err != nil {
				b.Fatal(err)
			}
			paths := make([]string, size.called)
			for i := range paths {
				paths[i] = fmt.Sprintf("/function/fn%05d/movies", i)
			}
			req := httptest.NewRequest(http.MethodGet, "/", nil)
			req.Header.Set("X-User", "user-42")
			for i := 0; b.Loop(); i++ {
				req.URL.Path = paths[i%len(paths)]
				if _, err := table.Decide(req, routing.Target{}); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func BenchmarkCompile(b *testing.B) {
	for _, revisions := range []int{10_000, 100_000} {
		b.Run(fmt.Sprintf("revisions=%d", revisions), func(b *testing.B) {
			cfg := fleet(revisions / 10)
			b.ReportAllocs()
			for b.Loop() {
				if _, err := routing.Compile(cfg); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
	b.Run("revisions=100000/update-one", func(b *testing.B) {
		cfg := fleet(10_000)
		router, err := routing.New(cfg)
		if err != nil {
			b.Fatal(err)
		}
		defer router.Close()
		b.ReportAllocs()
		for b.Loop() {
			cfg.Functions["fn00042"].Rules[0].To["1.1.0"]++
			if err := router.Update(cfg); err != nil {
				b.Fatal(err)
			}
		}
	})
}

type instantReplica struct{}

func (instantReplica) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusOK, Header: http.Header{}, Body: http.NoBody}, nil
}

// BenchmarkPipeline has every core call one function with no network between.
// Run it with -cpu 1,2,4 to see how the router scales, and with -mutexprofile.
// It does little but allocate, so the collector needs a core too: try GOGC=800.
//
// No lock is shared by all calls. A replica's address has one for its idle
// connections, a revision for the starts and answers that show a swamp, a function
// for its retry budget and its calls' durations, and all rollouts one for tries.
func BenchmarkPipeline(b *testing.B) {
	router, err := routing.New(fleet(10), routing.WithTransport(instantReplica{}))
	if err != nil {
		b.Fatal(err)
	}
	defer router.Close()
	b.ReportAllocs()
	b.RunParallel(func(pb *testing.PB) {
		mesh := router.MeshTransport()
		req, _ := http.NewRequest(http.MethodGet, "http://fn00001/movies", nil)
		req.Header.Set("X-User", "user-42")
		for pb.Next() {
			if resp, err := mesh.RoundTrip(req); err != nil || resp.StatusCode != http.StatusOK {
				b.Error(resp, err)
				return
			}
		}
	})
}

// Two of the allocations are the replica's response, and one withholds net/http's
// User-Agent from a call that has none.
func TestPipelineAllocations(t *testing.T) {
	router, err := routing.New(fleet(10), routing.WithTransport(instantReplica{}))
	if err != nil {
		t.Fatal(err)
	}
	defer router.Close()
	for agent, most := range map[string]float64{"test": 9, "": 10} {
		req, _ := http.NewRequest(http.MethodGet, "http://fn00001/movies", nil)
		req.Header.Set("X-User", "user-42")
		if agent != "" {
			req.Header.Set("User-Agent", agent)
		}
		allocs := testing.AllocsPerRun(200, func() {
			if resp, err := router.MeshTransport().RoundTrip(req); err != nil || resp.StatusCode != http.StatusOK {
				t.Fatal(resp, err)
			}
		})
		if allocs > most {
			t.Errorf("a call with the User-Agent %q makes %v allocations, want at most %v", agent, allocs, most)
		}
	}
}
