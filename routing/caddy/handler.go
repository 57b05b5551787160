package caddy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/fnmesh/fnmesh/internal/wire/chain"
	"github.com/fnmesh/fnmesh/routing/internal/header"
	"github.com/fnmesh/fnmesh/routing/internal/port"
)

func init() { caddy.RegisterModule(new(handler)) }

const (
	publicEntrance = "public"
	meshEntrance   = "mesh"
	adminEntrance  = "admin"
)

// A handler is one entrance of the app's gateway. It never calls the next handler.
type handler struct {
	Entrance   string            `json:"entrance"`
	Function   string            `json:"function,omitempty"`
	Key        string            `json:"key,omitempty"`
	Attributes map[string]string `json:"attributes,omitempty"`
	Ranges     []string          `json:"ranges,omitempty"`

	app     *app
	clients caddyhttp.MatchClientIP // of the mesh entrance
	hops    caddyhttp.MatchRemoteIP // the same ranges
}

func (*handler) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "http.handlers.fnmesh", New: func() caddy.Module { return new(handler) }}
}

func (h *handler) Provision(ctx caddy.Context) error {
	found, err := ctx.AppIfConfigured("fnmesh")
	if errors.Is(err, caddy.ErrNotConfigured) {
		return errors.New("there are no functions; list them in the global option fnmesh")
	} else if err != nil {
		return err
	}
	h.app = found.(*app)
	switch h.Entrance {
	case publicEntrance:
		return errors.Join(h.checkFunction(), chain.CheckAttributes(h.Attributes))
	case meshEntrance:
		// A site listens on every interface, even if its address is 127.0.0.1:8081.
		h.clients.Ranges = h.Ranges
		if len(h.Ranges) == 0 {
			h.clients.Ranges = caddyhttp.PrivateRangesCIDR()
		}
		h.hops.Ranges = h.clients.Ranges
		return cmp.Or(h.clients.Provision(ctx), h.hops.Provision(ctx))
	case adminEntrance:
		return nil
	}
	return fmt.Errorf("the entrance is public, mesh or admin, not %q", h.Entrance)
}

func (h *handler) checkFunction() error {
	for name := range h.app.cfg.Functions {
		if h.Function == name || strings.HasPrefix(h.Function, name+"-") {
			return nil
		}
	}
	if strings.Contains(h.Function, "{") {
		return nil
	}
	return fmt.Errorf("the global option fnmesh has no function %q", h.Function)
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request, _ caddyhttp.Handler) error {
	placeholders := r.Context().Value(caddy.ReplacerCtxKey).(*caddy.Replacer)
	function := placeholders.ReplaceAll(h.Function, "")
	api := h.app.gateway.api.Load()
	if api == nil || api.Controller.Router().Table().Revisions(function) == nil {
		<-h.app.settled // Caddy's servers may start first
		api = h.app.gateway.api.Load()
	}
	if api == nil {
		return caddyhttp.Error(http.StatusServiceUnavailable, errors.New("fnmesh has not started"))
	}

	switch router := api.Controller.Router(); h.Entrance {
	case adminEntrance:
		api.ServeHTTP(w, r) // its guard must see the real peer
	case meshEntrance:
		if !h.isInside(r) {
			return caddyhttp.Error(http.StatusForbidden, errors.New("the client is outside the ranges of fnmesh_mesh"))
		}
		router.Mesh().ServeHTTP(w, h.fromClient(r, placeholders))
	case publicEntrance:
		if function == "" { // which would let the path choose one
			return caddyhttp.Error(http.StatusNotFound, fmt.Errorf("%s names no function", h.Function))
		}
		port.Of(router).Serve(w, h.fromClient(r, placeholders), function)
	}
	return nil
}

// isInside reports whether a call comes from the mesh's ranges. Caddy takes the first address in
// X-Forwarded-For for the client's, which the client itself may have written, so all must be.
func (h *handler) isInside(r *http.Request) bool {
	if proxied, _ := caddyhttp.GetVar(r.Context(), caddyhttp.TrustedProxyVarKey).(bool); proxied {
		for hop := range chain.Items(r.Header[header.ForwardedFor]) {
			if inside, _ := h.hops.MatchWithError(&http.Request{RemoteAddr: hop}); !inside {
				return false
			}
		}
	}
	inside, _ := h.clients.MatchWithError(r)
	return inside
}

// A caller is what Caddy knows of a request, for the router's hooks.
type caller struct {
	key        string
	attributes map[string]string
	forwarded  http.Header
}

type callerKey struct{}

func callerOf(r *http.Request) caller {
	c, _ := r.Context().Value(callerKey{}).(caller)
	return c
}

// fromClient returns r as if it had come straight from the client that Caddy believes in.
func (h *handler) fromClient(r *http.Request, placeholders *caddy.Replacer) *http.Request {
	ctx := r.Context()
	c := caller{key: placeholders.ReplaceAll(h.Key, ""), forwarded: http.Header{}}
	if len(h.Attributes) > 0 {
		c.attributes = map[string]string{}
	}
	for name, text := range h.Attributes {
		if value := placeholders.ReplaceAll(text, ""); value != "" {
			c.attributes[name] = value
		}
	}
	peer := r.RemoteAddr
	if proxied, _ := caddyhttp.GetVar(ctx, caddyhttp.TrustedProxyVarKey).(bool); proxied {
		client, _ := caddyhttp.GetVar(ctx, caddyhttp.ClientIPVarKey).(string)
		peer = net.JoinHostPort(client, "0")
		for _, name := range []string{header.ForwardedHost, header.ForwardedProto} {
			if values := r.Header[name]; len(values) > 0 {
				c.forwarded[name] = values[len(values)-1:]
			}
		}
	}
	if r.TLS != nil && !r.TLS.HandshakeComplete { // so it may be a replay: RFC 8470
		c.forwarded["Early-Data"] = []string{"1"}
	}

	r = r.WithContext(context.WithValue(ctx, callerKey{}, c))
	r.RemoteAddr = peer
	if original, ok := ctx.Value(caddyhttp.OriginalRequestCtxKey).(http.Request); ok {
		r.RequestURI = original.RequestURI // from which the router learns what handle_path took off
	}
	return r
}
