package admin

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/fnmesh/fnmesh/routing/control"
)

func underWay(phase control.Phase) bool {
	return phase == control.Running || phase == control.Paused
}

// endings returns [Status.Endings], given the history newest first.
func endings(functions []control.FunctionStatus, history []control.Entry) map[string]string {
	byFunction, all := map[string][]control.Entry{}, map[string]string{}
	for _, e := range slices.Backward(history) {
		byFunction[e.Function] = append(byFunction[e.Function], e)
	}
	for _, fn := range functions {
		if r := fn.Rollout; r != nil && !underWay(r.Phase) {
			all[fn.Name] = story(r.Rollout, byFunction[fn.Name]) + "; " + serving(fn)
		}
	}
	return all
}

// story tells how a rollout ended, and the last that became of its canary. The
// entries are its function's, oldest first.
func story(r control.Rollout, entries []control.Entry) string {
	end := slices.IndexFunc(entries, func(e control.Entry) bool {
		return e.Rollout != nil && e.Rollout.ID == r.ID && e.Rollout.Phase == r.Phase
	})
	if end < 0 {
		return string(r.Phase)
	}
	text := string(r.Phase)
	if !entries[end].Automatic() && r.Phase != control.Failed {
		text += " by hand"
	}
	switch r.Stage {
	case "":
		text += fmt.Sprintf(" at %g%%", cmp.Or(r.Raised, r.Plan.Steps[r.Step]))
	case "contract":
		text += " at the contract gate"
	case "watch":
		text += " after its promotion"
	default:
		text += " in the " + r.Stage
	}
	if r.Unproven && r.Phase == control.Promoted {
		text += ", unproven"
	}
	for _, e := range slices.Backward(entries[end+1:]) {
		if what := sequel(e, r); what != "" {
			return fmt.Sprintf("%s, then %s by change %d", text, what, e.ID)
		}
	}
	return text
}

// sequel says what a later change did to a rollout's canary, if anything.
func sequel(e control.Entry, r control.Rollout) string {
	names := func(o *control.Override) bool { return o != nil && (o.Name == r.Canary || o.To[r.Canary] > 0) }
	var before, after bool
	for _, edit := range e.Edits {
		// A promoted canary may serve with no override, until one takes its calls.
		displaced := r.Phase == control.Promoted && edit.After != nil && edit.After.Kind == control.KindWeights
		before, after = before || displaced || names(edit.Before), after || names(edit.After)
	}
	switch {
	case !before && !after:
		return ""
	case e.Action == control.ActionPromote && !after:
		return "replaced"
	}
	return sequels[e.Action]
}

var sequels = map[control.Action]string{
	control.ActionRollback: "rolled back", control.ActionPromote: "promoted", control.ActionWeights: "given other weights",
	control.ActionWithdraw: "withdrawn", control.ActionRestore: "restored",
}

// serving says who gets a function's general calls.
func serving(fn control.FunctionStatus) string {
	var shares []string
	for _, r := range slices.Backward(fn.Revisions) {
		if r.Share == 1 {
			return r.Tag + " serves now"
		} else if r.Share > 0 {
			shares = append(shares, r.Tag+" gets "+percent(r.Share))
		}
	}
	if shares == nil {
		return "no revision serves now"
	}
	return "now " + strings.Join(shares, ", ")
}
