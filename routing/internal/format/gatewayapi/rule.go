package gatewayapi

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"github.com/fnmesh/fnmesh/retry"
	"github.com/fnmesh/fnmesh/routing"
	"github.com/fnmesh/fnmesh/routing/internal/format/draft"
	"github.com/fnmesh/fnmesh/routing/internal/format/manifest"
	"github.com/fnmesh/fnmesh/routing/internal/format/tree"
)

// A rule is one match of a route's rule, with its backends yet to be tagged.
type rule struct {
	routing.Rule
	grpc bool
	// rank orders rules as the API asks, highest first: by the kind and length
	// of the path, the method, then the numbers of headers and parameters. For
	// gRPC, the second and third are the lengths of the service and the method.
	rank     [5]int
	backends []backend
	mirror   draft.Backend
	// replacePrefix is the value of a ReplacePrefixMatch.
	replacePrefix *string
}

// upgradeRank is above that of any kind of path.
const upgradeRank = 3

type backend struct {
	draft.Backend
	weight float64
	at     tree.Node
	// request and response are its own header edits.
	request, response *routing.HeaderEdits
}

func (rt *route) readRule(n tree.Node) []rule {
	keys := []string{"name", "matches", "filters", "backendRefs", "sessionPersistence"}
	with, noBackend := rule.withGRPC, http.StatusServiceUnavailable // which is UNAVAILABLE to a client
	if !rt.isGRPC() {
		keys, with, noBackend = append(keys, "timeouts", "retry"), rule.with, http.StatusInternalServerError
	}
	f := n.Fields(keys...)
	f.Ignore(`splits are always sticky; "sticky" in a native file says by what`, "sessionPersistence")
	r := rule{Rule: routing.Rule{Final: true, Origin: n.Origin()}, grpc: rt.isGRPC()}
	answers := r.readFilters(f.Get("filters").Items(), rt.Namespace)
	refs := f.Get("backendRefs").Items()
	for _, item := range refs {
		r.addBackend(item, len(refs) == 1, rt.Namespace)
	}
	if r.Redirect != nil && r.Rewrite != nil {
		n.Errorf("a rule cannot have both RequestRedirect and URLRewrite")
	}
	manifest.TakeHost(&r.Rule, r.RequestHeaders)
	switch {
	case r.Redirect != nil:
		r.backends = nil
	case !answers && !slices.ContainsFunc(r.backends, func(b backend) bool { return b.weight != 0 }):
		n.Warnf("this rule has no backend that takes calls, so it answers %d, as the Gateway API requires", noBackend)
		r.backends, r.Respond = nil, &routing.Response{Status: noBackend}
	}
	r.readPolicy(f)

	matches := f.Get("matches").Items()
	if len(matches) == 0 {
		return []rule{with(r, f.Absent())} // which matches everything
	}
	var rules []rule
	for _, match := range matches {
		r.Origin = match.Origin()
		rules = append(rules, with(r, match))
	}
	return rules
}

// addBackend reads one of backendRefs. The filters of a rule's only one are as good
// as the rule's.
func (r *rule) addBackend(n tree.Node, only bool, namespace string) {
	f := n.Fields("group", "kind", "name", "namespace", "port", "weight", "filters")
	b := backend{Backend: readBackend(f, namespace), weight: 1, at: n}
	if f.Has("weight") {
		b.weight = f.Get("weight").Number()
	}
	own := &rule{grpc: r.grpc}
	if only {
		own = r
	}
	request, response := r.RequestHeaders, r.ResponseHeaders
	own.RequestHeaders, own.ResponseHeaders = nil, nil
	own.readFilters(f.Get("filters").Items(), namespace)
	if !only && (own.Mirror != nil || own.Rewrite != nil || own.Redirect != nil) {
		f.Refuse("one of several backends may only edit headers", "filters")
	}
	if !only || request != nil || response != nil {
		b.request, b.response = own.RequestHeaders, own.ResponseHeaders
		r.RequestHeaders, r.ResponseHeaders = request, response
	}
	r.backends = append(r.backends, b)
}

