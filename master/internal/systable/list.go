package systable

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"

	"google.golang.org/grpc"

	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/meta"
	"github.com/rootmeta/rootmeta/region"
	"github.com/rootmeta/rootmeta/root"
)

// BatchRegions bounds the rows of one page, and the regions of one change.
const BatchRegions = 4096

// Indexes are the tables that hold each level's rows, from the top. The master itself holds the first.
var Indexes = [...]string{"", region.RootTable, region.MetaTable}

// A Listing asks for rows of one of the [Indexes].
type Listing struct {
	Index string
	Span  region.Range
	// StartCodes, if there are any, leaves out the rows of other servers. Start code 0 is no server.
	StartCodes []uint64
	// Limit is of one page. The default is [BatchRegions].
	Limit int
}

// RowsOf lists the rows of a table that start within some keys, on some servers or on any.
func RowsOf(table string, keys region.Range, startCodes ...uint64) Listing {
	index, _ := root.Above(table)
	return Listing{Index: index, Span: meta.Span(table, keys), StartCodes: startCodes}
}

// Pages yields the rows of a listing, as their owners have them, in pages that are never empty.
// A damaged region of the index yields an error, and the listing can go on after it.
func (t *Tables) Pages(ctx context.Context, l Listing) iter.Seq2[[]region.Route, error] {
	return func(yield func([]region.Route, error) bool) {
		if l.Index == "" {
			if row, found := t.root.row(); found && (len(l.StartCodes) == 0 || slices.Contains(l.StartCodes, row.StartCode)) {
				yield([]region.Route{row}, nil)
			}
			return
		}
		for span := l.Span; ; {
			request := &wire.ListRequest{Range: rpc.WireRange(span), Limit: uint32(cmp.Or(l.Limit, BatchRegions)), StartCodes: l.StartCodes}
			page, err := t.list(ctx, l.Index, span.Start, request)
			end := cmp.Or(page.resume, page.from.End)
			if u, ok := errors.AsType[unopenedError](err); ok {
				end = u.end
			}
			if (len(page.rows) > 0 || err != nil) && !yield(page.rows, err) {
				return
			}
			if ctx.Err() != nil || end <= span.Start || !span.Contains(end) {
				return
			}
			span.Start = end
		}
	}
}

// A page is one answer of a region of an index.
type page struct {
	from   region.Route // the last that was asked, if any
	rows   []region.Route
	resume string
}

// list puts a request to the region of an index that holds a key.
func (t *Tables) list(ctx context.Context, index, key string, request *wire.ListRequest) (p page, err error) {
	var reply *wire.ListResponse
	err = t.AtOwner(ctx, index, key, func(ctx context.Context, owner region.Route, conn grpc.ClientConnInterface) (err error) {
		p.from, request.Target = owner, rpc.Target(owner, key)
		reply, err = wire.NewIndexClient(conn).List(ctx, request)
		return err
	})
	if err == nil {
		p.resume = string(reply.GetResume())
		p.rows, err = rpc.Unpack(reply.GetRoutes())
	}
	return p, err
}

// FirstPage returns the first rows of a listing, and none only if it has none.
func (t *Tables) FirstPage(ctx context.Context, l Listing) ([]region.Route, error) {
	for page, err := range t.Pages(ctx, l) {
		return page, err
	}
	return nil, nil
}

// Runs cuts rows where two that follow are not alike.
func Runs(rows []region.Route, alike func(a, b region.Route) bool) (runs [][]region.Route) {
	for len(rows) > 0 {
		n := 1
		for n < len(rows) && alike(rows[0], rows[n]) {
			n++
		}
		runs, rows = append(runs, rows[:n]), rows[n:]
	}
	return runs
}

// ByTable cuts a page where the table changes.
func ByTable(rows []region.Route) [][]region.Route {
	return Runs(rows, func(a, b region.Route) bool { return a.Table == b.Table })
}

// Spans cuts an index into parts that can be listed side by side: its regions, as far as those can be read.
func (t *Tables) Spans(ctx context.Context, index string) []region.Range {
	spans := []region.Range{{}}
	if index != region.MetaTable {
		return spans
	}
	for page := range t.Pages(ctx, RowsOf(index, region.Range{})) {
		for _, row := range page {
			if last := &spans[len(spans)-1]; row.Start > last.Start {
				last.End = row.Start
				spans = append(spans, region.Range{Start: row.Start})
			}
		}
	}
	return spans
}
