package openfaas

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/fnmesh/fnmesh/internal/platform"
	"github.com/fnmesh/fnmesh/revision"
	"github.com/fnmesh/fnmesh/routing"
)

// MoveTriggers makes the annotations "topic" and "schedule", by which connectors
// call a deployment directly, follow each function's general calls. One revision has
// them, with the values that it was deployed with, and the others keep theirs under
// names that no connector reads.
//
// In a split, the triggered revision stays so while it has any share, and otherwise
// the one with the largest is next. If there are no general calls, it stays so until
// it is withdrawn.
//
// The table must be the one that routes now, such as that of a controller whose
// source is c. Call MoveTriggers when the table changes, after an error and now and
// then, from one gateway at a time. It takes triggers away before it gives any, so
// a call that is cut short leaves no second revision triggered, and the next call
// finishes its work. A move updates both deployments, which may restart them.
func (c *Client) MoveTriggers(ctx context.Context, table *routing.Table) error {
	statuses, err := c.statuses(ctx, c.options.Namespace)
	if err != nil {
		return err
	}
	m := mover{Client: c, listed: byName(statuses), showsEnvironment: slices.ContainsFunc(statuses, status.hasEnvironment)}
	functions := c.group(new(platform.Catalog), statuses)
	var errs []error
	for _, function := range slices.Sorted(maps.Keys(functions)) {
		revisions, current := asRouted(table.Revisions(function), functions[function])
		if !current {
			continue // the table that knows of them is on its way
		}
		err := m.move(ctx, revisions, m.choose(revisions, table.Shares(function)))
		if err != nil {
			errs = append(errs, fmt.Errorf("moving the triggers of %s: %w", function, err))
		}
	}
	return errors.Join(errs...)
}

// asRouted returns listed revisions with the marks that a table gives them, unless it
// lacks one of those deploys.
func asRouted(set *revision.Set, listed []revision.Revision) (revisions []revision.Revision, current bool) {
	for _, r := range listed {
		routed, ok := cmp.Or(set, new(revision.Set)).Lookup(r.Tag)
		if !ok || !r.Deployed.IsZero() && !r.Deployed.Equal(routed.Deployed) {
			return nil, false
		}
		r.Withdrawn = routed.Withdrawn
		revisions = append(revisions, r)
	}
	return revisions, true
}

// A mover moves triggers by one list of deployments.
type mover struct {
	*Client
	listed map[string]status
	// showsEnvironment says that this platform is one that reports variables.
	showsEnvironment bool
}

func (m mover) triggered(r revision.Revision) bool { return m.listed[r.Deployment].triggered() }

// choose returns the revision to trigger, which is zero if there is none. The
// revisions are lowest first, so an even split goes to the lower.
func (m mover) choose(revisions []revision.Revision, shares map[string]float64) (chosen revision.Revision) {
	if len(shares) == 0 {
		for _, r := range revisions {
			if m.triggered(r) && !r.Withdrawn {
				chosen = r
			}
		}
		return chosen
	}
	serving := slices.DeleteFunc(slices.Clone(revisions), func(r revision.Revision) bool { return r.Withdrawn || shares[r.Tag] == 0 })
	if slices.ContainsFunc(serving, m.triggered) {
		serving = slices.DeleteFunc(serving, func(r revision.Revision) bool { return !m.triggered(r) })
	}
	for _, r := range serving {
		if shares[r.Tag] > shares[chosen.Tag] {
			chosen = r
		}
	}
	return chosen
}

func (m mover) move(ctx context.Context, revisions []revision.Revision, chosen revision.Revision) error {
	var errs []error
	for _, r := range revisions {
		if r.Tag != chosen.Tag && m.triggered(r) {
			errs = append(errs, m.update(ctx, r, settings.withTriggersOff))
		}
	}
	err := errors.Join(errs...)
	if err != nil || m.triggered(chosen) || !m.listed[chosen.Deployment].hasTriggers() {
		return err
	}

	// Connectors believe the list. It also shows what another gateway has done since.
	noneTriggered := func() bool {
		var statuses []status
		statuses, err = m.statuses(ctx, m.options.Namespace)
		now := byName(statuses)
		return !slices.ContainsFunc(revisions, func(r revision.Revision) bool { return r.Tag != chosen.Tag && now[r.Deployment].triggered() })
	}
	if !eventually(ctx, 200*time.Millisecond, noneTriggered) {
		return fmt.Errorf("OpenFaaS lists another revision as triggered, so %s is not", chosen.Tag)
	}
	if err != nil {
		return err
	}
	return m.update(ctx, chosen, settings.withTriggersOn)
}

// update deploys a revision again with other triggers, and the rest as it was.
func (m mover) update(ctx context.Context, r revision.Revision, change func(settings) settings) error {
	// OpenFaaS has no conditional update, so look as late as possible.
	current, err := m.describe(ctx, r.Deployment, within(m.options.Namespace))
	if err != nil {
		return err
	}
	listed := m.listed[r.Deployment]
	if current.Image != listed.Image || current.Annotations[platform.DeployedAnnotation] != listed.Annotations[platform.DeployedAnnotation] {
		return fmt.Errorf("%s has just been deployed again", r.Tag)
	}
	s, recorded := current.recall()
	if !recorded && !m.showsEnvironment && !current.hasEnvironment() {
		return fmt.Errorf("revision %s stays as it is, since OpenFaaS shows no environment and an update might erase one: deploy it again through fnmesh, or remove it", r.Tag)
	}
	s = change(s.recorded())
	s.Namespace = listed.Namespace
	// Without the annotation, a provider that replaces the container would move the time.
	s.Annotations[platform.DeployedAnnotation] = r.Deployed.Format(time.RFC3339Nano)

	_, _, err = m.do(ctx, http.MethodPut, "functions", within(s.Namespace), deployRequest{r.Deployment, s})
	if err != nil {
		return err
	}
	shown := func() bool {
		now, err := m.describe(ctx, r.Deployment, within(s.Namespace))
		return err == nil && now.triggered() == s.triggered()
	}
	if !eventually(ctx, 200*time.Millisecond, shown) {
		return fmt.Errorf("OpenFaaS accepted an update of %s, but does not show it", r.Deployment)
	}
	m.options.Logger.Info("triggers changed", "deployment", r.Deployment, "triggered", s.triggered())
	return nil
}

// startsTriggered reports whether a deploy of a tag has its triggers on. A deploy does
// not know which revision serves, so it leaves them where they are, unless it is the
// function's first.
func startsTriggered(tag string, s settings, revisions []revision.Revision, listed map[string]status) bool {
	for _, r := range revisions {
		if r.Tag == tag && listed[r.Deployment].hasTriggers() {
			return listed[r.Deployment].triggered()
		}
	}
	alone := !slices.ContainsFunc(revisions, func(r revision.Revision) bool { return r.Tag != tag })
	return alone && s.Labels[platform.CandidateLabel] != "true"
}
