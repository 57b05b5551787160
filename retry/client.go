package retry

import (
	"cmp"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fnmesh/fnmesh/internal/loop"
	"github.com/fnmesh/fnmesh/internal/wire/chain"
)

const (
	// reconnects is how often a Client with no Policy retries a failure to
	// connect.
	reconnects = 2
	// maxBudgets bounds memory when the names called are not a fixed set.
	maxBudgets = 4096
)

// A Client calls functions, and retries as its Policy says. Use it with
// [Call] for typed calls, or as the Transport of an [http.Client].
//
// The zero Client is ready to use. It is safe for concurrent use, and must not
// be changed or copied afterwards. Share one: it holds the retry budgets.
type Client struct {
	// BaseURL is where [Call] finds functions: a router's mesh entrance, or any
	// gateway that serves /function/NAME. If it is empty, a function is at
	// http://NAME/.
	BaseURL string
	// Policy is the retry policy. If it is nil only a failure to connect is
	// retried, twice, which leaves the policy to the router.
	Policy *Policy
	// Transport makes each try. The default is [http.DefaultTransport].
	Transport http.RoundTripper
	// ReplayBytes is the most that is kept of a request body which has no
	// GetBody; a larger one streams through once. The default is 1 MiB.
	ReplayBytes int64
	// MaxResponseBytes is the largest response that [Call] decodes. The default
	// is 16 MiB.
	MaxResponseBytes int64

	parsed      sync.Once
	bases       []*url.URL
	budgets     sync.Map // by callee
	budgetCount atomic.Int64
}

// RoundTrip sends r, with retries, and returns the last response or error. It
// follows no redirects, and sends the context's deadline as X-Timeout.
//
// Inside a handler it passes on the chain's headers from r's context, but only to the
// mesh: /function/ and /release/ below BaseURL or $FNMESH_URL or, with no BaseURL, a
// host that is a bare name, as in http://imdb/. Anybody else learns nothing of the
// chain.
func (c *Client) RoundTrip(r *http.Request) (*http.Response, error) {
	return c.send(r, c.calleeOf(r.URL), false)
}

// send may change the header of r if that is its own.
func (c *Client) send(r *http.Request, to callee, own bool) (*http.Response, error) {
	t := &tries{transport: cmp.Or(c.Transport, http.DefaultTransport), header: r.Header, inMesh: to.inMesh}
	in := chain.FromContext(r.Context())
	switch {
	case in == nil:
	case to.inMesh:
		if !own {
			t.header = cloneHeader(r.Header)
		}
		in.PassOn(t.header)
	case len(in.Baggage) > 0:
		t.header, r = withoutChain(r.Header), r.WithContext(chain.WithoutBaggage{Context: r.Context()})
	}
	t.Call = loop.Call{
		Request:    r,
		Body:       loop.NewBody(r, c.ReplayBytes),
		Sender:     t,
		Policy:     (*loop.Policy)(c.Policy),
		Reconnects: reconnects,
		Budget:     c.budget(to),
		Start:      time.Now(),
		Once:       c.Policy != nil && (chain.Parse(t.header[chain.Baggage]).Repeat || !to.inMesh && in != nil && chain.Parse(in.Baggage).Repeat),
	}
	defer t.Body.Release()
	t.Deadline, _ = r.Context().Deadline()
	if left, ok := chain.TimeLeft(r.Header); ok {
		t.Deadline = chain.Earlier(t.Deadline, t.Start.Add(left))
	}

	trail := chain.TrailOf(r.Context())
	trail.Calling(r.Method)
	resp, err := t.run()
	trail.Answered(resp, t.Spent)
	switch {
	case err != nil && t.Spent:
		return nil, &spentError{err, t.Attempts, t.NotRetried}
	case err == nil && t.Attempts > 1:
		resp.Header.Set(chain.Attempts, strconv.Itoa(t.total))
	}
	return resp, err
}

// CloseIdleConnections closes those of the Transport, if it can.
func (c *Client) CloseIdleConnections() {
	(&http.Client{Transport: c.Transport}).CloseIdleConnections()
}

func (c *Client) budget(to callee) *loop.Budget {
	budget, ok := c.budgets.Load(to)
	if !ok {
		if c.budgetCount.Add(1)%maxBudgets == 0 {
			c.budgets.Clear()
		}
		to.function = strings.Clone(to.function)
		budget, _ = c.budgets.LoadOrStore(to, new(loop.Budget))
	}
	return budget.(*loop.Budget)
}
