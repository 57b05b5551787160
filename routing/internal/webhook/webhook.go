// Package webhook posts events to the receivers that a configuration lists. Its errors
// never hold a receiver's URL, which is a secret.
package webhook

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/fnmesh/fnmesh/internal/loop"
)

// MaxReceivers is the most that a configuration may list.
const MaxReceivers = 8

// The formats.
const (
	CloudEvents = "cloudevents"
	Slack       = "slack"
)

// A Receiver is that of package routing.
type Receiver struct{ URL, Format, Secret, Origin string }

// Check reports whether r could be posted to.
func (r Receiver) Check() error {
	u, err := url.Parse(r.URL)
	switch {
	case err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https":
		return errors.New("its URL must be like https://HOST/PATH")
	case r.Format != "" && r.Format != CloudEvents && r.Format != Slack:
		return fmt.Errorf("its format is %.40q; want %s or %s", r.Format, CloudEvents, Slack)
	case r.Secret != "" && r.key() == nil:
		return errors.New("its secret must be 24 to 64 bytes in base64, such as `openssl rand -base64 32` prints")
	}
	return nil
}

func (r Receiver) key() []byte {
	key, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(r.Secret, "whsec_"))
	if err != nil || len(key) < 24 || len(key) > 64 {
		return nil
	}
	return key
}

// An Event is a CloudEvent in JSON, with a Text for Slack.
type Event struct {
	SpecVersion string          `json:"specversion"`
	ID          string          `json:"id"`
	Source      string          `json:"source"`
	Type        string          `json:"type"`
	Subject     string          `json:"subject"`
	Time        time.Time       `json:"time"`
	Data        json.RawMessage `json:"data"`
	Text        string          `json:"-"`
}

// Slack reads these as the start of a link or a mention.
var slackText = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")

func (r Receiver) encode(e Event) (body []byte, media string, err error) {
	if r.Format != Slack {
		e.SpecVersion = "1.0"
		body, err = json.Marshal(e)
		return body, "application/cloudevents+json", err
	}
	body, err = json.Marshal(struct {
		Text     string `json:"text"`
		Markdown bool   `json:"mrkdwn"`
	}{Text: slackText.Replace(e.Text)})
	return body, "application/json", err
}

// Post sends an event once, and follows no redirect. Only a 2xx is a success.
func (r Receiver) Post(ctx context.Context, transport http.RoundTripper, e Event) error {
	body, media, err := r.encode(e)
	if err != nil {
		return err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, r.URL, bytes.NewReader(body))
	if err != nil {
		return r.Check()
	}
	now := strconv.FormatInt(time.Now().Unix(), 10)
	req.Header = http.Header{"Content-Type": {media}, "User-Agent": {"fnmesh"}, "Webhook-Id": {e.ID}, "Webhook-Timestamp": {now}}
	if key := r.key(); key != nil {
		mac := hmac.New(sha256.New, key)
		fmt.Fprintf(mac, "%s.%s.%s", e.ID, now, body)
		req.Header.Set("Webhook-Signature", "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil)))
	}
	client := http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	resp, err := client.Do(req)
	if err != nil {
		return withoutAddress(err)
	}
	resp.Body.Close()
	if resp.StatusCode/100 != 2 {
		return &Refusal{resp.StatusCode, loop.RetryAfter(resp, time.Now())}
	}
	return nil
}

// A Refusal is a receiver's answer, and how long that asks to be left alone.
type Refusal struct {
	Status int
	Wait   time.Duration
}

func (r *Refusal) Error() string { return fmt.Sprintf("it answers %d", r.Status) }

// Gap returns the least time between two posts. Slack may drop those that come faster.
func (r Receiver) Gap() time.Duration {
	if r.Format == Slack {
		return time.Second
	}
	return 0
}

// withoutAddress keeps only the kind of a failure, since even a host's name can be the secret.
func withoutAddress(err error) error {
	var system *os.SyscallError
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return errors.New("it does not answer in time")
	case errors.As(err, new(*net.DNSError)):
		return errors.New("its host is not found")
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return errors.New("its certificate cannot be verified")
	case errors.As(err, &system):
		return system
	}
	return errors.New("the connection failed")
}
