package control_test

import (
	"context"
	"io"
	"iter"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fnmesh/fnmesh/internal/testkit/need"
	"github.com/fnmesh/fnmesh/revision"
	"github.com/fnmesh/fnmesh/routing"
	"github.com/fnmesh/fnmesh/routing/control"
	"github.com/fnmesh/fnmesh/routing/direct"
)

// The zoo rolls out canaries with one habit each through a real router, over HTTP
// and on the real clock. With -v it prints the table of docs/verdict.md.

const (
	work     = 20 * time.Millisecond // what a healthy call takes
	patience = 400 * time.Millisecond
	callers  = 24
)

// A visit is one call to a revision.
type visit struct {
	http.ResponseWriter
	r   *http.Request
	age time.Duration // since the revision's first call
	// promoted says that the rollout has got so far.
	promoted bool
	mesh     string
	client   http.RoundTripper
}

// A habit is how a revision answers.
type habit func(visit)

func (v visit) take(d time.Duration) {
	select {
	case <-time.After(d):
	case <-v.r.Context().Done():
	}
}

func (v visit) begin(text string) {
	io.WriteString(v, text)
	v.ResponseWriter.(http.Flusher).Flush()
}

func healthy(v visit) { io.WriteString(v, `{"price":7}`) }
func hangs(v visit)   { <-v.r.Context().Done() }

func answers(status int) habit { return func(v visit) { http.Error(v, "no", status) } }

func slowBy(extra time.Duration) habit {
	return func(v visit) {
		v.take(extra)
		healthy(v)
	}
}

func sometimes(share float64, h habit) habit {
	return when(func(visit) bool { return rand.Float64() < share }, h)
}

func when(holds func(visit) bool, h habit) habit {
	return func(v visit) {
		if holds(v) {
			h(v)
		} else {
			healthy(v)
		}
	}
}

func streams(then habit) habit {
	return func(v visit) {
		v.Header().Set("Content-Type", "text/event-stream")
		v.begin("data: 1\n\n")
		then(v)
	}
}

func grpc(status string) habit {
	return func(v visit) {
		v.Header().Set("Content-Type", "application/grpc")
		v.begin("message")
		v.Header().Set(http.TrailerPrefix+"Grpc-Status", status)
	}
}

func says(kind, body string) habit {
	return func(v visit) {
		v.Header().Set("Content-Type", kind)
		io.WriteString(v, body)
	}
}

// framed answers as a stream whose last frame has these flags.
func framed(kind string, flags byte, last string) habit {
	return says(kind, "\x00\x00\x00\x00\x02{}"+string([]byte{flags, 0, 0, 0, byte(len(last))})+last)
}

// calls has a revision call the function stock, and answer well whatever comes of that.
func calls(path string, times int) habit {
	return func(v visit) {
		for range times {
			req, _ := http.NewRequestWithContext(v.r.Context(), http.MethodGet, v.mesh+"/function/stock"+path, nil)
			req.Header["Baggage"] = v.r.Header["Baggage"]
			if resp, err := v.client.RoundTrip(req); err == nil {
				_, _ = io.Copy(io.Discard, resp.Body)
				resp.Body.Close()
			}
		}
		healthy(v)
	}
}

func paying(v visit) bool       { return strings.HasSuffix(v.r.URL.Path, "/pay") }
func oncePromoted(v visit) bool { return v.promoted }

// rarely changes one call in 300.
func rarely(change func(*http.Request)) func(*http.Request, int64) {
	return func(r *http.Request, n int64) {
		if n%300 == 7 {
			change(r)
		}
	}
}

func pay(r *http.Request) {
	r.Method, r.URL.Path = http.MethodPost, r.URL.Path+"/orders/"+strconv.Itoa(rand.Int())+"/pay"
}

func dies(visit) { panic(http.ErrAbortHandler) }

