package config

import (
	"os"
	"slices"
	"strings"

	"github.com/fnmesh/fnmesh/routing"
	"github.com/fnmesh/fnmesh/routing/internal/format/draft"
	"github.com/fnmesh/fnmesh/routing/internal/format/gatewayapi"
	"github.com/fnmesh/fnmesh/routing/internal/format/ingress"
	"github.com/fnmesh/fnmesh/routing/internal/format/istio"
	"github.com/fnmesh/fnmesh/routing/internal/format/manifest"
	"github.com/fnmesh/fnmesh/routing/internal/format/native"
	"github.com/fnmesh/fnmesh/routing/internal/format/smi"
	"github.com/fnmesh/fnmesh/routing/internal/format/stack"
	"github.com/fnmesh/fnmesh/routing/internal/format/tree"
)

// readers holds a reader for each format, for one load.
type readers struct {
	stack      stack.Reader
	istio      istio.Reader
	gatewayAPI gatewayapi.Reader
	smi        smi.Reader
	ingress    ingress.Reader
	services   manifest.Services
}

// merge gives each document to the reader of its format. It reports whether
// every file could be parsed.
func (l Loader) merge(files []file, report *tree.Report) (cfg routing.Config, whole bool) {
	lookup := l.LookupEnv
	if lookup == nil {
		lookup = os.LookupEnv
	}
	d := draft.New(report)
	d.Config.Discovered = l.Discovered
	r := &readers{stack: stack.Reader{Options: stack.Options{LookupEnv: lookup, Tag: l.Tag}}}
	kinds := r.kinds()
	whole = true
	var seen census
	for _, f := range files {
		parsed := tree.ParseEach(f.name, f.data, report, func(doc tree.Node) {
			switch foreign := foreignFormat(doc); {
			case foreign != "" && !f.inFolder:
				doc.Errorf("this is %s, which holds no routing; %s", foreign, listYourself)
			case foreign != "":
				doc.Warnf("this document is ignored: it is %s", foreign)
				seen.add(doc.Origin(), foreign)
			case manifest.Is(doc):
				for _, o := range manifest.Objects(doc) {
					seen.addObject(o)
					readObject(d, kinds, o)
				}
			case stack.Is(doc):
				seen.understood = true
				r.stack.Read(d, doc)
			case f.inFolder && !native.Resembles(doc):
				doc.Warnf("this document is ignored: it is in no format that holds routing")
				seen.add(doc.Origin(), "a document in an unknown format")
			default:
				seen.understood = true
				native.Read(d, doc, lookup)
			}
		})
		whole = whole && parsed
	}
	// These need to know what every native and stack file says.
	r.stack.Finish(d)
	r.ingress.Finish(d)
	r.istio.Finish(d, &r.services)
	r.gatewayAPI.Finish(d)
	r.smi.Finish(d, &r.services)
	r.services.Finish()
	cfg = d.Finish()
	if !seen.understood && len(cfg.Functions)+len(cfg.Hosts)+len(report.Errors) == 0 {
		seen.refuse(report)
	}
	return cfg, whole
}

// A kind is a kind of Kubernetes object that is read, in any version.
type kind struct {
	name   string
	groups []string
	read   func(*draft.Draft, manifest.Object)
}

func (r *readers) kinds() []kind {
	return []kind{
		{"RouteRule", []string{"config.istio.io"}, r.istio.ReadRouteRule},
		{"VirtualService", []string{"networking.istio.io"}, r.istio.ReadVirtualService},
		{"DestinationRule", []string{"networking.istio.io"}, r.istio.ReadDestinationRule},
		{"HTTPRoute", []string{"gateway.networking.k8s.io", "policy.linkerd.io"}, r.gatewayAPI.Read},
		{"GRPCRoute", []string{"gateway.networking.k8s.io"}, r.gatewayAPI.Read},
		{"TrafficSplit", []string{"split.smi-spec.io"}, r.smi.ReadTrafficSplit},
		{"HTTPRouteGroup", []string{"specs.smi-spec.io"}, r.smi.ReadRouteGroup},
		{"FunctionIngress", []string{"openfaas.com"}, r.ingress.Read},
		{"Service", []string{""}, func(_ *draft.Draft, o manifest.Object) { r.services.Read(o) }},
	}
}

func readObject(d *draft.Draft, kinds []kind, o manifest.Object) {
	for _, k := range kinds {
		// Examples often leave the apiVersion out.
		ours := o.Version == "" || slices.Contains(k.groups, o.Group)
		switch {
		case ours && o.Kind == k.name:
			if o.Name == "" || d.Claim(o.Origin(), "%s %q", o.Kind, o.ID()) {
				k.read(d, o)
			}
			return
		case o.Kind == k.name && tree.Nearest(o.Group, k.groups) != "":
			o.Peek("apiVersion").Errorf("unknown group %s; did you mean %q?", tree.Quote(o.Group), tree.Nearest(o.Group, k.groups))
			return
		case ours && misspells(o.Kind, k.name):
			o.Peek("kind").Errorf("unknown kind %s; did you mean %q?", tree.Quote(o.Kind), k.name)
			return
		}
	}
	if strings.ContainsFunc(o.Kind+o.Group, func(r rune) bool { return r <= ' ' || r > '~' }) {
		o.Errorf("kind %+q in group %+q has a character that no kind has", o.Kind, o.Group)
		return
	}
	if o.Group == "flagger.app" && o.Kind == "Canary" || o.Group == "argoproj.io" && o.Kind == "Rollout" {
		o.Warnf("%s %q is ignored: put its steps in a native file, as in rollout: {auto: true, steps: [10, 50], interval: 10m}", o.Kind, o.ID())
		return
	}
	o.Warnf("%s %q is ignored: it is not a kind that is read", o.Kind, o.ID())
}

// misspells tells a misspelt kind from a real one with a similar name.
func misspells(got, kind string) bool {
	return tree.Nearest(got, []string{kind, "TCPRoute", "UDPRoute", "TLSRoute", "HTTPRoute", "GRPCRoute"}) == kind
}
