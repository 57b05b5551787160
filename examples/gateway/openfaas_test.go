package main

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/fnmesh/fnmesh/internal/testkit/faastest"
	"github.com/fnmesh/fnmesh/internal/testkit/need"
	"github.com/fnmesh/fnmesh/routing/admin"
)

// startOpenFaaS returns a shell with its credentials, and a stack.yml for it.
func startOpenFaaS(t *testing.T) (shell, *faastest.Gateway) {
	faas := faastest.Start()
	t.Cleanup(faas.Close)
	sh := newShell(t).with("OPENFAAS_USER="+faastest.User, "OPENFAAS_PASSWORD="+faastest.Password)
	sh.write("stack.yml", "provider: {name: openfaas, gateway: '"+faas.URL+"'}\nfunctions:\n  derek: {image: 'derek:1.0.0'}\n")
	return sh, faas
}

func deployed(faas *faastest.Gateway) string {
	var tags []string
	for _, f := range faas.Functions() {
		tags = append(tags, strings.TrimPrefix(f.Image, "derek:"))
	}
	slices.Sort(tags)
	return strings.Join(tags, " ")
}

func TestDeployAndRemove(t *testing.T) {
	t.Parallel()
	sh, faas := startOpenFaaS(t)
	sh.with("OPENFAAS_PASSWORD=wrong").fails(1, "401", "deploy stack.yml")
	has(t, sh.ok("deploy stack.yml"), "deployed derek 1.0.0")
	g := sh.serve("-openfaas " + faas.URL)
	eventually(t, "derek:1.0.0 /x", g.serves("derek/x"))

	sh.ok("deploy -tag 1.1.0 stack.yml")
	sh.ok("deploy -tag 2.0.0 -candidate stack.yml")
	eventually(t, "derek:2.0.0 /x", g.serves("derek-2.0.0/x"))
	assert.Equal(t, "derek:1.1.0 /x", g.call("derek/x", 0))
	assert.Equal(t, "derek:1.0.0 /x", g.call("derek-1.0.0/x", 0))

	sh.fails(2, "say where OpenFaaS is", "remove derek 1.1.0")
	sh.fails(1, "2.0.0, 1.1.0, 1.0.0", "remove derek -openfaas "+faas.URL)
	has(t, sh.with("OPENFAAS_URL="+faas.URL).ok("remove derek 1.1.0"), "removed derek 1.1.0")
	eventually(t, "derek:1.0.0 /x", g.serves("derek/x"))
	assert.Equal(t, "1.0.0 2.0.0", deployed(faas))
}

func TestOneRevisionIsTriggered(t *testing.T) {
	need.Time(t)
	t.Parallel()
	sh, faas := startOpenFaaS(t)
	sh = sh.with("OPENFAAS_URL=" + faas.URL)
	sh.write("stack.yml", "provider: {name: openfaas}\nfunctions:\n  derek: {image: 'derek:v1', annotations: {topic: cron-function, schedule: '@daily'}}\n")
	triggered := func() (images []string) {
		for _, f := range faas.Functions() {
			if f.Annotations["topic"] != "" || f.Annotations["schedule"] != "" {
				images = append(images, f.Image)
			}
		}
		assert.LessOrEqual(t, len(images), 1)
		return images
	}
	sh.ok("deploy stack.yml")
	_, stderr, _ := sh.run("deploy -tag v2 stack.yml")
	has(t, stderr, "topic and schedule are off until")
	sh.ok("deploy -tag v3 -candidate stack.yml")
	assert.Equal(t, []string{"derek:v1"}, triggered())

	g := sh.serve("-openfaas " + faas.URL)
	eventually(t, []string{"derek:v2"}, triggered)
	for _, step := range [][2]string{{"promote derek v3", "v3"}, {"rollback", "v2"}, {"withdraw derek v2", "v1"}, {"restore derek v2", "v2"}, {"remove derek v2", "v1"}} {
		g.ok(step[0])
		eventually(t, []string{"derek:" + step[1]}, triggered)
	}
}

func TestUnreadyUntilListed(t *testing.T) {
	t.Parallel()
	sh, faas := startOpenFaaS(t)
	sh.ok("deploy stack.yml")
	faas.Fail(http.StatusBadGateway)
	g := sh.serve("-openfaas " + faas.URL)
	eventually(t, true, func() bool { return g.status().Source.Error != "" })
	has(t, g.get(g.mesh+"/readyz"), "503 ")
	has(t, g.ok("status"), "revisions listed never", "platform error:")
	g.fails(1, "no prune is safe", "prune -keep 1")
	faas.Fail(0)
	eventually(t, "ok\n", func() string { return g.get(g.mesh + "/readyz") })
}

