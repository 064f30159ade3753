package master

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/rootmeta/rootmeta/internal/catalog"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/meta"
	"github.com/rootmeta/rootmeta/region"
)

// An index is never rolled back, since an old row may name a region that has been split or moved.
// Its rows are worked out afresh. Of those who claim the same keys, the first here is believed:
//
//  1. a procedure in flight, which holds the keys' lock and will write their rows itself;
//  2. the rows beside the damaged region;
//  3. a live server that serves them;
//  4. a shard that is not retired, the newest first;
//  5. the predecessors of a region that never opened.
//
// A region of the last two kinds gets a row with no server, once every dead server's lease is over,
// and is placed as any vacancy is. Keys that nobody claims were never written.

// rebuild puts on the workbench the rows of a region of -ROOT- or .META..
func (r *reign) rebuild(ctx context.Context, bench *workbench, m *mending) error {
	tables, err := r.tablesBelow(ctx, m)
	if err != nil {
		return err
	}
	var served, vacant int
	var holes []region.Route
	for _, entry := range tables {
		if !meta.Span(entry.Name, region.Range{}).Overlaps(m.of.Range) {
			continue
		}
		t := &tiling{reign: r, mending: m, entry: entry}
		rows, err := t.rows(ctx)
		if err == nil {
			err = bench.putRoutes(ctx, rows)
		}
		if err != nil {
			return err
		}
		served, vacant, holes = served+len(rows)-t.vacant, vacant+t.vacant-len(t.empty), append(holes, t.empty...)
	}
	m.add(findingKept, "every row of every table: the index is rebuilt, with %s that servers have and %d found in the store", countOf(served, "region"), vacant)
	for _, hole := range holes {
		m.add(findingEmpty, "nothing accounts for %s of %s: it becomes one new, empty region", showRange(hole.Table, hole.Range), hole.Table)
	}
	return nil
}

// A tiling covers one table's keys with rows, as far as those belong in the damaged region.
type tiling struct {
	*reign
	*mending
	entry catalog.Entry

	laid   tiles
	vacant int
	empty  []region.Route
}

// keys returns the keys at which the table's rows in the damaged region start.
func (t *tiling) keys() (keys region.Range) {
	if meta.TableOf(t.of.Start) == t.entry.Name {
		keys.Start = startOf(t.of.Start)
	}
	if meta.TableOf(t.of.End) == t.entry.Name {
		keys.End = startOf(t.of.End)
	}
	return keys
}

func (t *tiling) rows(ctx context.Context) ([]region.Route, error) {
	beside, open, err := t.neighbours(ctx)
	if err != nil {
		return nil, err
	}
	// The order matters. A server that is gone writes no more files, and a procedure is journalled
	// before it touches a server or a shard, so whatever changed meanwhile is seen by a later step.
	served, err := t.served(ctx)
	if err != nil {
		return nil, err
	}
	stored, err := t.stored(ctx)
	if err != nil {
		return nil, err
	}
	changing, made := t.inFlight()
	t.laid.lay(changing...)
	t.laid.lay(beside...)
	t.laid.lay(served...)
	if t.entry.State != catalog.Dropping {
		heirs := t.unopened()
		t.laid.lay(slices.DeleteFunc(stored, func(route region.Route) bool { return heirs.has(route.Region) })...)
		if open = open.Intersect(made); !open.Empty() {
			t.fill(open, heirs)
		}
	}
	rows := slices.DeleteFunc(t.laid, func(route region.Route) bool { return !t.of.Contains(meta.Key(route.Region)) })
	for i := range rows {
		if rows[i].Server == "" {
			t.vacant++
		}
		if rows[i].Epoch == 0 {
			rows[i].Epoch = t.counters.epochs(1)
		}
	}
	if t.vacant > 0 {
		t.edit.put(vacancyKey(t.entry.UID), &wire.Vacancy{Table: t.entry.Name, Uid: t.entry.UID, Group: t.entry.Group})
	}
	return rows, nil
}

// gaps leaves out those whose rows would be in another region of the index.
func (t *tiling) gaps(keys region.Range) []region.Range {
	return slices.DeleteFunc(t.laid.gaps(keys), func(gap region.Range) bool { return !t.of.Contains(meta.Boundary(t.entry.Name, gap.Start)) })
}

// fill covers the gaps with new regions: heirs where there is something to inherit, or else empty.
func (t *tiling) fill(keys region.Range, heirs lineages) {
	id := t.counters.regionID(t.entry.Name, time.Now())
	cover := func(gap region.Range) region.Route {
		route := wish(region.Region{Table: t.entry.Name, UID: t.entry.UID, Range: gap, ID: id}, t.entry.Group, "")
		t.laid.lay(route)
		return route
	}
	for _, predecessors := range heirs {
		for _, gap := range t.gaps(extent(predecessors).Intersect(keys)) {
			own := slices.DeleteFunc(slices.Clone(predecessors), func(p region.Route) bool { return !p.Overlaps(gap) })
			t.edit.put(heirKey(cover(gap)), rpc.Pack(own))
		}
	}
	for _, gap := range t.gaps(keys) {
		t.empty = append(t.empty, cover(gap))
	}
}

// lineages are the predecessors of each region that has never opened, the newest first.
type lineages [][]region.Route

