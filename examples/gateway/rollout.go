package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/fnmesh/fnmesh/routing/admin"
	"github.com/fnmesh/fnmesh/routing/control"
)

// declarePlan adds the flags of "rollout start". One that is not given leaves its
// field zero, so that the policy or the default applies.
func declarePlan(inv *invocation) (plan *control.Plan, wait *bool) {
	plan = new(control.Plan)
	inv.group("How start moves users")
	inv.StringVar(&plan.Baseline, "baseline", "", "the `reference` that serves everyone else (default: the one that serves now)")
	inv.Var((*percents)(&plan.Steps), "steps", "the canary's rising `percentages` of users (default 5,25,50; with several canaries, one step of equal shares)")
	inv.DurationVar(&plan.Interval, "interval", 0, "the least `time` at each step (default 5m)")
	inv.DurationVar(&plan.MaxHold, "max-hold", 0, "abort if a step has neither passed nor failed in this `time` (default: never)")
	inv.Func("patience", "end a step that shows no sign of harm after this `time`, as unproven, or never (default: 3 intervals)", planKey(plan, "patience"))
	inv.Func("watch", "bring the baseline back if the canary does harm in this `time` after its promotion; 0 for no watch (default: 12 intervals, or up to 24h while unproven)", planKey(plan, "watch"))
	inv.BoolVar(&plan.OneWay, "one-way", false, "for a release that migrates data: move users back only if a step fails or is aborted")
	inv.BoolVar(&plan.Fallback, "fallback", false, "have the baseline serve a call that the canary failed, if it did not run or is idempotent; no effect with -with")
	inv.BoolVar(&plan.Confirm, "confirm", false, "pause before the promotion, until \"rollout resume\"")
	wait = inv.Bool("wait", false, "wait up to "+arrival.String()+" for a named canary to appear, follow the rollout, and exit with 0 only if it is promoted")

	inv.group("What start moves (at most one of these, and only with a single CANARY)")
	inv.StringVar(&plan.Lane, "lane", "", "put the canary's users in this `lane`, so that the functions it calls serve them from the alias of that name")
	inv.Func("with", "move another function in the same release, given as `FUNCTION=REF`; may be repeated", func(text string) error {
		name, ref, _ := strings.Cut(text, "=")
		switch {
		case name == "" || ref == "":
			return errors.New("write it as FUNCTION=REF")
		case plan.With[name] != "":
			return fmt.Errorf("%s is given twice", name)
		case plan.With == nil:
			plan.With = map[string]string{}
		}
		plan.With[name] = ref
		return nil
	})
	inv.Func("within", "move only the calls that reach this `range` or alias, such as ^2", notEmpty(func(ref string) { plan.Within = ref }))

	inv.group("How start judges the canary")
	inv.BoolVar(&plan.Contract, "contract", false, "insist on comparing the revisions' contracts, which may also be at /openapi.json or /v3/api-docs")
	inv.Var((*percent)(&plan.Risk), "risk", "the greatest chance, in `percent`, of failing a good canary (default 5)")
	inv.Var((*percent)(&plan.Tolerance), "tolerance", "the excess of harmed users, in percentage `points`, to rule out at each step (default 2)")
	inv.Var((*percent)(&plan.MaxErrors), "max-errors", "the error rate, in `percent`, above which no canary passes (default 10)")
	inv.Float64Var(&plan.Slowdown, "slowdown", 0, "the `factor` by which the canary may be slower (default 1.25)")
	inv.DurationVar(&plan.Warmup, "warmup", 0, "do not judge slowness for this `time` after the canary's first call (default: a fifth of -interval)")
	inv.Func("ignore", "do not judge these `signals`: errors, unanswered, rejections, latency, chain, onward, contract; may be repeated", func(text string) error {
		for name := range strings.SplitSeq(text, ",") {
			plan.Ignore = append(plan.Ignore, strings.TrimSpace(name))
		}
		return nil
	})
	inv.Func("score", "also judge by the score of this `name` that functions report; several canaries need one", notEmpty(func(name string) { plan.Score = name }))
	inv.DurationVar(&plan.ScoreWindow, "score-window", 0, "the `time` that a user has to earn the score (default: -interval)")

	inv.group("How start compares answers")
	inv.BoolVar(&plan.Shadow, "shadow", false, "first copy calls to the canary, and compare its answers with the real ones")
	inv.BoolVar(&plan.Rehearse, "rehearse", false, "begin the shadow with recent calls, which are kept only if the policy has rehearse too")
	inv.BoolVar(&plan.Repeatable, "repeatable", false, "with -shadow, copy more than GET and HEAD: any call of the function is safe to make three times")
	inv.Func("expect", "with -shadow, accept a difference at this `path`, such as items[].price; may be repeated", notEmpty(func(path string) { plan.Expect = append(plan.Expect, path) }))
	return plan, wait
}

// planKey sets a key of the plan as the admin API would.
func planKey(plan *control.Plan, key string) func(string) error {
	return func(text string) error {
		data, _ := json.Marshal(map[string]string{key: text}) // strings always encode
		return json.Unmarshal(data, plan)
	}
}

