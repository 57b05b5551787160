package main

import (
	"context"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fnmesh/fnmesh/internal/testkit/need"
	"github.com/fnmesh/fnmesh/routing/control"
)

// An inbox is a receiver of CloudEvents.
type inbox struct {
	url string

	mu    sync.Mutex
	first []control.Event
	posts int
}

func newInbox(t *testing.T) *inbox {
	in := new(inbox)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var event struct{ Data control.Event }
		if json.NewDecoder(r.Body).Decode(&event) != nil { // its sender may have been killed
			w.WriteHeader(http.StatusBadRequest)
			return
		}
		in.mu.Lock()
		defer in.mu.Unlock()
		in.posts++
		if !slices.ContainsFunc(in.first, func(e control.Event) bool { return e.ID == event.Data.ID }) {
			in.first = append(in.first, event.Data)
		}
	}))
	t.Cleanup(server.Close)
	in.url = server.URL
	return in
}

// setting returns the line of a file that names it.
func (in *inbox) setting() string { return "notify: [{url: '" + in.url + "'}]\n" }

// events returns each one once, in the order of their first deliveries.
func (in *inbox) events() []control.Event {
	in.mu.Lock()
	defer in.mu.Unlock()
	return slices.Clone(in.first)
}

func (in *inbox) deliveries() int {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.posts
}

// tagOf returns that of the revision which an entry is about.
func tagOf(e control.Entry) string {
	if e.Revision == "" && e.Rollout != nil {
		return e.Rollout.Canary
	}
	return e.Revision
}

// news returns each event on a function as "TYPE TAG".
func (in *inbox) news(function string) (news []string) {
	for _, e := range in.events() {
		if e.Entry.Function == function && e.Type != "held" { // which depends on the machine's speed
			news = append(news, e.Type+" "+tagOf(e.Entry))
		}
	}
	return news
}

// releases is like functions, but it is v3 that fails. A tag that ends in "bad" is no
// release, so it would take over no calls.
func releases(t *testing.T) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		tag := strings.Split(r.URL.Path, "/")[1]
		if tag == "v3" {
			w.WriteHeader(http.StatusInternalServerError)
		}
		io.WriteString(w, tag)
	}))
	t.Cleanup(server.Close)
	return "sticky: [header:X-User]\nendpoint: " + server.URL + "/{tag}\n"
}

// quickPolicy is like lenient.
const quickPolicy = "rollout: {auto: true, steps: [50], interval: 200ms, tolerance: 20, slowdown: 1000, risk: 0.01}\n"

// awaitDeploy runs "rollout wait" while new users call imdb. It counts their answers.
func (g *gateway) awaitDeploy(tag string, more ...string) (output string, exit int, answers map[string]int) {
	answers = map[string]int{}
	ctx, cancel := context.WithCancel(g.t.Context())
	var callers sync.WaitGroup
	defer callers.Wait()
	defer cancel()
	callers.Go(func() {
		for rest(ctx, 5*time.Millisecond) {
			answers[g.call("imdb", int(users.Add(1)))]++
		}
	})
	stdout, stderr, exit := g.run("rollout wait imdb "+tag, more...)
	return stdout + stderr, exit, answers
}

// rest reports whether the time passed before ctx ended.
func rest(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// serveAuto starts a gateway with a policy, at which imdb has these revisions. It returns a
// function that replaces them.
func serveAuto(t *testing.T, revisions string) (g *gateway, deploy func(revisions string)) {
	sh, head := newShell(t), releases(t)+quickPolicy
	deploy = func(revisions string) { sh.write("f.yml", head+"functions: {imdb: {revisions: ["+revisions+"]}}") }
	deploy(revisions)
	return sh.serve("f.yml"), deploy
}

func TestWaitForADeploy(t *testing.T) {
	need.Time(t)
	t.Parallel()
	for name, test := range map[string]struct {
		revisions, tag string
		exit           int
		says, serves   string
	}{
		"promoted":         {"{tag: v2}, {tag: v4}", "v4", 0, "v4 promoted", "v4"},
		"failed":           {"{tag: v2}, {tag: v3}", "v3", 1, "v3 of imdb was not promoted", "v2"},
		"unjudged":         {"{tag: v4}", "v4", 0, "v4 serves, unjudged", "v4"},
		"needs no rollout": {"{tag: v2}, {tag: v1}", "v1", 0, "with no rollout", "v2"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g, deploy := serveAuto(t, "{tag: v2}")
			deploy(test.revisions)
			output, exit, _ := g.awaitDeploy(test.tag)
			assert.Equal(t, test.exit, exit, output)
			has(t, output, test.says)
			assert.Equal(t, map[string]int{test.serves: 20}, g.tally("imdb", 20))
		})
	}
}

