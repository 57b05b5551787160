package routing

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"github.com/fnmesh/fnmesh/internal/wire/chain"
	"github.com/fnmesh/fnmesh/revision"
	"github.com/fnmesh/fnmesh/routing/internal/assets"
	"github.com/fnmesh/fnmesh/routing/internal/header"
	"github.com/fnmesh/fnmesh/routing/internal/steer"
)

// How a client names its deploy, and a revision the name that it goes by.
const deploymentHeader, deploymentQuery, deploymentLabel = "X-Deployment-Id", "dpl", "fnmesh.deployment"

// A skew is what a function offers the clients of its other revisions.
type skew struct {
	labelled map[string][]*instance // by deploymentLabel
	recent   []*instance            // the last deployed that are not withdrawn, last first
	varies   []string               // the value of a Vary header; nil if there is no choice
}

// An exposure says whether users may have met a revision.
type exposure uint8

const (
	unknown  exposure = iota // only if it has had a general call
	exposed                  // it is no candidate, or general calls lead to it
	shielded                 // it is at a gate
)

// met reports whether a client may be from this revision.
func (in *instance) met() bool {
	return !in.Withdrawn && (in.exposure == exposed || in.exposure == unknown && in.load.met.Load())
}

func (f *function) compileSkew(spec steer.Function) {
	if f.settings.noSkew || len(f.instances) < 2 {
		return
	}
	s, general := &f.skew, cmp.Or(f.generalActions().to, f.byDefault)
	for _, r := range slices.Backward(f.set.All()) {
		in := f.instances[r.Tag]
		in.exposure = f.exposureOf(in, general, spec)
		if r.Withdrawn {
			continue
		}
		s.recent = append(s.recent, in)
		if name := r.Labels[deploymentLabel]; name != "" {
			if s.labelled == nil {
				s.labelled = map[string][]*instance{}
			}
			s.labelled[name] = append(s.labelled[name], in)
		}
	}
	if len(s.recent) > 1 {
		s.varies = []string{deploymentHeader}
	}
	slices.SortStableFunc(s.recent, func(a, b *instance) int { return b.Deployed.Compare(a.Deployed) })
	const remembered = 16
	s.recent = slices.Clone(s.recent[:min(len(s.recent), remembered)])
}

func (f *function) exposureOf(in *instance, general *destination, spec steer.Function) exposure {
	for _, s := range [...]*steering{f.steers.general, f.steers.within} {
		switch {
		case s == nil:
		case s.to.reaches(in):
			return exposed
		case s.Shadow != nil && s.canaries.reaches(in):
			return shielded
		}
	}
	// Where only hosts lead to a function, its rules may be all that guards a revision.
	outdates := func(r revision.Revision) bool {
		return general.reaches(f.instances[r.Tag]) && revision.Compare(*in.Revision, r) <= 0
	}
	guarded := f.access.hostsOnly && (!slices.ContainsFunc(f.set.All(), outdates) ||
		slices.ContainsFunc(f.rules, func(r rule) bool { return r.to.reaches(in) }))
	if !in.Candidate && !guarded || f.steers.general == nil && general.reaches(in) || slices.Contains(spec.Met, in.Tag) {
		return exposed
	}
	return unknown
}

// offers reports whether a call may be moved to a revision for its client's sake.
func (d *decision) offers(in *request, to *instance) bool {
	f := d.function
	if to == nil || !to.met() || to.Unready {
		return false
	}
	if f.access.hostsOnly && !to.load.met.Load() && !d.to.reaches(to) && in.table.hosts.reach(to) {
		return false // it is another host's
	}
	pins := f.settings.pins
	return !in.public && !in.vouched || !pins.None && (len(pins.Only) == 0 || slices.ContainsFunc(pins.Only, func(ref string) bool {
		pinned, _ := f.resolve(ref)
		return pinned.reaches(to)
	}))
}

// namedDeploy returns what a client calls its own, or "".
func (in *request) namedDeploy() string {
	if name := chain.Get(in.req.Header, deploymentHeader); name != "" || !strings.Contains(in.req.URL.RawQuery, deploymentQuery+"=") {
		return name
	}
	return in.req.URL.Query().Get(deploymentQuery)
}

