package master

import (
	"context"
	"errors"
	"iter"

	"google.golang.org/grpc"

	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/meta"
	"github.com/rootmeta/rootmeta/region"
	"github.com/rootmeta/rootmeta/root"
)

// A listing asks for rows of an index.
type listing struct {
	index string // empty for the row of -ROOT-, which the master keeps
	span  region.Range
	// startCodes, if there are any, leaves out the rows of other servers.
	startCodes []uint64
	limit      int // of one page
}

func rowsOf(table string, keys region.Range) listing {
	index, _ := root.Above(table)
	return listing{index: index, span: meta.Span(table, keys), limit: batchRegions}
}

// pages yields the rows of a listing, as their owners have them, in pages that are never empty.
// A damaged region of the index yields an error, and the listing can go on after it.
func (r *reign) pages(ctx context.Context, l listing) iter.Seq2[[]region.Route, error] {
	return func(yield func([]region.Route, error) bool) {
		if l.index == "" {
			if row := r.rootRow(l.startCodes); len(row) > 0 {
				yield(row, nil)
			}
			return
		}
		for span := l.span; ; {
			var page *wire.ListResponse
			var end string
			err := r.atOwner(ctx, l.index, span.Start, func(ctx context.Context, index region.Route, conn grpc.ClientConnInterface) (err error) {
				end = index.End
				page, err = wire.NewIndexClient(conn).List(ctx, &wire.ListRequest{
					Target: rpc.Target(index, span.Start), Range: rpc.WireRange(span), Limit: uint32(l.limit), StartCodes: l.startCodes,
				})
				return err
			})
			var routes []region.Route
			if err == nil {
				routes, err = rpc.Unpack(page.GetRoutes())
			} else if u, ok := errors.AsType[unopened](err); ok {
				end = u.end
			}
			if (len(routes) > 0 || err != nil) && !yield(routes, err) {
				return
			}
			if resume := page.GetResume(); len(resume) > 0 {
				end = string(resume)
			}
			if ctx.Err() != nil || end <= span.Start || !span.Contains(end) {
				return
			}
			span.Start = end
		}
	}
}

// firstPage returns the first rows of a listing, and none only if it has none.
func (r *reign) firstPage(ctx context.Context, l listing) ([]region.Route, error) {
	for page, err := range r.pages(ctx, l) {
		return page, err
	}
	return nil, nil
}

// rowBefore returns the last row of a table before a key of its index. It may lie several regions
// of the index earlier.
func (r *reign) rowBefore(ctx context.Context, table, indexKey string) (row region.Route, found bool, err error) {
	index, ok := root.Above(table)
	if !ok {
		rows := r.rootRow(nil)
		if len(rows) == 0 {
			return region.Route{}, false, nil
		}
		return rows[0], true, nil
	}
	span := region.Range{Start: meta.Boundary(table, ""), End: indexKey}
	for within := indexKey; ; {
		var page *wire.ListResponse
		var asked region.Route
		err := r.atOwner(ctx, index, within, func(ctx context.Context, route region.Route, conn grpc.ClientConnInterface) (err error) {
			asked = route
			page, err = wire.NewIndexClient(conn).List(ctx, &wire.ListRequest{Target: rpc.Target(route, within), Range: rpc.WireRange(span), Limit: 1, Reverse: true})
			return err
		})
		rows, unpackErr := rpc.Unpack(page.GetRoutes())
		switch {
		case err != nil || unpackErr != nil:
			return region.Route{}, false, errors.Join(err, unpackErr)
		case asked.End != "" && asked.End < span.End:
			within = asked.End // It has split since it was chosen.
			continue
		case len(rows) > 0:
			return rows[0], true, nil
		case asked.Start <= span.Start:
			return region.Route{}, false, nil
		}
		span.End = asked.Start
		before, found, err := r.rowBefore(ctx, index, meta.Boundary(index, asked.Start))
		if err != nil || !found {
			return region.Route{}, false, err
		}
		within = before.Start
	}
}

// rowsOver returns the first rows of a table that overlap a range, starting with the one that covers its start.
func (r *reign) rowsOver(ctx context.Context, table string, keys region.Range, limit int) ([]region.Route, error) {
	first, found, err := r.rowBefore(ctx, table, meta.Probe(table, keys.Start))
	if err != nil {
		return nil, err
	}
	if found && first.Contains(keys.Start) {
		keys.Start = first.Start
	}
	l := rowsOf(table, keys)
	l.limit = limit
	var rows []region.Route
	for page, err := range r.pages(ctx, l) {
		if rows = append(rows, page...); err != nil || len(rows) >= limit {
			return rows[:min(len(rows), limit)], err
		}
	}
	return rows, nil
}

// extent returns the keys from the first of some rows to the last.
func extent(rows []region.Route) region.Range {
	return region.Range{Start: rows[0].Start, End: rows[len(rows)-1].End}
}

// rowAt returns the row that covers a key.
func (r *reign) rowAt(ctx context.Context, table, key string) (region.Route, error) {
	row, found, err := r.rowBefore(ctx, table, meta.Probe(table, key))
	if err != nil || (found && row.Contains(key)) {
		return row, err
	}
	if _, err := r.table(ctx, table); err != nil {
		return region.Route{}, err
	}
	return region.Route{}, region.Errorf(region.ErrUnavailable, "no region of %s covers %s yet", table, region.FormatKey(table, key))
}
