package inside_test

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/binary"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/fnmesh/fnmesh/routing/internal/inside"
)

func find(kind, coding, body string, piece int) inside.Finding {
	r := inside.For(http.Header{"Content-Type": {kind}, "Content-Encoding": {coding}}, kind == "application/json", true)
	for part := range slices.Chunk([]byte(body), piece) {
		r.Add(part)
	}
	return r.Finding(true)
}

func zipped(text string) string {
	var b bytes.Buffer
	z := gzip.NewWriter(&b)
	_, _ = z.Write([]byte(text))
	z.Close()
	return b.String()
}

func TestErrorsInJSON(t *testing.T) {
	for body, want := range map[string]string{
		`{"errors":[{"message":"no"}]}`: "GraphQL",
		"\ufeff{ \"data\": {\"a\": \"\\\\\\\"}\"},\n \"errors\": [\n {} ], \"extensions\": {}}": "GraphQL",
		`[{"data":{}},{"data":null,"errors":[{}]}]`:                                             "GraphQL",
		`{"error":{"code":-32603},"id":1,"jsonrpc":"2.0"}`:                                      "JSON-RPC",
		`[{"jsonrpc":"2.0","result":1,"id":1},{"jsonrpc":"2.0","error":{},"id":2}]`:             "JSON-RPC",
		`[{"errors":[{"message":"no"}]},{"errors":[{"message":"PersistedQueryNotFound"}]}]`:     "GraphQL",
		`{"errors":[{"message":"no"}],"data":{"name":"PersistedQueryNotFound"}}`:                "GraphQL",

		`{"errors":[{"message":"PersistedQueryNotFound","extensions":{"code":"PERSISTED_QUERY_NOT_FOUND"}}]}`: "",

		`{"data":{"errors":[{}]}}`:                  "",
		`{"data":"\"errors\":[{}]"}`:                "",
		`{"data":{},"errors":[]}`:                   "",
		`{"data":{},"errors":null}`:                 "",
		`{"errors":[{"line":3}],"file":"a.go"}`:     "",
		`{"jsonrpc":"2.0","result":1,"error":null}`: "",
		`{"id":7,"error":{"of":"a past job"}}`:      "",
		`[[{"errors":[{}]}]]`:                       "",
	} {
		for _, piece := range []int{1, 7, 1000} {
			assert.Equal(t, want, find("application/json", "", body, piece).Protocol, body)
			assert.Equal(t, want, find("application/json", "gzip", zipped(body), piece).Protocol, body)
		}
	}
}

func frame(flags byte, payload string) string {
	return string(binary.BigEndian.AppendUint32([]byte{flags}, uint32(len(payload)))) + payload
}

func TestTheStatusAtTheEndOfAStream(t *testing.T) {
	const web, connect = "application/grpc-web+proto", "application/connect+json"
	decoy, text := frame(0, frame(0x80, "grpc-status: 5\r\n")), func(s string) string { return base64.StdEncoding.EncodeToString([]byte(s)) }
	for _, c := range []struct {
		kind, body string
		want       int
	}{
		{web, decoy + frame(0x80, "grpc-status: 0\r\n"), 0},
		{web, decoy + frame(0, "") + frame(0x80, "grpc-message: no\r\ngrpc-status:13\r\n"), 13},
		{web, frame(0x81, zipped("Grpc-Status: 5\r\n")), 5},
		{web, decoy, 13},
		{web, frame(0x80, "grpc-message: "+strings.Repeat("x", 12_000)+"\r\ngrpc-status: 13\r\n"), 13},
		{web, frame(0x80, "grpc-message: "+strings.Repeat("x", 90_000)+"\r\ngrpc-status: 13\r\n"), 2},
		{"application/grpc-web-text", text(frame(0, "ab")) + text(frame(0x80, "grpc-status: 14\r\n")), 14},
		{connect, frame(0, `{"error":{}}`) + frame(2, `{"metadata":{"error":["x"]}}`), 0},
		{connect, frame(2, `{"error":{"code":"not_found"}}`), 5},
		{connect, frame(3, zipped(`{"error":{"code":"unauthenticated"}}`)), 16},
		{connect, frame(2, `{"error":{"message":"`+strings.Repeat("x", 90_000)+`"}}`), 2},
		{connect, frame(0, "{}"), 13},
	} {
		for _, piece := range []int{1, 7, 1000} {
			assert.Equal(t, c.want, find(c.kind, "", c.body, piece).GRPCStatus, "%.80q", c.body)
		}
	}
}

func FuzzThePiecesOfABodyDoNotMatter(f *testing.F) {
	f.Add(`{"data":"\\","errors":[{}]}`)
	f.Add(frame(0, "a") + frame(0x82, "grpc-status: 1\r\n"))
	f.Fuzz(func(t *testing.T, body string) {
		for _, kind := range []string{"application/json", "application/grpc-web", "application/grpc-web-text", "application/connect+proto"} {
			assert.Equal(t, find(kind, "", body, 1<<20), find(kind, "", body, 3), kind)
		}
	})
}
