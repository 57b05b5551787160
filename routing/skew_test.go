package routing_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/fnmesh/fnmesh/routing"
	"github.com/fnmesh/fnmesh/routing/internal/account"
	"github.com/fnmesh/fnmesh/routing/internal/port"
)

// builds serves each revision's page, its own chunk, and in v1 a file that later ones hide.
// With spa, it answers any other path with the page.
func builds(t *testing.T, spa bool) (endpoint string, calls *atomic.Int64) {
	return counted(t, func(w http.ResponseWriter, r *http.Request) {
		tag := r.Header.Get("Fnmesh-Revision")
		switch {
		case r.URL.Path == chunk(tag), tag == "v1" && r.URL.Path == "/admin.js":
			w.Header().Set("Content-Type", "text/javascript")
		case spa || r.URL.Path == "/":
			w.Header().Set("Content-Type", "text/html")
			w.Header().Set("Cache-Control", "max-age=60")
		default:
			w.WriteHeader(http.StatusNotFound)
		}
		io.WriteString(w, tag)
	})
}

func serveBuilds(t *testing.T, endpoint, file string) *gateway {
	return start(t, fromYAML(t, "endpoint: "+endpoint+"\n"+file))
}

func chunk(tag string) string { return "/assets/page-Bx3_Q" + tag + "Z.js" }

const fiveBuilds = "revisions: [{tag: v1}, {tag: v2}, {tag: v3, withdrawn: true}, {tag: v4, labels: {fnmesh.deployment: dpl_4}}, {tag: v5}, {tag: v6, candidate: true}]"

func TestAMissingAssetComesFromAnotherRevision(t *testing.T) {
	for _, spa := range []bool{false, true} {
		endpoint, calls := builds(t, spa)
		g := serveBuilds(t, endpoint, "functions: {app: {"+fiveBuilds+"}}")
		for path, want := range map[string]string{chunk("v1"): "v1", chunk("v4"): "v4", chunk("v3"): "v5", chunk("v6"): "v5", "/admin.js": "v5"} {
			a := g.public.get("/function/app" + path)
			assert.Equal(t, []string{want, want}, []string{a.body, a.revision()}, path)
		}
		calls.Store(0)
		g.public.get("/function/app"+chunk("v1")).want(t, http.StatusOK)
		g.public.get("/function/app" + chunk("v3"))
		assert.EqualValues(t, 3, calls.Load(), "both searches are remembered")
		assert.Equal(t, "v5", g.public.get("/function/app-v5"+chunk("v1")).body, "that address is one revision's")
		assert.Equal(t, "v5", g.public.call(http.MethodPost, "/function/app"+chunk("v1"), "").body)
	}
}

func TestAtMostThreeRevisionsAreAsked(t *testing.T) {
	endpoint, calls := builds(t, false)
	g := serveBuilds(t, endpoint, "functions: {app: {revisions: [{tag: v1}, {tag: v2}, {tag: v3}, {tag: v4}, {tag: v5}]}}")
	g.public.get("/function/app"+chunk("v1")).want(t, http.StatusNotFound)
	assert.EqualValues(t, 4, calls.Load())
	for i := range 200 {
		g.public.get(fmt.Sprintf("/function/app/%08x.js", 0x7bc00000+i))
	}
	assert.Less(t, calls.Load(), int64(4+200+35), "a scanner soon gets no more searches")
}

func TestAClientMayNameItsDeploy(t *testing.T) {
	endpoint, _ := builds(t, false)
	g := serveBuilds(t, endpoint, "functions: {app: {"+fiveBuilds+"}}")
	for name, want := range map[string]string{"v1": "v1", "dpl_4": "v4", "v3": "v5", "v6": "v5", "stable": "v5", "*": "v5", "": "v5"} {
		g.public.get("/function/app", "X-Deployment-Id", name).want(t, http.StatusOK, "Fnmesh-Revision", want, "Vary", "X-Deployment-Id")
		g.public.get("/function/app-latest?a=b&dpl="+name).want(t, http.StatusOK, "Fnmesh-Revision", want)
	}
	g.public.get("/function/app-v2?dpl=v1").want(t, http.StatusOK, "Fnmesh-Revision", "v2", "Vary", "")
	g.mesh.get("/function/app?dpl=v1", "Baggage", "fnmesh.from=front,fnmesh.depth=1").want(t, http.StatusOK, "Fnmesh-Revision", "v5")
}

func TestOldClientsGetNoMoreThanThePublicMay(t *testing.T) {
	endpoint, _ := builds(t, false)
	for settings, reached := range map[string]string{
		"skew: false": "", "pins: false": "", "pins: [v2]": "v2", "skew: true": "v1 v2",
		"hosts_only: true, rules: [{match: {headers: {X-Staff: a}}, to: v1}]": "v2",
	} {
		g := serveBuilds(t, endpoint, "hosts: [{host: app.test, function: app}]\nfunctions: {app: {revisions: [{tag: v1}, {tag: v2}, {tag: v3}], "+settings+"}}")
		var named, fetched []string
		for _, tag := range []string{"v1", "v2"} {
			if g.public.get("/?dpl="+tag, "Host", "app.test").body == tag {
				named = append(named, tag)
			}
			if g.public.get(chunk(tag), "Host", "app.test").body == tag {
				fetched = append(fetched, tag)
			}
		}
		assert.Equal(t, []string{reached, reached}, []string{strings.Join(named, " "), strings.Join(fetched, " ")}, settings)
	}
}

