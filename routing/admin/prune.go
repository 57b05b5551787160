package admin

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/fnmesh/fnmesh/revision"
	"github.com/fnmesh/fnmesh/routing"
	"github.com/fnmesh/fnmesh/routing/control"
)

// A PruneRequest says what to keep besides the revisions in use. At least one of
// Keep, KeepFor and KeepKinds must be set.
type PruneRequest struct {
	// Function limits the prune to one function.
	Function string `json:"function,omitempty"`
	// Keep, KeepFor (such as "72h" or "30d") and KeepKinds are a [revision.Retention].
	Keep      int      `json:"keep,omitempty"`
	KeepFor   string   `json:"keep_for,omitempty"`
	KeepKinds []string `json:"keep_kinds,omitempty"`
	// Force also removes a revision that has served in the last day, has a stream open, or is
	// one that another uses.
	Force bool `json:"force,omitempty"`
	// DryRun removes nothing.
	DryRun bool `json:"dry_run,omitempty"`
	// Plan, if set, is that of a dry run. Unless exactly the same deploys would
	// go, nothing does.
	Plan string `json:"plan,omitempty"`
}

// A PruneResult says what became of each revision.
type PruneResult struct {
	// Plan identifies the deploys that were to be removed.
	Plan string `json:"plan"`
	// Revisions each have a Function, a Tag and a Reason. Drop says that one was to
	// be removed, and Removed that it was.
	Revisions []fate `json:"revisions"`
	// Error is why the prune stopped partway, if it did.
	Error string `json:"error,omitempty"`
}

// A fate is what became of one revision.
type fate struct {
	Function string `json:"function"`
	Tag      string `json:"tag"`
	Drop     bool   `json:"drop"`
	Removed  bool   `json:"removed"`
	Reason   string `json:"reason"`
}

// prune plans a prune and, unless it is a dry run, carries it out. An error means
// that nothing was removed.
func (h *Handler) prune(r request, req PruneRequest) (PruneResult, error) {
	if h.Platform == nil {
		return PruneResult{}, badRequest("only a gateway that serves with -openfaas can prune")
	}
	keep, err := req.retention()
	if err != nil {
		return PruneResult{}, fmt.Errorf("%w: %w", control.ErrInvalid, err)
	}
	plans, err := h.planPrune(r.Context(), keep, req.Force)
	if err != nil {
		return PruneResult{}, err
	}
	if req.Function != "" {
		if maps.DeleteFunc(plans, func(name string, _ revision.Plan) bool { return name != req.Function }); len(plans) == 0 {
			return PruneResult{}, fmt.Errorf("%w: OpenFaaS has no function %q", control.ErrNotFound, req.Function)
		}
	}
	result := PruneResult{Plan: identify(plans), Revisions: []fate{}}
	if req.Plan != "" && req.Plan != result.Plan {
		return PruneResult{}, fmt.Errorf("%w: the plan is no longer %s, so nothing was removed; make a new dry run", control.ErrInvalid, req.Plan)
	}

	var removed map[string][]revision.Revision
	if !req.DryRun {
		if removed, err = h.Platform.Prune(r.Context(), plans); err != nil {
			result.Error = err.Error()
		}
	}
	for _, name := range slices.Sorted(maps.Keys(plans)) {
		for _, v := range plans[name].Keep {
			result.Revisions = append(result.Revisions, fate{Function: name, Tag: v.Revision.Tag, Reason: v.Reason})
		}
		for _, v := range plans[name].Drop {
			gone := slices.ContainsFunc(removed[name], func(r revision.Revision) bool { return r.Tag == v.Revision.Tag })
			result.Revisions = append(result.Revisions, fate{name, v.Revision.Tag, true, gone, v.Reason})
			if gone {
				cmp.Or(h.Logger, slog.Default()).Info("pruned", "function", name, "revision", v.Revision.Tag)
			}
		}
	}
	return result, nil
}

func (req PruneRequest) retention() (keep revision.Retention, err error) {
	keep.Last = req.Keep
	if req.KeepFor != "" {
		if keep.Age, err = parseAge(req.KeepFor); err != nil {
			return keep, err
		}
	}
	kinds := []revision.Kind{revision.Release, revision.Prerelease, revision.Snapshot, revision.Build, revision.Name}
	for _, name := range req.KeepKinds {
		i := slices.IndexFunc(kinds, func(k revision.Kind) bool { return k.String() == name })
		if i < 0 {
			return keep, fmt.Errorf("%q is not one of the kinds of tag %v", name, kinds)
		}
		keep.Kinds = append(keep.Kinds, kinds[i])
	}
	switch {
	case keep.Last < 0 || keep.Age < 0:
		return keep, errors.New("what to keep cannot be negative")
	case keep.Last == 0 && keep.Age == 0 && len(keep.Kinds) == 0:
		return keep, errors.New("say what to keep: a number of revisions, an age or kinds of tag")
	}
	return keep, nil
}

