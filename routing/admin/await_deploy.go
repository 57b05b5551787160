package admin

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fnmesh/fnmesh/routing/control"
)

const (
	// deployArrives is how long a new tag may take to reach the gateway.
	deployArrives = 2 * time.Minute
	// deployReturns is how long an earlier failure is doubted, since the tag may have just
	// been deployed again.
	deployReturns = 15 * time.Second
)

// notYet says why a deploy has no rollout so far.
type notYet string

func (why notYet) Error() string { return string(why) }

// AwaitDeploy follows the revision with this tag until its fate is known, whoever starts its
// rollout, and returns the last entry that tells of it. The error is nil if it was promoted,
// serves unjudged, or takes over no calls and so needs no rollout. Otherwise it wraps
// [control.ErrNotPromoted].
//
// It waits two minutes for the tag to appear, and is otherwise like [Client.AwaitRollout].
func (c *Client) AwaitDeploy(ctx context.Context, function, tag string, progress func(control.RolloutStatus, error)) (control.Entry, error) {
	w := &deployWait{client: c, function: function, tag: tag, began: time.Now()}
	return await(ctx, control.Entry{Function: function}, progress, w.poll)
}

type deployWait struct {
	client        *Client
	function, tag string
	began         time.Time
	followed      bool // it has been seen to wait, or in its rollout
}

func (w *deployWait) poll(ctx context.Context) (now control.RolloutStatus, end *control.Entry, _ error) {
	status, err := w.client.Status(ctx)
	if err != nil {
		return now, nil, err
	}
	var fn control.FunctionStatus
	if i := slices.IndexFunc(status.Functions, func(fn control.FunctionStatus) bool { return fn.Name == w.function }); i >= 0 {
		fn = status.Functions[i]
	}
	var r control.RevisionStatus
	if i := slices.IndexFunc(fn.Revisions, func(r control.RevisionStatus) bool { return r.Tag == w.tag }); i >= 0 {
		r = fn.Revisions[i]
	}
	switch waited := time.Since(w.began); {
	case status.Source != nil && status.Source.Updated.IsZero():
		return now, nil, notYet("the platform has yet to list its revisions")
	case r.Waits != "":
		w.followed = true
		return now, nil, notYet(r.Waits)
	case fn.Rollout != nil && underWay(fn.Rollout.Phase) && w.isCanary(&fn.Rollout.Rollout):
		w.followed = true
		return *fn.Rollout, nil, nil
	case r.Tag == "" && !w.followed && waited < deployArrives:
		return now, nil, notYet(fmt.Sprintf("the gateway has no revision %q of %q so far", w.tag, w.function))
	case (r.Withdrawn || r.Candidate && r.Share == 0) && !w.followed && waited < deployReturns:
		return now, nil, notYet(w.tag + " is withdrawn or a candidate, unless it has just been deployed again")
	}
	history, err := w.client.History(ctx)
	if err != nil {
		return now, nil, err
	}
	last, why := w.fate(r, history)
	if why != "" && w.isCanary(last.Rollout) && underWay(last.Rollout.Phase) && r.Tag == "" {
		return now, nil, fmt.Errorf("this gateway does not have %s, whose rollout is under way", w.tag)
	}
	if why != "" {
		err = fmt.Errorf("%s of %s was %w: %s", w.tag, w.function, control.ErrNotPromoted, why)
	}
	return now, &last, err
}

func (w *deployWait) isCanary(r *control.Rollout) bool {
	return r != nil && (r.Canary == w.tag || slices.Contains(r.Rivals, w.tag))
}

// fate returns the last entry on a revision that waits for nothing, and why it does not serve.
func (w *deployWait) fate(r control.RevisionStatus, history []control.Entry) (last control.Entry, why string) {
	names := func(edit control.Edit) bool {
		o := cmp.Or(edit.After, edit.Before)
		return o.Name == w.tag && o.Kind != control.KindAlias
	}
	i := slices.IndexFunc(history, func(e control.Entry) bool {
		return e.Function == w.function && e.Action != control.ActionHold && (e.Revision == w.tag || w.isCanary(e.Rollout) || slices.ContainsFunc(e.Edits, names))
	})
	last = control.Entry{Function: w.function, What: w.tag + " is deployed, and takes whatever calls the configuration gives it, with no rollout"}
	if i >= 0 {
		last = history[i]
	}
	promoted := last.Action == control.ActionPromote || last.Action == control.ActionUnjudged || last.Action == control.ActionAlarm
	switch {
	case !r.Withdrawn && (promoted || r.Tag != "" && !r.Candidate && (i < 0 || r.Share == 1)):
		return last, ""
	case i >= 0:
		return last, strings.TrimSuffix(last.What+": "+last.Why, ": ")
	case r.Tag == "":
		return last, "the gateway has no such revision"
	case r.Withdrawn:
		return last, "it is withdrawn"
	}
	return last, "it is a candidate, and nothing has started its rollout"
}
