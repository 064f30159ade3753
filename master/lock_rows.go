package master

import (
	"cmp"
	"context"
	"slices"

	"github.com/rootmeta/rootmeta/meta"
	"github.com/rootmeta/rootmeta/region"
)

// lockRows finds some rows, and locks their keys. The rows that it returns were found under the lock.
func (r *reign) lockRows(ctx context.Context, find func() ([]region.Route, error)) (rows []region.Route, release func(), err error) {
	for rows, err = find(); err == nil; {
		keys := extent(rows)
		if release, err = r.locks.acquire(ctx, rangeLock(rows[0].Table, keys)); err != nil {
			break
		}
		if rows, err = find(); err == nil && keys.Intersect(extent(rows)) == extent(rows) {
			return rows, release, nil
		}
		release()
	}
	return nil, nil, err
}

// lockRegion locks the region that holds a key.
func (r *reign) lockRegion(ctx context.Context, table, key string) (region.Route, func(), error) {
	rows, release, err := r.lockRows(ctx, func() ([]region.Route, error) {
		row, err := r.rowAt(ctx, table, key)
		return []region.Route{row}, err
	})
	if err != nil {
		return region.Route{}, nil, err
	}
	return rows[0], release, nil
}

// takeUnchanged locks those of the rows that are free, and returns the ones that still read the
// same. The rows are of one table, in order.
func (r *reign) takeUnchanged(ctx context.Context, rows []region.Route) (unchanged []region.Route, release func(), err error) {
	taken, release := r.locks.takeFree(rows)
	if len(taken) == 0 {
		return nil, release, nil
	}
	l := rowsOf(taken[0].Table, region.Range{})
	l.span = region.Range{Start: meta.Key(taken[0].Region), End: meta.Key(taken[len(taken)-1].Region) + "\x00"}
	for _, route := range taken {
		if !slices.Contains(l.startCodes, route.StartCode) {
			l.startCodes = append(l.startCodes, route.StartCode)
		}
	}
	for page, err := range r.pages(ctx, l) {
		if err != nil {
			release()
			return nil, nil, err
		}
		for _, row := range page {
			i, found := slices.BinarySearchFunc(taken, row.Start, func(t region.Route, start string) int { return cmp.Compare(t.Start, start) })
			if found && taken[i].Epoch == row.Epoch {
				unchanged = append(unchanged, row)
			}
		}
	}
	return unchanged, release, nil
}
