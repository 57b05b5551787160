//go:build unix

package main

import (
	"cmp"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fnmesh/fnmesh/internal/testkit/need"
	"github.com/fnmesh/fnmesh/routing/control"
)

var (
	deployCount = flag.Int("deploys", 10, "how many deploys TestUnattendedFleet makes, a fifth of them bad")
	deployGap   = flag.Duration("deploy-gap", 300*time.Millisecond, "the time between them")
	deploySeed  = flag.Uint64("deploy-seed", 1, "the seed of those deploys, and of the kills and freezes")
)

const (
	siteFunctions = 10
	callGap       = 4 * time.Millisecond
	sitePolicy    = "rollout: {auto: true, steps: [10, 50], interval: 1s, shadow: true, rehearse: true}\n"
)

// TestUnattendedFleet makes the same deploys at two sites, of which one has a policy, while
// their gateways are killed and frozen. Nobody does anything but rewrite the file.
func TestUnattendedFleet(t *testing.T) {
	need.Time(t)
	t.Parallel()
	deploys := planDeploys(*deployCount)
	var with, without *site
	settled := make(chan struct{})
	var comparison sync.WaitGroup
	comparison.Go(func() {
		t.Run("no policy", func(t *testing.T) {
			without = newSite(t, "")
			without.run(deploys, func() { <-settled })
		})
	})
	settle := sync.OnceFunc(func() { close(settled) })
	t.Run("policy", func(t *testing.T) {
		receiver := newInbox(t)
		with = newSite(t, sitePolicy+receiver.setting())
		with.run(deploys, func() {
			defer settle()
			with.awaitEndings(deploys)
		})
		with.checkEndings(deploys)
		with.checkNotified(receiver)
		assert.Zero(t, with.calls[blame(wrongAnswer)], "users met a wrong answer")
	})
	settle()
	comparison.Wait()
	if with != nil && without != nil {
		assert.Less(t, with.harmed(), without.harmed(), "calls that bad revisions failed")
	}
}

// A flaw is the way in which a revision is bad.
type flaw string

const (
	flawless    flaw = "none"
	wrongAnswer flaw = "wrong-answer"
	failsPosts  flaw = "fails-posts" // which no shadow sees
	failsAll    flaw = "fails-all"
	failsSome   flaw = "fails-some"
	hangs       flaw = "hangs"
	deadAddress flaw = "dead"
	diesMidBody flaw = "dies-mid-body"
)

var flaws = []flaw{wrongAnswer, failsPosts, failsAll, failsSome, hangs, deadAddress, diesMidBody}

const rightPrice = `{"item": "tea", "price": 250}`

// serveFlawed is every revision. The first part of its path is its flaw.
func serveFlawed(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	switch f := flaw(strings.Split(r.URL.Path, "/")[1]); {
	case f == failsAll, f == failsSome && rand.N(3) == 0, f == failsPosts && r.Method == http.MethodPost:
		w.WriteHeader(http.StatusInternalServerError)
	case f == hangs:
		<-r.Context().Done()
	case f == diesMidBody:
		io.WriteString(w, rightPrice[:10])
		_ = http.NewResponseController(w).Flush()
		panic(http.ErrAbortHandler)
	case f == wrongAnswer:
		io.WriteString(w, strings.Replace(rightPrice, "250", "25", 1))
	default:
		io.WriteString(w, rightPrice)
	}
}

// A plannedDeploy has a tag that no other has.
type plannedDeploy struct {
	function, tag string
	flaw          flaw
}

func siteFunction(i int) string { return fmt.Sprint("fn", i) }

// planDeploys goes round the functions, each time in a new order, so that some deploys
// come during a rollout. One in each five is bad.
func planDeploys(n int) []plannedDeploy {
	random := rand.New(rand.NewPCG(*deploySeed, 0))
	deploys := make([]plannedDeploy, n)
	var round []int
	for i := range deploys {
		if i%siteFunctions == 0 {
			round = random.Perm(siteFunctions)
		}
		deploys[i] = plannedDeploy{siteFunction(round[i%siteFunctions]), fmt.Sprintf("1.%d.0", i+1), flawless}
	}
	for i := range n / 5 {
		deploys[5*i+random.IntN(5)].flaw = flaws[i%len(flaws)]
	}
	return deploys
}

// A site is three gateways that share a file and a store, and their users.
type site struct {
	shell
	settings  string // the start of the file
	revisions string // the URL of their server
	dead      string // a URL at which nothing listens
	members   [3]member

	mu      sync.Mutex
	calls   map[string]int        // by how they went
	history map[int]control.Entry // all of it, whereas the store has only the end
}

