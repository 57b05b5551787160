package account

import (
	"cmp"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/fnmesh/fnmesh/internal/wire/chain"
	"github.com/fnmesh/fnmesh/routing/internal/header"
	"github.com/fnmesh/fnmesh/routing/internal/inside"
)

// An upload is a request's body. While it is being read, the wait is for the caller.
type upload struct {
	io.ReadCloser
	t     *Tracker
	reads int // under way
	broke bool
}

// Upload returns the request's body to read in place of the caller's.
func (t *Tracker) Upload(body io.ReadCloser) io.ReadCloser {
	t.upload = upload{ReadCloser: body, t: t}
	return &t.upload
}

// Uploading reports whether the wait is now the caller's own doing.
func (t *Tracker) Uploading() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.upload.busy()
}

func (u *upload) busy() bool { return u.reads > 0 || u.broke }

func (u *upload) Read(p []byte) (int, error) {
	t := u.t
	t.mu.Lock()
	u.reads++
	t.clock.pause()
	t.mu.Unlock()

	n, err := u.ReadCloser.Read(p)

	t.mu.Lock()
	defer t.mu.Unlock()
	u.reads--
	u.broke = u.broke || err != nil && err != io.EOF
	t.clock.resume()
	return n, err
}

// A download is a response's body. Only while it is being read is the wait for the
// revision.
type download struct {
	t              *Tracker
	body           io.ReadCloser
	answer         Answer
	inside         *inside.Reader
	begun, reading bool
	whole          bool // it was read to its end, and no trailer told its status
	drained        atomic.Bool
}

func (d *download) Read(p []byte) (int, error) {
	t := d.t
	t.mu.Lock()
	timed := !t.streaming()
	d.begun, d.reading = true, t.ctx.Err() == nil
	if timed {
		t.clock.resume()
	}
	t.mu.Unlock()

	n, err := d.body.Read(p)

	t.mu.Lock()
	defer t.mu.Unlock()
	t.account.Bytes += int64(n)
	if timed {
		t.clock.pause()
	}
	if timed && n > 0 {
		t.watch.hear(t.clock.read())
	}
	if d.inside != nil {
		d.inside.Add(p[:n])
	}
	d.answer.Recording.Add(p[:n], err == io.EOF)
	if err != nil {
		d.finish(err)
		d.drain()
	}
	d.reading = false
	return n, err
}

func (d *download) finish(err error) {
	t, a := d.t, &d.t.account
	switch trailer := d.answer.Response.Trailer; {
	case err == io.EOF: //nolint:errorlint // as io.Reader says
		d.whole = trailer["Grpc-Status"] == nil
		if trailer != nil {
			a.GRPCStatus = cmp.Or(a.GRPCStatus, inside.GRPCStatus(trailer))
			t.takeScores(trailer)
		}
		t.end()
	case t.ctx.Err() != nil || t.upload.broke:
		d.leave()
	default:
		if d.answer.Held && a.Bytes == 0 {
			t.call.Status = http.StatusBadGateway
		}
		a.Cause = err
		t.cutShort(Failed, chain.CodeBroken)
	}
}

// leave ends the call for a caller who has gone. That is how a stream ends well.
func (d *download) leave() {
	if d.t.streaming() {
		d.t.end()
	} else {
		d.t.cutShort(Abandoned, chain.CodeCanceled)
	}
}

// Close is no failure by itself: a caller may have read all that it wants.
func (d *download) Close() error {
	t := d.t
	t.mu.Lock()
	if d.reading {
		d.leave()
	}
	t.end()
	t.mu.Unlock()
	defer d.drain()
	return d.body.Close()
}

func (d *download) drain() {
	if !d.drained.Swap(true) {
		d.t.sink.Drained()
	}
}

// A stopwatch that is on runs while each pause has had its resume.
type stopwatch struct {
	on     bool
	total  time.Duration
	since  time.Time
	pauses int
}

func (s *stopwatch) read() time.Duration {
	if s.pauses > 0 || !s.on {
		return s.total
	}
	return s.total + time.Since(s.since)
}

func (s *stopwatch) pause() {
	s.total = s.read()
	s.pauses++
}

func (s *stopwatch) resume() {
	s.pauses--
	if s.pauses == 0 && s.on {
		s.since = time.Now()
	}
}

const mediaJSON = "JSON"

// mediaOf returns "" for a type that servers give when they do not know better, so that
// to mend one is no change.
func mediaOf(h http.Header) string {
	kind := header.MediaType(h)
	family, _, _ := strings.Cut(kind, "/")
	switch {
	case strings.HasPrefix(kind, "application/grpc"), strings.HasPrefix(kind, "application/connect+"):
		return "RPC"
	case strings.HasSuffix(kind, "json"):
		return mediaJSON
	case strings.Contains(kind, "html"):
		return "HTML"
	case family == "image", family == "audio", family == "video", family == "font":
		return "media"
	case strings.HasSuffix(kind, "xml"):
		return "XML"
	case strings.HasSuffix(kind, "script"):
		return "a script"
	case kind == "", kind == "text/plain", kind == "application/octet-stream":
		return ""
	}
	return "another type"
}
