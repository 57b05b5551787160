// Package front knows what stands between a router and a replica: nothing, or OpenFaaS's
// gateway, of-watchdog or Nuclio's scaler, each of which needs something of a try.
package front

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/fnmesh/fnmesh/internal/wire/address"
	"github.com/fnmesh/fnmesh/internal/wire/chain"
	"github.com/fnmesh/fnmesh/revision"
)

// The labels by which OpenFaaS and Nuclio name their functions.
const (
	openFaaSLabel = "faas_function"
	nuclioLabel   = "nuclio.io/function-name"
)

// NuclioLogLevel asks Nuclio to put a function's logs in its response.
const NuclioLogLevel = "X-Nuclio-Log-Level"

// DeadlineSlack allows for a function that gives up just ahead of the router,
// as X-Timeout is rounded down.
const DeadlineSlack = 5 * time.Millisecond

// A Front is the way to one replica. It is safe for concurrent use.
type Front struct {
	// Endpoint is the replica's base URL. Path is escaped, and has no final slash.
	Endpoint, Scheme, Host, Path string

	// An endpoint on an OpenFaaS gateway has the path ROOT/function/NAME, where
	// NAME may end in a namespace. For any other endpoint name is empty.
	root, name string
	renamed    atomic.Bool // the gateway lacks name, and has the revision's other one
	watchdog   atomic.Bool // an answer has come through of-watchdog
}

// New reads an endpoint.
func New(endpoint string) (*Front, error) {
	u, err := url.Parse(endpoint)
	switch {
	case strings.ContainsAny(endpoint, "{}"):
		return nil, errors.New("only the top-level endpoint takes placeholders, and only {function}, {tag} and {deployment}")
	case strings.ContainsAny(endpoint, "@?#"):
		return nil, errors.New("an endpoint cannot hold a user, a query or a fragment")
	case err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" && u.Scheme != "h2c":
		return nil, fmt.Errorf("%q is not an http://, https:// or h2c:// URL", endpoint)
	case strings.Count(u.Host, ":") > 1 && u.Host[0] != '[':
		return nil, fmt.Errorf("the IPv6 address in %q needs brackets", endpoint)
	}
	f := &Front{Endpoint: endpoint, Scheme: u.Scheme, Host: u.Host, Path: strings.TrimSuffix(u.EscapedPath(), "/")}
	if i := strings.LastIndex(f.Path, "/function/"); i >= 0 {
		if route, rest, _ := address.Cut(f.Path[i:]); rest == "" {
			f.root, f.name = f.Path[:i], route.Name
		}
	}
	return f, nil
}

// OnOpenFaaS reports whether the replica is reached through an OpenFaaS gateway.
func (f *Front) OnOpenFaaS() bool { return f.name != "" }

// A Try is one request on its way through a front. Set its fields, call Prepare, and
// give Read the response.
type Try struct {
	Front    *Front
	Function string
	Revision *revision.Revision
	// Header is the request's, and Deadline zero if it has none.
	Header   http.Header
	Deadline time.Time
	// Queued says that it is for the platform's queue.
	Queued bool

	renamed bool // it uses the revision's other name
}

// Prepare fits the headers to the platform, and returns the escaped path that stands
// before the function's own.
func (t *Try) Prepare() (base string) {
	h, f, labels := t.Header, t.Front, t.Revision.Labels
	if !t.Deadline.IsZero() {
		t.renameTimeout()
	}
	// Nuclio's scaler wakes and calls whatever these name, so a caller has no say.
	if name := labels[nuclioLabel]; name != "" {
		h["X-Nuclio-Target"] = []string{name}
		delete(h, "X-Nuclio-Function-Path")
		delete(h, "X-Resource-Name")
	}

	t.renamed = !t.Queued && f.renamed.Load() // the queue takes any name
	switch {
	case t.Queued:
		return f.root + "/async-function/" + t.name()
	case t.renamed:
		return f.root + "/function/" + t.name()
	}
	return f.Path
}

// renameTimeout hides X-Timeout from of-watchdog, which applies it to the whole response, and
// ends a stream that outlasts it as if it were complete.
func (t *Try) renameTimeout() {
	h := t.Header
	if left := h[chain.Timeout]; left != nil && t.behindWatchdog() {
		delete(h, chain.Timeout)
		if !t.Queued {
			h[chain.HeaderTimeout] = left
		}
	}
}

func (t *Try) behindWatchdog() bool {
	return t.Front.OnOpenFaaS() || t.Front.watchdog.Load() || t.Revision.Labels[openFaaSLabel] != ""
}

// name is what the try calls its revision on an OpenFaaS gateway.
func (t *Try) name() string {
	if t.renamed {
		return t.otherName()
	}
	return t.Front.name
}

// otherName returns the second name that a revision may have on an OpenFaaS
// gateway, or the first if it has no other. faas-cli deploys an entry of a
// stack.yml under its key, and package openfaas under [revision.DeploymentName].
func (t *Try) otherName() string {
	if namespace, ok := strings.CutPrefix(t.Front.name, t.Revision.Deployment); ok && (namespace == "" || namespace[0] == '.') {
		return revision.DeploymentName(t.Function, t.Revision.Tag) + namespace
	}
	return t.Front.name
}