// A member is a gateway, and those that replace it at its addresses.
type member struct {
	flags, public string
	gateway       *gateway
	changes       atomic.Int64 // odd while it is dead or frozen
}

func newSite(t *testing.T, policy string) *site {
	server := httptest.NewServer(http.HandlerFunc(serveFlawed))
	t.Cleanup(server.Close)
	s := &site{
		shell:     newShell(t).with(tokenVariable + "=" + token),
		settings:  "sticky: [header:X-User]\ntimeout: 2s\n" + policy,
		revisions: server.URL,
		dead:      "http://" + spareAddress(t),
		calls:     map[string]int{},
		history:   map[int]control.Entry{},
	}
	s.writeFile(nil)
	admins := []string{spareAddress(t), spareAddress(t), spareAddress(t)}
	for i := range s.members {
		m, public := &s.members[i], spareAddress(t)
		m.flags = fmt.Sprintf("f.yml -state state.json -listen %s -admin %s -peer %s", public, admins[i], strings.Join(admins, " -peer "))
		m.public, m.gateway = "http://"+public, s.serve(m.flags)
	}
	return s
}

func (s *site) writeFile(deploys []plannedDeploy) {
	file := s.settings + "functions:\n"
	for i := range siteFunctions {
		file += "  " + siteFunction(i) + ":\n    revisions:\n"
		for _, d := range slices.Concat([]plannedDeploy{{siteFunction(i), "1.0.0", flawless}}, deploys) {
			url := s.revisions
			if d.flaw == deadAddress {
				url = s.dead
			}
			if d.function == siteFunction(i) {
				file += fmt.Sprintf("      - {tag: %s, endpoints: ['%s/%s']}\n", d.tag, url, d.flaw)
			}
		}
	}
	s.write("f.yml", file)
}

// run makes the deploys while gateways fail. Users call until finish has returned too.
func (s *site) run(deploys []plannedDeploy, finish func()) {
	ctx, cancel := context.WithCancel(s.t.Context())
	var background sync.WaitGroup
	defer func() {
		cancel()
		background.Wait()
		s.logCalls()
	}()
	background.Go(func() { s.sendUsers(ctx, deploys) })
	background.Go(func() {
		for rest(ctx, 200*time.Millisecond) {
			s.readHistory()
		}
	})
	var deployed atomic.Bool
	background.Go(func() {
		defer deployed.Store(true)
		for i := 0; i < len(deploys) && rest(ctx, *deployGap); i++ {
			s.writeFile(deploys[:i+1])
		}
	})
	s.disrupt(deployed.Load)
	finish()
}

// disrupt kills or freezes one gateway after another, until done. However short the run,
// it kills a leader and then freezes one for long.
func (s *site) disrupt(done func() bool) {
	random := rand.New(rand.NewPCG(*deploySeed, 1))
	upTo := func(d time.Duration) time.Duration { return time.Duration(random.Int64N(int64(d))) }
	var kills, freezes int
	var takeovers []time.Duration
	for i := 0; i < 2 || !done(); i++ {
		time.Sleep(500*time.Millisecond + upTo(2*time.Second))
		const kill, longFreeze = 0, 1 // and any other is a short freeze
		kind, victim, first := random.IntN(3), &s.members[random.IntN(3)], s.leader()
		if i < 2 {
			kind, victim = i, first
		}
		victim.changes.Add(1)
		switch kind {
		case kill:
			kills++
			victim.gateway.kill()
			time.Sleep(upTo(2 * time.Second))
			victim.gateway = s.serve(victim.flags)
		case longFreeze:
			freezes++
			thaw := time.After(6*time.Second + upTo(3*time.Second))
			victim.signal(syscall.SIGSTOP)
			if victim == first {
				takeovers = append(takeovers, s.awaitTakeover(victim).Round(10*time.Millisecond))
			}
			<-thaw
			victim.signal(syscall.SIGCONT)
		default:
			freezes++
			victim.signal(syscall.SIGSTOP)
			time.Sleep(upTo(6 * time.Second))
			victim.signal(syscall.SIGCONT)
		}
		victim.changes.Add(1)
	}
	s.t.Logf("%d kills and %d freezes; a leader frozen for long was replaced after %v", kills, freezes, takeovers)
}

func (m *member) signal(signal os.Signal) {
	require.NoError(m.gateway.t, m.gateway.process.Signal(signal))
}

