// Package rpcserver is the server's half of package rpc. It stands apart so that a client links none of it: it uses
// reflection, and parts of gRPC that are experimental.
package rpcserver

import (
	"context"
	"runtime"
	"time"

	"google.golang.org/grpc"
	health "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection"

	"github.com/rootmeta/rootmeta/internal/rpc"
)

const (
	// maxStreams is for one connection. A caller past it would wait without a word, so it is
	// above what a node admits, and the node's refusal comes first.
	maxStreams = 1 << 16
	// unreadBytes of a request may be sent before its handler reads it. It is the least that gRPC allows.
	unreadBytes      = 64 << 10
	handshakeTimeout = 10 * time.Second
)

// New returns a server with reflection, whose handlers' errors keep their kinds, and whose
// settings match a [rpc.Pool]'s. Chained interceptors among the options run inside its own.
func New(options ...grpc.ServerOption) *grpc.Server {
	own := []grpc.ServerOption{
		grpc.ChainUnaryInterceptor(keepKinds),
		grpc.ChainStreamInterceptor(keepStreamKinds),
		grpc.MaxRecvMsgSize(rpc.MaxMessageBytes),
		grpc.ForceServerCodecV2(countingCodec{}),
		grpc.MaxConcurrentStreams(maxStreams),
		grpc.MaxHeaderListSize(rpc.MaxHeaderBytes),
		grpc.ConnectionTimeout(handshakeTimeout),
		rpc.AllowPings(),
		grpc.StaticStreamWindowSize(unreadBytes),
		grpc.StaticConnWindowSize(4 * rpc.WindowBytes),
		// Workers keep their grown stacks, which a new goroutine for each call would grow again.
		grpc.NumStreamWorkers(uint32(16 * runtime.GOMAXPROCS(0))),
	}
	server := grpc.NewServer(append(own, options...)...)
	reflection.Register(server)
	return server
}

func keepStreamKinds(server any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	err := handler(server, stream)
	if !rpc.HasKind(err) { // The errors of gRPC's own services have codes.
		return err
	}
	return rpc.Portable(err)
}

// keepKinds also makes the call's span, since one more interceptor would cost every call an allocation.
func keepKinds(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	ctx, span := startServing(ctx, info.FullMethod, request)
	reply, err := handler(ctx, request)
	span.End(rpc.Outcome(err))
	if _, probe := request.(*health.HealthCheckRequest); probe && !rpc.HasKind(err) { // Its errors have codes of their own.
		return reply, err
	}
	return reply, rpc.Portable(err)
}
