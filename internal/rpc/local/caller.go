package local

import (
	"context"
	"net"
	"strings"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/rootmeta/rootmeta/internal/base/lazy"
	"github.com/rootmeta/rootmeta/internal/rpc/rpcserver"
)

// maxRequestBytes is well below the limits that gRPC and its codec set on a request, so none is checked here.
const maxRequestBytes = 1 << 20

// Servers are those of one process. The zero value has none.
type Servers struct {
	byAddress sync.Map // of *Server
}

// Add returns the registrar to use in place of the gRPC server that listens at address.
func (all *Servers) Add(address string, server grpc.ServiceRegistrar) *Server {
	s := &Server{next: server, methods: map[string]method{}}
	s.life, s.hangUp = context.WithCancel(context.Background())
	s.small = rpcserver.AsBatched(s.life)
	all.byAddress.Store(address, s)
	return s
}

// Has reports whether one of the servers listens at address.
func (all *Servers) Has(address string) bool {
	_, found := all.byAddress.Load(address)
	return found
}

// A Caller says how the calls of some connections reach the servers of their own process.
type Caller struct {
	// Takes chooses the methods. Closing a connection does not end such a call, so none should be a long poll.
	Takes func(method string) bool
	// Headers, unless it is nil, stands in for the connection's credentials, which only a socket is given.
	Headers func(ctx context.Context, method string) (map[string]string, error)
	// Inline runs a handler on its caller's goroutine. It is for handlers that return as soon as their contexts end.
	// Any other gets a goroutine of its own, so that the caller can give up on it.
	Inline bool
}

// DialOption is for an [rpc.Pool], after any other option that has an interceptor.
func (all *Servers) DialOption(caller Caller) grpc.DialOption {
	return grpc.WithChainUnaryInterceptor(func(
		ctx context.Context, name string, request, reply any, conn *grpc.ClientConn, socket grpc.UnaryInvoker, options ...grpc.CallOption,
	) error {
		found, _ := all.byAddress.Load(strings.TrimPrefix(conn.Target(), "passthrough:///"))
		server, _ := found.(*Server)
		c, accepted := caller.offer(ctx, server, name, request)
		if !accepted {
			return socket(ctx, name, request, reply, conn, options...)
		}
		defer c.cancel()
		for _, option := range options {
			if reached, ok := option.(grpc.PeerCallOption); ok { // This tells a pool that the call may have been carried out.
				reached.PeerAddr.Addr = ownProcess
			}
		}
		await := c.detached
		if caller.Inline {
			await = c.inline
		}
		encoded, err := await(ctx)
		if err != nil {
			return err
		}
		return decode(encoded, reply)
	})
}

var ownProcess = &net.UnixAddr{Net: "local"}

// offer leaves every failure to the socket, which reports it in gRPC's own way. The server may be nil.
func (caller Caller) offer(ctx context.Context, server *Server, name string, request any) (call, bool) {
	if server == nil || !caller.Takes(name) || ctx.Err() != nil {
		return call{}, false
	}
	encoded, err := encode(request)
	if err != nil || len(encoded) > maxRequestBytes {
		return call{}, false
	}
	headers, _ := metadata.FromOutgoingContext(ctx)
	if caller.Headers != nil {
		credentials, err := caller.Headers(ctx, name)
		if err != nil {
			return call{}, false
		}
		for name, value := range credentials {
			if headers == nil {
				headers = metadata.MD{}
			}
			headers.Append(name, value)
		}
	}
	return server.accept(ctx, name, encoded, headers)
}

func (c call) inline(caller context.Context) ([]byte, error) {
	defer context.AfterFunc(caller, c.cancel)()
	return c.run()
}

func (c call) detached(caller context.Context) ([]byte, error) {
	var outcome struct {
		reply []byte
		err   error
	}
	done := make(chan struct{})
	c.server.workers.Go(func() {
		outcome.reply, outcome.err = c.run()
		close(done)
	})
	if !lazy.Await(caller, done) {
		return nil, status.FromContextError(caller.Err()).Err()
	}
	return outcome.reply, outcome.err
}