func TestWaitPrintsOnlyJSON(t *testing.T) {
	t.Parallel()
	g, deploy := serveAuto(t, "{tag: v1}")
	deploy("{tag: v2}")
	entry := decode[control.Entry](t, g.ok("rollout wait imdb v2 -json"))
	assert.Equal(t, control.ActionUnjudged, entry.Action)
	assert.Equal(t, "v2", entry.Revision)
}

func TestWaitArguments(t *testing.T) {
	t.Parallel()
	g, _ := serveAuto(t, "{tag: v1}")
	for _, args := range []string{"imdb", "imdb v1 v2", "imdb v1 -steps 50", "imdb v1 -wait"} {
		g.fails(2, "wait takes a function and a tag", "rollout wait "+args)
	}
	g.fails(2, "usage", "rollout wait")
	g.fails(2, "an argument is empty", "rollout wait imdb", "") // as from a variable that CI did not set
}

func TestExport(t *testing.T) {
	t.Parallel()
	const secret, key = "c2VjcmV0LXNlY3JldC1zZWNyZXQtc2VjcmV0LXNlY3JldA==", "key-of-the-api"
	receiver := newInbox(t).url
	sh := newShell(t).with("HOOK="+receiver+"/from-a-variable", "API_KEY="+key)
	sh.write("f.yml", functions(t)+quickPolicy+`notify:
  - {url: "${HOOK}", format: slack}
  - {url: '`+receiver+`/in-the-file', secret: '`+secret+`'}
functions:
  imdb:
    revisions: [{tag: v1}, {tag: v2, candidate: true}, {tag: v3, candidate: true}]
    aliases: {next: v1}
    rules: [{request_headers: {set: {X-Key: "${API_KEY}"}}}]
  shop: {revisions: [{tag: v1}, {tag: v2}, {tag: v3}]}
  tax: {revisions: [{tag: v1}, {tag: v2}]}
`)
	g := sh.serve("f.yml")
	for _, change := range []string{"promote imdb v2", "alias imdb next v3", "weight shop v1=70 v2=30", "withdraw tax v2", "fault tax -delay 1ms -delay-percent 1"} {
		g.ok(change)
	}

	file, warnings, exit := g.run("export")
	require.Zero(t, exit, warnings)
	for _, hidden := range []string{receiver, "from-a-variable", "in-the-file", secret, key} {
		assert.NotContains(t, file+warnings, hidden)
	}
	has(t, file, "${HOOK}", "${API_KEY}", "${NOTIFY_URL_2}", "${NOTIFY_SECRET_2}", "auto: true")
	has(t, warnings, "warning: ", "fault", "set $NOTIFY_URL_2", "set $NOTIFY_SECRET_2")
	assert.Equal(t, file, decode[string](t, g.ok("export -json")))

	sh.write("exported.yml", file)
	sh.fails(1, "NOTIFY_URL_2", "check exported.yml")
	fresh := sh.with("NOTIFY_URL_2="+receiver, "NOTIFY_SECRET_2="+secret).serve("exported.yml")
	for address, want := range map[string]string{"imdb": "v2", "imdb-next": "v3", "tax": "v1"} {
		assert.Equal(t, want, fresh.call(address, 0), address)
	}
	assert.Len(t, fresh.tally("shop", 50), 2)
	for user := range 50 {
		for _, address := range []string{"imdb", "imdb-next", "shop", "tax", "tax-v2"} {
			require.Equal(t, g.call(address, user), fresh.call(address, user), "%s for user %d", address, user)
		}
	}
	assert.Empty(t, fresh.history())
}