// An exhibit is a rollout in the zoo.
type exhibit struct {
	name             string
	canary, baseline habit // a nil canary's port is closed; a nil baseline is healthy
	// signal is the one that should fail it, or several that may. With none it should
	// be promoted.
	signal string
	plan   control.Plan
	// behind puts another function in front, which answers this status if the price
	// is missing.
	behind int
	// visits is the number of calls that each user makes, if more than one.
	visits int
	// body is what a caller posts.
	body func() io.Reader
	// ask changes a user's nth call.
	ask func(r *http.Request, n int64)
	// users is how many there are, if each call is not a new one's.
	users int
	// words are in the reason for its end.
	words string
	// stays is how long a canary that should be promoted must then go on serving.
	stays time.Duration
	// direct has functions call one another with no gateway between.
	direct bool
}

type dawdler struct{ io.Reader }

func (d dawdler) Read(p []byte) (int, error) {
	time.Sleep(60 * time.Millisecond)
	return d.Reader.Read(p[:1])
}

func TestZoo(t *testing.T) {
	need.Time(t)
	renamed := func(v visit) { io.WriteString(v, `{"cost":7}`) }
	post := func() io.Reader { return strings.NewReader("order") }
	for _, e := range []exhibit{
		{name: "500 on a fifth of calls", canary: sometimes(0.2, answers(500)), signal: "errors"},
		{name: "hangs on all", canary: hangs, signal: "unanswered latency"},
		{name: "hangs on half", canary: sometimes(0.5, hangs), signal: "unanswered latency"},
		{name: "dies mid-body", canary: func(v visit) { v.begin(`{"pri`); dies(v) }, signal: "errors"},
		{name: "stalls after its headers", canary: func(v visit) { v.begin(""); hangs(v) }, signal: "unanswered latency"},
		{name: "429 on all", canary: answers(429), signal: "errors"},
		{name: "404 on all", canary: answers(404), signal: "rejections"},
		{name: "gRPC Internal", canary: grpc("13"), baseline: grpc("0"), signal: "errors"},
		{name: "3% of calls ten times slower", canary: sometimes(0.03, slowBy(9*work)), signal: "latency", plan: control.Plan{Tolerance: 1}},
		{name: "hangs one hop in", canary: hangs, behind: 500, signal: "unanswered latency chain"},
		{name: "a 200 that makes its caller answer 500", canary: renamed, behind: 500, signal: "chain"},
		{name: "a 200 that makes its caller answer 404", canary: renamed, behind: 404, signal: "chain"},
		{name: "gRPC NotFound", canary: grpc("5"), baseline: grpc("0"), signal: "rejections"},
		{name: "redirects to a login page", canary: func(v visit) { http.Redirect(v, v.r, "/login", http.StatusFound) }, signal: "rejections"},
		{name: "200 with no body", canary: func(visit) {}, signal: "rejections"},
		{name: "drips its body", canary: func(v visit) { v.begin(" "); slowBy(4 * work)(v) }, signal: "latency"},
		{name: "breaks its streams", canary: streams(dies), baseline: streams(healthy), signal: "errors"},
		{name: "500 on each user's third call", visits: 3, signal: "errors",
			canary: when(func(v visit) bool { return v.r.Header.Get("Visit") == "2" }, answers(500))},
		{name: "its port is closed, with a fallback", body: post, plan: control.Plan{Fallback: true}, signal: "errors"},

		{name: "equal", canary: healthy},
		{name: "equal, one hop in", canary: healthy, behind: 500},
		{name: "404 on a fifth of calls, on both sides", canary: sometimes(0.2, answers(404)), baseline: sometimes(0.2, answers(404))},
		{name: "slow uploaders", canary: healthy, body: func() io.Reader {
			if rand.IntN(30) == 0 {
				return dawdler{post()}
			}
			return post()
		}},
		{name: "pauses once", canary: func(v visit) {
			if v.age > 400*time.Millisecond {
				v.take(time.Second - v.age)
			}
			healthy(v)
		}},
		{name: "slow while it warms up", canary: when(func(v visit) bool { return v.age < 200*time.Millisecond }, slowBy(5*work))},
		{name: "better than its baseline", canary: healthy, baseline: sometimes(0.3, answers(500))},
		{name: "streams that their users close", canary: streams(hangs), baseline: streams(hangs), plan: control.Plan{Tolerance: 10}},
		{name: "slower, with latency ignored", canary: slowBy(work), plan: control.Plan{Ignore: []string{"latency"}}},
	} {
		e.run(t)
	}
}

