package tree

import (
	"errors"
	"fmt"

	"github.com/fnmesh/fnmesh/routing"
)

// maxProblems is the most errors, and the most warnings, that a Report keeps.
const maxProblems = 1000

// A Report collects errors and warnings, each once. The zero Report is empty.
type Report struct {
	Errors, Warnings []*routing.Problem

	failures int
	seen     map[routing.Problem]bool
	texts    texts // of the documents that it is about
}

// Errorf adds an error.
func (r *Report) Errorf(origin, format string, args ...any) {
	r.failures++
	r.add(&r.Errors, "errors", origin, format, args...)
}

// Warnf adds a warning.
func (r *Report) Warnf(origin, format string, args ...any) {
	r.add(&r.Warnings, "warnings", origin, format, args...)
}

func (r *Report) add(list *[]*routing.Problem, kind, origin, format string, args ...any) {
	if len(*list) > maxProblems {
		return
	}
	p := routing.Problem{Origin: origin, Message: fmt.Sprintf(format, args...)}
	if r.seen[p] {
		return
	}
	if len(*list) == maxProblems {
		p = routing.Problem{Message: fmt.Sprintf("there are more than %d %s; the rest are not shown", maxProblems, kind)}
	}
	if r.seen == nil {
		r.seen = map[routing.Problem]bool{}
	}
	r.seen[p] = true
	*list = append(*list, &p)
}

// Clean calls read, and reports whether it added no error. Readers use it to
// leave out what they misread, which would only cause further errors.
func (r *Report) Clean(read func()) bool {
	before := r.failures
	read()
	return r.failures == before
}

// Err joins the errors. It is nil if there are none.
func (r *Report) Err() error {
	errs := make([]error, len(r.Errors))
	for i, p := range r.Errors {
		errs[i] = p
	}
	return errors.Join(errs...)
}
