package routing

import (
	"cmp"
	"maps"
	"net/http"
	"strconv"
	"strings"

	"github.com/fnmesh/fnmesh/internal/wire/chain"
)

// Decide returns where a router would send r, and why. It does not change r or
// read its body. An error is an [*Error]; the Decision then holds what was
// settled before it, such as why no rule matched. No rollout hears of a call that you then send
// yourself, so for that use [Router.Transport].
func (t *Table) Decide(r *http.Request, target Target) (Decision, error) {
	in := &request{table: t, explains: true, public: !target.Mesh && target.From == ""}
	in.admit(r)
	in.vouched = in.public && target.Function != ""
	in.public = in.public && !in.vouched
	if target.From != "" {
		in.chain.From, in.chain.Revision, _ = strings.Cut(target.From, "@")
	}
	in.chain.Lane = cmp.Or(target.Lane, in.chain.Lane)
	var why explanation
	var d decision
	err := in.decide(&d, target, &why)

	out := Decision{
		Path: d.path, Reason: d.reason, Ref: d.ref, Origin: d.origin, Rules: why.rules,
		KeyHash: in.chain.Key, Sticky: in.chain.HasKey && !in.chain.Drawn, Lane: d.lane, Fault: d.fault,
		Rewrite: d.rewrite, RequestHeaders: d.requestHeaders.common, ResponseHeaders: d.responseHeaders.common,
		OwnRequestHeaders: d.requestHeaders.own, OwnResponseHeaders: d.responseHeaders.own,
	}
	if d.function != nil {
		out.Function, out.Retry, out.Timeout = d.function.name, d.policy(), d.timeLimit()
	}
	if d.fallback != nil {
		out.Fallback = d.fallback.ref
	}
	if d.mirror != nil {
		out.Mirror = &d.mirror.Mirror
	}
	if err != nil {
		if err.own != nil {
			out.Response, out.Location = &d.answer.Response, err.own.header.Get("Location")
		}
		return out, err
	}
	if n := &d.function.load.decided; n.Load() < manyDecisions {
		n.Add(1)
	}
	out.Revision, out.Shares = *d.instance.Revision, map[string]float64{}
	d.to.addShares(out.Shares, 1, d.function)
	if in.chain.Pins != "" {
		out.ChainPins = maps.Collect(chain.Pins(in.chain.Pins))
	}
	if r := t.releaseOf(out.Function); r != nil && d.reason == ByRelease && in.chain.Depth == 0 && 0 < r.percent && r.percent < 100 {
		clear(out.Shares)
		out.Shares[r.sides[0][out.Function]] += 1 - r.percent/100
		out.Shares[r.sides[1][out.Function]] += r.percent / 100
	}
	return out, nil
}

// manyDecisions are more than somebody asks for who only wants to know.
const manyDecisions = 20

// An explanation says what became of each rule. A nil one keeps nothing.
type explanation struct{ rules []RuleResult }

func (e *explanation) reset() {
	if e != nil {
		e.rules = nil
	}
}

func (e *explanation) add(r *rule, i int, matched bool, why string) {
	if e != nil {
		e.rules = append(e.rules, RuleResult{Origin: cmp.Or(r.origin, "rule "+strconv.Itoa(i+1)), Matched: matched, Why: why})
	}
}

func (e *explanation) addSteer(s *steering) {
	if e != nil {
		e.rules = append(e.rules, RuleResult{Origin: s.Origin, Matched: true, Why: "takes the place of the destination"})
	}
}

// contribution says what a matching rule did, given the actions that it added.
func (r *rule) contribution(added []string) string {
	text := "sets " + cmp.Or(strings.Join(added, ", "), "nothing new")
	if r.refs != nil && r.to == nil {
		text += "; its destination is withdrawn"
	}
	if r.final {
		text += "; final"
	}
	return text
}
