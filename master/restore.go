package master

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/catalog"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// A restore of one table is two procedures, with the caller's work between them:
//
//	restore  make the table hidden, and those of its regions that will get rows, sealed
//	         ... the caller writes rows through the seal, and keeps renewing. No lock is held.
//	reveal   show the table, make its empty regions, and unseal
//
// Until the second is journalled the table can be dropped, and is if its caller falls silent.

const (
	// A caller renews every second. After displaceAfter of silence its table gives way to
	// whoever wants the name, and after abandonAfter it is dropped in any case.
	displaceAfter = 3 * time.Second
	abandonAfter  = 20 * time.Second

	renewalPollEvery = 50 * time.Millisecond
)

func (r *reign) beginRestore(ctx context.Context, name string, plan *wire.BeginRestoreRequest) error {
	if err := r.displaceRestore(ctx, name); err != nil {
		return err
	}
	release, err := r.locks.acquire(ctx, restoreLocks(name, plan.GetUid())...)
	if err != nil {
		return err
	}
	defer release()
	if err := r.checkRestorable(ctx, name, plan.GetUid()); err != nil {
		return err
	}
	if err := r.counters.restoreEpoch(plan.GetEpoch(), time.Now()); err != nil {
		return err
	}
	p := newProcedure(ctx, kindRestore, name, "restored from a savepoint")
	p.Uid, p.Group, p.Seal = plan.GetUid(), plan.GetGroup(), plan.GetRestore()
	p.RegionId, p.Total = r.counters.regionID(name, time.Now()), uint64(len(plan.GetFilled()))
	e := new(edit).put(keyPlan+p.Uid, plan).put(keyRestore+name, &wire.Restore{Id: p.Seal, Uid: p.Uid, Group: p.Group})
	if err := r.save(p, e); err != nil {
		return err
	}
	return r.finishRestore(ctx, p)
}

// checkRestorable refuses a name or a uid that is in use. The caller holds their [restoreLocks].
func (r *reign) checkRestorable(ctx context.Context, name, uid string) error {
	for row, err := range r.client.Table(region.CatalogTable).Scan(ctx, catalog.Entries("")) {
		if err != nil {
			return err
		}
		switch e, _ := catalog.Decode(row.Key, row.Columns); { // A damaged row of this name is met below.
		case e.Name == name && e.Visible():
			return region.Errorf(region.ErrExists, "%s already exists with uid %s; it is never overwritten by the savepoint's, with uid %s", name, e.UID, uid)
		case e.Name != name && e.UID == uid: // The caller may have no right to know which.
			return region.Errorf(region.ErrExists, "cannot restore %s: another table or view has its uid %s", name, uid)
		}
	}
	return r.checkNameFree(ctx, name)
}

func (r *reign) finishRestore(ctx context.Context, p *procedure) error {
	p.job.show(p)
	plan := r.planOf(p)
	if err := r.writeRows(ctx, region.CatalogTable, putEntry(restoredEntry(p, plan, catalog.Restoring))); err != nil {
		return err
	}
	if err := r.createRanges(ctx, p, plannedRanges(plan, plan.GetFilled())); err != nil {
		return err
	}
	return r.end(p, r.heard(&edit{}, keyRenewed+p.Seal), nil)
}

func (r *reign) planOf(p *procedure) *wire.BeginRestoreRequest {
	var plan wire.BeginRestoreRequest
	r.state.get(keyPlan+p.Uid, &plan)
	return &plan
}

func restoredEntry(p *procedure, plan *wire.BeginRestoreRequest, state catalog.State) catalog.Entry {
	return catalog.Entry{
		Name: p.Table, UID: p.Uid, Group: p.Group, State: state,
		DataVersion: plan.GetDataVersion(), MigratedAt: plan.GetMigratedAt(), MigratedHash: plan.GetMigratedHash(),
	}
}

