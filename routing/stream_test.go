package routing_test

import (
	"bufio"
	"flag"
	"fmt"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fnmesh/fnmesh/internal/testkit/need"
	"github.com/fnmesh/fnmesh/retry"
	"github.com/fnmesh/fnmesh/routing"
)

var streamMiB = flag.Int64("stream-mib", 64, "the size of the streams in TestLargeStreamsTakeConstantMemory")

// A rawConn is a client that writes its own HTTP.
type rawConn struct {
	*net.TCPConn
	in *bufio.Reader
}

func dialRaw(t *testing.T, e entrance) rawConn {
	t.Helper()
	conn, err := net.Dial("tcp", strings.TrimPrefix(e.url, "http://"))
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	return rawConn{conn.(*net.TCPConn), bufio.NewReader(conn)}
}

func (c rawConn) response(t *testing.T, status int) *http.Response {
	t.Helper()
	resp, err := http.ReadResponse(c.in, nil)
	if err != nil || resp.StatusCode != status {
		t.Fatalf("got %+v and error %v, want status %d", resp, err, status)
	}
	return resp
}

// wantNext reads the next piece of a stream.
func wantNext(t *testing.T, stream io.Reader, want string) {
	t.Helper()
	got := make([]byte, len(want))
	n, err := io.ReadFull(stream, got)
	require.Equal(t, want, string(got[:n]), "the read ended with the error %v", err)
}

// shortTimeouts is a rule whose timeouts a stream must outlive. They are long
// enough for a busy machine to send headers.
var shortTimeouts = routing.Rule{Timeout: time.Second, Retry: &retry.Policy{PerTryTimeout: 900 * time.Millisecond}}

// outliveTimeouts returns when a call that started after all others has timed
// out. The replica must hang on /hang.
func outliveTimeouts(t *testing.T, g *gateway) {
	t.Helper()
	g.public.get(imdbURL+"/hang").want(t, 504)
	g.public.get(imdbURL+"/hang", "X-Timeout", "150ms").want(t, 504)
}

func TestStreamsFlowAtOnceAndOutliveTimeouts(t *testing.T) {
	eachTransport(t, func(t *testing.T, via routing.Option) {
		t.Parallel()
		events := make(chan string)
		g := start(t, imdbAt(shortTimeouts, serve(t, func(w http.ResponseWriter, r *http.Request) {
			switch r.URL.Path {
			case "/hang":
				hanging(w, r)
			case "/socket":
				shouting(w, r)
			default:
				w.Header().Set("Content-Type", "text/event-stream")
				w.(http.Flusher).Flush()
				for event := range events {
					io.WriteString(w, event)
					w.(http.Flusher).Flush()
				}
			}
		})), via)
		defer close(events)

		stream := dialRaw(t, g.public)
		io.WriteString(stream, "GET "+imdbURL+"/events HTTP/1.1\r\nHost: x\r\n\r\n")
		body := stream.response(t, 200).Body // before any event
		socket := upgrade(t, g.public, "websocket")
		for i := range 2 {
			events <- "data: Laura\n\n"
			wantNext(t, body, "data: Laura\n\n")
			io.WriteString(socket, "laura\n")
			wantNext(t, socket.in, "LAURA\n")
			if i == 0 {
				outliveTimeouts(t, g)
			}
		}
	})
}

func TestUploadAndResponseFlowTogether(t *testing.T) {
	eachTransport(t, func(t *testing.T, via routing.Option) {
		g := start(t, imdbAt(routing.Rule{Retry: &retry.Policy{Retries: 1}}, serve(t, func(w http.ResponseWriter, r *http.Request) {
			_ = http.NewResponseController(w).EnableFullDuplex()
			for lines := bufio.NewScanner(r.Body); lines.Scan(); w.(http.Flusher).Flush() {
				io.WriteString(w, strings.ToUpper(lines.Text()))
			}
		})), via)
		conn := dialRaw(t, g.public)
		io.WriteString(conn, "POST "+imdbURL+" HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\n\r\n4\r\none\n\r\n")
		body := conn.response(t, 200).Body
		wantNext(t, body, "ONE")
		io.WriteString(conn, "4\r\ntwo\n\r\n")
		wantNext(t, body, "TWO")
		io.WriteString(conn, "0\r\n\r\n")
		if rest, err := io.ReadAll(body); len(rest) > 0 || err != nil {
			t.Errorf("the stream ended with %q and error %v", rest, err)
		}
	})
}

