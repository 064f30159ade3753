package repair

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/tuple"
	"github.com/rootmeta/rootmeta/internal/catalog"
	"github.com/rootmeta/rootmeta/internal/engine/rows"
	"github.com/rootmeta/rootmeta/internal/route/tiling"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/master/internal/change"
	"github.com/rootmeta/rootmeta/master/internal/job"
	"github.com/rootmeta/rootmeta/master/internal/reshape"
	"github.com/rootmeta/rootmeta/master/internal/salvage"
	"github.com/rootmeta/rootmeta/master/internal/servers"
	"github.com/rootmeta/rootmeta/master/internal/state"
	"github.com/rootmeta/rootmeta/master/internal/systable"
	"github.com/rootmeta/rootmeta/master/internal/wording"
	"github.com/rootmeta/rootmeta/meta"
	"github.com/rootmeta/rootmeta/region"
	"github.com/rootmeta/rootmeta/root"
)

// rebuildIndex works out the rows of a damaged region of -ROOT- or .META..
func (r *Repairer) rebuildIndex(ctx context.Context, s *repairedShard) (rows []region.Route, err error) {
	tables, err := r.tablesBelow(ctx, &s.findings)
	if err != nil {
		return nil, err
	}
	var unassigned int
	var empty []region.Route
	for _, table := range tables {
		if !meta.Span(table.Name, region.Range{}).Overlaps(s.of.Range) {
			continue
		}
		e, err := r.gather(ctx, s, table)
		if err != nil {
			return nil, err
		}
		blank := region.Region{Table: table.Name, UID: table.UID, ID: r.state.Counters.RegionID(table.Name, time.Now())}
		l := e.layOut(s.of.Range, change.Placement(blank, table.Group, ""))
		for route, predecessors := range l.successors {
			s.edits = append(s.edits, r.state.Predecessors.Put(state.RegionKey(route), rpc.Pack(predecessors)))
		}
		before := unassigned
		for _, row := range l.rows {
			if row.Server == "" {
				unassigned++
			}
			if row.Epoch == 0 {
				row.Epoch = r.state.Counters.Epochs(1)
			}
			rows = append(rows, row)
		}
		if empty = append(empty, l.empty...); unassigned > before {
			s.edits = append(s.edits, r.state.Unassigned.Put(state.TableKey(table.UID), &wire.Vacancy{Table: table.Name, Uid: table.UID, Group: table.Group}))
		}
	}
	s.add(findingKept, "every row of every table: the index is rebuilt, with %s that servers have and %d found in the store",
		countOf(len(rows)-unassigned, "region"), unassigned-len(empty))
	for _, hole := range empty {
		s.add(findingEmpty, "nothing accounts for %s of %s: it becomes one new, empty region", wording.Range(hole.Table, hole.Range), hole.Table)
	}
	return rows, nil
}

// gather collects the evidence on one table. The order matters. A server that is gone writes no more files, and a
// procedure is journalled before it touches a server or a shard, so whatever changed meanwhile is seen by a later step.
func (r *Repairer) gather(ctx context.Context, s *repairedShard, table catalog.Entry) (e evidence, err error) {
	keys := region.Range{Start: keyOf(table.Name, s.of.Start), End: keyOf(table.Name, s.of.End)} // at which its rows here start
	if e.beside, e.expected, err = r.neighbours(ctx, s, table.Name, keys); err != nil {
		return e, err
	}
	if e.served, err = r.served(ctx, table, keys); err != nil {
		return e, err
	}
	if e.stored, err = r.stored(ctx, table, &s.findings); err != nil {
		return e, err
	}
	reservations := r.procedures.ReservationsOn(table.Name)
	e.reserved, e.expected = reservations.Rows, e.expected.Intersect(reservations.Made)
	for _, packed := range r.state.Predecessors.Scan(state.TableKey(table.UID), "") {
		predecessors, _ := rpc.Unpack(packed) // The master packed them.
		e.unopened = append(e.unopened, predecessors)
	}
	slices.SortFunc(e.unopened, func(a, b []region.Route) int { return cmp.Compare(b[0].Epoch, a[0].Epoch) })
	if table.State == catalog.Dropping {
		e.stored = nil
	}
	if table.State == catalog.Dropping || table.State == catalog.Restoring {
		e.expected = reshape.NoKeys
	}
	return e, nil
}

// keyOf returns a table's key in a key of an index, or nothing if that is another table's.
func keyOf(table, indexKey string) string {
	if meta.TableOf(indexKey) != table {
		return ""
	}
	_, start, _, _ := tuple.Decode(indexKey)
	return start
}

