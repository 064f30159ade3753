package session

import (
	"context"

	"google.golang.org/grpc"

	"github.com/rootmeta/rootmeta/internal/wire"
)

// CallBulk is [CallMaster] for the master's Bulk service.
func CallBulk[In, Out any](ctx context.Context, s *Session, what string, method Method[wire.BulkClient, In, Out], in *In) (out *Out, err error) {
	err = s.Retry(ctx, what, func(ctx context.Context) error {
		return s.finder.Master(ctx, func(ctx context.Context, conn grpc.ClientConnInterface) (err error) {
			out, err = method(wire.NewBulkClient(conn), ctx, in)
			return err
		})
	})
	return out, err
}
