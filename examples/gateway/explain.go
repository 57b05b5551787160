package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"

	"github.com/fnmesh/fnmesh/routing"
	"github.com/fnmesh/fnmesh/routing/admin"
	"github.com/fnmesh/fnmesh/routing/config"
)

func explainCall(ctx context.Context, inv *invocation) error {
	loader, remote := declareReader(inv), declareRemote(inv)
	q := admin.Question{Header: http.Header{}}
	inv.StringVar(&q.Method, "X", http.MethodGet, "the request's `method`")
	inv.Func("H", "a `header` of the request, as in 'Cookie: a=1'; may be repeated", func(text string) error {
		name, value, ok := strings.Cut(text, ":")
		if !ok || name == "" || strings.ContainsAny(name, " \t") {
			return errors.New("write it as 'Name: value'")
		}
		q.Header.Add(name, strings.TrimSpace(value))
		return nil
	})
	inv.StringVar(&q.From, "from", "", "the `function` that calls; implies -mesh")
	inv.BoolVar(&q.Mesh, "mesh", false, "the call comes in at the mesh entrance")
	inv.StringVar(&q.Key, "key", "", "the sticky `key` (default: the request's)")
	inv.StringVar(&q.Lane, "lane", "", "the `lane` that the call is already in")
	inv.StringVar(&q.IP, "ip", "", "the client's `address`")
	args, err := inv.parse(1, many)
	if err != nil {
		return err
	}
	q.URL = args[0]
	if info, err := os.Stat(q.URL); err == nil && info.Mode().IsRegular() && !strings.HasPrefix(q.URL, "/") {
		return usagef("%s is a file; the URL comes first, as in /function/NAME", q.URL)
	}

	var answer admin.Answer
	switch files, fileFlag := args[1:], inv.given("tag", "max-bytes", "discovered"); {
	case len(files) > 0 && remote.address != "":
		return usagef("give files or -admin, not both")
	case len(files) > 0:
		answer, err = askFiles(loader, files, q)
	case fileFlag != "":
		return usagef("-%s needs files", fileFlag)
	default:
		answer, err = ask(remote, func(api *admin.Client) (admin.Answer, error) { return api.Explain(ctx, q) })
	}
	if err != nil {
		return err
	}

	err = show(remote, answer, printAnswer)
	if refusal := answer.Error; refusal != nil {
		err = fmt.Errorf("the router would answer %d (%s): %s", refusal.Status, refusal.Code, refusal.Message)
		if refusal.Status == http.StatusNotFound && answer.Function == "" && !q.Mesh && q.From == "" {
			err = errors.Join(err, errors.New("that is at the public entrance; private functions and http://NAME/ need -mesh or -from"))
		}
	}
	return err
}

func askFiles(loader *config.Loader, files []string, q admin.Question) (admin.Answer, error) {
	cfg, err := loader.Load(files...)
	if err != nil {
		return admin.Answer{}, err
	}
	table, err := routing.Compile(cfg)
	if err != nil {
		return admin.Answer{}, err
	}
	return q.Ask(table)
}
