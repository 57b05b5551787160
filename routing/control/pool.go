package control

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// Peers reaches the other controllers that share a store, so that a rollout is judged
// by the calls of them all. Package admin has one that uses HTTP.
//
// While a rollout is under way, the leader asks each peer for its evidence four times a
// second, and tells it the verdicts. No call or verdict waits for a peer.
type Peers interface {
	// List names the peers, and must not block. It may name one twice, and this
	// controller too.
	List() []string
	// Exchange gives a message to the [Controller.Exchange] of a peer, and returns the
	// reply. Neither exceeds 4 MiB. It is called concurrently.
	Exchange(ctx context.Context, peer string, message []byte) ([]byte, error)
}

const (
	maxMessage = 4 << 20
	// The leader takes this many events from all peers at each look, and at least a
	// few from each.
	eventsPerLook, fewestEvents = 4096, 64
	// exchangeTimeout is how long a peer has to reply.
	exchangeTimeout = 2 * time.Second
	// stale is the age at which a peer counts as gone, and the leader's verdict too.
	stale = 3 * time.Second
)

// A request is the leader's message to a peer. Both it and a reply may gain fields,
// which an older controller ignores.
type request struct {
	From uint64 `json:"from"`
	// Cursor is how far the leader has read the journal of the peer that Boot names.
	Boot   uint64 `json:"boot"`
	Cursor uint64 `json:"cursor"`
	// Limit is the most events wanted. If there are more, the first are sent or, with
	// Thin, those of a sample of users.
	Limit    int                `json:"limit"`
	Thin     bool               `json:"thin,omitempty"`
	Verdicts map[string]hearsay `json:"verdicts"` // by function
}

type reply struct {
	Boot   uint64      `json:"boot"`
	Cursor uint64      `json:"cursor"`
	More   bool        `json:"more,omitempty"`
	Events []wireEvent `json:"events"`
}

// hearsay is the leader's verdict on a step.
type hearsay struct {
	Step      string    `json:"step"`
	Judgement judgement `json:"judgement"`
}

// A pool is a controller's part in the pooling of evidence.
type pool struct {
	peers   Peers
	boot    uint64 // tells this run of this controller from any other
	wanted  atomic.Bool
	journal journal

	mu      sync.Mutex
	links   map[string]*link  // by peer
	cursors map[uint64]cursor // by boot, so that no event is taken twice
	told    map[string]hearsay
	toldAt  time.Time
}

// A link is the leader's dealings with one peer.
type link struct {
	boot  uint64
	busy  bool
	heard time.Time
	err   error
}

type cursor struct {
	next  uint64
	pages int // taken whole, while catching up
	heard time.Time
}

// backlog is how many pages a new leader takes of what a peer has kept.
const backlog = 32

func newPool(peers Peers) *pool {
	p := &pool{peers: peers, boot: rand.Uint64(), links: map[string]*link{}, cursors: map[uint64]cursor{}}
	p.wanted.Store(peers != nil)
	return p
}

// Exchange answers a message from the controller that leads. See [Peers]. The message
// is believed, so authenticate its sender first.
func (c *Controller) Exchange(message []byte) ([]byte, error) {
	var req request
	if err := decodeMessage(message, &req); err != nil {
		return nil, invalid("a peer's message: %w", err)
	}
	p, now := c.pool, time.Now()
	if req.From == p.boot {
		return json.Marshal(reply{Boot: p.boot})
	}
	p.wanted.Store(true)
	c.catchUp()
	p.mu.Lock()
	p.told, p.toldAt = req.Verdicts, now
	p.mu.Unlock()

	if req.Boot != p.boot {
		req.Cursor, req.Thin = 0, false
	}
	events, next, more := p.journal.read(req.Cursor, min(max(req.Limit, 1), eventsPerLook), req.Thin)
	r := reply{Boot: p.boot, Cursor: next, More: more, Events: make([]wireEvent, len(events))}
	for i, e := range events {
		r.Events[i] = e.wire(now)
	}
	return json.Marshal(r)
}

func decodeMessage[T request | reply](data []byte, into *T) error {
	if len(data) > maxMessage {
		return fmt.Errorf("it is past the limit of %d MiB", maxMessage>>20)
	}
	return json.Unmarshal(data, into)
}

// gather asks each peer that is not still answering for its evidence, and tells it the
// judgement of each function.
func (c *Controller) gather(trials map[string]*trial, own map[string]judgement, now time.Time) {
	p := c.pool
	if p.peers == nil {
		return
	}
	peers := p.peers.List()
	req := request{From: p.boot, Limit: max(eventsPerLook/max(len(peers), 1), fewestEvents), Verdicts: map[string]hearsay{}}
	for name, t := range trials {
		req.Verdicts[name] = hearsay{t.step, own[name]}
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	maps.DeleteFunc(p.links, func(peer string, _ *link) bool { return !slices.Contains(peers, peer) })
	maps.DeleteFunc(p.cursors, func(_ uint64, c cursor) bool { return now.Sub(c.heard) > 24*time.Hour })
	for _, peer := range peers {
		l := p.links[peer]
		if l == nil {
			l = new(link)
			p.links[peer] = l
		}
		if l.busy || l.boot == p.boot {
			continue
		}
		req, at := req, p.cursors[l.boot]
		l.busy, req.Boot, req.Cursor, req.Thin = true, l.boot, at.next, at.pages >= backlog
		c.workers.Go(func() { c.ask(peer, l, req) })
	}
}

func (c *Controller) ask(peer string, l *link, req request) {
	p, sent := c.pool, time.Now()
	r, err := p.exchange(c.life, peer, req)

	p.mu.Lock()
	if l.busy = false; err != nil && errorText(err) != errorText(l.err) && c.life.Err() == nil {
		c.log.Warn("a peer's evidence is left out", "peer", peer, "error", err)
	}
	if req.Boot != r.Boot {
		req.Cursor = 0
	}
	at, now := p.cursors[r.Boot], time.Now()
	news := err == nil && r.Boot != p.boot && at.next == req.Cursor // or it came by another name too
	if l.err = err; err == nil {
		l.boot, l.heard = r.Boot, now
	}
	if news {
		if at.next, at.heard, at.pages = r.Cursor, now, at.pages+1; !r.More {
			at.pages = backlog
		}
		p.cursors[r.Boot] = at
	}
	p.mu.Unlock()

	if trials := c.trials.Load(); news && trials != nil {
		for _, e := range r.Events {
			c.take(*trials, e.event(sent))
		}
	}
}

func (p *pool) exchange(ctx context.Context, peer string, req request) (r reply, _ error) {
	ctx, cancel := context.WithTimeout(ctx, exchangeTimeout)
	defer cancel()
	data, err := json.Marshal(req)
	if err == nil {
		data, err = p.peers.Exchange(ctx, peer, data)
	}
	if err == nil {
		err = decodeMessage(data, &r)
	}
	if err == nil && (r.Boot == 0 || len(r.Events) > req.Limit) {
		err = errors.New("its reply is not one that a controller gives")
	}
	return r, err
}

// covered returns the number of peers whose evidence the leader has lately had.
func (p *pool) covered(now time.Time) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	boots := map[uint64]bool{}
	for _, l := range p.links {
		if l.boot != p.boot && now.Sub(l.heard) < stale {
			boots[l.boot] = true
		}
	}
	return len(boots)
}

// heard returns the leader's verdict on a trial, if it has lately told one.
func (p *pool) heard(t *trial, now time.Time) (judgement, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	h := p.told[t.function]
	return h.Judgement, h.Step == t.step && now.Sub(p.toldAt) < stale
}
