package client

import (
	"context"

	"google.golang.org/grpc"

	"github.com/rootmeta/rootmeta/internal/hatch"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// bulkHatch is an alias so that the field which embeds it is not exported.
type bulkHatch = hatch.Hatch

// bulkCalls are the [hatch.Calls] of an [Admin].
type bulkCalls struct{ admin *Admin }

func (b bulkCalls) RunBulk(ctx context.Context, what string, call func(context.Context, wire.BulkClient) (*wire.Job, error)) (*wire.Job, error) {
	return b.admin.pollJob(ctx, what, func(ctx context.Context, master grpc.ClientConnInterface) (*wire.Job, error) {
		return call(ctx, wire.NewBulkClient(master))
	})
}

func (b bulkCalls) CallRows(ctx context.Context, table, key string, call func(context.Context, region.Route, wire.RowsClient) error) error {
	t := b.admin.c.Table(table)
	if err := t.check(key); err != nil {
		return err
	}
	return t.attempt(ctx, "reach the rows of ", func(ctx context.Context, s scope) error {
		r, err := s.locateRow(ctx, key)
		if err != nil {
			return err
		}
		return repeatable(t.client.rows(ctx, s, r, func(ctx context.Context, rows wire.RowsClient) error { return call(ctx, r, rows) }))
	})
}
