// Package tiling says how routes of one table, in order of start, fit together. It does no I/O.
package tiling

import (
	"cmp"
	"slices"

	"github.com/rootmeta/rootmeta/meta"
	"github.com/rootmeta/rootmeta/region"
)

// Extent returns the keys from the first of some routes to the last.
func Extent(routes []region.Route) region.Range {
	return region.Range{Start: routes[0].Start, End: routes[len(routes)-1].End}
}

// A Part is a range, or a region or a route that has one.
type Part interface {
	Intersect(region.Range) region.Range
}

// Covers reports whether each of some keys is in just one of the parts, which are in order of start.
func Covers[P Part](parts []P, keys region.Range) bool {
	var coverage meta.Coverage
	for _, part := range parts {
		if flaw, found := coverage.Add(part.Intersect(region.Range{})); found && flaw.Overlaps(keys) {
			return false
		}
	}
	hole, found := coverage.End()
	return !found || !hole.Overlaps(keys)
}

// Gaps returns the parts of keys that none of the routes, which are apart, covers.
func Gaps(routes []region.Route, keys region.Range) (gaps []region.Range) {
	add := func(flaw meta.Flaw, found bool) {
		if gap := flaw.Intersect(keys); found && !gap.Empty() {
			gaps = append(gaps, gap)
		}
	}
	var coverage meta.Coverage
	for _, route := range routes {
		add(coverage.Add(route.Range))
	}
	add(coverage.End())
	return gaps
}

// Add adds to tiles, which are apart, those of the routes that overlap none, the newest first.
func Add(tiles []region.Route, routes ...region.Route) []region.Route {
	slices.SortFunc(routes, func(a, b region.Route) int {
		return cmp.Or(cmp.Compare(b.ID, a.ID), cmp.Compare(a.Start, b.Start), cmp.Compare(b.Epoch, a.Epoch))
	})
	for _, route := range routes {
		i, _ := slices.BinarySearchFunc(tiles, route.Start, func(tile region.Route, start string) int { return cmp.Compare(tile.Start, start) })
		if (i == 0 || !tiles[i-1].Overlaps(route.Range)) && (i == len(tiles) || !tiles[i].Overlaps(route.Range)) {
			tiles = slices.Insert(tiles, i, route)
		}
	}
	return tiles
}

// Overlapping returns those of the routes that have any of some keys.
func Overlapping(routes []region.Route, keys region.Range) []region.Route {
	return slices.DeleteFunc(slices.Clone(routes), func(r region.Route) bool { return !r.Overlaps(keys) })
}

// Groups sorts routes, and cuts them wherever none that comes before overlaps the next.
func Groups(routes []region.Route) (groups [][]region.Route) {
	slices.SortFunc(routes, func(a, b region.Route) int { return cmp.Or(cmp.Compare(a.UID, b.UID), cmp.Compare(a.Start, b.Start)) })
	var keys region.Range
	for i, r := range routes {
		if i == 0 || r.UID != routes[i-1].UID || !keys.Contains(r.Start) {
			groups, keys = append(groups, nil), r.Range
		}
		groups[len(groups)-1] = append(groups[len(groups)-1], r)
		keys.End = laterEnd(keys.End, r.End)
	}
	return groups
}

// Hull returns the least range that has all of some routes, in order of start, which may overlap.
func Hull(routes []region.Route) region.Range {
	keys := routes[0].Range
	for _, r := range routes {
		keys.End = laterEnd(keys.End, r.End)
	}
	return keys
}

func laterEnd(a, b string) string {
	if a == "" || b == "" {
		return ""
	}
	return max(a, b)
}
