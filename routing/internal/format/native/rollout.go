package native

import (
	"cmp"
	"encoding"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v4"

	"github.com/fnmesh/fnmesh/routing"
	"github.com/fnmesh/fnmesh/routing/internal/format/tree"
	"github.com/fnmesh/fnmesh/routing/internal/plan"
	"github.com/fnmesh/fnmesh/routing/internal/webhook"
)

func readPolicy(n tree.Node) *plan.Plan {
	p, keys := new(plan.Plan), []string{}
	for _, field := range plan.Fields(p) {
		keys = append(keys, field.Key)
	}
	pairs := slices.DeleteFunc(n.Pairs(), func(n tree.Node) bool {
		particular := slices.Contains([]string{"canary", "rivals", "baseline", "with", "within", "wait"}, n.Key)
		if particular {
			n.Errorf(`a policy is for every rollout, so give %s to "rollout start"`, n.Key)
		}
		return particular
	})
	f := filled(n.Select(pairs, keys...))
	for _, field := range plan.Fields(p) {
		if !f.Has(field.Key) {
			continue
		}
		switch n := f.Get(field.Key); v := field.Value.(type) {
		case *bool:
			*v = n.Bool()
			if !*v {
				p.Off = append(p.Off, field.Key)
			}
		case *string:
			*v = n.Text()
		case *[]string:
			*v = append([]string{}, n.Texts()...) // not nil, so that an empty list overrides
		case *float64:
			*v = positive(n, tree.Node.Number)
		case *[]float64:
			*v = tree.List(n, tree.Node.Number)
			if n.IsList() && *v == nil {
				n.Errorf("steps lists none; leave it out for the default")
			}
		case *time.Duration:
			if field.Key == "warmup" {
				*v = max(n.Duration(), time.Nanosecond) // since 0 asks for the default
			} else {
				*v = positive(n, tree.Node.Duration)
			}
		case encoding.TextUnmarshaler:
			text := n.Text()
			if strings.HasSuffix(text, "d") { // days, as in every duration of a file
				text = n.Duration().String()
			}
			if err := v.UnmarshalText([]byte(text)); err != nil {
				n.Errorf("%v", err)
			}
		}
	}
	return p
}

func writePolicy(p *plan.Plan) *yaml.Node {
	if p == nil {
		return nil
	}
	var pairs []pair
	for _, field := range plan.Fields(p) {
		var n *yaml.Node
		switch v := field.Value.(type) {
		case *bool:
			if *v || slices.Contains(p.Off, field.Key) {
				n = boolean(*v)
			}
		case *string:
			n = text(*v)
		case *[]string:
			if *v != nil {
				n = cmp.Or(list(*v, anyText), &yaml.Node{Kind: yaml.SequenceNode})
			}
		case *float64:
			n = number(*v)
		case *[]float64:
			n = list(*v, anyNumber)
		case *time.Duration:
			n = duration(*v)
		case interface {
			encoding.TextMarshaler
			IsZero() bool
		}:
			if written, err := v.MarshalText(); err == nil && !v.IsZero() {
				n = plain(string(written))
			}
		}
		pairs = append(pairs, pair{field.Key, n})
	}
	return flow(pairs...)
}

func readReceivers(n tree.Node) []routing.Receiver {
	if n.IsScalar() { // and may be the URL, which the usual message would quote
		n.Errorf("notify must be a list of receivers")
		return nil
	}
	return tree.Valid(n.Items(), readReceiver)
}

func readReceiver(n tree.Node) routing.Receiver {
	if !n.IsMap() {
		n.Errorf("a receiver must be a mapping, such as {url: \"${SLACK_URL}\", format: slack}")
		return routing.Receiver{}
	}
	f := fields(n, "url", "format", "secret")
	r := routing.Receiver{URL: strings.TrimSpace(f.Need("url").Text()), Origin: n.Origin()}
	if f.Has("format") {
		r.Format = f.Get("format").OneOf(webhook.CloudEvents, webhook.Slack)
	}
	if f.Has("secret") {
		r.Secret = strings.TrimSpace(f.Need("secret").Text())
	}
	return r
}

func writeReceiver(r routing.Receiver) *yaml.Node {
	return flow(pair{"url", text(r.URL)}, pair{"format", text(r.Format)}, pair{"secret", text(r.Secret)})
}
