package kubetest

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"time"
)

// A Namespace is one test's part of a cluster. Its methods act as the
// administrator, and fail the test on any error.
type Namespace struct {
	Name    string
	t       testing.TB
	cluster *Cluster
}

// Namespace returns a new, empty namespace. If kube-apiserver or etcd is not on
// PATH the test is skipped, or fails if $FNMESH_REQUIRE_ALL is set.
func (c *Cluster) Namespace(t testing.TB) *Namespace {
	t.Helper()
	c.ensure(t)
	ns := &Namespace{Name: fmt.Sprintf("test-%d", c.namespaces.Add(1)), t: t, cluster: c}
	ns.do(http.MethodPost, "/api/v1/namespaces", "application/json", fmt.Sprintf(`{"metadata": {"name": %q}}`, ns.Name))
	return ns
}

// Install applies the manifests in examples/gateway/deploy, and returns a kubeconfig for the
// service account that they give the gateway.
func (ns *Namespace) Install() (kubeconfig string) {
	ns.t.Helper()
	_, self, _, _ := runtime.Caller(0)
	files, _ := filepath.Glob(filepath.Join(filepath.Dir(self), "..", "..", "..", "examples", "gateway", "deploy", "*.yaml"))
	if len(files) == 0 {
		ns.t.Fatal("no manifests in examples/gateway/deploy")
	}
	for _, file := range files {
		data, err := os.ReadFile(file)
		ns.check(err)
		ns.Apply(string(data))
	}
	// The authorizer reads roles from a cache, which lags a little.
	for deadline := time.Now().Add(patience); !ns.Can("fnmesh", "list", "apps", "deployments", ""); {
		if time.Now().After(deadline) {
			ns.t.Fatal("the gateway's role never took effect")
		}
		time.Sleep(10 * time.Millisecond)
	}
	var request struct{ Status struct{ Token string } }
	path := ns.path("v1", "ServiceAccount", "fnmesh/token")
	ns.check(json.Unmarshal(ns.do(http.MethodPost, path, "application/json", `{"spec": {}}`), &request))
	return ns.writeKubeconfig(request.Status.Token)
}

var (
	separator      = regexp.MustCompile(`(?m)^---\n`)
	apiVersionLine = regexp.MustCompile(`(?m)^apiVersion: (\S+)`)
	kindLine       = regexp.MustCompile(`(?m)^kind: (\S+)`)
	nameLine       = regexp.MustCompile(`(?m)^metadata:\n  name: (\S+)`)
)

// Apply creates or updates the objects in a YAML stream. The server does the
// parsing, and refuses unknown fields. So that it can be addressed, each object
// must be in block style, with name first in its metadata.
func (ns *Namespace) Apply(manifests string) {
	ns.t.Helper()
	for _, doc := range separator.Split(manifests, -1) {
		find := func(line *regexp.Regexp) string {
			ns.t.Helper()
			m := line.FindStringSubmatch(doc)
			if m == nil {
				ns.t.Fatalf("nothing matches %s in:\n%s", line, doc)
			}
			return m[1]
		}
		path := ns.path(find(apiVersionLine), find(kindLine), find(nameLine))
		ns.do(http.MethodPatch, path+"?fieldManager=kubetest&force=true&fieldValidation=Strict", "application/apply-patch+yaml", doc)
	}
}

// Patch applies a JSON merge patch. The name may end in "/status".
func (ns *Namespace) Patch(apiVersion, kind, name, patch string) {
	ns.t.Helper()
	ns.do(http.MethodPatch, ns.path(apiVersion, kind, name), "application/merge-patch+json", patch)
}

// Get returns an object as JSON.
func (ns *Namespace) Get(apiVersion, kind, name string) []byte {
	ns.t.Helper()
	return ns.do(http.MethodGet, ns.path(apiVersion, kind, name), "", "")
}

// Delete removes an object.
func (ns *Namespace) Delete(apiVersion, kind, name string) {
	ns.t.Helper()
	ns.do(http.MethodDelete, ns.path(apiVersion, kind, name), "", "")
}

// Can reports whether RBAC lets a service account use verb on a resource here.
// An empty name stands for every object.
func (ns *Namespace) Can(account, verb, group, resource, name string) bool {
	ns.t.Helper()
	var review struct{ Status struct{ Allowed bool } }
	ns.check(json.Unmarshal(ns.do(http.MethodPost, "/apis/authorization.k8s.io/v1/subjectaccessreviews", "application/json", fmt.Sprintf(
		`{"spec": {"user": %q, "resourceAttributes": {"namespace": %q, "verb": %q, "group": %q, "resource": %q, "name": %q}}}`,
		"system:serviceaccount:"+ns.Name+":"+account, ns.Name, verb, group, resource, name)), &review))
	return review.Status.Allowed
}

// writeKubeconfig returns the path of a new kubeconfig, whose context names this namespace.
func (ns *Namespace) writeKubeconfig(token string) string {
	ns.t.Helper()
	path := filepath.Join(ns.t.TempDir(), "kubeconfig")
	ns.check(os.WriteFile(path, fmt.Appendf(nil, `apiVersion: v1
kind: Config
current-context: test
clusters: [{name: test, cluster: {server: %q, certificate-authority: %q}}]
users: [{name: test, user: {token: %q}}]
contexts: [{name: test, context: {cluster: test, user: test, namespace: %q}}]
`, "https://"+ns.cluster.addr, ns.cluster.path("cert.pem"), token, ns.Name), 0o600))
	return path
}

func (ns *Namespace) path(apiVersion, kind, name string) string {
	root := "/api/"
	if strings.Contains(apiVersion, "/") {
		root = "/apis/"
	}
	resource := strings.ToLower(kind) + "s"
	if stem, ok := strings.CutSuffix(resource, "ys"); ok {
		resource = stem + "ies"
	}
	return root + apiVersion + "/namespaces/" + ns.Name + "/" + resource + "/" + name
}

func (ns *Namespace) do(method, path, contentType, body string) []byte {
	ns.t.Helper()
	data, err := ns.cluster.do(method, path, contentType, body)
	ns.check(err)
	return data
}

func (ns *Namespace) check(err error) {
	ns.t.Helper()
	if err != nil {
		ns.t.Fatal(err)
	}
}