func TestPrune(t *testing.T) {
	need.Time(t)
	t.Parallel()
	sh, faas := startOpenFaaS(t)
	for _, tag := range strings.Fields("1.0.0 1.1.0 1.2.0 1.3.0 1.4.0 1.5.0 1.6.0 1.7.0 1.8.0 1.9.0 2.0.0") {
		sh.ok("deploy stack.yml -tag " + tag)
	}
	sh.write("f.yml", `functions:
  derek:
    revisions: [{tag: 1.9.0, labels: {a: b}}]
    aliases: {lts: 1.1.0}
    rules: [{to: 1.2.0}]
`)
	g := sh.serve("f.yml -openfaas " + faas.URL)
	eventually(t, "derek:1.2.0 /x", g.serves("derek/x"))
	g.ok("alias derek lts 1.3.0")
	g.ok("rollout start derek 1.4.0 -baseline 1.5.0")
	g.ok("withdraw derek 1.6.0")

	g.fails(1, "say what to keep", "prune")
	g.fails(1, "kinds of tag", "prune -keep-kinds releases")
	g.fails(1, `no function "drek"`, "prune -keep 1 drek")
	g.fails(2, "-plan is empty", "prune -keep 1 -plan", "")
	assert.NotContains(t, g.ok("prune -keep-for 30d"), "remove")
	assert.NotContains(t, g.ok("prune -keep-kinds release,name"), "remove")

	dryRun := func() (plan, drops string) {
		result := decode[admin.PruneResult](t, g.ok("prune -keep 1 -dry-run -json"))
		for _, v := range result.Revisions {
			if v.Drop {
				drops += " " + v.Tag
			}
		}
		return result.Plan, drops
	}
	all := deployed(faas)
	plan, drops := dryRun()
	assert.Equal(t, " 1.0.0 1.7.0 1.8.0", drops)
	has(t, g.ok("prune -keep 1 -dry-run"), "derek 1.0.0 remove", "derek 1.1.0 keep the files name it", "-plan "+plan)

	g.ok("alias derek beta 1.8.0")
	g.fails(1, "nothing was removed", "prune -keep 1 -plan "+plan)
	assert.Equal(t, all, deployed(faas))

	plan, drops = dryRun()
	assert.Equal(t, " 1.0.0 1.7.0", drops)
	has(t, g.ok("prune -keep 1 -plan "+plan), "1.0.0 removed", "1.7.0 removed")
	assert.Equal(t, "1.1.0 1.2.0 1.3.0 1.4.0 1.5.0 1.6.0 1.8.0 1.9.0 2.0.0", deployed(faas))
}

func TestPruneSparesReleasesAndRivals(t *testing.T) {
	need.Time(t)
	t.Parallel()
	sh, faas := startOpenFaaS(t)
	sh.write("stack.yml", readFile(t, sh.dir+"/stack.yml")+"  front: {image: 'front:1.0.0'}\n")
	for _, tag := range strings.Fields("1.0.0 1.1.0 1.2.0 1.3.0 1.4.0") {
		sh.ok("deploy stack.yml -tag " + tag)
	}
	g := sh.serve("-openfaas " + faas.URL)
	eventually(t, "front:1.4.0 /x", g.serves("front/x"))
	drops := func() (all []string) {
		for _, v := range decode[admin.PruneResult](t, g.ok("prune derek -keep 1 -dry-run -json")).Revisions {
			if v.Drop {
				all = append(all, v.Tag)
			}
		}
		return all
	}
	assert.Equal(t, []string{"1.0.0", "1.1.0", "1.2.0", "1.3.0"}, drops())
	g.ok("rollout start derek 1.1.0 1.2.0 -score bought")
	assert.Equal(t, []string{"1.0.0", "1.3.0"}, drops())
	g.ok("rollout abort derek")
	g.ok("rollout start front 1.1.0 -with derek=1.3.0 -shadow") // in a shadow, no user meets it
	assert.Equal(t, []string{"1.0.0", "1.1.0", "1.2.0"}, drops())
}

func TestDeployWarnsOfTwoGateways(t *testing.T) {
	t.Parallel()
	sh, named := startOpenFaaS(t)
	_, other := startOpenFaaS(t)
	_, stderr, _ := sh.with("OPENFAAS_URL=" + other.URL).run("deploy stack.yml")
	has(t, stderr, "warning: using $OPENFAAS_URL")
	assert.Equal(t, []string{"", "1.0.0"}, []string{deployed(named), deployed(other)})
	_, stderr, _ = sh.with("OPENFAAS_URL=" + named.URL + "/").run("deploy stack.yml")
	assert.Empty(t, stderr)
}

func TestOpenFaaSAPI(t *testing.T) {
	need.Time(t)
	t.Parallel()
	sh, faas := startOpenFaaS(t)
	sh.fails(2, "-openfaas-triggers needs -openfaas", "serve stack.yml -openfaas-triggers=false")
	sh.fails(2, "-openfaas-api needs -openfaas", "serve stack.yml -openfaas-api")
	sh.ok("deploy stack.yml")
	plain, g := sh.serve("-openfaas "+faas.URL), sh.serve("-openfaas-api -openfaas "+faas.URL)
	eventually(t, "derek:1.0.0 /x", g.serves("derek-1.0.0.openfaas-fn/x"))
	for g, want := range map[*gateway]int{plain: http.StatusNotFound, g: http.StatusUnauthorized} {
		status, _ := g.send(http.MethodGet, g.public+"/system/functions", "")
		assert.Equal(t, want, status)
	}
}

func TestPruneSparesWhatOldClientsAndCallersNeed(t *testing.T) {
	need.Time(t)
	t.Parallel()
	sh, faas := startOpenFaaS(t)
	for _, tag := range strings.Fields("1.0.0 1.1.0 2.0.0 2.1.0 3.0.0") {
		sh.ok("deploy stack.yml -tag " + tag)
	}
	sh.write("f.yml", "functions: {shop: {revisions: [{tag: v1, uses: {derek: ^1}}]}}")
	g := sh.serve("f.yml -openfaas " + faas.URL)
	eventually(t, "derek:2.0.0 /x", g.serves("derek-2.0.0/x"))
	has(t, g.ok("status"), "v1 uses derek ^1")
	assert.Regexp(t, `(?m)^  2\.0\.0 .* \w+ ago `, g.ok("status"))
	has(t, g.ok("prune -keep 1"), "2.0.0 keep it has served in the last day")
	assert.Equal(t, "1.1.0 2.0.0 3.0.0", deployed(faas))
	g.ok("prune -keep 1 -force")
	assert.Equal(t, "3.0.0", deployed(faas))
}
