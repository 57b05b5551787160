package istio

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/fnmesh/fnmesh/revision"
	"github.com/fnmesh/fnmesh/routing"
	"github.com/fnmesh/fnmesh/routing/internal/format/draft"
	"github.com/fnmesh/fnmesh/routing/internal/format/manifest"
	"github.com/fnmesh/fnmesh/routing/internal/format/tree"
)

// ReadVirtualService reads a VirtualService of networking.istio.io.
func (r *Reader) ReadVirtualService(d *draft.Draft, o manifest.Object) {
	f := o.Spec().WithSnakeCase().Fields("hosts", "gateways", "http", "tls", "tcp", "exportTo")
	f.Ignore(onlyHTTP, "tls", "tcp")
	f.Ignore("there is one table for all callers", "exportTo")
	vs := &virtualService{Object: o.Dated(), reader: r, draft: d, routes: f.Get("http").Items(), hostsAt: f.Get("hosts").Origin()}
	if len(vs.routes) == 0 {
		if !f.Has("tls") && !f.Has("tcp") {
			f.Warnf("VirtualService %q is ignored: it has no routes", o.ID())
		}
		return
	}
	var hosts []string
	if !d.Clean(func() { hosts = f.Need("hosts").Texts() }) {
		return
	}
	for _, host := range hosts {
		if host = strings.ToLower(host); !slices.Contains(vs.hosts, host) {
			vs.hosts = append(vs.hosts, host)
		}
	}
	if len(vs.hosts) == 0 {
		if f.Get("hosts").IsList() {
			f.Get("hosts").Errorf("hosts is empty")
		}
		return
	}
	vs.gateways, vs.mesh = vs.readGateways(f.Get("gateways"))
	vs.mesh = vs.mesh || len(vs.gateways) == 0
	vs.survey()
	r.virtualServices = append(r.virtualServices, vs)
}

// A virtualService is a VirtualService on its way into a draft.
type virtualService struct {
	manifest.Object
	reader *Reader
	draft  *draft.Draft

	hosts    []string
	hostsAt  string
	gateways []string // as NAMESPACE/NAME, without "mesh"
	mesh     bool
	routes   []tree.Node
	targets  []target // the services that the routes lead to
	onePort  bool     // every route is for the same port

	// home is the function that the routes belong to by name, and revised the
	// services that are reached through their functions' revisions.
	home    string
	revised map[string]bool
	// publicOnly says that serve has kept some of the rules from the mesh.
	publicOnly bool
	// function is the one that the routes are being read into.
	function *draft.Function
}

// readGateways returns the real gateways in a list, and whether it has "mesh".
func (vs *virtualService) readGateways(n tree.Node) (gateways []string, mesh bool) {
	for _, g := range n.Texts() {
		switch g = strings.TrimPrefix(g, "./"); {
		case g == "mesh":
			mesh = true
		case strings.Contains(g, "/"):
			gateways = append(gateways, g)
		default:
			name := manifest.ParseName(g, vs.Namespace)
			gateways = append(gateways, name.Namespace+"/"+name.Service)
		}
	}
	return gateways, mesh
}

func (r *Reader) finishVirtualServices(d *draft.Draft) {
	all := r.virtualServices
	slices.SortStableFunc(all, func(a, b *virtualService) int { return manifest.Compare(a.Object, b.Object) })
	atGateway := map[string][]*virtualService{}
	r.inMesh = map[string]bool{}
	for _, vs := range all {
		for _, host := range vs.hosts {
			if vs.atGateway(host) {
				atGateway[host] = append(atGateway[host], vs)
			} else {
				r.inMesh[host] = true
			}
		}
	}
	for _, vs := range all { // before any function gains backends
		vs.settle()
	}

	// A service's own routes come first to its function.
	placed := map[*virtualService]string{}
	for _, vs := range all {
		if services := vs.meshServices(); len(services) > 0 {
			vs.serveMesh(services)
			placed[vs] = vs.home
		}
	}
	for _, vs := range all {
		alone := func(host string) bool { return !vs.atGateway(host) || len(atGateway[host]) == 1 }
		if placed[vs] == "" && slices.ContainsFunc(vs.hosts, alone) {
			placed[vs] = vs.freeName()
			vs.serve(placed[vs])
		}
	}
	for _, vs := range all {
		if len(vs.gateways) > 0 && (vs.revised[vs.home] || d.HasRoutes(vs.home) && vs.leadsTo(vs.home)) {
			d.Function(vs.home, vs.Origin()).KeepToHosts()
		}
	}
	for _, vs := range all {
		vs.addHosts(placed[vs], atGateway)
	}
	for _, host := range slices.Sorted(maps.Keys(atGateway)) {
		if sharing := atGateway[host]; len(sharing) > 1 {
			join(d, host, sharing)
		}
	}
}

// serveMesh gives the routes to the function of each service among the hosts.
func (vs *virtualService) serveMesh(services []string) {
	served := map[string]bool{}
	for _, host := range services {
		name := manifest.ParseName(host, vs.Namespace)
		function := vs.home
		if vs.draft.HasRevisions(name.Service) {
			function = name.Service // a call that names a function never reaches a host entry
		}
		if function == name.Service && !vs.draft.Clean(func() { vs.draft.Locate(function, name.Namespace, vs.hostsAt) }) {
			continue
		}
		if !served[function] {
			served[function] = true
			vs.serve(function)
		}
		vs.draft.AddMeshHosts(function, vs.hostsAt, manifest.ServiceHosts(host, vs.Namespace))
	}
}

