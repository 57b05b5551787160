package native

import (
	"time"

	"github.com/fnmesh/fnmesh/retry"
	"github.com/fnmesh/fnmesh/revision"
	"github.com/fnmesh/fnmesh/routing"
	"github.com/fnmesh/fnmesh/routing/internal/format/draft"
	"github.com/fnmesh/fnmesh/routing/internal/format/tree"
	"github.com/fnmesh/fnmesh/routing/internal/retrykeys"
	"github.com/fnmesh/fnmesh/routing/internal/rpc"
)

// ops names the tests that compare with a text.
var ops = map[string]routing.Op{
	"exact": routing.Exact, "prefix": routing.Prefix, "under": routing.Under, "regex": routing.Regex, "semver": routing.Semver,
}

func readRule(n tree.Node) routing.Rule {
	f := fields(n, "match", "to", "redirect", "respond", "fallback", "lane", "fault", "retry", "timeout", "mirror", "rewrite",
		"request_headers", "response_headers", "request_headers_for", "response_headers_for", "final")
	return routing.Rule{
		Match:              readMatch(f.Get("match")),
		To:                 optional(f.Get("to"), readWeights),
		Redirect:           optional(f.Get("redirect"), readRedirect),
		Respond:            optional(f.Get("respond"), readResponse),
		Fallback:           f.Get("fallback").Text(),
		Lane:               f.Get("lane").Text(),
		Fault:              optional(f.Get("fault"), readFault),
		Retry:              optional(f.Get("retry"), readRetry),
		Timeout:            draft.Timeout(f.Get("timeout")),
		Mirror:             optional(f.Get("mirror"), readMirror),
		Rewrite:            optional(f.Get("rewrite"), readRewrite),
		RequestHeaders:     optional(f.Get("request_headers"), readHeaderEdits),
		ResponseHeaders:    optional(f.Get("response_headers"), readHeaderEdits),
		RequestHeadersFor:  tree.Map(f.Get("request_headers_for"), readHeaderEdits),
		ResponseHeadersFor: tree.Map(f.Get("response_headers_for"), readHeaderEdits),
		Final:              f.Get("final").Bool(),
		Origin:             n.Origin(),
	}
}

func optional[T any](n tree.Node, read func(tree.Node) T) (zero T) {
	if n.Missing() {
		return zero
	}
	return read(n)
}

func readMatch(n tree.Node) routing.Match {
	f := fields(n, "from", "entrance", "method", "path", "headers", "cookies", "query", "attributes", "percent")
	return routing.Match{
		From:       f.Get("from").Text(),
		Entrance:   f.Get("entrance").Text(),
		Method:     optional(f.Get("method"), readValue),
		Path:       optional(f.Get("path"), readValue),
		Headers:    tree.Map(f.Get("headers"), readValue),
		Cookies:    tree.Map(f.Get("cookies"), readValue),
		Query:      tree.Map(f.Get("query"), readValue),
		Attributes: tree.Map(f.Get("attributes"), readValue),
		Percent:    optional(f.Get("percent"), readPercent),
	}
}

func readPercent(n tree.Node) *float64 {
	percent := n.Number()
	return &percent
}

func readValue(n tree.Node) routing.Value {
	if n.Missing() {
		n.Errorf(`%s has no value; write "" for an empty one, or {present: true}`, tree.Quote(n.Key))
	}
	if !n.IsMap() {
		return routing.Value{Text: n.Text()}
	}
	f := fields(n, "exact", "prefix", "under", "regex", "semver", "present", "not", "first")
	v, tests := routing.Value{Not: f.Get("not").Bool(), First: f.Get("first").Bool()}, len(n.Pairs())
	for _, test := range f.All {
		switch op, compares := ops[test.Key]; {
		case compares:
			v.Op, v.Text = op, test.Text()
		case test.Key != "present":
			tests--
		case test.Bool():
			v.Op = routing.Present
		default:
			v.Op = routing.Absent
		}
	}
	if tests != 1 {
		n.Errorf("%s needs exactly one of exact, prefix, under, regex, semver and present", tree.Quote(n.Key))
	}
	return v
}

