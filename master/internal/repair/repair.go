// Package repair mends a damaged shard. It closes the region, gives the shard a new image, and opens it
// again as a move would. The region keeps its name, as -ROOT- must. The image is made from what is good of
// the shard, from a savepoint's rows, or for an index from the evidence of the regions below it.
//
// It is made once before anything is journalled, and thrown away. That tells the caller what would
// be lost, and refuses whatever could not be rolled forward.
package repair

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/rootmeta/rootmeta/internal/engine/shard"
	"github.com/rootmeta/rootmeta/internal/engine/wakeup"
	"github.com/rootmeta/rootmeta/internal/method/objectrow"
	"github.com/rootmeta/rootmeta/internal/route/tiling"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/master/internal/bulk"
	"github.com/rootmeta/rootmeta/master/internal/change"
	"github.com/rootmeta/rootmeta/master/internal/job"
	"github.com/rootmeta/rootmeta/master/internal/keylock"
	"github.com/rootmeta/rootmeta/master/internal/reshape"
	"github.com/rootmeta/rootmeta/master/internal/servers"
	"github.com/rootmeta/rootmeta/master/internal/state"
	"github.com/rootmeta/rootmeta/master/internal/systable"
	"github.com/rootmeta/rootmeta/region"
)

// A Repairer runs repairs.
type Repairer struct {
	state      *state.State
	store      store.Store
	locks      *keylock.Locks
	roster     *servers.Roster
	placer     *reshape.Placer
	tables     *systable.Tables
	procedures *reshape.Procedures
	staging    *bulk.Staging
}

// New registers the procedure that repairs.
func New(st *state.State, s store.Store, locks *keylock.Locks, roster *servers.Roster, placer *reshape.Placer,
	tables *systable.Tables, procedures *reshape.Procedures, staging *bulk.Staging,
) *Repairer {
	r := &Repairer{state: st, store: s, locks: locks, roster: roster, placer: placer, tables: tables, procedures: procedures, staging: staging}
	procedures.Register(change.Repair, reshape.Kind{
		Locks: func(p *reshape.Procedure) []*keylock.Lock { return r.locksOf(r.recordOf(p)) }, Finish: r.finish, Reserve: r.reserve,
	})
	return r
}

// Repair mends the region that holds a key or, unless the request confirms that, only says what it would do.
func (r *Repairer) Repair(ctx context.Context, table, key string, req *wire.RepairRequest) error {
	// What to lock depends on the row, so it is read again under the locks.
	record := &wire.RepairRecord{Savepoint: req.GetSavepoint(), KeepUsers: req.GetKeepUsers()}
	row, err := r.tables.RowAt(ctx, table, key)
	if err != nil {
		return err
	}
	record.Row = rpc.WireRoute(row)
	release, err := r.locks.Acquire(ctx, r.locksOf(record)...)
	if err != nil {
		return err
	}
	defer release()
	now, err := r.tables.RowAt(ctx, table, key)
	if err != nil {
		return err
	} else if now.Region != row.Region {
		return region.Errorf(region.ErrUnavailable, "%s has just been split or merged", row.Name())
	}
	record.Row = rpc.WireRoute(now)
	if err := r.diagnose(ctx, record); errors.Is(err, errServed) {
		return r.rewrite(ctx, now, req)
	} else if err != nil {
		return err
	}
	if !req.GetConfirm() {
		job.Of(ctx).Update(func(status *wire.Job) { status.Routes, status.Faults = record.GetDamaged(), record.GetFindings() })
		return nil
	}
	p := reshape.NewProcedure(ctx, change.Repair, table, "it was damaged")
	record.Epoch = r.state.Counters.Epochs(1)
	record.Findings = slices.DeleteFunc(record.Findings, func(f *wire.Fault) bool { return f.GetFault() != findingDamaged })
	return r.procedures.Begin(ctx, p, r.state.Repairs.Put(p.Id, record))
}

func (r *Repairer) recordOf(p *reshape.Procedure) *wire.RepairRecord {
	record, _ := r.state.Repairs.Get(p.Id)
	return record
}

// reserve holds the damaged region's row, until the change that opens it again does.
func (r *Repairer) reserve(p *reshape.Procedure, c *reshape.Reservations) {
	if p.Change.Next() == nil {
		c.Rows = []region.Route{rpc.Route(r.recordOf(p).GetRow())}
	}
}

