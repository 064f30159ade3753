package master

import (
	"context"
	"time"

	"github.com/rootmeta/rootmeta/meta"
	"github.com/rootmeta/rootmeta/region"
)

// boundaryAt returns the key at which a table may be cut, for one that was asked for.
func boundaryAt(table, key string) (string, error) {
	switch table {
	case region.RootTable:
		return "", region.Errorf(region.ErrInvalid, "%s is always one region: it is what keeps a lookup to three hops", table)
	case region.MetaTable:
		boundary, ok := meta.BoundaryOf(key)
		if key == "" {
			return "", nil
		} else if !ok {
			return "", region.Errorf(region.ErrInvalid, "%s is not a key of %s", region.Escape(key), table)
		}
		return boundary, nil
	}
	return key, nil
}

// splitAt adds a boundary for a user. One that the master had made becomes the user's.
func (r *reign) splitAt(ctx context.Context, table, key string) error {
	key, err := boundaryAt(table, key)
	if err != nil {
		return err
	}
	parent, release, err := r.lockRegion(ctx, table, key)
	if err != nil {
		return err
	}
	defer release()
	if parent.Start != key {
		return r.split(ctx, parent, key, "requested")
	}
	jobOf(ctx).setRoutes([]region.Route{parent})
	if r.state.has(softKey(parent)) {
		return r.commit(new(edit).delete(softKey(parent)))
	}
	return nil
}

// split cuts a region at a key inside it. The caller holds its lock. Both daughters start on the
// parent's server, which has their rows already.
func (r *reign) split(ctx context.Context, parent region.Route, key, reason string) error {
	if err := r.checkReshape(parent); err != nil {
		return err
	}
	if err := r.prepare(ctx, parent.StartCode, []region.Route{parent}, true); err != nil {
		return err
	}
	left, right := parent.Region, parent.Region
	left.End, right.Start = key, key
	left.ID = r.counters.regionID(parent.Table, time.Now())
	right.ID = left.ID
	from := []region.Route{parent}
	to := []region.Route{wish(left, parent.Group, parent.Server), wish(right, parent.Group, parent.Server)}
	return r.makeChange(ctx, change{kind: kindSplit, phase: closing, from: from, to: to, predecessors: from}, reason)
}

// checkReshape refuses a region that has never opened since it was split or merged: its state is
// still its predecessors', which its own successors would not know.
func (r *reign) checkReshape(route region.Route) error {
	if r.state.has(heirKey(route)) {
		return region.Errorf(region.ErrUnavailable, "%s has not opened since it was made", route.Name())
	}
	return nil
}
