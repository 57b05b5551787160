package admin

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/fnmesh/fnmesh/routing/control"
)

const (
	pollEvery   = time.Second
	pollTimeout = 10 * time.Second
	maxOutage   = 5 * time.Minute
)

// AwaitRollout follows the rollout that an entry from [Client.StartRollout] began,
// and returns the entry that ended it. The error is nil only if that very rollout
// was promoted. It wraps [control.ErrNotPromoted] if the rollout failed, was aborted
// or gave way to another.
//
// Unlike [control.Plan.Wait] it asks once a second, so it outlasts a restart of the
// server and any outage of up to five minutes. progress, unless it is nil, is given
// each answer or the error in its place. If ctx ends first, the rollout goes on.
func (c *Client) AwaitRollout(ctx context.Context, started control.Entry, progress func(control.RolloutStatus, error)) (control.Entry, error) {
	if started.Action != control.ActionStart || started.Rollout == nil {
		return started, badRequest(fmt.Sprintf("change %d started no rollout", started.ID))
	}
	return await(ctx, started, progress, func(ctx context.Context) (control.RolloutStatus, *control.Entry, error) { return c.poll(ctx, started) })
}

// await polls until there is an entry that ends the wait, or an error that waiting cannot mend.
func await(ctx context.Context, last control.Entry, progress func(control.RolloutStatus, error), poll func(context.Context) (control.RolloutStatus, *control.Entry, error)) (control.Entry, error) {
	for seen := time.Now(); ; {
		bounded, cancel := context.WithTimeout(ctx, pollTimeout)
		now, end, err := poll(bounded)
		cancel()
		switch {
		case end != nil:
			return *end, err
		case err == nil, errors.As(err, new(notYet)):
			seen = time.Now()
		case errors.Is(err, control.ErrNotPromoted), errors.Is(err, fs.ErrPermission):
			return last, err
		case time.Since(seen) > maxOutage:
			return last, fmt.Errorf("no news of the rollout of %s for %v: %w", last.Function, maxOutage, err)
		}
		if progress != nil && ctx.Err() == nil {
			progress(now, err)
		}
		select {
		case <-ctx.Done():
			return last, fmt.Errorf("the rollout of %s goes on: %w", last.Function, context.Cause(ctx))
		case <-time.After(pollEvery):
		}
	}
}

// poll returns how a rollout stands, or else the entry that ended it.
func (c *Client) poll(ctx context.Context, started control.Entry) (now control.RolloutStatus, end *control.Entry, err error) {
	status, err := c.Status(ctx)
	if err != nil {
		return now, nil, err
	}
	// The status holds a function's latest rollout only, and ours may have been
	// promoted just before the next began.
	history, err := c.History(ctx)
	if err != nil {
		return now, nil, err
	}
	for _, e := range slices.Backward(history) {
		switch r := e.Rollout; {
		case e.ID == started.ID && !e.Time.Equal(started.Time):
			// IDs count from 1 again when a server loses its state.
			return now, nil, fmt.Errorf("%s of %s was %w: the gateway has lost its rollout", started.Rollout.Canary, started.Function, control.ErrNotPromoted)
		case e.ID < started.ID, e.Function != started.Function, r == nil:
		case r.ID != started.ID, !underWay(r.Phase):
			return now, &e, verdict(started, e)
		}
	}
	for _, fn := range status.Functions {
		if r := fn.Rollout; fn.Name == started.Function && r != nil && r.ID == started.ID {
			return *r, nil, nil
		}
	}
	// One gateway of several may be behind the others.
	return now, nil, errors.New("the gateway does not know of the rollout; did it restart with its state in memory?")
}

// verdict returns nil if end is the promotion of the rollout that was started.
func verdict(started, end control.Entry) error {
	if end.Rollout.ID == started.ID && end.Rollout.Phase == control.Promoted {
		return nil
	}
	return fmt.Errorf("%s of %s was %w: %s", started.Rollout.Canary, started.Function, control.ErrNotPromoted, strings.TrimSuffix(end.What+": "+end.Why, ": "))
}
