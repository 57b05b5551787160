package routing

import (
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/fnmesh/fnmesh/internal/wire/chain"
	"github.com/fnmesh/fnmesh/routing/internal/front"
	"github.com/fnmesh/fnmesh/routing/internal/header"
)

// A request is a call as the router believes it. Rules, hooks and the function all see this.
type request struct {
	table       *Table
	public      bool // the caller is not trusted
	vouched     bool // a public call whose function the embedder has named
	setsCookies bool
	explains    bool
	named       string // the address that an embedder gave a public call, in place of its own
	proxied     bool   // its peer is a trusted proxy

	req   *http.Request // points to own
	own   http.Request
	chain chain.State
	query url.Values // parsed on first use
	spare [12]string // see one
	used  int
	// saidScheme is the X-Forwarded-Proto that came, even if no trusted proxy vouches for
	// it. It can only add or spare that client's own redirect.
	saidScheme string
	newVisitor string
}

const (
	publicEntrance = "public"
	meshEntrance   = "mesh"
)

func (in *request) entrance() string {
	if in.public || in.vouched {
		return publicEntrance
	}
	return meshEntrance
}

// admit gives in its own copy of r, with only the headers that may be believed
// and passed on.
func (in *request) admit(r *http.Request) {
	in.proxied = in.table.trustedProxies != nil && in.table.trusts(r.RemoteAddr)
	added := 3 // by the router, and four more if r came over a network
	if r.RemoteAddr != "" && !in.explains {
		added += 4
	}
	h, hopByHop := make(http.Header, len(r.Header)+added), false
	for name, values := range r.Header {
		if header.IsHopByHop(name) {
			hopByHop = true
			continue
		}
		if name == header.ForwardedProto {
			in.saidScheme = strings.ToLower(header.First(values))
		}
		// CGI-style runtimes read '_' as '-', so both spellings could forge.
		dashed := name
		if strings.IndexByte(name, '_') >= 0 {
			dashed = http.CanonicalHeaderKey(strings.ReplaceAll(name, "_", "-"))
		}
		if !strings.HasPrefix(dashed, chain.Prefix) && (in.proxied && dashed == name || !header.IsForwarded(dashed)) {
			h[name] = slices.Clip(values)
		}
	}
	in.own = *r
	in.req, in.own.Header = &in.own, h
	if in.own.Host == "" {
		in.own.Host = r.URL.Host
	}
	if in.own.Method == "" {
		in.own.Method = http.MethodGet
	}
	if hopByHop {
		in.readHopByHop(r)
	}

	if !in.public {
		in.readChain(chain.FromContext(r.Context()))
	} else if baggage := h[chain.Baggage]; baggage != nil {
		in.set(chain.Baggage, new(chain.State).Format(baggage))
	}
	if in.public {
		delete(h, front.NuclioLogLevel)
		delete(h, chain.IdempotencyOwner)
	}
	if r.RemoteAddr != "" {
		in.noteForwarding(r)
	}
}

// readHopByHop drops the headers that r says are for its connection only, and passes on
// its wishes for another protocol and for trailers.
func (in *request) readHopByHop(r *http.Request) {
	for name := range chain.Items(r.Header["Connection"]) {
		if strings.EqualFold(name, "keep-alive") {
			continue
		}
		in.req.Header.Del(name)
		if to := r.Header["Upgrade"]; strings.EqualFold(name, "upgrade") && len(to) > 0 && !header.CarriesHTTP(to[0]) {
			in.set("Connection", "Upgrade")
			in.set("Upgrade", to[0])
		}
	}
	for coding := range chain.Items(r.Header["Te"]) {
		if strings.EqualFold(coding, "trailers") {
			in.set("Te", "trailers")
		}
	}
}

// readChain reads the baggage, after adding the headers of the handler that calls, if any.
func (in *request) readChain(handler *chain.Incoming) {
	h := in.req.Header
	if handler != nil {
		in := *handler
		if slices.Equal(in.Baggage, h[chain.Baggage]) { // a retry.Client has passed it on
			in.Baggage = nil
		}
		in.PassOn(h)
	}
	in.chain = chain.Parse(h[chain.Baggage])
}

// noteForwarding adds this hop to what trusted proxies have said.
func (in *request) noteForwarding(r *http.Request) {
	h := in.req.Header
	peer, _, err := net.SplitHostPort(r.RemoteAddr)
	if err != nil {
		peer = r.RemoteAddr // middleware has cut the port
	}
	header.ExtendForwarded(h, r, peer)
	if earlier := strings.Join(h[header.ForwardedFor], ", "); in.named != "" && strings.HasSuffix(" "+earlier, " "+peer) {
		peer = earlier // the embedder's proxy has added it
	} else if earlier != "" {
		peer = earlier + ", " + peer
	}
	in.set(header.ForwardedFor, peer)
	if h[header.ForwardedHost] == nil {
		in.set(header.ForwardedHost, r.Host)
	}
	switch {
	case h[header.ForwardedProto] != nil:
	case r.TLS != nil:
		in.set(header.ForwardedProto, "https")
	default:
		in.set(header.ForwardedProto, "http")
	}
}

// clientIP returns the nearest address that is not a trusted proxy's. What lies
// beyond it was written by the client.
func (in *request) clientIP() netip.Addr {
	nearest := ""
	for hop := range chain.Items(in.req.Header[header.ForwardedFor]) {
		if nearest == "" || !in.table.trusts(hop) {
			nearest = hop
		}
	}
	return parseIP(nearest)
}

func (t *Table) trusts(peer string) bool {
	if len(t.trustedProxies) == 0 {
		return false
	}
	ip := parseIP(peer)
	return slices.ContainsFunc(t.trustedProxies, func(p netip.Prefix) bool { return p.Contains(ip) })
}

// parseIP reads an address with or without a port. It allocates only for one that is bad.
func parseIP(text string) (ip netip.Addr) {
	if strings.Contains(text, "]:") || strings.Count(text, ":") == 1 {
		withPort, _ := netip.ParseAddrPort(text)
		ip = withPort.Addr()
	} else if text != "" {
		ip, _ = netip.ParseAddr(strings.Trim(text, "[]"))
	}
	return ip.Unmap().WithZone("")
}

// set sets a request header.
func (in *request) set(name, value string) { in.req.Header[name] = in.one(value) }

// one returns a header's list of one value, without an allocation for each.
func (in *request) one(value string) []string {
	if in.used == len(in.spare) {
		return []string{value}
	}
	in.spare[in.used] = value
	in.used++
	return in.spare[in.used-1 : in.used : in.used]
}

// publicPrefix returns what stands before the function's path in the client's
// URL: a trusted proxy's prefix, any that the embedder stripped, and the address.
func (in *request) publicPrefix(at *location) string {
	outer := strings.TrimSuffix(chain.Get(in.req.Header, header.ForwardedPrefix), "/")
	sent, _, _ := strings.Cut(in.req.RequestURI, "?")
	if mount, ok := strings.CutSuffix(sent, at.whole); ok && strings.HasPrefix(mount, "/") && !strings.HasPrefix(mount, "//") {
		outer += mount
	}
	return outer + at.prefix
}
