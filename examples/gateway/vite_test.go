package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fnmesh/fnmesh/internal/testkit/need"
	"github.com/fnmesh/fnmesh/routing/control"
)

func TestTabsOfAViteAppOutlastItsReleases(t *testing.T) {
	t.Parallel()
	s := serveShop(t)
	var tabs []shopTab
	wantAll := func(view string) {
		t.Helper()
		for _, p := range tabs {
			require.Equal(t, view+" of "+p.release, p.show(view))
		}
	}

	// A tab fetches a chunk only once, so each stage has a view of its own.
	for _, r := range []struct{ baseline, canary, view string }{{"v1", "v2", "search"}, {"v2", "v3", "product"}, {"v3", "v4", "cart"}} {
		tabs = append(tabs, s.openOn(r.baseline))
		s.release(r.canary, buildShop(t, r.canary))
		tabs = append(tabs, s.openOn(r.canary)) // the rollout cannot end before its canary has had users
		wantAll(r.view)
		end, failures := s.browseUntilVerdict(r.view)
		require.Equal(t, control.Promoted, end.Phase, end.Verdict)
		assert.Empty(t, failures)
	}
	for _, view := range []string{"search", "product", "cart", "account"} {
		wantAll(view)
	}

	broken := buildShop(t, "v5")
	chunks, err := filepath.Glob(filepath.Join(broken, "assets", "cart-*.js"))
	require.NoError(t, err)
	require.Len(t, chunks, 1)
	require.NoError(t, os.Remove(chunks[0]))
	s.release("v5", broken)
	end, failures := s.browseUntilVerdict("cart")
	require.Equal(t, control.Failed, end.Phase, end.Verdict)
	require.Len(t, failures, 1, "only the users of v5 suffer")
	require.NotEmpty(t, failures["v5"])
	assert.Contains(t, failures["v5"][0], filepath.Base(chunks[0]))
	assert.True(t, s.status().Functions[0].Revisions[4].Withdrawn)

	wantAll("help")
	for _, p := range tabs {
		assert.Empty(t, p.complaints, "a tab of %s", p.release)
	}
}

// buildShop builds a release of testdata/shop, and returns its folder.
func buildShop(t *testing.T, tag string) string {
	t.Helper()
	vite := need.Program(t, "vite", "npm install --global vite")
	dir := t.TempDir() // since Vite locks its project, and writes in it
	require.NoError(t, os.CopyFS(dir, os.DirFS("testdata/shop")))
	cmd := exec.CommandContext(t.Context(), vite, "build", dir)
	cmd.Env = append(os.Environ(), "VITE_RELEASE="+tag)
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", output)
	return filepath.Join(dir, "dist")
}

// A viteApp is a gateway that rolls out each release of the app by itself.
type viteApp struct {
	*gateway
	file     string
	passerBy *tab
	users    int
}

// A busy machine must not fail a good release, by its slowness or by chance.
const shopFile = `sticky: [header:X-User]
rollout: {auto: true, steps: [50], interval: 300ms, slowdown: 1000, risk: 0.01}
hosts: [{host: 127.0.0.1, function: shop}]
functions:
  shop:
    revisions:
`

// serveShop starts one at which v1 serves.
func serveShop(t *testing.T) *viteApp {
	s, sh := &viteApp{file: shopFile}, newShell(t)
	s.add(sh, "v1", buildShop(t, "v1"))
	s.gateway, s.passerBy = sh.serve("-state state.json fnmesh.yml"), openBrowser(t)
	return s
}

// add gives a build a server of its own, and a line in the file.
func (s *viteApp) add(sh shell, tag, dir string) {
	files := http.FileServer(http.Dir(dir))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store") // or one tab would fetch a chunk for all
		files.ServeHTTP(w, r)
	}))
	sh.t.Cleanup(server.Close)
	s.file += fmt.Sprintf("      - {tag: %s, endpoints: [%q]}\n", tag, server.URL)
	sh.write("fnmesh.yml", s.file)
}

// release deploys a build, and waits for its rollout to start.
func (s *viteApp) release(tag, dir string) {
	s.t.Helper()
	s.add(s.shell, tag, dir)
	eventually(s.t, true, func() bool {
		r := s.status().Functions[0].Rollout
		return r != nil && r.Canary == tag && r.Stage == ""
	})
}

// A shopTab has loaded one release of the app.
type shopTab struct {
	*tab
	release string
}

// enterAsNewUser loads the app in a tab.
func (s *viteApp) enterAsNewUser(p *tab) shopTab {
	s.t.Helper()
	s.users++
	query := fmt.Sprint("?user=", s.users) // which tells this page from the one before
	p.do("Network.enable", "{}")
	p.do("Network.setExtraHTTPHeaders", `{"headers": {"X-User": "%d"}}`, s.users)
	p.open(s.public + "/" + query)
	for start := time.Now(); ; time.Sleep(5 * time.Millisecond) {
		if p.eval("[location.search, document.readyState]") == query+",complete" {
			return shopTab{p, p.text("h1")}
		}
		require.Less(s.t, time.Since(start), patience, "the page did not load")
	}
}

// openOn opens a tab for the next user who gets this release.
func (s *viteApp) openOn(release string) shopTab {
	s.t.Helper()
	window := openBrowser(s.t)
	for range 50 {
		if p := s.enterAsNewUser(window); p.release == release {
			return p
		}
	}
	require.FailNow(s.t, "no user gets "+release)
	return shopTab{}
}

// show returns the text of a view, or why its chunk did not load, or "" if the app did not start.
func (p shopTab) show(view string) string {
	p.t.Helper()
	p.eval(fmt.Sprintf("await window.show?.(%q)", view))
	return p.text("main")
}

// browseUntilVerdict has new users look at a view until the rollout ends. It also returns,
// by their release, what those saw who did not get it.
func (s *viteApp) browseUntilVerdict(view string) (end *control.RolloutStatus, failures map[string][]string) {
	s.t.Helper()
	failures = map[string][]string{}
	for start := time.Now(); ; {
		r := s.status().Functions[0].Rollout
		if r.Phase != control.Running {
			return r, failures
		}
		require.Less(s.t, time.Since(start), patience, r.Verdict)
		p := s.enterAsNewUser(s.passerBy)
		if text := p.show(view); text != view+" of "+p.release {
			failures[p.release] = append(failures[p.release], text)
		}
	}
}
