// Package bulk fills tables so that clients see all of the new rows or none: it restores savepoints,
// and migrates files. Both write through a seal, which keeps clients out meanwhile.
package bulk

import (
	"context"
	"slices"
	"time"

	"github.com/rootmeta/rootmeta/internal/catalog"
	"github.com/rootmeta/rootmeta/internal/method/objectrow"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/master/internal/change"
	"github.com/rootmeta/rootmeta/master/internal/job"
	"github.com/rootmeta/rootmeta/master/internal/keylock"
	"github.com/rootmeta/rootmeta/master/internal/reshape"
	"github.com/rootmeta/rootmeta/master/internal/schema"
	"github.com/rootmeta/rootmeta/master/internal/state"
	"github.com/rootmeta/rootmeta/master/internal/systable"
	"github.com/rootmeta/rootmeta/region"
)

// A restore of one table is two procedures, with the caller's work between them:
//
//	begin   make the table hidden, and those of its regions that will get rows, sealed
//	        ... the caller writes rows through the seal, and keeps renewing. No lock is held.
//	commit  show the table, make its empty regions, and unseal
//
// Until the second is journalled the table can be dropped, and is if its caller falls silent.
const (
	kindBeginRestore  change.Kind = "restore"
	kindCommitRestore change.Kind = "reveal"
)

// Restores are the tables that callers fill from savepoints.
type Restores struct {
	state      *state.State
	jobs       *job.Runner
	locks      *keylock.Locks
	system     *systable.Tables
	procedures *reshape.Procedures
	tables     *schema.Tables
	seals      *Seals
	boundaries *systable.Boundaries
}

// NewRestores registers the two procedures of a restore.
func NewRestores(st *state.State, jobs *job.Runner, locks *keylock.Locks, system *systable.Tables,
	procedures *reshape.Procedures, tables *schema.Tables, seals *Seals, boundaries *systable.Boundaries) *Restores {
	r := &Restores{state: st, jobs: jobs, locks: locks, system: system, procedures: procedures, tables: tables, seals: seals, boundaries: boundaries}
	procedures.Register(kindBeginRestore, reshape.Kind{
		Locks:  func(p *reshape.Procedure) []*keylock.Lock { return keylock.ToRestore(p.Table, p.Uid) },
		Finish: r.finishBegin, BeforePublish: seals.sealNew,
	})
	procedures.Register(kindCommitRestore, reshape.Kind{
		Locks:  func(p *reshape.Procedure) []*keylock.Lock { return keylock.ToCreateOrDrop(p.Table) },
		Finish: r.finishCommit, Reserve: reserveUnmade,
	})
	return r
}

// reserveUnmade keeps a repair from making regions while the procedure still does.
func reserveUnmade(p *reshape.Procedure, c *reshape.Reservations) {
	if p.Progress < p.Total {
		c.Made = reshape.NoKeys
	}
}

// Begin makes a hidden table for its caller to fill.
func (r *Restores) Begin(ctx context.Context, name string, plan *wire.BeginRestoreRequest) error {
	if filled := len(plan.GetFilled()) > 0; filled || objectrow.Holds(plan.GetUid()) {
		if err := r.tables.CheckRowStore(name, plan.GetGroup(), filled); err != nil {
			return err
		}
	}
	if err := r.FreeName(ctx, name); err != nil {
		return err
	}
	if plan.GetReplaces() != "" {
		err := r.jobs.Run(func(ctx context.Context) error {
			return r.dropIfEmpty(ctx, name, plan.GetReplaces(), plan.GetRestore())
		})
		if err != nil {
			return err
		}
	}
	release, err := r.locks.Acquire(ctx, keylock.ToRestore(name, plan.GetUid())...)
	if err != nil {
		return err
	}
	defer release()
	if err := schema.CheckRestorable(ctx, r.system, name, plan.GetUid()); err != nil {
		return err
	}
	if err := r.state.Counters.RestoreEpoch(plan.GetEpoch(), time.Now()); err != nil {
		return err
	}
	p := reshape.NewProcedure(ctx, kindBeginRestore, name, "restored from a savepoint")
	if plan.GetLoad() {
		p.Reason = "loaded from a file"
	}
	p.Uid, p.Group, p.Seal = plan.GetUid(), plan.GetGroup(), plan.GetRestore()
	p.RegionId, p.Total = r.state.Counters.RegionID(name, time.Now()), uint64(len(plan.GetFilled()))
	return r.procedures.Begin(ctx, p, r.state.Plans.Put(p.Uid, plan), r.state.Restores.Put(name, &wire.Restore{Id: p.Seal, Uid: p.Uid, Group: p.Group}))
}