func TestBrokenResponseReachesTheClientBroken(t *testing.T) {
	eachTransport(t, func(t *testing.T, via routing.Option) {
		endpoint, reached := counted(t, func(w http.ResponseWriter, r *http.Request) {
			io.WriteString(w, "a part")
			w.(http.Flusher).Flush()
			crashing(w, r)
		})
		g := start(t, imdbAt(routing.Rule{Retry: &retry.Policy{Retries: 3}}, endpoint), via)
		if a := g.public.get(imdbURL); a.err == nil || a.body != "a part" || reached.Load() != 1 {
			t.Errorf("got %+v after %d tries", a, reached.Load())
		}
	})
}

func TestClientLeavingEndsAStream(t *testing.T) {
	eachTransport(t, func(t *testing.T, via routing.Option) {
		ended := make(chan struct{})
		g := start(t, imdbAt(routing.Rule{}, serve(t, func(w http.ResponseWriter, r *http.Request) {
			w.(http.Flusher).Flush()
			hanging(w, r)
			close(ended)
		})), via)
		conn := dialRaw(t, g.public)
		io.WriteString(conn, "GET "+imdbURL+" HTTP/1.1\r\nHost: x\r\n\r\n")
		conn.response(t, 200)
		conn.Close()
		<-ended
	})
}

func TestLargeStreamsTakeConstantMemory(t *testing.T) {
	size := *streamMiB << 20
	noise := func() io.Reader { return io.LimitReader(rand.NewChaCha8([32]byte{}), size) }
	sum := func(r io.Reader) string {
		hash := crc32.NewIEEE()
		n, err := io.Copy(hash, r)
		return fmt.Sprint(n, hash.Sum32(), err)
	}
	want := sum(noise())

	eachTransport(t, func(t *testing.T, via routing.Option) {
		g := start(t, imdbAt(routing.Rule{Retry: &retry.Policy{Retries: 3}}, serve(t, func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodPut {
				io.WriteString(w, sum(r.Body))
			} else {
				_, _ = io.Copy(w, noise())
			}
		})), via)
		measure := func(direction string, transfer func() string) {
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			got := transfer()
			runtime.ReadMemStats(&after)
			allocated := float64(after.TotalAlloc-before.TotalAlloc) / (1 << 20)
			t.Logf("%s of %d MiB: %.1f MiB allocated by client, router and function together", direction, *streamMiB, allocated)
			if got != want || allocated > 12 {
				t.Errorf("%s: length, checksum and error are %s, want %s and at most 12 MiB allocated", direction, got, want)
			}
		}
		measure("upload", func() string {
			req, _ := http.NewRequest(http.MethodPut, g.public.url+imdbURL, noise())
			return g.public.do(req).want(t, 200).body
		})
		measure("download", func() string {
			resp, err := (&http.Client{Transport: g.public.transport}).Get(g.public.url + imdbURL)
			if err != nil {
				t.Fatal(err)
			}
			defer resp.Body.Close()
			return sum(resp.Body)
		})
	})
}

// shouting switches to the protocol asked for. It then answers each line in
// capitals, and the end of its input with "bye".
func shouting(w http.ResponseWriter, r *http.Request) {
	conn, buffer, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer conn.Close()
	fmt.Fprintf(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: %s\r\nSec-WebSocket-Accept: %s\r\n\r\nhello\n",
		r.Header.Get("Upgrade"), r.Header.Get("Sec-WebSocket-Key"))
	for lines := bufio.NewScanner(buffer); lines.Scan(); {
		fmt.Fprintln(conn, strings.ToUpper(lines.Text()))
	}
	io.WriteString(conn, "bye\n")
}

