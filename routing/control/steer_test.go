package control_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fnmesh/fnmesh/retry"
	"github.com/fnmesh/fnmesh/revision"
	"github.com/fnmesh/fnmesh/routing"
	"github.com/fnmesh/fnmesh/routing/control"
)

func has(header string) routing.Match {
	return routing.Match{Headers: map[string]routing.Value{header: {Op: routing.Present}}}
}

func sets(header, value string) *routing.HeaderEdits {
	return &routing.HeaderEdits{Set: map[string]string{header: value}}
}

// randomTable returns imdb with random rules, none of which names its candidate v4.
func randomTable(r *rand.Rand) routing.Config {
	tag := func() string { return "v" + strconv.Itoa(1+r.IntN(3)) }
	var rules []routing.Rule
	for i := range r.IntN(6) {
		rule := routing.Rule{Origin: fmt.Sprint("rule ", i), Final: r.IntN(8) == 0}
		if r.IntN(3) > 0 {
			rule.Match = has(fmt.Sprint("X-", r.IntN(3)))
		}
		switch r.IntN(4) {
		case 0:
			rule.To = revision.To(tag())
		case 1:
			rule.To = revision.Weights{"v1": 1, "v2": float64(1 + r.IntN(9))}
		}
		for _, action := range []func(){
			func() { rule.Fallback = tag() },
			func() { rule.Timeout = time.Duration(1+i) * time.Second },
			func() { rule.Retry = &retry.Policy{Retries: i} },
			func() { rule.Mirror = &routing.Mirror{To: tag()} },
			func() { rule.Rewrite = &routing.Rewrite{Path: fmt.Sprint("/", i)} },
			func() { rule.RequestHeaders = sets("X-Rule", rule.Origin) },
			func() { rule.Lane = "beta" },
		} {
			if r.IntN(5) == 0 {
				action()
			}
		}
		rules = append(rules, rule)
	}
	return edited(imdb("v1", "v2", "v3", "v4?"), func(fn *routing.Function) {
		fn.Rules, fn.Default, fn.Aliases = rules, "v1", map[string]revision.Weights{"beta": revision.To("v3")}
	})
}

func randomCall(r *rand.Rand) *http.Request {
	req := request([]string{"/function/imdb", "/function/imdb", "/function/imdb/a", "/release/imdb/v2"}[r.IntN(4)], strconv.Itoa(r.Int()))
	for i := range 3 {
		if r.IntN(3) == 0 {
			req.Header.Set(fmt.Sprint("X-", i), "1")
		}
	}
	return req
}

// randomChange sends some of imdb's general calls to v4.
func randomChange(r *rand.Rand, g *gateway) (err error) {
	if r.IntN(2) == 0 {
		_, err = g.SetWeights(g.t.Context(), "imdb", revision.Weights{"v3": 1, "v4": 1}, "")
	} else {
		_, err = g.StartRollout(g.t.Context(), "imdb", control.Plan{Baseline: "v1", Canary: "v4", Steps: []float64{50}}, "")
	}
	return err
}

func TestAChangeSwapsOnlyTheDestinationOfTheCallsThatItDirects(t *testing.T) {
	var directed, spared int
	for seed := range uint64(300) {
		r := rand.New(rand.NewPCG(seed, 0))
		cfg := randomTable(r)
		g := start(t, cfg, control.Options{})
		before := g.Router().Table()
		if randomChange(r, g) != nil {
			continue // as when a lane takes every call
		}
		for range 30 {
			req := randomCall(r)
			was, err := before.Decide(req, routing.Target{})
			require.NoError(t, err)
			is, err := g.Router().Table().Decide(req, routing.Target{})
			require.NoError(t, err)
			was.Rules, is.Rules = nil, nil
			if isGeneral(cfg.Functions["imdb"].Rules, req, was) {
				directed++
				require.Regexp(t, "^(rollout|run-time change)", is.Origin, "seed %d", seed)
				was.Revision, was.Shares, was.Ref, was.Reason, was.Origin = is.Revision, is.Shares, is.Ref, is.Reason, is.Origin
			} else {
				spared++
			}
			require.Equal(t, was, is, "seed %d: %s %v", seed, req.URL, req.Header)
		}
		g.Close()
	}
	assert.Greater(t, min(directed, spared), 2000)
}

// isGeneral reports whether a call gets as far as the first rule with a destination and
// no condition, with no address, lane or other rule to direct it.
func isGeneral(rules []routing.Rule, req *http.Request, d routing.Decision) bool {
	if d.Reason == routing.ByAddress || d.Reason == routing.ByLane {
		return false
	}
	for i, rule := range rules {
		matches := true
		for header := range rule.Match.Headers {
			matches = req.Header.Get(header) != ""
		}
		if matches && (rule.To != nil || rule.Final) {
			return rule.Match.Headers == nil && rule.To != nil || i >= (&routing.Function{Rules: rules}).GeneralRule()
		}
	}
	return true
}

