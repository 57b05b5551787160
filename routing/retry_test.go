package routing_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"math"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/fnmesh/fnmesh/internal/testkit/need"
	"github.com/fnmesh/fnmesh/retry"
	"github.com/fnmesh/fnmesh/routing"
)

// retrying is a rule with two retries that come at once.
func retrying(policy retry.Policy) routing.Rule {
	policy.Retries, policy.Backoff = 2, time.Microsecond
	return routing.Rule{Retry: &policy}
}

func TestClassesOfFailure(t *testing.T) {
	cases := []struct {
		name      string
		function  http.HandlerFunc
		policy    retry.Policy
		status    int
		get, post int64 // tries
	}{
		{"success", answering(200), retry.Policy{}, 200, 1, 1},
		{"404", answering(404), retry.Policy{}, 404, 1, 1},
		{"500", answering(500), retry.Policy{}, 500, 1, 1},
		{"the SDK's 429", answering(429, notRun, "1"), retry.Policy{}, 429, 3, 3},
		{"a 429 from further in", answering(429, notRun, "2"), retry.Policy{}, 429, 3, 1},
		{"any other 429", answering(429), retry.Policy{}, 429, 3, 1},
		{"502", answering(502), retry.Policy{}, 502, 3, 1},
		{"503", answering(503), retry.Policy{}, 503, 3, 1},
		{"504", answering(504), retry.Policy{}, 504, 3, 1},
		{"broken connection", crashing, retry.Policy{}, 502, 3, 1},
		{"idempotent by policy", answering(503), retry.Policy{Idempotent: true}, 503, 3, 3},
		{"listed status", answering(409), retry.Policy{On: []int{409}}, 409, 3, 3},
		{"a function claims not to have run", answering(503, "Fnmesh-Error", "unreachable"), retry.Policy{}, 503, 3, 1},
		{"a long Retry-After", answering(429, "Retry-After", "86400"), retry.Policy{}, 429, 1, 1},
		{"a distant Retry-After date", answering(429, "Retry-After", "Fri, 01 Jan 2100 00:00:00 GMT"), retry.Policy{}, 429, 1, 1},
		{"a negative Retry-After", answering(429, notRun, "1", "Retry-After", "-5"), retry.Policy{}, 429, 3, 3},
		{"stop mark", answering(429, "Fnmesh-Retry", "stop"), retry.Policy{On: []int{429}}, 429, 1, 1},
	}
	eachTransport(t, func(t *testing.T, via routing.Option) {
		for _, tc := range cases {
			t.Run(tc.name, func(t *testing.T) {
				endpoint, reached := counted(t, tc.function)
				g := start(t, imdbAt(retrying(tc.policy), endpoint), via)
				try := func(method string, tries int64, header ...string) {
					t.Helper()
					a := g.public.call(method, imdbURL, "Laura", header...).want(t, tc.status, "Fnmesh-Attempts", fmt.Sprint(tries))
					if got := reached.Swap(0); got != tries {
						t.Errorf("%s %q ran %d times, want %d", method, header, got, tries)
					}
					if tries > 1 {
						wantHeader(t, a.header, "Fnmesh-Retry", "stop")
					}
					if a.header["Fnmesh-Error"] == nil && a.body != "from the function" {
						t.Errorf("the last response's body became %q", a.body)
					}
				}
				try("GET", tc.get)
				try("POST", tc.post)
				try("POST", tc.get, "Idempotency-Key", "k1")
			})
		}
	})
}

// Transports send a request again by themselves when a reused connection breaks.
func TestPostThatMayHaveRunIsNotRunAgain(t *testing.T) {
	eachTransport(t, func(t *testing.T, via routing.Option) {
		for _, body := range []string{"", "Laura", strings.Repeat("x", 100<<10)} {
			var posts atomic.Int64
			endpoint := serve(t, func(w http.ResponseWriter, r *http.Request) {
				if r.Method == http.MethodPost {
					posts.Add(1)
					crashing(w, r)
				}
			})
			g := start(t, imdbAt(retrying(retry.Policy{}), endpoint), via)
			g.public.get(imdbURL).want(t, 200)
			g.public.call("POST", imdbURL, body).want(t, 502, "Fnmesh-Error", "broken", "Fnmesh-Retry", "")
			if posts.Load() != 1 {
				t.Errorf("a POST of %d bytes ran %d times", len(body), posts.Load())
			}
		}
	})
}

