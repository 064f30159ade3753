package access

// An interceptor sees too little of a call to bound its memory. gRPC has read a whole request by then, so
// one that can be large first waits for room, unread: flow control keeps all but its first few bytes with its
// sender. And a reply stays in memory after the interceptors have returned, until its connection has taken it.

import (
	"context"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/internal/app/budget"
	"github.com/rootmeta/rootmeta/internal/app/memlimit"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
)

// A size says what about a method is expected to be large.
type size int

const (
	small size = iota
	largeRequest
	largeReply
	largePage // a reply that is large more often than not
)

// await waits for room for a reply before it is read, if that is worth while.
func (s size) await(ctx context.Context, claim *budget.Claim) error {
	switch s {
	case small:
		return nil
	case largePage:
		return claim.AwaitPage(ctx)
	default:
		return claim.AwaitCrowd(ctx)
	}
}

type budgets struct{ requests, replies *budget.Budget }

func newBudgets(bytes int64, memory *memlimit.Gauge) budgets {
	return budgets{budget.New(bytes, "requests", memory), budget.New(bytes, "replies", memory)}
}

// Weighing returns a registrar whose methods admit large requests and replies by their bytes. The cluster's own
// nodes do not wait, so that users cannot hold up a failover. refused is told of each request that is turned away
// unread, which no interceptor sees.
func (l *Limiter) Weighing(server grpc.ServiceRegistrar, refused func(method string, err error)) grpc.ServiceRegistrar {
	return weighing{server, l, refused}
}

// A weighing's methods have gRPC's signatures, which are why they have values of any type.
type weighing struct {
	server  grpc.ServiceRegistrar
	limiter *Limiter
	refused func(method string, err error)
}

func (w weighing) RegisterService(desc *grpc.ServiceDesc, service any) {
	weighed := *desc
	weighed.Methods = slices.Clone(desc.Methods)
	for i, m := range desc.Methods {
		weighed.Methods[i].Handler = w.weigh("/"+desc.ServiceName+"/"+m.MethodName, m.Handler)
	}
	w.server.RegisterService(&weighed, service)
}

func (w weighing) weigh(name string, handle grpc.MethodHandler) grpc.MethodHandler {
	m, room := methods[name], w.limiter.bytes
	if m.class == classRelays {
		room = w.limiter.relayBytes
	}
	weighed := weighReply(name, room.replies, handle)
	if m.size == largeRequest {
		weighed = w.weighRequest(name, room.requests, weighed)
	}
	return func(service any, ctx context.Context, decode func(any) error, interceptor grpc.UnaryServerInterceptor) (any, error) {
		if w.limiter.fromNode(ctx) {
			return handle(service, ctx, decode, interceptor)
		}
		return weighed(service, ctx, decode, interceptor)
	}
}

func (w weighing) weighRequest(name string, room *budget.Budget, handle grpc.MethodHandler) grpc.MethodHandler {
	return func(service any, ctx context.Context, decode func(any) error, interceptor grpc.UnaryServerInterceptor) (any, error) {
		claim := room.Claim()
		if err := claim.AwaitRequest(ctx); err != nil {
			w.refused(name, err)
			return nil, rpc.Portable(err)
		}
		defer claim.Release()
		return handle(service, ctx, func(request any) error {
			err := decode(request)
			claim.HoldRequest(asMessage(request))
			return err
		}, interceptor)
	}
}

func weighReply(name string, room *budget.Budget, handle grpc.MethodHandler) grpc.MethodHandler {
	m := methods[name]
	return func(service any, ctx context.Context, decode func(any) error, interceptor grpc.UnaryServerInterceptor) (any, error) {
		claim := room.Claim()
		if m.repeatable {
			interceptor = m.fitting(claim, interceptor)
		} else if name == wire.Batches_Run_FullMethodName && room.Crowded() {
			interceptor = queueing(room, interceptor)
		}
		reply, err := handle(service, ctx, decode, interceptor)
		if err != nil {
			claim.Release()
		} else if message := asMessage(reply); claim.HoldReply(message) {
			reply = rpc.Tracked{Message: message, Sent: claim.Release}
		}
		return reply, err
	}
}

// fitting waits inside the other interceptors, so a caller who is denied takes no room.
func (m method) fitting(claim *budget.Claim, others grpc.UnaryServerInterceptor) grpc.UnaryServerInterceptor {
	return func(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
		return others(ctx, request, info, func(ctx context.Context, request any) (any, error) {
			if err := m.size.await(ctx, claim); err != nil {
				return nil, err
			}
			return budget.Fit(ctx, claim, func() (proto.Message, error) {
				reply, err := handler(ctx, request)
				return asMessage(reply), err
			})
		})
	}
}

// queueing has the reads of a batch wait as others do. Their replies need no room: the batch drops large ones.
func queueing(room *budget.Budget, others grpc.UnaryServerInterceptor) grpc.UnaryServerInterceptor {
	return func(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
		return others(ctx, request, info, func(ctx context.Context, request any) (any, error) {
			if methods[info.FullMethod].repeatable {
				claim := room.Claim()
				if err := claim.AwaitCrowd(ctx); err != nil {
					return nil, err
				}
				defer claim.Release()
			}
			return handler(ctx, request)
		})
	}
}

func asMessage(v any) proto.Message {
	message, _ := v.(proto.Message)
	return message
}
