package session

import (
	"context"
	"errors"
	"time"

	"google.golang.org/grpc"

	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// A Method is one of a gRPC client's, as an expression such as wire.AdminClient.Status gives it.
type Method[Client, In, Out any] func(Client, context.Context, *In, ...grpc.CallOption) (*Out, error)

// A Request is a call that lacks only its connection.
type Request[Out any] func(context.Context, grpc.ClientConnInterface) (*Out, error)

// Bind makes a request of a service's constructor, one of its methods, and a message.
func Bind[Client, In, Out any](service func(grpc.ClientConnInterface) Client, method Method[Client, In, Out], in *In) Request[Out] {
	return func(ctx context.Context, conn grpc.ClientConnInterface) (*Out, error) {
		return method(service(conn), ctx, in)
	}
}

// CallMaster makes a call that is safe to repeat, of whichever master answers.
func CallMaster[In, Out any](ctx context.Context, s *Session, what string, method Method[wire.AdminClient, In, Out], in *In) (out *Out, err error) {
	err = s.Retry(ctx, what, func(ctx context.Context) error {
		return s.finder.Master(ctx, func(ctx context.Context, conn grpc.ClientConnInterface) (err error) {
			out, err = method(wire.NewAdminClient(conn), ctx, in)
			return err
		})
	})
	return out, err
}

// ReadGateway reads from whichever node answers.
func ReadGateway[In, Out any](ctx context.Context, s *Session, what string, method Method[wire.GatewayClient, In, Out], in *In) (out *Out, err error) {
	err = s.Retry(ctx, what, func(ctx context.Context) error {
		return s.finder.Node(ctx, func(ctx context.Context, conn grpc.ClientConnInterface) (err error) {
			out, err = method(wire.NewGatewayClient(conn), ctx, in)
			return err
		})
	})
	return out, err
}

// Problems returns what keeps the cluster from serving every region. That no master answers is one, not an error.
func (s *Session) Problems(ctx context.Context) ([]string, error) {
	const patience = 3 * time.Second
	limited, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	reply, err := CallMaster(limited, s, "ask the master", wire.AdminClient.Health, &wire.HealthRequest{})
	if errors.Is(err, region.ErrUnavailable) && ctx.Err() == nil {
		return []string{"no master answers: " + err.Error()}, nil
	}
	problems := reply.GetProblems()
	for _, p := range reply.GetParked() {
		object := "an object"
		if p.GetKey() != "" {
			object = "object " + p.GetKey()
		}
		problems = append(problems, "method "+p.GetMethod()+" of "+p.GetTable()+" is parked for "+object+", since a process ended while it ran")
	}
	return problems, err
}