func TestTimeoutsOverTheNetwork(t *testing.T) {
	eachTransport(t, func(t *testing.T, via routing.Option) {
		g := start(t, imdbAt(retrying(retry.Policy{PerTryTimeout: 20 * time.Millisecond}), serve(t, hanging)), via)
		g.public.call("POST", imdbURL, "Laura").want(t, 504, "Fnmesh-Error", "timeout", "Fnmesh-Attempts", "1", "Fnmesh-Retry", "")
		g.public.get(imdbURL).want(t, 504, "Fnmesh-Error", "timeout", "Fnmesh-Attempts", "3", "Fnmesh-Retry", "stop")
	})
}

func TestRetriedPostHasTheSameWholeBody(t *testing.T) {
	const limit = 64 << 10
	eachTransport(t, func(t *testing.T, via routing.Option) {
		var mu sync.Mutex
		var bodies []string
		cfg := imdbAt(retrying(retry.Policy{Budget: 1000}), serve(t, func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			mu.Lock()
			defer mu.Unlock()
			bodies = append(bodies, string(body))
			w.Header().Set(notRun, "1")
			w.WriteHeader(http.StatusTooManyRequests)
		}))
		cfg.Limits.ReplayBytes = limit
		g := start(t, cfg, via)

		var text strings.Builder
		for i := 0; text.Len() <= limit; i++ {
			fmt.Fprintln(&text, i)
		}
		for size, tries := range map[int]int{5: 3, 20 << 10: 3, limit: 3, limit + 1: 1} {
			for _, e := range []entrance{g.public, {"http://imdb", g.MeshTransport()}} {
				for _, length := range []int{size, -1} {
					want := text.String()[:size]
					req, _ := http.NewRequest(http.MethodPost, e.url+imdbURL, io.NopCloser(strings.NewReader(want)))
					req.ContentLength = int64(length)
					e.do(req).want(t, 429)
					mu.Lock()
					if len(bodies) != tries || strings.Join(bodies, "|")+"|" != strings.Repeat(want+"|", tries) {
						t.Errorf("%d bytes of length %d: want %d whole bodies, got %.20q", size, length, tries, bodies)
					}
					bodies = nil
					mu.Unlock()
				}
			}
		}
	})
}

// answerEarly answers a request while its upload is still under way.
func answerEarly(w http.ResponseWriter, status int) {
	_ = http.NewResponseController(w).EnableFullDuplex()
	w.Header().Set("Connection", "close")
	w.WriteHeader(status)
	w.(http.Flusher).Flush()
}

func TestRetryTakesOverAnUnfinishedUpload(t *testing.T) {
	eachTransport(t, func(t *testing.T, via routing.Option) {
		var tries atomic.Int64
		retried := make(chan struct{})
		g := start(t, imdbAt(retrying(retry.Policy{}), serve(t, func(w http.ResponseWriter, r *http.Request) {
			if tries.Add(1) == 1 {
				_, _ = io.CopyN(io.Discard, r.Body, 3)
				w.Header().Set(notRun, "1")
				answerEarly(w, http.StatusTooManyRequests)
				return
			}
			close(retried)
			trailing(w, r)
		})), via)
		conn := dialRaw(t, g.public)
		io.WriteString(conn, "POST "+imdbURL+" HTTP/1.1\r\nHost: x\r\nTrailer: X-Sum\r\nTransfer-Encoding: chunked\r\n\r\n3\r\nLau\r\n")
		<-retried
		io.WriteString(conn, "2\r\nra\r\n0\r\nX-Sum: abc\r\n\r\n")
		resp := conn.response(t, 200)
		if body, err := io.ReadAll(resp.Body); string(body) != "Laura" || err != nil {
			t.Errorf("the retry got %q and error %v", body, err)
		}
		wantHeader(t, resp.Trailer, "X-Sum", "abc")
	})
}

