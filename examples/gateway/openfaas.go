package main

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"strings"

	"github.com/fnmesh/fnmesh/routing/admin"
	"github.com/fnmesh/fnmesh/routing/openfaas"
)

// openFaaS takes the credentials from the environment, where other users of the
// machine cannot read them as they can a command line.
func openFaaS(url, namespace string, log *slog.Logger) (*openfaas.Client, error) {
	options := openfaas.Options{User: os.Getenv("OPENFAAS_USER"), Password: os.Getenv("OPENFAAS_PASSWORD"), Namespace: namespace, Logger: log}
	if options.User == "" && options.Password != "" {
		options.User = "admin" // as faas-cli assumes
	}
	return openfaas.New(url, options)
}

// defaultOpenFaaS is the one gateway in a stack.yml that faas-cli, too, ranks below
// $OPENFAAS_URL.
const defaultOpenFaaS = "http://127.0.0.1:8080"

// declareOpenFaaS adds the flags of the commands that talk to OpenFaaS
// themselves. The function that it returns takes the URL to use if none is given.
func declareOpenFaaS(inv *invocation) func(fallback string) (*openfaas.Client, error) {
	url := inv.String("openfaas", "", "the `URL` of the OpenFaaS gateway, used as $OPENFAAS_USER with $OPENFAAS_PASSWORD (default: $OPENFAAS_URL)")
	namespace := inv.String("namespace", "", "the `namespace` of the functions (default: the platform's)")
	return func(fallback string) (*openfaas.Client, error) {
		fromEnv := os.Getenv("OPENFAAS_URL")
		if *url == "" && fromEnv != "" && fallback != "" && fallback != defaultOpenFaaS && !strings.EqualFold(strings.TrimRight(fromEnv, "/"), fallback) {
			inv.stderr.printf("warning: using $OPENFAAS_URL, where faas-cli would use the stack's own gateway; choose one with -openfaas\n")
		}
		if url := cmp.Or(*url, fromEnv, fallback); url != "" {
			return openFaaS(url, *namespace, slog.New(slog.NewTextHandler(inv.stderr.encoded(), nil)))
		}
		return nil, usagef("say where OpenFaaS is, with -openfaas or $OPENFAAS_URL")
	}
}

func deploy(ctx context.Context, inv *invocation) error {
	connect := declareOpenFaaS(inv)
	var tag string
	declareTag(inv, &tag)
	candidate := inv.Bool("candidate", false, "move nobody to the new revisions until they are promoted or rolled out")
	args, err := inv.parse(1, 1)
	if err != nil {
		return err
	}
	stack, err := openfaas.ReadStack(args[0], tag)
	if err != nil {
		return err
	}
	client, err := connect(stack.Gateway)
	if err != nil {
		return err
	}
	for _, spec := range stack.Specs {
		spec.Candidate = spec.Candidate || *candidate
		r, err := client.Deploy(ctx, spec)
		if err != nil {
			return err
		}
		inv.stdout.printf("deployed %s %s as %s\n", spec.Function, r.Tag, r.Deployment)
	}
	return nil
}

func remove(ctx context.Context, inv *invocation) error {
	connect := declareOpenFaaS(inv)
	args, err := inv.parse(1, 2)
	if err != nil {
		return err
	}
	client, err := connect("")
	if err != nil {
		return err
	}
	function, tag := args[0], ""
	if len(args) == 2 {
		tag = args[1]
	}
	r, err := client.Remove(ctx, function, tag)
	if err == nil {
		inv.stdout.printf("removed %s %s\n", function, r.Tag)
	}
	return err
}

// pruneRevisions asks the serving gateway, which alone knows what is in use.
func pruneRevisions(ctx context.Context, inv *invocation) error {
	remote := declareRemote(inv)
	var req admin.PruneRequest
	inv.IntVar(&req.Keep, "keep", 0, "keep this `many` of each function's last deployed revisions")
	inv.StringVar(&req.KeepFor, "keep-for", "", "keep those deployed within this `time`, such as 72h or 30d")
	inv.Func("keep-kinds", "keep these `kinds` of tag: release, pre-release, snapshot, build, name", func(text string) error {
		req.KeepKinds = append(req.KeepKinds, strings.Split(text, ",")...)
		return nil
	})
	inv.BoolVar(&req.Force, "force", false, "also remove those that have served in the last day, or that another revision uses")
	inv.BoolVar(&req.DryRun, "dry-run", false, "list what would go and what would stay, and remove nothing")
	inv.StringVar(&req.Plan, "plan", "", "remove exactly what the dry run with this `ID` listed, or else nothing")
	args, err := inv.parse(0, 1)
	if err != nil {
		return err
	}
	if inv.given("plan") != "" && req.Plan == "" {
		return usagef("-plan is empty") // an unset variable must not lift the check
	}
	if len(args) == 1 {
		req.Function = args[0]
	}
	result, err := ask(remote, func(api *admin.Client) (admin.PruneResult, error) { return api.Prune(ctx, req) })
	if err != nil {
		return err
	}
	err = show(remote, result, func(w printer, result admin.PruneResult) { printPrune(w, result, req.DryRun) })
	if result.Error != "" {
		return errors.New("the prune stopped partway: " + result.Error)
	}
	return err
}

func printPrune(out printer, result admin.PruneResult, dryRun bool) {
	w, flush := out.columns()
	drops := 0
	w.printf("FUNCTION\tREVISION\tFATE\tWHY\n")
	for _, v := range result.Revisions {
		fate := "keep"
		switch {
		case v.Removed:
			fate = "removed"
		case v.Drop && dryRun:
			fate = "remove"
			drops++
		case v.Drop:
			fate = "not removed"
		}
		w.printf("%s\t%s\t%s\t%s\n", v.Function, v.Tag, fate, v.Reason)
	}
	if drops > 0 {
		w.printf("\nTo remove %s, run this again with -plan %s in place of -dry-run.\n", count(drops, "revision"), result.Plan)
	}
	flush()
}
