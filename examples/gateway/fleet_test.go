package main

import (
	"cmp"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fnmesh/fnmesh/internal/testkit/need"
	"github.com/fnmesh/fnmesh/routing/admin"
	"github.com/fnmesh/fnmesh/routing/control"
)

var chains = flag.Int64("chains", 300, "the least number of chains that each test of a release sends")

// A fleet is three gateways on one store, before a shop whose checkout calls pricing,
// which calls tax. Each answers with its tag, and then with what it was told.
type fleet struct {
	t      *testing.T
	client *http.Client
	start  func(i int) *gateway
	route  atomic.Pointer[gateway] // takes the functions' calls; without it, any gateway does
	broken atomic.Bool

	mu       sync.Mutex
	gateways []*gateway
}

// shop returns a file whose revisions are all at one server.
func shop(url string) string {
	file := "sticky: [header:X-User]\nfunctions:\n"
	for _, function := range []string{"checkout", "pricing", "tax"} {
		file += "  " + function + ":\n    revisions:\n"
		for _, tag := range []string{"v1", "v2", "v2-garbled", "v2-bad"} {
			file += fmt.Sprintf("      - {tag: %s, candidate: %t, endpoints: ['%s/%s/%[1]s']}\n", tag, tag != "v1", url, function)
		}
	}
	return file
}

// onEachStore runs a test with a state file, and on Kubernetes.
func onEachStore(t *testing.T, test func(*testing.T, *fleet)) {
	t.Run("file", func(t *testing.T) {
		t.Parallel()
		var admins []string
		for range 3 {
			admins = append(admins, spareAddress(t))
		}
		test(t, newFleet(t, func(i int) string {
			return "-state state.json -admin " + admins[i] + " -peer " + strings.Join(admins, " -peer ")
		}))
	})
	t.Run("kube", func(t *testing.T) {
		t.Parallel()
		ns := cluster.Namespace(t)
		kubeconfig := ns.Install()
		test(t, newFleet(t, func(int) string { return "-kube -kubeconfig " + kubeconfig }))
	})
}

var lastHost atomic.Int32

// spareAddress returns one that a gateway can bind. Where loopback has many hosts it is
// on one of its own, so that nothing else takes the port meanwhile.
func spareAddress(t *testing.T) string {
	l, err := net.Listen("tcp", fmt.Sprintf("127.0.0.%d:0", 2+lastHost.Add(1)%250))
	if err != nil {
		l, err = net.Listen("tcp", "127.0.0.1:0")
	}
	require.NoError(t, err)
	defer l.Close()
	return l.Addr().String()
}

func newFleet(t *testing.T, flags func(i int) string) *fleet {
	f := &fleet{t: t, client: &http.Client{Timeout: patience, Transport: &http.Transport{MaxIdleConnsPerHost: 64}}}
	t.Cleanup(f.client.CloseIdleConnections)
	server := httptest.NewServer(f)
	t.Cleanup(server.Close)
	sh := newShell(t).with(tokenVariable + "=" + token)
	sh.write("f.yml", shop(server.URL))
	f.start = func(i int) *gateway {
		g := sh.serve(flags(i) + " f.yml")
		eventually(t, "ok\n", func() string { return g.get(g.mesh + "/readyz") })
		f.mu.Lock()
		defer f.mu.Unlock()
		f.gateways = append(f.gateways, g)
		return g
	}
	for i := range 3 {
		f.start(i)
	}
	return f
}

func (f *fleet) all() []*gateway {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.gateways)
}

func (f *fleet) any() *gateway {
	all := f.all()
	return all[rand.N(len(all))]
}

// kill returns the index with which a gateway that has not been restarted was started.
func (f *fleet) kill(g *gateway) int {
	f.mu.Lock()
	defer f.mu.Unlock()
	i := slices.Index(f.gateways, g)
	f.gateways = slices.Delete(f.gateways, i, i+1)
	g.kill()
	return i
}

