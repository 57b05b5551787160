package sdktest

import (
	"context"
	"log/slog"
	"maps"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/fnmesh/fnmesh/internal/wire/chain"
	"github.com/fnmesh/fnmesh/internal/wire/score"
	"github.com/fnmesh/fnmesh/retry"
	"github.com/fnmesh/fnmesh/sdk/internal/scope"
)

// A Mesh stands in for a router and the functions behind it, for one test. Its
// methods are safe for concurrent use.
type Mesh struct {
	// Client makes the calls of the handlers and fakes in the mesh. At first it
	// sends each straight to its fake, once. Before the first call, give it a
	// Policy to stand for the router's, or replace it with a client for a real
	// router whose transport is the Mesh.
	Client *retry.Client
	// Attributes are what sdk.Attribute finds in the chains that Context,
	// ContextOf and Invoke start from now on. A router's limits apply.
	Attributes map[string]string

	t       testing.TB
	ctx     context.Context // ends with the test
	logger  *slog.Logger
	running sync.WaitGroup
	tasks   scope.Tasks
	scores  score.Board

	mu       sync.Mutex
	handlers map[string]http.Handler
	routes   map[string]map[string]http.Handler // of those that FakeOf has made, by pattern
	logs     strings.Builder
	over     bool // the test has ended, and must not be written to
}

// New returns a mesh with no functions. When the test ends, it cancels the
// calls and the background work that are still running, and waits for them.
func New(t testing.TB) *Mesh {
	ctx, cancel := context.WithCancel(context.Background())
	m := &Mesh{t: t, handlers: map[string]http.Handler{}, routes: map[string]map[string]http.Handler{}}
	m.ctx = m.tasks.Own(ctx)
	m.Client = &retry.Client{BaseURL: "http://" + gatewayHost, Transport: m}
	m.logger = slog.New(slog.NewTextHandler(logWriter{m}, &slog.HandlerOptions{Level: slog.LevelDebug, ReplaceAttr: dropTime}))
	t.Cleanup(func() {
		m.mu.Lock()
		cancel()
		m.mu.Unlock()
		m.running.Wait()
		m.tasks.Wait(context.Background())
		m.mu.Lock()
		defer m.mu.Unlock()
		m.over = true
	})
	return m
}

// Wait returns when the work that handlers started with sdk.Go has finished.
func (m *Mesh) Wait() { m.tasks.Wait(m.ctx) }

// Context returns a context in which to call a handler directly. In it,
// sdk.Call reaches the fakes and sdk.Log is captured.
func (m *Mesh) Context() context.Context { return m.ContextOf("") }

// ContextOf is like Context for a handler that runs as the named function: its
// fakes see that Caller, and its calls match rules with that "from".
func (m *Mesh) ContextOf(function string) context.Context {
	in := chain.Incoming{CallID: chain.NewID()}
	if err := chain.CheckAttributes(m.Attributes); err != nil {
		m.t.Errorf("sdktest: Mesh.Attributes: %v", err)
	} else if function != "" || len(m.Attributes) > 0 {
		sign(&in, chain.State{From: function, Depth: 1, Attributes: maps.Clone(m.Attributes)})
	}
	return m.scope(m.ctx, in)
}

// Mirror returns a context like ctx in which sdk.Mirrored is true, as it is in
// the fakes that are called from there.
func Mirror(ctx context.Context) context.Context {
	outer := scope.From(ctx)
	if outer == nil {
		panic("sdktest.Mirror: the context is not from a Mesh")
	}
	s := &scope.Scope{Context: ctx, Client: outer.Client, Logger: outer.Logger, Incoming: outer.Incoming, Tasks: outer.Tasks, Scores: new(score.Board)}
	state := chain.Parse(s.Incoming.Baggage)
	state.Mirror = true
	sign(&s.Incoming, state)
	return s
}

// sign gives a call the state of its chain, as a router would.
func sign(in *chain.Incoming, state chain.State) {
	state.Sign(time.Now().Add(chain.SignatureLife))
	in.Baggage = []string{state.Format(in.Baggage)}
	if state.Signature != "" {
		in.Marks = &state
	}
}

func (m *Mesh) scope(parent context.Context, in chain.Incoming) *scope.Scope {
	client := func() (*retry.Client, error) { return m.Client, nil }
	return &scope.Scope{Context: parent, Client: client, Logger: m.logger, Incoming: in, Scores: &m.scores}
}

// Logs returns what handlers and fakes have written to sdk.Log so far, at any
// level: a line for each record, in slog's text format without the time. The
// lines also go to the test's log.
func (m *Mesh) Logs() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.logs.String()
}

// Scores returns the highest value under each name that was reported with sdk.Score, or
// in the header Fnmesh-Score, by the handlers and fakes that have answered. As with a
// router, mirrored calls report none.
func (m *Mesh) Scores() map[string]float64 { return m.scores.Scores() }

type logWriter struct{ *Mesh }

func (w logWriter) Write(line []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.logs.Write(line)
	if w.over {
		return len(line), nil
	}
	return w.t.Output().Write(line)
}

func dropTime(groups []string, attr slog.Attr) slog.Attr {
	if len(groups) == 0 && attr.Key == slog.TimeKey {
		return slog.Attr{}
	}
	return attr
}
