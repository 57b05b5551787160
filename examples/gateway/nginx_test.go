//go:build unix

package main

import (
	"bufio"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fnmesh/fnmesh/internal/testkit/need"
)

// nginxRecipe returns the manual's block in a language.
func nginxRecipe(t *testing.T, language string) string {
	block := regexp.MustCompile("(?s)## Behind nginx\n.*?```" + language + "\n(.*?)```").FindStringSubmatch(readFile(t, "../../docs/embedding.md"))
	require.NotNil(t, block)
	return block[1]
}

// startNginx serves a location on loopback, where acme's password is "secret", and returns its URL.
func startNginx(t *testing.T, location string) string {
	program, _ := exec.LookPath("nginx")
	program = need.Program(t, cmp.Or(program, "/usr/sbin/nginx"), "on Debian: apt-get install nginx") // which only root has on PATH
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	require.NoError(t, err)
	defer listener.Close()
	socket, err := listener.File()
	require.NoError(t, err)
	defer socket.Close()

	dir, err := os.MkdirTemp("", "nginx") // another user cannot enter t.TempDir
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, os.RemoveAll(dir)) })
	files := shell{t: t, dir: dir}
	users := files.write("htpasswd", "acme:{PLAIN}secret\n")
	config := files.write("nginx.conf", fmt.Sprintf(`daemon off; pid nginx.pid; events {}
http {
    access_log off;
    gzip on; gzip_types *; # as on many sites, and a buffered stream then waits
    client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp; uwsgi_temp_path temp; scgi_temp_path temp;
    server { listen %s; %s }
}`, listener.Addr(), location))

	cmd, log := exec.Command(program, "-p", dir+string(filepath.Separator), "-e", "stderr", "-c", config), new(buffer)
	cmd.Env, cmd.ExtraFiles, cmd.Stderr = []string{"NGINX=3;"}, []*os.File{socket}, log // it inherits the socket, so no port is lost to a race
	if os.Geteuid() == 0 {
		const nobody = 65534
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
		for _, path := range []string{dir, users, config} {
			require.NoError(t, os.Chown(path, nobody, nobody))
		}
	}
	require.NoError(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Signal(syscall.SIGTERM) // it may have ended already
		_ = cmd.Wait()
		if t.Failed() {
			t.Logf("nginx's log (%v):\n%s", cmd.ProcessState, log)
		}
	})
	return "http://" + listener.Addr().String()
}

// A sight is what a function saw of a request.
type sight struct {
	URI    string
	Header http.Header
}

// orders redirects as FastAPI does, holds a stream open, echoes a line after an upgrade, and
// otherwise tells what it saw.
func orders(w http.ResponseWriter, r *http.Request) {
	switch r.URL.Path {
	case "/items":
		http.Redirect(w, r, "http://"+r.Host+"/items/", http.StatusTemporaryRedirect)
	case "/events":
		w.Header().Set("Content-Type", "text/event-stream")
		io.WriteString(w, "data: first\n\n")
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	case "/socket":
		if r.Header.Get("Upgrade") != "websocket" {
			w.WriteHeader(http.StatusUpgradeRequired)
		} else if conn, rw, err := http.NewResponseController(w).Hijack(); err == nil {
			defer conn.Close()
			io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
			line, _ := rw.ReadString('\n')
			io.WriteString(conn, line)
		}
	default:
		_ = json.NewEncoder(w).Encode(sight{r.RequestURI, r.Header})
	}
}

func basic(credentials string) string {
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(credentials))
}