func (r *rule) readPolicy(f tree.Fields) {
	timeouts := f.Get("timeouts").Fields("request", "backendRequest")
	r.Timeout = draft.Timeout(timeouts.Get("request"))
	if perTry := timeouts.Get("backendRequest").Duration(); perTry != 0 || f.Has("retry") {
		r.Retry = &retry.Policy{PerTryTimeout: perTry, WholeResponse: perTry != 0}
	}
	if f.Has("retry") {
		p := f.Get("retry").Fields("codes", "attempts", "backoff")
		r.Retry.Retries, r.Retry.OnlyListed, r.Retry.MinBackoff = 1, true, p.Get("backoff").Duration()
		if p.Has("attempts") {
			r.Retry.Retries = p.Get("attempts").Int()
		}
		for _, code := range p.Get("codes").Items() {
			r.Retry.On = append(r.Retry.On, code.Int())
		}
	}
}

// with returns the rule for one HTTPRouteMatch, which may be missing.
func (r rule) with(match tree.Node) rule {
	f := match.Fields("path", "method", "headers", "queryParams")
	path := f.Get("path").Fields("type", "value")
	value := "/"
	if path.Has("value") {
		value = path.Get("value").Text()
	}
	kind := path.Get("type").OneOf("PathPrefix", "Exact", "RegularExpression")
	switch {
	case kind == "RegularExpression":
		r.Match.Path, r.rank[0] = routing.Value{Op: routing.Regex, Text: value}, 1
	case !strings.HasPrefix(value, "/"):
		path.Get("value").Errorf("the path %s must start with /", tree.Quote(value))
	case kind == "Exact":
		r.Match.Path, r.rank[0] = routing.Value{Text: value}, 2
	default:
		if value = strings.TrimSuffix(value, "/"); value != "" {
			r.Match.Path = routing.Value{Op: routing.Under, Text: value}
		}
	}
	r.rank[1] = len(value)
	if f.Has("method") {
		r.Match.Method, r.rank[2] = routing.Value{Text: f.Get("method").Text()}, 1
	}
	r.matchHeaders(f.Get("headers"))
	r.rank[4] = conditions(f.Get("queryParams"), strings.Clone, func(name string, v routing.Value, _ tree.Node) {
		v.First = true
		draft.Put(&r.Match.Query, name, v)
	})
	if r.replacePrefix == nil {
		return r
	}
	if kind != "PathPrefix" {
		match.Errorf("ReplacePrefixMatch needs a match of type PathPrefix")
	}
	return r.replacing(value, strings.TrimSuffix(*r.replacePrefix, "/"))
}

func (r *rule) matchHeaders(list tree.Node) {
	r.rank[3] = conditions(list, http.CanonicalHeaderKey, func(name string, v routing.Value, at tree.Node) {
		manifest.MatchHeader(&r.Match, name, v, at)
	})
}

// replacing makes the rule replace one prefix of whole segments with another.
// Neither ends in a slash, so "" is the root.
func (r rule) replacing(from, to string) rule {
	if from == "" {
		from, to = "/", to+"/"
	}
	to = cmp.Or(to, "/")
	if r.Redirect != nil {
		redirect := *r.Redirect
		redirect.Prefix, redirect.Path, r.Redirect = from, to, &redirect
	} else {
		r.Rewrite = &routing.Rewrite{Prefix: from, Path: to, Host: r.Rewrite.Host}
	}
	return r
}

// conditions reads a list of header or query matches, and returns how many count.
func conditions(list tree.Node, canonical func(string) string, add func(string, routing.Value, tree.Node)) int {
	seen := map[string]bool{}
	for _, item := range list.Items() {
		f := item.Fields("type", "name", "value")
		name, v := f.Need("name").Text(), routing.Value{Text: f.Need("value").Text()}
		if f.Get("type").OneOf("Exact", "RegularExpression") != "Exact" {
			v.Op = routing.Regex
		}
		if seen[canonical(name)] {
			item.Warnf("this second condition on %s is ignored, as the Gateway API requires", tree.Quote(name))
			continue
		}
		seen[canonical(name)] = true
		add(name, v, item)
	}
	return len(seen)
}
