package sdk

import (
	"context"
	"errors"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/fnmesh/fnmesh/internal/wire/idempotency"
)

// Parallel runs fn on each item, at most limit at a time, and returns the
// results in the items' order. A limit under 1 is taken as 1.
//
// The first failure cancels the context of the others, keeps the rest from
// starting, and is returned once all have ended. A panic in fn cancels them
// too, and then continues in the caller, where [Handle] recovers from it. A
// call of [runtime.Goexit] is a failure.
//
// The keys of [retry.Idempotent] tell the items apart by their position. If that may
// differ between the runs of a request, name each call with [retry.Step].
func Parallel[In, Out any](ctx context.Context, limit int, items []In, fn func(context.Context, In) (Out, error)) ([]Out, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(max(limit, 1))
	var exited atomic.Bool
	results := make([]Out, len(items))
	panics := make(chan error, 1)
	for i, item := range items {
		// Once ctx has ended, one more task is needed, to report that.
		last := ctx.Err() != nil
		group.Go(func() (err error) {
			returned := false
			defer func() {
				if value := recover(); value != nil {
					err = recovered(value)
					select {
					case panics <- err:
					default:
					}
				} else if !returned {
					exited.Store(true)
					cancel(errGoexit) // the group hears only of tasks that return
				}
			}()
			if err = ctx.Err(); err == nil {
				results[i], err = fn(idempotency.WithItem(ctx, i), item)
			}
			returned = true
			return err
		})
		if last {
			break
		}
	}
	err := group.Wait()
	if len(panics) > 0 {
		panic(<-panics)
	}
	if exited.Load() && (err == nil || errors.Is(err, context.Canceled)) {
		err = errGoexit
	}
	if err != nil {
		return nil, err
	}
	return results, nil
}
