// Package smi reads the Service Mesh Interface's TrafficSplit, and the
// HTTPRouteGroup that one may refer to.
package smi

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/fnmesh/fnmesh/revision"
	"github.com/fnmesh/fnmesh/routing"
	"github.com/fnmesh/fnmesh/routing/internal/format/draft"
	"github.com/fnmesh/fnmesh/routing/internal/format/manifest"
	"github.com/fnmesh/fnmesh/routing/internal/format/tree"
)

// A Reader collects SMI objects. They refer to each other across files, so
// nothing reaches the draft before [Reader.Finish].
type Reader struct {
	splits []manifest.Object
	groups map[string]*group // by namespace and name
}

type group struct {
	manifest.Object
	used bool
}

// ReadTrafficSplit reads a TrafficSplit of any version.
func (r *Reader) ReadTrafficSplit(_ *draft.Draft, o manifest.Object) {
	r.splits = append(r.splits, o)
}

// ReadRouteGroup reads an HTTPRouteGroup of any version.
func (r *Reader) ReadRouteGroup(_ *draft.Draft, o manifest.Object) {
	draft.Put(&r.groups, o.ID(), &group{Object: o})
}

// Finish adds each split to the draft, as a function named after its root
// service.
func (r *Reader) Finish(d *draft.Draft, services *manifest.Services) {
	for _, o := range r.splits {
		r.addSplit(d, services, o)
	}
	for _, id := range slices.Sorted(maps.Keys(r.groups)) {
		if g := r.groups[id]; !g.used {
			g.Warnf("HTTPRouteGroup %q is ignored: no TrafficSplit refers to it", id)
		}
	}
}

func (r *Reader) addSplit(d *draft.Draft, services *manifest.Services, o manifest.Object) {
	spec := o.Spec().Fields("service", "backends", "matches")
	root := spec.Need("service").Text()
	if root == "" {
		return
	}
	f := d.Function(manifest.FirstLabel(root), o.Origin())
	backend := func(name string, at tree.Node) string {
		return d.AddBackend(f, draft.Backend{
			Name: manifest.FirstLabel(name), Host: manifest.ServiceHost(name, o.Namespace),
			Port: services.Port(o.Namespace, root, name), Origin: at.Origin(),
		})
	}
	var rules []routing.Rule
	if !d.Clean(func() {
		split := routing.Rule{To: revision.Weights{}, Final: true, Origin: spec.Get("backends").Origin()}
		for _, item := range spec.Need("backends").Items() {
			b := item.Fields("service", "weight")
			if name := b.Need("service").Text(); name != "" {
				// Go clients leave a weight of 0 out.
				split.To[backend(name, item)] += tree.Scalar(b.Get("weight"), "a number, or a quantity such as 500m", parseQuantity)
			}
		}
		if spec.Get("backends").IsList() && len(spec.Get("backends").Items()) == 0 {
			spec.Get("backends").Errorf("backends is empty")
		}
		refs := spec.Get("matches").Items()
		for _, ref := range refs {
			for _, m := range r.matches(o.Namespace, ref) {
				split.Match = m
				rules = append(rules, split)
			}
		}
		if len(refs) > 0 {
			// What no group matches stays with the root service.
			split = routing.Rule{To: revision.To(backend(root, spec.Get("service"))), Final: true, Origin: spec.Get("service").Origin()}
		}
		rules = append(rules, split)
	}) {
		return
	}
	f.RefuseUnmatched()
	if d.AddRoutes(f, o.Origin(), rules) {
		d.AddMeshHosts(f.Name, spec.Get("service").Origin(), manifest.ServiceHosts(root, o.Namespace))
	}
}

// parseQuantity parses a weight, which in v1alpha1 is a Kubernetes quantity.
func parseQuantity(s string) (float64, bool) {
	if digits, ok := strings.CutSuffix(s, "m"); ok {
		n, ok := tree.ParseNumber(digits)
		return n / 1000, ok
	}
	if digits, ok := strings.CutSuffix(s, "k"); ok {
		s = digits + "e3"
	}
	return tree.ParseNumber(strings.TrimSuffix(s, "%"))
}

// matches returns the conditions of the group that ref names.
func (r *Reader) matches(namespace string, ref tree.Node) []routing.Match {
	f := ref.Fields("kind", "name", "apiGroup")
	f.Get("kind").OneOf("HTTPRouteGroup")
	id := manifest.Object{Namespace: namespace, Name: f.Need("name").Text()}.ID()
	g := r.groups[id]
	if g == nil {
		ref.Errorf("no file defines the HTTPRouteGroup %q", id)
		return nil
	}
	g.used = true
	list := g.Peek("matches") // early versions have no spec
	if list.Missing() {
		list = g.Spec().Fields("matches").Need("matches")
	}
	var matches []routing.Match
	for _, item := range list.Items() {
		matches = append(matches, readMatch(item))
	}
	return matches
}

func readMatch(n tree.Node) routing.Match {
	f := n.Fields("name", "pathRegex", "methods", "headers")
	var m routing.Match
	if pattern := f.Get("pathRegex").Text(); pattern != "" && pattern != ".*" {
		// It is anchored at the start only.
		m.Path = routing.Value{Op: routing.Regex, Text: "(?:" + pattern + ").*"}
	}
	switch methods := f.Get("methods").Texts(); {
	case len(methods) == 0 || slices.Contains(methods, "*"):
	case len(methods) == 1:
		m.Method = routing.Value{Text: methods[0]}
	default:
		for i, method := range methods {
			methods[i] = regexp.QuoteMeta(method)
		}
		m.Method = routing.Value{Op: routing.Regex, Text: strings.Join(methods, "|")}
	}
	// The specification shows headers both as a mapping and as a list of them.
	sets := []tree.Node{f.Get("headers")}
	if sets[0].IsList() {
		sets = sets[0].Items()
	}
	for _, set := range sets {
		for _, h := range set.Pairs() {
			manifest.MatchHeader(&m, h.Key, routing.Value{Op: routing.Regex, Text: h.Text()}, h)
		}
	}
	return m
}
