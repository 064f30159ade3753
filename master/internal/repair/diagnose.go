package repair

import (
	"context"
	"errors"

	"github.com/rootmeta/rootmeta/internal/engine/shard"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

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
		s, err := r.build(ctx, record, rpc.Route(damaged).Region, trialEpoch)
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
	case row.Group != "":
		return nil, region.Errorf(region.ErrInvalid, "table %s is served by group %s, which keeps its own rows", row.Table, row.Group)
	case r.state.Restores.Has(row.Table):
		return nil, region.Errorf(region.ErrConflict, "table %s is being restored from a savepoint; run that restore again", row.Table)
	case row.Server == "":
		return nil, nil
	}
	loads, err := r.roster.Measure(ctx, row)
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