func (r *Restores) finishBegin(ctx context.Context, p *reshape.Procedure) error {
	plan, _ := r.state.Plans.Get(p.Uid)
	note := r.tables.NoteRecreated
	if plan.GetLoad() {
		note = r.tables.NoteRebirth
	}
	if err := job.RetryUntilDone(ctx, func() error { return note(ctx, p) }); err != nil {
		return err
	}
	if err := r.makeRegions(ctx, p, plan, catalog.Restoring, plan.GetFilled()); err != nil {
		return err
	}
	return r.procedures.End(p, nil, r.state.Renewals.Heard(p.Seal))
}

// makeRegions puts the table in the catalog, in some state, and then makes some regions of its plan.
func (r *Restores) makeRegions(ctx context.Context, p *reshape.Procedure, plan *wire.BeginRestoreRequest, state catalog.State, regions []uint32) error {
	p.Show()
	if err := r.system.PutEntry(ctx, restoredEntry(p, plan, state)); err != nil {
		return err
	}
	bounds := slices.Concat([][]byte{nil}, plan.GetSplitKeys(), [][]byte{nil})
	return r.tables.MakeRegions(ctx, p, func(i uint64) region.Range {
		return region.Range{Start: string(bounds[regions[i]]), End: string(bounds[regions[i]+1])}
	})
}

func restoredEntry(p *reshape.Procedure, plan *wire.BeginRestoreRequest, state catalog.State) catalog.Entry {
	return catalog.Entry{
		Name: p.Table, UID: p.Uid, Group: p.Group, State: state,
		DataVersion: plan.GetDataVersion(), MigratedAt: plan.GetMigratedAt(), MigratedHash: plan.GetMigratedHash(),
	}
}

func emptyRegions(plan *wire.BeginRestoreRequest) (regions []uint32) {
	for n := range uint32(len(plan.GetSplitKeys()) + 1) {
		if _, filled := slices.BinarySearch(plan.GetFilled(), n); !filled {
			regions = append(regions, n)
		}
	}
	return regions
}

// restoreOf returns the record of a table that a restore is still filling.
func (r *Restores) restoreOf(name, id string) (*wire.Restore, error) {
	restore, found := r.state.Restores.Get(name)
	if !found || restore.GetId() != id {
		return nil, region.Errorf(region.ErrConflict, "the master gave up the restore of %s, after it heard nothing from this command; run it again", name)
	}
	return restore, nil
}

// Commit shows a table that its caller has filled.
func (r *Restores) Commit(ctx context.Context, name, id string) error {
	p := reshape.NewProcedure(ctx, kindCommitRestore, name, "restored from a savepoint")
	p.Locks = keylock.ToCreateOrDrop(name)
	release, err := r.locks.Acquire(ctx, p.Locks...)
	if err != nil {
		return err
	}
	defer release()
	restore, err := r.restoreOf(name, id)
	if err != nil {
		return err
	}
	plan, _ := r.state.Plans.Get(restore.GetUid())
	p.Uid, p.Group, p.RegionId, p.Total = restore.GetUid(), restore.GetGroup(), r.state.Counters.RegionID(name, time.Now()), uint64(len(emptyRegions(plan)))
	return r.procedures.Begin(ctx, p, r.state.Restores.Delete(name))
}

// finishCommit shows the table before any region of it answers: until one does, its clients wait.
func (r *Restores) finishCommit(ctx context.Context, p *reshape.Procedure) error {
	plan, _ := r.state.Plans.Get(p.Uid)
	if err := r.makeRegions(ctx, p, plan, catalog.Creating, emptyRegions(plan)); err != nil {
		return err
	}
	for indexes := range slices.Chunk(plan.GetAutomatic(), 1024) {
		var edits []state.Edit
		for _, i := range indexes {
			edits = append(edits, r.boundaries.Note(systable.Boundary{Table: p.Table, UID: p.Uid, Key: string(plan.GetSplitKeys()[i])}))
		}
		if err := r.state.Commit(edits...); err != nil {
			return err
		}
	}
	r.seals.freeKeys(p)
	if len(plan.GetFilled()) > 0 {
		if err := r.seals.unseal(ctx, p); err != nil {
			return err
		}
	}
	if err := r.system.PutEntry(ctx, restoredEntry(p, plan, catalog.Ready)); err != nil {
		return err
	}
	return r.procedures.End(p, nil, r.state.Plans.Delete(p.Uid))
}
