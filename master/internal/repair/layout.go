package repair

import (
	"slices"

	"github.com/rootmeta/rootmeta/internal/route/tiling"
	"github.com/rootmeta/rootmeta/meta"
	"github.com/rootmeta/rootmeta/region"
)

// An index is never rolled back, since an old row may name a region that has been split or moved.
// Its rows are worked out afresh, table by table, by the function in this file. It does no I/O.

// evidence is what there is of one table's regions. Of those who have the same keys, the first here is believed.
// A region of the last two kinds gets a row with no server. Keys that nobody has were never written.
type evidence struct {
	reserved []region.Route   // by procedures in flight, which hold the keys' lock and will write their rows themselves
	beside   []region.Route   // the rows beside the damaged region
	served   []region.Route   // by live servers
	stored   []region.Route   // shards that are not retired, of which the newest wins
	unopened [][]region.Route // the predecessors of each region that has never opened, the newest first

	// expected is the keys that must end up covered.
	expected region.Range
}

// A layout is the rows of one table that belong in a damaged region of the index.
type layout struct {
	rows []region.Route
	// Of those, the new regions: with the predecessors that each inherits from, or empty.
	successors map[region.Route][]region.Route
	empty      []region.Route
}

// layOut weighs the evidence, for the region of the index that has the keys within. New regions are like blank.
func (e evidence) layOut(within region.Range, blank region.Route) layout {
	l := layout{successors: map[region.Route][]region.Route{}}
	predecessors := slices.Concat(e.unopened...)
	stored := slices.DeleteFunc(slices.Clone(e.stored), func(s region.Route) bool {
		return slices.ContainsFunc(predecessors, func(p region.Route) bool { return p.Region == s.Region })
	})
	for _, routes := range [][]region.Route{e.reserved, e.beside, e.served, stored} {
		l.rows = tiling.Add(l.rows, routes...)
	}
	fill := func(keys region.Range) (made []region.Route) {
		for _, gap := range tiling.Gaps(l.rows, keys.Intersect(e.expected)) {
			if within.Contains(meta.Boundary(blank.Table, gap.Start)) { // Or its row would be in another region of the index.
				blank.Range = gap
				made = append(made, blank)
			}
		}
		l.rows = tiling.Add(l.rows, made...)
		return made
	}
	for _, predecessors := range e.unopened {
		for _, route := range fill(tiling.Extent(predecessors)) {
			l.successors[route] = tiling.Overlapping(predecessors, route.Range)
		}
	}
	l.empty = fill(region.Range{})
	l.rows = slices.DeleteFunc(l.rows, func(route region.Route) bool { return !within.Contains(meta.Key(route.Region)) })
	return l
}