// stayOnDeploy moves a call to the revision that its client names, if the way that the call
// took could have led there.
func (d *decision) stayOnDeploy(in *request, general bool) {
	f, name := d.function, in.namedDeploy()
	if name == "" {
		return
	}
	refs := []string{d.ref}
	if d.reason == ByRule && d.rule != nil {
		refs = d.rule.refs
	}
	tagged := cmp.Or(f.instances[name], f.instances[strings.Replace(name, "-", ".", 2)]) // Next.js allows no dots
	for _, to := range append([]*instance{tagged}, f.skew.labelled[name]...) {
		if !d.offers(in, to) || !general && !d.to.reaches(to) && !slices.ContainsFunc(refs, func(ref string) bool { return f.movesPast(ref, to) }) {
			continue
		}
		if s := f.steering(d.steer); s != nil {
			if !s.to.reaches(to) && (s.Lane == "" || s.Arms[1].Ref != to.Tag) {
				d.steer = 0
			}
			d.lane = s.laneOf(to, d.lane)
		}
		d.baseline = cmp.Or(d.baseline, d.instance)
		d.to, d.instance, d.reason, d.ref, d.origin, d.shadow, d.fallback = &to.self, to, ByDeployment, name, "", nil, nil
		return
	}
}

// movesPast reports whether a reference is one that may have led to a revision before.
func (f *function) movesPast(ref string, to *instance) bool {
	for target := range f.set.Aliases()[ref] {
		if f.instances[target] != nil && !f.access.hostsOnly || f.set.Includes(target, to.Tag) {
			return true
		}
	}
	return f.set.Includes(ref, to.Tag)
}

// laneOf returns the lane of a call that the steer drew into one, and that now goes to a revision.
func (s *steering) laneOf(to *instance, lane string) string {
	switch {
	case s.Lane == "" || s.Shadow != nil:
		return lane
	case s.Arms[1].Ref == to.Tag:
		return s.Lane
	}
	return ""
}

// namesTag reports whether the address asks for exactly one revision.
func (d *decision) namesTag() bool {
	return d.at.pinned != nil && d.at.function.instances[d.at.ref] != nil
}

// markSkew keeps a cache from giving an answer to a client of another deploy.
func (d *decision) markSkew(h http.Header) {
	if varies := d.at.function.skew.varies; varies != nil && !d.namesTag() && header.MayBeStored(h) && !assets.IsHashed(d.path) {
		header.AddVary(h, varies)
	}
}

// serveOldClient returns another revision's answer, if the call is for a hashed asset that its
// own revision lacks. Otherwise it returns resp. It returns nil if it sets c.failure.
func (c *call) serveOldClient(resp *http.Response) *http.Response {
	d, f := &c.decision, c.decision.function
	// A client with no key could otherwise heap its own mistakes on the side that it names.
	if d.reason == ByDeployment && resp.StatusCode/100 == 4 && c.in.person() != c.in.chain.Key {
		c.report.tracker.Excuse()
	}
	if resp.StatusCode/100 == 4 && d.reason != ByDeployment && assets.IsOfAnotherBuild(d.path, resp) {
		c.report.tracker.Excuse()
	}
	if !c.isAsset() || !assets.IsMiss(resp) || c.in.chain.Mirror || d.namesTag() {
		return resp
	}
	search := assets.Search{Path: d.path, Client: c.in.clientIP(), Browser: c.in.req.Header["Referer"] != nil || c.in.req.Header["Sec-Fetch-Dest"] != nil}
	for _, in := range f.skew.recent {
		if in != d.instance && len(in.pool.Replicas) > 0 && d.offers(&c.in, in) {
			search.Others = append(search.Others, assets.Revision{Tag: in.Tag, Served: unixTime(in.load.served.Load())})
		}
	}
	resume := c.report.tracker.Suspend()
	holder, answer := f.load.assets.Find(search, func(tag string) assets.Answer { return c.askForAsset(f.instances[tag]) })
	resume(answer == assets.Has)
	switch answer {
	case assets.Unknown:
		c.report.tracker.Excuse()
		return resp
	case assets.Lacks:
		c.report.tracker.LacksAsset()
		return resp
	case assets.Has:
	}
	resp.Body.Close()
	d.baseline = cmp.Or(d.baseline, d.instance)
	c.moveTo(f.instances[holder])
	return c.forward()
}

// isPlainGet allows a length of -1, which HTTP/3 gives to a request with no body.
func isPlainGet(r *http.Request) bool { return r.Method == http.MethodGet && r.ContentLength <= 0 }

func (c *call) isAsset() bool {
	return c.decision.function.skew.recent != nil && isPlainGet(c.in.req) && assets.IsHashed(c.decision.path)
}

// askForAsset asks a revision with a copy of the call.
func (c *call) askForAsset(in *instance) (answer assets.Answer) {
	ask := c.copyFor(in, nil, false)
	ask.decision.timeout = min(ask.decision.timeout, assets.Patience)
	header.AskForWhole(ask.in.req.Header)
	if c.in.req.Context().Err() != nil || !ask.enterAsCopy(0) {
		return assets.Unknown
	}
	defer ask.end()
	ask.sendCopy(func(resp *http.Response) {
		if assets.IsMiss(resp) {
			answer = assets.Lacks
		} else if resp.StatusCode == http.StatusOK {
			answer = assets.Has
		}
	})
	return answer
}
