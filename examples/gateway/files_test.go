package main

import (
	"fmt"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/fnmesh/fnmesh/internal/testkit/samples"
	"github.com/fnmesh/fnmesh/routing/admin"
)

func TestUsage(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	sh.fails(2, "usage: gateway COMMAND", "")
	sh.fails(2, `no command "deplyo"`, "deplyo")
	sh.fails(2, "not defined: -x", "check -x a.yml")
	sh.fails(2, "too few arguments", "check")
	sh.fails(2, "an argument is empty", "check", "")
	has(t, sh.ok("help"), "serve", "rollback")
}

// TestManual holds the manual to the program's own help.
func TestManual(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	manual := readFile(t, "../../docs/operating.md") + readFile(t, "../../docs/rollouts.md")
	for _, cmd := range commands() {
		has(t, manual, "`"+cmd.name)
		for _, flag := range regexp.MustCompile(`(?m)^  (-\S+)`).FindAllStringSubmatch(sh.ok("help "+cmd.name), -1) {
			if !regexp.MustCompile("[` ]" + flag[1] + "[` ]").MatchString(manual) {
				t.Errorf("the manual lacks %s %s", cmd.name, flag[1])
			}
		}
	}
}

func TestCheck(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	sh.write("good.yml", functions(t)+imdb)
	stdout, stderr, exit := sh.run("check good.yml")
	assert.Equal(t, "0 ok: 1 function, 3 revisions, 0 rules\n", fmt.Sprint(exit, " ", stdout, stderr))

	sh.write("bad.yml", "functions:\n  a:\n    revisons: []\n    timeout: 2\n")
	_, stderr, exit = sh.run("check bad.yml")
	assert.Equal(t, 1, exit)
	has(t, stderr, "bad.yml:3:", `"revisions"`, "bad.yml:4:")
	sh.fails(1, "absent.yml", "check absent.yml")
	sh.fails(1, "good.yml", "check -max-bytes 10 good.yml")

	sh.write("odd.yml", `functions:
  api:
    revisions: [{tag: v1}, {tag: v2}]
    rules:
      - to: v1
      - {match: {from: shop}, to: v2}
  api-v2:
    revisions: [{tag: v1}]
`)
	_, stderr, exit = sh.run("check odd.yml")
	assert.Equal(t, 0, exit)
	has(t, stderr, "odd.yml:6: warning:", "hidden by rule 1", "/function/api-v2 is the function", "serve would refuse")

	sh.write("rules.yml", "functions: {api: {rules: [{to: v2}]}}")
	sh.fails(1, "rules.yml:1", "check rules.yml")
	sh.ok("check -discovered rules.yml")
}

const explained = `sticky: [header:X-User]
hosts: [{host: films.example, function: imdb, ref: v2}]
functions:
  imdb:
    revisions: [{tag: v1}, {tag: v2}]
    aliases: {beta: v2}
    rules:
      - {match: {from: picker, cookies: {movie: bmovie}}, to: v2}
      - match: {method: POST}
        fault: {abort: {percent: 30, status: 400}}
        retry: {retries: 3, per_try_timeout: 2s, whole_response: true, min_backoff: 5ms, on: [503], only_listed: true}
      - to: {v1: 100, v2: 0}
  split:
    revisions: [{tag: v1}, {tag: v2}]
    rules: [{to: {v1: 75, v2: 25}}]
`

func TestExplain(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	sh.write("f.yml", explained)
	for line, want := range map[string]string{
		"/function/imdb":                                        "v1",
		"/function/imdb-v2/x?y=1":                               "v2",
		"https://films.example/x":                               "v2",
		"-H Host:films.example /":                               "v2",
		"-H Cookie:movie=bmovie /function/imdb":                 "v1",
		"-H Cookie:movie=bmovie -from picker http://imdb/films": "v2",
		"-mesh -lane beta imdb/films":                           "v2",
	} {
		answer := decode[map[string]any](t, sh.ok("explain -json "+line+" f.yml"))
		if answer["function"] != "imdb" || answer["revision"] != want {
			t.Errorf("explain %s: %v, want %s", line, answer, want)
		}
	}
	has(t, sh.ok("explain /function/imdb/x f.yml -X POST"), "revision v1", "the rule at f.yml:12", "path /x",
		`"abort_percent": 30`, `"retries": 3, "per_try_timeout": "2s", "whole_response": true, "min_backoff": "5ms"`, `"only_listed": true`, "f.yml:8 no", "f.yml:9 yes")
	has(t, sh.ok("explain /function/split f.yml"), "v1 75%, v2 25%", "at random")
	has(t, sh.ok("explain -key ann /function/split f.yml"), "by the sticky key")

	stdout, stderr, exit := sh.run("explain -json /function/imdb-v9 f.yml")
	assert.Equal(t, 1, exit)
	assert.Equal(t, 404, decode[admin.Answer](t, stdout).Error.Status)
	has(t, stderr, "would answer 404")
	sh.fails(1, "need -mesh or -from", "explain http://imdb/ f.yml")
	sh.fails(2, "the URL comes first", "explain f.yml f.yml")
	sh.fails(2, "Name: value", "explain -H cookie /function/imdb f.yml")
	sh.fails(1, "not a URL", "explain ftp://imdb f.yml")
}

func TestExplainAgreesWithCalls(t *testing.T) {
	t.Parallel()
	g := newShell(t).serveIMDB("")
	g.ok("weight imdb v1=1 v2=1")
	seen := map[string]bool{}
	for user := range 8 {
		answer := decode[admin.Answer](t, g.ok("explain -json /function/imdb -H", fmt.Sprint("X-User: ", user)))
		assert.Equal(t, g.call("imdb", user), answer.Revision)
		seen[answer.Revision] = true
	}
	assert.Equal(t, 2, len(seen))
}

func TestConvert(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	sh.write("stack.yml", "provider: {name: openfaas}\nfunctions:\n  imdb: {image: 'acme/imdb:1.0'}\n")
	sh.write("more.yml", "functions: {imdb: {aliases: {beta: '1.10'}}}")
	native := sh.ok("convert -tag 1.10 stack.yml more.yml")
	sh.write("native.yml", native)
	has(t, sh.ok("explain /function/imdb-beta native.yml"), "revision 1.10", "image acme/imdb:1.10")
	assert.Equal(t, native, sh.ok("convert native.yml"))

	stdout, _, exit := sh.run("convert stack.yml more.yml") // beta now names nothing
	assert.Equal(t, "1", fmt.Sprint(exit, stdout))
}

func TestConvertSamples(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	sh.write("native.yml", sh.ok("convert", samples.Path(t, "derek", "stack-aliases.yml")))
	has(t, sh.ok("explain /function/derek native.yml"), "revision ef5ja")
	has(t, sh.ok("explain /function/derek-stable native.yml"), "revision 0.6.0")
}
