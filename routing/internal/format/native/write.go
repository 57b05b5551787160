package native

import (
	"slices"
	"time"

	"go.yaml.in/yaml/v4"

	"github.com/fnmesh/fnmesh/retry"
	"github.com/fnmesh/fnmesh/revision"
	"github.com/fnmesh/fnmesh/routing"
	"github.com/fnmesh/fnmesh/routing/internal/retrykeys"
	"github.com/fnmesh/fnmesh/routing/internal/rpc"
)

// Write returns cfg as a native file. Under the secret keys, a value that came from a
// variable is written as that.
func Write(cfg routing.Config, secret []string) ([]byte, error) {
	v, r, l := cfg.Visitor, cfg.Replicas, cfg.Limits
	top := slices.Concat(
		[]pair{{"version", number(version)}, {"endpoint", text(cfg.Endpoint)}},
		writeSettings(cfg.Settings),
		[]pair{
			{"visitor", unlessEmpty(flow(
				pair{"name", text(v.Name)}, pair{"domain", text(v.Domain)},
				pair{"same_site", text(keyOf(sameSites, v.SameSite))},
				pair{"secure", flag(v.Secure)}, pair{"max_age", duration(v.MaxAge)}))},
			{"trusted_proxies", inline(list(cfg.TrustedProxies, stringer))},
			{"attributes", inline(sorted(cfg.Attributes, anyText))},
			{"show_attributes", inline(list(cfg.ShowAttributes, anyText))},
			{"replicas", unlessEmpty(flow(
				pair{"eject_after", number(r.EjectAfter)}, pair{"eject_for", duration(r.EjectFor)},
				pair{"max_connection_age", duration(r.MaxConnectionAge)}, pair{"cold_start", duration(r.ColdStart)},
				pair{"cold_calls", number(r.ColdCalls)}, pair{"max_idle", duration(r.MaxIdle)}))},
			{"limits", unlessEmpty(flow(
				pair{"revisions", number(l.Revisions)}, pair{"rules", number(l.Rules)},
				pair{"replay_bytes", number(l.ReplayBytes)}, pair{"depth", number(l.Depth)}, pair{"mirrors", number(l.Mirrors)},
				pair{"calls", number(l.Calls)}, pair{"waiting", number(l.Waiting)}, pair{"kept_bytes", number(l.KeptBytes)},
				pair{"header_bytes", number(l.HeaderBytes)}, pair{"upload_idle", duration(l.UploadIdle)}))},
			{"notify", list(cfg.Notify, writeReceiver)},
			{"functions", sorted(cfg.Functions, writeFunction)},
			{"hosts", list(cfg.Hosts, writeHost)},
		})
	doc := block(top...)
	restoreVariables(doc, cfg.Variables, secret, false)
	return yaml.Dump(doc, yaml.WithIndent(2), yaml.WithCompactSeqIndent(false),
		yaml.WithLineWidth(-1), yaml.WithQuotePreference(yaml.QuoteDouble))
}

func writeSettings(s routing.Settings) []pair {
	return []pair{
		{"sticky", inline(list(s.Sticky, anyText))}, {"pin_in_path", unlessNil(s.PinInPath, boolean)},
		{"pins", unlessNil(s.Pins, writePins)}, {"skew", unlessNil(s.Skew, boolean)},
		{"retry", writeRetry(s.Retry)}, {"timeout", timeout(s.Timeout)}, {"rollout", writePolicy(s.Rollout)},
	}
}

func writePins(p routing.Pins) *yaml.Node {
	if p.None || len(p.Only) == 0 {
		return boolean(!p.None)
	}
	return inline(list(p.Only, anyText))
}

func writeFunction(f routing.Function) *yaml.Node {
	position := 0
	return block(slices.Concat(
		[]pair{{"private", flag(f.Private)}, {"hosts_only", flag(f.HostsOnly)}, {"takes_copies", flag(f.TakesCopies)}, {"default", text(f.Default)}},
		[]pair{{"keep_host", flag(f.KeepHost)}, {"contract", text(f.Contract)}},
		writeSettings(f.Settings),
		[]pair{
			{"revisions", list(f.Revisions, func(r revision.Revision) *yaml.Node {
				position++
				return writeRevision(r, position)
			})},
			{"aliases", sorted(f.Aliases, writeWeights)},
			{"rules", list(f.Rules, writeRule)},
		})...)
}

func writeRevision(r revision.Revision, position int) *yaml.Node {
	var deployed, num *yaml.Node
	if !r.Deployed.IsZero() {
		deployed = plain(r.Deployed.UTC().Format(time.RFC3339Nano))
	}
	if r.Number != position {
		num = anyNumber(r.Number)
	}
	return block(
		pair{"tag", text(r.Tag)}, pair{"image", text(r.Image)}, pair{"deployed", deployed}, pair{"number", num},
		pair{"labels", inline(sorted(r.Labels, anyText))}, pair{"uses", inline(sorted(r.Uses, anyText))},
		pair{"candidate", flag(r.Candidate)}, pair{"withdrawn", flag(r.Withdrawn)},
		pair{"deployment", text(r.Deployment)}, pair{"endpoints", inline(list(r.Endpoints, anyText))})
}

