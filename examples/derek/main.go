// Derek follows one function through commits, releases, a rollback and a prune,
// and prints where each of its URLs leads after each step.
//
// Every revision is a real server on loopback, and every line is the answer to
// a real call through the router.
package main

import (
	"fmt"
	"io"
	"os"

	"github.com/fnmesh/fnmesh/revision"
)

func main() {
	if err := run(os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "derek:", err)
		os.Exit(1)
	}
}

var urls = []string{
	"/function/derek",
	"/function/derek-dev",
	"/function/derek-0.6.1",
	"/function/derek/ffa3j/issues/7",
	"/release/derek/",
	"/release/derek/v0/issues/7",
	"/release/derek/1.0.0/",
}

func run(out io.Writer) error {
	p, err := startPlatform()
	if err != nil {
		return err
	}
	defer p.close()

	deploy := func(r revision.Revision) func() error {
		return func() error { return p.deploy(r) }
	}
	steps := []struct {
		title string
		do    func() error
	}{
		{"Deploy commit ffa3j", deploy(revision.Revision{Tag: "ffa3j"})},
		{"Deploy commit ef5ja: the later build is the default", deploy(revision.Revision{Tag: "ef5ja"})},
		{"Release 0.6.0: a release outranks any build", deploy(revision.Revision{Tag: "0.6.0"})},
		{"Release 0.6.1", deploy(revision.Revision{Tag: "0.6.1"})},
		{"Deploy a commit tagged by git describe: only dev moves", deploy(revision.Revision{Tag: "0.6.1-17-g98f8c58"})},
		{"Deploy 1.0.0 as a candidate: only its own URL reaches it", deploy(revision.Revision{Tag: "1.0.0", Candidate: true})},
		{"Promote 1.0.0: clients of v0 stay where they are", func() error {
			return p.mark("1.0.0", func(r *revision.Revision) { r.Candidate = false })
		}},
		{"Roll back: withdraw 1.0.0", func() error {
			return p.mark("1.0.0", func(r *revision.Revision) { r.Withdrawn = true })
		}},
		{"Prune to the last 2 deploys: a pruned pin is a 404, not the default", func() error {
			plan, err := p.prune(revision.Retention{Last: 2})
			printVerdicts(out, "keep", plan.Keep)
			printVerdicts(out, "drop", plan.Drop)
			return err
		}},
	}

	fmt.Fprintln(out, "A * marks each URL that a step moved.")
	previous := map[string]string{}
	for i, step := range steps {
		fmt.Fprintf(out, "\n%d. %s\n", i+1, step.title)
		if err := step.do(); err != nil {
			return err
		}
		for _, url := range urls {
			answer, err := p.get(url)
			if err != nil {
				return err
			}
			mark := " "
			if i > 0 && answer != previous[url] {
				mark = "*"
			}
			previous[url] = answer
			fmt.Fprintf(out, " %s %-32s %s\n", mark, url, answer)
		}
	}
	return nil
}

func printVerdicts(out io.Writer, verb string, verdicts []revision.Verdict) {
	for _, v := range verdicts {
		fmt.Fprintf(out, "   %s %-27s %s\n", verb, v.Revision.Tag, v.Reason)
	}
}
