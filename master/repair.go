package master

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/rootmeta/rootmeta/internal/engine/shard"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// A repair closes a damaged region, gives its shard a new image, and opens it again as a move would.
// The region keeps its name, as -ROOT- must. The image is made on a workbench: from what is good of
// the shard, from a savepoint's rows, or for an index from the evidence that repair_index.go gathers.
//
// It is made once before anything is journalled, and thrown away. That tells the caller what would
// be lost, and refuses whatever could not be rolled forward.

// repairs is the Repair service.
type repairs struct {
	wire.UnimplementedRepairServer
	master *Master
}

func (s repairs) RepairRegion(ctx context.Context, req *wire.RepairRequest) (*wire.Job, error) {
	table, key, err := tableAndKey(req.GetTable(), req.GetKey())
	if err == nil && req.GetSavepoint() != nil {
		_, err = userName(table)
		err = cmp.Or(err, checkBulkID(req.GetSavepoint().GetStaging()))
	}
	if err != nil {
		return nil, err
	}
	return s.master.request(ctx, req.GetRequestId(), func(ctx context.Context, r *reign) error { return r.repair(ctx, table, key, req) })
}

func (s repairs) StageRows(ctx context.Context, req *wire.StageEntriesRequest) (*wire.Job, error) {
	fault := cmp.Or(checkBulkID(req.GetStaging()), checkStagedSize(req))
	return bulk{master: s.master}.now(req.GetTable(), fault, func(r *reign, _ string) error {
		return r.stage(ctx, req.GetStaging(), req.GetIndex(), req.GetBatch())
	})
}

func (r *reign) repair(ctx context.Context, table, key string, req *wire.RepairRequest) error {
	// What to lock depends on the row, so it is read again under the locks.
	record := &wire.RepairRecord{Savepoint: req.GetSavepoint()}
	row, err := r.rowAt(ctx, table, key)
	if err != nil {
		return err
	}
	record.Row = rpc.WireRoute(row)
	release, err := r.locks.acquire(ctx, r.repairLocks(record)...)
	if err != nil {
		return err
	}
	defer release()
	now, err := r.rowAt(ctx, table, key)
	if err != nil {
		return err
	} else if now.Region != row.Region {
		return region.Errorf(region.ErrUnavailable, "%s has just been split or merged", row.Name())
	}
	record.Row = rpc.WireRoute(now)
	if err := r.diagnose(ctx, record); err != nil {
		return err
	}
	if !req.GetConfirm() {
		jobOf(ctx).update(func(status *wire.Job) { status.Routes, status.Faults = record.GetDamaged(), record.GetFindings() })
		return nil
	}
	p := newProcedure(ctx, kindRepair, table, "it was damaged")
	record.Epoch = r.counters.epochs(1)
	record.Findings = slices.DeleteFunc(record.Findings, func(f *wire.Fault) bool { return f.GetFault() != findingDamaged })
	if err := r.save(p, new(edit).put(keyRepair+p.Id, record)); err != nil {
		return err
	}
	return r.finishRepair(ctx, p)
}

func (r *reign) repairOf(p *procedure) *wire.RepairRecord {
	var record wire.RepairRecord
	r.state.get(keyRepair+p.Id, &record)
	return &record
}

// repairLocks covers the predecessors of a region that has never opened, since its sister would open
// them too. Repairs of the index take turns: each reads the regions beside its own.
func (r *reign) repairLocks(record *wire.RepairRecord) []*lock {
	row := rpc.Route(record.GetRow())
	keys := extent(r.sources(row))
	var locks []*lock
	if region.IsIndex(row.Table) {
		locks = append(locks, rangeLock(keyRepair+row.Table, region.Range{}))
	}
	if staged := record.GetSavepoint(); staged != nil {
		locks = append(locks, stagingLock(staged.GetStaging()))
	}
	return append(locks, rangeLock(row.Table, keys))
}

// sources returns the regions whose shards hold a row's state: its own, unless it has never opened.
func (r *reign) sources(row region.Route) []region.Route {
	if predecessors := r.inheritance(row); len(predecessors) > 0 {
		return predecessors
	}
	return []region.Route{row}
}