func TestRetryThatTheBudgetRefusesLeavesTheUploadAlone(t *testing.T) {
	eachTransport(t, func(t *testing.T, via routing.Option) {
		policy := &retry.Policy{Retries: 100, MaxBackoff: time.Microsecond}
		g := start(t, imdbAt(routing.Rule{Retry: policy}, serve(t, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set(notRun, "1")
			answerEarly(w, http.StatusTooManyRequests)
			line, _ := bufio.NewReader(r.Body).ReadString('\n')
			io.WriteString(w, line)
		})), via)
		conn := dialRaw(t, g.public)
		io.WriteString(conn, "POST "+imdbURL+" HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\n\r\n3\r\nLau\r\n")
		body := conn.response(t, 429).Body
		io.WriteString(conn, "3\r\nra\n\r\n0\r\n\r\n")
		wantNext(t, body, "Laura\n")
	})
}

func TestWithNoPolicyOnlyAFailureToConnectIsRetried(t *testing.T) {
	eachTransport(t, func(t *testing.T, via routing.Option) {
		alive := start(t, imdbAt(routing.Rule{}, refusing(t), refusing(t), serve(t, echo)), via)
		for range 20 {
			if got := alive.public.call("POST", imdbURL, "Laura").sight(t); got.Body != "Laura" || strings.Contains(got.Header.Get("Baggage"), "repeat") {
				t.Errorf("the function saw %+v", got)
			}
		}
		dead := start(t, imdbAt(routing.Rule{}, refusing(t), refusing(t), refusing(t), refusing(t)), via)
		dead.public.get(imdbURL).want(t, 503, "Fnmesh-Error", "unreachable", "Fnmesh-Attempts", "3", "Fnmesh-Retry", "")
		for _, status := range []int{429, 503} {
			failing := start(t, imdbAt(routing.Rule{}, serve(t, answering(status)), serve(t, answering(status))), via)
			failing.public.get(imdbURL).want(t, status, "Fnmesh-Attempts", "1", "Fnmesh-Retry", "")
		}
	})
}

func TestRetryKeepsItsRevisionAndPrefersAnotherReplica(t *testing.T) {
	for _, status := range []int{503, 202} {
		var g *gateway
		var hosts []string
		cfg := imdbAt(retrying(retry.Policy{On: []int{202}, Budget: 1000}), "http://a", "http://b", "http://c")
		next := imdbAt(routing.Rule{}, "http://a", "http://b", "http://c")
		imdb := next.Functions["imdb"]
		imdb.Revisions = append(imdb.Revisions, at("v2", "http://new"))
		next.Functions["imdb"] = imdb
		g = startInMemory(t, cfg, func(w http.ResponseWriter, r *http.Request) {
			hosts = append(hosts, r.URL.Host)
			require.NoError(t, g.Update(next))
			w.WriteHeader(status)
		})
		for range 20 {
			require.NoError(t, g.Update(cfg))
			hosts = nil
			g.mesh.get("/").want(t, status, "Fnmesh-Revision", "v1")
			if all := strings.Join(hosts, ""); len(all) != 3 || strings.Trim("abc", all) != "" {
				t.Fatalf("after a %d the tries went to %q", status, hosts)
			}
		}
	}
}

func TestInjectedAbortsExerciseRetries(t *testing.T) {
	need.Time(t)
	const calls = 20_000
	for _, retries := range []int{0, 3} {
		synctest.Test(t, func(t *testing.T) {
			rule := routing.Rule{Fault: &routing.Fault{Abort: routing.Abort{Percent: 30, Status: 400}}, Retry: &retry.Policy{Retries: retries}}
			ran, failed := 0, 0
			g := startInMemory(t, imdbAt(rule, "http://a"), func(http.ResponseWriter, *http.Request) { ran++ })
			for range calls {
				// One sticky key and a POST: neither keeps an abort from being retried.
				if a := g.mesh.call("POST", "/", "", "Cookie", "fnmesh_visitor=1"); a.status != 200 {
					a.want(t, 400, "Fnmesh-Error", "aborted", "Fnmesh-Attempts", fmt.Sprint(retries+1))
					failed++
				}
			}
			got, want := float64(failed)/calls, math.Pow(0.3, float64(retries+1))
			t.Logf("30%% aborts, %d retries: %.2f%% of %d calls failed", retries, 100*got, calls)
			if sigma := math.Sqrt(want * (1 - want) / calls); math.Abs(got-want) > 6*sigma || ran != calls-failed {
				t.Errorf("want %.2f%%; the function ran %d times", 100*want, ran)
			}
		})
	}
}

