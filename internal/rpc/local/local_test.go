package local_test

import (
	"context"
	"errors"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"

	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/rpc/local"
	"github.com/rootmeta/rootmeta/internal/rpc/rpcserver"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

type handler func(context.Context, *wire.RowRequest) (*wire.Row, error)

type gateway struct {
	wire.UnimplementedGatewayServer
	getRow handler
}

func (g gateway) GetRow(ctx context.Context, request *wire.RowRequest) (*wire.Row, error) {
	return g.getRow(ctx, request)
}

// A fixture is a server, and a client of it in the same process.
type fixture struct {
	wire.GatewayClient
	server *local.Server
	// These count the calls that the server's interceptor has seen, and the tracked replies that have gone.
	local, socket, sent atomic.Int32
}

func start(t *testing.T, caller local.Caller, getRow handler) *fixture {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	f, address := &fixture{}, listener.Addr().String()
	server := rpcserver.New(grpc.ChainUnaryInterceptor(f.count))
	var servers local.Servers
	f.server = servers.Add(address, server)
	wire.RegisterGatewayServer(f.server, gateway{getRow: getRow})
	go func() { _ = server.Serve(listener) }()
	caller.Takes = func(method string) bool { return method == wire.Gateway_GetRow_FullMethodName }
	pool := rpc.NewPool(rpc.Credentials{}, servers.DialOption(caller))
	t.Cleanup(func() {
		_ = pool.Close()
		server.Stop()
		f.server.Drain()
	})
	f.GatewayClient = wire.NewGatewayClient(pool.Conn(address))
	_, _ = f.Cluster(t.Context(), &wire.ClusterRequest{}) // It is not implemented, but shows the interceptors.
	f.socket.Store(0)
	return f
}

func (f *fixture) count(ctx context.Context, request any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
	if _, networked := peer.FromContext(ctx); networked {
		f.socket.Add(1)
	} else {
		f.local.Add(1)
	}
	reply, err := next(ctx, request)
	if row, ok := reply.(*wire.Row); ok && err == nil {
		reply = rpcserver.Tracked{Message: row, Sent: func() { f.sent.Add(1) }}
	}
	return reply, err
}

func (f *fixture) want(t *testing.T, local, socket int32) {
	t.Helper()
	if f.local.Load() != local || f.socket.Load() != socket {
		t.Errorf("%d calls were local and %d took the socket; want %d and %d", f.local.Load(), f.socket.Load(), local, socket)
	}
}

func inBothWays(t *testing.T, test func(*testing.T, local.Caller)) {
	t.Run("inline", func(t *testing.T) { test(t, local.Caller{Inline: true}) })
	t.Run("detached", func(t *testing.T) { test(t, local.Caller{}) })
}

func echo(_ context.Context, request *wire.RowRequest) (*wire.Row, error) {
	return &wire.Row{Key: request.GetKey()}, nil
}

func TestAHandlerGetsOnlyWhatASocketWouldCarry(t *testing.T) {
	type private struct{}
	inBothWays(t, func(t *testing.T, caller local.Caller) {
		caller.Headers = func(context.Context, string) (map[string]string, error) {
			return map[string]string{"authorization": "Bearer mine"}, nil
		}
		deadline := time.Now().Add(time.Hour)
		f := start(t, caller, func(ctx context.Context, request *wire.RowRequest) (*wire.Row, error) {
			if _, outgoing := metadata.FromOutgoingContext(ctx); outgoing || ctx.Value(private{}) != nil {
				t.Error("the handler has its caller's values")
			}
			if rpc.TokenOf(ctx) != "mine" || !slices.Equal(metadata.ValueFromIncomingContext(ctx, "colour"), []string{"green"}) {
				t.Error("the handler lacks a header")
			}
			if got, _ := ctx.Deadline(); !got.Equal(deadline) {
				t.Errorf("the deadline is %v, not %v", got, deadline)
			}
			request.Key[0] = 'b'
			return echo(ctx, request)
		})
		ctx, cancel := context.WithDeadline(context.WithValue(t.Context(), private{}, true), deadline)
		defer cancel()
		request := &wire.RowRequest{Key: []byte("a")}
		row, err := f.GetRow(metadata.AppendToOutgoingContext(ctx, "colour", "green"), request)
		if err != nil || string(row.GetKey()) != "b" || string(request.GetKey()) != "a" || f.sent.Load() != 1 {
			t.Errorf("the reply is %v, %v; the request is now %v; %d replies were released", row, err, request, f.sent.Load())
		}
		f.want(t, 1, 0)
	})
}

func TestAnErrorKeepsItsKind(t *testing.T) {
	for failure, want := range map[error]error{
		region.Errorf(region.ErrNoRow, "none"):       region.ErrNoRow,
		region.Errorf(region.ErrUnavailable, "full"): region.ErrUnavailable,
		context.Canceled: region.ErrUnknownOutcome,
	} {
		f := start(t, local.Caller{}, func(context.Context, *wire.RowRequest) (*wire.Row, error) { return nil, failure })
		if _, err := f.GetRow(t.Context(), &wire.RowRequest{}); !errors.Is(err, want) {
			t.Errorf("%v became %v", failure, err)
		}
		f.want(t, 1, 0)
	}
}

func TestWhatIsOutOfTheOrdinaryTakesTheSocket(t *testing.T) {
	f := start(t, local.Caller{}, echo)
	if _, err := f.GetRow(t.Context(), &wire.RowRequest{Table: strings.Repeat("t", 2<<20)}); err != nil {
		t.Error(err)
	}
	if _, err := f.GetRow(t.Context(), &wire.RowRequest{Table: "\xff"}); !errors.Is(err, region.ErrInvalid) {
		t.Errorf("a request that cannot be encoded: %v", err)
	}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := f.GetRow(ended, &wire.RowRequest{}); err == nil {
		t.Error("a call was made for a caller who had left")
	}
	f.server.Drain()
	if _, err := f.GetRow(t.Context(), &wire.RowRequest{}); err != nil {
		t.Error(err)
	}
	f.want(t, 0, 2)
}

func TestACallEndsWhenItsCallerLeavesOrItsServerHangsUp(t *testing.T) {
	inBothWays(t, func(t *testing.T, caller local.Caller) {
		for _, hangUp := range []bool{false, true} {
			ctx, leave := context.WithCancel(t.Context())
			entered, stuck := make(chan struct{}), make(chan struct{})
			var returned atomic.Bool
			f := start(t, caller, func(ctx context.Context, _ *wire.RowRequest) (*wire.Row, error) {
				defer returned.Store(true)
				close(entered)
				<-ctx.Done()
				if !caller.Inline && !hangUp {
					<-stuck // A caller who leaves must not wait for it.
				}
				return nil, ctx.Err()
			})
			go func() {
				<-entered
				if hangUp {
					f.server.HangUp()
				} else {
					leave()
				}
			}()
			if _, err := f.GetRow(ctx, &wire.RowRequest{}); !errors.Is(err, region.ErrUnknownOutcome) {
				t.Errorf("a call that was cut short: %v", err)
			}
			leave()
			close(stuck)
			f.server.Drain()
			if !returned.Load() {
				t.Error("the server has drained with a handler running")
			}
		}
	})
}
