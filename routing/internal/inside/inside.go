// Package inside finds the failures that GraphQL, JSON-RPC, gRPC-Web and Connect report
// in the body of an answer with status 200. It reads along with the caller, and keeps
// next to nothing.
package inside

import (
	"bytes"
	"compress/gzip"
	"io"
	"net/http"
	"strconv"
	"strings"

	"github.com/fnmesh/fnmesh/internal/wire/chain"
	"github.com/fnmesh/fnmesh/routing/internal/header"
)

const (
	// maxKept bounds compressed JSON, since errors are short. maxLast bounds the last frame of a
	// stream, and whatever is unzipped.
	maxKept, maxLast = 4 << 10, 64 << 10
	// maxRead bounds the JSON that is read.
	maxRead = 1 << 20
)

// StatusPartial is what GraphQL may give in place of a 200 to an answer with both data and errors.
const StatusPartial = 294

// The gRPC statuses that stand for a body which makes no sense.
const unknown, internal = 2, 13

// A Finding is the zero Finding unless the body told of a failure.
type Finding struct {
	// Protocol is "GraphQL" or "JSON-RPC". Otherwise there is a GRPCStatus.
	Protocol   string
	GRPCStatus int
}

// A Reader follows one body.
type Reader struct {
	frames *frames
	json   envelope
	zipped bool
	kept   []byte
}

// For returns the Reader for an answer with this header, or nil. Since that is costly,
// JSON is unzipped only if it answers a POST.
func For(h http.Header, isJSON, toPost bool) *Reader {
	kind, coding := header.MediaType(h), chain.Get(h, "Content-Encoding")
	switch {
	case isJSON && (coding == "" || coding == "gzip" && toPost):
		return &Reader{zipped: coding != ""}
	case coding != "":
	case strings.HasPrefix(kind, "application/grpc-web") && h["Grpc-Status"] == nil:
		return &Reader{frames: &frames{last: grpcWebTrailers, text: strings.HasPrefix(kind, "application/grpc-web-text")}}
	case strings.HasPrefix(kind, "application/connect+"):
		return &Reader{frames: &frames{last: connectEnd}}
	}
	return nil
}

// Add takes the next part of the body.
func (r *Reader) Add(p []byte) {
	switch {
	case r.json.done:
	case r.frames != nil:
		r.frames.add(p)
	case !r.zipped:
		r.json.add(p)
	case len(r.kept)+len(p) > maxKept:
		r.kept, r.json.done = nil, true
	default:
		r.kept = append(r.kept, p...)
	}
}

// Finding returns what the body has told, given whether all of it has come.
func (r *Reader) Finding(whole bool) Finding {
	switch {
	case r.frames != nil:
		return Finding{GRPCStatus: r.frames.status(whole)}
	case r.kept != nil:
		r.json.add(unzip(r.kept))
	}
	return Finding{Protocol: r.json.failed()}
}

// unzip returns as much of the start of the content as it can.
func unzip(data []byte) []byte {
	z, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return nil
	}
	content, _ := io.ReadAll(io.LimitReader(z, maxLast))
	return content
}

// GRPCStatus returns the one in a header or trailer, or 0.
func GRPCStatus(h http.Header) int {
	text := chain.Get(h, "Grpc-Status")
	if text == "" {
		return 0
	}
	status, err := strconv.ParseUint(text, 10, 8)
	if err != nil {
		return unknown
	}
	return int(status)
}
