package admin

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/fnmesh/fnmesh/internal/wire/problem"
)

// guard admits the holders of the token or, if nothing authenticates, programs on
// this machine. A page from another origin is never admitted.
//
// The token is accepted only as a bearer token. A browser adds a cookie or basic
// credentials to a request by itself, whoever's page makes it.
func (h *Handler) guard(next http.Handler) http.Handler {
	want := sha256.Sum256([]byte(h.Token)) // hashed, so that its length does not show in timing
	var origins http.CrossOriginProtection
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		scheme, credentials, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		got := sha256.Sum256([]byte(strings.TrimSpace(credentials)))
		// The standard check lets any GET through, but one here can start a profile.
		asPost := &http.Request{Method: http.MethodPost, URL: r.URL, Host: r.Host, Header: r.Header}

		switch {
		case origins.Check(asPost) != nil:
			problem.Write(w, http.StatusForbidden, "a page from another origin may not use the admin API")
		case h.Token == "" && h.Authenticate == nil && !isLocal(r):
			problem.Write(w, http.StatusForbidden, "without a token or other authentication, the admin API answers only to localhost and loopback addresses")
		case h.Token != "" && (!strings.EqualFold(scheme, "Bearer") || subtle.ConstantTimeCompare(got[:], want[:]) != 1):
			w.Header().Set("WWW-Authenticate", `Bearer realm="fnmesh"`)
			problem.Write(w, http.StatusUnauthorized, "the admin token is missing or wrong")
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// isLocal reports whether a program on this machine made r for itself. A foreign
// site can point its own name at 127.0.0.1, and so be the same origin; and a proxy
// on this machine speaks for anyone.
func isLocal(r *http.Request) bool {
	proxied := r.Header["Forwarded"] != nil || r.Header["X-Forwarded-For"] != nil || r.Header["X-Real-Ip"] != nil
	return !proxied && isLoopback(r.RemoteAddr) && isLoopback(r.Host)
}

func isLoopback(hostport string) bool {
	host := (&url.URL{Host: hostport}).Hostname()
	ip, err := netip.ParseAddr(host)
	return err == nil && ip.IsLoopback() || strings.EqualFold(host, "localhost")
}
