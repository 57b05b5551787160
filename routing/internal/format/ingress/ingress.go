// Package ingress reads the FunctionIngress of OpenFaaS.
package ingress

import (
	"strings"

	"github.com/fnmesh/fnmesh/routing"
	"github.com/fnmesh/fnmesh/routing/internal/format/draft"
	"github.com/fnmesh/fnmesh/routing/internal/format/manifest"
	"github.com/fnmesh/fnmesh/routing/internal/format/tree"
)

// A Reader collects FunctionIngress objects.
type Reader struct {
	hosts      []routing.Host
	namespaces []string // of each host's function
}

// Read reads a FunctionIngress.
func (r *Reader) Read(d *draft.Draft, o manifest.Object) {
	var host routing.Host
	if d.Clean(func() { host = read(o) }) {
		spec := o.Peek("spec")
		function := manifest.ParseName(spec.Peek("function").Text(), spec.Peek("functionNamespace").Text())
		r.hosts, r.namespaces = append(r.hosts, host), append(r.namespaces, function.Namespace)
	}
}

func read(o manifest.Object) routing.Host {
	f := o.Spec().Fields("domain", "function", "functionNamespace", "path", "bypassGateway", "ingressType",
		"tls", "issuerRef", "issuerType", "name")
	f.Ignore("certificates belong to the server that runs the router", "tls", "issuerRef", "issuerType")
	f.Ignore("the router is the ingress", "ingressType", "name")
	f.Ignore("a function's revisions say where it runs", "functionNamespace")

	// The operator passes on what the path's last group captures.
	path := strings.TrimSuffix(strings.TrimSuffix(f.Get("path").Text(), "(.*)"), "(/|$)")
	if strings.ContainsAny(path, `()[]{}*+?|^$\`) {
		f.Get("path").Errorf("the path %s is not supported: it must be a prefix, which (.*) may follow", tree.Quote(f.Get("path").Text()))
	}
	return routing.Host{
		Host:     f.Need("domain").Text(),
		Path:     strings.TrimSuffix(path, "/"),
		KeepPath: f.Get("bypassGateway").Bool(), // the operator then rewrites nothing
		Function: manifest.FirstLabel(f.Need("function").Text()),
		Origin:   o.Origin(),
	}
}

// Finish adds the hosts to the draft. A FunctionIngress names a deployment,
// which a stack file may have made one revision of a function of another name.
func (r *Reader) Finish(d *draft.Draft) {
	if len(r.hosts) == 0 {
		return
	}
	deployments := d.Deployments()
	for i, host := range r.hosts {
		d.Locate(host.Function, r.namespaces[i], host.Origin)
		if at, ok := deployments[host.Function]; ok && !d.HasRevisions(host.Function) {
			host.Function, host.Ref = at.Function, at.Tag
		}
		d.AddHost(host)
	}
}
