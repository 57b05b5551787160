package routing

import (
	"io"
	"net/http"
	"net/http/httptrace"

	"github.com/fnmesh/fnmesh/internal/wire/chain"
	"github.com/fnmesh/fnmesh/routing/internal/relay"
)

// An exchange is a call that came in through a server, and its way back.
type exchange struct {
	call call
	back relay.Writer
}

func (r *Router) serve(w http.ResponseWriter, req *http.Request, public bool, named string) {
	x := new(exchange)
	c, back := &x.call, &x.back
	c.router, c.in.public, c.in.setsCookies, c.served, c.in.named = r, public, public, true, named
	back.Init(w, req)
	var body io.ReadCloser
	if req.ContentLength != 0 && req.Body != nil {
		c.upload.Source, c.upload.Writer, body = req.Body, w, &c.upload
	}
	defer c.end()
	resp := c.run(httptrace.WithClientTrace(req.Context(), &back.Trace), req, body)
	defer resp.Body.Close()
	back.Answered()
	if resp.StatusCode == http.StatusSwitchingProtocols {
		back.Tunnel(r.open, resp)
		return
	}

	err := c.send(resp, back)
	if !c.tries.Body.Finished() && req.ProtoMajor == 1 {
		c.upload.Abandon()
	}
	if err != nil && canAbort(req) && (c.failure != nil || !c.endRPC(w.Header())) {
		// Only a broken connection tells the client that the body is not whole. One
		// that had carried nothing would pass for idle, and the call be sent again.
		_ = http.NewResponseController(w).Flush()
		panic(http.ErrAbortHandler)
	}
}

// canAbort reports whether a request came through a server, which recovers from
// [http.ErrAbortHandler]. That of HTTP/3 is not net/http's own.
func canAbort(req *http.Request) bool {
	return req.Context().Value(http.ServerContextKey) != nil || req.ProtoMajor == 3
}

// send relays the response, or the router's own if its body never begins.
func (c *call) send(resp *http.Response, back *relay.Writer) error {
	buffer, _ := c.router.buffers.Get().(*relay.Buffer)
	if buffer == nil {
		buffer = new(relay.Buffer)
	}
	defer c.router.buffers.Put(buffer)
	first := buffer.First(resp)
	if first.Broken() {
		c.failure = newError(http.StatusBadGateway, chain.CodeBroken, "%s sent its response's header, but broke off before the body", c.decision.function.name)
		resp = c.failure.response()
		c.finish(resp)
		c.restate(resp)
		first = buffer.First(resp)
	}

	// If the function has answered while the upload goes on, the server would swallow the
	// rest before it sent this answer. The connection cannot be reused, as the transport
	// may yet be reading it. That of a call with no room closes to free its descriptor.
	http1, uploading := c.in.req.ProtoMajor == 1, !c.tries.Body.Finished()
	if http1 && uploading && c.tries.Attempts > 0 {
		_ = http.NewResponseController(back.To).EnableFullDuplex()
	}
	return back.Send(resp, buffer, first, http1 && (uploading || c.lacksRoom()))
}
