package reshape

import (
	"context"
	"errors"
	"time"

	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/master/internal/change"
	"github.com/rootmeta/rootmeta/master/internal/job"
	"github.com/rootmeta/rootmeta/master/internal/policy"
	"github.com/rootmeta/rootmeta/master/internal/state"
	"github.com/rootmeta/rootmeta/master/internal/systable"
	"github.com/rootmeta/rootmeta/master/internal/wording"
	"github.com/rootmeta/rootmeta/region"
)

// MergeAt removes a boundary for a user.
func (ps *Procedures) MergeAt(ctx context.Context, table, key string) error {
	key, err := policy.BoundaryAt(table, key)
	if err != nil {
		return err
	}
	if key == "" {
		return region.Errorf(region.ErrInvalid, "the start of %s is not a boundary between two regions", table)
	}
	rows, release, err := ps.lockRows(ctx, func() ([]region.Route, error) { return ps.tables.RowsAround(ctx, table, key) })
	if err != nil {
		return err
	}
	defer release()
	if len(rows) == 1 {
		job.Of(ctx).AddRoutes(rows...)
		return nil
	}
	for _, pin := range ps.state.Pins.Scan(state.TableKey(rows[0].UID), "") {
		// A region is under the pin that has its first key, so it must not reach across a pin's edge.
		if keys := rpc.Range(pin.GetRange()); keys.Start == key || keys.End == key {
			return region.Errorf(region.ErrInvalid, "%s of %s is pinned, which needs that boundary; `rootmeta unpin` it first", wording.Range(table, keys), table)
		}
	}
	return ps.merge(ctx, rows[0], rows[1], "requested")
}

// TryMerge merges two neighbours in a job of its own, if they are still as given, nothing else is
// changing them, and no user has asked for the boundary.
func (ps *Procedures) TryMerge(ctx context.Context, rows []region.Route, reason string) error {
	return WithUnchanged(ctx, ps.locks, ps.tables, rows, func(rows []region.Route) error {
		if len(rows) < 2 {
			return nil
		}
		boundary := systable.StartOf(rows[1])
		if automatic, err := ps.boundaries.Has(ctx, boundary); !automatic {
			return err
		}
		if err := ps.jobs.Run(func(ctx context.Context) error { return ps.merge(ctx, rows[0], rows[1], reason) }); err != nil {
			return err
		}
		return ps.boundaries.Forget(ctx, boundary)
	})
}

// merge joins two neighbours, on the left one's server. The caller holds their lock.
func (ps *Procedures) merge(ctx context.Context, left, right region.Route, reason string) error {
	if left.End != right.Start {
		return region.Errorf(region.ErrDamaged, "%s and %s do not meet; run `rootmeta check`", left.Name(), right.Name())
	}
	if err := errors.Join(ps.checkOpened(left), ps.checkOpened(right)); err != nil {
		return err
	}
	from := []region.Route{left, right}
	if right.StartCode != left.StartCode {
		if err := ps.roster.Commands.Prepare(ctx, right.StartCode, from[1:], true); err != nil {
			return err
		}
	}
	if err := ps.roster.Commands.Prepare(ctx, left.StartCode, from, true); err != nil {
		return err
	}
	merged := change.Placement(left.Region, left.Group, left.Server)
	merged.End, merged.ID = right.End, ps.state.Counters.RegionID(left.Table, time.Now())
	return ps.makeChange(ctx, change.Change{Kind: change.Merge, Phase: change.Closing, From: from, To: []region.Route{merged}, Predecessors: from}, reason)
}
