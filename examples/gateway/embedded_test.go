package main

import (
	"net"
	"net/http"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fnmesh/fnmesh/internal/testkit/need"
	"github.com/fnmesh/fnmesh/internal/testkit/race"
)

// serveEmbedded builds the example as somebody else's module, which can import
// nothing internal, and starts it.
func serveEmbedded(t *testing.T) *gateway {
	sh := newShell(t)
	root, err := filepath.Abs("../..")
	require.NoError(t, err)
	workspace := regexp.MustCompile(`(?m)(\t|=> )\.(.*)$`).ReplaceAllString(readFile(t, "../../go.work"), `$1"`+filepath.ToSlash(root)+`$2"`)
	sh.write("go.work", workspace+"\nuse .\n")
	sh.write("go.work.sum", readFile(t, "../../go.work.sum"))
	sh.write("go.mod", "module example.com/ops\n\ngo 1.25.0\n")
	sh.write("main.go", readFile(t, "embedded/main.go"))
	build := exec.CommandContext(t.Context(), "go", "build", "-C", sh.dir, "-o", "ops.exe")
	build.Env, build.Stderr = append(race.Environ(), "GOWORK="+filepath.Join(sh.dir, "go.work")), t.Output()
	require.NoError(t, build.Run())

	free, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	address := free.Addr().String()
	require.NoError(t, free.Close())
	server := exec.CommandContext(t.Context(), filepath.Join(sh.dir, "ops.exe"), address, sh.write("f.yml", functions(t)+imdb))
	server.Stderr = t.Output()
	require.NoError(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() })

	g := &gateway{public: "http://" + address, admin: "http://" + address + "/ops", client: &http.Client{Timeout: patience}}
	g.shell = sh.with(adminVariable + "=" + g.admin)
	return g
}

func TestEmbeddedUnderAPrefix(t *testing.T) {
	need.Time(t)
	t.Parallel()
	b := openBrowser(t)
	code := regexp.MustCompile(`(?m)^\s*[^\s/]`).FindAllString(readFile(t, "embedded/main.go"), -1)
	assert.LessOrEqual(t, len(code), 30, "lines of code, imports included")

	g := serveEmbedded(t)
	eventually(t, "v1", g.serves("imdb"))
	g.ok("weight imdb v2 -why embedded")
	assert.Equal(t, "v2", g.call("imdb", 0))
	assert.Contains(t, g.get(g.admin+"/metrics"), `fnmesh_calls_total{function="imdb",outcome="succeeded",revision="v2",status="2xx"} 1`)
	assert.Contains(t, g.get(g.admin+"/api/status", "Host: example.com"), "403 ")

	b.open(g.admin)
	b.shows("weights: v2 embedded")
	assert.Contains(t, b.text(), "v2 candidate 100% 50%")
	assert.Equal(t, "1360px", b.eval(`getComputedStyle(document.body).maxWidth`), "the style sheet is loaded")
	assert.Empty(t, strings.Join(b.complaints, "\n"))
}
