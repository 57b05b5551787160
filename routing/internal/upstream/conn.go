package upstream

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"math"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"sync/atomic"
	"syscall"
	"time"
)

// defaultHeaderBytes is http.Transport's limit on response headers.
const defaultHeaderBytes = 10 << 20

var (
	errStale         = errors.New("the idle connection was closed, or had unsolicited bytes")
	errHeaderTooLong = errors.New("the response headers are too long")
)

// A conn carries one request at a time. It returns to its pool only after a
// whole exchange that left nothing in doubt; any other end closes it.
type conn struct {
	*net.TCPConn
	raw    syscall.RawConn
	pool   *pool
	reader *bufio.Reader
	// These are methods bound once, to spare each request the allocations.
	abort  func()
	onRead func(fd uintptr) bool
	look   func(fd uintptr)

	reused    bool
	idleSince time.Time
	quiet     bool // at the last look
	// The state of the current exchange.
	unsent   []byte
	writeErr error
	answered bool  // some byte of a response has arrived
	unread   int64 // what may still be read
}

func newConn(socket *net.TCPConn, p *pool) (*conn, error) {
	raw, err := socket.SyscallConn()
	if err != nil {
		socket.Close()
		return nil, err
	}
	c := &conn{TCPConn: socket, raw: raw, pool: p}
	c.reader = bufio.NewReader(c)
	c.abort, c.onRead = func() { socket.Close() }, c.sendIfQuiet
	c.look = func(fd uintptr) { c.quiet = isQuiet(fd) }
	return c, nil
}

func (c *conn) isOpen() bool { return c.raw.Control(c.look) == nil && c.quiet }

func (c *conn) Read(p []byte) (int, error) {
	if c.unread <= 0 {
		return 0, errHeaderTooLong
	}
	n, err := c.TCPConn.Read(p)
	c.unread -= int64(n)
	c.answered = c.answered || n > 0
	return n, err
}

// roundTrip sends m, which stands for r. It returns errStale only if it has sent none
// of it.
func (c *conn) roundTrip(r *http.Request, m *message) (*http.Response, error) {
	ctx := r.Context()
	if ctx.Err() != nil {
		c.reused = true
		c.pool.put(c)
		return nil, context.Cause(ctx)
	}
	stop := context.AfterFunc(ctx, c.abort) // not free, but it ends a call whose caller has left
	resp, err := c.exchange(r, m)
	if err != nil {
		stop()
		c.Close()
		if ctx.Err() != nil && !errors.Is(err, errStale) {
			err = context.Cause(ctx)
		}
		return nil, err
	}

	b := &body{source: resp.Body, conn: c, ctx: ctx, stop: stop, reusable: !resp.Close && c.writeErr == nil}
	if resp.Body == http.NoBody {
		b.finish(true)
	} else {
		resp.Body = b
	}
	return resp, nil
}

func (c *conn) exchange(r *http.Request, m *message) (*http.Response, error) {
	c.unsent, c.writeErr, c.answered, c.unread = m.bytes, nil, false, cmp.Or(c.pool.owner.generation.headerBytes, defaultHeaderBytes)
	// Sending from inside a raw read lets the look for staleness stand in for the
	// read that would find no response yet, so it costs no extra system call.
	err := c.raw.Read(c.onRead)
	if c.unsent != nil {
		return nil, errStale
	}
	if err != nil {
		return nil, err
	}
	for {
		// A failed write may still have an answer: a replica can refuse and close.
		resp, err := http.ReadResponse(c.reader, r)
		switch {
		case err != nil && c.unread <= 0: // the parser may blame the line that was cut
			return nil, errHeaderTooLong
		case err != nil:
			return nil, cmp.Or(c.writeErr, err)
		case resp.StatusCode == http.StatusSwitchingProtocols, resp.StatusCode < http.StatusContinue:
			return nil, errors.New("the replica answered " + resp.Status)
		case resp.StatusCode >= http.StatusOK:
			c.unread, c.reused = math.MaxInt64, true
			return resp, nil
		}
		if trace := httptrace.ContextClientTrace(r.Context()); trace != nil && trace.Got1xxResponse != nil {
			if err := trace.Got1xxResponse(resp.StatusCode, textproto.MIMEHeader(resp.Header)); err != nil {
				return nil, err
			}
		}
	}
}

// sendIfQuiet is called once at the start of a raw read, and again when there
// is something to read if it returned false.
func (c *conn) sendIfQuiet(fd uintptr) (done bool) {
	request := c.unsent
	if request == nil {
		return true
	}
	quiet := isQuiet(fd)
	if !quiet && c.reused {
		return true
	}
	c.unsent = nil
	if _, c.writeErr = c.Write(request); c.writeErr != nil {
		_ = c.CloseWrite() // or the replica might wait for the rest
	}
	// What was there already would not wake the read.
	return !quiet || c.writeErr != nil
}

// A body hands its connection back when it has been read to its end.
type body struct {
	source   io.Reader
	conn     *conn
	ctx      context.Context
	stop     func() bool // ends the watch on ctx
	reusable bool

	err      error // of Read, which is not called concurrently
	finished atomic.Bool
}

func (b *body) Read(p []byte) (int, error) {
	if b.finished.Load() {
		return 0, cmp.Or(b.err, http.ErrBodyReadAfterClose)
	}
	n, err := b.source.Read(p)
	if err == nil {
		return n, nil
	}
	whole := err == io.EOF
	if b.err = err; !whole && b.ctx.Err() != nil {
		b.err = context.Cause(b.ctx)
	}
	b.finish(whole)
	return n, b.err
}

// Close may interrupt a Read. It does not close source, which would drain it.
func (b *body) Close() error {
	b.finish(false)
	return nil
}

func (b *body) finish(whole bool) {
	if b.finished.Swap(true) {
		return
	}
	if c := b.conn; b.stop() && whole && b.reusable && c.reader.Buffered() == 0 {
		c.pool.put(c)
	} else {
		c.Close()
	}
}