func TestSustainedOutageAddsLittleLoad(t *testing.T) {
	const perSecond, seconds = 100, 60
	synctest.Test(t, func(t *testing.T) {
		var tries atomic.Int64
		g := startInMemory(t, imdbAt(routing.Rule{Retry: &retry.Policy{Retries: 3}}, "http://a", "http://b"), func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/outage" {
				tries.Add(1)
				w.WriteHeader(http.StatusServiceUnavailable)
			}
		})
		var calls sync.WaitGroup
		for _, path := range []string{"/healthy", "/outage"} { // the first fills the budget
			for range perSecond * seconds {
				calls.Go(func() { g.mesh.get(path) })
				time.Sleep(time.Second / perSecond)
			}
		}
		calls.Wait()
		load := float64(tries.Load()) / (perSecond * seconds)
		t.Logf("an outage of %d s at %d calls a second: %.3f times the normal load", seconds, perSecond, load)
		if load < 1.15 || load > 1.25 {
			t.Error("want about 1.2")
		}
	})
}

func TestDeadlines(t *testing.T) {
	const second = time.Second
	perTry := &retry.Policy{Retries: 9, PerTryTimeout: 4 * second, MaxBackoff: 1} // no wait
	delay := func(d time.Duration) *routing.Fault {
		return &routing.Fault{Delay: routing.Delay{Percent: 100, Duration: d}}
	}
	for _, tc := range []struct {
		name    string
		rule    routing.Rule
		header  string
		context time.Duration
		took    time.Duration
		told    string // each try's X-Timeout
		outcome routing.Outcome
	}{
		{"the table's", routing.Rule{Timeout: 10 * second}, "", 0, 10 * second, "[10s]", routing.Failed},
		{"a caller cannot extend it", routing.Rule{Timeout: 10 * second}, "1h", 0, 10 * second, "[10s]", routing.Failed},
		{"nor with nonsense", routing.Rule{Timeout: 10 * second}, "-1s", 0, 10 * second, "[10s]", routing.Failed},
		{"a caller's header shortens it", routing.Rule{Timeout: 10 * second}, "2s", 0, 2 * second, "[2s]", routing.Abandoned},
		{"a caller's context shortens it", routing.Rule{Timeout: 10 * second}, "", 3 * second, 3 * second, "[3s]", routing.Abandoned},
		{"retries share it", routing.Rule{Timeout: 10 * second, Retry: perTry}, "", 0, 10 * second, "[10s 6s 2s]", routing.Failed},
		{"a delay uses some of it", routing.Rule{Timeout: 10 * second, Fault: delay(3 * second)}, "", 0, 10 * second, "[7s]", routing.Injected},
		{"a delay uses all of it", routing.Rule{Timeout: 10 * second, Fault: delay(time.Hour)}, "", 0, 10 * second, "[]", routing.Injected},
	} {
		t.Run(tc.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var told []string
				seen, observer := newJournal()
				g := startInMemory(t, imdbAt(tc.rule, "http://a"), func(w http.ResponseWriter, r *http.Request) {
					told = append(told, r.Header.Get("X-Timeout"))
					hanging(w, r)
				}, observer)
				ctx := t.Context()
				if tc.context > 0 {
					var cancel context.CancelFunc
					ctx, cancel = context.WithTimeout(ctx, tc.context)
					defer cancel()
				}
				req, _ := http.NewRequestWithContext(ctx, http.MethodGet, "http://imdb/", nil)
				req.Header.Set("X-Timeout", tc.header)
				g.mesh.do(req)
				if r := <-seen.calls; r.Status != 504 || r.Code != "timeout" || r.Duration != tc.took || r.Outcome != tc.outcome || fmt.Sprint(told) != tc.told {
					t.Errorf("the function was told %v; record = %+v", told, r)
				}
			})
		})
	}
}