func TestRollbackOfAFunction(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	sh.write("f.yml", functions(t)+imdb+"  shop: {revisions: [{tag: v1}, {tag: v2}]}\n  tax: {revisions: [{tag: v1}]}\n")
	g := sh.serve("f.yml")
	for _, change := range []string{"alias imdb next v2", "promote imdb v2", "weight shop v1"} {
		g.ok(change)
	}
	serving := func() []string { return []string{g.call("imdb", 0), g.call("imdb-next", 0), g.call("shop", 0)} }

	has(t, g.ok("rollback imdb"), "change 4: imdb: ")
	assert.Equal(t, []string{"v1", "v2", "v1"}, serving(), "only its newest change is undone")
	g.ok("rollback shop")
	assert.Equal(t, []string{"v1", "v2", "v2"}, serving())
	g.ok("rollback imdb")
	assert.Equal(t, []string{"v2", "v2", "v2"}, serving(), "a second one redoes it")

	g.fails(1, `no change to a function "tax"`, "rollback tax")
	g.fails(1, `no change to a function "imbd"`, "rollback imbd")
	assert.Len(t, g.history(), 6)
}

func TestFlagsOverrideThePolicy(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	sh.write("f.yml", functions(t)+"rollout: {steps: [40], interval: 1h, shadow: true}\n"+imdb)
	g := sh.serve("f.yml")

	g.ok("rollout start imdb v2")
	assert.True(t, g.rollout("imdb").Plan.Shadow)
	assert.Zero(t, g.rollout("imdb").Percent)
	g.ok("rollout abort imdb")

	g.ok("rollout start imdb v2 -shadow=false")
	r := g.rollout("imdb")
	assert.False(t, r.Plan.Shadow)
	assert.Equal(t, time.Hour, r.Plan.Interval, "the rest of the policy holds")
	assert.InDelta(t, 40, r.Percent, 0)
	assert.Positive(t, g.tally("imdb", 50)["v2"])
}

func TestOnlyACandidate(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	sh.write("f.yml", functions(t)+"functions: {imdb: {revisions: [{tag: v1, candidate: true}]}, shop: {revisions: [{tag: v1}, {tag: v2, candidate: true}]}}")
	_, warnings, exit := sh.run("check f.yml")
	assert.Zero(t, exit)
	has(t, warnings, "warning: ", "imdb", "candidate", "503")
	assert.NotContains(t, warnings, "shop")

	g := sh.serve("f.yml")
	has(t, g.call("imdb", 0), "503 ")
	for _, port := range []string{g.mesh, g.admin} {
		status, body := g.send(http.MethodGet, port+"/readyz", "")
		assert.Equal(t, http.StatusOK, status, "the other functions still serve")
		has(t, body, "get 503 (1)", "only candidates")
		assert.NotContains(t, body, "imdb", "anybody may ask")
	}
	has(t, g.ok("status"), "candidate", "503")

	g.ok("promote imdb v1")
	assert.Equal(t, "ok\n", g.get(g.mesh+"/readyz"))
}

func TestClusterDeploysAreJudged(t *testing.T) {
	t.Parallel()
	ns, receiver, sh := cluster.Namespace(t), newInbox(t), newShell(t)
	kubeconfig := ns.Install()
	apply := func(name, tag string) {
		ns.Deploy(name, "registry.example/imdb:"+tag, map[string]string{"fnmesh.function": "imdb"})
		ns.Scale(name, 1, 1)
	}
	apply("imdb-a", "v1")
	sh.write("f.yml", releases(t)+quickPolicy+receiver.setting())
	gateways := []*gateway{sh.serve("-kube f.yml -kubeconfig", kubeconfig), sh.serve("-kube f.yml -kubeconfig", kubeconfig)}
	allServe("v1", gateways)
	first, others := leader(gateways)

	apply("imdb-b", "v2")
	output, exit, answers := others[0].awaitDeploy("v2")
	require.Zero(t, exit, output)
	has(t, output, "v2 promoted")
	assert.ElementsMatch(t, []string{"v1", "v2"}, slices.Collect(maps.Keys(answers)))
	allServe("v2", gateways)

	apply("imdb-c", "v3")
	output, exit, _ = others[0].awaitDeploy("v3")
	require.Equal(t, 1, exit, output)
	has(t, output, "was not promoted", "withdrawn", "status 500")
	for _, g := range gateways {
		eventually(t, map[string]int{"v2": 20}, func() map[string]int { return g.tally("imdb", 20) })
	}

	apply("imdb-b", "v4") // in place, so that v2 is gone
	output, exit, _ = first.awaitDeploy("v4")
	require.Zero(t, exit, output)
	has(t, output, "v4 serves, unjudged")
	allServe("v4", gateways)

	eventually(t, []string{"started v2", "promoted v2", "started v3", "failed v3", "unjudged v4"}, func() []string { return receiver.news("imdb") })
	for _, g := range gateways {
		assert.NotContains(t, g.log.String(), "forbidden")
	}
}
