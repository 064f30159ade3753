package repair

import (
	"context"
	"errors"
	"fmt"

	"github.com/rootmeta/rootmeta/internal/engine/shard"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/master/internal/job"
	"github.com/rootmeta/rootmeta/master/internal/salvage"
	"github.com/rootmeta/rootmeta/region"
)

var errServed = errors.New("its server serves it")

// diagnose adds to the record which shards are damaged, and what mending them would do.
func (r *Repairer) diagnose(ctx context.Context, record *wire.RepairRecord) error {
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
		why, _ := r.placer.WhyUnassigned(row)
		return region.Errorf(region.ErrConflict, "%s is not damaged: %s", row.Name(), why)
	}
	if region.IsIndex(row.Table) { // Nobody serves a sound predecessor either, so its rows could not be fitted to.
		record.Damaged = sources
	}
	for _, damaged := range record.Damaged {
		s, err := r.build(ctx, record, rpc.Route(damaged).Region, salvage.TrialEpoch)
		if err != nil {
			return err
		}
		record.Findings = append(record.Findings, s.list...)
	}
	return nil
}

// ownersDamage returns the damage for which a region's server refuses it, if it has a server.
func (r *Repairer) ownersDamage(ctx context.Context, row region.Route) (damage, err error) {
	switch {
	case !r.roster.KeepsRows(row.Group):
		return nil, region.Errorf(region.ErrInvalid, "table %s is served by group %s, which keeps its own rows", row.Table, row.Group)
	case r.state.Restores.Has(row.Table):
		return nil, region.Errorf(region.ErrConflict, "table %s is being restored from a savepoint; run that restore again", row.Table)
	case row.Server == "":
		return nil, nil
	}
	loads, err := r.roster.Commands.Measure(ctx, row)
	if err != nil {
		return nil, err
	}
	switch refusal := rpc.Error(loads[0].GetError()); {
	case refusal == nil:
		return nil, errServed
	case errors.Is(refusal, region.ErrDamaged):
		return refusal, nil
	default:
		return nil, region.Errorf(region.ErrUnavailable, "cannot tell whether %s is damaged: %v", row.Name(), refusal)
	}
}

// rewrite mends a region that is damaged in the store, and still served from its server's own copy.
// Nothing is lost and no owner changes, so that needs no procedure.
func (r *Repairer) rewrite(ctx context.Context, row region.Route, req *wire.RepairRequest) error {
	verify := func(mode wire.Verify_Mode) error {
		failures, err := r.roster.Commands.Verify(ctx, mode, row)
		if err != nil {
			return region.Errorf(region.ErrUnavailable, "cannot tell whether %s is damaged: %v", row.Name(), err)
		}
		return failures[0]
	}
	damage := verify(wire.Verify_MODE_DEEP)
	switch {
	case damage == nil:
		return region.Errorf(region.ErrConflict, "%s is not damaged: %s serves it", row.Name(), region.Escape(row.Server))
	case !errors.Is(damage, region.ErrDamaged):
		return damage
	case req.GetSavepoint() != nil:
		return region.Errorf(region.ErrConflict, "%s still serves all of %s: repair it without the savepoint, and lose nothing", region.Escape(row.Server), row.Name())
	}
	found := findings{of: row.Region}
	found.add(findingDamaged, "%v", damage)
	found.add(findingKept, "every row: %s still has them, and writes them to the store again", region.Escape(row.Server))
	if req.GetConfirm() {
		if err := verify(wire.Verify_MODE_REWRITE); err != nil {
			return fmt.Errorf("%s could not be written again from its server's copy; run the repair again to see what else can be done: %w", row.Name(), err)
		}
	}
	job.Of(ctx).AddRoutes(row)
	job.Of(ctx).Update(func(status *wire.Job) { status.Faults, status.Changed = found.list, req.GetConfirm() })
	return nil
}
