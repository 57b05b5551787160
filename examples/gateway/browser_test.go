package main

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/fnmesh/fnmesh/internal/testkit/need"
)

// A browser is a headless Chromium, which tests share. It speaks the DevTools
// protocol over a pair of pipes, which takes no driver and no port.
type browser struct {
	to      *os.File
	stop    func()
	lastID  atomic.Int64
	answers sync.Map // from a command's ID to the channel that awaits its answer
	logs    sync.Map // from a session to the *buffer of its complaints
}

// A message has the fields of every answer and event that is used here.
type message struct {
	ID                int64
	Method, SessionID string
	Error             json.RawMessage
	Result            result
}

type result struct {
	BrowserContextID, TargetID, SessionID string
	Data                                  []byte
	Result                                struct{ Value string }
	ExceptionDetails                      json.RawMessage
}

var shared struct {
	sync.Mutex
	browser *browser
	users   int
}

// shareBrowser returns the browser, which runs for as long as any test has it.
func shareBrowser(t *testing.T) *browser {
	shared.Lock()
	defer shared.Unlock()
	if shared.users == 0 {
		shared.browser = startBrowser(t)
	}
	shared.users++
	t.Cleanup(func() {
		shared.Lock()
		defer shared.Unlock()
		if shared.users--; shared.users == 0 {
			shared.browser.stop()
		}
	})
	return shared.browser
}

func startBrowser(t *testing.T) *browser {
	if runtime.GOOS == "windows" {
		t.Skip("this test does not run on Windows")
	}
	path := need.Program(t, "chromium", "on Debian: apt-get install chromium")
	profile, err := os.MkdirTemp("", "chromium")
	require.NoError(t, err)
	cmd := exec.Command(path, "--headless", "--remote-debugging-pipe", "--user-data-dir="+profile, "--disable-gpu", "--disable-quic",
		"--no-first-run", "--disable-background-networking", "--disable-component-update", "--disable-sync", "--hide-scrollbars",
		"--disable-features=BackForwardCache,RenderDocument,ProactivelySwapBrowsingInstance,SpareRendererForSitePerProcess", // each starts processes
		"--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
	if os.Geteuid() == 0 {
		cmd.Args = append(cmd.Args, "--no-sandbox")
	}
	in, to, err := os.Pipe()
	require.NoError(t, err)
	from, out, err := os.Pipe()
	require.NoError(t, err)
	cmd.ExtraFiles = []*os.File{in, out}
	require.NoError(t, cmd.Start())
	in.Close()
	out.Close()
	b := &browser{to: to}
	b.stop = func() {
		to.Close() // which asks it to exit
		defer time.AfterFunc(10*time.Second, func() { _ = cmd.Process.Kill() }).Stop()
		_ = cmd.Wait()
		from.Close()
		os.RemoveAll(profile) // not t.TempDir, which fails if a straggler still writes
	}
	go b.listen(bufio.NewReader(from))
	return b
}

func (b *browser) listen(from *bufio.Reader) {
	for {
		text, err := from.ReadString(0)
		if err != nil {
			return
		}
		var m message
		_ = json.Unmarshal([]byte(strings.TrimSuffix(text, "\x00")), &m) // other commands give these names other types
		if answer, ok := b.answers.LoadAndDelete(m.ID); ok {
			answer.(chan message) <- m
		} else if m.Method == "Log.entryAdded" && !strings.Contains(text, `"level":"verbose"`) || m.Method == "Runtime.exceptionThrown" {
			fmt.Fprintln(b.log(m.SessionID), text)
		}
	}
}

func (b *browser) log(session string) *buffer {
	log, _ := b.logs.LoadOrStore(session, new(buffer))
	return log.(*buffer)
}

// A tab is one test's window.
type tab struct {
	*browser
	t       *testing.T
	session string
	width   int
	// complaints are the page's exceptions, failed loads and breaches of policy.
	complaints []string
}

func openBrowser(t *testing.T) *tab {
	need.Time(t)
	p := &tab{browser: shareBrowser(t), t: t}
	target := p.do("Target.createTarget", `{"url": "about:blank", "newWindow": true}`).TargetID
	p.session = p.do("Target.attachToTarget", `{"flatten": true, "targetId": %q}`, target).SessionID
	t.Cleanup(func() {
		p.session = ""
		p.do("Target.closeTarget", `{"targetId": %q}`, target)
	})
	p.do("Log.enable", "{}")
	p.do("Runtime.enable", "{}")
	p.do("Emulation.setFocusEmulationEnabled", `{"enabled": true}`)
	return p
}

func (p *tab) do(method, params string, args ...any) result {
	p.t.Helper()
	id, answer := p.lastID.Add(1), make(chan message, 1)
	p.answers.Store(id, answer)
	params = fmt.Sprintf(params, args...)
	_, err := fmt.Fprintf(p.to, `{"id": %d, "sessionId": %q, "method": %q, "params": %s}`+"\x00", id, p.session, method, params)
	require.NoError(p.t, err)
	select {
	case m := <-answer:
		require.Empty(p.t, string(m.Error)+string(m.Result.ExceptionDetails), "%s %s", method, params)
		p.complaints = slices.Collect(strings.Lines(p.log(p.session).String()))
		return m.Result
	case <-time.After(patience):
		require.FailNow(p.t, "the browser did not answer", method)
		return result{}
	}
}

func (p *tab) open(url string) { p.do("Page.navigate", `{"url": %q}`, url) }

func (p *tab) resize(width, height int) {
	p.width = width
	p.do("Emulation.setDeviceMetricsOverride", `{"width": %d, "height": %d, "deviceScaleFactor": 1, "mobile": false}`, width, height)
}

// eval returns the value of a JavaScript expression, as text. In it, $ is the first
// match of a selector and $$ all of them.
func (p *tab) eval(expression string) string {
	p.t.Helper()
	quoted, err := json.Marshal("(async ($, $$) => String(" + expression + "))(s => document.querySelector(s), s => [...document.querySelectorAll(s)])")
	require.NoError(p.t, err)
	return p.do("Runtime.evaluate", `{"awaitPromise": true, "expression": %s}`, quoted).Result.Value
}

// text returns what the matches of the selectors show, or else the page, with single
// spaces between words.
func (p *tab) text(selectors ...string) string {
	p.t.Helper()
	selector := cmp.Or(strings.Join(selectors, ","), "body")
	return oneLine(p.eval(fmt.Sprintf(`$$(%q).map(e => e.innerText ?? e.textContent).join(" ")`, selector)))
}

// press presses and releases the key Tab or Enter.
func (p *tab) press(key string) {
	const event = `{"type": %q, "key": %q, "windowsVirtualKeyCode": %d, "text": %q}`
	code := map[string]int{"Tab": '\t', "Enter": '\r'}[key]
	p.do("Input.dispatchKeyEvent", event, "keyDown", key, code, string(rune(code)))
	p.do("Input.dispatchKeyEvent", event, "keyUp", key, code, "")
}

// enter types into the field that has the focus, and presses Enter.
func (p *tab) enter(text string) {
	p.do("Input.insertText", `{"text": %q}`, text)
	p.press("Enter")
}

// mouse sends "mousePressed" or "mouseReleased" at the middle of an element.
func (p *tab) mouse(event, selector string) {
	at := p.eval(fmt.Sprintf("(r => `\"x\": ${r.x + r.width/2}, \"y\": ${r.y + r.height/2}`)($(%q).getBoundingClientRect())", selector))
	p.do("Input.dispatchMouseEvent", `{"type": %q, %s, "button": "left", "clickCount": 1}`, event, at)
}