func TestWeightsLendNoFallbackToAnotherRule(t *testing.T) {
	g := start(t, withRules(imdb("v1", "v2", "v3"),
		routing.Rule{Match: has("X-Beta"), To: revision.To("v3")},
		routing.Rule{To: revision.To("v2"), Fallback: "v1"}), control.Options{})
	g.answer = func(tag string, _ *http.Request) int { return map[bool]int{true: 200, false: 500}[tag == "v1"] }
	g.ok(g.SetWeights(t.Context(), "imdb", revision.Weights{"v2": 1, "v3": 1}, ""))

	beta, w := request("/function/imdb", "u"), httptest.NewRecorder()
	beta.Header.Set("X-Beta", "1")
	g.Router().ServeHTTP(w, beta)
	assert.Equal(t, http.StatusInternalServerError, w.Code)
	assert.Equal(t, http.StatusOK, g.get("/function/imdb", "u").Code, "a general call keeps its fallback")
}

// seen notes one header of the tries that each revision gets.
type seen struct {
	mu     sync.Mutex
	values map[string]map[string]bool
}

func (s *seen) answer(header string, status func(tag string) int) func(string, *http.Request) int {
	s.values = map[string]map[string]bool{}
	return func(tag string, r *http.Request) int {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.values[tag] == nil {
			s.values[tag] = map[string]bool{}
		}
		s.values[tag][r.Header.Get(header)] = true
		return status(tag)
	}
}

func TestEachRevisionKeepsItsOwnHeaderEditsInARollout(t *testing.T) {
	for name, plan := range map[string]control.Plan{"steps": {}, "fallback": {Fallback: true}, "shadow": {Shadow: true}} {
		for canaryGets, edits := range map[string]map[string]*routing.HeaderEdits{
			"old": {"v1": sets("X-Tenant", "old")},
			"new": {"v1": sets("X-Tenant", "old"), "v2": sets("X-Tenant", "new")},
		} {
			t.Run(name+"/"+canaryGets, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					g := start(t, withRules(imdb("v1", "v2?"), routing.Rule{To: revision.Weights{"v1": 1, "v2": 0}, RequestHeadersFor: edits}), control.Options{})
					var s seen
					g.answer = s.answer("X-Tenant", func(tag string) int { return map[bool]int{true: 503, false: 200}[plan.Fallback && tag == "v2"] })
					plan.Steps = []float64{50}
					g.ok(g.StartRollout(t.Context(), "imdb", plan, ""))
					for user := range 20 {
						req := request("/function/imdb", strconv.Itoa(user))
						req.Header.Set("X-Tenant", "forged")
						g.Router().ServeHTTP(httptest.NewRecorder(), req)
						synctest.Wait()
					}
					assert.Equal(t, map[string]map[string]bool{"v1": {"old": true}, "v2": {canaryGets: true}}, s.values)
				})
			})
		}
	}
}

func TestAShadowWorksInEveryScope(t *testing.T) {
	for name, c := range map[string]struct {
		plan     control.Plan
		path     string
		canaries []string
	}{
		"lane":   {control.Plan{Canary: "2.1.0", Lane: "next"}, "/function/imdb", []string{"2.1.0"}},
		"range":  {control.Plan{Canary: "2.1.0", Within: "^2"}, "/release/imdb/^2", []string{"2.1.0"}},
		"rivals": {control.Plan{Canary: "2.1.0", Rivals: []string{"2.2.0"}, Score: "sold"}, "/function/imdb", []string{"2.1.0", "2.2.0"}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				g := start(t, imdb("2.0.0", "2.1.0?", "2.2.0?"), control.Options{})
				var s seen
				g.answer = s.answer("Baggage", func(string) int { return 200 })
				c.plan.Shadow = true
				g.ok(g.StartRollout(t.Context(), "imdb", c.plan, ""))
				for user := 0; g.function().Rollout.Stage == "shadow"; user++ {
					require.Less(t, user, 20_000, g.function().Rollout.Verdict)
					require.Equal(t, "2.0.0", g.get(c.path, strconv.Itoa(user)).Header().Get("Fnmesh-Revision"))
					time.Sleep(100 * time.Millisecond)
					synctest.Wait() // for the copies, and for a step that is due at this very instant
				}
				require.Equal(t, control.Running, g.function().Rollout.Phase)
				for _, tag := range c.canaries {
					require.NotEmpty(t, s.values[tag], tag)
					for baggage := range s.values[tag] {
						require.Contains(t, baggage, "mirror")
						if c.plan.Lane != "" {
							require.Contains(t, baggage, "lane=next")
						}
					}
				}
			})
		})
	}
}

func BenchmarkSetAlias(b *testing.B) {
	for _, aliases := range []int{30, 100, 200} {
		b.Run(strconv.Itoa(aliases), func(b *testing.B) {
			c, err := control.New(b.Context(), imdb("v1", "v2"), control.Options{Logger: quiet})
			require.NoError(b, err)
			defer c.Close()
			set := func(i int) {
				_, err := c.SetAlias(b.Context(), "imdb", fmt.Sprint("a", i%aliases), revision.To(fmt.Sprint("v", 1+i/aliases%2)), "")
				require.NoError(b, err)
			}
			i := 0
			for ; i < aliases; i++ {
				set(i)
			}
			for ; b.Loop(); i++ {
				set(i)
			}
		})
	}
}