func (ls lineages) has(r region.Region) bool {
	return slices.ContainsFunc(ls, func(predecessors []region.Route) bool {
		return slices.ContainsFunc(predecessors, func(p region.Route) bool { return p.Region == r })
	})
}

func (t *tiling) unopened() (ls lineages) {
	for _, stored := range records[wire.Routes](t.state, tableKey(keyHeir, t.entry.UID, ""), "") {
		predecessors, _ := rpc.Unpack(stored) // The master packed them.
		ls = append(ls, predecessors)
	}
	slices.SortFunc(ls, func(a, b []region.Route) int { return cmp.Compare(b[0].Epoch, a[0].Epoch) })
	return ls
}

// inFlight returns the rows that the table's procedures count on, and the keys that should have
// regions by now: a table that is being made gets the rest from its procedure.
func (t *tiling) inFlight() (rows []region.Route, made region.Range) {
	none := region.Range{Start: "\x00", End: "\x00"}
	if t.entry.State == catalog.Restoring {
		made = none
	}
	for _, record := range records[wire.ProcedureRecord](t.state, keyProcedure, "") {
		k := kind(record.GetKind())
		if record.GetTable() != t.entry.Name || k == kindDrop {
			continue
		}
		switch c, _ := decodeChange(record.GetChange()); { // The reign began by reading them all.
		case c.phase == opening || c.phase == abandoning:
			rows = append(rows, c.to...)
		case c.phase == "" && k == kindRepair:
			rows = append(rows, rpc.Route(t.repairOf(&procedure{ProcedureRecord: record}).GetRow()))
		default:
			rows = append(rows, c.from...)
		}
		switch making := record.GetProgress() < record.GetTotal(); {
		case making && k == kindCreate && record.GetProgress() > 0:
			made.End = t.boundaries(&procedure{ProcedureRecord: record})(record.GetProgress())
		case making && (k == kindCreate || k == kindReveal || record.GetMigration().GetStep() == stepCreating):
			made = none
		}
	}
	return rows, made
}

// neighbours returns the table's nearest rows on either side, and the keys between them. Where the
// index is damaged there too, the keys end at its boundary, as they will when that side is repaired.
func (t *tiling) neighbours(ctx context.Context) (rows []region.Route, between region.Range, err error) {
	ctx, cancel := context.WithTimeout(ctx, 2*operationTimeout)
	defer cancel()
	between = t.keys()
	if between.Start != "" && meta.TableOf(t.closed.Start) == t.entry.Name && startOf(t.closed.Start) != "" {
		var last []region.Route
		for page, err := range t.pages(ctx, rowsOf(t.entry.Name, region.Range{End: startOf(t.closed.Start)})) {
			if err != nil && !errors.Is(err, region.ErrDamaged) {
				return nil, between, region.Errorf(region.ErrUnavailable, "reading the index before %s: %v", t.of.Name(), err)
			} else if err == nil {
				last = page[len(page)-1:]
			}
		}
		rows = slices.Clone(last)
	}
	if between.End != "" && t.closed.End == t.of.End {
		after := rowsOf(t.entry.Name, region.Range{Start: between.End})
		after.limit = 1
		next, err := t.firstPage(ctx, after)
		if err != nil && !errors.Is(err, region.ErrDamaged) {
			return nil, between, region.Errorf(region.ErrUnavailable, "reading the index after %s: %v", t.of.Name(), err)
		} else if err == nil {
			rows, between.End = append(rows, next...), ""
			if len(next) > 0 {
				between.End = next[0].Start
			}
		}
	}
	return rows, between, nil
}

// served returns what the live servers have, once no other server can be serving anything.
func (t *tiling) served(ctx context.Context) (routes []region.Route, err error) {
	for _, s := range t.roster.list(func(s sighting) bool { return s.group == t.entry.Group && !s.dead() }) {
		for keys, more := t.keys(), true; more; {
			page, err := t.owned(ctx, s.startCode, t.entry.Name, keys, batchRegions)
			if err != nil && !errors.Is(err, errServerDead) {
				return nil, err
			}
			page = s.ownRoutes(page, t.entry.Name, keys, t.counters.drawn().GetEpoch())
			if routes, more = append(routes, page...), len(page) > 0; more {
				keys.Start = extent(page).End
				more = keys.Start != "" && !keys.Empty()
			}
		}
	}
	defer waitingFor(ctx, "")
	for _, s := range t.roster.list(func(s sighting) bool { return s.dead() }) {
		waitingFor(ctx, "the lease of "+s.name+" to run out")
		select {
		case <-s.gone:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return slices.DeleteFunc(routes, func(route region.Route) bool { return route.UID != t.entry.UID }), nil
}

// stored returns a route with no server for each shard that is not retired.
func (t *tiling) stored(ctx context.Context) (routes []region.Route, err error) {
	shards, err := t.describeShards(ctx, t.entry.UID)
	for _, hash := range slices.Sorted(maps.Keys(shards)) {
		if s := shards[hash]; !s.retired && s.Table == "" {
			t.add(findingLost, "shards/%s/%s of %s, which is too damaged to say what keys it holds", t.entry.UID, hash, t.entry.Name)
		} else if !s.retired {
			routes = append(routes, wish(s.Region, t.entry.Group, ""))
		}
	}
	return routes, err
}
