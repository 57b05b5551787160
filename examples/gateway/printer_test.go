package main

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"

	"github.com/fnmesh/fnmesh/internal/testkit/need"
	"github.com/fnmesh/fnmesh/routing/admin"
	"github.com/fnmesh/fnmesh/routing/control"
)

// odd clears the screen, sets a title, overwrites its line, reverses text, hides some,
// and starts a line of its own.
const odd = "é\x1b[2J\u009d0;x\a\r\x7f\u202e\u2028\U000e0041\t\nforged"

func isText(t *testing.T, output string) {
	t.Helper()
	assert.Contains(t, output, "forged")
	assert.NotRegexp(t, `(?m)^\s*forged`, output)
	assert.True(t, utf8.ValidString(output))
	assert.False(t, strings.ContainsFunc(output, func(r rune) bool { return r != '\n' && !strconv.IsGraphic(r) }), "%q", output)
}

func TestWhyAndByStayText(t *testing.T) {
	need.Time(t)
	t.Parallel()
	for _, format := range []string{"text", "json"} {
		g := newShell(t).serveIMDB("-log-format " + format)
		g.ok("rollout start imdb v2")
		isText(t, g.ok("rollout abort imdb -json", "-why", odd, "-by", odd))
		for _, command := range []string{"history", "history -json", "status", "status -json"} {
			isText(t, g.ok(command))
		}
		has(t, g.ok("history"), `é\x1b[2J\u009d0;x\a\r\x7f\u202e\u2028\U000e0041\t\nforged`)
		assert.Equal(t, odd, decode[[]control.Entry](t, g.ok("history -json"))[0].Why)
		g.kill()
		isText(t, g.log.String())
	}
}

func TestFilesStayText(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	value := strings.TrimSuffix(odd, "\nforged")
	sh.write("f.yml", functions(t)+imdb+"    rules: [{respond: {status: 200, body: "+strconv.QuoteToASCII(odd)+"}}]\n"+
		"  other: {revisions: [{tag: v1, labels: {a: \"\\u202eforged\", b: "+strconv.QuoteToASCII(value)+"}}]}\n")
	isText(t, sh.ok("explain /function/imdb f.yml"))
	isText(t, sh.ok("explain /function/imdb f.yml -json"))
	converted := sh.ok("convert f.yml")
	isText(t, converted)
	sh.write("again.yml", converted)
	assert.Equal(t, converted, sh.ok("convert again.yml"))
	assert.Contains(t, converted, `"\u202eforged"`)

	sh.write(odd+".yml", "functions: {a: {b: 1, c: 2}}")
	_, stderr, _ := sh.run("check", odd+".yml")
	isText(t, stderr)
	assert.Equal(t, 2, strings.Count(stderr, "\n"), "a line for each error")
	_, stderr, _ = sh.run("check", "-"+odd+"\xff")
	isText(t, stderr)
}

func TestAnswersOfServersStayText(t *testing.T) {
	t.Parallel()
	var status admin.Status
	status.Digest, status.Warnings, status.Troubles = odd, []string{odd}, []admin.Trouble{{What: odd}}
	status.StoreError = odd
	status.Functions = []control.FunctionStatus{{Name: odd, Revisions: []control.RevisionStatus{{Tag: odd}}}}
	answers := map[string]any{
		"/api/status":                 status,
		"/api/explain":                admin.Answer{Function: odd, Image: odd},
		"/api/prune":                  map[string]any{"revisions": []any{map[string]string{"tag": odd}}, "error": odd},
		"/api/functions/imdb/promote": control.Entry{What: odd},
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answer, ok := answers[r.URL.Path]
		if !ok {
			w.WriteHeader(http.StatusConflict)
			answer = map[string]string{"detail": odd}
		}
		assert.NoError(t, json.NewEncoder(w).Encode(answer))
	}))
	defer server.Close()
	sh := newShell(t).with(adminVariable + "=" + server.URL)
	for _, command := range []string{"status", "explain /function/imdb", "prune -keep 1", "promote imdb v2", "rollback"} {
		stdout, stderr, _ := sh.run(command)
		isText(t, stdout+stderr)
	}
}