func TestTheNginxRecipe(t *testing.T) {
	t.Parallel()
	function := httptest.NewServer(http.HandlerFunc(orders))
	t.Cleanup(function.Close)
	s := newShell(t)
	s.write("recipe.yml", nginxRecipe(t, "yaml"))
	s.write("functions.yml", "endpoint: "+function.URL+`
hosts: [{host: staff.example.com, function: staff}]
functions:
  orders: {revisions: [{tag: v1}]}
  staff: {revisions: [{tag: v1}], rules: [{respond: {status: 200, body: for staff}}]}`)
	g := s.serve("recipe.yml functions.yml")
	location := nginxRecipe(t, "nginx")
	require.Contains(t, location, "http://127.0.0.1:8080")
	site := startNginx(t, strings.ReplaceAll(location, "http://127.0.0.1:8080", g.public))
	api, acme := site+"/api/orders", "Authorization: "+basic("acme:secret")

	open := func(t *testing.T, path string, header http.Header) *http.Response {
		ctx, cancel := context.WithTimeout(t.Context(), patience/4)
		t.Cleanup(cancel)
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, api+path, nil)
		require.NoError(t, err)
		req.Header = header
		req.SetBasicAuth("acme", "secret")
		resp, err := g.client.Transport.RoundTrip(req)
		require.NoError(t, err)
		context.AfterFunc(ctx, func() { resp.Body.Close() })
		return resp
	}

	t.Run("the function learns its public address", func(t *testing.T) {
		saw := decode[sight](t, g.get(api+"/a%2Fb?q=%26", acme))
		assert.Equal(t, "/a%2Fb?q=%26", saw.URI)
		assert.Equal(t, api, saw.Header.Get("X-Forwarded-Proto")+"://"+saw.Header.Get("X-Forwarded-Host")+saw.Header.Get("X-Forwarded-Prefix"))
		to, err := open(t, "/items", http.Header{}).Location()
		require.NoError(t, err)
		assert.Equal(t, api+"/items/", to.String())
	})
	t.Run("the tenant is a verified user", func(t *testing.T) {
		saw := decode[sight](t, g.get(api+"/", acme))
		assert.Regexp(t, `fnmesh\.\S*tenant=acme`, saw.Header.Get("Baggage"))
		assert.NotContains(t, saw.Header, "Authorization")
		assert.Regexp(t, "^401", g.get(api+"/", "Authorization: "+basic("acme:guess")))
	})
	t.Run("a client forges nothing", func(t *testing.T) {
		headers := []string{acme, "Connection: X-Tenant", "Forwarded: for=forged", "Baggage: fnmesh.from=forged"}
		for _, name := range []string{"Tenant", "Real-Ip", "Forwarded-For", "Forwarded-Host", "Forwarded-Proto", "Forwarded-Prefix"} {
			headers = append(headers, "X-"+name+": forged")
		}
		saw := g.get(api+"/", headers...)
		assert.Contains(t, saw, "tenant=acme")
		assert.NotContains(t, saw, "forged")
	})
	t.Run("a client reaches no other function", func(t *testing.T) {
		require.Equal(t, "for staff", g.get(g.public+"/api/orders/", "Host: staff.example.com"))
		assert.NotEqual(t, "for staff", g.get(api+"/", acme, "Host: staff.example.com"))
		for _, up := range []string{"../../", "..%2F..%2F", "%2e%2e/%2e%2e/"} { // nginx resolves these before it matches
			assert.Regexp(t, "^400", g.get(site+"/function/staff/"+up+"api/orders/", acme))
		}
	})
	t.Run("a stream is not held back", func(t *testing.T) {
		line, err := bufio.NewReader(open(t, "/events", http.Header{}).Body).ReadString('\n')
		require.NoError(t, err)
		assert.Equal(t, "data: first\n", line)
	})
	t.Run("a WebSocket passes", func(t *testing.T) {
		resp := open(t, "/socket", http.Header{"Connection": {"Upgrade"}, "Upgrade": {"websocket"}})
		require.Equal(t, http.StatusSwitchingProtocols, resp.StatusCode)
		io.WriteString(resp.Body.(io.Writer), "hello\n")
		line, err := bufio.NewReader(resp.Body).ReadString('\n')
		require.NoError(t, err)
		assert.Equal(t, "hello\n", line)
	})
}
