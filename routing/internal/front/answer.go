package front

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/fnmesh/fnmesh/internal/wire/chain"
	"github.com/fnmesh/fnmesh/routing/internal/header"
)

// The failures that OpenFaaS reports with an answer of its own. Those before the
// function could run are failures to connect, one hop further in.
var (
	errNoEndpoints = &net.OpError{Op: "dial", Err: errors.New("OpenFaaS has no replica of the deployment")}
	errNotDeployed = &net.OpError{Op: "dial", Err: errors.New("OpenFaaS cannot find the deployment")}
	errLostReplica = errors.New("OpenFaaS lost its connection to the replica")

	// ErrRenamed says that the next try will use the revision's other name.
	ErrRenamed = fmt.Errorf("%w", errNotDeployed)
)

// Read tells a platform's own answers from the function's. It returns the failure that
// resp stands for, if any, and may change resp.
func (t *Try) Read(resp *http.Response) error {
	if resp.ContentLength == 0 && t.isLostStream(resp) {
		return errLostReplica
	}
	if resp.StatusCode < http.StatusMultipleChoices {
		if !t.Deadline.IsZero() {
			t.watchStream(resp)
		}
		return nil
	}
	marked := resp.Header["X-Openfaas-Internal"] != nil
	switch status := resp.StatusCode; {
	case status == http.StatusServiceUnavailable && marked && t.saysOfDeployment(resp, "No endpoints available for: "):
		return errNoEndpoints
	case status == http.StatusInternalServerError && (marked || t.Front.OnOpenFaaS() && says(resp, "Can't reach service for")):
		return errLostReplica
	case status == http.StatusTooManyRequests && marked:
		resp.Header.Set(chain.Error, chain.CodeUnavailable)
	case status == http.StatusGatewayTimeout && marked:
		resp.Header.Set(chain.Error, chain.CodeTimeout)
	case status == http.StatusNotFound && t.saysOfDeployment(resp, "error finding function "):
		if t.otherName() == t.Front.name {
			return errNotDeployed
		}
		t.Front.renamed.Store(!t.renamed)
		return ErrRenamed
	}
	return nil
}

// isLostStream knows the bare 200 that OpenFaaS and its watchdog give for a stream whose
// function they cannot reach.
func (t *Try) isLostStream(resp *http.Response) bool {
	if resp.StatusCode != http.StatusOK || resp.Header["Content-Type"] != nil || t.Queued || !t.behindWatchdog() {
		return false
	}
	// A caller who would sooner have something else may well be given an empty 200.
	accept := strings.ToLower(header.First(t.Header["Accept"]))
	return strings.HasPrefix(accept, "text/event-stream") || strings.HasPrefix(accept, "application/x-ndjson") || chain.Get(t.Header, "Upgrade") == "websocket"
}

// saysOfDeployment reports whether resp starts with text and the name of the try's
// deployment. Then it is no answer from further in, which the function ran and passed on.
func (t *Try) saysOfDeployment(resp *http.Response, text string) bool {
	name, _, _ := strings.Cut(t.name(), ".")
	return name != "" && says(resp, text+name+".")
}

// says reports whether resp has a short body that starts with text. The body can
// still be read.
func says(resp *http.Response, text string) bool {
	if resp.ContentLength < int64(len(text)) || resp.ContentLength > 1<<10 {
		return false
	}
	start := make([]byte, len(text))
	n, _ := io.ReadFull(resp.Body, start) // the next read fails too
	resp.Body = struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(start[:n]), resp.Body), resp.Body}
	return string(start[:n]) == text
}

// watchStream notices a watchdog that nothing had told of. Later calls spare it
// X-Timeout, and this one breaks off if that may have cut it short.
func (t *Try) watchStream(resp *http.Response) {
	if t.Header[chain.Timeout] == nil || resp.Header["X-Duration-Seconds"] == nil {
		return
	}
	t.Front.watchdog.Store(true)
	if resp.ContentLength < 0 && resp.StatusCode != http.StatusSwitchingProtocols {
		resp.Body = boundedBody{resp.Body, t.Deadline.Add(-DeadlineSlack)}
	}
}

// A boundedBody does not believe an end that comes after a given time.
type boundedBody struct {
	io.ReadCloser
	cut time.Time
}

func (b boundedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err == io.EOF && time.Now().After(b.cut) {
		err = io.ErrUnexpectedEOF
	}
	return n, err
}

var slashes = regexp.MustCompile(`(?:/|%2[fF]){2,}`)

// An Address is the URL that the caller used. Of its escaped path, Whole, Prefix named
// the function, which was sent Path.
type Address struct{ Whole, Prefix, Path, Query string }

// KeepAddress mends the redirect with which OpenFaaS, like most Go servers,
// removes a path's repeated slashes. It is to lead to the caller's own address,
// with the same method. Sending the clean path at once would evade its rules.
func (t *Try) KeepAddress(resp *http.Response, asked Address) {
	if resp.StatusCode != http.StatusMovedPermanently && resp.StatusCode != http.StatusTemporaryRedirect || !slashes.MatchString(asked.Whole) {
		return
	}
	clean := func(path string) string {
		path, _ = url.PathUnescape(slashes.ReplaceAllString(path, "/")) // a malformed one comes out empty
		return path
	}
	to, err := url.Parse(resp.Header.Get("Location"))
	if err != nil || to.Host != "" {
		return
	}
	base, ok := strings.CutSuffix(clean(to.EscapedPath()), clean(asked.Path))
	if !ok { // http.ServeMux escapes the path twice
		base, ok = strings.CutSuffix(clean(to.Path), clean(asked.Path))
	}
	if !ok || base != "" && !strings.HasSuffix(base, "/function/"+t.name()) {
		return
	}

	// To a browser, a path that starts with "/\" names a host.
	location := strings.ReplaceAll(slashes.ReplaceAllString(strings.TrimSuffix(chain.Get(t.Header, header.ForwardedPrefix), asked.Prefix)+asked.Whole, "/"), `\`, "%5C")
	if asked.Query != "" {
		location += "?" + asked.Query
	}
	resp.Body.Close()
	resp.StatusCode, resp.Status = http.StatusTemporaryRedirect, "307 Temporary Redirect"
	resp.Header, resp.Body, resp.ContentLength = http.Header{"Location": {location}}, http.NoBody, 0
}

// HideAddress makes a location that names the replica itself relative to the caller's address. The
// function was sent this escaped path.
func (t *Try) HideAddress(h http.Header, sent string) {
	for _, name := range [...]string{"Location", "Content-Location"} {
		text := chain.Get(h, name)
		if text == "" {
			continue
		}
		to, err := url.Parse(text)
		if err != nil || !strings.EqualFold(withoutUsualPort(to.Host), withoutUsualPort(t.Front.Host)) {
			continue
		}
		path, below := strings.CutPrefix(cmp.Or(to.EscapedPath(), "/"), t.Front.Path)
		if !below || path != "" && path[0] != '/' {
			continue
		}
		// An app that has been told of its prefix has put it there already.
		if prefix := chain.Get(t.Header, header.ForwardedPrefix); !strings.HasPrefix(path, prefix+"/") || strings.HasPrefix(sent, prefix+"/") {
			path = prefix + path
		}
		rest := url.URL{RawQuery: to.RawQuery, Fragment: to.Fragment, RawFragment: to.RawFragment}
		h.Set(name, "/"+strings.ReplaceAll(strings.TrimLeft(path, "/"), `\`, "%5C")+rest.String()) // or it could name a host
	}
}

func withoutUsualPort(host string) string {
	return strings.TrimSuffix(strings.TrimSuffix(host, ":80"), ":443")
}
