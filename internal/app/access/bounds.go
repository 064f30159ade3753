package access

// The bounds of a region are keys, and often somebody else's. So a user who may not read everything is shown
// routes whose bounds are all keys that the user knows already:
//
//   - A route of a table is cut down to the user's views. With a view of [i, p), the region [h, m) is shown as [i, m).
//   - A route of .META. that has a hidden bound is cut down to the rows of the table that is being looked up. A
//     hidden stretch of that table is shown as part of the region in which it begins, wherever the real bounds
//     lie, so that no choice of probes can find them.
//
// In both cases the first key of what is shown lies in the real region, so its server takes it as a target.

import (
	"slices"
	"strings"

	"github.com/rootmeta/rootmeta/internal/catalog"
	"github.com/rootmeta/rootmeta/meta"
	"github.com/rootmeta/rootmeta/region"
)

// restricted reports whether there are routes that the user may not see.
func (c *call) restricted() bool { return c.user.everywhere < catalog.Read }

// shown returns a route as the user may see it, if at all. One that is cut at its start has the id 0: the real
// one belongs with the real start, and the hash of the two would betray that.
func (c *call) shown(r region.Route) (_ region.Route, visible bool) {
	if r.Table == region.MetaTable {
		return r, c.knows(r.Start) && c.knows(r.End)
	}
	sight := c.sight(r.Table)
	if sight.uid != "" && sight.uid != r.UID {
		return r, false
	} else if sight.whole {
		return r, true
	}
	cut := r
	for _, keys := range sight.ranges {
		if part := keys.Intersect(r.Range); !part.Empty() {
			if !visible {
				cut.Start = part.Start
			}
			cut.End, visible = part.End, true
		}
	}
	if cut.Start != r.Start {
		cut.ID = 0
	}
	return cut, visible
}

// listed is shown for a row of the index. Its key holds the route's start, so that must not be hidden.
func (c *call) listed(r region.Route) (_ region.Route, visible bool) {
	cut, visible := c.shown(r)
	return cut, visible && cut.Start == r.Start
}

// sift returns what show makes of the routes that it finds visible.
func sift(routes []region.Route, show func(region.Route) (region.Route, bool)) (kept []region.Route) {
	for _, r := range routes {
		if r, visible := show(r); visible {
			kept = append(kept, r)
		}
	}
	return kept
}

// hidden returns the stretches of .META. that are about keys of a table outside the user's views, in order.
func (c *call) hidden(table string) (stretches []region.Range) {
	sight, rest := c.sight(table), meta.Span(table, region.Range{})
	if sight.whole {
		return nil
	}
	for _, keys := range sight.ranges {
		span := meta.Span(table, keys)
		if span.Start > rest.Start {
			stretches = append(stretches, region.Range{Start: rest.Start, End: span.Start})
		}
		rest.Start = span.End
	}
	if !rest.Empty() {
		stretches = append(stretches, rest)
	}
	return stretches
}

// roundUp moves a key of .META. that is within a hidden stretch, and not its first, to the end of that stretch.
func roundUp(key string, hidden []region.Range) string {
	for _, stretch := range hidden {
		if stretch.Start < key && key < stretch.End {
			return stretch.End
		}
	}
	return key
}

// knows reports whether a key of .META. tells the user nothing new.
func (c *call) knows(key string) bool {
	if key == "" || !c.restricted() {
		return true
	}
	table := meta.TableOf(key)
	sight := c.sight(table)
	return (sight.some() || sight.vacant) && roundUp(key, c.hidden(table)) == key
}

// shownFor returns a route of .META. as it is shown to a lookup in a table.
func (c *call) shownFor(table string, r region.Route) (_ region.Route, visible bool) {
	if whole, visible := c.shown(r); visible {
		return whole, true
	}
	sight, hidden := c.sight(table), c.hidden(table)
	r.Range = r.Intersect(meta.Span(table, region.Range{}))
	r.Start, r.End = roundUp(r.Start, hidden), roundUp(r.End, hidden)
	return r, (sight.some() || sight.vacant) && !r.Empty()
}

// join makes one range of each run that overlap or touch, and puts them in order.
func join(ranges []region.Range) (joined []region.Range) {
	ranges = slices.DeleteFunc(ranges, region.Range.Empty)
	slices.SortFunc(ranges, func(a, b region.Range) int { return strings.Compare(a.Start, b.Start) })
	for _, keys := range ranges {
		last := len(joined) - 1
		switch {
		case last < 0 || joined[last].End != "" && joined[last].End < keys.Start:
			joined = append(joined, keys)
		case joined[last].End != "" && (keys.End == "" || keys.End > joined[last].End):
			joined[last].End = keys.End
		}
	}
	return joined
}
