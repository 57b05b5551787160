package config

import (
	"context"
	"fmt"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/fnmesh/fnmesh/routing"
)

const (
	pollInterval = 250 * time.Millisecond
	// settleTime is how long a change must stay as it is.
	settleTime = 3 * pollInterval
)

// Watch calls report with what [Loader.Load] returns: at once, and then each
// time that the content of the files changes, or a folder gains or loses one.
// It blocks until ctx ends, and starts no goroutine.
//
// A change is reported within about a second, once the files have stayed the
// same for 750ms. So a file that is being written is not loaded even if its
// start would parse, unless the writer stalls for that long: to rule that out,
// write it under another name and rename it. After an error, keep using the
// last good Config.
//
// Watch polls and compares content, not times, so it works on any file system
// and across the link swap that updates a mounted ConfigMap. On Unix, past 100
// files or 1 MiB, it reads only when a file's inode shows a change, and once a
// minute besides. Past 100 files, a change may take a second longer to notice.
func (l Loader) Watch(ctx context.Context, report func(routing.Config, error), paths ...string) {
	w := watcher{loader: l, paths: paths, report: report}
	for ctx.Err() == nil {
		next := w.poll(time.Now())
		select {
		case <-ctx.Done():
		case <-time.After(time.Until(next)):
		}
	}
}

type watcher struct {
	loader Loader
	paths  []string
	report func(routing.Config, error)

	survey            *survey   // of the last read
	reported, pending uint64    // fingerprints
	settled           time.Time // when pending will have stayed the same for long enough
	early             *outcome  // of pending, if it has been loaded ahead of that
}

// An outcome is a load that has yet to be reported.
type outcome struct {
	cfg      routing.Config
	warnings []*routing.Problem
	err      error
}

// poll looks at the files, and returns when to do so again.
func (w *watcher) poll(now time.Time) time.Time {
	next, first, idle := now.Add(pollInterval), w.survey == nil, w.pending == w.reported
	if !first && idle && w.survey.holds(w.loader.fs(), now) {
		return next
	}
	w.survey = w.survey.next(now)
	files, err := w.loader.read(w.paths, w.survey)
	w.survey.finish(files, err)
	if sum := fingerprint(files, err); sum != w.pending {
		w.pending, w.settled, w.early = sum, now.Add(settleTime), nil
	}

	switch {
	case !first && w.pending == w.reported:
	case first || !now.Before(w.settled):
		o := w.early
		if o == nil {
			o = w.load(files, err)
		}
		w.reported, w.early = w.pending, nil
		for _, warning := range o.warnings {
			w.loader.Warn(warning)
		}
		w.report(o.cfg, o.err)
	default:
		if idle && len(files) > fewFiles { // the change was noticed late, so put the wait to use
			w.early = w.load(files, err)
		}
		if w.settled.Before(next) {
			return w.settled
		}
	}
	return next
}

func (w *watcher) load(files []file, err error) *outcome {
	o, l := &outcome{err: err}, w.loader
	if l.Warn != nil {
		l.Warn = func(p *routing.Problem) { o.warnings = append(o.warnings, p) }
	}
	if err == nil {
		o.cfg, o.err = l.load(files)
	}
	return o
}

func fingerprint(files []file, err error) uint64 {
	h := xxhash.New()
	_, _ = fmt.Fprintln(h, err)
	for _, f := range files {
		_, _ = fmt.Fprintln(h, f.name, xxhash.Sum64(f.data))
	}
	return h.Sum64()
}
