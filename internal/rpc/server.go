package rpc

import (
	"context"
	"runtime"
	"time"

	"google.golang.org/grpc"
	health "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/reflection"
)

const (
	// maxStreams is for one connection. A caller past it would wait without a word, so it is
	// above what a node admits, and the node's refusal comes first.
	maxStreams = 1 << 16
	// unreadBytes of a request may be sent before its handler reads it. It is the least that gRPC allows.
	unreadBytes      = 64 << 10
	maxHeaderBytes   = 16 << 10
	handshakeTimeout = 10 * time.Second
)

// NewServer returns a server with reflection, whose handlers' errors keep their kinds, and whose
// settings match a [Pool]'s. Chained interceptors among the options run inside its own.
func NewServer(options ...grpc.ServerOption) *grpc.Server {
	own := []grpc.ServerOption{
		grpc.ChainUnaryInterceptor(keepKinds),
		grpc.ChainStreamInterceptor(keepStreamKinds),
		grpc.MaxRecvMsgSize(MaxMessageBytes),
		grpc.ForceServerCodecV2(newCountingCodec()),
		grpc.MaxConcurrentStreams(maxStreams),
		grpc.MaxHeaderListSize(maxHeaderBytes),
		grpc.ConnectionTimeout(handshakeTimeout),
		AllowPings(),
		grpc.StaticStreamWindowSize(unreadBytes),
		grpc.StaticConnWindowSize(4 * windowBytes),
		// Workers keep their grown stacks, which a new goroutine for each call would grow again.
		grpc.NumStreamWorkers(uint32(16 * runtime.GOMAXPROCS(0))),
	}
	server := grpc.NewServer(append(own, options...)...)
	reflection.Register(server)
	return server
}

// AllowPings lets a [Pool] ping a server as often as it does.
func AllowPings() grpc.ServerOption {
	return grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: keepaliveEvery / 2, PermitWithoutStream: true})
}

func keepStreamKinds(server any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	err := handler(server, stream)
	if !HasKind(err) { // The errors of gRPC's own services have codes.
		return err
	}
	return Portable(err)
}

func keepKinds(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	reply, err := handler(ctx, request)
	if _, probe := request.(*health.HealthCheckRequest); probe && !HasKind(err) { // Its errors have codes of their own.
		return reply, err
	}
	return reply, Portable(err)
}
