// Package upload gives up on a request body that stands still.
package upload

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/fnmesh/fnmesh/internal/wire/chain"
	"github.com/fnmesh/fnmesh/routing/internal/alarm"
)

// linger is how long a server may go on reading a body that was not wanted, so that
// its caller can finish sending and read the answer.
const linger = 500 * time.Millisecond

var errStalled = errors.New("the request body stood still")

// A Body is a request's body that can be given up. A transport does not
// return while it is in a read, whatever its context says, and a server does not see
// a caller leave while nobody reads.
type Body struct {
	// Source is the body itself, and nil if the request has none that could block.
	Source io.ReadCloser
	// Writer is that of the server which it came through, and nil in process.
	Writer http.ResponseWriter

	reading sync.Mutex // held through a read

	mu           sync.Mutex
	alarm        *alarm.Alarm // nil unless it is being watched
	limits       Limits
	cancel       context.CancelFunc // of the tries
	moved        time.Time
	inRead, over bool
	stall        Stall
}

// Limits say when a body is given up. Zero is never.
type Limits struct {
	Deadline time.Time
	// How long the caller, and the replica, may keep it still.
	CallerIdle, ReplicaIdle time.Duration
}

// A Stall is why a body was given up.
type Stall struct {
	Late     bool          // the call's deadline passed
	Idle     time.Duration // or else it stood still this long
	ByCaller bool
}

// Read implements [io.Reader].
func (b *Body) Read(p []byte) (int, error) {
	b.reading.Lock()
	defer b.reading.Unlock()
	if !b.move(true) {
		return 0, errStalled
	}
	n, err := b.Source.Read(p)
	b.move(false)
	if err != nil {
		b.Rest()
	}
	return n, err
}

func (b *Body) move(inRead bool) (ok bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.inRead = inRead && !b.over
	if b.alarm != nil {
		b.moved = time.Now()
	}
	return !b.over
}

// Close leaves a server's body to the server, as closing it may block.
func (b *Body) Close() error {
	if b.Writer != nil {
		return nil
	}
	return b.Source.Close()
}

// Watch bounds the body from its call's start, until [Body.Rest].
func (b *Body) Watch(limits Limits, start time.Time, alarms *alarm.Pool) {
	if limits.Deadline.IsZero() && limits.CallerIdle == 0 {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.limits = limits
	b.alarm = alarms.Set(b.next(start).Sub(start), b)
}

// Guard returns a context for the tries, which ends if the replica stops reading, or at
// [Body.End].
func (b *Body) Guard(ctx context.Context) context.Context {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.limits.ReplicaIdle > 0 {
		ctx, b.cancel = context.WithCancel(ctx)
	}
	return ctx
}

// End is called when the call is over.
func (b *Body) End() {
	b.Rest()
	if b.cancel != nil {
		b.cancel()
	}
}

// next returns the first time at which the body could be due to be given up.
func (b *Body) next(now time.Time) time.Time {
	next := b.limits.Deadline
	for _, idle := range [...]time.Duration{b.limits.CallerIdle, b.limits.ReplicaIdle} {
		if due := b.moved.Add(idle); due.After(now) {
			next = chain.Earlier(next, due)
		} else if idle > 0 {
			next = chain.Earlier(next, now.Add(idle))
		}
	}
	return next
}

// Ring gives the body up if that is due.
func (b *Body) Ring() {
	if b.giveUp() {
		b.Source.Close()
	}
}

// giveUp reports whether a read is left that only closing the body can end.
func (b *Body) giveUp() (stuck bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.alarm == nil {
		return false
	}
	now, idle := time.Now(), b.limits.ReplicaIdle
	if b.inRead {
		idle = b.limits.CallerIdle
	}
	switch {
	case !b.limits.Deadline.IsZero() && !now.Before(b.limits.Deadline):
		b.stall.Late = true
	case idle > 0 && !b.moved.IsZero() && now.Sub(b.moved) >= idle:
		b.stall.Idle = idle
		if b.cancel != nil {
			b.cancel()
		}
	default:
		b.alarm.Reset(b.next(now).Sub(now))
		return false
	}
	b.over, b.stall.ByCaller = true, b.inRead
	return b.inRead && !b.readUntil(now.Add(-time.Second))
}

func (b *Body) readUntil(t time.Time) bool {
	return b.Writer != nil && http.NewResponseController(b.Writer).SetReadDeadline(t) == nil
}

// Rest ends the watch.
func (b *Body) Rest() {
	if b.Source == nil {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.alarm != nil {
		b.alarm.Release()
		b.alarm = nil
	}
}

// Stalled returns why the body was given up, or the zero Stall.
func (b *Body) Stalled() Stall {
	if b.Source == nil {
		return Stall{}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.stall
}

// Abandon keeps an HTTP/1 server from waiting for ever for the rest of the body,
// once the call is over. The server would clear the deadline as it broke off a read
// of ours, so that read ends first.
func (b *Body) Abandon() {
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
