package istio

import (
	"maps"
	"slices"
	"strings"

	"github.com/fnmesh/fnmesh/routing/internal/format/draft"
	"github.com/fnmesh/fnmesh/routing/internal/format/manifest"
	"github.com/fnmesh/fnmesh/routing/internal/format/tree"
)

// A subset is a name for a label reference.
type subset struct {
	tree.Node
	service   manifest.Name
	name, ref string
	used      bool
}

// ReadDestinationRule reads a DestinationRule of networking.istio.io.
func (r *Reader) ReadDestinationRule(d *draft.Draft, o manifest.Object) {
	f := o.Spec().WithSnakeCase().Fields("host", "subsets", "trafficPolicy", "exportTo", "workloadSelector")
	f.Refuse("subsets cannot depend on the caller", "workloadSelector")
	f.Ignore("there is one table for all callers", "exportTo")
	readTrafficPolicy(f.Get("trafficPolicy"))
	service := manifest.ParseName(f.Need("host").Text(), o.Namespace)
	function := service.Service
	for _, item := range f.Get("subsets").Items() {
		s := item.Fields("name", "labels", "trafficPolicy")
		readTrafficPolicy(s.Get("trafficPolicy"))
		name := s.Need("name").Text()
		if name != "" && d.Claim(item.Origin(), "subset %q of %q", name, manifest.ServiceHost(function, service.Namespace)) {
			draft.Put(&r.subsets, function, append(r.subsets[function], &subset{Node: item, service: service, name: name, ref: labelRef(s.Get("labels"))}))
		}
	}
}

// readTrafficPolicy only reports: a policy says how a subset's replicas are
// reached, which the native file sets.
func readTrafficPolicy(n tree.Node) {
	tuning := []string{"loadBalancer", "connectionPool", "outlierDetection", "retryBudget"}
	f := n.Fields(append(tuning, "tls", "tunnel", "proxyProtocol", "portLevelSettings", "port")...)
	f.Ignore("it tunes the calls to a revision's replicas, and does not choose the revision", tuning...)
	f.Refuse("replicas are dialled directly", "tunnel", "proxyProtocol")
	switch f.Get("tls").Peek("mode").Text() {
	case "SIMPLE", "MUTUAL":
		f.Refuse("give the revisions https endpoints instead", "tls")
	default:
		f.Ignore("the scheme of a revision's endpoints decides", "tls")
	}
	for _, item := range f.Get("portLevelSettings").Items() {
		readTrafficPolicy(item)
	}
}

// subsetRef returns the reference that a destination's subset stands for.
func (r *Reader) subsetRef(service manifest.Name, n tree.Node) string {
	function, name := service.Service, n.Text()
	if name == "" {
		return "*"
	}
	var names []string
	var found *subset
	for _, s := range r.subsets[function] {
		switch {
		case !s.service.Is(service):
		case s.name != name:
			names = append(names, s.name)
		case found != nil:
			n.Errorf("subset %q of %q is defined for two namespaces, at %s and %s; say which this is in", name, function, found.Origin(), s.Origin())
		default:
			found, s.used = s, true
		}
	}
	if found != nil {
		return found.ref
	}
	if others := r.subsets[function]; names == nil && others != nil {
		n.Errorf("this is %q in namespace %q, but its subsets at %s are for %q", function, service.Namespace, others[0].Origin(), others[0].service.Namespace)
	} else if names == nil {
		n.Warnf("no DestinationRule has subsets of %q, so subset %q is read as a tag or alias", function, name)
	} else {
		n.Errorf("the DestinationRule of %q has no subset %q; it has %s", function, name, strings.Join(names, ", "))
	}
	return name
}

func (r *Reader) warnOfUnusedSubsets() {
	for _, function := range slices.Sorted(maps.Keys(r.subsets)) {
		for _, s := range r.subsets[function] {
			if !s.used {
				s.Warnf("subset %q of %q is not used by any route", s.name, function)
			}
		}
	}
}
