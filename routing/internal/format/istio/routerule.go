package istio

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/fnmesh/fnmesh/retry"
	"github.com/fnmesh/fnmesh/routing"
	"github.com/fnmesh/fnmesh/routing/internal/format/draft"
	"github.com/fnmesh/fnmesh/routing/internal/format/manifest"
	"github.com/fnmesh/fnmesh/routing/internal/format/tree"
)

type routeRule struct {
	manifest.Object
	to         service
	precedence int
	rule       routing.Rule
}

// A service is an IstioService.
type service struct {
	function, namespace string
	labels              tree.Node
}

func readService(n tree.Node) service {
	f := n.Fields("name", "namespace", "domain", "service", "labels")
	name := manifest.ParseName(cmp.Or(f.Get("name").Text(), f.Get("service").Text()), f.Get("namespace").Text())
	return service{function: name.Service, namespace: name.Namespace, labels: f.Get("labels")}
}

// ReadRouteRule reads a RouteRule of config.istio.io/v1alpha2.
func (r *Reader) ReadRouteRule(d *draft.Draft, o manifest.Object) {
	var rr routeRule
	if d.Clean(func() { rr = readRouteRule(o) }) {
		r.routeRules = append(r.routeRules, rr)
	}
}

func readRouteRule(o manifest.Object) routeRule {
	f := o.Spec().WithSnakeCase().Fields("destination", "precedence", "match", "route", "redirect", "rewrite",
		"websocketUpgrade", "httpReqTimeout", "httpReqRetries", "httpFault", "l4Fault", "mirror", "corsPolicy", "appendHeaders")
	f.Ignore(noCORS, "corsPolicy")
	f.Ignore(onlyHTTP, "l4Fault")
	f.Ignore("WebSockets always pass", "websocketUpgrade")

	to := readService(f.Need("destination"))
	to.namespace = cmp.Or(to.namespace, o.Namespace)
	if to.function == "" && f.Get("destination").IsMap() {
		f.Get("destination").Errorf(`destination needs "name" or "service"`)
	}
	if !to.labels.Missing() {
		to.labels.Errorf("the destination of a RouteRule may not have labels; put them under route")
	}
	// ref reads an IstioService that names revisions of the destination.
	ref := func(n, labels tree.Node) string {
		s := readService(n)
		if s.function != "" && s.function != to.function || s.namespace != "" && to.namespace != "" && s.namespace != to.namespace {
			n.Errorf("%s names another service, %q: a rule reaches only revisions of its own function, %q", n.Key,
				cmp.Or(manifest.ServiceHost(s.function, s.namespace), s.namespace), to.function)
		}
		if labels.Missing() {
			labels = s.labels
		}
		return labelRef(labels)
	}

	rule := routing.Rule{Match: readMatchCondition(f.Get("match")), Origin: o.Origin()}
	routes := f.Get("route").Items()
	for _, item := range routes {
		route := item.Fields("destination", "labels", "weight")
		key := ref(route.Get("destination"), route.Get("labels"))
		draft.Put(&rule.To, key, rule.To[key]+weight(route.Get("weight"), len(routes)))
	}
	if n := f.Get("mirror"); !n.Missing() {
		rule.Mirror = &routing.Mirror{To: ref(n, n.Peek("labels"))}
	}
	if rule.Redirect = readRedirect(f.Get("redirect"), rule.Match.Path); rule.Redirect != nil {
		rule.Redirect.Status = http.StatusFound // in this API
	}
	rule.Rewrite = rewrite(f.Get("rewrite"), rule.Match.Path)
	if add := f.Get("appendHeaders").TextMap(); add != nil {
		rule.RequestHeaders = &routing.HeaderEdits{Add: add}
	}
	if n := f.Get("httpReqTimeout"); !n.Missing() {
		rule.Timeout = draft.Timeout(simplePolicy(n, "simpleTimeout", "timeout").Need("timeout"))
	}
	if n := f.Get("httpReqRetries"); !n.Missing() {
		p := simplePolicy(n, "simpleRetry", "attempts", "perTryTimeout")
		rule.Retry = &retry.Policy{Retries: p.Get("attempts").Int(), PerTryTimeout: p.Get("perTryTimeout").Duration()}
	}
	// Here, unlike in a VirtualService, a fault with no percent hits every call.
	rule.Fault = readFault(f.Get("httpFault"), 100)
	return routeRule{Object: o, to: to, precedence: f.Get("precedence").Int(), rule: rule}
}

func simplePolicy(n tree.Node, kind string, keys ...string) tree.Fields {
	f := n.Fields(kind, "custom")
	f.Refuse("it is specific to a proxy; use "+kind, "custom")
	if !f.Has("custom") {
		f.Need(kind)
	}
	p := f.Get(kind).Fields(append(keys, "overrideHeaderName")...)
	p.Ignore("callers cannot override the policy", "overrideHeaderName")
	return p
}

func readMatchCondition(n tree.Node) routing.Match {
	f := n.Fields("source", "request", "tcp", "udp")
	f.Refuse(onlyHTTP, "tcp", "udp")
	source := readService(f.Get("source"))
	m := routing.Match{From: source.function}
	if !source.labels.Missing() {
		source.labels.Errorf("labels is not supported in source: rules know the calling function, not its revision")
	} else if f.Has("source") && m.From == "" {
		f.Get("source").Errorf(`source needs "name" or "service"`)
	}
	for _, h := range f.Get("request").Fields("headers").Get("headers").Pairs() {
		switch strings.ToLower(h.Key) {
		case "uri":
			m.Path = partMatch(h)
		case "method":
			m.Method = partMatch(h)
		case "scheme", "authority":
			h.Errorf("%s is not supported: %s", h.Key, noCondition)
		default:
			manifest.MatchHeader(&m, h.Key, stringMatch(h), h)
		}
	}
	return m
}

// finishRouteRules adds each function's rules, highest precedence first. They
// layer, as native rules do, where Istio would apply only the first that matches.
func (r *Reader) finishRouteRules(d *draft.Draft) {
	slices.SortStableFunc(r.routeRules, func(a, b routeRule) int {
		// Names settle ties, so that the order of the files does not matter.
		return cmp.Or(cmp.Compare(b.precedence, a.precedence), cmp.Compare(a.Name, b.Name))
	})
	byFunction := map[string][]routeRule{}
	for _, rr := range r.routeRules {
		byFunction[rr.to.function] = append(byFunction[rr.to.function], rr)
	}
	for _, name := range slices.Sorted(maps.Keys(byFunction)) {
		var rules []routing.Rule
		for _, rr := range byFunction[name] {
			d.Locate(name, rr.to.namespace, rr.Origin())
			d.AddMeshHosts(name, rr.Origin(), manifest.ServiceHosts(name, rr.to.namespace))
			rules = append(rules, rr.rule)
		}
		first := byFunction[name][0]
		d.AddRoutes(d.Function(name, first.Origin()), first.Origin(), rules)
	}
}
