package master

import (
	"context"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// skipDead intercepts the calls of the master's own client. That client would wait for a frozen
// server as any other does, and so hold up the very failover that replaces it.
// The signature is gRPC's, which is why the messages are of any type.
func (m *Master) skipDead(t *term) grpc.UnaryClientInterceptor {
	return func(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
		address := strings.TrimPrefix(conn.Target(), "passthrough:///")
		alive := t.roster.AliveAt(address)
		if alive == nil || address == m.config.Address { // The master may have the port of a server before it.
			return invoke(ctx, method, request, reply, conn, options...)
		}
		if alive.Err() == nil {
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			defer context.AfterFunc(alive, cancel)()
			if err := invoke(ctx, method, request, reply, conn, options...); err == nil || alive.Err() == nil {
				return err
			}
		}
		return status.Error(codes.Unavailable, "it has been declared dead")
	}
}