// plannedRanges returns the function that gives the keys of the ith of some regions of a plan.
func plannedRanges(plan *wire.BeginRestoreRequest, regions []uint32) func(i uint64) region.Range {
	bounds := slices.Concat([][]byte{nil}, plan.GetSplitKeys(), [][]byte{nil})
	return func(i uint64) region.Range {
		return region.Range{Start: string(bounds[regions[i]]), End: string(bounds[regions[i]+1])}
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
func (r *reign) restoreOf(name, id string) (*wire.Restore, error) {
	var restore wire.Restore
	if !r.state.get(keyRestore+name, &restore) || restore.GetId() != id {
		return nil, region.Errorf(region.ErrConflict, "the master gave up the restore of %s, after it heard nothing from this command; run it again", name)
	}
	return &restore, nil
}

func (r *reign) commitRestore(ctx context.Context, name, id string) error {
	p := newProcedure(ctx, kindReveal, name, "restored from a savepoint")
	finish, locks := r.body(p)
	release, err := r.locks.acquire(ctx, locks...)
	if err != nil {
		return err
	}
	defer release()
	restore, err := r.restoreOf(name, id)
	if err != nil {
		return err
	}
	p.Uid, p.Group, p.RegionId = restore.GetUid(), restore.GetGroup(), r.counters.regionID(name, time.Now())
	p.Total = uint64(len(emptyRegions(r.planOf(p))))
	if err := r.save(p, new(edit).delete(keyRestore+name)); err != nil {
		return err
	}
	return finish(ctx, p)
}

// finishReveal shows the table before any region of it answers: until one does, its clients wait.
func (r *reign) finishReveal(ctx context.Context, p *procedure, freeKeys func()) error {
	p.job.show(p)
	plan := r.planOf(p)
	if err := r.writeRows(ctx, region.CatalogTable, putEntry(restoredEntry(p, plan, catalog.Creating))); err != nil {
		return err
	}
	if err := r.createRanges(ctx, p, plannedRanges(plan, emptyRegions(plan))); err != nil {
		return err
	}
	freeKeys()
	if len(plan.GetFilled()) > 0 {
		if err := r.unseal(ctx, p); err != nil {
			return err
		}
	}
	if err := r.writeRows(ctx, region.CatalogTable, putEntry(restoredEntry(p, plan, catalog.Ready))); err != nil {
		return err
	}
	return r.end(p, new(edit).delete(keyPlan+p.Uid), nil)
}

// abandonRestore drops a table, if that restore is still filling it.
func (r *reign) abandonRestore(ctx context.Context, name, id, reason string) error {
	release, err := r.locks.acquire(ctx, nameLocks(name)...)
	if err != nil {
		return err
	}
	defer release()
	if restore, over := r.restoreOf(name, id); over == nil {
		p := newProcedure(ctx, kindDrop, name, reason)
		p.Uid, p.Group = restore.GetUid(), restore.GetGroup()
		if err := r.save(p, new(edit).delete(keyRestore+name).delete(keyPlan+p.Uid)); err != nil {
			return err
		}
		return r.finishDrop(ctx, p)
	}
	return nil
}

// dropIfSilent gives up the restore of a table whose caller has been silent for that long.
func (r *reign) dropIfSilent(name, id string, long time.Duration) error {
	return r.ownJob(func(ctx context.Context) error {
		// The caller is not expected to renew while the master is still making the table.
		release, err := r.locks.acquire(ctx, nameLocks(name)[0])
		if err != nil {
			return err
		}
		if release(); r.silence(keyRenewed+id) < long {
			return nil
		}
		return r.abandonRestore(ctx, name, id, "its restore was abandoned")
	})
}

// displaceRestore frees a name from a restore whose caller has gone. It returns as soon as the
// caller shows that it has not; the name is then found to be taken.
func (r *reign) displaceRestore(ctx context.Context, name string) error {
	var restore wire.Restore
	for asked := time.Now(); r.state.get(keyRestore+name, &restore); {
		switch silence := r.silence(keyRenewed + restore.GetId()); {
		case silence >= displaceAfter:
			if err := r.dropIfSilent(name, restore.GetId(), displaceAfter); err != nil {
				return err
			}
			asked = time.Now()
		case silence < time.Since(asked)-displaceAfter/2:
			return nil
		}
		if err := wait.Sleep(ctx, renewalPollEvery); err != nil {
			return err
		}
	}
	return nil
}

// reapRestores drops the tables of restores that were abandoned, and forgets those that are over.
func (r *reign) reapRestores() {
	for wait.Sleep(r.ctx, sweepEvery) == nil {
		for key, restore := range records[wire.Restore](r.state, keyRestore, "") {
			if r.silence(keyRenewed+restore.GetId()) >= abandonAfter && r.dropIfSilent(strings.TrimPrefix(key, keyRestore), restore.GetId(), abandonAfter) != nil {
				return
			}
		}
		for key := range withPrefix(r.state.frozen(), keyRenewed, "") {
			if r.silence(key) >= outcomeLife && r.commit(new(edit).delete(key)) != nil {
				return
			}
		}
	}
}

// restoreView does not look at the base: a view is linked when it is read, so views can come in any
// order, and one whose base is missing is inactive, as it was or would have been.
func (r *reign) restoreView(ctx context.Context, view catalog.Entry) error {
	if view.Name == view.Base {
		return region.Errorf(region.ErrInvalid, "view %s would be its own base: that is a cycle", catalog.Qualified(view.Name))
	}
	p := newProcedure(ctx, kindCatalog, view.Name, "restore view")
	p.Uid = view.UID
	return r.runCatalogEdit(ctx, p, func() ([]*wire.Mutation, error) {
		existing, _, err := r.entries(ctx)(view.Name)
		if existing == view {
			return nil, nil
		}
		return []*wire.Mutation{putEntry(view)}, cmp.Or(err, r.checkRestorable(ctx, view.Name, view.UID))
	})
}
