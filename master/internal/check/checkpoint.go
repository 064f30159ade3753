package check

import (
	"context"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"

	"github.com/rootmeta/rootmeta/internal/engine/shard"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/master/internal/job"
	"github.com/rootmeta/rootmeta/master/internal/systable"
	"github.com/rootmeta/rootmeta/region"
)

const checkpointsAtOnce = 4

// Checkpoint has the owners write an image of each of a table's regions that has files.
func (c *Checker) Checkpoint(ctx context.Context, table string) error {
	entry, err := c.tables.Table(ctx, table)
	if err != nil {
		return err
	}
	if !c.roster.KeepsRows(entry.Group) {
		return region.Errorf(region.ErrInvalid, "table %s is served by group %s, which keeps its own state", table, entry.Group)
	}
	// A region that is split or merged from here on is checkpointed by that.
	written, err := shard.Written(ctx, c.store, entry.UID)
	if err != nil || len(written) == 0 {
		return err
	}
	var group errgroup.Group
	group.SetLimit(checkpointsAtOnce)
	for page, err := range c.tables.Pages(ctx, systable.RowsOf(table, region.Range{})) {
		group.Go(func() error { return err })
		for _, row := range page {
			if written[row.Hash()] {
				group.Go(func() error { return c.checkpointRegion(ctx, row) })
			}
		}
	}
	return group.Wait()
}

func (c *Checker) checkpointRegion(ctx context.Context, row region.Route) error {
	return c.tables.AtOwner(ctx, row.Table, row.Start, func(attempt context.Context, owner region.Route, conn grpc.ClientConnInterface) error {
		reply, err := wire.NewRowsClient(conn).Checkpoint(attempt, rpc.Target(owner, row.Start))
		if reply.GetWritten() {
			job.Of(ctx).Advance(1)
		}
		return err
	})
}
