package routing

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"
)

// A replica is one endpoint of a revision. Its state outlives a table.
type replica struct {
	endpoint           string
	scheme, host, path string // path is escaped, and has no final slash
	front              front

	busy      atomic.Int64 // tries that await response headers
	answering atomic.Int64 // responses whose bodies have yet to end
	heard     atomic.Int64 // when it last answered or ceased to be idle, in Unix nanoseconds
	failed    tally        // tries that failed in any way
	sick      tally        // those that show a fault in the replica itself
	down      atomic.Bool  // the last try could not connect
	ejected   atomic.Pointer[time.Time]

	announced atomic.Pointer[instance] // for which it last announced a contract
}

func newReplica(endpoint string) (*replica, error) {
	u, err := url.Parse(endpoint)
	switch {
	case strings.ContainsAny(endpoint, "{}"):
		return nil, errors.New("only the top-level endpoint takes placeholders, and only {function}, {tag} and {deployment}")
	case strings.ContainsAny(endpoint, "@?#"):
		return nil, errors.New("an endpoint cannot hold a user, a query or a fragment")
	case err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" && u.Scheme != "h2c":
		return nil, fmt.Errorf("%q is not an http://, https:// or h2c:// URL", endpoint)
	case strings.Count(u.Host, ":") > 1 && u.Host[0] != '[':
		return nil, fmt.Errorf("the IPv6 address in %q needs brackets", endpoint)
	}
	r := &replica{endpoint: endpoint, scheme: u.Scheme, host: u.Host, path: strings.TrimSuffix(u.EscapedPath(), "/")}
	r.front.read(r.path)
	return r, nil
}

// A pick looks at so many replicas, and goes on to the larger number in search of an
// idle one.
const fewestLooks, mostLooks = 8, 64

// beginTry picks a replica for a try, and counts it as busy.
func (in *instance) beginTry(tried []*replica, now time.Time, tuning *Replicas) *replica {
	if len(in.replicas) == 1 {
		in.replicas[0].busy.Add(1)
		return in.replicas[0]
	}
	r, seen := leastBusy(in.replicas, tried, now, func(r *replica) {
		if r.hangs(in.load, tuning) && r.ejected.Load() == nil {
			r.eject(now, tuning)
		}
	})
	// Two calls at once must not both take one replica for idle.
	for seen.busy == 0 && !r.claim(seen) {
		r, seen = leastBusy(in.replicas, tried, now, nil)
	}
	if seen.busy == 0 || r.busy.Add(1) == 1 {
		r.heard.Store(now.UnixNano())
	}
	// An ejected replica stays so, lest more calls than this one find out that it is
	// still down.
	if r.ejected.Load() != nil {
		r.eject(now, tuning)
	}
	return r
}

// A usage is what a pick saw of a replica's calls.
type usage struct{ busy, answering int64 }

// claim counts r as busy, unless another call has taken it since it was seen idle.
func (r *replica) claim(seen usage) bool {
	if !r.busy.CompareAndSwap(0, 1) {
		return false
	}
	if seen.answering == 0 && r.answering.Load() > 0 { // that call has had its headers already
		r.busy.Add(-1)
		return false
	}
	return true
}

// pickReplica is for a request of the router's own, which is no try.
func pickReplica(replicas, tried []*replica, now time.Time) *replica {
	r, _ := leastBusy(replicas, tried, now, nil)
	return r
}

// leastBusy chooses from the best kind of replica that there is: one not ejected,
// then one not tried. An ejected replica is still better than none, so recovery needs
// no health checks. examine, if not nil, sees each replica first.
func leastBusy(replicas, tried []*replica, now time.Time, examine func(*replica)) (best *replica, seen usage) {
	var bestRank, ties int
	var bestLoad float64
	first := rand.IntN(len(replicas))
	for i := range replicas {
		if i >= fewestLooks && bestRank == 0 && (bestLoad == 0 || i >= mostLooks) {
			break
		}
		r := replicas[(first+i)%len(replicas)]
		if examine != nil {
			examine(r)
		}
		// A call joins the second count before it leaves the first, so this order misses none.
		use := usage{r.busy.Load(), r.answering.Load()}
		rank, load := r.rank(tried, now), r.load(use)
		switch {
		case best == nil || rank < bestRank || rank == bestRank && load < bestLoad:
			best, seen, bestRank, bestLoad, ties = r, use, rank, load, 1
		case rank == bestRank && load == bestLoad:
			if ties++; rand.IntN(ties) == 0 {
				best, seen = r, use
			}
		}
	}
	return best, seen
}

// load weighs a replica's calls. Its streams count for half a call between them,
// since they may be thousands and at rest. One that fails is soon done with its
// calls, so each of them counts for more.
func (r *replica) load(use usage) float64 {
	good := 1 - float64(r.failed.share.Load())/(allFail+1)
	return float64(2*use.busy+min(use.answering, 1)) / (good * good)
}

func (r *replica) rank(tried []*replica, now time.Time) (rank int) {
	if until := r.ejected.Load(); until != nil && now.Before(*until) {
		rank += 2
	}
	if slices.Contains(tried, r) {
		rank++
	}
	return rank
}