func writeHost(h routing.Host) *yaml.Node {
	return flow(pair{"host", text(h.Host)}, pair{"path", text(h.Path)}, pair{"keep_path", flag(h.KeepPath)},
		pair{"function", text(h.Function)}, pair{"ref", text(h.Ref)},
		pair{"entrance", text(h.Entrance)}, pair{"fall_through", flag(h.FallThrough)})
}

func writeRule(r routing.Rule) *yaml.Node {
	var redirect, respond, fault, mirror, rewrite *yaml.Node
	if d := r.Redirect; d != nil {
		redirect = flow(pair{"status", number(d.Status)}, pair{"scheme", text(d.Scheme)}, pair{"host", text(d.Host)},
			pair{"port", number(d.Port)}, pair{"keep_port", flag(d.KeepPort)},
			pair{"prefix", text(d.Prefix)}, pair{"path", text(d.Path)}, pair{"behind_proxy", flag(d.BehindProxy)})
	}
	if r.Respond != nil {
		respond = flow(pair{"status", anyNumber(r.Respond.Status)}, pair{"body", text(r.Respond.Body)})
	}
	if f := r.Fault; f != nil {
		var abort, delay *yaml.Node
		if f.Abort != (routing.Abort{}) {
			abort = flow(pair{"percent", anyNumber(f.Abort.Percent)}, pair{"status", anyNumber(f.Abort.Status)})
		}
		if f.Delay != (routing.Delay{}) {
			delay = flow(pair{"percent", anyNumber(f.Delay.Percent)}, pair{"duration", anyDuration(f.Delay.Duration)})
		}
		fault = flow(pair{"abort", abort}, pair{"delay", delay})
	}
	if m := r.Mirror; m != nil {
		mirror = anyText(m.To)
		if m.Percent != nil {
			mirror = flow(pair{"to", mirror}, pair{"percent", anyNumber(*m.Percent)})
		}
	}
	if w := r.Rewrite; w != nil {
		rewrite = flow(pair{"prefix", text(w.Prefix)}, pair{"path", text(w.Path)}, pair{"host", text(w.Host)})
	}
	return block(
		pair{"match", writeMatch(r.Match)}, pair{"to", writeWeights(r.To)}, pair{"redirect", redirect}, pair{"respond", respond},
		pair{"fallback", text(r.Fallback)}, pair{"lane", text(r.Lane)},
		pair{"fault", fault}, pair{"retry", writeRetry(r.Retry)}, pair{"timeout", timeout(r.Timeout)},
		pair{"mirror", mirror}, pair{"rewrite", rewrite},
		pair{"request_headers", writeHeaderEdits(r.RequestHeaders)},
		pair{"response_headers", writeHeaderEdits(r.ResponseHeaders)},
		pair{"request_headers_for", sorted(r.RequestHeadersFor, writeHeaderEdits)},
		pair{"response_headers_for", sorted(r.ResponseHeadersFor, writeHeaderEdits)},
		pair{"final", flag(r.Final)})
}

func writeMatch(m routing.Match) *yaml.Node {
	return unlessEmpty(flow(
		pair{"from", text(m.From)}, pair{"entrance", text(m.Entrance)},
		pair{"method", unlessDefault(m.Method, writeValue)}, pair{"path", unlessDefault(m.Path, writeValue)},
		pair{"headers", sorted(m.Headers, writeValue)}, pair{"cookies", sorted(m.Cookies, writeValue)},
		pair{"query", sorted(m.Query, writeValue)}, pair{"attributes", sorted(m.Attributes, writeValue)},
		pair{"percent", unlessNil(m.Percent, anyNumber)}))
}

func writeValue(v routing.Value) *yaml.Node {
	test := pair{keyOf(ops, v.Op), anyText(v.Text)}
	switch {
	case v == routing.Value{Text: v.Text}:
		return test.value
	case v.Op == routing.Present, v.Op == routing.Absent:
		test = pair{"present", boolean(v.Op == routing.Present)}
	}
	return flow(test, pair{"not", flag(v.Not)}, pair{"first", flag(v.First)})
}

func writeWeights(w revision.Weights) *yaml.Node {
	for ref, weight := range w {
		if len(w) == 1 && weight > 0 {
			return anyText(ref)
		}
	}
	return inline(sorted(w, anyNumber))
}

func writeRetry(p *retry.Policy) *yaml.Node {
	if p == nil {
		return nil
	}
	var pairs []pair
	for _, field := range retrykeys.Of(p) {
		var n *yaml.Node
		switch v := field.Value.(type) {
		case *int:
			n = anyNumber(*v)
		case *bool:
			n = flag(*v)
		case *float64:
			n = number(*v)
		case *time.Duration:
			n = duration(*v)
		case *[]int:
			n = list(*v, func(status int) *yaml.Node {
				if rpc.IsStatus(status) {
					return text(rpc.Name(status))
				}
				return anyNumber(status)
			})
		}
		pairs = append(pairs, pair{field.Key, n})
	}
	return flow(pairs...)
}

func writeHeaderEdits(e *routing.HeaderEdits) *yaml.Node {
	if e == nil {
		return nil
	}
	return block(pair{"remove", inline(list(e.Remove, anyText))},
		pair{"set", inline(sorted(e.Set, anyText))}, pair{"add", inline(sorted(e.Add, anyText))})
}
