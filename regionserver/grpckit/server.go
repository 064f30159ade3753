package grpckit

import (
	"context"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/region"
	"github.com/rootmeta/rootmeta/regionserver"
)

// ServerOptions run each call inside the server's Serve for a table, and each stream inside ServeStream.
// Only gRPC's own services, such as health and reflection, are left alone.
//
// A stream from a [Conn] has sent its header before its handler runs, so the handler can set only trailers.
func ServerOptions(server *regionserver.Server, table string) []grpc.ServerOption {
	i := interceptors{server, table}
	return []grpc.ServerOption{grpc.ChainUnaryInterceptor(i.unary), grpc.ChainStreamInterceptor(i.stream), rpc.AllowPings()}
}

type routeKey struct{}

// Route returns the route under which a handler is running. Its epoch fences writes to other storage.
func Route(ctx context.Context) region.Route {
	route, _ := ctx.Value(routeKey{}).(region.Route)
	return route
}

type interceptors struct {
	server *regionserver.Server
	table  string
}

func isGRPCsOwn(method string) bool { return strings.HasPrefix(method, "/grpc.") }

func (i interceptors) unary(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (reply any, _ error) {
	if isGRPCsOwn(info.FullMethod) {
		return handler(ctx, request)
	}
	key, ok := keyOf(request, metadata.ValueFromIncomingContext(ctx, KeyHeader))
	if !ok {
		return nil, errNoKey
	}
	err := i.server.Serve(ctx, i.table, key, func(ctx context.Context, route region.Route) (err error) {
		reply, err = handler(context.WithValue(ctx, routeKey{}, route), request)
		return err
	})
	return reply, err
}

func (i interceptors) stream(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	if isGRPCsOwn(info.FullMethod) {
		return handler(service, stream)
	}
	key, ok := keyOf(nil, metadata.ValueFromIncomingContext(stream.Context(), KeyHeader))
	if !ok {
		return errNoKey
	}
	return i.server.ServeStream(stream.Context(), i.table, key, func(ctx context.Context, route region.Route) error {
		if len(metadata.ValueFromIncomingContext(ctx, admitHeader)) > 0 {
			if err := stream.SendHeader(nil); err != nil {
				return err
			}
		}
		return handler(service, &serverStream{stream, context.WithValue(ctx, routeKey{}, route), key})
	})
}

// A serverStream stops waiting for its caller when its context ends, which gRPC's does only for its own context.
type serverStream struct {
	grpc.ServerStream
	ctx context.Context
	key string
}

func (s *serverStream) Context() context.Context { return s.ctx }

// await leaves op behind if the context ends. It returns when the handler has.
func (s *serverStream) await(op func() error) error {
	if s.ctx.Err() == nil {
		done := make(chan error, 1)
		go func() { done <- op() }()
		select {
		case err := <-done:
			return err
		case <-s.ctx.Done():
		}
	}
	return status.FromContextError(s.ctx.Err()).Err()
}

func (s *serverStream) SendMsg(m any) error {
	return s.await(func() error { return s.ServerStream.SendMsg(m) })
}

func (s *serverStream) RecvMsg(m any) error {
	message, ok := m.(proto.Message)
	if !ok {
		return s.ServerStream.RecvMsg(m)
	}
	own := message.ProtoReflect().New().Interface() // A read that is left behind must not write to m.
	if err := s.await(func() error { return s.ServerStream.RecvMsg(own) }); err != nil {
		return err
	}
	if key, _ := keyOf(own, nil); key != "" && key != s.key {
		return region.Errorf(region.ErrInvalid, "a stream is for one key: this is for %s, not %s", region.Escape(s.key), region.Escape(key))
	}
	proto.Reset(message)
	proto.Merge(message, own)
	return nil
}
