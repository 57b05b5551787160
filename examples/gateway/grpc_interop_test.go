package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/grpclog"
	"google.golang.org/grpc/interop"
	testpb "google.golang.org/grpc/interop/grpc_testing"
	grpcstatus "google.golang.org/grpc/status"

	"github.com/fnmesh/fnmesh/internal/testkit/need"
)

// The interop cases fail by a fatal log line, which would end every test.
type panickingLog struct{ grpclog.LoggerV2 }

func (panickingLog) Fatalln(args ...any) { panic(fmt.Sprint(args...)) }

func init() {
	grpclog.SetLoggerV2(panickingLog{grpclog.NewLoggerV2(io.Discard, io.Discard, os.Stderr)})
}

// serveGRPC starts a server, and returns its endpoint.
func serveGRPC(t *testing.T, server *grpc.Server) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return "h2c://" + listener.Addr().String()
}

// interopServer returns grpc-go's test server, which calls first before each unary call.
func interopServer(first func(context.Context) error) *grpc.Server {
	server := grpc.NewServer(grpc.UnaryInterceptor(func(ctx context.Context, req any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
		if err := first(ctx); err != nil {
			return nil, err
		}
		return next(ctx, req)
	}))
	testpb.RegisterTestServiceServer(server, interop.NewTestServer())
	return server
}

// serveRPC starts a gateway whose function, at the host rpc.test, has these settings and replicas.
func serveRPC(t *testing.T, settings string, endpoints ...string) *gateway {
	s := newShell(t)
	s.write("fnmesh.yml", fmt.Sprintf(`hosts: [{host: rpc.test, function: rpc}]
functions:
  rpc:
    revisions: [{tag: v1, endpoints: ["%s"]}]
    %s
`, strings.Join(endpoints, `", "`), settings))
	return s.serve("fnmesh.yml")
}

// dial returns a client with no retries of its own, and a context for its calls.
func (g *gateway) dial(host string) (context.Context, *grpc.ClientConn) {
	conn, err := grpc.NewClient("passthrough:///"+strings.TrimPrefix(g.public, "http://"),
		grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithAuthority(host), grpc.WithDisableRetry(), grpc.WithNoProxy())
	require.NoError(g.t, err)
	ctx, cancel := context.WithTimeout(g.t.Context(), patience)
	g.t.Cleanup(func() { cancel(); conn.Close() })
	return ctx, conn
}

func TestGRPCInteropCasesPassThrough(t *testing.T) {
	t.Parallel()
	server := interopServer(func(context.Context) error { return nil })
	ctx, conn := serveRPC(t, "", serveGRPC(t, server)).dial("rpc.test")
	client := testpb.NewTestServiceClient(conn)

	with := func(do func(context.Context, testpb.TestServiceClient, ...grpc.CallOption)) func() {
		return func() { do(ctx, client) }
	}
	for name, do := range map[string]func(){
		"empty_unary":                 with(interop.DoEmptyUnaryCall),
		"large_unary":                 with(interop.DoLargeUnaryCall),
		"client_streaming":            with(interop.DoClientStreaming),
		"server_streaming":            with(interop.DoServerStreaming),
		"ping_pong":                   with(interop.DoPingPong),
		"empty_stream":                with(interop.DoEmptyStream),
		"timeout_on_sleeping_server":  with(interop.DoTimeoutOnSleepingServer),
		"cancel_after_begin":          with(interop.DoCancelAfterBegin),
		"cancel_after_first_response": with(interop.DoCancelAfterFirstResponse),
		"status_code_and_message":     with(interop.DoStatusCodeAndMessage),
		"special_status_message":      with(interop.DoSpecialStatusMessage),
		"custom_metadata":             with(interop.DoCustomMetadata),
		"unimplemented_method":        func() { interop.DoUnimplementedMethod(ctx, conn) },
		"unimplemented_service":       func() { interop.DoUnimplementedService(ctx, testpb.NewUnimplementedServiceClient(conn)) },
	} {
		t.Run(name, func(t *testing.T) { assert.NotPanics(t, do) })
	}
}

func TestGRPCClientsGetTheRoutersErrorsWithTheirCause(t *testing.T) {
	t.Parallel()
	hanging := serveGRPC(t, interopServer(func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }))
	closing, err := net.Listen("tcp", "127.0.0.1:0") // held, so that nothing else can take its port
	require.NoError(t, err)
	defer closing.Close()
	go func() {
		for conn, err := closing.Accept(); err == nil; conn, err = closing.Accept() {
			conn.Close()
		}
	}()
	for _, c := range []struct {
		name, host, settings, endpoint string
		code                           codes.Code
		cause                          string
	}{
		{"unknown host", "other.test", "", hanging, codes.Unimplemented, "no function is at this address"},
		{"no default", "rpc.test", "default: none", hanging, codes.Unimplemented, "no rule of rpc matches"},
		{"broken replica", "rpc.test", "", "h2c://" + closing.Addr().String(), codes.Unavailable, "rpc broke"},
		{"timeout", "rpc.test", "timeout: 50ms", hanging, codes.DeadlineExceeded, "rpc did not answer in time"},
		{"a rule", "rpc.test", "rules: [{respond: {status: 403}}]", hanging, codes.PermissionDenied, "a rule of rpc"},
		{"abort", "rpc.test", "rules: [{fault: {abort: {percent: 100, status: 429}}}]", hanging, codes.ResourceExhausted, "(aborted)"},
	} {
		t.Run(c.name, func(t *testing.T) {
			ctx, conn := serveRPC(t, c.settings, c.endpoint).dial(c.host)
			client := testpb.NewTestServiceClient(conn)
			_, unary := client.EmptyCall(ctx, new(testpb.Empty))
			stream, err := client.StreamingOutputCall(ctx, &testpb.StreamingOutputCallRequest{
				ResponseParameters: []*testpb.ResponseParameters{{IntervalUs: int32(patience.Microseconds())}},
			})
			require.NoError(t, err)
			_, streaming := stream.Recv()
			for _, err := range []error{unary, streaming} {
				assert.Equal(t, c.code, grpcstatus.Code(err), err)
				assert.Contains(t, grpcstatus.Convert(err).Message(), c.cause)
			}
		})
	}
}

