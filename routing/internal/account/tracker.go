package account

import (
	"cmp"
	"context"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/fnmesh/fnmesh/internal/loop/httpbody"
	"github.com/fnmesh/fnmesh/internal/wire/score"
	"github.com/fnmesh/fnmesh/routing/internal/alarm"
	"github.com/fnmesh/fnmesh/routing/internal/answers"
	"github.com/fnmesh/fnmesh/routing/internal/header"
	"github.com/fnmesh/fnmesh/routing/internal/inside"
)

// The gaps between notices of a call that lasts double from the first to the last.
const firstNotice, lastNotice = 500 * time.Millisecond, 4 * time.Second

// A Sink is given a call's account. Its methods are called one at a time.
type Sink interface {
	// Describe fills in what the call now is.
	Describe(*Subject)
	// Tell is given each try and then the call as they end, and any notices between.
	Tell(*Account)
	// BadScore is told of a score that was dropped.
	BadScore(error)
	// Drained is told when the answer's body has ended or been closed.
	Drained()
}

// A Tracker stays with a call to the end of its body, and keeps its account. Call Start,
// then Trying and Tried for each try, and last Answered.
type Tracker struct {
	sink     Sink
	ctx      context.Context
	alarms   *alarm.Pool // nil unless the call is timed
	upload   upload
	download download
	scores   score.Board

	mu        sync.Mutex
	account   Account
	try, call Result
	trying    bool          // try is yet to be told
	tryFrom   time.Duration // the clock's reading as it began
	over      bool
	suspended bool

	clock   stopwatch
	notices *alarm.Alarm
	gap     time.Duration
	watch   watch
}

// Start begins the account of a call whose caller has this context.
func (t *Tracker) Start(ctx context.Context, sink Sink, start time.Time) {
	t.ctx, t.sink, t.call.Start = ctx, sink, start
}

// Time also measures the wait for the revision, and gives notices of a call that lasts.
func (t *Tracker) Time(alarms *alarm.Pool) {
	t.alarms, t.gap, t.clock = alarms, firstNotice, stopwatch{on: true, since: t.call.Start}
}

// Link takes the call's place in its chain, and returns the chain's link. It also has errors
// sought inside JSON, which only a verdict needs.
func (t *Tracker) Link(link uint64, depth int) uint64 {
	a := &t.account
	a.ID, a.Link, a.Depth = 1<<63|rand.Uint64()<<16|second(t.call.Start), link, depth
	if depth == 0 {
		a.Link = a.ID
	}
	return a.Link
}

// Turn returns the turn of a second look that a chain belongs to, which is the second in
// which it began. Its link says so, unless it has none. A turn is never 0.
func Turn(link uint64, now time.Time) uint32 {
	if link == 0 {
		link = second(now)
	}
	return 1<<16 | uint32(uint16(link))
}

func second(at time.Time) uint64 { return uint64(uint16(at.Unix())) }

// Trying notes that a timed call is waiting for a try, or for a replica to make it on. With
// afresh, the wait so far is no part of that try.
func (t *Tracker) Trying(try Result, afresh bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if afresh {
		t.tryFrom = t.clock.read()
	}
	t.sink.Describe(&t.account.Subject)
	t.try, t.trying = try, true
	t.call.Attempts, t.call.Endpoint = try.Attempts, try.Endpoint
	if t.notices == nil {
		t.notices = t.alarms.Set(t.gap, t)
	}
}

// Timed reports whether Time was called.
func (t *Tracker) Timed() bool { return t.alarms != nil }

// Tried notes a try's headers, or their lack. Only a good answer is followed on.
func (t *Tracker) Tried(try Result, limit string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.sink.Describe(&t.account.Subject)
	t.account.Limit, t.try, t.trying = limit, try, true
	if try.Outcome != Succeeded {
		t.endTry()
	}
}

// Retrying ends a try whose answer was good, but one to retry.
func (t *Tracker) Retrying() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.endTry()
}

// Suspend stops the clock while another revision is sought for a call that this try's lacks.
// If resume is told that one was found, the try is moot.
func (t *Tracker) Suspend() (resume func(found bool)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.clock.pause()
	t.suspended = true
	return func(found bool) {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.clock.resume()
		t.suspended = false
		if found {
			t.account.Moot = true
			t.endTry()
			t.account.Moot = false
		}
	}
}

// Excuse says that the call is no evidence about its revision.
func (t *Tracker) Excuse() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.account.Moot = true
}

// LacksAsset notes that the call is for one that no revision has.
func (t *Tracker) LacksAsset() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.account.Moot, t.account.Flaw = false, "missing asset"
}

