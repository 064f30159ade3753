package reshape

import (
	"context"
	"time"

	"github.com/rootmeta/rootmeta/master/internal/change"
	"github.com/rootmeta/rootmeta/master/internal/job"
	"github.com/rootmeta/rootmeta/master/internal/policy"
	"github.com/rootmeta/rootmeta/master/internal/state"
	"github.com/rootmeta/rootmeta/region"
)

// SplitAt adds a boundary for a user. One that the master had made becomes the user's.
func (ps *Procedures) SplitAt(ctx context.Context, table, key string) error {
	key, err := policy.BoundaryAt(table, key)
	if err != nil {
		return err
	}
	parent, release, err := ps.lockRegion(ctx, table, key)
	if err != nil {
		return err
	}
	defer release()
	if parent.Start != key {
		return ps.split(ctx, parent, key, "requested")
	}
	job.Of(ctx).AddRoutes(parent)
	if boundary := state.BoundaryKey(parent); ps.state.AutoBoundaries.Has(boundary) {
		return ps.state.Commit(ps.state.AutoBoundaries.Delete(boundary))
	}
	return nil
}

// TrySplit splits a region at a key inside it, if it is still as given and nothing else is changing it.
func (ps *Procedures) TrySplit(ctx context.Context, route region.Route, key, reason string) error {
	return WithUnchanged(ctx, ps.locks, ps.tables, []region.Route{route}, func(rows []region.Route) error {
		if rows[0].Region != route.Region { // The key was checked only against what was given.
			return nil
		}
		return ps.split(ctx, rows[0], key, reason)
	})
}

// split cuts a region at a key inside it. The caller holds its lock. Both daughters start on the
// parent's server, which has their rows already.
func (ps *Procedures) split(ctx context.Context, parent region.Route, key, reason string) error {
	from := []region.Route{parent}
	if err := ps.checkOpened(parent); err != nil {
		return err
	}
	if err := ps.roster.Prepare(ctx, parent.StartCode, from, true); err != nil {
		return err
	}
	left := change.Placement(parent.Region, parent.Group, parent.Server)
	left.ID = ps.state.Counters.RegionID(parent.Table, time.Now())
	right := left
	left.End, right.Start = key, key
	return ps.makeChange(ctx, change.Change{Kind: change.Split, Phase: change.Closing, From: from, To: []region.Route{left, right}, Predecessors: from}, reason)
}

// checkOpened refuses a region that has never opened since it was split or merged: its state is
// still its predecessors', which its own successors would not know.
func (ps *Procedures) checkOpened(route region.Route) error {
	if ps.state.Predecessors.Has(state.RegionKey(route)) {
		return region.Errorf(region.ErrUnavailable, "%s has not opened since it was made", route.Name())
	}
	return nil
}
