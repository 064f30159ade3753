package admit

// An interceptor sees too little of a call to bound its memory. gRPC has read a whole request by then, so
// one that can be large first waits for room, unread: flow control keeps all but its first few bytes with its
// sender. And a reply stays in memory after the interceptors have returned, until its connection has taken it.

import (
	"context"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/rpc/rpcserver"
)

type budgets struct {
	requests, replies *budget
	arguments         *Arguments
}

func (l Limits) budgets() budgets {
	return budgets{newBudget(l.RequestBytes, "requests", l.Memory), newBudget(l.RequestBytes, "replies", l.Memory), NewArguments(4 * int(l.RequestBytes))}
}

// Registrar returns a registrar whose methods admit large requests and replies by their bytes. The cluster's own
// nodes do not wait, so that users cannot hold up a failover. refused is told of each request that is turned away
// unread, which no interceptor sees.
func (l *Limiter) Registrar(server grpc.ServiceRegistrar, refused func(method string, err error)) grpc.ServiceRegistrar {
	return registrar{server, l, refused}
}

// A registrar's methods have gRPC's signatures, which are why they have values of any type.
type registrar struct {
	server  grpc.ServiceRegistrar
	limiter *Limiter
	refused func(method string, err error)
}

func (r registrar) RegisterService(desc *grpc.ServiceDesc, service any) {
	admitted := *desc
	admitted.Methods = slices.Clone(desc.Methods)
	for i, m := range desc.Methods {
		admitted.Methods[i].Handler = r.admit("/"+desc.ServiceName+"/"+m.MethodName, m.Handler)
	}
	r.server.RegisterService(&admitted, service)
}

func (r registrar) admit(name string, handle grpc.MethodHandler) grpc.MethodHandler {
	c, room := costs[name], r.limiter.bytes
	if c.class.relayed() {
		room = r.limiter.relayBytes
	}
	return func(service any, ctx context.Context, decode func(any) error, interceptor grpc.UnaryServerInterceptor) (any, error) {
		if r.limiter.privileged(ctx, c) {
			return handle(service, ctx, decode, interceptor)
		}
		if c.size == largeRequest && !rpcserver.Batched(ctx) {
			request := room.requests.newTicket()
			if err := request.awaitRequest(ctx); err != nil {
				r.refused(name, err)
				return nil, rpc.Portable(err)
			}
			defer request.release()
			read, give := decode, func() {}
			defer func() { give() }()
			decode = func(message any) error {
				err := read(message)
				if call, ok := callOf(message); !ok || err != nil {
					request.holdRequest(asMessage(message))
				} else if give, err = request.holdCall(ctx, room.arguments, call); err != nil {
					r.refused(name, err)
					return rpc.Portable(err)
				}
				return err
			}
		}
		held := room.replies.newTicket()
		if c.repeatable {
			interceptor = held.innermost(c, interceptor)
		}
		reply, err := handle(service, ctx, decode, interceptor)
		if err != nil {
			held.release()
		} else if message := asMessage(reply); held.holdReply(message) {
			reply = rpcserver.Tracked{Message: message, Sent: held.release}
		}
		return reply, err
	}
}

// innermost waits for room for a reply inside the other interceptors, so that a caller who is denied takes none.
func (t *ticket) innermost(of cost, others grpc.UnaryServerInterceptor) grpc.UnaryServerInterceptor {
	return func(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
		return others(ctx, request, info, func(ctx context.Context, request any) (any, error) {
			return t.fit(ctx, of, func() (proto.Message, error) {
				reply, err := handler(ctx, request)
				return asMessage(reply), err
			})
		})
	}
}

// Replies returns a connection for the HTTP API, whose calls must be made with their requests' contexts. The
// gateway's budget lets go of a reply once the API has it, when it has yet to be made into JSON and sent. So it is
// counted again here, until the request has been answered.
func Replies(conn grpc.ClientConnInterface, limits Limits) grpc.ClientConnInterface {
	limits = limits.withDefaults()
	return replies{conn, newBudget(limits.RequestBytes, "HTTP replies", limits.Memory)}
}

type replies struct {
	grpc.ClientConnInterface
	budget *budget
}

func (r replies) Invoke(ctx context.Context, method string, request, reply any, options ...grpc.CallOption) error {
	invoke := func() (proto.Message, error) {
		return asMessage(reply), r.ClientConnInterface.Invoke(ctx, method, request, reply, options...)
	}
	of := costs[method]
	if !of.repeatable {
		_, err := invoke()
		return err
	}
	of.drop = proto.Reset // The caller keeps the message.
	held := r.budget.newTicket()
	_, err := held.fit(ctx, of, invoke)
	if held.asked || held.kept {
		context.AfterFunc(ctx, held.release)
	}
	return err
}

func asMessage(v any) proto.Message {
	message, _ := v.(proto.Message)
	return message
}
