package routing

import (
	"cmp"
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/fnmesh/fnmesh/routing/internal/account"
	"github.com/fnmesh/fnmesh/routing/internal/contracts"
	"github.com/fnmesh/fnmesh/routing/internal/feed"
	"github.com/fnmesh/fnmesh/routing/internal/header"
	"github.com/fnmesh/fnmesh/routing/internal/match"
	"github.com/fnmesh/fnmesh/routing/internal/steer"
	"github.com/fnmesh/fnmesh/routing/internal/tagof"
)

// WithFeed has [Router.Mesh] stream the table to the clients of package direct, which
// then route most of their calls themselves. docs/direct.md says what that reveals.
//
// Observers, listeners, the tracer and any handler around Mesh do not see those calls.
// Instead count, unless it is nil, is given them in batches: each [Record] with the
// number that it stands for. It has only Call, Function, Revision, From, Outcome,
// Status, Code and Limit, a mean Duration, and Attempts of 0 or 1. All its names are
// the table's. count is called concurrently; admin.Meter's ObserveBatch fits.
//
// No call is routed directly while the router has [WithKey], [WithDecider],
// [WithHeader], [WithMiddleware], [WithTransport] or [WithHandlers].
func WithFeed(count func(batch iter.Seq2[Record, uint64])) Option {
	return func(o *options) { o.feed, o.count = true, count }
}

func (r *Router) startFeed() {
	if r.options.feed {
		r.feed = &feed.Server{Open: r.open, MaxStreams: r.defaultCalls / 4, Count: r.countDirect, Heard: r.hearDirect}
	}
}

// publish offers direct clients cfg and its steers, of which t is the table.
func (r *Router) publish(cfg Config, steers steer.Table, t *Table) {
	if r.feed == nil {
		return
	}
	e, previous := &feed.Edition{Offers: map[string]*feed.Offer{}}, cmp.Or(r.feed.Current(), new(feed.Edition))
	defer r.feed.Publish(e)
	if o := &r.options; o.key != nil || o.decider != nil || o.header != nil || o.middleware != nil || o.transport != nil {
		e.Shared.Withheld = errors.New("the gateway has code of its own for each call")
	} else {
		e.Shared.Data, e.Shared.Withheld = feed.Encode(&cfg)
	}
	if e.Shared.Withheld != nil {
		e.Route = func(_, _ string, _ bool) (feed.Route, error) { return feed.Route{}, e.Shared.Withheld }
		return
	}

	for name, f := range t.functions {
		source := [2]uint64{f.fingerprint.content, f.fingerprint.origins}
		offer := previous.Offers[name]
		if offer == nil || offer.Source != source {
			offer = f.offer(cfg.Functions[name], steers.Functions[name])
			offer.Source = source
		}
		if e.Offers[name] = offer; offer.Judged || t.releaseOf(name) != nil {
			e.Judged = append(e.Judged, xxhash.Sum64String(name))
		}
	}
	slices.Sort(e.Judged)
	e.Route = func(host, name string, trusted bool) (feed.Route, error) {
		route, err := t.directRoute(host, name)
		if err != nil {
			return route, err
		}
		offer := e.Offers[route.Function]
		if !trusted && (offer.Judged || steers.HearAll) {
			return route, cmp.Or(offer.Withheld, errNoKey)
		}
		route.Inner = route.Inner || !trusted && e.Judged != nil
		return route, offer.Withheld
	}
}

var (
	errNoKey   = errors.New("a rollout needs its calls, and only a client with the gateway's $FNMESH_KEY can report them")
	errShadow  = errors.New("a shadow needs its calls")
	errRelease = errors.New("it is in a release of several functions")
)

// indirect says why some calls to a function cannot be direct, or returns "".
func (r *Router) indirect(function string) string {
	if r.feed == nil {
		return ""
	}
	e := r.feed.Current()
	route, err := e.Route("", function, true)
	if err == nil && route.Inner {
		return "the gateway must see each call that starts a chain"
	} else if err == nil {
		_, err = e.Route("", function, false)
	}
	if err == nil {
		return "they come from outside the mesh, or from callers that have no direct client or cannot reach the replicas"
	}
	return err.Error()
}

