package master

import (
	"context"
	"slices"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// skipDead intercepts the calls of the master's own client. That client would wait for a frozen
// server as any other does, and so hold up the very failover that replaces it.
// The signature is gRPC's, which is why the messages are of any type.
func (r *reign) skipDead(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	address := strings.TrimPrefix(conn.Target(), "passthrough:///")
	lives := r.roster.list(func(s sighting) bool { return s.name == address && s.group == "" })
	if len(lives) == 0 || address == r.config.Address { // The master may have the port of a server before it.
		return invoke(ctx, method, request, reply, conn, options...)
	}
	if i := slices.IndexFunc(lives, func(s sighting) bool { return !s.dead() }); i >= 0 {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(lives[i].alive, cancel)()
		if err := invoke(ctx, method, request, reply, conn, options...); err == nil || !lives[i].dead() {
			return err
		}
	}
	return status.Error(codes.Unavailable, "it has been declared dead")
}
