package routing

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/fnmesh/fnmesh/internal/wire/chain"
)

// linger is how long a server may go on reading a body that was not wanted, so that
// its caller can finish sending and read the answer.
const linger = 500 * time.Millisecond

var errStalled = errors.New("the request body stood still")

// A watchedBody is a request's body that can be given up. A transport does not
// return while it is in a read, whatever its context says, and a server does not see
// a caller leave while nobody reads.
type watchedBody struct {
	source io.ReadCloser
	w      http.ResponseWriter // nil in process

	reading sync.Mutex // held through a read

	mu       sync.Mutex
	alarm    *alarm // nil unless it is being watched
	deadline time.Time
	// How long the caller, and the replica, may keep it still. Zero is for ever.
	callerIdle, replicaIdle time.Duration
	cancel                  context.CancelFunc // of the tries
	moved                   time.Time
	inRead, over            bool
	stall                   stall
}

// A stall is why a body was given up.
type stall struct {
	late     bool          // the call's deadline passed
	idle     time.Duration // or else it stood still this long
	byCaller bool
}

func (b *watchedBody) Read(p []byte) (int, error) {
	b.reading.Lock()
	defer b.reading.Unlock()
	if !b.move(true) {
		return 0, errStalled
	}
	n, err := b.source.Read(p)
	b.move(false)
	if err != nil {
		b.rest()
	}
	return n, err
}

func (b *watchedBody) move(inRead bool) (ok bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.inRead = inRead && !b.over; b.alarm != nil {
		b.moved = time.Now()
	}
	return !b.over
}

// Close leaves a server's body to the server, as closing it may block.
func (b *watchedBody) Close() error {
	if b.w != nil {
		return nil
	}
	return b.source.Close()
}

// watchUpload bounds the request's body until the response begins.
func (c *call) watchUpload() {
	b := &c.upload
	if b.source == nil {
		return
	}
	b.deadline = c.tries.Deadline
	kind := chain.Get(c.req.Header, "Content-Type")
	if c.timeout <= 0 && c.req.Header["Upgrade"] == nil && !strings.HasPrefix(kind, "application/grpc") && !strings.HasPrefix(kind, "application/connect+") {
		b.callerIdle, b.replicaIdle = c.table.limits.UploadIdle, c.table.limits.UploadIdle
	}
	if p := c.retry; p != nil && p.PerTryTimeout > 0 {
		if all := p.PerTryTimeout * time.Duration(p.Retries+1); b.callerIdle == 0 || all < b.callerIdle {
			b.callerIdle = all
		}
	}
	if b.deadline.IsZero() && b.callerIdle == 0 {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.alarm = c.router.alarms.set(b.next(c.tries.Start).Sub(c.tries.Start), b)
}

// guardTries lets the watch end a try whose replica has stopped reading.
func (c *call) guardTries() {
	b := &c.upload
	if b.replicaIdle == 0 {
		return
	}
	ctx, cancel := context.WithCancel(c.req.Context())
	c.own = *c.own.WithContext(ctx)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.cancel = cancel
}

// next returns the first time at which the body could be due to be given up.
func (b *watchedBody) next(now time.Time) time.Time {
	next := b.deadline
	for _, idle := range [...]time.Duration{b.callerIdle, b.replicaIdle} {
		if due := b.moved.Add(idle); due.After(now) {
			next = chain.Earlier(next, due)
		} else if idle > 0 {
			next = chain.Earlier(next, now.Add(idle))
		}
	}
	return next
}

// ring gives the body up if that is due.
func (b *watchedBody) ring() {
	if b.giveUp() {
		b.source.Close()
	}
}

// giveUp reports whether a read is left that only closing the body can end.
func (b *watchedBody) giveUp() (stuck bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.alarm == nil {
		return false
	}
	now, idle := time.Now(), b.replicaIdle
	if b.inRead {
		idle = b.callerIdle
	}
	switch {
	case !b.deadline.IsZero() && !now.Before(b.deadline):
		b.stall.late = true
	case idle > 0 && !b.moved.IsZero() && now.Sub(b.moved) >= idle:
		if b.stall.idle = idle; b.cancel != nil {
			b.cancel()
		}
	default:
		b.alarm.Reset(b.next(now).Sub(now))
		return false
	}
	b.over, b.stall.byCaller = true, b.inRead
	return b.inRead && !b.readUntil(now.Add(-time.Second))
}

func (b *watchedBody) readUntil(t time.Time) bool {
	return b.w != nil && http.NewResponseController(b.w).SetReadDeadline(t) == nil
}

// rest ends the watch.
func (b *watchedBody) rest() {
	if b.source == nil {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.alarm != nil {
		b.alarm.release()
		b.alarm = nil
	}
}

func (b *watchedBody) stalled() stall {
	if b.source == nil {
		return stall{}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.stall
}

// abandon keeps an HTTP/1 server from waiting for ever for the rest of the body,
// once the call is over. The server would clear the deadline as it broke off a read
// of ours, so that read ends first.
func (b *watchedBody) abandon() {
	b.mu.Lock()
	b.over = true
	inRead := b.inRead
	b.mu.Unlock()
	if inRead && !b.readUntil(time.Now().Add(-time.Second)) {
		return
	}
	b.reading.Lock()
	defer b.reading.Unlock()
	b.readUntil(time.Now().Add(linger))
}

// explainStall returns the answer to a call whose body was given up, or nil.
func (c *call) explainStall() *Error {
	s, name := c.upload.stalled(), c.function.name
	switch {
	case s.late && s.byCaller:
		return newError(http.StatusGatewayTimeout, chain.CodeTimeout, "the request body for %s did not arrive in time", name)
	case s.late:
		return newError(http.StatusGatewayTimeout, chain.CodeTimeout, "%s did not answer in time", name)
	case s.idle == 0:
		return nil
	case s.idle != c.upload.replicaIdle:
		return newError(http.StatusRequestTimeout, chain.CodeBadRequest, "the request body stood still for %v, the time of all its tries", s.idle)
	}
	if c.limit = limitUploadIdle; s.byCaller {
		return newError(http.StatusRequestTimeout, chain.CodeBadRequest, "the request body stood still for %v (limits.upload_idle)", s.idle)
	}
	return newError(http.StatusGatewayTimeout, chain.CodeTimeout, "%s read none of the request body for %v (limits.upload_idle)", name, s.idle)
}
