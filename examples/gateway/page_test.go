package main

import (
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fnmesh/fnmesh/internal/testkit/need"
)

const desktop, phone = 1280, 390

// TestPage plays every scene at both widths. They take turns in one tab for each,
// since a tab costs more than a scene.
func TestPage(t *testing.T) {
	need.Time(t)
	t.Parallel()
	scenes := map[string]func(*testing.T, *tab){
		"a failure at a glance":        failureAtAGlance,
		"every kind of trouble":        everyKindOfTrouble,
		"one of 300 fails":             oneOf300Fails,
		"a first minute":               firstMinute,
		"a mistake 300 times":          mistake300Times,
		"a platform and a follower":    platformAndFollower,
		"updates disturb nothing":      updatesDisturbNothing,
		"the token":                    tokenForm,
		"no gateway":                   noGateway,
		"a change during a refresh":    changeDuringRefresh,
		"the filter by keyboard":       filterByKeyboard,
		"text stays text":              textStaysText,
		"a page of another origin":     foreignPage,
		"what holds after a rollout":   afterRollouts,
		"a release":                    releaseAsOne,
		"a shadow and a contest":       shadowAndContest,
		"a rollout beside its trouble": cinema,
		"a failed rollout":             failedRolloutStaysOnTop,
		"confirmed and watched":        confirmedAndWatched,
		"a shadow has no timetable":    shadowHasNoTimetable,
		"several canaries":             severalCanaries,
		"a deploy waits unannounced":   waitingDeployAndDeadReceiver,
		"a revision drains":            drainingRevision,
		"figures follow an outage":     figuresFollowAnOutage,
		"a frozen gateway":             frozenGateway,
		"back and scrolling":           backAndScrolling,
	}
	for _, width := range []int{desktop, phone} {
		t.Run(fmt.Sprint(width), func(t *testing.T) {
			t.Parallel()
			window := openBrowser(t)
			for _, name := range slices.Sorted(maps.Keys(scenes)) {
				t.Run(name, func(t *testing.T) {
					p := &tab{browser: window.browser, t: t, session: window.session}
					p.logs.Delete(p.session)
					p.resize(width, 800)
					scenes[name](t, p)
					assert.Equal(t, fmt.Sprint(width), p.eval("document.documentElement.scrollWidth"), "the page's width")
					assert.NotRegexp(t, "exceptionThrown|Content Security Policy", strings.Join(p.complaints, ""))
					p.picture()
				})
			}
		})
	}
}

// visit opens a gateway's page, and waits for its first status. Calls are best made
// after that, since they count for only a minute.
func (p *tab) visit(url string) {
	p.t.Helper()
	p.open(url)
	p.showsIn("footer", "configuration loaded")
}

// shows waits for the page to show a text.
func (p *tab) shows(text string) {
	p.t.Helper()
	p.showsIn("body", text)
}

// showsIn waits for the matches of a selector to show these texts. It has the page
// refresh as it does for a reader who returns, which is sooner than its timer.
func (p *tab) showsIn(selector string, parts ...string) {
	p.t.Helper()
	for wait, start := 50*time.Millisecond, time.Now(); ; wait = min(2*wait, time.Second) {
		text, all := p.text(selector), true
		for _, part := range parts {
			all = all && strings.Contains(text, part)
		}
		if all {
			return
		}
		require.Less(p.t, time.Since(start), patience, "%s shows\n%s\nand not all of %q", selector, text, parts)
		p.eval(`document.dispatchEvent(new Event("visibilitychange"))`)
		time.Sleep(wait)
	}
}

// inView reports whether the whole of an element can be seen with no scrolling.
func (p *tab) inView(selector string) bool {
	return p.eval(fmt.Sprintf(`(r => r.width > 0 && r.left >= 0 && r.top >= 0 && r.right <= innerWidth && r.bottom <= innerHeight)($(%q).getBoundingClientRect())`, selector)) == "true"
}

func updatesDisturbNothing(t *testing.T, p *tab) {
	g := serveMany(t, 60)
	p.open(g.admin)
	p.showsIn("main", "f049", "Show 10 more")
	p.eval(`(window.card = $$(".function")[48], window.button = $(".more"), button.focus(), card.scrollIntoView(),
		getSelection().selectAllChildren(card.querySelector("h3")), window.y = card.getBoundingClientRect().top)`)

	g.knockOut("f001")
	if p.width == desktop { // by the page's own timer
		eventually(t, "✕1 failing", func() string { return p.text("#counts") })
	}
	p.showsIn("#counts", "1 failing")
	assert.True(t, p.inView("#counts"))
	assert.Equal(t, "f048,true,true", p.eval(`[getSelection(), document.activeElement === button, Math.abs(card.getBoundingClientRect().top - y) < 2]`))

	g.knockOut("f048") // so the selected card itself moves
	p.showsIn("#counts", "2 failing")
	assert.Equal(t, "f048", p.eval(`getSelection()`))

	p.eval(`$(".more").scrollIntoView()`)
	p.mouse("mousePressed", ".more")
	g.knockOut("f002")
	p.showsIn("#counts", "3 failing")
	p.mouse("mouseReleased", ".more")
	p.showsIn("main", "f059", "Show fewer")
}