// ServeHTTP is every revision of the shop. It knows no more of fnmesh than to forward
// baggage. A bad revision fails once the shop is broken, and a garbled one makes checkout fail.
func (f *fleet) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	parts := strings.Split(r.URL.Path, "/")
	function, answer := parts[1], parts[2]
	if next := map[string]string{"checkout": "pricing", "pricing": "tax"}[function]; next != "" {
		answer += " " + f.hop(cmp.Or(f.route.Load(), f.any()).mesh, next, "Baggage", r.Header.Get("Baggage"))
	}
	if strings.HasSuffix(parts[2], "bad") && f.broken.Load() || function == "checkout" && strings.Contains(answer, "garbled") {
		w.WriteHeader(http.StatusInternalServerError)
	}
	io.WriteString(w, answer)
}

// hop returns a call's body, whatever its status, or "lost" if the gateway gave none.
func (f *fleet) hop(entrance, function, header, value string) string {
	req, _ := http.NewRequest(http.MethodGet, entrance+"/function/"+function, nil)
	req.Header.Set(header, value)
	resp, err := f.client.Do(req)
	if err != nil {
		return "lost"
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		return "lost"
	}
	return string(body)
}

func (f *fleet) call(g *gateway, function string, user int64) string {
	return f.hop(g.public, function, "X-User", fmt.Sprint(user))
}

// rollout returns how a function's stands at a gateway.
func (g *gateway) rollout(function string) (r control.RolloutStatus) {
	for _, fn := range g.status().Functions {
		if fn.Name == function && fn.Rollout != nil {
			r = *fn.Rollout
		}
	}
	return r
}

// begin starts a rollout, and waits until each gateway has it and all are pooled.
func (f *fleet) begin(function, line string) {
	f.any().ok("rollout start " + function + " " + line)
	for _, g := range f.all() {
		eventually(f.t, 2, func() int { return g.rollout(function).Peers })
	}
}

// traffic sends chains, each of a new user, while during runs and until there are
// enough. It counts them by their answers.
func (f *fleet) traffic(during func(await func(chains int64))) map[string]int {
	const most = 1_000_000
	var (
		callers sync.WaitGroup
		stop    atomic.Bool
		sent    atomic.Int64
		mu      sync.Mutex
	)
	answers := map[string]int{}
	defer callers.Wait()
	defer stop.Store(true)
	width, rest := 32, time.Duration(0)
	if *chains < 10_000 { // leave the machine to the other tests
		width, rest = 4, 10*time.Millisecond
	}
	for range width {
		callers.Go(func() {
			for !stop.Load() && sent.Load() < most {
				answer := f.call(f.any(), "checkout", sent.Add(1))
				mu.Lock()
				answers[answer]++
				mu.Unlock()
				time.Sleep(rest)
			}
		})
	}
	during(func(n int64) {
		want := sent.Load() + n
		require.Eventually(f.t, func() bool { return sent.Load() >= want }, patience+time.Duration(n)*50*time.Millisecond, 50*time.Millisecond)
		f.t.Log(sent.Load(), "chains so far")
	})
	return answers
}