// An Answer is the response that the caller gets.
type Answer struct {
	Response *http.Response
	Limit    string
	Cause    error
	// Held says that its header is not sent until its body begins, so that the caller
	// gets a 502 if that never does.
	Held bool
	// Recording, if not nil, is given the body.
	Recording *answers.Recording
}

// Answered follows the answer, whose body it replaces. It reports whether that is a stream.
func (t *Tracker) Answered(call Result, answer Answer) (stream bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	a, resp := &t.account, answer.Response
	a.Limit, a.Cause, t.call = answer.Limit, answer.Cause, call
	a.Stream, a.GRPCStatus = header.IsStream(resp), inside.GRPCStatus(resp.Header)
	if t.try.Attempts == 0 {
		t.sink.Describe(&a.Subject)
		t.try.Status, t.try.Code, t.try.Outcome = call.Status, call.Code, call.Outcome
	}
	t.takeScores(resp.Header)
	if resp.Trailer != nil {
		t.takeScores(resp.Trailer)
	}
	t.download = download{t: t, body: resp.Body, answer: answer}
	t.clock.pause()
	if (a.ID != 0 || a.Stream) && call.Outcome == Succeeded && (resp.StatusCode == http.StatusOK || resp.StatusCode == inside.StatusPartial) {
		a.Media = mediaOf(resp.Header)
		t.download.inside = inside.For(resp.Header, a.ID != 0 && a.Media == mediaJSON, strings.HasPrefix(a.Subject.Route, http.MethodPost))
	}

	switched := resp.StatusCode == http.StatusSwitchingProtocols
	if call.Outcome != Succeeded || switched || resp.Body == http.NoBody {
		t.end()
	}
	switch {
	case switched: // its body must stay a connection
		httpbody.OnClose(resp, t.download.drain)
	case resp.Body == http.NoBody:
		t.download.drain()
	default:
		resp.Body = &t.download
	}
	return a.Stream
}

// takeScores also keeps them from the caller.
func (t *Tracker) takeScores(h http.Header) {
	values, reported := h[score.Header]
	if !reported {
		return
	}
	delete(h, score.Header)
	if err := t.scores.Read(values); err != nil {
		t.sink.BadScore(err)
	}
}

// Ring gives notice of a call that lasts.
func (t *Tracker) Ring() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.over {
		return
	}
	t.checkHang()
	if t.trying && !t.suspended {
		t.tell(false, true)
	}
	if !t.suspended {
		t.tell(true, true)
	}
	if !t.streaming() {
		t.notices.Reset(t.gap)
		t.gap = min(2*t.gap, lastNotice)
	}
}

func (t *Tracker) streaming() bool { return t.account.Stream && t.account.Bytes > 0 }

// cutShort ends a call whose body did not end well.
func (t *Tracker) cutShort(outcome Outcome, code string) {
	t.try.Outcome, t.try.Code = outcome, code
	t.call.Outcome, t.call.Code = outcome, code
	t.end()
}

func (t *Tracker) end() {
	if t.over {
		return
	}
	t.over = true
	if t.notices != nil {
		t.notices.Release()
	}
	if d := &t.download; d.inside != nil {
		if found := d.inside.Finding(d.whole); found != (inside.Finding{}) {
			t.account.GRPCStatus, t.account.Flaw = cmp.Or(t.account.GRPCStatus, found.GRPCStatus), found.Protocol
		}
	}
	if t.watch.waits != nil {
		t.endWatch()
	}
	t.endTry()
	t.download.answer.Recording.End()
	t.account.Scores = t.scores.Scores()
	t.tell(true, false)
}

func (t *Tracker) endTry() {
	if t.trying {
		t.trying = false
		t.tell(false, false)
	}
}

func (t *Tracker) tell(call, pending bool) {
	a := &t.account
	a.Call, a.Pending, a.Result, a.Waited = call, pending, t.call, t.clock.read()
	if !call {
		a.Result, a.Waited = t.try, a.Waited-t.tryFrom
	}
	if !pending && a.Result.Outcome == Succeeded && Blames(a.Result.Status, a.GRPCStatus) {
		a.Result.Outcome = Failed
	}
	reached := call || a.Result.Endpoint != "" || a.Result.Attempts == 0 // and not held up by a fault or a backoff
	waiting := !t.download.begun || t.download.reading
	a.Unanswered = a.Result.Outcome == Abandoned && reached && !t.upload.busy() && waiting
	t.sink.Tell(a)
}
