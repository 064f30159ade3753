package client

import (
	"context"

	"google.golang.org/grpc"

	"github.com/rootmeta/rootmeta/internal/wire"
)

type adminMethod[Request, Reply any] func(wire.AdminClient, context.Context, *Request, ...grpc.CallOption) (*Reply, error)

type gatewayMethod[Request, Reply any] func(wire.GatewayClient, context.Context, *Request, ...grpc.CallOption) (*Reply, error)

// callMaster makes a call that is safe to repeat, of whichever master answers.
func callMaster[Request, Reply any](ctx context.Context, c *Client, what string, method adminMethod[Request, Reply], request *Request) (reply *Reply, err error) {
	err = c.retry(ctx, what, func(ctx context.Context) error {
		return c.finder.Master(ctx, func(ctx context.Context, conn grpc.ClientConnInterface) (err error) {
			reply, err = method(wire.NewAdminClient(conn), ctx, request)
			return err
		})
	})
	return reply, err
}

// readGateway reads from whichever node answers.
func readGateway[Request, Reply any](ctx context.Context, c *Client, what string, method gatewayMethod[Request, Reply], request *Request) (reply *Reply, err error) {
	err = c.retry(ctx, what, func(ctx context.Context) error {
		return c.finder.Node(ctx, func(ctx context.Context, conn grpc.ClientConnInterface) (err error) {
			reply, err = method(wire.NewGatewayClient(conn), ctx, request)
			return err
		})
	})
	return reply, err
}