func TestNoChainMixes(t *testing.T) {
	need.Time(t)
	t.Parallel()
	for name, test := range map[string]struct {
		tax, after string
		end        control.Phase
		kill       bool
	}{
		"promoted":      {"v2", "v2 v2 v2", control.Promoted, false},
		"failed":        {"v2-bad", "v1 v1 v1", control.Failed, false},
		"leader killed": {"v2", "v2 v2 v2", control.Promoted, true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			onEachStore(t, func(t *testing.T, f *fleet) {
				first, others := leader(f.all())
				answers := f.traffic(func(await func(int64)) {
					await(*chains / 10)
					others[0].ok("rollout start checkout v2 -with pricing=v2 -with tax=" + test.tax + " -steps 20,40,60,80 -interval 1s" + lenient)
					eventually(t, true, func() bool { return others[0].rollout("tax").Step > 0 })
					_, err := (&admin.Client{URL: others[0].admin, Token: token}).PauseRollout(t.Context(), "pricing", "")
					require.NoError(t, err)
					await(*chains * 7 / 10)
					if test.kill {
						f.kill(first)
					}
					f.broken.Store(true)
					others[1].run("rollout resume tax") // it is refused if the release has failed already
					for _, g := range others {
						eventually(t, test.end, func() control.Phase { return g.rollout("pricing").Phase })
					}
					await(*chains * 2 / 10)
				})

				t.Log(answers)
				assert.Positive(t, answers["v1 v1 v1"])
				assert.Positive(t, answers["v2 v2 "+test.tax])
				for answer := range answers {
					assert.False(t, strings.Contains(answer, "v1") && strings.Contains(answer, "v2"), "mixed: %s", answer)
					if !test.kill { // which cuts off the chains that are passing through
						assert.Contains(t, []string{"v1 v1 v1", "v2 v2 " + test.tax}, answer)
					}
				}
				for user := range int64(20) {
					assert.Equal(t, test.after, f.call(f.any(), "checkout", user))
				}
			})
		})
	}
}

func TestUsersArePooled(t *testing.T) {
	need.Time(t)
	t.Parallel()
	onEachStore(t, func(t *testing.T, f *fleet) {
		first, others := leader(f.all())
		f.begin("tax", "v2 -steps 50 -interval 1h"+lenient)
		for user, met := int64(0), 0; met < 60 && user < 1000; user++ {
			answer := f.call(others[0], "tax", user)
			require.Equal(t, answer, f.call(others[1], "tax", user))
			if answer == "v2" {
				met++
			}
		}
		pooled := func() (took time.Duration) {
			for _, g := range f.all() {
				took += eventually(t, control.Evidence{Users: 60, Tries: 120}, func() control.Evidence { return g.rollout("tax").OnCanary })
			}
			return took
		}
		t.Log("all three count 60 users after", pooled())

		f.start(f.kill(first))
		leader(f.all())
		t.Log("and with a new leader after", pooled())
	})
}

func TestChainConvictsAcrossGateways(t *testing.T) {
	need.Time(t)
	t.Parallel()
	onEachStore(t, func(t *testing.T, f *fleet) {
		first, others := leader(f.all())
		f.route.Store(others[1])
		f.begin("pricing", "v2-garbled -steps 50 -interval 20s -slowdown 1000")
		eventually(t, control.Failed, func() control.Phase {
			f.call(others[0], "checkout", users.Add(1))
			return first.rollout("pricing").Phase
		})
		t.Log(first.history()[0].Why)
		has(t, first.history()[0].Why, "chain", "status 500 at checkout")
	})
}

func TestPeerFlag(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	stranger := httptest.NewServer(http.NotFoundHandler())
	defer stranger.Close()
	sh.fails(2, "-peer needs the -state file", "serve f.yml -peer "+stranger.URL)
	sh.fails(2, "-peer needs -admin", "serve f.yml -state s -peer "+stranger.URL)
	sh.fails(2, "neither HOST:PORT nor", "serve f.yml -peer ftp://localhost")
	sh.fails(2, "takes no password", "serve f.yml -peer http://a:b@localhost")

	// A peer that is no gateway blocks no verdict, and a gateway with no peers leads regardless.
	g := sh.serveIMDB("-state state.json -peer " + stranger.URL)
	leader([]*gateway{g})
	assert.True(t, sh.serve("-state state.json fnmesh.yml").status().Leader)
	g.ok("rollout start imdb v2 -steps 50 -interval 1s" + lenient)
	driveUntil("start 0, promote 0", g)
	assert.Equal(t, 1, strings.Count(g.log.String(), "no admin API"))
}