// diagnose adds to the record which shards are damaged, and what mending them would do.
func (r *reign) diagnose(ctx context.Context, record *wire.RepairRecord) error {
	row := rpc.Route(record.GetRow())
	refusal, err := r.ownersDamage(ctx, row)
	if err != nil {
		return err
	}
	var sources []*wire.Route
	for _, source := range r.sources(row) {
		left, err := shard.Salvage(ctx, r.store, source.Region, store.NewMemory())
		if err != nil {
			return err
		}
		if len(left.Damage) == 0 && refusal != nil {
			left.Damage = []string{refusal.Error()}
		}
		found := findings{of: source.Region}
		for _, damage := range left.Damage {
			found.add(findingDamaged, "%s", damage)
		}
		sources, record.ImageId = append(sources, rpc.WireRoute(source)), max(record.ImageId, left.FreeID)
		if len(left.Damage) > 0 {
			record.Damaged, record.Findings = append(record.Damaged, rpc.WireRoute(source)), append(record.Findings, found.list...)
		}
	}
	if len(record.Damaged) == 0 {
		return region.Errorf(region.ErrConflict, "%s is not damaged: %s", row.Name(), r.whyVacant(row))
	}
	if region.IsIndex(row.Table) { // Nobody serves a sound predecessor either, so its rows could not be fitted to.
		record.Damaged = sources
	}
	for _, damaged := range record.Damaged {
		m, err := r.mend(ctx, record, rpc.Route(damaged).Region, trialEpoch)
		if err != nil {
			return err
		}
		record.Findings = append(record.Findings, m.list...)
	}
	return nil
}

// ownersDamage returns the damage for which a region's server refuses it, if it has a server.
func (r *reign) ownersDamage(ctx context.Context, row region.Route) (damage, err error) {
	switch {
	case row.Group != "":
		return nil, region.Errorf(region.ErrInvalid, "table %s is served by group %s, which keeps its own rows", row.Table, row.Group)
	case r.state.has(keyRestore + row.Table):
		return nil, region.Errorf(region.ErrConflict, "table %s is being restored from a savepoint; run that restore again", row.Table)
	case row.Server == "":
		return nil, nil
	}
	loads, err := r.measure(ctx, []region.Route{row})
	if err != nil {
		return nil, err
	}
	switch refusal := rpc.Error(loads[0].GetError()); {
	case refusal == nil:
		return nil, region.Errorf(region.ErrConflict, "%s is not damaged: %s serves it", row.Name(), region.Escape(row.Server))
	case errors.Is(refusal, region.ErrDamaged):
		return refusal, nil
	default:
		return nil, region.Errorf(region.ErrUnavailable, "cannot tell whether %s is damaged: %v", row.Name(), refusal)
	}
}

func (r *reign) finishRepair(ctx context.Context, p *procedure) error {
	record := r.repairOf(p)
	row := rpc.Route(record.GetRow())
	if p.change.next() == nil {
		rows := []region.Route{row}
		if err := r.closeRegions(ctx, closeRegions{rows, wire.Close_REASON_MOVING}); err != nil {
			return err
		}
		if r.sealOf(row.Table) != "" { // Whatever is copied from now on waits for the new image.
			if err := r.commit(new(edit).put(recopyKey(row.UID), &wire.Flag{})); err != nil {
				return err
			}
		}
		for _, damaged := range record.GetDamaged() {
			if err := persist(ctx, func() error { return r.replaceShard(ctx, p, record, rpc.Route(damaged).Region) }); err != nil {
				return err
			}
		}
		p.change = r.reassignment(kindRepair, rows, []region.Route{wish(row.Region, "", row.Server)})
		if err := r.save(p, &edit{}); err != nil {
			return err
		}
	}
	e, err := r.runChange(ctx, p)
	if err != nil {
		return err
	}
	for _, damaged := range record.GetDamaged() {
		found := findings{of: rpc.Route(damaged).Region}
		found.add(findingEvidence, "the old files are in %s/%s", region.Escape(r.store.String()), shard.Quarantine(found.of, record.GetEpoch()))
		record.Findings = append(record.Findings, found.list...)
	}
	p.job.setRoutes(p.change.to)
	p.job.update(func(status *wire.Job) { status.Faults = record.GetFindings() })
	if staged := record.GetSavepoint(); staged != nil {
		e.delete(keyStaged + staged.GetStaging()) // The sweep of stagings then deletes the files.
	}
	var outcome error
	if why := p.change.reasons[row.Hash()]; why != "" {
		outcome = fmt.Errorf("%s was repaired but did not open, and will be tried elsewhere: %s", row.Name(), why)
	}
	return r.end(p, e.delete(keyRepair+p.Id), outcome)
}

// replaceShard journals the findings, and whatever the new rows rely on, before the image is written.
func (r *reign) replaceShard(ctx context.Context, p *procedure, record *wire.RepairRecord, damaged region.Region) error {
	return shard.Replace(ctx, r.store, damaged, record.GetEpoch(), record.GetImageId(), func() (shard.Contents, store.Store, error) {
		m, err := r.mend(ctx, record, damaged, record.GetEpoch())
		if err != nil {
			return shard.Contents{}, nil, err
		}
		record.Findings = append(slices.DeleteFunc(record.Findings, func(f *wire.Fault) bool {
			return f.GetRegion() == damaged.Name() && f.GetFault() != findingDamaged // an earlier try's
		}), m.list...)
		return m.contents, m.chunks, r.commit(m.edit.put(keyRepair+p.Id, record))
	})
}
