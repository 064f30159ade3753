package reshape

import (
	"cmp"
	"context"
	"slices"

	"github.com/rootmeta/rootmeta/internal/route/tiling"
	"github.com/rootmeta/rootmeta/master/internal/keylock"
	"github.com/rootmeta/rootmeta/master/internal/systable"
	"github.com/rootmeta/rootmeta/meta"
	"github.com/rootmeta/rootmeta/region"
)

// lockRows finds some rows, and locks their keys. The rows that it returns were found under the lock.
func (ps *Procedures) lockRows(ctx context.Context, find func() ([]region.Route, error)) (rows []region.Route, release func(), err error) {
	for rows, err = find(); err == nil; {
		keys := tiling.Extent(rows)
		if release, err = ps.locks.Acquire(ctx, keylock.OnRange(rows[0].Table, keys)); err != nil {
			break
		}
		if rows, err = find(); err == nil && keys.Intersect(tiling.Extent(rows)) == tiling.Extent(rows) {
			return rows, release, nil
		}
		release()
	}
	return nil, nil, err
}

// lockRegion locks the region that holds a key.
func (ps *Procedures) lockRegion(ctx context.Context, table, key string) (region.Route, func(), error) {
	rows, release, err := ps.lockRows(ctx, func() ([]region.Route, error) {
		row, err := ps.tables.RowAt(ctx, table, key)
		return []region.Route{row}, err
	})
	if err != nil {
		return region.Route{}, nil, err
	}
	return rows[0], release, nil
}

// WithUnchanged locks those of the rows that are free, without waiting, and runs work on the ones that
// still read the same, if there are any. The rows are of one table, in order.
func WithUnchanged(ctx context.Context, locks *keylock.Locks, tables *systable.Tables, rows []region.Route, work func([]region.Route) error) error {
	taken, release := locks.TakeFree(rows)
	defer release()
	return ifUnchanged(ctx, tables, taken, work)
}

// WithUnchangedSince is [WithUnchanged] for rows that were read from their owner after a moment. It seldom has to read them again.
func WithUnchangedSince(ctx context.Context, locks *keylock.Locks, tables *systable.Tables, read keylock.Moment, rows []region.Route, work func([]region.Route) error) error {
	taken, release := locks.TakeFree(rows)
	defer release()
	if len(taken) > 0 && locks.Undisturbed(read, taken[0].Table, tiling.Extent(taken)) {
		return work(taken)
	}
	return ifUnchanged(ctx, tables, taken, work)
}

func ifUnchanged(ctx context.Context, tables *systable.Tables, taken []region.Route, work func([]region.Route) error) error {
	if len(taken) == 0 {
		return nil
	}
	l := systable.RowsOf(taken[0].Table, region.Range{})
	l.Span = region.Range{Start: meta.Key(taken[0].Region), End: meta.Key(taken[len(taken)-1].Region) + "\x00"}
	for _, route := range taken {
		if !slices.Contains(l.StartCodes, route.StartCode) {
			l.StartCodes = append(l.StartCodes, route.StartCode)
		}
	}
	unchanged := make([]region.Route, 0, len(taken))
	for page, err := range tables.Pages(ctx, l) {
		if err != nil {
			return err
		}
		for _, row := range page {
			i, found := slices.BinarySearchFunc(taken, row.Start, func(t region.Route, start string) int { return cmp.Compare(t.Start, start) })
			if found && taken[i].Epoch == row.Epoch {
				unchanged = append(unchanged, row)
			}
		}
	}
	if len(unchanged) == 0 {
		return nil
	}
	return work(unchanged)
}