// TestOrdinaryZoo has the functions that most people run: few users, or harm to few of them.
func TestOrdinaryZoo(t *testing.T) {
	need.Time(t)
	const json, grpcWeb, connect = "application/json", "application/grpc-web+proto", "application/connect+json"
	list := says(json, "["+strings.Repeat(`{"price":7},`, 50)+"{}]")
	oldApp := func(v visit) bool { return strings.HasPrefix(v.r.UserAgent(), "shop/1.9") }
	defaultSteps := control.Plan{Steps: []float64{5, 25, 50}}
	for _, e := range []exhibit{
		{name: "a rare route answers 500", ask: rarely(pay), canary: when(paying, answers(500)), signal: "errors", words: "POST /orders/*/pay fails on v2"},
		{name: "a rare route is far slower", ask: rarely(pay), canary: when(paying, slowBy(14*work)), signal: "latency", words: "POST /orders/*/pay is far slower"},
		{name: "a rare client is refused", canary: when(oldApp, answers(400)), signal: "rejections", words: "client shop/1.9 is rejected",
			ask: rarely(func(r *http.Request) { r.Header.Set("User-Agent", "shop/1.9 (Android)") })},
		{name: "a rare tenant fails", canary: when(func(v visit) bool { return v.r.Header.Get("Tenant") != "" }, answers(500)), signal: "errors", words: "with tenant=#",
			ask: rarely(func(r *http.Request) { r.Header.Set("Tenant", "acme") })},
		{name: "GraphQL errors", canary: says(json, `{"data":null,"errors":[{"message":"no"}]}`), baseline: says(json, `{"data":{}}`), signal: "errors", words: "GraphQL"},
		{name: "GraphQL errors beside data", baseline: says(json, `{"data":{}}`), signal: "errors", words: "GraphQL", canary: func(v visit) {
			v.Header().Set("Content-Type", "application/graphql-response+json")
			v.WriteHeader(294)
			io.WriteString(v, `{"data":{"price":null},"errors":[{"message":"no"}]}`)
		}},
		{name: "JSON-RPC errors", canary: says(json, `{"jsonrpc":"2.0","error":{},"id":1}`), baseline: says(json, `{"jsonrpc":"2.0","result":7,"id":1}`), signal: "errors", words: "JSON-RPC"},
		{name: "gRPC-Web Internal", canary: framed(grpcWeb, 0x80, "grpc-status:13\r\n"), baseline: framed(grpcWeb, 0x80, "grpc-status:0\r\n"), signal: "errors", words: "grpc-status 13"},
		{name: "a Connect stream fails", canary: framed(connect, 2, `{"error":{"code":"internal"}}`), baseline: framed(connect, 2, "{}"), signal: "errors"},
		{name: "HTML in place of JSON", canary: says("text/html", "<p>Welcome to nginx"), baseline: list, signal: "rejections", words: "HTML in place of JSON"},
		{name: "its lists are empty", canary: says(json, "[]"), baseline: list, signal: "rejections", words: "next to no body"},
		{name: "a callee refuses its calls", canary: calls("/gone", 1), baseline: calls("/", 1), signal: "onward", words: "status 404 from stock"},
		{name: "its calls multiply", canary: calls("/", 8), baseline: calls("/", 1), plan: control.Plan{Ignore: []string{"latency"}}, signal: "onward", words: "8 calls"},
		{name: "fails once promoted", canary: when(oncePromoted, answers(500)), signal: "errors", words: "drawn again"},
		{name: "fails all calls of 3 clients", users: 3, canary: answers(500), signal: "errors", words: "drawn again"},
		{name: "fails all calls of 40 users", users: 40, plan: defaultSteps, canary: answers(500), signal: "errors"},

		{name: "fails 3 clients, one hop in", users: 3, behind: 500, canary: answers(500), signal: "errors chain", words: "drawn again"},
		{name: "fails once promoted, one hop in", behind: 500, canary: when(oncePromoted, answers(500)), signal: "errors chain", words: "drawn again"},

		{name: "equal, with 3 clients", users: 3, plan: defaultSteps, canary: healthy, stays: 3 * time.Second, words: "unproven"},
		{name: "equal, with 300 users", users: 300, plan: defaultSteps, canary: healthy, stays: 3 * time.Second},
		{name: "both fail once it is promoted", canary: when(oncePromoted, answers(500)), baseline: when(oncePromoted, answers(500)), stays: 8 * time.Second},
		{name: "a rare route fails on both", ask: rarely(pay), canary: when(paying, answers(500)), baseline: when(paying, answers(500)), stays: 8 * time.Second},
	} {
		e.run(t)
	}
}

