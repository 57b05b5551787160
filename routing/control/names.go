package control

import (
	"github.com/fnmesh/fnmesh/routing/control/internal/state"
	"github.com/fnmesh/fnmesh/routing/internal/plan"
)

// The types of the saved state. Their fields are documented where they are defined, which is
// routing/internal/plan for a Plan, and routing/control/internal/state for the others.
type (
	// A Plan describes a rollout: its Canary, its Steps and Interval, the gates before
	// them, and how strictly it is judged. The zero Plan rolls out the newest revision.
	Plan = plan.Plan
	// A Rollout is how far a [Plan] has got.
	Rollout = state.Rollout
	// A Phase is the state of a [Rollout].
	Phase = state.Phase
	// An Entry tells of one change.
	Entry = state.Entry
	// An Action is what brought about an [Entry].
	Action = state.Action
	// An Edit is a change to one [Override].
	Edit = state.Edit
	// An Override is one run-time change to a function, as long as it is in force.
	Override = state.Override
	// A Kind is what an [Override] changes.
	Kind = state.Kind
)

// The phases. The last three are final, unless the watch makes Failed of Promoted.
const (
	Running  = state.Running
	Paused   = state.Paused   // it stays at its step, but can still fail
	Promoted = state.Promoted // the canary serves
	Failed   = state.Failed   // the canary was found worse and withdrawn, perhaps after its promotion
	Aborted  = state.Aborted  // it was stopped without a verdict
)

// The actions.
const (
	ActionAlias    = state.ActionAlias    // SetAlias
	ActionWeights  = state.ActionWeights  // SetWeights
	ActionFault    = state.ActionFault    // SetFault
	ActionWithdraw = state.ActionWithdraw // Withdraw
	ActionRestore  = state.ActionRestore  // Restore
	ActionPromote  = state.ActionPromote  // Promote, or a canary passed its last step
	ActionStart    = state.ActionStart    // StartRollout, or a newer canary arrived
	ActionStep     = state.ActionStep     // a canary passed a step
	ActionPause    = state.ActionPause    // PauseRollout
	ActionResume   = state.ActionResume   // ResumeRollout
	ActionAbort    = state.ActionAbort    // AbortRollout, a step held too long, or the configuration withdrew a side
	ActionFail     = state.ActionFail     // a canary was found worse
	ActionLapse    = state.ActionLapse    // the configuration overtook an override
	ActionRollback = state.ActionRollback // Rollback
	ActionAlarm    = state.ActionAlarm    // a promoted canary does harm, and its baseline cannot be brought back
	ActionHold     = state.ActionHold     // a step, or a deploy that awaits its rollout, has held for long
	ActionUnjudged = state.ActionUnjudged // a new revision serves with no rollout, since no other can
)

// The kinds of override.
const (
	KindAlias     = state.KindAlias     // the alias Name leads To
	KindWeights   = state.KindWeights   // calls that no conditional rule directs go To
	KindFault     = state.KindFault     // Fault replaces the function's faults
	KindWithdrawn = state.KindWithdrawn // the revision Name is withdrawn
	KindPromoted  = state.KindPromoted  // the revision Name is no longer a candidate
)