// elected reports whether it leads, and not merely stands in for a rollout.
func (m *member) elected() bool {
	status := m.gateway.status()
	return status.Leader && !strings.Contains(strings.Join(status.Warnings, " "), "stands in")
}

// leader waits until exactly one is elected.
func (s *site) leader() (first *member) {
	eventually(s.t, 1, func() (leaders int) {
		for i := range s.members {
			if m := &s.members[i]; m.elected() {
				first, leaders = m, leaders+1
			}
		}
		return leaders
	})
	return first
}

func (s *site) awaitTakeover(frozen *member) time.Duration {
	start := time.Now()
	for time.Since(start) < 15*time.Second {
		for i := range s.members {
			if m := &s.members[i]; m != frozen && m.elected() {
				return time.Since(start)
			}
		}
		time.Sleep(200 * time.Millisecond)
	}
	s.t.Error("no gateway took the lead from a frozen one in 15 s")
	return time.Since(start)
}

// How a call went, unless a bad revision is to blame.
const (
	callServed = "served"
	callLost   = "lost at a dead or frozen gateway"
)

func blame(f flaw) string { return "bad revision: " + string(f) }

// sendUsers calls at a steady rate, whatever the answers. Like a balancer with no health
// check, it goes on calling a gateway that is dead or frozen.
func (s *site) sendUsers(ctx context.Context, deploys []plannedDeploy) {
	flawOf := map[string]flaw{}
	for _, d := range deploys {
		flawOf[d.tag] = d.flaw
	}
	client := &http.Client{Timeout: 4 * time.Second, Transport: &http.Transport{MaxIdleConnsPerHost: 16}}
	defer client.CloseIdleConnections()
	var complain sync.Once
	var callers sync.WaitGroup
	defer callers.Wait()
	for user, tick := 0, time.Tick(callGap); ctx.Err() == nil; user++ {
		<-tick
		callers.Go(func() {
			m := &s.members[user%len(s.members)]
			before := m.changes.Load()
			tag, failure := askPrice(client, m.public, user)
			outcome := callServed
			switch f := cmp.Or(flawOf[tag], flawless); {
			case failure == "":
			case f != flawless:
				outcome = blame(f)
			case before%2 == 1 || m.changes.Load() != before:
				outcome = callLost
			default:
				outcome = "unexplained"
				complain.Do(func() { s.t.Errorf("a call to revision %q failed at a healthy gateway: %s", tag, failure) })
			}
			s.mu.Lock()
			defer s.mu.Unlock()
			s.calls[outcome]++
		})
	}
}

