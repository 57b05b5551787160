package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/fnmesh/fnmesh/revision"
	"github.com/fnmesh/fnmesh/routing"
	"github.com/fnmesh/fnmesh/routing/admin"
)

// printAnswer writes an answer for people, apart from its Error.
func printAnswer(w printer, a admin.Answer) {
	if a.Function == "" {
		return
	}
	table, flush := w.columns()
	for _, row := range [][2]string{
		{"function", a.Function},
		{"revision", a.Revision},
		{"response", flow(a.Response)},
		{"chosen by", chooser(a)},
		{"split", split(a)},
		{"chain pinned to", byFunction("", a.ChainPins)},
		{"image", a.Image},
		{"endpoints", strings.Join(a.Endpoints, " ")},
		{"path", a.Path},
		{"lane", a.Lane},
		{"fallback", a.Fallback},
		{"fault", flow(a.Fault)},
		{"retry", flow(a.Retry)},
		{"timeout", a.Timeout},
		{"mirror", flow(a.Mirror)},
		{"rewrite", flow(a.Rewrite)},
		{"request headers", flow(a.RequestHeaders)},
		{"response headers", flow(a.ResponseHeaders)},
		{"own request headers", flow(a.OwnRequestHeaders)},
		{"own response headers", flow(a.OwnResponseHeaders)},
	} {
		if row[1] != "" {
			table.printf("%s\t%s\n", row[0], row[1])
		}
	}
	if len(a.Rules) > 0 {
		table.printf("\nRULE\tMATCHED\tWHY\n")
	}
	for _, rule := range a.Rules {
		matched := "no"
		if rule.Matched {
			matched = "yes"
		}
		table.printf("%s\t%s\t%s\n", rule.Origin, matched, rule.Why)
	}
	flush()
}

func chooser(a admin.Answer) string {
	if a.Reason == "" {
		return ""
	}
	text := "the " + string(a.Reason)
	if a.Reason == routing.ByRule && a.Origin != "" {
		text += " at " + a.Origin
	}
	if a.Ref != "" {
		text += ", which names " + a.Ref
	}
	if a.Reason != routing.ByRule && a.Origin != "" {
		text += " (" + a.Origin + ")"
	}
	return text
}

// byFunction lists each function with its reference, after a prefix.
func byFunction(prefix string, refs map[string]string) string {
	var items []string
	for _, function := range slices.Sorted(maps.Keys(refs)) {
		items = append(items, prefix+function+" "+refs[function])
	}
	return strings.Join(items, ", ")
}

func split(a admin.Answer) string {
	if len(a.Shares) < 2 {
		return ""
	}
	var shares []string
	for _, tag := range slices.SortedFunc(maps.Keys(a.Shares), revision.CompareTags) {
		shares = append(shares, fmt.Sprintf("%s %.4g%%", tag, 100*a.Shares[tag]))
	}
	if !a.Sticky {
		return strings.Join(shares, ", ") + "; this request has no sticky key, so its revision is drawn at random"
	}
	return strings.Join(shares, ", ") + "; by the sticky key"
}

// flow returns an action's JSON, on one line, or "" for nil.
func flow[T any](action *T) string {
	if action == nil {
		return ""
	}
	text, _ := json.MarshalIndent(action, "", "") // these types always encode
	return strings.NewReplacer("{\n", "{", "\n}", "}", "[\n", "[", "\n]", "]", "\n", " ").Replace(string(text))
}
