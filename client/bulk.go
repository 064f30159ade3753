package client

import (
	"context"

	"google.golang.org/grpc"

	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// RunBulk repeats a call of the master's Bulk service until its job is done. It is for the rootmeta
// command's savepoints and migrations: its types are internal, so no other module can call it.
func (a *Admin) RunBulk(ctx context.Context, what string, call func(context.Context, wire.BulkClient) (*wire.Job, error)) (*wire.Job, error) {
	poll := func(_ wire.AdminClient, ctx context.Context, _ *struct{}, _ ...grpc.CallOption) (job *wire.Job, err error) {
		err = a.c.finder.Master(ctx, func(ctx context.Context, conn grpc.ClientConnInterface) (err error) {
			job, err = call(ctx, wire.NewBulkClient(conn))
			return err
		})
		return job, err
	}
	return runJob(ctx, a, what, poll, nil)
}

// CallRows makes a call, which must be safe to repeat, to the row store that owns key. Like
// [Admin.RunBulk], it is only for the rootmeta command.
func (t *Table) CallRows(ctx context.Context, key string, call func(context.Context, region.Route, wire.RowsClient) error) error {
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
