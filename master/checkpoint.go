package master

import (
	"context"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"

	"github.com/rootmeta/rootmeta/internal/engine/shard"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

const checkpointsAtOnce = 4

// checkpoint has the owners write an image of each of a table's regions that has files.
func (r *reign) checkpoint(ctx context.Context, table string) error {
	entry, err := r.table(ctx, table)
	if err != nil {
		return err
	}
	if entry.Group != "" {
		return region.Errorf(region.ErrInvalid, "table %s is served by group %s, which keeps its own state", table, entry.Group)
	}
	// A region that is split or merged from here on is checkpointed by that.
	written, err := r.writtenShards(ctx, entry.UID)
	if err != nil || len(written) == 0 {
		return err
	}
	var group errgroup.Group
	group.SetLimit(checkpointsAtOnce)
	for page, err := range r.pages(ctx, rowsOf(table, region.Range{})) {
		group.Go(func() error { return err })
		for _, row := range page {
			if written[row.Hash()] {
				group.Go(func() error { return r.checkpointRegion(ctx, row) })
			}
		}
	}
	return group.Wait()
}

func (r *reign) checkpointRegion(ctx context.Context, row region.Route) error {
	return r.atOwner(ctx, row.Table, row.Start, func(attempt context.Context, owner region.Route, conn grpc.ClientConnInterface) error {
		reply, err := wire.NewRowsClient(conn).Checkpoint(attempt, rpc.Target(owner, row.Start))
		if reply.GetWritten() {
			jobOf(ctx).advance(1)
		}
		return err
	})
}

// writtenShards returns the hashes of a table's regions, live or retired, that have files.
func (r *reign) writtenShards(ctx context.Context, uid string) (map[string]bool, error) {
	hashes, err := shard.List(ctx, r.store, uid)
	written := make(map[string]bool, len(hashes))
	for _, hash := range hashes {
		written[hash] = true
	}
	return written, err
}
