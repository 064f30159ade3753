package master

import (
	"context"
	"errors"
	"time"

	"github.com/rootmeta/rootmeta/meta"
	"github.com/rootmeta/rootmeta/region"
)

// mergeAt removes a boundary for a user.
func (r *reign) mergeAt(ctx context.Context, table, key string) error {
	key, err := boundaryAt(table, key)
	if err != nil {
		return err
	}
	if key == "" {
		return region.Errorf(region.ErrInvalid, "the start of %s is not a boundary between two regions", table)
	}
	rows, release, err := r.lockRows(ctx, func() ([]region.Route, error) { return r.rowsAround(ctx, table, key) })
	if err != nil {
		return err
	}
	defer release()
	if len(rows) == 1 {
		jobOf(ctx).setRoutes(rows)
		return nil
	}
	return r.merge(ctx, rows[0], rows[1], "requested")
}

// rowsAround returns the rows on each side of a boundary, or the one that spans the key if it is none.
func (r *reign) rowsAround(ctx context.Context, table, key string) ([]region.Route, error) {
	right, err := r.rowAt(ctx, table, key)
	if err != nil || right.Start != key {
		return []region.Route{right}, err
	}
	left, found, err := r.rowBefore(ctx, table, meta.Boundary(table, key))
	if err == nil && !found {
		err = region.Errorf(region.ErrUnavailable, "no region of %s comes before %s", table, right.Name())
	}
	return []region.Route{left, right}, err
}

// merge joins two neighbours, on the left one's server. The caller holds their lock.
func (r *reign) merge(ctx context.Context, left, right region.Route, reason string) error {
	if left.End != right.Start {
		return region.Errorf(region.ErrDamaged, "%s and %s do not meet; run `rootmeta check`", left.Name(), right.Name())
	}
	if err := errors.Join(r.checkReshape(left), r.checkReshape(right)); err != nil {
		return err
	}
	from := []region.Route{left, right}
	if right.StartCode != left.StartCode {
		if err := r.prepare(ctx, right.StartCode, from[1:], true); err != nil {
			return err
		}
	}
	if err := r.prepare(ctx, left.StartCode, from, true); err != nil {
		return err
	}
	merged := left.Region
	merged.End, merged.ID = right.End, r.counters.regionID(left.Table, time.Now())
	to := []region.Route{wish(merged, left.Group, left.Server)}
	return r.makeChange(ctx, change{kind: kindMerge, phase: closing, from: from, to: to, predecessors: from}, reason)
}
