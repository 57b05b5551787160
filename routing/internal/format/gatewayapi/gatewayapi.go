// Package gatewayapi reads the HTTPRoute and GRPCRoute of the Kubernetes Gateway API.
package gatewayapi

import (
	"cmp"
	"slices"
	"strings"

	"github.com/fnmesh/fnmesh/routing/internal/format/draft"
	"github.com/fnmesh/fnmesh/routing/internal/format/manifest"
	"github.com/fnmesh/fnmesh/routing/internal/format/tree"
)

// A Reader collects routes. Those that share a host name are ranked together,
// so nothing reaches the draft before [Reader.Finish].
type Reader struct {
	routes []*route
}

type route struct {
	manifest.Object
	function string // that serves its hostnames
	// hostnames are where a gateway serves the route. It has none if its only
	// parents are services, whose calls it routes inside a mesh.
	hostnames []string
	services  []string // as host names
	rules     []rule
}

func (rt *route) isGRPC() bool { return rt.Kind == "GRPCRoute" }

// Read reads an HTTPRoute or a GRPCRoute, of any version.
func (r *Reader) Read(d *draft.Draft, o manifest.Object) {
	spec := o.Spec().Fields("parentRefs", "hostnames", "rules", "useDefaultGateways")
	spec.Ignore("the router is the gateway", "useDefaultGateways")
	if o.Name == "" {
		o.Errorf("this %s needs a metadata.name, which names its function", o.Kind)
		return
	}
	rt := &route{Object: o.Dated(), function: o.Name}
	parents := spec.Get("parentRefs").Items()
	for _, item := range parents {
		p := item.Fields("group", "kind", "namespace", "name", "sectionName", "port")
		if p.Get("kind").Text() == "Service" {
			rt.services = append(rt.services, manifest.ServiceHost(p.Need("name").Text(), cmp.Or(p.Get("namespace").Text(), o.Namespace)))
		}
	}
	if len(rt.services) == 0 || len(rt.services) < len(parents) {
		for _, host := range spec.Get("hostnames").Texts() {
			rt.hostnames = append(rt.hostnames, strings.ToLower(host))
		}
		if rt.hostnames == nil {
			rt.hostnames = []string{"*"}
		}
	} else {
		spec.Ignore("the route's only parents are services", "hostnames")
	}
	clean := d.Clean(func() { rt.rules = slices.Concat(tree.Valid(spec.Need("rules").Items(), rt.readRule)...) })
	if len(rt.rules) > 0 {
		r.routes = append(r.routes, rt)
	} else if clean {
		spec.Errorf("%s %q has no rules", o.Kind, o.ID())
	}
}

// readBackend reads the fields that say which service a backend is.
func readBackend(f tree.Fields, namespace string) draft.Backend {
	group, kind := f.Get("group").Text(), cmp.Or(f.Get("kind").Text(), "Service")
	if kind != "Service" || group != "" && group != "core" {
		f.Errorf("a backend of kind %s is not supported: it must be a Service", tree.Quote(strings.TrimPrefix(group+"/"+kind, "/")))
		return draft.Backend{}
	}
	name := f.Need("name").Text()
	return draft.Backend{
		Name:   name,
		Host:   manifest.ServiceHost(name, cmp.Or(f.Get("namespace").Text(), namespace)),
		Port:   f.Need("port").Int(),
		Origin: f.Origin(),
	}
}
