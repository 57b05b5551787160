package direct

import (
	"errors"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/fnmesh/fnmesh/internal/loop"
	"github.com/fnmesh/fnmesh/internal/wire/address"
	"github.com/fnmesh/fnmesh/internal/wire/chain"
	"github.com/fnmesh/fnmesh/routing"
	"github.com/fnmesh/fnmesh/routing/internal/account"
)

// RoundTrip implements [http.RoundTripper]. Inside a handler it passes on the chain's
// headers from r's context. A router's own errors come back as responses.
func (t *Transport) RoundTrip(r *http.Request) (*http.Response, error) {
	name, local := t.address(r)
	route := t.view.Load().routes[name]
	if route == nil {
		t.names.add(name)
		return t.viaGateway(r, r)
	}
	if route.needsGateway(r) {
		return t.viaGateway(r, r)
	}

	out := r
	if !allReached(route.replicas) {
		// Both routers must make one choice, or the split would be skewed.
		out = withKey(r)
		if local = withHeader(local, out.Header); t.outOfReach(local) {
			return t.viaGateway(r, out)
		}
	}
	resp, err := t.local.RoundTrip(local)
	if err != nil {
		return nil, err
	}
	if resp.Request = r; chain.Get(resp.Header, chain.Error) == chain.CodeUnreachable {
		return t.unreachable(r, out, route, resp)
	}
	return resp, nil
}

// outOfReach reports whether r would go to a revision that only the gateway reaches.
// As a function of its own, it keeps a Decision off the stack of every other call.
func (t *Transport) outOfReach(r *http.Request) bool {
	d, err := t.router.Table().Decide(r, routing.Target{Mesh: true})
	return err == nil && !t.replicas.serve(d.Revision.Endpoints, t.fed.Load())
}

// address returns the name that r calls, or "", and r as the local router takes it.
func (t *Transport) address(r *http.Request) (name string, local *http.Request) {
	u := r.URL
	name = u.Hostname()
	if u.Host == t.mesh.Host {
		path, below := strings.CutPrefix(u.EscapedPath(), t.mesh.RawPath)
		route, _, ok := address.Cut(path)
		if !below || !ok {
			return "", r
		}
		name = route.Name
		if t.mesh.Path != "" {
			u = &url.URL{Host: u.Host, Path: u.Path[len(t.mesh.Path):], RawPath: path, RawQuery: u.RawQuery, ForceQuery: u.ForceQuery}
		}
	} else if name != u.Host {
		u = &url.URL{Host: name, Path: u.Path, RawPath: u.RawPath, RawQuery: u.RawQuery, ForceQuery: u.ForceQuery}
	}
	// A proxy's request has the fields of the one that it received.
	if u != r.URL || r.Host != "" && r.Host != u.Host || r.RemoteAddr != "" || r.RequestURI != "" {
		r = r.WithContext(r.Context())
		r.URL, r.Host, r.RemoteAddr, r.RequestURI = u, u.Host, "", ""
	}
	return name, r
}

// chainOf returns the state of the chain that r belongs to.
func chainOf(r *http.Request) chain.State {
	s := chain.Parse(r.Header[chain.Baggage])
	if s.Depth == 0 {
		if in := chain.FromContext(r.Context()); in != nil && len(in.Baggage) > 0 {
			return chain.Parse(slices.Concat(in.Baggage, r.Header[chain.Baggage]))
		}
	}
	return s
}

func (route *route) needsGateway(r *http.Request) bool {
	if route.Unproxied {
		for name := range r.Header {
			if name == "Forwarded" || name == "X-Real-Ip" || strings.HasPrefix(name, "X-Forwarded-") {
				return true
			}
		}
	}
	if baggage := r.Header[chain.Baggage]; !route.Inner && isOrdinary(baggage) {
		if in := chain.FromContext(r.Context()); in == nil || isOrdinary(in.Baggage) {
			return false
		}
	}
	// A pin may be news to this table, and a copy is under a mirror all the way down.
	s := chainOf(r)
	pinned, _ := chain.Pin(s.Pins, route.Function)
	return route.Inner && s.Depth == 0 || pinned != "" || s.Mirror
}

