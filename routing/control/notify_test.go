package control_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fnmesh/fnmesh/internal/testkit/need"
	"github.com/fnmesh/fnmesh/revision"
	"github.com/fnmesh/fnmesh/routing"
	"github.com/fnmesh/fnmesh/routing/control"
)

type post struct {
	header http.Header
	body   []byte
}

func receiver(t *testing.T) (url string, posts <-chan post) {
	got := make(chan post, 16)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		got <- post{r.Header, body}
	}))
	t.Cleanup(server.Close)
	return server.URL + "/hook", got
}

func TestReceiversGetSignedCloudEventsOrSlackText(t *testing.T) {
	key := []byte("twenty-four bytes of key")
	cloudURL, cloud := receiver(t)
	slackURL, slack := receiver(t)
	cfg := imdb("v1", "v2?")
	cfg.Notify = []routing.Receiver{{URL: cloudURL, Secret: "whsec_" + base64.StdEncoding.EncodeToString(key)}, {URL: slackURL, Format: "slack"}}
	g := start(t, cfg, control.Options{})
	g.ok(g.StartRollout(t.Context(), "imdb", control.Plan{}, "<!channel> & *you*"))

	var message struct {
		Text   string
		Mrkdwn *bool
	}
	require.NoError(t, json.Unmarshal((<-slack).body, &message))
	assert.Regexp(t, `^imdb: rollout of v2 against v1 started at 5%.*\n&lt;!channel&gt; &amp; \*you\*$`, message.Text)
	assert.Equal(t, new(bool), message.Mrkdwn)

	p := <-cloud
	var event struct {
		SpecVersion, ID, Source, Type, Subject string
		Data                                   control.Event
	}
	require.NoError(t, json.Unmarshal(p.body, &event))
	assert.Equal(t, []string{"1.0", "fnmesh", "fnmesh.rollout.started", "imdb", "v2"}, []string{event.SpecVersion, event.Source, event.Type, event.Subject, event.Data.Entry.Rollout.Canary})
	assert.Equal(t, "application/cloudevents+json", p.header.Get("Content-Type"))
	mac := hmac.New(sha256.New, key)
	fmt.Fprintf(mac, "%s.%s.%s", event.ID, p.header.Get("Webhook-Timestamp"), p.body)
	assert.Equal(t, event.ID, p.header.Get("Webhook-Id"))
	assert.Equal(t, "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil)), p.header.Get("Webhook-Signature"))
}

func TestADeadReceiverShowsWithoutItsURLAndAMendedOneCatchesUp(t *testing.T) {
	dead := httptest.NewServer(nil)
	dead.Close()
	var log strings.Builder
	store, cfg := new(control.MemoryStore), imdb("v1", "v2?")
	cfg.Notify = []routing.Receiver{{URL: dead.URL + "/s3cret", Format: "slack"}}
	g := start(t, cfg, control.Options{Store: store, Logger: slog.New(slog.NewTextHandler(&log, nil))})
	g.ok(g.StartRollout(t.Context(), "imdb", control.Plan{}, ""))
	require.Eventually(t, func() bool { return strings.Contains(fmt.Sprint(g.Status().Warnings), "connection refused") }, 10*time.Second, time.Millisecond)
	status := g.Status()

	url, posts := receiver(t)
	cfg.Notify[0].URL = url
	g.update(cfg)
	assert.Contains(t, string((<-posts).body), "started")
	g.Close()
	saved, _, _ := store.Load(t.Context())
	for _, secret := range []string{"s3cret", strings.TrimPrefix(dead.URL, "http://")} {
		assert.NotContains(t, fmt.Sprint(status, log.String(), string(saved)), secret)
	}
}

func TestEventsOutlastAnOutageARestartAndTheHistory(t *testing.T) {
	need.Time(t)
	synctest.Test(t, func(t *testing.T) {
		box, store := &inbox{down: true}, new(control.MemoryStore)
		g := start(t, automatic("v1"), control.Options{Store: store, Notify: box.notify})
		g.answer = failing("v2")
		g.deploy(automatic("v1", "v2"))
		g.serveFor(time.Minute)
		g.wantActions("start fail")
		g.wantWarning("Options.Notify has missed notifications for 1m")
		for i := range 210 {
			g.ok(g.SetAlias(t.Context(), "imdb", "beta", revision.Weights{"v1": float64(i + 1)}, ""))
		}
		assert.Len(t, g.History(), 200)
		g.Close()

		box.setDown(false)
		start(t, automatic("v1", "v2"), control.Options{Store: store, Notify: box.notify, Leader: func() bool { return false }})
		time.Sleep(time.Minute)
		assert.Empty(t, box.types(), "only the leader sends")
		start(t, automatic("v1", "v2"), control.Options{Store: store, Notify: box.notify})
		time.Sleep(time.Minute)
		assert.Equal(t, "started failed", box.types())
	})
}

func TestALongHoldAndAReturnToTheBaselineAreTold(t *testing.T) {
	need.Time(t)
	synctest.Test(t, func(t *testing.T) {
		var box inbox
		g := start(t, automatic("v1"), control.Options{Notify: box.notify})
		g.deploy(automatic("v1", "v2"))
		time.Sleep(time.Hour)
		assert.Equal(t, "started held", box.types())
		g.serveFor(time.Minute)
		g.answer = failing("v2")
		g.serveFor(3 * time.Minute)
		assert.Equal(t, "started held promoted reverted", box.types())
		g.wantServing("v1")
		g.wantActions("start hold promote fail")
	})
}

func TestAURLThatIsMendedByARestartCatchesUpInAFleet(t *testing.T) {
	broken := httptest.NewServer(http.NotFoundHandler())
	defer broken.Close()
	cfg, options := imdb("v1", "v2?"), control.Options{Store: new(control.MemoryStore), Leader: func() bool { return true }}
	cfg.Notify = []routing.Receiver{{URL: broken.URL}}
	g := start(t, cfg, options)
	g.ok(g.StartRollout(t.Context(), "imdb", control.Plan{}, ""))
	g.Close()

	url, posts := receiver(t)
	cfg.Notify[0].URL = url
	start(t, cfg, options)
	assert.Contains(t, string((<-posts).body), "fnmesh.rollout.started")
}

func TestSlackGetsOnePostASecondAndThePauseThatItAsksFor(t *testing.T) {
	need.Time(t)
	t.Parallel()
	times, refused := make(chan time.Time, 3), new(atomic.Bool)
	slack := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if times <- time.Now(); !refused.Swap(true) {
			w.Header().Set("Retry-After", "2")
			w.WriteHeader(http.StatusTooManyRequests)
		}
	}))
	defer slack.Close()
	cfg := imdb("v1", "v2?")
	cfg.Notify = []routing.Receiver{{URL: slack.URL, Format: "slack"}}
	g := start(t, cfg, control.Options{})
	g.ok(g.StartRollout(t.Context(), "imdb", control.Plan{}, ""))
	g.ok(g.AbortRollout(t.Context(), "imdb", ""))
	first, again, next := <-times, <-times, <-times
	assert.GreaterOrEqual(t, again.Sub(first), 2*time.Second)
	assert.GreaterOrEqual(t, next.Sub(again), time.Second)
}
