package routing

import (
	"cmp"
	"net/http"
	"slices"
	"time"

	"github.com/fnmesh/fnmesh/internal/wire/address"
	"github.com/fnmesh/fnmesh/internal/wire/chain"
	"github.com/fnmesh/fnmesh/retry"
	"github.com/fnmesh/fnmesh/revision"
	"github.com/fnmesh/fnmesh/routing/internal/match"
	"github.com/fnmesh/fnmesh/routing/internal/steer"
	"github.com/fnmesh/fnmesh/routing/internal/urlpath"
)

// A decision is all that is settled about a call but its replica.
type decision struct {
	actions
	// at is the address. Its function's rules decided, though a link or a fallback may
	// lead from there to another.
	at         location
	passedOver []*function // whose rules let the call fall through
	function   *function
	instance   *instance
	path       string // as the function sees it

	undirected  bool // its caller is held to no version
	reason      Reason
	ref, origin string
	rule        *rule // whose destination the call got, or a steer took the place of

	// A steer leaves its ID if it drew the revision at random, and its baseline.
	steer    uint64
	baseline *instance
	shadow   *steering
	turn     uint32 // of a second look that drew it again
}

// policy returns the rules' retry policy, or else that of the function which serves.
func (d *decision) policy() *retry.Policy { return cmp.Or(d.retry, d.function.settings.retry) }

// timeLimit does the same for the timeout. It is 0 for none.
func (d *decision) timeLimit() time.Duration {
	return max(cmp.Or(d.timeout, d.function.settings.timeout), 0)
}

// decide fills in the decision on a request, or else as much of it as is settled. It
// tells why of the rules, if that is not nil.
func (in *request) decide(d *decision, target Target, why *explanation) *Error {
	if in.req.Method == http.MethodConnect {
		return badRequest("the request has no path")
	}
	l := locator{table: in.table, host: cmp.Or(in.named, in.req.Host), named: in.named != "", public: in.public, entrance: in.entrance()}
	for ; ; l.passed++ {
		err := l.locate(cmp.Or(urlpath.Raw(in.req.URL), "/"), target)
		d.at, d.function, d.path, d.ref = l.location, l.function, l.path, l.ref
		if err == nil {
			err = in.joinChain(d.function, target.Key)
		}
		if err != nil {
			return err
		}
		general, claimed := d.applyRules(in, why)
		if d.answer != nil || claimed || !l.fallsThrough() {
			return d.settle(in, general, why)
		}
		*d = decision{passedOver: append(d.passedOver, d.function)}
	}
}

// joinChain checks the chain that the call is part of, or starts one.
func (in *request) joinChain(f *function, key string) *Error {
	if limit := in.table.limits.Depth; in.chain.Depth >= limit {
		return newError(http.StatusLoopDetected, chain.CodeTooDeep, "the chain of calls is past the limit of %d (limits.depth)", limit)
	}
	if in.chain.Signature != "" || in.chain.Mirror || in.chain.Attributes != nil {
		if err := in.verify(); err != nil {
			return err
		}
	}
	if t := in.table; t.hooks.attributes != nil || t.attributeHeaders != nil || t.hooks.header != nil {
		if err := in.vouch(f.name); err != nil {
			return err
		}
	}
	if in.chain.Depth == 0 && !in.explains && !in.table.conditions.Empty() {
		in.chain.Met = in.table.conditions.Met(in.req)
	}
	return in.settleKey(key, f.settings.sticky)
}

// applyRules layers the rules' actions. It reports whether the call got as far as the
// function's general rule undirected, and whether any with a destination matched, even a
// withdrawn one.
func (d *decision) applyRules(in *request, why *explanation) (general, claimed bool) {
	f, ended := d.function, false
	d.lane, general = in.chain.Lane, true
	why.reset()
	for i := 0; i < len(f.rules) && (!ended || why != nil); i++ {
		r := &f.rules[i]
		if ended {
			why.add(r, i, false, "not reached: an earlier rule is final")
			continue
		}
		if failed := r.firstUnmet(in, d.path); failed != nil {
			if why != nil {
				why.add(r, i, false, failed.Unmet())
			}
			continue
		}
		if words := r.answer.pointless(in, &d.at); words != "" {
			why.add(r, i, false, words)
			continue
		}
		offered := r.actions
		claimed, ended = claimed || r.refs != nil, r.final
		general = general && (!ended || i >= f.generalRule)
		if d.to == nil && d.answer == nil && (r.to != nil || r.answer != nil) {
			d.rule, general = r, i >= f.generalRule
		} else if r.refs != nil {
			offered.fallback = nil // it stands in for this rule's destination only
		}
		if why != nil {
			why.add(r, i, true, r.contribution(d.adds(&offered)))
		}
		d.fill(&offered, nil)
	}
	return general, claimed
}

func (r *rule) firstUnmet(in *request, path string) *match.Condition {
	for i := range r.conditions {
		if !in.meets(&r.conditions[i], path) {
			return &r.conditions[i]
		}
	}
	return nil
}

