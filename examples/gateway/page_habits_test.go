package main

import (
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fnmesh/fnmesh/internal/testkit/need"
)

// A habit is how a function answers once it has turned from answering well.
type habit struct {
	name   string
	answer http.HandlerFunc
	// caller is what each of its callers gets.
	caller string
	// verdict is "failing", "warning" or "well", and words are in the reason for it.
	verdict, words string
	// metric matches a series of the function that must have grown, if it is not well.
	metric string
}

// pollTime is longer than a call on any other route could wait without hanging.
const pollTime = 10 * time.Second

func habits() []habit {
	status := func(code int) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(code) }
	}
	hang := func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }
	begin := func(w http.ResponseWriter) {
		w.Header().Set("Content-Type", "application/json")
		io.WriteString(w, "{")
		_ = http.NewResponseController(w).Flush()
	}
	stall := func(w http.ResponseWriter, r *http.Request) { begin(w); hang(w, r) }
	die := func(w http.ResponseWriter, _ *http.Request) { begin(w); panic(http.ErrAbortHandler) }
	failInGRPC := func(w http.ResponseWriter, _ *http.Request) { answerInGRPC(w, "13") }
	const hanging, failed = `revision_hanging_calls\{function="%s"`, `calls_total\{function="%s",outcome="failed"`
	return []habit{
		{"healthy", answerWell, "200", "well", "", ""},
		{"polls", answerWell, "200", "well", "", ""},
		{"hangs", hang, "no answer", "failing", "of calls hang", hanging},
		{"stalls", stall, "200 with no end", "failing", "of calls hang", hanging},
		{"dies", die, "cut short", "failing", "of calls failed (broken)", failed},
		{"grpc", failInGRPC, "200 grpc-status 13", "failing", "of calls failed", failed},
		{"throttles", status(429), "429", "failing", "of calls were answered 429", failed},
		{"lost", status(404), "404", "warning", "of calls were answered 404", `calls_total\{function="%s",.*status="4xx"`},
		{"openfaas", status(200), "502", "failing", "of calls failed (broken)", failed},
	}
}

func answerWell(w http.ResponseWriter, r *http.Request) {
	switch {
	case r.Header.Get("Content-Type") == "application/grpc":
		answerInGRPC(w, "0")
	case r.Header.Get("Accept") == "text/event-stream":
		w.Header().Set("Content-Type", "text/event-stream")
		io.WriteString(w, "data: 1\n\n")
	case !strings.Contains(r.URL.Path, "polls") || rest(r.Context(), pollTime):
		io.WriteString(w, "ok")
	}
}

func answerInGRPC(w http.ResponseWriter, status string) {
	w.Header().Set("Content-Type", "application/grpc")
	w.Header().Set(http.TrailerPrefix+"Grpc-Status", status)
	_ = http.NewResponseController(w).Flush()
}

// serveHabits starts a gateway with a function for each habit.
func serveHabits(t *testing.T, turned *atomic.Bool) *gateway {
	mux := http.NewServeMux()
	server := httptest.NewUnstartedServer(mux)
	server.Config.Protocols = new(http.Protocols)
	server.Config.Protocols.SetHTTP1(true)
	server.Config.Protocols.SetUnencryptedHTTP2(true)
	server.Start()
	t.Cleanup(server.Close)
	file := "functions:\n"
	for _, h := range habits() {
		scheme, path := "http", "/"+h.name
		switch h.name {
		case "grpc":
			scheme = "h2c"
		case "openfaas":
			path = "/function/openfaas-v1"
		}
		mux.HandleFunc(path+"/", func(w http.ResponseWriter, r *http.Request) {
			if turned.Load() {
				h.answer(w, r)
			} else {
				answerWell(w, r)
			}
		})
		file += fmt.Sprintf("  %s: {revisions: [{tag: v1, endpoints: ['%s://%s%s']}]}\n", h.name, scheme, server.Listener.Addr(), path)
	}
	sh := newShell(t)
	sh.write("f.yml", file)
	return sh.serve("f.yml")
}

// patientCallers wait for as long as their test lasts, and note how far each call has got.
type patientCallers struct {
	g       *gateway
	h2c     *http.Client
	running sync.WaitGroup

	mu  sync.Mutex
	got map[string][]*string // by function
}

func newPatientCallers(g *gateway) *patientCallers {
	var h2c http.Protocols
	h2c.SetUnencryptedHTTP2(true)
	c := &patientCallers{g: g, h2c: &http.Client{Transport: &http.Transport{Protocols: &h2c}}, got: map[string][]*string{}}
	g.t.Cleanup(func() {
		c.running.Wait()
		c.h2c.CloseIdleConnections()
	})
	return c
}

// callUntil makes one long poll and, until it has ended and done reports true, calls each other
// function five times a second.
func (c *patientCallers) callUntil(done func() bool) {
	var polled atomic.Bool
	c.running.Go(func() { c.call("polls"); polled.Store(true) })
	ctx, stop := context.WithCancel(c.g.t.Context())
	var pacing sync.WaitGroup
	defer pacing.Wait()
	defer stop()
	pacing.Go(func() {
		for rest(ctx, 200*time.Millisecond) {
			for _, h := range habits() {
				if h.name != "polls" {
					c.running.Go(func() { c.call(h.name) })
				}
			}
		}
	})
	for finished := false; !finished || !polled.Load(); rest(ctx, 250*time.Millisecond) {
		finished = done()
	}
}

