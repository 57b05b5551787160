package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/fnmesh/fnmesh/routing/admin"
	"github.com/fnmesh/fnmesh/routing/control"
)

func status(ctx context.Context, inv *invocation) error {
	remote := declareRemote(inv)
	args, err := inv.parse(0, 1)
	if err != nil {
		return err
	}
	s, err := ask(remote, func(api *admin.Client) (admin.Status, error) { return api.Status(ctx) })
	if err != nil {
		return err
	}
	if len(args) == 1 {
		s.Functions = slices.DeleteFunc(s.Functions, func(fn control.FunctionStatus) bool { return fn.Name != args[0] })
		s.Troubles = slices.DeleteFunc(s.Troubles, func(t admin.Trouble) bool { return t.Function != args[0] })
		s.Traffic, s.Mirrored, s.Callers = only(s.Traffic, args[0]), only(s.Mirrored, args[0]), only(s.Callers, args[0])
		s.Unrouted, s.Endings = only(s.Unrouted, args[0]), only(s.Endings, args[0])
		if len(s.Functions) == 0 {
			return fmt.Errorf("there is no function %q", args[0])
		}
	}
	return show(remote, s, printStatus)
}

func printStatus(w printer, s admin.Status) {
	printInputs(w, s)
	printTroubles(w, s.Troubles)
	for _, fn := range s.Functions {
		printRevisions(w, fn, s)
		printChanges(w, fn, s)
	}
}

func only[V any](m map[string]V, function string) map[string]V {
	maps.DeleteFunc(m, func(name string, _ V) bool { return name != function })
	return m
}

func printTroubles(w printer, troubles []admin.Trouble) {
	for _, t := range troubles {
		label := "warning"
		if t.Failing {
			label = "FAILING"
		}
		w.printf("%s: %s: %s\n", label, cmp.Or(strings.TrimSpace(t.Function+" "+t.Revision), "gateway"), strings.TrimSpace(t.What+". "+t.Advice))
	}
}

func age(t, now time.Time) string {
	if t.IsZero() {
		return "never"
	}
	return now.Sub(t).Round(time.Second).String() + " ago"
}

func printInputs(w printer, s admin.Status) {
	problem := func(label, text string) {
		for line := range strings.Lines(text) {
			w.printf("%s: %s\n", label, strings.TrimSpace(line))
		}
	}
	w.printf("table %s, configuration loaded %s", s.Digest, age(s.Config.Updated, s.Time))
	if s.Source == nil {
		w.printf("\n")
	} else {
		w.printf(", revisions listed %s\n", age(s.Source.Updated, s.Time))
		problem("platform error", s.Source.Error)
	}
	problem("reload refused", s.Config.Error)
	problem("store error", s.StoreError)
	for _, warning := range s.Warnings {
		w.printf("warning: %s\n", warning)
	}
}

func printRevisions(w printer, fn control.FunctionStatus, s admin.Status) {
	name := fn.Name
	if fn.Private {
		name += " (private)"
	}
	table, flush := w.columns()
	defer flush()
	table.printf("\n%s\n  REVISION\tINTENDED\tMEASURED\tCALLS/S\tERRORS\tP50\tP99\tREPLICAS\tLAST SERVED\tSTREAMS\tSTATE\n", name)
	for _, r := range slices.Backward(fn.Revisions) {
		table.printf("  %s\t%s\t", r.Tag, share(r.Share))
		t, measured := s.Traffic[fn.Name][r.Tag]
		if measured {
			table.printf("%s\t%.1f\t%s\t%s\t%s\t", share(t.Share), t.PerSecond, share(max(t.ErrorRate, t.Unserved)), latency(t.P50), latency(t.P99))
		} else {
			table.printf("-\t-\t-\t-\t-\t")
		}
		served := "-" // and not "never", since a restart may have forgotten it
		if !r.LastServed.IsZero() {
			served = age(r.LastServed, s.Time)
		}
		table.printf("%d\t%s\t%d\t%s\n", r.Replicas, served, r.Streams, state(r))
	}
}

func state(r control.RevisionStatus) string {
	switch {
	case r.Withdrawn:
		return "withdrawn"
	case r.Unready:
		return "unready"
	case r.Waits != "":
		return "waiting"
	case r.Candidate:
		return "candidate"
	}
	return "ready"
}

// printDirect says how many of a function's calls skip the gateway, if any could.
func printDirect(w printer, fn control.FunctionStatus, s admin.Status) {
	var all, direct float64
	for _, t := range s.Traffic[fn.Name] {
		all, direct = all+t.PerSecond, direct+float64(t.Direct)/t.Seconds
	}
	switch {
	case fn.Indirect == "" || all == 0:
	case direct == 0:
		w.printf("  none of its calls are direct: %s\n", fn.Indirect)
	case direct >= all*0.9995:
		w.printf("  all its calls are direct\n")
	default:
		w.printf("  %s of its calls are direct; of the rest: %s\n", share(direct/all), fn.Indirect)
	}
}

