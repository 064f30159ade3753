package systable

import (
	"context"

	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/meta"
	"github.com/rootmeta/rootmeta/region"
	"github.com/rootmeta/rootmeta/root"
)

// RowAt returns the row that covers a key.
func (t *Tables) RowAt(ctx context.Context, table, key string) (region.Route, error) {
	row, found, err := t.rowBefore(ctx, table, meta.Probe(table, key))
	if err != nil || (found && row.Contains(key)) {
		return row, err
	}
	if _, err := t.Table(ctx, table); err != nil {
		return region.Route{}, err
	}
	return region.Route{}, region.Errorf(region.ErrUnavailable, "no region of %s covers %s yet", table, region.FormatKey(table, key))
}

// RowsAround returns the rows on each side of a boundary, or the one that spans the key if it is none.
func (t *Tables) RowsAround(ctx context.Context, table, key string) ([]region.Route, error) {
	right, err := t.RowAt(ctx, table, key)
	if err != nil || right.Start != key {
		return []region.Route{right}, err
	}
	left, found, err := t.rowBefore(ctx, table, meta.Boundary(table, key))
	if err == nil && !found {
		err = region.Errorf(region.ErrUnavailable, "no region of %s comes before %s", table, right.Name())
	}
	return []region.Route{left, right}, err
}

// RowsOver returns the first rows of a table that overlap a range, starting with the one that covers its start.
func (t *Tables) RowsOver(ctx context.Context, table string, keys region.Range, limit int) (rows []region.Route, err error) {
	first, found, err := t.rowBefore(ctx, table, meta.Probe(table, keys.Start))
	if err != nil {
		return nil, err
	}
	if found && first.Contains(keys.Start) {
		keys.Start = first.Start
	}
	l := RowsOf(table, keys)
	l.Limit = limit
	for page, err := range t.Pages(ctx, l) {
		if rows = append(rows, page...); err != nil || len(rows) >= limit {
			return rows[:min(len(rows), limit)], err
		}
	}
	return rows, nil
}

// rowBefore returns the last row of a table before a key of its index. It may lie several regions
// of the index earlier. The locator steps back in the same way, but cannot stand in: it takes a
// region of the index that failed to open for one that is worth waiting for, and its calls count
// towards no verdict.
func (t *Tables) rowBefore(ctx context.Context, table, indexKey string) (row region.Route, found bool, err error) {
	index, ok := root.Above(table)
	if !ok {
		row, found = t.root.row()
		return row, found, nil
	}
	span := region.Range{Start: meta.Boundary(table, ""), End: indexKey}
	for within := indexKey; ; {
		page, err := t.list(ctx, index, within, &wire.ListRequest{Range: rpc.WireRange(span), Limit: 1, Reverse: true})
		switch {
		case err != nil:
			return region.Route{}, false, err
		case page.from.End != "" && page.from.End < span.End:
			within = page.from.End // It has split since it was chosen.
			continue
		case len(page.rows) > 0:
			return page.rows[0], true, nil
		case page.from.Start <= span.Start:
			return region.Route{}, false, nil
		}
		span.End = page.from.Start
		before, found, err := t.rowBefore(ctx, index, meta.Boundary(index, page.from.Start))
		if err != nil || !found {
			return region.Route{}, false, err
		}
		within = before.Start
	}
}