func (c *patientCallers) call(function string) {
	got := new(string)
	note := func(text string) {
		c.mu.Lock()
		defer c.mu.Unlock()
		if *got == "" {
			c.got[function] = append(c.got[function], got)
		}
		*got = text
	}
	client := c.g.client
	req, _ := http.NewRequestWithContext(c.g.t.Context(), http.MethodPost, c.g.public+"/function/"+function+"/shop.Cart/Add", nil)
	switch function {
	case "grpc":
		client, req.Header = c.h2c, http.Header{"Content-Type": {"application/grpc"}, "Te": {"trailers"}}
	case "openfaas":
		req.Header.Set("Accept", "text/event-stream")
	}
	note("no answer")
	resp, err := client.Do(req)
	if err == nil {
		defer resp.Body.Close()
		note(fmt.Sprint(resp.StatusCode, " with no end"))
		_, err = io.Copy(io.Discard, resp.Body)
	}
	switch {
	case err != nil:
		note("cut short")
	case strings.Trim(resp.Trailer.Get("Grpc-Status"), "0") != "":
		note(fmt.Sprint(resp.StatusCode, " grpc-status ", resp.Trailer.Get("Grpc-Status")))
	default:
		note(fmt.Sprint(resp.StatusCode))
	}
}

// views returns, by function, the different things that its callers have got.
func (c *patientCallers) views() map[string]string {
	c.mu.Lock()
	defer c.mu.Unlock()
	views := map[string]string{}
	for function, calls := range c.got {
		different := map[string]bool{}
		for _, got := range calls {
			different[*got] = true
		}
		views[function] = strings.Join(slices.Sorted(maps.Keys(different)), ", ")
	}
	return views
}

// inStatus returns the verdict of `gateway status`, or its trouble if that is for another reason.
func (h habit) inStatus(status string) string {
	trouble := regexp.MustCompile(`(?m)^(FAILING|warning): ` + h.name + `\b.*`).FindStringSubmatch(status)
	switch {
	case trouble == nil:
		return "well"
	case !strings.Contains(trouble[0], h.words):
		return trouble[0]
	}
	return strings.ToLower(trouble[1])
}

func (h habit) inMetrics(metrics string) string {
	positive := func(series string) bool {
		return regexp.MustCompile(`(?m)^fnmesh_` + fmt.Sprintf(series, h.name) + `.*\} [1-9]`).MatchString(metrics)
	}
	failing, grown := positive(`function_failing\{function="%s"`), h.metric != "" && positive(h.metric)
	switch {
	case failing && grown:
		return "failing"
	case failing:
		return "failing for another reason"
	case grown:
		return "warning"
	}
	return "well"
}

func (h habit) onPage(cards string) string {
	card := regexp.MustCompile(`(?m)^` + h.name + ` (?:\S(failing|warning))?.*`).FindStringSubmatch(cards)
	switch {
	case card == nil:
		return "absent"
	case card[1] == "":
		return "well"
	case !strings.Contains(card[0], h.words):
		return card[0]
	}
	return card[1]
}

// The functions answer well for as long as one long poll takes, and then all turn to their habits.
// The page is left to its own timer.
func TestEveryViewOfAHabitAgrees(t *testing.T) {
	need.Time(t)
	t.Parallel()
	var turned atomic.Bool
	g, p := serveHabits(t, &turned), openBrowser(t)
	p.resize(desktop, 800)
	p.visit(g.admin)

	wantCallers, before := map[string]string{}, newPatientCallers(g)
	before.callUntil(func() bool { return true })
	before.running.Wait()
	for _, h := range habits() {
		require.Equal(t, "200", before.views()[h.name], h.name)
		wantCallers[h.name] = h.caller
	}
	p.showsIn("#counts", "Nothing failing")

	turned.Store(true)
	start, callers, took := time.Now(), newPatientCallers(g), map[string]time.Duration{}
	callers.callUntil(func() bool {
		status, metrics := g.ok("status"), g.get(g.admin+"/metrics")
		cards := p.eval(`$$(".function").map(card => card.innerText.replace(/\s+/g, " ")).join("\n")`)
		var behind []string
		for _, h := range habits() {
			for view, got := range map[string]string{"status": h.inStatus(status), "metrics": h.inMetrics(metrics), "page": h.onPage(cards)} {
				key := h.name + " " + view
				_, shown := took[key]
				switch {
				case shown || h.verdict == "well":
					require.Equal(t, h.verdict, got, "%s, after %v", key, time.Since(start))
				case got == h.verdict:
					took[key] = time.Since(start)
				default:
					behind = append(behind, key+": "+got)
				}
			}
		}
		require.False(t, len(behind) > 0 && time.Since(start) > 15*time.Second, "after 15 s: %q", behind)
		return len(behind) == 0
	})
	eventually(t, wantCallers, callers.views)
	assert.Equal(t, "✕6 failing ▲1 warning", p.text("#counts"))
	p.picture("habits")
	for _, h := range habits() {
		seconds := func(view string) float64 { return took[h.name+" "+view].Seconds() }
		t.Logf("%-9s %-7s in the status after %4.1f s, the metrics %4.1f s, the page %4.1f s", h.name, h.verdict, seconds("status"), seconds("metrics"), seconds("page"))
	}
}