// askPrice makes a user's only call. It returns who answered, and what was wrong if anything.
func askPrice(client *http.Client, entrance string, user int) (tag, failure string) {
	method := http.MethodGet
	if user/siteFunctions%4 == 0 {
		method = http.MethodPost
	}
	req, _ := http.NewRequest(method, entrance+"/function/"+siteFunction(user%siteFunctions)+"/price", nil)
	req.Header.Set("X-User", fmt.Sprint(user))
	resp, err := client.Do(req)
	if err != nil {
		return "", err.Error()
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil || resp.StatusCode != http.StatusOK || string(body) != rightPrice {
		failure = fmt.Sprintf("%d %s (%v)", resp.StatusCode, body, err)
	}
	return resp.Header.Get("Fnmesh-Revision"), failure
}

// harmed counts the calls that bad revisions failed.
func (s *site) harmed() (n int) {
	for _, f := range flaws {
		n += s.calls[blame(f)]
	}
	return n
}

func (s *site) logCalls() {
	total := 0
	for _, outcome := range slices.Sorted(maps.Keys(s.calls)) {
		total += s.calls[outcome]
		s.t.Logf("%7d %s", s.calls[outcome], outcome)
	}
	s.t.Logf("of %d calls, bad revisions failed %d, and dead or frozen gateways %d", total, s.harmed(), s.calls[callLost])
}

// readHistory returns every entry that has been saved, oldest first.
func (s *site) readHistory() []control.Entry {
	s.mu.Lock()
	defer s.mu.Unlock()
	var saved struct{ History []control.Entry }
	if data, err := os.ReadFile(filepath.Join(s.dir, "state.json")); err == nil {
		assert.NoError(s.t, json.Unmarshal(data, &saved))
	}
	for _, e := range saved.History {
		if old, seen := s.history[e.ID]; seen && !old.Time.Equal(e.Time) {
			s.t.Errorf("change %d was %q, and is now %q", e.ID, old.What, e.What)
		}
		s.history[e.ID] = e
	}
	return slices.SortedFunc(maps.Values(s.history), func(a, b control.Entry) int { return a.ID - b.ID })
}

// endingTypes has the types of event that may tell of each action that ends a deploy.
var endingTypes = map[control.Action][]string{
	control.ActionPromote:  {"promoted"},
	control.ActionFail:     {"failed", "reverted"},
	control.ActionAbort:    {"aborted"},
	control.ActionUnjudged: {"unjudged"},
}

// endings returns each tag's last.
func (s *site) endings() map[string]control.Entry {
	endings := map[string]control.Entry{}
	for _, e := range s.readHistory() {
		if endingTypes[e.Action] != nil {
			endings[tagOf(e)] = e
		}
	}
	return endings
}

// awaitEndings waits until each deploy has ended, and no bad one has ended by serving.
func (s *site) awaitEndings(deploys []plannedDeploy) {
	assert.EventuallyWithT(s.t, func(c *assert.CollectT) {
		endings := s.endings()
		assert.Empty(c, slices.DeleteFunc(slices.Clone(deploys), func(d plannedDeploy) bool {
			e, ended := endings[d.tag]
			return ended && (d.flaw == flawless || e.Action != control.ActionPromote)
		}))
	}, patience, 200*time.Millisecond)
}

func (s *site) checkEndings(deploys []plannedDeploy) {
	endings, counts := s.endings(), map[string]int{}
	var withdrawn []string
	serving := map[string]string{}
	for i := range siteFunctions {
		serving[siteFunction(i)] = "1.0.0"
	}
	var good, promoted int
	for _, d := range deploys {
		e := endings[d.tag]
		fate := string(e.Action)
		if e.Action == control.ActionAbort && strings.HasPrefix(e.Why, "replaced by") {
			fate = "replaced"
		}
		counts[fmt.Sprintf("flaw %s: %s", d.flaw, fate)]++
		if d.flaw == flawless && fate != "replaced" {
			good++
		}
		if d.flaw == flawless && e.Action == control.ActionPromote {
			promoted, serving[d.function] = promoted+1, d.tag
			continue
		}
		if fate != "replaced" || strings.Contains(e.What, "withdrawn") {
			withdrawn = append(withdrawn, d.tag)
		}
		if fate != "replaced" {
			s.t.Logf("%s of %s, with flaw %s: %s: %s", d.tag, d.function, d.flaw, e.What, e.Why)
		}
	}
	for _, fate := range slices.Sorted(maps.Keys(counts)) {
		s.t.Logf("%7d %s", counts[fate], fate)
	}
	s.t.Logf("%d of the %d good deploys that were not replaced were promoted", promoted, good)
	assert.Positive(s.t, promoted)
	assert.GreaterOrEqual(s.t, 100*promoted, 95*good)

	for i := range s.members {
		assert.EventuallyWithT(s.t, func(c *assert.CollectT) {
			gotServing, gotWithdrawn := map[string]string{}, []string{}
			for _, fn := range s.members[i].gateway.status().Functions {
				for _, r := range fn.Revisions {
					if r.Withdrawn {
						gotWithdrawn = append(gotWithdrawn, r.Tag)
					}
					if r.Share == 1 {
						gotServing[fn.Name] = r.Tag
					}
				}
			}
			assert.Equal(c, serving, gotServing)
			assert.ElementsMatch(c, withdrawn, gotWithdrawn)
		}, patience, 200*time.Millisecond, "gateway %d", i)
	}
}

// checkNotified checks that each start and ending was notified, and nothing out of order.
func (s *site) checkNotified(receiver *inbox) {
	history := s.readHistory()
	require.Len(s.t, history, history[len(history)-1].ID, "the history has gaps")
	assert.EventuallyWithT(s.t, func(c *assert.CollectT) {
		told := map[int]string{}
		for _, event := range receiver.events() {
			told[event.Entry.ID] = event.Type
		}
		for _, e := range history {
			assert.True(c, e.Automatic(), "change %d was made by hand", e.ID)
			if e.Action == control.ActionStart {
				assert.Equal(c, "started", told[e.ID], "change %d: %s", e.ID, e.What)
			} else if types := endingTypes[e.Action]; types != nil {
				assert.Contains(c, types, told[e.ID], "change %d: %s", e.ID, e.What)
			}
		}
	}, patience, 200*time.Millisecond)

	events, last := receiver.events(), 0
	for _, event := range events {
		assert.Greater(s.t, event.Entry.ID, last, "out of order: %s", event.Text)
		last = event.Entry.ID
	}
	s.t.Logf("%d events in %d deliveries", len(events), receiver.deliveries())
}