func readWeights(n tree.Node) revision.Weights {
	if n.IsScalar() {
		return revision.To(n.Text())
	}
	if !n.IsMap() || len(n.Pairs()) == 0 {
		n.Errorf("%s must be a reference, or weights such as {v1: 90, v2: 10}", tree.Quote(n.Key))
		return nil
	}
	return tree.Map(n, func(weight tree.Node) float64 {
		if weight.Missing() {
			weight.Errorf("%s has no weight", tree.Quote(weight.Key))
		}
		return weight.Number()
	})
}

func readFault(n tree.Node) *routing.Fault {
	f := fields(n, "abort", "delay")
	var fault routing.Fault
	if f.Has("abort") {
		abort := fields(f.Get("abort"), "percent", "status")
		fault.Abort = routing.Abort{Percent: abort.Need("percent").Number(), Status: abort.Need("status").Int()}
	}
	if f.Has("delay") {
		delay := fields(f.Get("delay"), "percent", "duration")
		fault.Delay = routing.Delay{Percent: delay.Need("percent").Number(), Duration: delay.Need("duration").Duration()}
	}
	return &fault
}

func readRetry(n tree.Node) *retry.Policy {
	p := new(retry.Policy)
	var keys []string
	for _, field := range retrykeys.Of(p) {
		keys = append(keys, field.Key)
	}
	f := fields(n, keys...)
	for _, field := range retrykeys.Of(p) {
		n := f.Get(field.Key)
		switch v := field.Value.(type) {
		case *int:
			*v = n.Int()
		case *bool:
			*v = n.Bool()
		case *float64:
			*v = positive(n, tree.Node.Number)
		case *time.Duration:
			if field.HasDefault {
				*v = positive(n, tree.Node.Duration)
			} else {
				*v = n.Duration()
			}
		case *[]int:
			*v = tree.List(n, readStatus)
		}
	}
	return p
}

// readStatus reads one of HTTP, or one of gRPC by its name.
func readStatus(n tree.Node) int {
	if status, ok := rpc.Status(n.Text()); ok {
		return status
	}
	status := n.Int()
	if rpc.IsStatus(status) { // which is as likely to be meant for 5xx
		n.Errorf("%d is no status of HTTP; for that of gRPC, write %s", status, rpc.Name(status))
	}
	return status
}

func readMirror(n tree.Node) *routing.Mirror {
	if n.IsScalar() {
		return &routing.Mirror{To: n.Text()}
	}
	f := fields(n, "to", "percent")
	return &routing.Mirror{To: f.Need("to").Text(), Percent: optional(f.Get("percent"), readPercent)}
}

func readRewrite(n tree.Node) *routing.Rewrite {
	if n.IsScalar() {
		return &routing.Rewrite{Path: n.Text()}
	}
	f := fields(n, "prefix", "path", "host")
	return &routing.Rewrite{Prefix: f.Get("prefix").Text(), Path: f.Get("path").Text(), Host: f.Get("host").Text()}
}

func readRedirect(n tree.Node) *routing.Redirect {
	f := fields(n, "status", "scheme", "host", "port", "keep_port", "prefix", "path", "behind_proxy")
	return &routing.Redirect{
		Status:      positive(f.Get("status"), tree.Node.Int),
		Scheme:      f.Get("scheme").Text(),
		Host:        f.Get("host").Text(),
		Port:        positive(f.Get("port"), tree.Node.Int),
		KeepPort:    f.Get("keep_port").Bool(),
		Prefix:      f.Get("prefix").Text(),
		Path:        f.Get("path").Text(),
		BehindProxy: f.Get("behind_proxy").Bool(),
	}
}

func readResponse(n tree.Node) *routing.Response {
	f := fields(n, "status", "body")
	return &routing.Response{Status: f.Need("status").Int(), Body: f.Get("body").Text()}
}

func readHeaderEdits(n tree.Node) *routing.HeaderEdits {
	f := fields(n, "set", "add", "remove")
	return &routing.HeaderEdits{Set: f.Get("set").TextMap(), Add: f.Get("add").TextMap(), Remove: f.Get("remove").Texts()}
}
