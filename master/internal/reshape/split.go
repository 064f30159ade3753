package reshape

import (
	"context"
	"time"

	"github.com/rootmeta/rootmeta/master/internal/change"
	"github.com/rootmeta/rootmeta/master/internal/job"
	"github.com/rootmeta/rootmeta/master/internal/policy"
	"github.com/rootmeta/rootmeta/master/internal/state"
	"github.com/rootmeta/rootmeta/master/internal/systable"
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
	if err := ps.boundaries.Forget(ctx, systable.Boundary{Table: table, UID: parent.UID, Key: key}); err != nil {
		return err
	}
	if parent.Start != key {
		return ps.split(ctx, parent, key, "requested")
	}
	job.Of(ctx).AddRoutes(parent)
	return nil
}

// EnsureBoundary is SplitAt as one step of a longer job, whose own outcome it must not be taken for.
func (ps *Procedures) EnsureBoundary(ctx context.Context, table, key string) error {
	if err := ps.jobs.Run(func(ctx context.Context) error { return ps.SplitAt(ctx, table, key) }); err != nil {
		return err
	}
	return ps.SplitAt(ctx, table, key) // That boundary was noted as automatic, and this finds it there.
}

// TrySplit splits a region in a job of its own, if it is still as given and nothing else is changing it.
// The key is from its server, and is not taken on trust.
func (ps *Procedures) TrySplit(ctx context.Context, route region.Route, key, reason string) error {
	key, err := policy.BoundaryAt(route.Table, key)
	if err != nil || key == route.Start || !route.Contains(key) || region.CheckKey(route.Table, key) != nil {
		return region.Errorf(region.ErrInvalid, "%s cannot be split at the key that its server has named", route.Name())
	}
	return WithUnchanged(ctx, ps.locks, ps.tables, []region.Route{route}, func(rows []region.Route) error {
		if rows[0].Region != route.Region { // The key was checked only against what was given.
			return nil
		}
		return ps.jobs.Run(func(ctx context.Context) error { return ps.split(ctx, rows[0], key, reason) })
	})
}

// split cuts a region at a key inside it. The caller holds its lock. Both daughters start on the
// parent's server, which has their rows already.
func (ps *Procedures) split(ctx context.Context, parent region.Route, key, reason string) error {
	from := []region.Route{parent}
	if err := ps.checkOpened(parent); err != nil {
		return err
	}
	if err := ps.roster.Commands.Prepare(ctx, parent.StartCode, from, true); err != nil {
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