// isOrdinary reports, without the cost of parsing, that baggage has no pins or mirror.
func isOrdinary(baggage []string) bool {
	return !slices.ContainsFunc(baggage, func(text string) bool { return strings.Contains(text, "pins") || strings.Contains(text, "mirror") })
}

// withKey returns r with a drawn key, if its chain has none. A real one still wins.
func withKey(r *http.Request) *http.Request {
	s := chainOf(r)
	if s.HasKey {
		return r
	}
	r = withOwnHeader(r)
	s.Key, s.HasKey, s.Drawn = rand.Uint64(), true, true
	r.Header[chain.Baggage] = []string{s.Format(r.Header[chain.Baggage])}
	return r
}

// withOwnHeader returns a copy of r with the headers of its chain, which may be changed.
func withOwnHeader(r *http.Request) *http.Request {
	h := make(http.Header, len(r.Header)+4)
	maps.Copy(h, r.Header)
	if in := chain.FromContext(r.Context()); in != nil {
		in.PassOn(h)
	}
	return withHeader(r, h)
}

func withHeader(r *http.Request, h http.Header) *http.Request {
	r = r.WithContext(r.Context())
	r.Header = h
	return r
}

// unreachable gives the gateway a call whose replicas have ceased to take connections
// from here. It has not run, or else its policy has allowed a repeat.
func (t *Transport) unreachable(r, out *http.Request, route *route, resp *http.Response) (*http.Response, error) {
	if t.fed.Load() && (r.Body == nil || r.Body == http.NoBody || r.GetBody != nil) {
		var err error
		if out = out.WithContext(r.Context()); r.GetBody != nil {
			out.Body, err = r.GetBody()
		}
		if err == nil {
			resp.Body.Close()
			return t.viaGateway(r, out)
		}
	}
	t.tally.add(&account.Account{
		Call:    true,
		Subject: account.Subject{Function: route.Function, Revision: chain.Get(resp.Header, chain.Revision), Traits: account.Traits{From: chainOf(r).From}},
		Result:  account.Result{Attempts: 1, Outcome: account.Failed, Status: resp.StatusCode, Code: chain.CodeUnreachable},
	})
	return resp, nil
}

func (t *Transport) count(a *account.Account) {
	if a.Result.Code != chain.CodeUnreachable {
		t.tally.add(a)
	} else if !a.Call { // the call is counted if the gateway does not get it
		t.replicas.lost(a.Result.Endpoint)
		t.tally.add(a)
	}
}

// viaGateway sends out, which is r or stands in for it, to the mesh entrance.
func (t *Transport) viaGateway(r, out *http.Request) (*http.Response, error) {
	out = withOwnHeader(out)
	body := loop.NewBody(out, 0)
	body.KeepNothing()
	defer body.Release()

	u := *t.mesh
	u.Path, u.RawPath, u.RawQuery, u.ForceQuery = r.URL.Path, r.URL.RawPath, r.URL.RawQuery, r.URL.ForceQuery
	if name := r.URL.Hostname(); r.URL.Host != t.mesh.Host {
		if !address.IsName(name) {
			return nil, errors.New("direct: the request's host is neither a function nor the mesh entrance")
		}
		u.Path, u.RawPath = t.mesh.Path+"/function/"+name+u.Path, t.mesh.RawPath+"/function/"+name+r.URL.EscapedPath()
	}
	out.URL, out.Host, out.RequestURI, out.Body, out.GetBody = &u, u.Host, "", nil, nil
	address.Authorize(out)
	if deadline, ok := r.Context().Deadline(); ok && out.Header[chain.Timeout] == nil {
		out.Header[chain.Timeout] = []string{chain.FormatTimeLeft(time.Until(deadline))}
	}

	trail := chain.TrailOf(r.Context())
	trail.Calling(r.Method)
	resp, err := body.Send(out, t.gateway.RoundTrip)
	if err != nil {
		return nil, err
	}
	resp.Request = r
	trail.Answered(resp, false)
	return resp, nil
}