// settle finishes a decision whose rules have been applied.
func (d *decision) settle(in *request, general bool, why *explanation) *Error {
	f, key := d.function, in.chain.Key
	if d.answer != nil && (!general || f.steers.general == nil || d.at.pinned != nil) {
		d.reason, d.origin = ByRule, d.rule.origin
		return d.answer.give(in, &d.at, d.responseHeaders)
	}
	if f.steers.hasFault {
		d.fault = f.steers.fault
	}
	if isPreflight(in.req) {
		d.fault = nil
	}
	if d.rewrite != nil {
		d.path = d.rewrite.apply(d.path)
		if address.HasDotSegment(d.path) { // as replacing /a by / makes of "/a.."
			return badRequest("the rewritten path has a dot segment")
		}
	}

	if err := d.chooseDestination(in); err != nil {
		return err
	}
	general = general && (d.reason == ByRule || d.reason == ByDefault)
	switch s := f.steers.general; {
	case s == nil:
	case general, d.leavesOpen(in, s):
		d.steerGeneral(s, key)
		why.addSteer(s)
	case d.reason == ByLane && d.lane == s.Lane && s.Shadow == nil: // it joined further up its chain
		d.steer = s.ID
	}
	if err := d.checkDestination(in); err != nil {
		return err
	}

	d.instance = d.to.pick(key)
	d.function = d.instance.function
	if s := d.function.steers.within; s != nil {
		d.noteWithin(s, key)
	}
	if err := d.respectClient(in, d.reason == ByDefault || general && d.function == f); err != nil {
		d.instance = nil
		return err
	}
	d.takeOwnEdits(key)
	if in.chain.Mirror {
		return d.admitCopy(in)
	}
	return nil
}

// respectClient has the call meet the revision that its client, its chain and its caller
// expect, of which each overrules those before it.
func (d *decision) respectClient(in *request, general bool) (err *Error) {
	f := d.function
	if f.skew.recent != nil && in.chain.Depth == 0 && f == d.at.function {
		d.stayOnDeploy(in, general)
	}
	if d.steer != 0 && d.reason != ByDeployment {
		d.lookAgain(in, cmp.Or(f.steers.within, f.steers.general))
	}
	if in.chain.Revision != "" {
		in.joinSide(in.table.instance(in.chain.From, in.chain.Revision))
	}
	if in.chain.Pins != "" || len(in.table.releases) > 0 {
		err = d.keepToSide(in, general)
	}
	if f.held != nil && err == nil {
		err = d.keepWithin(in)
	}
	if d.instance.side != "" {
		in.joinSide(d.instance)
	}
	d.undirected = general && (f.held == nil || f.held[steer.Caller{Function: in.chain.From, Tag: in.chain.Revision}] == nil)
	if met := &d.instance.load.met; general && d.reason != ByUses && err == nil && !in.explains && !in.chain.Mirror && !met.Load() {
		met.Store(true)
	}
	return err
}

// chooseDestination applies the order of precedence. Each step that leads only
// to withdrawn revisions yields to the next.
func (d *decision) chooseDestination(in *request) (err *Error) {
	f, r := d.function, d.rule
	var ref string
	var chosen *destination
	if d.at.pinned == nil && in.table.hooks.decider != nil {
		ref, chosen, err = in.askDecider(f)
	}
	switch {
	case d.at.pinned != nil:
		d.to, d.reason, d.fallback = d.at.pinned, ByAddress, nil
	case chosen != nil || err != nil:
		d.to, d.reason, d.ref = chosen, ByDecider, ref
	case f.aliases[d.lane] != nil:
		d.to, d.reason, d.ref = f.aliases[d.lane], ByLane, d.lane
	case r != nil:
		d.reason, d.ref, d.origin = ByRule, "", r.origin
		if len(r.refs) == 1 {
			d.ref = r.refs[0]
		}
		return nil
	default:
		d.to, d.reason, d.ref = f.byDefault, ByDefault, f.defaultRef
	}
	d.rule = nil
	if d.fallback != nil && d.fallback.tied {
		d.fallback = nil
	}
	return err
}

func (in *request) askDecider(f *function) (ref string, _ *destination, _ *Error) {
	revisions := slices.DeleteFunc(slices.Clone(f.set.All()), func(r revision.Revision) bool { return r.Withdrawn })
	var choice Choice
	if err := guard("decision function", func() { choice = in.table.hooks.decider(in.req, f.name, revisions) }); err != nil {
		return "", nil, err
	}
	in.setAll(choice.Header)
	if choice.Ref == "" {
		return "", nil, nil
	}
	to, err := f.resolveOrPass(choice.Ref)
	if err != nil {
		return "", nil, newError(http.StatusInternalServerError, chain.CodeEmbedder,
			"the gateway's decision function chose %.130q, which %s does not have", choice.Ref, f.name).because(err)
	}
	return choice.Ref, to, nil
}

func (d *decision) checkDestination(in *request) *Error {
	switch f := d.function; {
	case d.to == nil && f.defaultRef == noDefault:
		return notFound("no rule of %s matches this call", f.name)
	case in.table.pending && (d.to == nil || d.to.lost != ""):
		return unavailable(stillPending)
	case d.to == nil, d.to.lost != "" && in.public:
		return unavailable("%s has no revision to serve this call", f.name)
	case d.to.lost != "":
		return unavailable("%s has no revision %q; %s", f.name, d.to.lost, f.inventory())
	}
	return nil
}
