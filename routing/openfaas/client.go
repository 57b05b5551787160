package openfaas

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"time"
)

const (
	listTimeout   = 15 * time.Second
	changeTimeout = 2 * time.Minute // some providers pull the image before they answer
	showTimeout   = 3 * time.Second // for an accepted change to show
	maxAnswer     = 64 << 20
)

// Options configures a [Client]. The zero value is ready to use.
type Options struct {
	// User and Password are the gateway's basic auth credentials, if it has any.
	// They are sent with requests to its API, never with calls to functions.
	User, Password string
	// Namespace holds the functions. The default is the gateway's own default.
	Namespace string
	// Interval is the time between lists in [Client.Watch]. The default is 2s.
	Interval time.Duration
	// Transport makes the requests. The default is [http.DefaultTransport].
	Transport http.RoundTripper
	// Logger is told of deployments that are left out, and why, and of triggers
	// that move or wait. The default discards.
	Logger *slog.Logger
}

// A Client uses the API of one OpenFaaS gateway. It is safe for concurrent use.
type Client struct {
	gateway *url.URL
	options Options
	http    *http.Client
	// stale asks Watch to list at once.
	stale chan struct{}
	// authorization is that of the handler's caller, in a client made for one.
	authorization string
}

// New returns a client for the gateway at a URL such as
// "http://gateway.openfaas:8080". It makes no request.
func New(gateway string, options Options) (*Client, error) {
	u, err := url.Parse(gateway)
	// The errors do not quote the URL, which may hold a password.
	switch {
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "":
		return nil, errors.New("the OpenFaaS gateway's URL must look like http://HOST:PORT or https://HOST")
	case u.User != nil || u.RawQuery != "" || u.Fragment != "":
		return nil, errors.New("the OpenFaaS gateway's URL must have no credentials, query or fragment")
	}
	if options.Interval <= 0 {
		options.Interval = 2 * time.Second
	}
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	return &Client{gateway: u, options: options, stale: make(chan struct{}, 1), http: &http.Client{
		Transport: options.Transport,
		// Following one would turn a deploy into a GET, which succeeds.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}, nil
}

// eventually asks done until it agrees, showTimeout passes or ctx ends, and returns
// its last answer.
func eventually(ctx context.Context, interval time.Duration, done func() bool) bool {
	for end := time.Now().Add(showTimeout); !done(); {
		if time.Now().After(end) {
			return false
		}
		select {
		case <-time.After(interval):
		case <-ctx.Done():
			return false
		}
	}
	return true
}

// do sends payload, if it is not nil, to a path under /system, and returns the answer
// and its status. The error for a status of 400 or more wraps a [*refusal].
func (c *Client) do(ctx context.Context, method, path string, query url.Values, payload any) ([]byte, int, error) {
	u := c.gateway.JoinPath("system", path)
	u.RawQuery = query.Encode()
	var body []byte
	timeout := listTimeout
	if payload != nil {
		var err error
		if body, err = json.Marshal(payload); err != nil {
			return nil, 0, err
		}
		timeout = changeTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, method, u.String(), bytes.NewReader(body))
	if err != nil {
		return nil, 0, err
	}
	if payload != nil {
		req.Header.Set("Content-Type", "application/json")
	}
	if c.authorization != "" {
		req.Header.Set("Authorization", c.authorization)
	} else if c.options.User != "" || c.options.Password != "" {
		req.SetBasicAuth(c.options.User, c.options.Password)
	}

	resp, err := c.http.Do(req)
	if err != nil {
		return nil, 0, err
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(io.LimitReader(resp.Body, maxAnswer+1))
	switch {
	case resp.StatusCode == http.StatusUnauthorized:
		err = &refusal{resp.StatusCode, resp.Status + ": check the user and password"}
	case resp.StatusCode/100 == 3:
		err = fmt.Errorf("%s to %q: use that address as the gateway's", resp.Status, resp.Header.Get("Location"))
	case resp.StatusCode/100 != 2:
		err = refuse(resp.StatusCode, "%s: %.300q", resp.Status, bytes.TrimSpace(answer))
	case len(answer) > maxAnswer:
		err = fmt.Errorf("the answer is over %d MiB", maxAnswer>>20)
	}
	if err != nil {
		return nil, 0, fmt.Errorf("%s %s: %w", method, u, err)
	}
	return answer, resp.StatusCode, nil
}

// within returns the query that selects a namespace, which may be empty.
func within(namespace string) url.Values {
	if namespace == "" {
		return url.Values{}
	}
	return url.Values{"namespace": {namespace}}
}

// A refusal is an error that has an HTTP status, and names no address.
type refusal struct {
	status  int
	message string
}

func refuse(status int, format string, args ...any) error {
	return &refusal{status, fmt.Sprintf(format, args...)}
}

func (r *refusal) Error() string { return r.message }