func tokenForm(t *testing.T, p *tab) {
	sh := newShell(t).with(tokenVariable + "=sésame")
	g := sh.serveIMDB("")
	p.open(g.admin)
	p.shows("needs its admin token")
	assert.NotContains(t, p.text(), "refused")
	p.enter("“sésame”")
	p.showsIn("body", "needs its admin token", "That token was refused")
	p.open(g.admin + "?again")
	p.showsIn("body", "needs its admin token", "That token was refused")
	assert.NotContains(t, p.text(), "imdb")
	p.enter("sésame")
	p.showsIn("main", "imdb")
}

// proxyAdmin stands before the admin server. It answers a request itself with the
// status that intercept returns, unless that is 0.
func (g *gateway) proxyAdmin(intercept func(*http.Request) int) *httptest.Server {
	to, err := url.Parse(g.admin)
	require.NoError(g.t, err)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if code := intercept(r); code != 0 {
			http.Error(w, "<html>the proxy's own page", code)
			return
		}
		httputil.NewSingleHostReverseProxy(to).ServeHTTP(w, r)
	}))
	g.t.Cleanup(proxy.Close)
	return proxy
}

func noGateway(t *testing.T, p *tab) {
	g := newShell(t).serveIMDB("")
	var status atomic.Int64
	proxy := g.proxyAdmin(func(*http.Request) int { return int(status.Load()) })
	p.visit(proxy.URL)
	for code, words := range map[int64]string{502: "a proxy answered 502", 200: "is not the gateway's", 401: "not signed in"} {
		status.Store(0)
		g.call("imdb", 0)
		p.showsIn("#counts", "Nothing failing")
		status.Store(code)
		p.showsIn("header", words)
	}
	proxy.Close()
	p.showsIn("header", "The gateway cannot be reached. What follows is ", " s old")
	assert.Equal(t, "✕No status", p.text("#counts"))
	has(t, p.text("main"), "imdb")
}

// The history must explain whatever the status shows.
func changeDuringRefresh(t *testing.T, p *tab) {
	g := newShell(t).serveIMDB("")
	var statuses atomic.Int64
	changed, change := context.WithCancel(t.Context())
	defer change()
	proxy := g.proxyAdmin(func(r *http.Request) int {
		if r.URL.Path == "/api/status" {
			if statuses.Add(1) > 1 { // so the page keeps what its first refresh brought
				return http.StatusBadGateway
			}
			<-changed.Done()
		}
		return 0
	})
	p.open(proxy.URL)
	eventually(t, true, func() bool { return statuses.Load() > 0 })
	g.ok("withdraw imdb v2")
	change()
	p.showsIn(".function", "withdrawn")
	has(t, p.text(".history"), "v2 withdrawn")
}

func filterByKeyboard(t *testing.T, p *tab) {
	g := serveMany(t, 12)
	g.knockOut("f002")
	p.open(g.admin)
	p.showsIn("#counts", "1 failing")
	p.press("Tab")
	p.press("Tab")
	p.enter("F01")
	assert.Equal(t, "f010 f011", p.text("h3"))

	p.open(p.eval("location.href") + "&again")
	p.showsIn("main", "shows 2 of 12 functions. It hides 1 failing function")
	assert.Equal(t, "F01", p.eval(`$("#filter").value`))
	p.press("Tab")
	p.press("Tab")
	p.enter("x")
	has(t, p.text("main"), "No function matches “x”")
	p.press("Tab")
	p.press("Enter")
	assert.Equal(t, "12,", p.eval(`[$$("h3").length, location.search]`))
}

func textStaysText(t *testing.T, p *tab) {
	const markup = "<marquee>hi</marquee>"
	sh := newShell(t)
	sh.write("f.yml", functions(t)+"functions: {constructor: {revisions: [{tag: name}, {tag: v1}, {tag: v2}, {tag: v3}, {tag: v4}, {tag: v5}, {tag: v6}]}}")
	g := sh.serve("f.yml")
	g.ok("weight constructor v6 -why", markup+strings.Repeat("w", 300), "-by", "Zoë "+markup)
	p.open(g.admin)
	p.showsIn(".history", "by hand: Zoë "+markup, "weights: v6 "+markup, g.history()[0].Time.UTC().Format("2006-01-02 15:04:05 UTC"))
	has(t, g.ok("history"), "Zoë "+markup)

	assert.NotContains(t, p.text(".function"), "name")
	p.eval(`$(".function .more").click()`)
	has(t, p.text(".function"), "name 0% – ")

	sh.write("f.yml", "functions: {'"+markup+"': {revisions: [{tag: v1}]}}")
	p.showsIn(".notice", "A reload was refused", markup)
	assert.Equal(t, "null", p.eval(`$("marquee")`))
}

func foreignPage(t *testing.T, p *tab) {
	g := newShell(t).serveIMDB("")
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { io.WriteString(w, "another site") }))
	defer other.Close()
	withdraw := `await fetch("` + g.admin + `/api/functions/imdb/revisions/v2/withdraw", {method: "POST", mode: "no-cors"})`

	p.open(other.URL)
	p.shows("another site")
	p.eval(withdraw)
	assert.Empty(t, g.history())

	p.open(g.admin) // from which the same request works
	p.shows("imdb")
	p.eval(withdraw)
	assert.Len(t, g.history(), 1)
}