// locksOf covers the predecessors of a region that has never opened, since its sibling would open
// them too. Repairs of the index take turns: each reads the regions beside its own.
func (r *Repairer) locksOf(record *wire.RepairRecord) []*keylock.Lock {
	row := rpc.Route(record.GetRow())
	keys := tiling.Extent(r.sources(row))
	var locks []*keylock.Lock
	if region.IsIndex(row.Table) {
		locks = append(locks, keylock.On("repair/"+row.Table))
	}
	if staged := record.GetSavepoint(); staged != nil {
		locks = append(locks, bulk.StagingLock(staged.GetStaging()))
	}
	return append(locks, keylock.OnRange(row.Table, keys))
}

// sources returns the regions whose shards hold a row's state: its own, unless it has never opened.
func (r *Repairer) sources(row region.Route) []region.Route {
	if predecessors := r.state.PredecessorsOf(row); len(predecessors) > 0 {
		return predecessors
	}
	return []region.Route{row}
}

func (r *Repairer) finish(ctx context.Context, p *reshape.Procedure) error {
	record := r.recordOf(p)
	row := rpc.Route(record.GetRow())
	if p.Change.Next() == nil {
		rows := []region.Route{row}
		if err := r.roster.Commands.Close(ctx, rows, wire.Close_REASON_MOVING); err != nil {
			return err
		}
		if r.procedures.ReservationsOn(row.Table).Seal != "" { // Whatever is copied from now on waits for the new image.
			if err := r.state.Commit(r.state.Recopy.Put(state.TableKey(row.UID), &wire.Flag{})); err != nil {
				return err
			}
		}
		for _, damaged := range record.GetDamaged() {
			if err := job.RetryUntilDone(ctx, func() error { return r.replaceShard(ctx, p, record, rpc.Route(damaged).Region) }); err != nil {
				return err
			}
		}
		p.Change = r.procedures.Reassignment(change.Repair, rows, func(int) string { return row.Server })
		if err := r.procedures.Save(p); err != nil {
			return err
		}
	}
	edits, err := r.procedures.RunChange(ctx, p)
	if err != nil {
		return err
	}
	for _, damaged := range record.GetDamaged() {
		found := findings{of: rpc.Route(damaged).Region}
		found.add(findingEvidence, "the old files are in %s/%s", region.Escape(r.store.String()), shard.Quarantine(found.of, record.GetEpoch()))
		record.Findings = append(record.Findings, found.list...)
	}
	p.Job.AddRoutes(p.Change.To...)
	p.Job.Update(func(status *wire.Job) { status.Faults = record.GetFindings() })
	if staged := record.GetSavepoint(); staged != nil {
		edits = append(edits, r.state.Stagings.Delete(staged.GetStaging())) // The sweep of stagings then deletes the files.
	}
	var outcome error
	if why := p.Change.Reasons[row.Hash()]; why != "" {
		outcome = fmt.Errorf("%s was repaired but did not open, and will be tried elsewhere: %s", row.Name(), why)
	}
	return r.procedures.End(p, outcome, append(edits, r.state.Repairs.Delete(p.Id))...)
}

// replaceShard journals the findings, and whatever the new rows rely on, before the image is written.
func (r *Repairer) replaceShard(ctx context.Context, p *reshape.Procedure, record *wire.RepairRecord, damaged region.Region) error {
	if objectrow.Holds(damaged.UID) { // Alarms that had fired may be back.
		if _, err := wakeup.Set(ctx, r.store, damaged, record.GetEpoch()); err != nil {
			return err
		}
	}
	return shard.Replace(ctx, r.store, damaged, record.GetEpoch(), record.GetImageId(), func() (shard.Contents, store.Store, error) {
		s, err := r.build(ctx, record, damaged, record.GetEpoch())
		if err != nil {
			return shard.Contents{}, nil, err
		}
		record.Findings = append(slices.DeleteFunc(record.Findings, func(f *wire.Fault) bool {
			return f.GetRegion() == damaged.Name() && f.GetFault() != findingDamaged // an earlier try's
		}), s.list...)
		return s.contents, s.chunks, r.state.Commit(append(s.edits, r.state.Repairs.Put(p.Id, record))...)
	})
}
