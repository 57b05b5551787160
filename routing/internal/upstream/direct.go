package upstream

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fnmesh/fnmesh/internal/loop"
)

// direct is an HTTP/1.1 transport for plain requests. It writes and reads on
// the caller's goroutine, where http.Transport hands each request to two
// others; docs/performance.md has what that saves. net/http does its parsing.
// Every forwarding test runs on both, and property tests compare them.
type direct struct {
	generation *generation
	pools      sync.Map    // *pool by host
	closed     atomic.Bool // connections close as they finish
}

// send finishes m, which has the head of r, and sends it.
func (d *direct) send(r *http.Request, m *message) (*http.Response, error) {
	if err := m.finish(r); err != nil {
		return nil, err
	}
	p, replayable, keepAlive := d.pool(r), loop.Replayable(r), &d.generation.owner.keepAlive
	// An idle connection that proves closed has had no part of r, so the next
	// may have it.
	for c := p.take(); c != nil; c = p.take() {
		idle := time.Since(c.idleSince)
		// A closed connection has something to teach, so roundTrip finds it so.
		if !replayable && keepAlive.doubts(r.URL.Host, idle) && c.isOpen() && !keepAlive.Allows(r.URL.Host, idle) {
			c.Close()
			continue
		}
		resp, err := c.roundTrip(r, m)
		if !errors.Is(err, errStale) && (err == nil || r.Context().Err() != nil || c.answered) {
			return resp, err
		}
		if keepAlive.foundClosed(r.URL.Host, idle); errors.Is(err, errStale) {
			continue
		} else if !replayable {
			return nil, err
		}
		// The replica closed the connection as r left. Like http.Transport, send
		// it again where HTTP allows that.
		break
	}

	c, err := p.dial(r.Context())
	if err != nil {
		return nil, err
	}
	resp, err := c.roundTrip(r, m)
	if errors.Is(err, errStale) { // only cancellation closes a new connection so soon
		err = cmp.Or(context.Cause(r.Context()), err)
	}
	return resp, err
}

func (d *direct) pool(r *http.Request) *pool {
	p, ok := d.pools.Load(r.URL.Host)
	if !ok {
		address := net.JoinHostPort(r.URL.Hostname(), cmp.Or(r.URL.Port(), "80"))
		p, _ = d.pools.LoadOrStore(r.URL.Host, &pool{address: address, owner: d})
	}
	return p.(*pool)
}

func (d *direct) closeIdle() {
	for _, p := range d.pools.Range {
		for c := p.(*pool).take(); c != nil; c = p.(*pool).take() {
			c.Close()
		}
	}
}

// A pool holds the idle connections to one replica.
type pool struct {
	address string
	owner   *direct

	mu   sync.Mutex
	idle []*conn
}

func (p *pool) dial(ctx context.Context) (*conn, error) {
	socket, err := p.owner.generation.owner.template.DialContext(ctx, "tcp", p.address)
	if err != nil {
		return nil, err
	}
	return newConn(socket.(*net.TCPConn), p)
}

// take returns the connection used last, which is the least likely to be stale.
func (p *pool) take() *conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	last := len(p.idle) - 1
	if last < 0 {
		return nil
	}
	c := p.idle[last]
	p.idle[last], p.idle = nil, p.idle[:last]
	return c
}

func (p *pool) put(c *conn) {
	c.idleSince = time.Now()
	p.mu.Lock()
	kept := len(p.idle) < maxIdlePerHost && !p.owner.closed.Load()
	if kept {
		p.idle = append(p.idle, c)
	}
	p.mu.Unlock()
	if !kept {
		c.Close()
	}
}
