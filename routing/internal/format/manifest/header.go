package manifest

import (
	"cmp"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/fnmesh/fnmesh/routing"
	"github.com/fnmesh/fnmesh/routing/internal/format/draft"
	"github.com/fnmesh/fnmesh/routing/internal/format/tree"
)

// cookieIdiom is the regex that mesh tutorials use to find one cookie, with
// its usual variations. The name and value must be plain text.
var cookieIdiom = regexp.MustCompile(`^\^?\(\.\*\??;(?: [?*]?|\\s[?*])?\)\?\(?([\w-]+)=([\w-]+)\)?\(;\.\*\)\?\$?$`)

// MatchHeader adds a condition on a header to m.
//
// The cookie idiom becomes a condition on the cookie: as a regex, it misses
// the "a=1; NAME=VALUE" that browsers send.
func MatchHeader(m *routing.Match, name string, v routing.Value, at tree.Node) {
	if v.Op == routing.Regex && strings.EqualFold(name, "cookie") {
		if parts := cookieIdiom.FindStringSubmatch(v.Text); parts != nil && m.Cookies[parts[1]] == (routing.Value{}) {
			at.Warnf("this regex is read as a match on the cookie %s=%s, wherever it stands among the cookies", parts[1], parts[2])
			draft.Put(&m.Cookies, parts[1], routing.Value{Text: parts[2], Not: v.Not})
			return
		}
	}
	draft.Put(&m.Headers, name, v)
}

// EditsFor gives one destination of a rule its own header edits, which may be nil.
// Call it before the destination's weight is added to the rule.
func EditsFor(rule *routing.Rule, ref string, request, response *routing.HeaderEdits, at tree.Node) {
	same := reflect.DeepEqual(request, rule.RequestHeadersFor[ref]) && reflect.DeepEqual(response, rule.ResponseHeadersFor[ref])
	if _, twice := rule.To[ref]; twice && !same {
		at.Errorf("a destination that is listed twice cannot have different header edits")
	}
	if request != nil {
		draft.Put(&rule.RequestHeadersFor, ref, request)
	}
	if response != nil {
		draft.Put(&rule.ResponseHeadersFor, ref, response)
	}
}

// TakeHost turns an edit of the request's Host header into the rule's rewrite,
// unless that names a host already. edits may be nil.
func TakeHost(rule *routing.Rule, edits *routing.HeaderEdits) {
	if edits == nil {
		return
	}
	for _, values := range []map[string]string{edits.Set, edits.Add} {
		for _, name := range slices.Sorted(maps.Keys(values)) {
			if strings.EqualFold(name, "host") || name == ":authority" {
				rule.Rewrite = cmp.Or(rule.Rewrite, &routing.Rewrite{})
				rule.Rewrite.Host = cmp.Or(rule.Rewrite.Host, values[name])
				delete(values, name)
			}
		}
	}
}
