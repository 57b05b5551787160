package admin

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/fnmesh/fnmesh/internal/wire/chain"
)

// maxAnswer is far above the status of the largest table.
const maxAnswer = 256 << 20

// send sends in, unless it is nil, to the route with these segments below /api/,
// and decodes the answer.
func send[Out any](ctx context.Context, c *Client, method string, in any, route ...string) (out Out, err error) {
	ctx, cancel := limit(ctx, in, timeout+10*time.Second)
	defer cancel()
	base, err := url.Parse(c.URL)
	if err != nil || base.Host == "" {
		return out, errors.New("the admin API's URL must be like http://HOST:PORT/PREFIX")
	}
	req, err := c.request(ctx, method, in, base.JoinPath("api").String(), route)
	if err != nil {
		return out, err
	}
	// A redirect would turn a change into a GET, which could pass for success.
	client := http.Client{Transport: c.Transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	resp, err := client.Do(req)
	if err != nil {
		return out, fmt.Errorf("no answer from the admin API at %s: %w", base.Redacted(), errors.Unwrap(err))
	}
	defer resp.Body.Close()
	switch {
	case resp.Header.Get(chain.Error) != "":
		return out, fmt.Errorf("%s is an entrance for calls, not the gateway's -admin address", base.Redacted())
	case resp.StatusCode != http.StatusOK:
		return out, failure(req, resp)
	}
	if err := json.NewDecoder(io.LimitReader(resp.Body, maxAnswer)).Decode(&out); err != nil {
		return out, fmt.Errorf("%s does not answer as an admin API does: %w", base.Redacted(), err)
	}
	return out, nil
}

func (c *Client) request(ctx context.Context, method string, in any, target string, route []string) (*http.Request, error) {
	var body bytes.Buffer
	if in != nil {
		if err := json.NewEncoder(&body).Encode(in); err != nil {
			return nil, err
		}
	}
	for _, segment := range route {
		if segment == "" || segment == "." || segment == ".." { // a path would lose it
			return nil, badRequest(fmt.Sprintf("%q names no function, alias or revision", segment))
		}
		target += "/" + url.PathEscape(segment)
	}
	req, err := http.NewRequestWithContext(ctx, method, target, &body)
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	if c.Token != "" {
		req.Header.Set("Authorization", "Bearer "+c.Token)
	}
	if c.By != "" {
		req.Header.Set(authorHeader, url.PathEscape(c.By))
	}
	return req, nil
}

// failure returns the error that a response holds.
func failure(req *http.Request, resp *http.Response) error {
	var p struct{ Detail string }
	if err := json.NewDecoder(io.LimitReader(resp.Body, maxBody)).Decode(&p); err == nil && p.Detail != "" {
		return statusError{resp.StatusCode, p.Detail}
	}
	text := fmt.Sprintf("%s answered %s", req.URL.Redacted(), resp.Status)
	if resp.StatusCode == http.StatusUnauthorized { // from the embedder's middleware
		return statusError{resp.StatusCode, text}
	}
	return errors.New(text) // a proxy's 404 says nothing about a function
}