// run also tries each case with calls between functions as direct ones.
func (e exhibit) run(t *testing.T) {
	t.Run(e.name, func(t *testing.T) {
		t.Parallel()
		e.rollOut(t)
	})
	if again := e; !e.direct && (e.behind != 0 || e.signal == "onward") {
		again.name, again.direct = e.name+", directly", true
		again.run(t)
	}
}

func (e exhibit) rollOut(t *testing.T) {
	client := &http.Transport{MaxIdleConnsPerHost: callers}
	defer client.CloseIdleConnections()
	var promoted atomic.Bool
	c, url := e.build(t, client, &promoted)
	e.plan.Canary, e.plan.Interval, e.plan.Wait = "v2", time.Second, true
	if e.plan.Steps == nil {
		e.plan.Steps = []float64{50}
	}

	ctx, stop := context.WithTimeout(t.Context(), 2*time.Minute)
	var crowd sync.WaitGroup
	var users, failed atomic.Int64
	for range callers {
		crowd.Go(func() {
			for ctx.Err() == nil {
				user := users.Add(1)
				for visit := range max(e.visits, 1) {
					if !e.call(client, url, user, visit) {
						failed.Add(1)
					}
				}
			}
		})
	}
	began := time.Now()
	entry, err := c.StartRollout(ctx, "back", e.plan, "")
	took := time.Since(began)
	promoted.Store(err == nil)
	for err == nil && entry.Rollout.Phase == control.Promoted && ctx.Err() == nil && (e.signal != "" || time.Since(began) < took+e.stays) {
		time.Sleep(50 * time.Millisecond)
		entry = c.History()[0]
	}
	if e.signal != "" {
		took = time.Since(began)
	}
	stop()
	crowd.Wait()

	t.Logf("| %s | %s | %.1f s | %d | %s", e.name, entry.What, took.Seconds(), users.Load(), entry.Why)
	assert.Contains(t, entry.Why, e.words)
	if e.signal == "" {
		require.NoError(t, err)
		require.Equal(t, control.ActionPromote, entry.Action, entry.Why)
		return
	}
	require.Equal(t, control.Failed, entry.Rollout.Phase)
	assert.Equal(t, map[string]float64{"v1": 1}, c.Router().Table().Shares("back"))
	signal, _, _ := strings.Cut(entry.Why, ":")
	assert.Contains(t, strings.Fields(e.signal), signal, entry.Why)
	if e.plan.Fallback {
		assert.Zero(t, failed.Load(), "failed calls")
	}
}

// call reports whether the user got a whole answer with status 200.
func (e exhibit) call(client http.RoundTripper, url string, user int64, visit int) bool {
	giveUp := patience
	if e.plan.Fallback {
		giveUp = time.Minute // so that a busy machine fails no call
	}
	ctx, cancel := context.WithTimeout(context.Background(), giveUp)
	defer cancel()
	method, body := http.MethodGet, io.Reader(nil)
	if e.body != nil {
		method, body = http.MethodPost, e.body()
	}
	req, _ := http.NewRequestWithContext(ctx, method, url, body)
	if e.ask != nil {
		e.ask(req, user)
	}
	if e.users > 0 {
		user %= int64(e.users)
	}
	req.Header.Set("X-User", strconv.FormatInt(user, 10))
	req.Header.Set("Visit", strconv.Itoa(visit))
	resp, err := client.RoundTrip(req)
	if err != nil {
		return false
	}
	defer resp.Body.Close()
	_, err = io.Copy(io.Discard, resp.Body)
	return err == nil && resp.StatusCode == http.StatusOK
}