func TestARuleThatPicksACallOutOutranksItsDeploy(t *testing.T) {
	table := tableOf(t, "functions: {app: {revisions: [{tag: 1.0.0}, {tag: 1.1.0}, {tag: 2.0.0}], rules: [{match: {path: /eu}, to: ^1}]}}")
	wantRoutes(t, table, routing.Target{}, map[string]string{
		"/function/app/eu?dpl=2.0.0": "app 1.1.0 /eu", "/function/app/eu?dpl=1.0.0": "app 1.0.0 /eu", "/function/app-v1/?dpl=2.0.0": "app 1.1.0 /",
	})
}

func TestAnAliasOfARangeBoundsANamedDeploy(t *testing.T) {
	table := tableOf(t, "functions: {app: {revisions: [{tag: 1.0.0}, {tag: 2.0.0}], aliases: {eu: ^1}, rules: [{match: {path: /eu}, to: eu}]}}")
	wantRoutes(t, table, routing.Target{}, map[string]string{"/function/app/eu?dpl=2.0.0": "app 1.0.0 /eu"})
}

func TestANamedDeployReachesNoOtherHostsRevision(t *testing.T) {
	endpoint, _ := builds(t, false)
	for _, tag := range []string{"v1", "staff", "3.0.0-beta.1"} {
		g := serveBuilds(t, endpoint, fmt.Sprintf("hosts: [{host: app.test, function: app}, {host: staff.test, function: app, ref: %s}]\nfunctions: {app: {hosts_only: true, revisions: [{tag: %[1]s}, {tag: 3.0.0}]}}", tag))
		assert.Equal(t, "3.0.0", g.public.get("/?dpl="+tag, "Host", "app.test").body)
	}
}

func TestHostsOnlyWithASplitKeepsOldAssets(t *testing.T) {
	endpoint, _ := builds(t, false)
	g := serveBuilds(t, endpoint, "hosts: [{host: app.test, function: app}]\nfunctions: {app: {hosts_only: true, revisions: [{tag: v1}, {tag: v2}, {tag: v3}], rules: [{to: {v2: 50, v3: 50}}]}}")
	assert.Equal(t, "v1", g.public.get(chunk("v1"), "Host", "app.test").body)
}

func TestADeploysNameMayHaveHyphensForDots(t *testing.T) {
	table := tableOf(t, "functions: {app: {revisions: [{tag: 1.4.0-rc1}, {tag: 1.4.0}, {tag: 2.0.0}]}}")
	wantRoutes(t, table, routing.Target{}, map[string]string{"/function/app/?dpl=1-4-0": "app 1.4.0 /", "/function/app/?dpl=1-4-0-rc1": "app 1.4.0-rc1 /"})
}

func TestWhatOnlyAnotherBuildOfNextKnowsIsNoEvidence(t *testing.T) {
	g := serveBuilds(t, serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/action" {
			w.Header().Set("X-Nextjs-Action-Not-Found", "1")
		}
		w.WriteHeader(http.StatusNotFound)
	}), "functions: {app: {revisions: [{tag: v1}, {tag: v2}]}}")
	moot := make(chan bool, 1)
	port.Of(g.Router).Listen(account.Listener{Heard: func(a *account.Account) {
		if !a.Call && !a.Pending {
			moot <- a.Moot
		}
	}})
	for path, want := range map[string]bool{"/action": true, "/_next/data/build-1/cart.json": true, "/cart": false} {
		g.public.get("/function/app" + path)
		assert.Equal(t, want, <-moot, path)
	}
}

// overHTTP3 is a request as quic-go gives it: with no length, and with no mark of net/http's server.
func overHTTP3(path string) *http.Request {
	r := httptest.NewRequest(http.MethodGet, path, io.MultiReader())
	r.Proto, r.ProtoMajor, r.ProtoMinor = "HTTP/3.0", 3, 0
	return r
}

func TestOverHTTP3AnOldAssetIsFoundAndABrokenBodyAborts(t *testing.T) {
	endpoint, _ := builds(t, false)
	w := httptest.NewRecorder()
	serveBuilds(t, endpoint, "functions: {app: {"+fiveBuilds+"}}").ServeHTTP(w, overHTTP3("/function/app"+chunk("v1")))
	assert.Equal(t, "v1", w.Body.String())

	g := serveBuilds(t, serve(t, func(w http.ResponseWriter, _ *http.Request) {
		io.WriteString(w, "half")
		_ = http.NewResponseController(w).Flush()
		panic(http.ErrAbortHandler)
	}), "functions: {app: {revisions: [{tag: v1}]}}")
	assert.PanicsWithValue(t, http.ErrAbortHandler, func() { g.ServeHTTP(httptest.NewRecorder(), overHTTP3("/function/app")) })
}
