package client

import (
	"context"
	"iter"

	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/session"
	"github.com/rootmeta/rootmeta/meta"
	"github.com/rootmeta/rootmeta/region"
)

// Routes yields the routes that overlap a range, in order of key, as the index has them now.
// A region that is waiting for a server has an empty Server. An error is the last thing yielded;
// if the table is dropped meanwhile, it is [region.ErrNoTable].
//
// Each route starts where the one before ended. So if regions merge just as the listing passes
// them, the merged route is cut down to the keys not yet listed. Through a view, the first and
// last routes are cut down to the view's range. A region's name is made from its start key, so a
// route that was cut at its start does not give the region's real name; [Table.Locate] does.
func (t *Table) Routes(ctx context.Context, keys region.Range) iter.Seq2[region.Route, error] {
	return func(yield func(region.Route, error) bool) {
		l := listing{table: t, keys: keys}
		reached := ""
		for page, err := range l.pages(ctx) {
			if err != nil {
				yield(region.Route{}, err)
				return
			}
			for _, r := range page {
				r.Range = r.Intersect(l.scope.Keys)
				r.Start, reached = max(r.Start, reached), r.End
				if !yield(r, nil) {
					return
				}
			}
		}
	}
}

// Warm fills the cache with the routes that overlap a range, and returns how many it read.
func (t *Table) Warm(ctx context.Context, keys region.Range) (int, error) {
	l := listing{table: t, keys: keys}
	n := 0
	for page, err := range l.pages(ctx) {
		if err != nil {
			return n, err
		}
		l.scope.Routes.Learn(page)
		n += len(page)
	}
	return n, nil
}

// A listing walks the routes of a range by key. It pages through the index for as long as each row
// takes up where the last left off. At the start, and wherever a change of layout has left a gap
// between two reads, it looks up the next key instead.
type listing struct {
	table *Table
	keys  region.Range
	// thorough reads on to the last row of the range even when the routes so far cover it, and
	// keeps in ahead the rows that are newer than the route that covered their keys.
	thorough bool
	ahead    []region.Route

	scope   session.Scope
	uid     string
	last    region.Route // the latest in order of key; zero at first
	from    string       // the index key to page from; empty if a lookup comes next
	covered bool
	done    bool
}

// pages yields routes that each reach further than the one before.
func (l *listing) pages(ctx context.Context) iter.Seq2[[]region.Route, error] {
	return func(yield func([]region.Route, error) bool) {
		err := l.table.of.CheckRange(l.keys)
		for err == nil && !l.done {
			var page []region.Route
			err = l.table.of.Attempt(ctx, "list the routes of ", func(ctx context.Context, s session.Scope) (err error) {
				if l.uid != "" && s != l.scope {
					return region.Errorf(region.ErrNoTable, "%s was dropped while it was being listed; another has its name now", s.Name)
				}
				if l.scope = s; l.from == "" {
					page, err = l.lookUp(ctx)
				} else {
					page, err = l.list(ctx)
				}
				return err
			})
			if err == nil && !yield(page, nil) {
				return
			}
		}
		if err != nil {
			yield(nil, err)
		}
	}
}

// wanted is the range being listed.
func (l *listing) wanted() region.Range { return l.keys.Intersect(l.scope.Keys) }

func (l *listing) lookUp(ctx context.Context) ([]region.Route, error) {
	r, err := l.scope.Bound(l.scope.Routes.Current(ctx, max(l.wanted().Start, l.last.End)))
	if err == nil {
		err = session.SameTable(&l.uid, r)
	}
	if err != nil {
		return nil, err
	}
	if l.wanted().Empty() {
		l.done = true
		return nil, nil
	}
	l.accept(&r)
	l.from = meta.Key(r.Region) + "\x00"
	l.done = l.covered && (!l.thorough || r.Table == region.RootTable)
	return []region.Route{r}, nil
}

func (l *listing) accept(r *region.Route) {
	end := l.wanted().End
	l.last, l.covered = *r, r.End == "" || end != "" && r.End >= end
}

func (l *listing) list(ctx context.Context) ([]region.Route, error) {
	span := region.Range{Start: l.from, End: meta.Span(l.last.Table, l.wanted()).End}
	index, reply, err := l.table.of.Session.ListIndex(ctx, l.last.Table, span, 0)
	if err != nil {
		return nil, err
	}
	rows, err := rpc.Unpack(reply.GetRoutes())
	if err != nil {
		return nil, err
	}
	page := rows[:0]
	for i := range rows {
		switch r := &rows[i]; {
		case r.UID != l.uid:
			return nil, session.SameTable(&l.uid, *r)
		case l.covered || r.End != "" && r.End <= l.last.End: // the other side of a split or merge in flight
			if l.thorough && r.Epoch > l.last.Epoch {
				l.ahead = append(l.ahead, *r)
			}
		case r.Start > l.last.End:
			l.from = ""
			return page, nil
		default:
			l.accept(r)
			page = append(page, *r)
		}
	}
	switch {
	case l.covered && !l.thorough:
		l.done = true
	case len(reply.GetResume()) > 0:
		l.from = string(reply.GetResume())
	case index.End != "" && index.End < span.End:
		l.from = index.End
	default:
		l.from, l.done = "", l.covered
	}
	return page, nil
}
