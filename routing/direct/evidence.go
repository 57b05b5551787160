package direct

import (
	"context"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/fnmesh/fnmesh/internal/wire/chain"
	"github.com/fnmesh/fnmesh/routing/internal/account"
	"github.com/fnmesh/fnmesh/routing/internal/feed"
	"github.com/fnmesh/fnmesh/routing/internal/split"
)

// A witness gathers the accounts that rollouts need.
type witness struct {
	mu     sync.Mutex
	judged []uint64
	heard  []feed.Told
	since  time.Time // before any was heard
	// sample thins the chains whose accounts are kept, if a batch would otherwise be full.
	sample uint64
}

func (w *witness) hear(a *account.Account) {
	if !a.Call && a.Subject.Steer == 0 {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if a.Call && a.Depth > 0 && a.Scores == nil && (a.Pending || !slices.Contains(w.judged, xxhash.Sum64String(a.Subject.From))) {
		return
	}
	if len(w.heard) >= feed.MaxAccounts || split.Mix(max(a.Link, 1)^a.Subject.KeyHash) > w.sample {
		return
	}
	now := time.Now()
	told := feed.Tell(a, now)
	told.Age = w.since.Sub(now) // until it is taken
	// If it is unreachable from here, the gateway gets the call and judges for itself.
	told.Moot = told.Moot || a.Result.Code == chain.CodeUnreachable
	w.heard = append(w.heard, told)
}

// take returns what has been heard, and gathers further accounts in spare.
func (w *witness) take(spare []feed.Told) []feed.Told {
	w.mu.Lock()
	heard := w.heard
	w.heard = spare[:0]
	if len(heard) > feed.MaxAccounts*3/4 {
		w.sample /= 2
	} else if len(heard) < feed.MaxAccounts/4 {
		w.sample = w.sample<<1 | 1
	}
	w.mu.Unlock()

	passed := time.Since(w.since)
	for i := range heard {
		heard[i].Age += passed
	}
	return heard
}

// testify sends evidence until ctx ends. A batch is sent again until a gateway has it, and meanwhile
// no call goes to a canary.
func (t *Transport) testify(ctx context.Context, every time.Duration) {
	batch := feed.Batch{Client: rand.Uint64()}
	var unsent []byte
	for wait := every; ctx.Err() == nil; {
		select {
		case <-time.After(wait):
		case <-ctx.Done(): // and send the last
		}
		if unsent == nil {
			if batch.Accounts = t.witness.take(batch.Accounts); len(batch.Accounts) == 0 {
				continue
			}
			batch.Number++
			unsent = batch.Encode()
		}
		status, err := t.deliver(ctx, feed.EvidencePath, unsent)
		if wait = min(2*wait, 8*every); status == http.StatusNoContent {
			unsent, wait = nil, every
		}
		if t.table.setUnheard(&t.table.unreported, unsent != nil) && unsent != nil {
			t.log.Warn("direct: evidence does not reach the gateway, so no call goes to a canary", "status", status, "error", err)
		}
	}
}