// hearDirect gives rollouts the account of a direct client's call.
func (r *Router) hearDirect(a *account.Account) {
	if listeners := r.listeners.Load(); listeners != nil {
		for _, l := range *listeners {
			if l.Direct {
				l.Heard(a)
			}
		}
	}
}

func (f *function) offer(spec Function, steers steer.Function) *feed.Offer {
	o := &feed.Offer{Judged: steers.General != nil && steers.General.ID != 0 || steers.Within != nil}
	byHop := func(source match.Field) bool {
		return source.Part == match.Header && (source.Name == "Host" || header.IsForwarded(source.Name))
	}
	switch {
	case steers.General != nil && steers.General.Shadow != nil, steers.Within != nil && steers.Within.Shadow != nil:
		o.Withheld = errShadow
	case steers.Draining != nil:
		o.Withheld = errors.New("a withdrawn revision of it is still draining")
	case f.links != nil:
		o.Withheld = errors.New("a rule leads to another function")
	case slices.ContainsFunc(f.settings.sticky, byHop):
		o.Withheld = errors.New("its sticky key is a header that the hop to the gateway sets")
	default:
		spec.Revisions = slices.Clone(spec.Revisions)
		for i, r := range spec.Revisions {
			spec.Revisions[i].Tag = tagof.Revision(r) // since the image is not sent
		}
		o.Data, o.Withheld = feed.Encode(&spec)
		if steers.General != nil || steers.Within != nil || steers.Fault != nil || steers.Held != nil || steers.Sides != nil || steers.Met != nil {
			o.Steer = &steers
		}
	}
	return o
}

// directRoute is [feed.Edition.Route], but for what the function's own offer says.
func (t *Table) directRoute(host, name string) (feed.Route, error) {
	byName, byGateway := locator{table: t, host: name, entrance: meshEntrance}, locator{table: t, host: host, entrance: meshEntrance}
	f, _ := byName.splitName(name)
	switch {
	case !byName.hostIsFunction():
		return feed.Route{}, errors.New("there is no such function or reference")
	case byGateway.hostIsFunction() || byGateway.findHost("/function/"+name, false, 0) != nil:
		return feed.Route{}, errors.New("the gateway's own address belongs to a function")
	case t.releaseOf(f.name) != nil:
		return feed.Route{}, errRelease
	}
	// Where a chain starts, the router gives it pins, met conditions and
	// attributes, and may take the caller's address for its key.
	inner := len(t.releases) > 0 || !t.conditions.Empty() || t.hooks.attributes != nil || t.attributeHeaders != nil || slices.Contains(f.settings.sticky, match.Field{Part: match.IP})
	return feed.Route{Function: f.name, Inner: inner, Unproxied: len(t.trustedProxies) > 0}, nil
}

// countDirect takes the rows of a client's report that name what the table has.
func (r *Router) countDirect(rows []feed.Row) {
	t := r.Table()
	rows = slices.DeleteFunc(rows, func(row feed.Row) bool {
		return t.functions[row.Function] == nil || row.Revision != "" && t.instance(row.Function, row.Revision) == nil
	})
	for _, row := range rows {
		in := t.instance(row.Function, row.Revision)
		if in != nil {
			in.load.noteServed(time.Now())
			in.function.load.decided.Store(0)
			if !in.function.holds(row.From) && row.Call { // it may have named a version, but nothing says so
				in.function.load.undirected.Store(time.Now().Unix())
			}
		}
		if row.Contract != nil && in != nil && in.Deployed.Equal(*row.Contract) {
			r.contracts.Note(in.deploy(), contracts.Caller{Function: t.known(row.From)})
		}
	}
	batch := func(yield func(Record, uint64) bool) {
		for _, row := range rows {
			record := Record{
				Call: row.Call, Function: row.Function, Revision: row.Revision, From: t.known(row.From),
				Outcome: Outcome(row.Outcome), Status: row.Status, Code: row.Code, Limit: row.Limit, Duration: min(max(row.Mean, 0), time.Hour),
			}
			if row.Tried {
				record.Attempts = 1
			}
			if !yield(record, row.Count) {
				return
			}
		}
	}
	if count := r.options.count; count != nil {
		r.shield("counter", func() { count(batch) })
	}
}