// neighbours returns the table's nearest rows on either side of some keys, and the keys between them. Where the
// index is damaged there too, the keys end at its boundary, as they will when that side is repaired.
func (r *Repairer) neighbours(ctx context.Context, s *repairedShard, table string, keys region.Range) (rows []region.Route, between region.Range, err error) {
	ctx, cancel := context.WithTimeout(ctx, 2*systable.TryTimeout)
	defer cancel()
	if closedFrom := keyOf(table, s.closed.Start); keys.Start != "" && closedFrom != "" {
		for page, err := range r.tables.Pages(ctx, systable.RowsOf(table, region.Range{End: closedFrom})) {
			if err != nil && !errors.Is(err, region.ErrDamaged) {
				return nil, keys, region.Errorf(region.ErrUnavailable, "reading the index before %s: %v", s.of.Name(), err)
			} else if err == nil {
				rows = []region.Route{page[len(page)-1]}
			}
		}
	}
	if keys.End != "" && s.closed.End == s.of.End {
		after := systable.RowsOf(table, region.Range{Start: keys.End})
		after.Limit = 1
		next, err := r.tables.FirstPage(ctx, after)
		if err != nil && !errors.Is(err, region.ErrDamaged) {
			return nil, keys, region.Errorf(region.ErrUnavailable, "reading the index after %s: %v", s.of.Name(), err)
		} else if err == nil {
			rows, keys.End = append(rows, next...), ""
			if len(next) > 0 {
				keys.End = next[0].Start
			}
		}
	}
	return rows, keys, nil
}

// served returns what the live servers have of some keys, once no other server can be serving anything.
func (r *Repairer) served(ctx context.Context, table catalog.Entry, keys region.Range) (routes []region.Route, err error) {
	for _, s := range r.roster.List(func(s servers.Snapshot) bool { return s.Group == table.Group && !s.Dead() }) {
		for rest, more := keys, true; more; {
			page, err := r.roster.Commands.Owned(ctx, s.StartCode, table.Name, rest, systable.BatchRegions)
			if err != nil && !errors.Is(err, servers.ErrDead) {
				return nil, err
			}
			page = s.Credible(page, table.Name, rest, r.state.Counters.Drawn().GetEpoch())
			if routes, more = append(routes, page...), len(page) > 0; more {
				rest.Start = tiling.Extent(page).End
				more = rest.Start != "" && !rest.Empty()
			}
		}
	}
	defer job.WaitingFor(ctx, "")
	for _, s := range r.roster.List(servers.Snapshot.Dead) {
		job.WaitingFor(ctx, "the lease of "+s.Name+" to run out")
		if err := s.AwaitGone(ctx); err != nil {
			return nil, err
		}
	}
	return slices.DeleteFunc(routes, func(route region.Route) bool { return route.UID != table.UID }), nil
}

// stored returns a route with no server for each shard that is not retired.
func (r *Repairer) stored(ctx context.Context, table catalog.Entry, found *findings) (routes []region.Route, err error) {
	shards, err := salvage.Shards(ctx, r.store, table.UID)
	for _, hash := range slices.Sorted(maps.Keys(shards)) {
		if s := shards[hash]; !s.Retired && s.Table == "" {
			found.add(findingLost, "shards/%s/%s of %s, which is too damaged to say what keys it holds", table.UID, hash, table.Name)
		} else if !s.Retired {
			routes = append(routes, change.Placement(s.Region, table.Group, ""))
		}
	}
	return routes, err
}

// tablesBelow returns the tables whose routes an index holds.
func (r *Repairer) tablesBelow(ctx context.Context, found *findings) (tables []catalog.Entry, err error) {
	for _, first := range root.Bootstrap() {
		if above, _ := root.Above(first.Table); above != found.of.Table {
			continue
		}
		tables = append(tables, catalog.Entry{Name: first.Table, UID: first.UID, State: catalog.Ready})
		if first.Table == region.CatalogTable {
			entries, err := r.storedCatalog(ctx, first.UID, found)
			if err != nil {
				return nil, err
			}
			tables = append(tables, entries...)
		}
	}
	return tables, nil
}

// storedCatalog reads the catalog's tables straight from the store, since its own routes may be among those that are lost.
func (r *Repairer) storedCatalog(ctx context.Context, uid string, found *findings) (entries []catalog.Entry, err error) {
	unreadable := false
	damaged, err := salvage.Rows(ctx, r.store, uid, func(row rows.Row) {
		if !catalog.Entries("").Contains(row.Key) {
			return
		}
		if e, err := catalog.Decode(row.Key, maps.Collect(row.Columns)); err != nil {
			unreadable = true
		} else if !e.IsView() {
			entries = append(entries, e)
		}
	})
	for _, shard := range damaged {
		found.add(findingLost, "the routes of any table that is missing from %s, which is damaged too; repair it next", shard.Name())
	}
	if unreadable && len(damaged) == 0 {
		found.add(findingLost, "the routes of any table whose row in %s cannot be read", region.CatalogTable)
	}
	return entries, err
}
