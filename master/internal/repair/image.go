package repair

import (
	"context"
	"slices"
	"time"

	"github.com/rootmeta/rootmeta/internal/engine/index"
	"github.com/rootmeta/rootmeta/internal/engine/rows"
	"github.com/rootmeta/rootmeta/internal/engine/shard"
	"github.com/rootmeta/rootmeta/internal/method"
	"github.com/rootmeta/rootmeta/internal/method/objectrow"
	"github.com/rootmeta/rootmeta/internal/route/tiling"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/master/internal/state"
	"github.com/rootmeta/rootmeta/region"
)

// A repairedShard is the new state of a damaged shard.
type repairedShard struct {
	findings
	// closed is the keys that nobody serves: the shard's, and those that it was to be merged with.
	closed   region.Range
	contents shard.Contents
	chunks   store.Store
	// edits must be journalled before the contents are stored.
	edits []state.Edit
}

// build makes the new state, and changes nothing. Its new chunks are named for epoch.
func (r *Repairer) build(ctx context.Context, record *wire.RepairRecord, damaged region.Region, epoch uint64) (s *repairedShard, err error) {
	staged := record.GetSavepoint()
	s = &repairedShard{findings: findings{of: damaged}, closed: tiling.Extent(r.sources(rpc.Route(record.GetRow()))), chunks: store.NewMemory()}
	var left shard.Remains
	if staged == nil && !region.IsIndex(damaged.Table) {
		if left, err = shard.Salvage(ctx, r.store, damaged, s.chunks); err != nil {
			return nil, err
		}
	}
	image, err := rows.NewBuilder(ctx, s.chunks, damaged, epoch, r.state.Mark())
	if err != nil {
		return nil, err
	}
	defer image.Close()
	if staged != nil {
		err = r.copyStaged(ctx, image, staged, s)
	}
	// Nobody knows how many versions were given out in what is lost. But a region gives out fewer than
	// a thousand a millisecond, and the stamp never goes back.
	image.SkipVersions(1000 * r.state.Counters.Stamp(time.Now()))
	if err == nil && region.IsIndex(damaged.Table) {
		err = r.copyRoutes(ctx, image, s)
	} else if err == nil && staged == nil {
		err = s.replay(ctx, image, left, record.GetKeepUsers())
	}
	if err == nil {
		s.contents, err = image.Finish(ctx, r.procedures.ReservationsOn(damaged.Table).Seal)
	}
	return s, err
}

// copyRoutes fills a region of an index with the routes that can be found for it.
func (r *Repairer) copyRoutes(ctx context.Context, image *rows.Builder, s *repairedShard) error {
	const batchRoutes = 256
	routes, err := r.rebuildIndex(ctx, s)
	now := time.Now().UTC().Format(time.RFC3339)
	for some := range slices.Chunk(routes, batchRoutes) {
		if err == nil {
			var batch rows.Batch
			index.PutRoutes(&batch, s.of.Table, some, now+" found by a repair", now)
			err = image.Write(ctx, &batch)
		}
	}
	return err
}

// copyStaged fills the image with a savepoint's rows, which keep their versions. Pending messages are held.
func (r *Repairer) copyStaged(ctx context.Context, image *rows.Builder, staged *wire.StagedRows, s *repairedShard) error {
	switch {
	case staged.GetUid() != s.of.UID:
		return region.Errorf(region.ErrInvalid, "the savepoint is of a table with uid %.64q, and %s has uid %s", staged.GetUid(), s.of.Table, s.of.UID)
	case rpc.Range(staged.GetRange()).Intersect(s.of.Range) != s.of.Range:
		return region.Errorf(region.ErrConflict, "the rows that were sent do not cover %s; run the repair again", s.of.Name())
	}
	if err := r.staging.Check(staged.GetStaging()); err != nil && staged.GetBatches() > 0 {
		return err
	}
	count, held := 0, 0
	for n := range staged.GetBatches() {
		batch, err := r.staging.Get(ctx, staged.GetStaging(), n)
		if err != nil {
			return err
		}
		batch = slices.DeleteFunc(batch, func(row *wire.Row) bool { return !s.of.Contains(objectrow.Owner(s.of.UID, string(row.GetKey()))) })
		if objectrow.Holds(s.of.UID) { // The objects that these have talked to are not put back with them.
			var some uint64
			if batch, some, err = method.HoldRows(batch, s.of.Table, s.of.Table); err != nil {
				return region.Errorf(region.ErrInvalid, "the rows that were sent are damaged: %v", err)
			}
			held += int(some)
		}
		if err := image.Restore(ctx, batch); err != nil {
			return err
		}
		count += len(batch)
	}
	s.add(findingKept, "%s of the savepoint", countOf(count, "row"))
	s.add(findingLost, "every write since the savepoint")
	if held > 0 {
		s.add(findingHeld, "%s as failed, which may have taken effect since", countOf(held, "pending message"))
	}
	return nil
}
