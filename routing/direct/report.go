package direct

import (
	"context"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/fnmesh/fnmesh/internal/loop"
	"github.com/fnmesh/fnmesh/internal/wire/address"
	"github.com/fnmesh/fnmesh/routing/internal/account"
	"github.com/fnmesh/fnmesh/routing/internal/feed"
	"github.com/fnmesh/fnmesh/routing/internal/port"
)

const (
	// maxKinds bounds what a tally holds. Records of further kinds are not counted.
	maxKinds      = 8 * feed.MaxRows
	reportTimeout = 2 * time.Second
)

// A tally counts the records that are yet to be reported.
type tally struct {
	mu     sync.Mutex
	counts map[kind]*count
}

type kind struct {
	feed.Kind
	upTo time.Duration
}

type count struct {
	n    uint64
	took time.Duration
}

// bucket rounds a duration up to 1, 1.5, 2 ... 9.5 times a power of ten, and to a
// millisecond at least. So no round bound of a histogram lies inside a bucket.
func bucket(d time.Duration) time.Duration {
	step := time.Millisecond / 2
	for (d-1)/20 >= step {
		step *= 10
	}
	return max((d+step-1)/step*step, time.Millisecond)
}

func (t *tally) add(a *account.Account) {
	s, r := &a.Subject, &a.Result
	k := kind{Kind: feed.Kind{
		Function: s.Function, Revision: s.Revision, Outcome: string(r.Outcome), Code: r.Code, Limit: a.Limit,
		Call: a.Call, Tried: r.Attempts > 0, Status: r.Status,
	}}
	if a.Call {
		k.From, k.upTo = s.From, bucket(r.Duration)
	}
	t.merge(&k, count{1, r.Duration})
}

func (t *tally) merge(k *kind, more count) {
	t.mu.Lock()
	defer t.mu.Unlock()
	c := t.counts[*k]
	if c == nil {
		if k.From = strings.Clone(k.From); !address.IsName(k.From) { // it is part of a header
			k.From = ""
		}
		if c = t.counts[*k]; c == nil {
			if len(t.counts) >= maxKinds {
				return
			}
			c = new(count)
			t.counts[*k] = c
		}
	}
	c.n, c.took = c.n+more.n, c.took+more.took
}

func (t *tally) take() map[kind]*count {
	t.mu.Lock()
	defer t.mu.Unlock()
	counts := t.counts
	t.counts = map[kind]*count{}
	return counts
}

func (t *Transport) keepReporting(ctx context.Context, every time.Duration) {
	ticker := time.NewTicker(every)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			t.report(ctx)
		case <-ctx.Done():
			return
		}
	}
}

// report sends the tally. It keeps what the gateway surely has not counted.
func (t *Transport) report(ctx context.Context) {
	if !t.fed.Load() {
		return
	}
	counts, table := t.tally.take(), t.router.Table()
	for kinds := range slices.Chunk(slices.Collect(maps.Keys(counts)), feed.MaxRows) {
		var report feed.Report
		for _, k := range kinds {
			c := counts[k]
			row := feed.Row{Kind: k.Kind, Count: c.n, Mean: c.took / time.Duration(c.n)}
			if set := table.Revisions(k.Function); set != nil && k.Call && k.Code == "" && port.Of(t.router).HasContract(k.Function, k.Revision) {
				if revision, ok := set.Lookup(k.Revision); ok {
					row.Contract = &revision.Deployed
				}
			}
			report.Rows = append(report.Rows, row)
		}
		body, _ := json.Marshal(report) // its times came as JSON
		if status, err := t.deliver(ctx, feed.ReportPath, body); loop.NotConnected(err) || status == http.StatusTooManyRequests {
			for _, k := range kinds {
				t.tally.merge(&k, *counts[k])
			}
		}
	}
}

// deliver posts a report even if ctx has ended, since one that is cut off cannot be counted on.
func (t *Transport) deliver(ctx context.Context, path string, body []byte) (status int, _ error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), reportTimeout)
	defer cancel()
	resp, err := t.post(ctx, path, body)
	if err != nil {
		t.gateway.ShedIdle() // which may be as dead
		return 0, err
	}
	defer resp.Body.Close()
	_, _ = io.CopyN(io.Discard, resp.Body, 4<<10)
	return resp.StatusCode, nil
}
