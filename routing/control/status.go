package control

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/fnmesh/fnmesh/revision"
	"github.com/fnmesh/fnmesh/routing"
	"github.com/fnmesh/fnmesh/routing/control/internal/deepcopy"
	"github.com/fnmesh/fnmesh/routing/control/internal/evidence"
	"github.com/fnmesh/fnmesh/routing/control/internal/state"
)

// Status is what a controller is serving, and how its inputs are doing.
type Status struct {
	// Digest is that of the router's table.
	Digest string `json:"digest"`
	// Leader reports whether this controller steps rollouts, if only as a stand-in.
	Leader bool `json:"leader"`
	// Functions are sorted by name.
	Functions []FunctionStatus `json:"functions"`
	// Config tells of reloads, and Source of discovery, if there is any.
	Config InputStatus  `json:"config"`
	Source *InputStatus `json:"source,omitempty"`
	// StoreError says why the saved state cannot be read or written.
	StoreError string `json:"store_error,omitempty"`
	// Warnings are the table's, and those about whatever was left out of it.
	Warnings []string `json:"warnings,omitempty"`
}

// InputStatus tells how fresh the configuration or the list of revisions is.
type InputStatus struct {
	// Updated is when the version that serves arrived. It is zero before the first.
	Updated time.Time `json:"updated,omitzero"`
	// Error is the failure since then, if there is one.
	Error string `json:"error,omitempty"`
}

// FunctionStatus describes a function, with run-time changes applied.
type FunctionStatus struct {
	Name    string `json:"name"`
	Private bool   `json:"private,omitempty"`
	// Revisions are lowest first.
	Revisions []RevisionStatus            `json:"revisions"`
	Aliases   map[string]revision.Weights `json:"aliases,omitempty"`
	// Overrides are all that are saved. [Status.Warnings] names any that is not in
	// force.
	Overrides []Override `json:"overrides,omitempty"`
	// Rollout is the one under way, or else the last that the history tells of.
	Rollout *RolloutStatus `json:"rollout,omitempty"`
	// Indirect says why calls to it go through the gateway, if that has a feed for direct clients.
	Indirect string `json:"indirect,omitempty"`
}

// RevisionStatus describes a [revision.Revision].
type RevisionStatus struct {
	Tag       string            `json:"tag"`
	Image     string            `json:"image,omitempty"`
	Deployed  time.Time         `json:"deployed,omitzero"`
	Labels    map[string]string `json:"labels,omitempty"`
	Candidate bool              `json:"candidate,omitempty"`
	Withdrawn bool              `json:"withdrawn,omitempty"`
	Unready   bool              `json:"unready,omitempty"`
	// Uses gives, by function, what its calls stay within: the reference that it names, or else
	// the tag on its side of a past release.
	Uses map[string]string `json:"uses,omitempty"`
	// LastServed is when it last had a call: here, or to the hour at any gateway if it was
	// discovered. Streams counts the streams and WebSockets that it has open here.
	LastServed time.Time `json:"last_served,omitzero"`
	Streams    int       `json:"streams,omitempty"`
	// Hanging counts its calls here that have had nothing for 8 s, and for half as long again as
	// their routes may take. Calls are timed only for an observer or a rollout.
	Hanging int `json:"hanging,omitempty"`
	// Waits says why a new revision has yet to get its automatic rollout.
	Waits string `json:"waits,omitempty"`
	// Replicas is the number of its endpoints.
	Replicas int `json:"replicas"`
	// Share is the fraction, from 0 to 1, that it is meant to get of the calls that
	// no address, lane or conditional rule directs. A rollout's lane and pins count.
	Share float64 `json:"share"`
}

