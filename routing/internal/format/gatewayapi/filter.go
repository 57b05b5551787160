package gatewayapi

import (
	"github.com/fnmesh/fnmesh/routing"
	"github.com/fnmesh/fnmesh/routing/internal/format/draft"
	"github.com/fnmesh/fnmesh/routing/internal/format/tree"
)

// readFilters reports whether a filter would answer calls in place of a backend.
func (r *rule) readFilters(filters []tree.Node, namespace string) (answers bool) {
	seen := map[string]bool{"RequestMirror": r.Mirror != nil, "URLRewrite": r.Rewrite != nil, "RequestRedirect": r.Redirect != nil}
	kinds := []string{"RequestHeaderModifier", "ResponseHeaderModifier", "RequestMirror", "ExtensionRef"}
	if !r.grpc {
		kinds = append(kinds, "URLRewrite", "RequestRedirect", "CORS", "ExternalAuth")
	}
	for _, item := range filters {
		f := item.Fields("type", "requestHeaderModifier", "responseHeaderModifier", "requestMirror", "urlRewrite",
			"requestRedirect", "cors", "externalAuth", "extensionRef")
		if f.Need("type").Missing() {
			continue
		}
		kind := f.Get("type").OneOf(kinds...)
		if len(f.All) > 2 {
			item.Errorf("a filter has only its type and the one field for that type")
		}
		if seen[kind] && kind != "" {
			item.Errorf("a second %s is not supported: a rule has one", kind)
		}
		seen[kind] = true
		switch kind {
		case "RequestHeaderModifier":
			r.RequestHeaders = headerEdits(f.Need("requestHeaderModifier"))
		case "ResponseHeaderModifier":
			r.ResponseHeaders = headerEdits(f.Need("responseHeaderModifier"))
		case "RequestMirror":
			r.readMirror(f.Need("requestMirror"), namespace)
		case "URLRewrite":
			r.readRewrite(f.Need("urlRewrite"))
		case "CORS":
			item.Warnf("the CORS filter is ignored: the function must answer CORS requests itself")
		case "RequestRedirect":
			r.readRedirect(f.Need("requestRedirect"))
			answers = true
		case "ExternalAuth", "ExtensionRef":
			item.Errorf("%s is not supported, and a filter that may refuse calls cannot be skipped", kind)
			answers = true
		}
	}
	return answers
}

func headerEdits(n tree.Node) *routing.HeaderEdits {
	f := n.Fields("set", "add", "remove")
	read := func(list tree.Node) (headers map[string]string) {
		for _, item := range list.Items() {
			h := item.Fields("name", "value")
			name := h.Need("name").Text()
			if _, twice := headers[name]; twice {
				item.Errorf("the header %s is listed twice", tree.Quote(name))
			}
			draft.Put(&headers, name, h.Get("value").Text())
		}
		return headers
	}
	return &routing.HeaderEdits{Set: read(f.Get("set")), Add: read(f.Get("add")), Remove: f.Get("remove").Texts()}
}

func (r *rule) readMirror(n tree.Node, namespace string) {
	if n.Missing() {
		return
	}
	f := n.Fields("backendRef", "percent", "fraction")
	r.mirror = readBackend(f.Need("backendRef").Fields("group", "kind", "name", "namespace", "port"), namespace)
	r.Mirror = &routing.Mirror{}
	percent := f.Get("percent").Number()
	if f.Has("fraction") {
		fraction := f.Get("fraction").Fields("numerator", "denominator")
		percent = fraction.Need("numerator").Number()
		if denominator := fraction.Get("denominator"); denominator.Number() > 0 {
			percent = 100 * percent / denominator.Number()
		} else if !denominator.Missing() {
			denominator.Errorf("denominator must be more than 0")
		}
	}
	if f.Has("percent") || f.Has("fraction") {
		r.Mirror.Percent = &percent
	}
}

func (r *rule) readRewrite(n tree.Node) {
	f := n.Fields("hostname", "path")
	r.Rewrite = &routing.Rewrite{Host: f.Get("hostname").Text(), Path: r.readPath(f.Get("path"))}
}

func (r *rule) readRedirect(n tree.Node) {
	f := n.Fields("scheme", "hostname", "path", "port", "statusCode")
	r.Redirect = &routing.Redirect{
		Status: f.Get("statusCode").Int(),
		Scheme: f.Get("scheme").Text(),
		Host:   f.Get("hostname").Text(),
		Port:   f.Get("port").Int(),
		Path:   r.readPath(f.Get("path")),
	}
	// Only a new scheme drops the listener's port.
	r.Redirect.KeepPort = r.Redirect.Host != "" && r.Redirect.Scheme == "" && r.Redirect.Port == 0
}

// readPath reads an HTTPPathModifier, and returns its path if that is a whole one.
func (r *rule) readPath(n tree.Node) string {
	if n.Missing() {
		return ""
	}
	path := n.Fields("type", "replaceFullPath", "replacePrefixMatch")
	switch path.Need("type").OneOf("ReplaceFullPath", "ReplacePrefixMatch") {
	case "ReplaceFullPath":
		return path.Need("replaceFullPath").Text()
	case "ReplacePrefixMatch":
		if !path.Has("replacePrefixMatch") { // it may be ""
			path.Need("replacePrefixMatch")
		}
		prefix := path.Get("replacePrefixMatch").Text()
		r.replacePrefix = &prefix
	}
	return ""
}
