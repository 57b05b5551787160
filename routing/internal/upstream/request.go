package upstream

import (
	"cmp"
	"errors"
	"io"
	"net/http"
	"net/http/httptrace"
	"slices"
	"strconv"
)

// maxDirectBody is small enough to fit a socket's buffer, so that writing a
// request cannot block on a replica that answers without reading it.
const maxDirectBody = 16 << 10

// A message is a request as it goes on the wire.
type message struct{ bytes []byte }

// begin writes the head of r, if r is plain: nothing about it needs a second
// goroutine or a feature of http.Transport, and nothing in it needs escaping or
// refusing. It writes what [http.Request.Write] would, without the cost of sorting
// and cleaning headers. That is worth keeping only while it saves 3% of a gateway
// hop: give internal/bench a build that calls Request.Write, with -also.
func (m *message) begin(r *http.Request) (plain bool) {
	sized := r.ContentLength > 0
	switch r.Method {
	case http.MethodPost, http.MethodPut, http.MethodPatch:
		sized = true
	case http.MethodGet, http.MethodHead, http.MethodDelete, http.MethodOptions:
	default:
		return false
	}
	host := cmp.Or(r.Host, r.URL.Host)
	inMemory := r.Body == nil && r.ContentLength == 0 ||
		r.Body != nil && r.GetBody != nil && 0 < r.ContentLength && r.ContentLength <= maxDirectBody
	if !inMemory || r.Close || r.Trailer != nil || r.TransferEncoding != nil || r.URL.Scheme != "http" || r.URL.Host == "" ||
		!consistsOf(host, isHostByte) || !consistsOf(r.URL.Opaque, isVisible) || !consistsOf(r.URL.RawQuery, isVisible) ||
		tracesSending(httptrace.ContextClientTrace(r.Context())) {
		return false
	}

	m.bytes = append(append(m.bytes[:0], r.Method...), ' ')
	m.bytes = append(append(m.bytes, r.URL.RequestURI()...), " HTTP/1.1\r\n"...)
	m.addField("Host", host)
	if sized {
		m.addField("Content-Length", strconv.FormatInt(r.ContentLength, 10))
	}
	return m.addHeader(r.Header)
}

func (m *message) addHeader(h http.Header) (plain bool) {
	for name, values := range h {
		switch name {
		case "", "Upgrade", "Expect", "Connection", "Host", "Transfer-Encoding", "Trailer":
			return false
		case "User-Agent":
			if len(values) > 1 {
				return false
			}
		}
		if !consistsOf(name, isNameByte) {
			return false
		}
		for _, value := range values {
			if !consistsOf(value, isValueByte) {
				return false
			}
			if name != "Content-Length" && (name != "User-Agent" || value != "") {
				m.addField(name, value)
			}
		}
	}
	m.bytes = append(m.bytes, "\r\n"...)
	return true
}

func (m *message) addField(name, value string) {
	b := append(append(m.bytes, name...), ": "...)
	m.bytes = append(append(b, value...), "\r\n"...)
}

// finish adds the body of r, and closes it.
func (m *message) finish(r *http.Request) error {
	if r.Body == nil {
		return nil
	}
	defer r.Body.Close()
	head, end := len(m.bytes), len(m.bytes)+int(r.ContentLength)
	m.bytes = slices.Grow(m.bytes, end+1-head)[:end]
	// To ask for one byte more shows a body that is too long.
	switch n, err := io.ReadFull(r.Body, m.bytes[head:end+1]); {
	case err != nil && err != io.EOF && err != io.ErrUnexpectedEOF:
		return err
	case head+n != end:
		return errors.New("the length of the request body is not its ContentLength")
	}
	return nil
}

func tracesSending(t *httptrace.ClientTrace) bool {
	return t != nil && (t.GetConn != nil || t.GotConn != nil || t.WroteHeaderField != nil || t.WroteHeaders != nil ||
		t.WroteRequest != nil || t.GotFirstResponseByte != nil)
}

func consistsOf(s string, allowed func(byte) bool) bool {
	for i := range len(s) {
		if !allowed(s[i]) {
			return false
		}
	}
	return true
}

func isVisible(b byte) bool   { return ' ' < b && b <= '~' }
func isValueByte(b byte) bool { return ' ' <= b && b <= '~' }
func isHostByte(b byte) bool  { return isNameByte(b) || b == '.' || b == ':' || b == '[' || b == ']' }

func isNameByte(b byte) bool {
	return 'a' <= b && b <= 'z' || 'A' <= b && b <= 'Z' || '0' <= b && b <= '9' || b == '-' || b == '_'
}