// Status returns a snapshot, which is the caller's to keep. It does no I/O.
func (c *Controller) Status() Status {
	c.mu.Lock()
	in, serving, table, trials := c.in, c.serving, c.router.Table(), c.evidence.Trials()
	status := Status{
		Digest: table.Digest(), Functions: []FunctionStatus{}, Config: c.reload.status(),
		StoreError: errorText(cmp.Or(c.loadErr, c.writeErr, c.saveErr)),
	}
	if in.Sourced {
		source := c.source.status()
		status.Source = &source
	}
	now := time.Now()
	if now.Before(c.trusted.until) {
		status.Warnings = []string{c.trusted.warning}
	}
	c.mu.Unlock()
	status.Leader = c.leader()
	judged := c.evidence.Judge(trials, in.Condemned, status.Leader, now)
	status.addLead(judged, c.store)
	for _, name := range slices.Sorted(maps.Keys(serving.Config.Functions)) {
		fn := functionStatus(name, serving.Config.Functions[name], table)
		fn.addUse(in, serving, now)
		if saved := in.Document.Functions[name]; saved != nil {
			fn.Overrides = saved.Overrides
			j, ok := judged[name]
			if ok && !j.Step.Watch {
				fn.addRollout(j.Step, j.Judgement)
			} else if r := saved.Rollout; r != nil {
				fn.Rollout = &RolloutStatus{Rollout: r.Rollout, Verdict: string(r.Phase)}
				if r.Why != "" {
					fn.Rollout.Verdict += ": " + r.Why
				}
				if ok {
					fn.Rollout.addWatch(j, in.Document.Alarm(name))
				}
			}
			if r := fn.Rollout; r != nil {
				r.Contract, r.Shadow, r.Compatible = in.Document.Gates(name)
				r.WaysBack = in.Document.WaysBack(name)
			}
		}
		status.Functions = append(status.Functions, fn)
	}
	for _, problem := range table.Warnings() {
		status.Warnings = append(status.Warnings, problem.Error())
	}
	status.Warnings = slices.Concat(status.Warnings, in.Warnings(serving, now), c.notifier.warnings(in, now))
	return deepcopy.Of(status)
}

// addUse says of each revision how it is used, or what it waits for.
func (fn *FunctionStatus) addUse(in state.Inputs, serving *state.Composite, now time.Time) {
	fn.Indirect = in.Facts.Indirect(fn.Name)
	waits, sides := in.Waits(serving, fn.Name, now), serving.Steers.Functions[fn.Name].Sides
	for i := range fn.Revisions {
		r := &fn.Revisions[i]
		r.Waits, r.LastServed = waits[r.Tag], in.LastServed(fn.Name, r.Tag)
		_, r.Streams = in.Facts.Use(fn.Name, r.Tag)
		r.Hanging = in.Facts.Hanging(fn.Name, r.Tag)
		if side := maps.Clone(sides[r.Tag]); len(side) > 0 {
			maps.Copy(side, r.Uses)
			r.Uses = side
		}
	}
}

// addLead tells of a lead that is not as it was elected.
func (s *Status) addLead(judged map[string]evidence.Judged, store Store) {
	if file, ok := store.(*FileStore); ok && file.unelectable.Load() != nil {
		s.Warnings = append(s.Warnings, "this gateway cannot be elected: "+*file.unelectable.Load())
	}
	elected := s.Leader
	for _, name := range slices.Sorted(maps.Keys(judged)) {
		switch j := judged[name]; {
		case j.Leads && !elected:
			s.Leader = true
			s.Warnings = append(s.Warnings, name+": this gateway stands in for the leader, which is silent or has other files")
		case !j.Leads && elected && j.Step.Held != nil:
			s.Warnings = append(s.Warnings, name+": the rollout is left to another gateway: "+j.Step.Held.Error())
		}
	}
}

func (h health) status() InputStatus { return InputStatus{h.updated, errorText(h.err)} }

func functionStatus(name string, fn routing.Function, table *routing.Table) FunctionStatus {
	set := table.Revisions(name)
	status := FunctionStatus{Name: name, Private: fn.Private, Revisions: []RevisionStatus{}}
	if set == nil {
		return status
	}
	status.Aliases = set.Aliases()
	shares := table.Shares(name)
	for _, r := range set.All() {
		status.Revisions = append(status.Revisions, RevisionStatus{
			Tag: r.Tag, Image: r.Image, Deployed: r.Deployed, Labels: r.Labels, Uses: r.Uses,
			Candidate: r.Candidate, Withdrawn: r.Withdrawn, Unready: r.Unready,
			Replicas: len(r.Endpoints), Share: shares[r.Tag],
		})
	}
	return status
}