func rollout(ctx context.Context, inv *invocation) error {
	c := declareChange(inv)
	common := inv.declared()
	plan, wait := declarePlan(inv)
	args, err := inv.parse(2, many)
	if err != nil {
		return err
	}
	verb, function, p := args[0], args[1], &progress{w: inv.stdout}
	if c.remote.json {
		p.w = inv.stderr
	}
	hasPlan := inv.given(inv.declared(common...)...) != ""
	if verb == "wait" {
		if len(args) != 3 || hasPlan {
			return usagef("wait takes a function and a tag, and no plan")
		}
		entry, err := ask(c.remote, func(api *admin.Client) (control.Entry, error) {
			return api.AwaitDeploy(ctx, function, args[2], p.print)
		})
		if err != nil {
			return err
		}
		return show(c.remote, entry, printDeploy)
	}
	if verb == "start" {
		if len(args) > 2 {
			plan.Canary, plan.Rivals = args[2], args[3:]
		}
		if inv.given("warmup") != "" && plan.Warmup == 0 {
			plan.Warmup = time.Nanosecond // in a plan, 0 asks for the default
		}
		for _, name := range []string{"one-way", "fallback", "confirm", "contract", "shadow", "rehearse", "repeatable"} {
			if inv.given(name) != "" && inv.Lookup(name).Value.String() == "false" {
				plan.Off = append(plan.Off, strings.ReplaceAll(name, "-", "_"))
			}
		}
		return c.send(func(api *admin.Client) (control.Entry, error) {
			start := func() (control.Entry, error) { return api.StartRollout(ctx, function, *plan, c.why) }
			entry, err := start()
			if *wait && (plan.Canary != "" || len(plan.With) > 0) && errors.Is(err, control.ErrNotFound) {
				p.w.printf("waiting up to %v for the gateway to reload or discover it: %v\n", arrival, err)
				entry, err = onceFound(ctx, start)
			}
			if err != nil || !*wait && entry.Action != control.ActionFail {
				return entry, err
			}
			if printChange(p.w, entry); entry.Action == control.ActionFail { // at a gate, before any user met it
				return entry, fmt.Errorf("%s of %s was %w: %s", entry.Rollout.Canary, entry.Function, control.ErrNotPromoted, entry.Why)
			}
			p.gates = []string{entry.What}
			if entry, err = api.AwaitRollout(ctx, entry, p.print); err == nil && entry.Why != "" {
				p.w.printf("verdict: %s\n", entry.Why)
			}
			return entry, err
		})
	}

	change := map[string]func(*admin.Client, context.Context, string, string) (control.Entry, error){
		"pause": (*admin.Client).PauseRollout, "resume": (*admin.Client).ResumeRollout, "abort": (*admin.Client).AbortRollout,
	}[verb]
	switch {
	case change == nil:
		return usagef("%q is not start, wait, pause, resume or abort", verb)
	case len(args) > 2 || hasPlan:
		return usagef("only start takes a canary and a plan")
	}
	return c.send(func(api *admin.Client) (control.Entry, error) { return change(api, ctx, function, c.why) })
}

func printDeploy(w printer, e control.Entry) {
	if e.ID == 0 {
		w.printf("%s: %s\n", e.Function, e.What)
	} else {
		printChange(w, e)
	}
	if e.Why != "" {
		w.printf("verdict: %s\n", e.Why)
	}
}

// arrival is how long a canary that was just deployed may take to reach the gateway.
const arrival = 30 * time.Second

// onceFound repeats a change for as long as arrival allows, while it names something
// that the gateway lacks. That is safe, since such a refusal changes nothing.
func onceFound(ctx context.Context, change func() (control.Entry, error)) (control.Entry, error) {
	for deadline := time.Now().Add(arrival); ; {
		select {
		case <-ctx.Done():
			return control.Entry{}, fmt.Errorf("no rollout was started: %w", context.Cause(ctx))
		case <-time.After(500 * time.Millisecond):
		}
		if entry, err := change(); !errors.Is(err, control.ErrNotFound) || !time.Now().Before(deadline) {
			return entry, err
		}
	}
}

// A progress prints a line when a rollout's state changes. Its figures change with
// each call, so they alone earn a line only now and then.
type progress struct {
	w           printer
	state, line string
	gates       []string // what they have said so far
	printed     time.Time
}

var figures = regexp.MustCompile(`[\d.,]+`)

func (p *progress) print(r control.RolloutStatus, err error) {
	line, state := fmt.Sprint("still waiting: ", err), figures.ReplaceAllString(fmt.Sprint(err), "")
	if err == nil {
		line, state = describeStep(r), fmt.Sprint(r.Stage, r.Step, r.Rivals, figures.ReplaceAllString(r.Verdict, ""))
	}
	for _, words := range []string{r.Contract, r.Shadow} {
		if words != "" && !slices.ContainsFunc(p.gates, func(told string) bool { return strings.Contains(told, words) }) {
			p.gates = append(p.gates, words)
			p.w.printf("%s\n", words)
		}
	}
	if state != p.state || line != p.line && time.Since(p.printed) >= 30*time.Second {
		p.state, p.line, p.printed = state, line, time.Now()
		p.w.printf("%s\n", line)
		printFindings(p.w, r)
	}
}
