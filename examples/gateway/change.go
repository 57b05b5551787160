package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"

	"github.com/fnmesh/fnmesh/revision"
	"github.com/fnmesh/fnmesh/routing"
	"github.com/fnmesh/fnmesh/routing/admin"
	"github.com/fnmesh/fnmesh/routing/control"
)

// A changer is the part of a command that makes one change and reports it.
type changer struct {
	why    string
	remote *remote
	clear  bool
}

func declareChange(inv *invocation) *changer {
	c := &changer{remote: declareRemote(inv)}
	inv.StringVar(&c.why, "why", "", "the `reason`, for the history")
	inv.StringVar(&c.remote.by, "by", "", "the `name` of whoever makes the change, for the history")
	return c
}

// declareOverride is declareChange for a change that can be cleared.
func declareOverride(inv *invocation) *changer {
	c := declareChange(inv)
	inv.BoolVar(&c.clear, "clear", false, "go back to what the files say")
	return c
}

func (c *changer) send(change func(*admin.Client) (control.Entry, error)) error {
	entry, err := ask(c.remote, change)
	if err != nil {
		return err
	}
	return show(c.remote, entry, printChange)
}

func printChange(w printer, e control.Entry) {
	w.printf("change %d: %s: %s\n", e.ID, e.Function, e.What)
	if r := e.Rollout; r != nil && len(r.Release) > 0 {
		w.printf("  for the whole release: %s\n", strings.Join(r.Release, ", "))
	}
}

// parseDestination parses a command line of so many names and then weights, which are
// nil with -clear.
func (c *changer) parseDestination(inv *invocation, names int) (args []string, to revision.Weights, err error) {
	args, err = inv.parse(names, many)
	switch {
	case err != nil:
		return nil, nil, err
	case c.clear != (len(args) == names):
		return nil, nil, usagef("give either a destination or -clear")
	case !c.clear:
		to, err = parseWeights(args[names:])
	}
	return args, to, err
}

func weight(ctx context.Context, inv *invocation) error {
	c := declareOverride(inv)
	args, to, err := c.parseDestination(inv, 1)
	if err != nil {
		return err
	}
	return c.send(func(api *admin.Client) (control.Entry, error) { return api.SetWeights(ctx, args[0], to, c.why) })
}

func alias(ctx context.Context, inv *invocation) error {
	c := declareOverride(inv)
	args, to, err := c.parseDestination(inv, 2)
	if err != nil {
		return err
	}
	return c.send(func(api *admin.Client) (control.Entry, error) { return api.SetAlias(ctx, args[0], args[1], to, c.why) })
}

func fault(ctx context.Context, inv *invocation) error {
	c := declareOverride(inv)
	f := new(routing.Fault)
	inv.Var((*percent)(&f.Abort.Percent), "abort-percent", "answer this `percent` of tries without calling the function")
	inv.IntVar(&f.Abort.Status, "abort-status", http.StatusServiceUnavailable, "the `status` of those answers")
	inv.Var((*percent)(&f.Delay.Percent), "delay-percent", "hold back this `percent` of tries")
	inv.DurationVar(&f.Delay.Duration, "delay", 0, "how `long` to hold them back")
	args, err := inv.parse(1, 1)
	if err != nil {
		return err
	}
	aborts, delays := inv.given("abort-percent") != "", inv.given("delay-percent") != ""
	switch {
	case !aborts && inv.given("abort-status") != "":
		return usagef("-abort-status needs -abort-percent")
	case delays != (inv.given("delay") != ""):
		return usagef("-delay and -delay-percent go together")
	case c.clear == (aborts || delays):
		return usagef("give either a fault or -clear")
	case c.clear:
		f = nil
	case f.Abort.Percent == 0:
		f.Abort.Status = 0
	}
	return c.send(func(api *admin.Client) (control.Entry, error) { return api.SetFault(ctx, args[0], f, c.why) })
}

// onRevision returns a command that takes a function and one of its revisions.
func onRevision(change func(api *admin.Client, ctx context.Context, function, ref, why string) (control.Entry, error)) func(context.Context, *invocation) error {
	return func(ctx context.Context, inv *invocation) error {
		c := declareChange(inv)
		args, err := inv.parse(2, 2)
		if err != nil {
			return err
		}
		return c.send(func(api *admin.Client) (control.Entry, error) { return change(api, ctx, args[0], args[1], c.why) })
	}
}

func rollback(ctx context.Context, inv *invocation) error {
	c := declareChange(inv)
	args, err := inv.parse(0, 1)
	if err != nil {
		return err
	}
	id, function := 0, "" // the newest of all
	if len(args) == 1 && args[0] != "last" {
		if id, err = strconv.Atoi(args[0]); err != nil {
			function = args[0]
		} else if id < 1 {
			return usagef("%q is not the ID of a change; \"gateway history\" lists them", args[0])
		}
	}
	return c.send(func(api *admin.Client) (control.Entry, error) {
		if function != "" {
			if id, err = newestChange(ctx, api, function); err != nil {
				return control.Entry{}, err
			}
		}
		return api.Rollback(ctx, id, c.why)
	})
}

func newestChange(ctx context.Context, api *admin.Client, function string) (id int, _ error) {
	history, err := api.History(ctx)
	if err != nil {
		return 0, err
	}
	for _, e := range history {
		if e.Function == function && e.Action != control.ActionHold {
			return e.ID, nil
		}
	}
	return 0, fmt.Errorf("the history has no change to a function %q", function)
}

func export(ctx context.Context, inv *invocation) error {
	remote := declareRemote(inv)
	if _, err := inv.parse(0, 0); err != nil {
		return err
	}
	file, err := ask(remote, func(api *admin.Client) (string, error) { return api.Export(ctx) })
	switch {
	case err != nil:
		return err
	case remote.json:
		return inv.stdout.printJSON(file)
	}
	for line := range strings.Lines(file) {
		if omission, ok := strings.CutPrefix(line, "# "); ok {
			inv.stderr.printf("warning: %s\n", strings.TrimSpace(omission))
		}
	}
	_, err = io.WriteString(inv.stdout.encoded(), file)
	return err
}
