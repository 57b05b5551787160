// Package header holds what a proxy must know of HTTP's own headers.
package header

import (
	"maps"
	"net/http"
	"strings"

	"github.com/fnmesh/fnmesh/internal/wire/chain"
)

// What a proxy says of its client.
const (
	ForwardedFor    = "X-Forwarded-For"
	ForwardedHost   = "X-Forwarded-Host"
	ForwardedProto  = "X-Forwarded-Proto"
	ForwardedPrefix = "X-Forwarded-Prefix"
)

// DropHopByHop removes from a response what concerns only its connection.
func DropHopByHop(h http.Header) {
	for name := range chain.Items(h["Connection"]) {
		if !strings.EqualFold(name, "keep-alive") {
			h.Del(name)
		}
	}
	for name := range h {
		if IsHopByHop(name) {
			delete(h, name)
		}
	}
}

// IsHopByHop reports whether a header is for one connection only.
func IsHopByHop(name string) bool {
	switch name {
	case "Connection", "Proxy-Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization",
		"Te", "Trailer", "Transfer-Encoding", "Upgrade", "Http2-Settings":
		return true
	}
	return false
}

// IsForwarded reports whether a header is a proxy's claim about the client.
func IsForwarded(name string) bool {
	return strings.HasPrefix(name, "X-Forwarded-") || name == "Forwarded" || name == "X-Real-Ip"
}

// IsReserved reports whether a header is out of reach of edits.
func IsReserved(name string) bool {
	return IsHopByHop(name) || strings.HasPrefix(name, chain.Prefix) || name == "Host" || name == "Content-Length"
}

// CarriesHTTP reports whether an Upgrade header offers a protocol in which the
// client could go on to ask the replica for any path.
func CarriesHTTP(upgrade string) bool {
	for protocol := range chain.Items([]string{strings.ToLower(upgrade)}) {
		if name, _, _ := strings.Cut(protocol, "/"); name == "http" || name == "tls" || strings.Contains(name, "h2") {
			return true
		}
	}
	return false
}

// Add keeps what middleware has set.
func Add(to, from http.Header) {
	if len(to) == 0 {
		maps.Copy(to, from)
		return
	}
	for name, values := range from {
		to[name] = append(to[name], values...)
	}
}

// First returns the first item of a list, or "".
func First(values []string) string {
	for item := range chain.Items(values) {
		return item
	}
	return ""
}

// IsStream goes by the type of content. An unknown length says nothing: any large
// answer has one.
func IsStream(resp *http.Response) bool {
	kind := MediaType(resp.Header)
	switch kind {
	case "text/event-stream", "application/x-ndjson", "application/jsonl", "application/json-seq", "multipart/x-mixed-replace":
		return true
	}
	return resp.StatusCode == http.StatusSwitchingProtocols ||
		strings.HasPrefix(kind, "application/grpc") || strings.HasPrefix(kind, "application/connect+")
}

// MediaType returns that of Content-Type, in lower case and without parameters.
func MediaType(h http.Header) string {
	kind, _, _ := strings.Cut(chain.Get(h, "Content-Type"), ";")
	return strings.ToLower(strings.TrimSpace(kind))
}

// Contents says which kinds of header a response has that a proxy must attend to.
type Contents struct{ Ours, HopByHop, Location bool }

// Survey finds them in one pass, so that the usual answer is spared a search for each.
func Survey(h http.Header) (has Contents) {
	for name := range h {
		has.Ours = has.Ours || strings.HasPrefix(name, chain.Prefix)
		has.HopByHop = has.HopByHop || IsHopByHop(name)
		has.Location = has.Location || name == "Location" || name == "Content-Location"
	}
	return has
}
