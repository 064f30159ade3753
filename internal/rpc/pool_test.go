package rpc

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// A gateway answers Describe with what its function returns.
type gateway struct {
	wire.UnimplementedGatewayServer
	answer func(ctx context.Context, table string) error
}

func (g gateway) Describe(ctx context.Context, request *wire.DescribeRequest) (*wire.TableInfo, error) {
	return &wire.TableInfo{}, g.answer(ctx, request.GetTable())
}

func serve(t *testing.T, answer func(context.Context, string) error) (address string, server *grpc.Server) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server = grpc.NewServer(grpc.UnaryInterceptor(func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
		reply, err := handler(ctx, request)
		return reply, Portable(err)
	}))
	if answer != nil {
		wire.RegisterGatewayServer(server, gateway{answer: answer})
	}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() {
		server.Stop()
		_ = listener.Close()
	})
	return listener.Addr().String(), server
}

func describe(ctx context.Context, creds Credentials, address, table string) error {
	pool := NewPool(creds)
	defer pool.Close()
	_, err := wire.NewGatewayClient(pool.Conn(address)).Describe(ctx, &wire.DescribeRequest{Table: table})
	return err
}

// wantMatches checks that err matches these errors and no other kind.
func wantMatches(t *testing.T, err error, want ...error) {
	t.Helper()
	all := []error{ErrNoReply, ErrRefused}
	for _, kind := range kinds {
		all = append(all, kind.err)
	}
	for _, kind := range all {
		if err == nil || errors.Is(err, kind) != slices.Contains(want, kind) {
			t.Fatalf("got %v, want an error that matches just %q", err, want)
		}
	}
}

func TestKindMessageAndNewerRoutesCrossTheWire(t *testing.T) {
	newer := someRoutes(2, 2)
	address, _ := serve(t, func(_ context.Context, name string) error {
		for _, kind := range kinds {
			if kind.name == name {
				return fmt.Errorf("outer: %w", &region.Error{Kind: kind.err, Message: "inner \xff", Newer: newer})
			}
		}
		return errors.New("plain")
	})
	for _, kind := range kinds {
		err := describe(t.Context(), Credentials{}, address, kind.name)
		wantMatches(t, err, kind.err)
		if e, _ := errors.AsType[*region.Error](err); e.Message != "outer: inner \uFFFD" || !slices.Equal(e.Newer, newer) || KindName(err) != kind.name {
			t.Errorf("got %#v", e)
		}
	}
	wantMatches(t, describe(t.Context(), Credentials{}, address, "no kind"))
}

func TestCallThatWasNotSentIsUnavailable(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil || listener.Close() != nil {
		t.Fatal(err)
	}
	err = describe(t.Context(), Credentials{}, listener.Addr().String(), "t")
	wantMatches(t, err, ErrNoReply, ErrRefused, region.ErrUnavailable)
	if !strings.Contains(err.Error(), listener.Addr().String()) {
		t.Errorf("%q does not name the address", err)
	}
	otherKindOfNode, _ := serve(t, nil)
	wantMatches(t, describe(t.Context(), Credentials{}, otherKindOfNode, "t"), ErrNoReply, region.ErrUnavailable)
}

func TestCallThatArrivedAndGotNoReplyHasAnUnknownOutcome(t *testing.T) {
	arrived := make(chan struct{})
	address, server := serve(t, func(ctx context.Context, _ string) error {
		arrived <- struct{}{}
		<-ctx.Done()
		return ctx.Err()
	})
	brief, cancel := context.WithCancel(t.Context())
	defer cancel()
	go func() {
		<-arrived
		cancel()
		<-arrived
		server.Stop()
	}()
	wantMatches(t, describe(brief, Credentials{}, address, "t"), ErrNoReply, region.ErrUnknownOutcome)
	wantMatches(t, describe(t.Context(), Credentials{}, address, "t"), ErrNoReply, region.ErrUnknownOutcome)
}

func TestOversizedMessageIsInvalid(t *testing.T) {
	address, _ := serve(t, func(context.Context, string) error { return nil })
	wantMatches(t, describe(t.Context(), Credentials{}, address, strings.Repeat("t", MaxMessageBytes)), region.ErrInvalid)
}

func TestARequestThatCannotBeEncodedIsInvalid(t *testing.T) {
	address, _ := serve(t, func(context.Context, string) error { return nil })
	wantMatches(t, describe(t.Context(), Credentials{}, address, "not UTF-8: \xff"), region.ErrInvalid)
}

func TestFailuresThatOnlyLookLikeOthers(t *testing.T) {
	reset := status.Error(codes.ResourceExhausted, "stream terminated by RST_STREAM with error code: ENHANCE_YOUR_CALM")
	wantMatches(t, callError(reset, "a:1", true), ErrNoReply, region.ErrUnknownOutcome)
	lookup := &net.OpError{Op: "dial", Net: "tcp", Err: &net.DNSError{Name: "a", Server: "dns:53", Err: "read udp: connection refused"}}
	wantMatches(t, callError(status.Error(codes.Unavailable, lookup.Error()), "a:1", false), ErrNoReply, region.ErrUnavailable)
}

func TestARefusalFromBeforeAServerStartedDoesNotCount(t *testing.T) {
	address, _ := serve(t, nil)
	var started atomic.Bool
	pool := NewPool(Credentials{},
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: backoff.Config{BaseDelay: time.Hour, MaxDelay: time.Hour}}),
		grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) {
			if !started.Load() {
				return nil, syscall.ECONNREFUSED
			}
			return new(net.Dialer).DialContext(ctx, "tcp", address)
		}))
	defer pool.Close()
	if !pool.Refuses(t.Context(), address) {
		t.Error("a closed port does not refuse")
	}
	started.Store(true)
	_, err := wire.NewGatewayClient(pool.Conn(address)).Cluster(t.Context(), &wire.ClusterRequest{})
	wantMatches(t, err, ErrNoReply, ErrRefused, region.ErrUnavailable)
	if pool.Refuses(t.Context(), address) {
		t.Error("an open port refuses")
	}
}

func TestTokenGoesWithTheCall(t *testing.T) {
	address, _ := serve(t, func(ctx context.Context, _ string) error {
		if got := metadata.ValueFromIncomingContext(ctx, "authorization"); !slices.Equal(got, []string{"Bearer secret"}) {
			return fmt.Errorf("authorization: %q", got)
		}
		return nil
	})
	if err := describe(t.Context(), Credentials{Token: "secret"}, address, "t"); err != nil {
		t.Error(err)
	}
}

func TestClosedPoolMakesNoCall(t *testing.T) {
	address, _ := serve(t, nil)
	pool := NewPool(Credentials{})
	if err := pool.Close(); err != nil {
		t.Fatal(err)
	}
	if _, err := wire.NewGatewayClient(pool.Conn(address)).Cluster(t.Context(), &wire.ClusterRequest{}); !errors.Is(err, ErrClosed) {
		t.Errorf("got %v", err)
	}
}
