package feed

import (
	"bytes"
	"encoding/gob"
	"maps"
	"net/http"
	"sync"
	"time"

	"github.com/fnmesh/fnmesh/internal/wire/problem"
	"github.com/fnmesh/fnmesh/routing/internal/account"
)

// MaxAccounts bounds a [Batch], and maxBatchBytes its form.
const MaxAccounts, maxBatchBytes = 8192, 16 << 20

// A Batch is the accounts of a client's calls that rollouts need. It is posted to [EvidencePath] in
// gob, which costs a tenth of JSON, and is read only if it is sealed.
type Batch struct {
	// Client is random, and Number rises, so that a batch counts once however often it is sent.
	Client, Number uint64
	Accounts       []Told
}

// Told is what a verdict reads of an account. It is flat, since gob pays for each field and
// level, and has ages in place of times, so that clocks need not agree.
type Told struct {
	Function, Revision, Route, From, Client, Outcome, Code, Media, Flaw string
	Attributes                                                          []string
	Scores                                                              map[string]float64
	ID, Link, KeyHash, Steer                                            uint64
	Turn                                                                uint32
	Depth, Attempts, Status, GRPCStatus                                 int
	Bytes                                                               int64
	Age, Lasted, Waited                                                 time.Duration
	Call, Pending, Unanswered, Stream, Moot, Entered                    bool
}

// Tell returns that of an account which has just been given. Its Age is 0.
func Tell(a *account.Account, now time.Time) Told {
	s, r := &a.Subject, &a.Result
	return Told{
		Function: s.Function, Revision: s.Revision, Route: s.Route, From: s.From, Client: s.Client, Attributes: s.Attributes,
		KeyHash: s.KeyHash, Steer: s.Steer, Turn: s.Turn, Entered: s.Source != 0,
		Outcome: string(r.Outcome), Code: r.Code, Attempts: r.Attempts, Status: r.Status, Lasted: now.Sub(r.Start),
		Call: a.Call, ID: a.ID, Link: a.Link, Depth: a.Depth, Pending: a.Pending, Unanswered: a.Unanswered, Stream: a.Stream, Moot: a.Moot,
		Waited: a.Waited, Bytes: a.Bytes, GRPCStatus: a.GRPCStatus, Scores: a.Scores, Media: a.Media, Flaw: a.Flaw,
	}
}

func (t *Told) account(client uint64, now time.Time) account.Account {
	a := account.Account{
		Subject: account.Subject{
			Function: t.Function, Revision: t.Revision, KeyHash: t.KeyHash, Steer: t.Steer, Turn: t.Turn,
			Traits: account.Traits{Route: t.Route, From: t.From, Client: t.Client, Attributes: t.Attributes},
		},
		Result: account.Result{Outcome: account.Outcome(t.Outcome), Code: t.Code, Attempts: t.Attempts, Status: t.Status, Start: now.Add(-t.Age - t.Lasted)},
		Call:   t.Call, ID: t.ID, Link: t.Link, Depth: t.Depth, Pending: t.Pending, Unanswered: t.Unanswered, Stream: t.Stream, Moot: t.Moot,
		Waited: t.Waited, Bytes: t.Bytes, GRPCStatus: t.GRPCStatus, Scores: t.Scores, Media: t.Media, Flaw: t.Flaw, At: now.Add(-t.Age),
	}
	if t.Entered { // the client began the chain itself
		a.Subject.Source = uint32(client) | 1
	}
	return a
}

// Encode returns the body to post.
func (b *Batch) Encode() []byte {
	var body bytes.Buffer
	_ = gob.NewEncoder(&body).Encode(b) // it has only plain values
	return body.Bytes()
}

// senders remembers each client's last batch for as long as its seal could hold.
type senders struct {
	mu    sync.Mutex
	last  map[uint64]sent
	swept time.Time
}

type sent struct {
	number uint64
	at     time.Time
}

func (s *senders) isNew(b *Batch, now time.Time) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.last == nil {
		s.last = map[uint64]sent{}
	}
	if now.Sub(s.swept) > sealLife {
		maps.DeleteFunc(s.last, func(_ uint64, last sent) bool { return now.Sub(last.at) > 2*sealLife })
		s.swept = now
	}
	if b.Number <= s.last[b.Client].number {
		return false
	}
	s.last[b.Client] = sent{b.Number, now}
	return true
}

func (s *Server) receiveEvidence(w http.ResponseWriter, req *http.Request) {
	body, err := readBody(w, req, maxBatchBytes)
	var batch Batch
	switch {
	case err != nil || !isSealed(req, body):
		problem.Write(w, http.StatusForbidden, "evidence counts only from a client that has the gateway's $FNMESH_KEY, and about its time")
	case gob.NewDecoder(bytes.NewReader(body)).Decode(&batch) != nil:
		problem.Write(w, http.StatusBadRequest, "the batch cannot be read")
	default:
		if now := time.Now(); s.senders.isNew(&batch, now) {
			var a account.Account
			for i := range batch.Accounts {
				a = batch.Accounts[i].account(batch.Client, now)
				s.Heard(&a)
			}
		}
		w.WriteHeader(http.StatusNoContent)
	}
}
