package master

import (
	"cmp"
	"slices"

	"github.com/rootmeta/rootmeta/region"
)

// tiles are routes of one table, in order and apart.
type tiles []region.Route

// lay adds those of the routes, the newest first, that overlap no tile.
func (ts *tiles) lay(routes ...region.Route) {
	slices.SortFunc(routes, func(a, b region.Route) int {
		return cmp.Or(cmp.Compare(b.ID, a.ID), cmp.Compare(a.Start, b.Start), cmp.Compare(b.Epoch, a.Epoch))
	})
	for _, route := range routes {
		laid := *ts
		i, _ := slices.BinarySearchFunc(laid, route.Start, func(tile region.Route, start string) int { return cmp.Compare(tile.Start, start) })
		if (i == 0 || !laid[i-1].Overlaps(route.Range)) && (i == len(laid) || !laid[i].Overlaps(route.Range)) {
			*ts = slices.Insert(laid, i, route)
		}
	}
}

// gaps returns the parts of keys that no tile covers.
func (ts *tiles) gaps(keys region.Range) (gaps []region.Range) {
	add := func(gap region.Range) {
		if gap = gap.Intersect(keys); !gap.Empty() {
			gaps = append(gaps, gap)
		}
	}
	reached := ""
	for _, tile := range *ts {
		if tile.Start > reached {
			add(region.Range{Start: reached, End: tile.Start})
		}
		if reached = tile.End; reached == "" {
			return gaps
		}
	}
	add(region.Range{Start: reached})
	return gaps
}