func TestAGRPCStreamOutlivesTheFilesTimeout(t *testing.T) {
	t.Parallel()
	const timeout = time.Second
	for settings, want := range map[string]codes.Code{"": codes.OK, "retry: {whole_response: true}": codes.DeadlineExceeded} {
		ctx, conn := serveRPC(t, fmt.Sprint("timeout: ", timeout, "\n    ", settings), serveGRPC(t, interopServer(nil))).dial("rpc.test")
		stream, err := testpb.NewTestServiceClient(conn).StreamingOutputCall(ctx, &testpb.StreamingOutputCallRequest{
			ResponseParameters: []*testpb.ResponseParameters{{Size: 1}, {Size: 2, IntervalUs: int32(2 * timeout.Microseconds())}},
		})
		require.NoError(t, err)
		_, err = stream.Recv()
		require.NoError(t, err)
		_, err = stream.Recv()
		assert.Equal(t, want, grpcstatus.Code(err), "%s: %v", settings, err)
	}
}

func TestAStreamEndsWhileItsClientRests(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		answered, dies bool
		want           codes.Code
	}{{true, false, codes.FailedPrecondition}, {false, false, codes.FailedPrecondition}, {true, true, codes.Unavailable}, {false, true, codes.Unavailable}} {
		begun := make(chan struct{})
		server := grpc.NewServer(grpc.StreamInterceptor(func(service any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, next grpc.StreamHandler) error {
			close(begun)
			return next(service, stream)
		}))
		testpb.RegisterTestServiceServer(server, interop.NewTestServer())
		ctx, conn := serveRPC(t, "", serveGRPC(t, server)).dial("rpc.test")
		stream, err := testpb.NewTestServiceClient(conn).FullDuplexCall(ctx)
		require.NoError(t, err)
		if c.answered {
			require.NoError(t, stream.Send(&testpb.StreamingOutputCallRequest{ResponseParameters: []*testpb.ResponseParameters{{Size: 1}}}))
			_, err = stream.Recv()
			require.NoError(t, err)
		}
		if <-begun; c.dies {
			server.Stop()
		} else {
			require.NoError(t, stream.Send(&testpb.StreamingOutputCallRequest{ResponseStatus: &testpb.EchoStatus{Code: int32(codes.FailedPrecondition)}}))
		}
		_, err = stream.Recv()
		assert.Equal(t, c.want, grpcstatus.Code(err), "%+v: %v", c, err)
	}
}

func TestAGracefulStopFailsNoGRPCCall(t *testing.T) {
	need.Time(t)
	t.Parallel()
	const callers, each = 8, 250
	var left, stayed atomic.Int64
	busy := make(chan struct{})
	leaving := interopServer(func(context.Context) error {
		if left.Add(1) == 100 {
			close(busy)
		}
		return nil
	})
	staying := interopServer(func(context.Context) error { stayed.Add(1); return nil })
	ctx, conn := serveRPC(t, "", serveGRPC(t, leaving), serveGRPC(t, staying)).dial("rpc.test")

	var calls sync.WaitGroup
	for range callers {
		calls.Go(func() {
			for range each {
				_, err := testpb.NewTestServiceClient(conn).UnaryCall(ctx, &testpb.SimpleRequest{Payload: &testpb.Payload{Body: make([]byte, 1000)}})
				assert.NoError(t, err)
			}
		})
	}
	select {
	case <-busy:
		leaving.GracefulStop()
		assert.Less(t, left.Load()+stayed.Load(), int64(callers*each), "the load ended before the replica did")
	case <-ctx.Done():
		t.Error("the replica that is to stop got too few calls")
	}
	calls.Wait()
	assert.EqualValues(t, callers*each, left.Load()+stayed.Load(), "each call runs once")
}

func TestOnlyListedGRPCStatusesAreRetried(t *testing.T) {
	t.Parallel()
	var runs, failure atomic.Uint32
	ctx, conn := serveRPC(t, "retry: {retries: 2, on: [unavailable]}", serveGRPC(t, interopServer(func(context.Context) error {
		runs.Add(1)
		return grpcstatus.Error(codes.Code(failure.Swap(0)), "the first try fails")
	}))).dial("rpc.test")
	for _, c := range []struct {
		first, want codes.Code
		runs        uint32
	}{{codes.Unavailable, codes.OK, 2}, {codes.Internal, codes.Internal, 1}} {
		failure.Store(uint32(c.first))
		_, err := testpb.NewTestServiceClient(conn).UnaryCall(ctx, &testpb.SimpleRequest{ResponseSize: 1})
		assert.Equal(t, c.want, grpcstatus.Code(err), err)
		assert.Equal(t, c.runs, runs.Swap(0), c.first)
	}
}