// upgrade opens a tunnel to shouting. Each end's first line follows its headers
// in one write, so that it is in the router's buffers at the switch.
func upgrade(t *testing.T, e entrance, protocol string) rawConn {
	t.Helper()
	conn := dialRaw(t, e)
	fmt.Fprintf(conn, "GET %s/socket HTTP/1.1\r\nHost: x\r\nConnection: keep-alive, Upgrade\r\nUpgrade: %s\r\nSec-WebSocket-Key: k\r\n\r\nfirst\n", imdbURL, protocol)
	wantHeader(t, conn.response(t, 101).Header, "Connection", "Upgrade", "Upgrade", protocol,
		"Sec-WebSocket-Accept", "k", "Fnmesh-Revision", "v1", "Content-Length", "")
	wantNext(t, conn.in, "hello\nFIRST\n")
	return conn
}

func TestWebSocketPassesAHalfClose(t *testing.T) {
	eachTransport(t, func(t *testing.T, via routing.Option) {
		conn := upgrade(t, start(t, imdbAt(routing.Rule{Timeout: time.Minute}, serve(t, shouting)), via).public, "websocket")
		_ = conn.CloseWrite()
		if rest, err := io.ReadAll(conn.in); string(rest) != "bye\n" || err != nil {
			t.Errorf("the tunnel ended with %q and error %v", rest, err)
		}
	})
}

func TestUpgradesToHTTPAreStripped(t *testing.T) {
	eachTransport(t, func(t *testing.T, via routing.Option) {
		g := start(t, imdbAt(routing.Rule{}, serve(t, echo)), via)
		for _, protocol := range []string{"h2c", "websocket, H2C", "HTTP/2.0", "TLS/1.2"} {
			got := g.public.get(imdbURL, "Connection", "Upgrade, HTTP2-Settings", "Upgrade", protocol, "HTTP2-Settings", "AAMAAABk").sight(t)
			wantHeader(t, got.Header, "Connection", "", "Upgrade", "", "HTTP2-Settings", "")
		}
	})
}

func TestSwitchThatCannotBeHonouredIsA502(t *testing.T) {
	eachTransport(t, func(t *testing.T, via routing.Option) {
		g := start(t, imdbAt(routing.Rule{}, serve(t, func(w http.ResponseWriter, r *http.Request) {
			r.Header.Set("Upgrade", "websocket")
			shouting(w, r)
		})), via)
		g.public.get(imdbURL).want(t, 502, "Fnmesh-Error", "broken")
		g.public.get(imdbURL, "Connection", "Upgrade", "Upgrade", "irc").want(t, 502, "Fnmesh-Error", "broken")

		withoutHijack := entrance{serve(t, func(w http.ResponseWriter, r *http.Request) {
			g.ServeHTTP(struct{ http.ResponseWriter }{w}, r)
		}), g.public.transport}
		a := withoutHijack.get(imdbURL, "Connection", "Upgrade", "Upgrade", "websocket").
			want(t, 502, "Fnmesh-Error", "broken", "Content-Type", "application/problem+json")
		if !strings.Contains(a.body, "cannot switch protocols") {
			t.Errorf("body = %s", a.body)
		}
	})
}

func TestAWithdrawalClosesRealConnections(t *testing.T) {
	need.Time(t)
	t.Parallel()
	cfg := imdbAt(routing.Rule{}, serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header["Upgrade"] != nil {
			shouting(w, r)
			return
		}
		w.Header().Set("Content-Type", "text/event-stream")
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	}))
	g := start(t, cfg)
	socket := upgrade(t, g.public, "websocket")
	require.NoError(t, socket.SetDeadline(time.Now().Add(time.Minute)))
	events, err := (&http.Client{Transport: g.public.transport, Timeout: time.Minute}).Get(g.public.url + imdbURL)
	require.NoError(t, err)
	defer events.Body.Close()

	cfg.Functions["imdb"].Revisions[0].Withdrawn = true
	require.NoError(t, g.Update(cfg))
	_, err = io.ReadAll(socket.in)
	assert.NotErrorIs(t, err, os.ErrDeadlineExceeded)
	_, err = io.ReadAll(events.Body)
	assert.ErrorIs(t, err, io.ErrUnexpectedEOF, "so that the client knows to connect again")
}