// parseAge is time.ParseDuration, and also reads whole days as files do.
func parseAge(text string) (time.Duration, error) {
	if days, ok := strings.CutSuffix(text, "d"); ok {
		if n, err := strconv.ParseUint(days, 10, 16); err == nil {
			return time.Duration(n) * 24 * time.Hour, nil
		}
	}
	return time.ParseDuration(text)
}

func (h *Handler) planPrune(ctx context.Context, keep revision.Retention, force bool) (map[string]revision.Plan, error) {
	status, table := h.Controller.Status(), h.Controller.Router().Table()
	if status.Source == nil || h.Files == nil {
		return nil, errors.New("a prune needs the platform as the controller's Source, and the Handler's Files")
	}
	// Rules that are not serving may name revisions that the table does not.
	if trouble := cmp.Or(status.Config.Error, status.StoreError, status.Source.Error); trouble != "" {
		return nil, fmt.Errorf("no prune is safe while the gateway's table may be out of date: %s", trouble)
	} else if status.Source.Updated.IsZero() {
		return nil, errors.New("OpenFaaS has yet to list its functions")
	}
	files, err := routing.Compile(withoutUses(h.Files()))
	if err != nil {
		return nil, err
	}
	plans, err := h.Platform.PlanPrune(ctx, table, keep)
	if err != nil {
		return nil, err
	}
	for _, fn := range status.Functions {
		if plan, ok := plans[fn.Name]; ok {
			all := claims(fn, files)
			if force {
				plan = release(plan, table, fn.Name, usesOf(status, fn.Name, false), keep)
			} else {
				all = append(all, clientsOf(status, fn)...)
			}
			for _, c := range all {
				plan = c.spare(plan, table.Revisions(fn.Name), keep)
			}
			plans[fn.Name] = plan
		}
	}
	return plans, nil
}

// A claim is a need for revisions that the table may not show.
type claim struct {
	reason string
	refs   []string
}

func claims(fn control.FunctionStatus, files *routing.Table) (all []claim) {
	// A canary that is held is in no rule. Once the rollout is over, a rollback
	// needs its baseline.
	if r := fn.Rollout; r != nil {
		all = append(all, claim{"the latest rollout names it", append([]string{r.Canary, r.Baseline}, r.Rivals...)}, claim{"a watch may bring it back", r.WaysBack})
	}
	for _, r := range fn.Revisions {
		if r.Waits != "" {
			all = append(all, claim{"it awaits its rollout", []string{r.Tag}})
		}
	}
	for _, o := range fn.Overrides {
		refs := slices.Collect(maps.Keys(o.To))
		// The mark of a promotion claims nothing, or all that ever served would stay.
		if o.Kind == control.KindWithdrawn {
			refs = append(refs, o.Name)
		}
		all = append(all, claim{fmt.Sprintf("change %d names it", o.Entry), refs})
	}
	if set := files.Revisions(fn.Name); set != nil {
		refs := files.References(fn.Name)
		for _, to := range set.Aliases() {
			refs = slices.AppendSeq(refs, maps.Keys(to))
		}
		for _, r := range set.All() {
			refs = append(refs, r.Tag)
		}
		all = append(all, claim{"the files name it", refs})
	}
	return all
}

// spare returns the plan with all that the claim's references need kept.
func (c claim) spare(plan revision.Plan, set *revision.Set, keep revision.Retention) revision.Plan {
	needed := map[string]bool{}
	for _, v := range set.Prune(keep, time.Now(), c.refs...).Keep {
		needed[v.Revision.Tag] = true
	}
	var drop []revision.Verdict
	for _, v := range plan.Drop {
		if needed[v.Revision.Tag] {
			plan.Keep = append(plan.Keep, revision.Verdict{Revision: v.Revision, Reason: c.reason})
		} else {
			drop = append(drop, v)
		}
	}
	plan.Drop = drop
	return plan
}

func identify(plans map[string]revision.Plan) string {
	h := sha256.New()
	for _, name := range slices.Sorted(maps.Keys(plans)) {
		for _, v := range plans[name].Drop {
			fmt.Fprintln(h, name, v.Revision.Tag, v.Revision.Image, v.Revision.Deployed.UTC())
		}
	}
	return fmt.Sprintf("%.6x", h.Sum(nil))
}
