// Package rpc speaks to callers of gRPC, gRPC-Web and Connect in their own terms.
package rpc

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/fnmesh/fnmesh/internal/wire/chain"
	"github.com/fnmesh/fnmesh/routing/internal/header"
)

// A Protocol is that of a request. The zero Protocol is none of these.
type Protocol uint8

const (
	grpc Protocol = iota + 1 // or gRPC-Web
	connectStream
	connectUnary
)

// Of returns a request's.
func Of(r *http.Request) Protocol {
	switch kind := chain.Get(r.Header, "Content-Type"); {
	case strings.HasPrefix(kind, "application/grpc"):
		return grpc
	case strings.HasPrefix(kind, "application/connect+"):
		return connectStream
	case r.Header["Connect-Protocol-Version"] != nil, r.Method == http.MethodGet && r.URL.RawQuery != "" && strings.Contains("&"+r.URL.RawQuery+"&", "&connect=v1&"):
		return connectUnary
	}
	return 0
}

// Streams reports whether its calls may send for as long as they like.
func (p Protocol) Streams() bool { return p == grpc || p == connectStream }

func names() []string {
	return []string{
		"ok", "canceled", "unknown", "invalid_argument", "deadline_exceeded", "not_found", "already_exists", "permission_denied", "resource_exhausted",
		"failed_precondition", "aborted", "out_of_range", "unimplemented", "internal", "unavailable", "data_loss", "unauthenticated",
	}
}

// IsStatus reports whether a number is the status of a failure in gRPC.
func IsStatus(n int) bool { return 0 < n && n < len(names()) }

// Name returns that of a status.
func Name(status int) string { return names()[status] }

// Status returns the failure of this name, however it is spelt.
func Status(name string) (status int, ok bool) {
	status = slices.Index(names(), strings.NewReplacer("-", "_", "cancelled", "canceled").Replace(strings.ToLower(name)))
	return status, status > 0
}

func nameFor(httpStatus int) string {
	switch httpStatus {
	case http.StatusBadRequest:
		return "invalid_argument"
	case http.StatusUnauthorized:
		return "unauthenticated"
	case http.StatusForbidden:
		return "permission_denied"
	case http.StatusNotFound, http.StatusNotImplemented: // not_found would be taken for the function's word
		return "unimplemented"
	case http.StatusRequestTimeout, http.StatusGatewayTimeout:
		return "deadline_exceeded"
	case http.StatusGone, http.StatusLoopDetected:
		return "failed_precondition"
	case http.StatusRequestEntityTooLarge, http.StatusTooManyRequests:
		return "resource_exhausted"
	case http.StatusBadGateway, http.StatusServiceUnavailable:
		return "unavailable"
	}
	return "internal"
}

// Restate turns a failure that is not the function's own answer into one that r's client can read.
func (p Protocol) Restate(resp *http.Response, r *http.Request, message string) {
	name, h := nameFor(resp.StatusCode), resp.Header
	failure, _ := json.Marshal(map[string]string{"code": name, "message": message})
	var body []byte
	switch p {
	case grpc: // as an answer of trailers only
		setStatus(h, "", name, message)
	case connectStream:
		const endOfStream = 2
		end := slices.Concat([]byte(`{"error":`), failure, []byte("}"))
		body = append(binary.BigEndian.AppendUint32([]byte{endOfStream}, uint32(len(end))), end...)
	default:
		body = failure
	}
	h.Set("Content-Type", "application/json")
	if p.Streams() {
		resp.StatusCode, resp.Status = http.StatusOK, "200 OK"
		h.Set("Content-Type", header.MediaType(r.Header))
	}
	h.Del("Content-Length")
	resp.Body.Close()
	resp.Body, resp.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
}

// End sets the trailers that end the answer to r with a failure, and reports whether r is of gRPC
// itself, which has any.
func End(h http.Header, r *http.Request, httpStatus int, message string) bool {
	kind, _, _ := strings.Cut(header.MediaType(r.Header), "+")
	if kind == "application/grpc" {
		setStatus(h, http.TrailerPrefix, nameFor(httpStatus), message)
	}
	return kind == "application/grpc"
}

func setStatus(h http.Header, prefix, name, message string) {
	status, _ := Status(name)
	h[prefix+"Grpc-Status"] = []string{strconv.Itoa(status)}
	h[prefix+"Grpc-Message"] = []string{strings.ReplaceAll(url.PathEscape(message), "%20", " ")}
}

const grpcTimeout, connectTimeout = "Grpc-Timeout", "Connect-Timeout-Ms"

// TimeLeft reads the caller's bound on its whole call.
func (p Protocol) TimeLeft(h http.Header) (_ time.Duration, ok bool) {
	var text string
	switch p {
	case grpc:
		text = chain.Get(h, grpcTimeout)
	case connectStream, connectUnary:
		text = chain.Get(h, connectTimeout) + "m"
	}
	if len(text) < 2 {
		return 0, false
	}
	unit := map[byte]string{'H': "h", 'M': "m", 'S': "s", 'm': "ms", 'u': "us", 'n': "ns"}[text[len(text)-1]]
	left, err := time.ParseDuration(text[:len(text)-1] + unit)
	return left, err == nil && left >= 0 && unit != ""
}

// SetTimeLeft writes it. It rounds up, so that the router is the first to know that time is up.
func (p Protocol) SetTimeLeft(h http.Header, left time.Duration) {
	count := func(unit time.Duration) string { return strconv.FormatInt(int64(max(left, 0)/unit)+1, 10) }
	switch { // gRPC allows 8 digits, and Connect 10
	case left > 100*24*time.Hour: // as good as it was
	case p != grpc:
		h[connectTimeout] = []string{count(time.Millisecond)}
	case left < 99*time.Second:
		h[grpcTimeout] = []string{count(time.Microsecond) + "u"}
	case left < 24*time.Hour:
		h[grpcTimeout] = []string{count(time.Millisecond) + "m"}
	default:
		h[grpcTimeout] = []string{count(time.Second) + "S"}
	}
}