func printChanges(w printer, fn control.FunctionStatus, s admin.Status) {
	printDirect(w, fn, s)
	for _, name := range slices.Sorted(maps.Keys(fn.Aliases)) {
		overridden := func(o control.Override) bool { return o.Kind == control.KindAlias && o.Name == name }
		if !slices.ContainsFunc(fn.Overrides, overridden) {
			w.printf("  %v\n", control.Override{Kind: control.KindAlias, Name: name, To: fn.Aliases[name]})
		}
	}
	for _, o := range fn.Overrides {
		w.printf("  %v (change %d)\n", o, o.Entry)
	}
	for _, r := range fn.Revisions {
		if r.Waits != "" {
			w.printf("  %s waits for its rollout: %s\n", r.Tag, r.Waits)
		}
		if len(r.Uses) > 0 {
			w.printf("  %s %s\n", r.Tag, byFunction("uses ", r.Uses))
		}
	}
	switch r := fn.Rollout; {
	case r == nil:
	case r.Phase != control.Running && r.Phase != control.Paused:
		w.printf("  rollout of %s against %s %s\n", r.Canary, r.Baseline, cmp.Or(s.Endings[fn.Name], string(r.Phase)))
		if r.Why != "" {
			w.printf("    why: %s\n", r.Why)
		}
		if r.Watch != "" {
			w.printf("    %s\n", r.Watch)
			printRoutes(w, *r)
		}
	default:
		w.printf("  rollout of %s against %s %s\n", strings.Join(append([]string{r.Canary}, r.Rivals...), ", "), r.Baseline, describeStep(*r))
		printSignals(w, *r, control.RivalStatus{Canary: r.Canary, Signals: r.Signals})
		for _, rival := range r.OnRivals {
			printSignals(w, *r, rival)
		}
		printRoutes(w, *r)
		printFindings(w, *r)
		if !s.Leader {
			w.printf("  another gateway leads and judges it\n")
		}
	}
	if fn.Rollout != nil {
		printGates(w, *fn.Rollout)
	}
}

func describeStep(r control.RolloutStatus) string {
	if r.Stage != "" {
		return "in the " + r.Stage + ", " + r.Verdict
	}
	return fmt.Sprintf("at %g%%, step %d of %d, %s", r.Percent, r.Step+1, len(r.Plan.Steps), r.Verdict)
}

func printSignals(w printer, r control.RolloutStatus, arm control.RivalStatus) {
	if len(arm.Signals) == 0 {
		return
	}
	table, flush := w.columns()
	defer flush()
	heading := "CANARY"
	if len(r.Rivals) > 0 {
		heading = arm.Canary
	}
	table.printf("    SIGNAL\t%s\tBASELINE\tOF USERS WHO\tSTATE\n", heading)
	for _, s := range arm.Signals {
		if s.Lacking > 0 {
			s.State += ", lacks about " + count(s.Lacking, "user")
		}
		rate := func(tag string, fraction float64) string {
			scored := func(score control.ScoreStatus) bool { return score.Tag == tag && score.Users > 0 }
			if s.Name == "score" && !slices.ContainsFunc(r.Scores, scored) {
				return "-"
			}
			return share(fraction)
		}
		table.printf("    %s\t%s\t%s\t%s\t%s\n", s.Name, rate(arm.Canary, s.Canary), rate(r.Baseline, s.Baseline), s.Harm, s.State)
	}
}

func share(fraction float64) string { return fmt.Sprintf("%.3g%%", 100*fraction) }

func latency(seconds float64) string {
	if seconds < 0.9995 {
		return fmt.Sprintf("%.3gms", 1000*seconds)
	}
	return fmt.Sprintf("%.3gs", seconds)
}

func history(ctx context.Context, inv *invocation) error {
	remote := declareRemote(inv)
	args, err := inv.parse(0, 1)
	if err != nil {
		return err
	}
	entries, err := ask(remote, func(api *admin.Client) ([]control.Entry, error) { return api.History(ctx) })
	if err != nil {
		return err
	}
	if len(args) == 1 {
		entries = slices.DeleteFunc(entries, func(e control.Entry) bool { return e.Function != args[0] })
	}
	return show(remote, entries, printHistory)
}

func printHistory(out printer, entries []control.Entry) {
	w, flush := out.columns()
	w.printf("ID\tTIME\tFUNCTION\tWHAT\tWHY\tBY\n")
	for _, e := range entries {
		w.printf("%d\t%s\t%s\t%s\t%s\t%s\n", e.ID, e.Time.UTC().Format(time.RFC3339), e.Function, e.What, cmp.Or(e.Why, "-"), author(e))
	}
	flush()
}

func author(e control.Entry) string {
	if e.Automatic() {
		return "(the gateway)"
	}
	return cmp.Or(e.By, "(hand)")
}