// build starts the functions and a gateway, and returns the URL that users call.
func (e exhibit) build(t *testing.T, client http.RoundTripper, promoted *atomic.Bool) (*control.Controller, string) {
	mesh := httptest.NewUnstartedServer(nil)
	meshURL := "http://" + mesh.Listener.Addr().String()
	var directCalls atomic.Uint64
	var options []routing.Option
	if e.direct {
		transport, err := direct.Dial(t.Context(), meshURL)
		require.NoError(t, err)
		defer t.Cleanup(func() { // first, while the gateway can still be told
			transport.Close()
			assert.Greater(t, directCalls.Load(), uint64(callers))
		})
		client, options = transport, []routing.Option{routing.WithFeed(func(batch iter.Seq2[routing.Record, uint64]) {
			for _, n := range batch {
				directCalls.Add(n)
			}
		})}
	}
	listen := func(h http.Handler) string {
		server := httptest.NewServer(h)
		t.Cleanup(server.Close)
		return server.URL
	}
	run := func(tag string, h habit) revision.Revision {
		born := sync.OnceValue(time.Now)
		return revision.Revision{Tag: tag, Candidate: tag == "v2", Endpoints: []string{listen(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			v := visit{w, r, time.Since(born()), promoted.Load(), meshURL, client}
			_, _ = io.Copy(io.Discard, r.Body)
			v.take(work)
			h(v)
		}))}}
	}
	if e.baseline == nil {
		e.baseline = healthy
	}
	canary := run("v2", e.canary)
	if e.canary == nil {
		canary.Endpoints = []string{closedPort(t)}
	}
	front := listen(e.front(client, meshURL+"/function/back"))
	stock := http.NewServeMux()
	stock.HandleFunc("/{$}", func(http.ResponseWriter, *http.Request) {})
	tenant := routing.WithAttributes(func(r *http.Request) map[string]string {
		if tenant := r.Header.Get("Tenant"); tenant != "" {
			return map[string]string{"tenant": tenant}
		}
		return nil
	})

	c, err := control.New(t.Context(), routing.Config{
		Settings: routing.Settings{Sticky: []string{"header:X-User"}},
		Functions: map[string]routing.Function{
			"back":  {Revisions: []revision.Revision{run("v1", e.baseline), canary}},
			"stock": {Revisions: []revision.Revision{{Tag: "v1", Endpoints: []string{listen(stock)}}}},
			"front": {Revisions: []revision.Revision{{Tag: "v1", Endpoints: []string{front}}}, Settings: routing.Settings{Timeout: patience * 3 / 4}},
		},
	}, control.Options{Logger: quiet, Router: append(options, tenant)})
	require.NoError(t, err)
	t.Cleanup(func() { c.Close() })
	mesh.Config.Handler = c.Router().Mesh()
	mesh.Start()
	t.Cleanup(mesh.Close)

	if e.behind != 0 {
		return c, listen(c.Router()) + "/function/front"
	}
	return c, listen(c.Router()) + "/function/back"
}

// front is a function with no SDK, which passes on three headers.
func (e exhibit) front(client http.RoundTripper, back string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		req, _ := http.NewRequest(http.MethodGet, back, nil)
		for _, name := range []string{"Baggage", "X-Call-Id", "X-Timeout"} {
			req.Header[name] = r.Header[name]
		}
		var body []byte
		if resp, err := client.RoundTrip(req); err == nil {
			body, _ = io.ReadAll(resp.Body)
			resp.Body.Close()
		}
		if !strings.Contains(string(body), "price") {
			w.WriteHeader(e.behind)
		}
		w.Write(body)
	}
}

// closedPort returns an endpoint that refuses connections. One connection stays on
// its port, which keeps other tests from being given it.
func closedPort(t *testing.T) string {
	listener := httptest.NewUnstartedServer(nil).Listener
	defer listener.Close()
	near, err := net.Dial("tcp", listener.Addr().String())
	require.NoError(t, err)
	t.Cleanup(func() { near.Close() })
	far, err := listener.Accept()
	require.NoError(t, err)
	t.Cleanup(func() { far.Close() })
	return "http://" + listener.Addr().String()
}
