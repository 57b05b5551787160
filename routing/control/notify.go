package control

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/fnmesh/fnmesh/routing/control/internal/deepcopy"
	"github.com/fnmesh/fnmesh/routing/control/internal/state"
	"github.com/fnmesh/fnmesh/routing/internal/webhook"
)

// An Event tells of a rollout. In JSON it is the data of a receiver's CloudEvent.
type Event struct {
	// ID is the same each time that it is sent.
	ID string `json:"id"`
	// Type is "started", "held", "awaiting" (confirmation), "promoted", "failed", "aborted",
	// "reverted" (after the promotion), "alarm" or "unjudged".
	Type string `json:"type"`
	// Text says what happened and why, for people.
	Text string `json:"text"`
	// Entry is that of the history.
	Entry Entry `json:"entry"`
}

func eventOf(e Entry) Event {
	event := Event{ID: fmt.Sprintf("%d-%x", e.ID, e.Time.UnixNano()), Type: state.News(e), Text: e.Function + ": " + e.What, Entry: deepcopy.Of(e)}
	if e.By != "" {
		event.Text += " (by " + e.By + ")"
	}
	if e.Why != "" {
		event.Text += "\n" + e.Why
	}
	if event.Type == "awaiting" {
		event.Text += "\nTo promote it, resume the rollout."
	}
	return event
}

const (
	notifyTimeout = 15 * time.Second
	// longestPause is that between two tries of a receiver that fails, unless it asks for longer.
	longestPause, longestAsked = time.Minute, 10 * time.Minute
)

// A notifier sends the history's news. Each receiver has a goroutine while it has any.
type notifier struct {
	embedder  func(context.Context, Event) error
	transport *http.Transport

	mu      sync.Mutex
	sending map[string]bool // by key
	failure map[string]error
}

type receiver struct {
	key, name string
	gap       time.Duration // between two events
	send      func(context.Context, Event) error
}

func (n *notifier) receivers(in state.Inputs) (all []receiver) {
	for i, r := range in.Base.Notify {
		name := strings.TrimSuffix(fmt.Sprintf("receiver %d (%s)", i+1, r.Origin), " ()")
		all = append(all, receiver{state.ReceiverKey(r.URL), name, webhook.Receiver(r).Gap(), func(ctx context.Context, e Event) error {
			data, err := json.Marshal(e)
			if err != nil {
				return err
			}
			return webhook.Receiver(r).Post(ctx, n.transport, webhook.Event{
				ID: e.ID, Source: "fnmesh", Type: "fnmesh.rollout." + e.Type, Subject: e.Entry.Function, Time: e.Entry.Time, Data: data, Text: e.Text,
			})
		}})
	}
	if n.embedder != nil {
		all = append(all, receiver{state.Embedder, "Options.Notify", 0, n.embedder})
	}
	return all
}

// notify has the news sent while this controller leads, until it is closed.
func (c *Controller) notify() {
	n := &c.notifier
	for {
		in, _, served := c.snapshot()
		var again <-chan time.Time
		for _, r := range n.receivers(in) {
			if len(in.Untold(r.key)) == 0 {
				continue
			}
			again = time.After(retryAfter) // the lead may come with no other change
			if c.leader() && n.claim(r.key, true) {
				c.workers.Go(func() {
					defer n.claim(r.key, false)
					c.deliver(r.key)
				})
			}
		}
		select {
		case <-c.life.Done():
			return
		case <-served:
		case <-again:
		}
	}
}

// claim sets whether a receiver has a goroutine, and reports whether that is a change.
func (n *notifier) claim(key string, sending bool) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	was := n.sending[key]
	n.sending[key] = sending
	if !sending {
		delete(n.sending, key)
		delete(n.failure, key)
	}
	return was != sending
}

// deliver sends a receiver its news in order, for as long as it has any and this controller leads.
func (c *Controller) deliver(key string) {
	n, sent := &c.notifier, ""
	for pause := time.Duration(0); c.leader(); {
		in := c.inputs()
		all, news := n.receivers(in), in.Untold(key)
		i := slices.IndexFunc(all, func(r receiver) bool { return r.key == key })
		if i < 0 || len(news) == 0 {
			return
		}
		var err error
		if event := eventOf(news[0]); event.ID != sent { // or it is the store that failed
			ctx, cancel := context.WithTimeout(c.life, notifyTimeout)
			err = all[i].send(ctx, event)
			cancel()
			c.noteDelivery(all[i], err)
			if err == nil {
				sent = event.ID
			}
		}
		wait := all[i].gap
		if err == nil && c.commitOwn(state.Told(key, news[0].ID)) == nil {
			pause = 0
		} else {
			pause = min(max(2*pause, retryAfter), longestPause)
			wait = pause
		}
		if refusal := new(webhook.Refusal); errors.As(err, &refusal) {
			wait = max(wait, min(refusal.Wait, longestAsked))
		}
		select {
		case <-c.life.Done():
			return
		case <-time.After(wait):
		}
	}
}

func (c *Controller) noteDelivery(r receiver, err error) {
	n := &c.notifier
	n.mu.Lock()
	defer n.mu.Unlock()
	if c.life.Err() == nil {
		c.logChange("notifications wait for "+r.name, n.failure[r.key], err)
	}
	n.failure[r.key] = err
}

// warnings tells of each receiver that fails or, for all that a follower knows, lags.
func (n *notifier) warnings(in state.Inputs, now time.Time) (warnings []string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, r := range n.receivers(in) {
		news, err := in.Untold(r.key), n.failure[r.key]
		if len(news) == 0 || err == nil && now.Sub(news[0].Time) < notifyTimeout {
			continue
		}
		warning := fmt.Sprintf("%s has missed notifications for %v (%d wait)", r.name, now.Sub(news[0].Time).Round(time.Second), len(news))
		if err != nil {
			warning += fmt.Sprintf(": %.200s", err)
		}
		warnings = append(warnings, warning)
	}
	return warnings
}