// serve makes the routes the rules of a function.
func (vs *virtualService) serve(name string) {
	f := vs.draft.Function(name, vs.Origin())
	rules := vs.rules(f)
	if len(vs.gateways) > 0 {
		f.KeepToHosts()
	}
	// With a route for everything, the default is reached only once that route's
	// revisions are withdrawn, and calls should then succeed. It must not pick
	// among backends.
	if !vs.revised[name] || !slices.ContainsFunc(rules, matchesAll) {
		if vs.sparesMesh(name) && f.Default == "" {
			rules = append(rules, routing.Rule{Match: routing.Match{Entrance: draft.Mesh}, To: revision.To("latest"), Origin: vs.Origin()})
		}
		f.RefuseUnmatched()
	}
	if vs.sparesMesh(name) {
		for i := range rules {
			if r := &rules[i]; r.Match.Entrance == "" && !isGeneral(f, *r) {
				r.Match.Entrance, vs.publicOnly = draft.Public, true
			}
		}
	}
	vs.draft.AddRoutes(f, vs.Origin(), rules)
}

// sparesMesh reports whether the routes are a gateway's, on a function that
// others also call as a service.
func (vs *virtualService) sparesMesh(function string) bool { return !vs.mesh && vs.revised[function] }

func matchesAll(r routing.Rule) bool { return reflect.ValueOf(r.Match).IsZero() }

// isGeneral reports whether a rule only spreads all calls over f's own revisions.
// Rollouts take the place of such a rule, so it stays one for both entrances.
func isGeneral(f *draft.Function, r routing.Rule) bool {
	for ref := range r.To {
		if f.IsBackend(ref) || strings.Contains(ref, "@") {
			return false
		}
	}
	return matchesAll(r) && r.To != nil && r.Rewrite == nil
}

// rules reads the routes as rules of f.
func (vs *virtualService) rules(f *draft.Function) []routing.Rule {
	vs.function = f
	return slices.Concat(tree.Valid(vs.routes, vs.readRoute)...)
}

// addHosts adds an entry for each host that no other VirtualService shares.
func (vs *virtualService) addHosts(function string, atGateway map[string][]*virtualService) {
	for _, host := range vs.hosts {
		entry := routing.Host{Host: host, Function: function, Origin: vs.hostsAt}
		switch {
		case vs.atGateway(host):
			if len(atGateway[host]) > 1 {
				continue
			}
			if vs.publicOnly || !vs.mesh && vs.reader.isMeshHost(host) {
				entry.Entrance = draft.Public
			}
		case manifest.FirstLabel(host) == function || vs.draft.HasRevisions(manifest.FirstLabel(host)) && slices.Contains(vs.meshServices(), host):
			vs.draft.AddMeshHosts(function, vs.hostsAt, []string{host})
			continue
		default:
			entry.Entrance = draft.Mesh
		}
		vs.draft.AddHost(entry)
	}
}

// atGateway reports whether the public may use one of the hosts. If the routes are
// for both a gateway and the mesh, the names of services are for the mesh.
func (vs *virtualService) atGateway(host string) bool {
	clusterDomain := strings.HasSuffix(host, ".svc") || strings.HasSuffix(host, ".cluster.local")
	forMesh := slices.Contains(vs.meshServices(), host) || vs.mesh && clusterDomain
	return len(vs.gateways) > 0 && !forMesh
}

// isMeshHost reports whether a host means something in the mesh, which a gateway's
// routes must leave alone.
func (r *Reader) isMeshHost(host string) bool {
	return r.inMesh[host] || manifest.ParseName(host, "").InCluster
}

// join serves a gateway's host from the routes of several VirtualServices. As in
// Istio, older ones come first, and routes for everything go to the end.
func join(d *draft.Draft, host string, sharing []*virtualService) {
	entry := routing.Host{Host: host, Function: draft.SharedName(host), Origin: sharing[0].hostsAt}
	if sharing[0].reader.isMeshHost(host) { // where that name means the service
		entry.Function, entry.Entrance = entry.Function+".gateway", draft.Public
	}
	f := d.Function(entry.Function, sharing[0].Origin())
	sharing[1].Warnf("%d VirtualServices share the host %q, so it is served by a function %q that has the routes of all", len(sharing), host, f.Name)
	var upgrades, others []routing.Rule
	for _, vs := range sharing {
		rules := vs.rules(f)
		if slices.ContainsFunc(rules, func(r routing.Rule) bool { return !draft.IsUpgrade(r.Redirect, vs.hosts) }) {
			others = append(others, rules...)
			continue
		}
		for i := range rules {
			d.ForPlainListener(&rules[i])
		}
		upgrades = append(upgrades, rules...)
	}
	last := func(r routing.Rule) int {
		if r.Match.Entrance = ""; matchesAll(r) {
			return 1
		}
		return 0
	}
	slices.SortStableFunc(others, func(a, b routing.Rule) int { return cmp.Compare(last(a), last(b)) })
	d.AddRoutes(f, sharing[0].Origin(), append(upgrades, others...))
	f.RefuseUnmatched()
	f.KeepToHosts()
	d.AddHost(entry)
}
