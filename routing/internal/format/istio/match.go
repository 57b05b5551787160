package istio

import (
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/fnmesh/fnmesh/routing"
	"github.com/fnmesh/fnmesh/routing/internal/format/draft"
	"github.com/fnmesh/fnmesh/routing/internal/format/manifest"
	"github.com/fnmesh/fnmesh/routing/internal/format/tree"
)

// matching returns the rule for one HTTPMatchRequest of a route. n may be missing.
// It reports false if the match is for no gateway of the VirtualService.
func (vs *virtualService) matching(rule routing.Rule, route tree.Fields, n tree.Node) (routing.Rule, bool) {
	f := n.Fields("name", "uri", "method", "headers", "withoutHeaders", "queryParams", "ignoreUriCase", "sourceLabels",
		"gateways", "scheme", "authority", "port", "sourceNamespace", "statPrefix")
	f.Refuse(noCondition, "sourceNamespace")
	f.Ignore("it only names Envoy's metrics", "statPrefix")
	rule.Match = readMatch(f)
	rule.Redirect = readRedirect(route.Get("redirect"), rule.Match.Path)
	if w := rewrite(route.Get("rewrite"), rule.Match.Path); w != nil {
		if w.Host == "" && rule.Rewrite != nil {
			w.Host = rule.Rewrite.Host
		}
		rule.Rewrite = w
	}
	if ignoreCase := f.Get("ignoreUriCase"); ignoreCase.Bool() {
		if rule.Rewrite != nil && rule.Rewrite.Prefix != "" || rule.Redirect != nil && rule.Redirect.Prefix != "" {
			ignoreCase.Errorf("ignoreUriCase is not supported with the rewrite of a prefix")
		}
		rule.Match.Path = foldCase(rule.Match.Path)
	}

	gateways, mesh := vs.gateways, vs.mesh
	if only, inMesh := vs.readGateways(f.Get("gateways")); only != nil || inMesh {
		gateways = slices.DeleteFunc(slices.Clone(gateways), func(g string) bool {
			return !slices.ContainsFunc(only, func(o string) bool { return strings.HasSuffix(g, o) || strings.HasSuffix(o, g) })
		})
		mesh = mesh && inMesh
	}
	switch {
	case len(gateways) == 0 && !mesh:
		f.Get("gateways").Warnf("this match is ignored, as it is by Istio: it names none of the VirtualService's gateways")
		return rule, false
	case len(gateways) == 0 && len(vs.gateways) > 0:
		rule.Match.Entrance = draft.Mesh
	case vs.mesh && !mesh:
		rule.Match.Entrance = draft.Public
	}

	someGateways := len(gateways) > 0 && len(gateways) < len(vs.gateways)
	if draft.IsUpgrade(rule.Redirect, vs.hosts) && (someGateways || f.Has("port") || f.Has("scheme")) {
		vs.draft.ForPlainListener(&rule)
		return rule, true
	}
	f.Refuse(noCondition, "scheme")
	if someGateways {
		f.Refuse("the public entrance stands for all of the VirtualService's gateways, and this leaves one out", "gateways")
	}
	if vs.onePort {
		f.Ignore("the router stands for the one port that the routes name", "port")
	} else {
		f.Refuse("an entrance has one port, and these routes differ by theirs", "port")
	}
	return rule, true
}

func readMatch(f tree.Fields) routing.Match {
	m := routing.Match{
		Path:   partMatch(f.Get("uri")),
		Method: partMatch(f.Get("method")),
		Query: tree.Map(f.Get("queryParams"), func(n tree.Node) routing.Value {
			v := stringMatch(n)
			v.First = v.Op != routing.Present
			return v
		}),
	}
	if m.Path == (routing.Value{Op: routing.Prefix, Text: "/"}) {
		m.Path = routing.Value{}
	}
	if host := partMatch(f.Get("authority")); host != (routing.Value{}) {
		draft.Put(&m.Headers, "Host", host)
	}
	for _, h := range f.Get("headers").Pairs() {
		if isHeader(h) {
			manifest.MatchHeader(&m, h.Key, stringMatch(h), h)
		}
	}
	for _, h := range f.Get("withoutHeaders").Pairs() {
		if !isHeader(h) {
			continue
		}
		v, name := stringMatch(h), h.Key
		if v.Not = true; v.Op == routing.Present {
			v = routing.Value{Op: routing.Absent}
		}
		// A header under both keys has two conditions, under two spellings.
		for _, spelling := range []string{http.CanonicalHeaderKey(name), strings.ToLower(name)} {
			if _, taken := m.Headers[name]; taken {
				name = spelling
			}
		}
		manifest.MatchHeader(&m, name, v, h)
	}
	for _, label := range f.Get("sourceLabels").Pairs() {
		if !slices.Contains([]string{"app", "app.kubernetes.io/name", "faas_function"}, label.Key) || m.From != "" {
			label.Errorf("the source label %s is not supported: rules know only the calling function, as one label such as app", tree.Quote(label.Key))
		} else {
			m.From = label.Text()
		}
	}
	return m
}

// isHeader reports whether a key under headers names one, and says why if not.
func isHeader(h tree.Node) bool {
	switch {
	case slices.Contains([]string{"uri", "scheme", "method", "authority"}, h.Key):
		h.Warnf("%s is ignored under headers, as it is by Istio", h.Key)
	case strings.HasPrefix(h.Key, "@") || strings.HasPrefix(h.Key, ":"):
		h.Errorf("%s is not supported: %s", tree.Quote(h.Key), noCondition)
	default:
		return true
	}
	return false
}

// foldCase makes an exact or prefix test ignore letter case. Istio leaves a
// regex as it is.
func foldCase(v routing.Value) routing.Value {
	if v.Text == "" || v.Op == routing.Regex {
		return v
	}
	pattern := "(?i)" + regexp.QuoteMeta(v.Text)
	if v.Op == routing.Prefix {
		pattern += ".*"
	}
	return routing.Value{Op: routing.Regex, Text: pattern}
}
