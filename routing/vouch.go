package routing

import (
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/fnmesh/fnmesh/internal/wire/chain"
	"github.com/fnmesh/fnmesh/routing/internal/header"
	"github.com/fnmesh/fnmesh/routing/internal/match"
)

// WithAttributes gives each chain a few facts that the embedder vouches for, such
// as the tenant and plan of a user whom it has authenticated. The function is asked
// about the request that starts a chain. On every hop, [Match.Attributes] tests the
// result and handlers can read it. They are signed with $FNMESH_KEY, which every router
// and function of the chain must share unless they are in one process.
//
// Name the one that identifies a user "user", and their organisation "tenant". The keys
// of retry.Idempotent then hold across a change of the user's credentials.
//
// A name is made of lower-case letters, digits, '-' and '_'. There may be 8
// attributes, with 512 bytes of names and values in all. Anything else fails the
// call, as a panic does. Attributes travel in the baggage, so keep secrets out.
func WithAttributes(attributes func(*http.Request) map[string]string) Option {
	return func(o *options) { o.attributes = attributes }
}

// WithHeader sets what header returns on every call, in place of the caller's own
// values, before rules are consulted. A name with no values is removed. A panic
// fails that call alone.
func WithHeader(header func(r *http.Request, function string) http.Header) Option {
	return func(o *options) { o.header = header }
}

// verify refuses a call whose marks cannot be believed. A safe call keeps a mirror's
// mark that cannot, so that the unsafe calls which it causes are still refused.
func (in *request) verify() *Error {
	if _, err := in.chain.Admit(in.req.Method, time.Now()); err != nil {
		return newError(http.StatusForbidden, chain.CodeUnverified, "%v", err)
	}
	return nil
}

// vouch adds what the embedder knows to the call.
func (in *request) vouch(function string) *Error {
	if in.chain.Depth == 0 && (in.table.hooks.attributes != nil || in.table.attributeHeaders != nil) {
		attributes, err := in.attributes()
		if err != nil {
			return err
		}
		if len(attributes) > 0 {
			in.chain.Mirror = in.chain.Mirror && in.chain.Verify(time.Now()) == nil // never sign another's claim
			in.chain.Attributes = attributes
			in.chain.Sign(time.Now().Add(chain.SignatureLife))
		}
	}
	if hook := in.table.hooks.header; hook != nil {
		return guard("header function", func() { in.setAll(hook(in.req, function)) })
	}
	return nil
}

// attributes returns those of a trusted proxy, and over them the embedder's.
func (in *request) attributes() (map[string]string, *Error) {
	all := map[string]string{}
	for name, from := range in.table.attributeHeaders {
		believed := in.proxied && in.entrance() == publicEntrance // where no function calls
		maps.DeleteFunc(in.req.Header, func(other string, _ []string) bool {
			return (other != from || !believed && in.entrance() == publicEntrance) && strings.EqualFold(strings.ReplaceAll(other, "_", "-"), from)
		})
		switch values := in.req.Header[from]; {
		case !believed:
		case len(values) > 1: // one of them may be the client's
			return nil, badRequest("the header %s is given more than once", from)
		case len(values) == 1 && values[0] != "":
			all[name] = values[0]
		}
	}
	if chain.CheckAttributes(all) != nil {
		return nil, badRequest("the headers that give attributes are too long")
	}
	if hook := in.table.hooks.attributes; hook != nil {
		if err := guard("attributes function", func() { maps.Copy(all, hook(in.req)) }); err != nil {
			return nil, err
		}
	}
	if err := chain.CheckAttributes(all); err != nil {
		return nil, newError(http.StatusInternalServerError, chain.CodeEmbedder, "the gateway's attributes function gave too much, or a bad name").because(err)
	}
	return all, nil
}

func compileAttributes(at site, cfg *Config) (headers map[string]string) {
	if len(cfg.Attributes) == 0 {
		return nil
	}
	if len(cfg.TrustedProxies) == 0 {
		at.warn("only a trusted proxy can give attributes, so list yours under trusted_proxies")
	}
	headers = map[string]string{}
	for _, name := range sortedKeys(cfg.Attributes) {
		from, ok := strings.CutPrefix(cfg.Attributes[name], "header:")
		if !ok || !chain.IsAttribute(name) {
			at.fail("%q: want a name in lower case, and header:NAME", name)
			continue
		}
		headers[name] = compileField(at, match.Header, strings.TrimSpace(from)).Name
	}
	return headers
}

// setAll sets the embedder's headers on the request.
func (in *request) setAll(h http.Header) {
	for name, values := range h {
		switch name = http.CanonicalHeaderKey(name); {
		case header.IsReserved(name):
		case len(values) == 0:
			delete(in.req.Header, name)
		default:
			in.req.Header[name] = slices.Clone(values)
		}
	}
}
