package scope

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"
)

const (
	defaultMaxTasks    = 1000
	defaultTaskTimeout = 5 * time.Minute
)

// Tasks owns the background work of handlers. The zero Tasks is ready to use.
type Tasks struct {
	// Limit and Timeout take their defaults if zero, and are none if negative.
	Limit   int
	Timeout time.Duration
	// owner, if set, ends every task's context when it ends.
	owner context.Context

	mu      sync.Mutex
	running int
	idle    chan struct{} // closed when running falls to 0
}

type tasksKey struct{}

// Own returns a context in which handlers start their background work in t. The
// end of ctx cancels that work.
func (t *Tasks) Own(ctx context.Context) context.Context {
	t.owner = ctx
	return context.WithValue(ctx, tasksKey{}, t)
}

// Go runs fn on a goroutine of its own, with the values of ctx but not its end.
// It uses the Tasks that owns ctx, or else the scope's.
func (s *Scope) Go(ctx context.Context, fn func(context.Context)) error {
	owning, _ := ctx.Value(tasksKey{}).(*Tasks)
	t := cmp.Or(owning, s.Tasks)
	if err := t.enter(); err != nil {
		return err
	}
	// The work's failures are no part of the handler's answer.
	detached := &Scope{Context: context.WithoutCancel(ctx), Client: s.Client, Logger: s.Logger, Incoming: s.Incoming, Revision: s.Revision, Tasks: t}
	detached.Incoming.Trail = nil
	go func() {
		defer t.leave()
		ctx, cancel := context.WithCancel(detached)
		defer cancel()
		if t.owner != nil {
			defer context.AfterFunc(t.owner, cancel)()
		}
		if timeout := cmp.Or(t.Timeout, defaultTaskTimeout); timeout > 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, timeout)
			defer cancel()
		}
		fn(ctx)
	}()
	return nil
}

func (t *Tasks) enter() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.owner != nil && t.owner.Err() != nil {
		return fmt.Errorf("the server has stopped: %w", t.owner.Err())
	}
	if limit := cmp.Or(t.Limit, defaultMaxTasks); t.running == limit {
		return fmt.Errorf("the limit of %d background tasks is reached", limit)
	}
	if t.running++; t.running == 1 {
		t.idle = make(chan struct{})
	}
	return nil
}

func (t *Tasks) leave() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.running--; t.running == 0 {
		close(t.idle)
	}
}

// Wait waits until no task is running, or ctx ends. It returns how many are.
func (t *Tasks) Wait(ctx context.Context) int {
	for {
		t.mu.Lock()
		running, idle := t.running, t.idle
		t.mu.Unlock()
		if running == 0 || ctx.Err() != nil {
			return running
		}
		select {
		case <-idle:
		case <-ctx.Done():
		}
	}
}
