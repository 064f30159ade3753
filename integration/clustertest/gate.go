package clustertest

import (
	"context"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// A gate stands between a process and the network. Calls and replies pass it in both directions.
type gate struct {
	life    context.Context
	kill    context.CancelFunc
	resumed atomic.Pointer[chan struct{}] // nil unless the process is paused
}

func newGate() *gate {
	g := &gate{}
	g.life, g.kill = context.WithCancel(context.Background())
	return g
}

// pause reports whether the gate was open.
func (g *gate) pause() bool { return g.resumed.CompareAndSwap(nil, new(make(chan struct{}))) }

func (g *gate) resume() {
	if resumed := g.resumed.Swap(nil); resumed != nil {
		close(*resumed)
	}
}

func (g *gate) pass(ctx context.Context) error {
	if resumed := g.resumed.Load(); resumed != nil {
		select {
		case <-*resumed:
		case <-g.life.Done():
		case <-ctx.Done():
			return status.FromContextError(ctx.Err()).Err()
		}
	}
	if g.life.Err() != nil {
		return status.Error(codes.Unavailable, "the process has been killed")
	}
	return nil
}

// around runs call between two passes.
func (g *gate) around(ctx context.Context, call func() error) error {
	if err := g.pass(ctx); err != nil {
		return err
	}
	err := call()
	if held := g.pass(ctx); held != nil {
		return held
	}
	return err
}

func (g *gate) dialOption() grpc.DialOption {
	return grpc.WithChainUnaryInterceptor(func(ctx context.Context, method string, request, reply any,
		conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
		return g.around(ctx, func() error { return invoke(ctx, method, request, reply, conn, options...) })
	})
}

func (g *gate) serverOption() grpc.ServerOption {
	return grpc.ChainUnaryInterceptor(func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (reply any, err error) {
		var failure error
		if g.around(ctx, func() error { reply, failure = handle(ctx, request); return nil }) != nil {
			// An error from here would reach the caller as the server's own answer. It must get none.
			<-ctx.Done()
			return nil, ctx.Err()
		}
		return reply, failure
	})
}
