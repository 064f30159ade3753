package master

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/region"
)

// The balancer's decisions, as functions of what servers report.

// A holding is what one server of a group has.
type holding struct {
	regions map[string]int // by table
	total   int
	rate    float64
	busy    []busyRegion
}

type busyRegion struct {
	route region.Route
	rate  float64
}

// A shift is some regions of one table to move between two holdings, by index.
type shift struct {
	from, to int
	table    string
	count    int
}

func holdingOf(s sighting) holding {
	h := holding{regions: map[string]int{}, rate: s.rate}
	for table, n := range s.regions {
		h.regions[table] = int(n)
		h.total += int(n)
	}
	for _, load := range s.loads {
		if load.GetRate() > 0 {
			h.busy = append(h.busy, busyRegion{rpc.Route(load.GetRoute()), load.GetRate()})
		}
	}
	return h
}

// extremes returns the indexes of the holdings with least and with most of something.
func extremes[T cmp.Ordered](holdings []holding, of func(holding) T) (least, most int) {
	for i, h := range holdings {
		if of(h) < of(holdings[least]) {
			least = i
		}
		if of(h) > of(holdings[most]) {
			most = i
		}
	}
	return least, most
}

// evenCounts returns the fewest moves that spread .META. over the servers and leave their numbers
// of regions within one of each other. Unless it is strict, it lets a difference of a tenth stand.
func evenCounts(holdings []holding, strict bool) []shift {
	holdings = slices.Clone(holdings)
	sum := 0
	for i := range holdings {
		holdings[i].regions = maps.Clone(holdings[i].regions)
		sum += holdings[i].total
	}
	var shifts []shift
	move := func(s shift) {
		shifts = append(shifts, s)
		from, to := &holdings[s.from], &holdings[s.to]
		from.regions[s.table], from.total = from.regions[s.table]-s.count, from.total-s.count
		to.regions[s.table], to.total = to.regions[s.table]+s.count, to.total+s.count
	}
	for {
		to, from := extremes(holdings, func(h holding) int { return h.regions[region.MetaTable] })
		if holdings[from].regions[region.MetaTable]-holdings[to].regions[region.MetaTable] <= 1 {
			break
		}
		move(shift{from, to, region.MetaTable, 1})
	}
	share, slack := sum/len(holdings), 1
	if !strict {
		slack += share / 10
	}
	for ; ; slack = 1 {
		to, from := extremes(holdings, func(h holding) int { return h.total })
		if holdings[from].total-holdings[to].total <= slack {
			return shifts
		}
		table, surplus := mostUneven(holdings[from], holdings[to])
		move(shift{from, to, table, max(1, min(surplus/2, holdings[from].total-share-1, share-holdings[to].total))})
	}
}

// mostUneven returns the table of which one server has most more than another. Users' tables win ties.
func mostUneven(from, to holding) (table string, surplus int) {
	for _, name := range slices.Sorted(maps.Keys(from.regions)) {
		more := from.regions[name] - to.regions[name]
		if more > surplus || (more == surplus && more > 0 && region.IsSystem(table)) {
			table, surplus = name, more
		}
	}
	return table, surplus
}

// evenLoad returns a busy region to move from the busiest server to the quietest, if that would
// close much of a gap that is worth closing. It never makes the gap wider, so it cannot flap.
func evenLoad(holdings []holding, leastGap float64) (route region.Route, to int, ok bool) {
	to, from := extremes(holdings, func(h holding) float64 { return h.rate })
	gap := holdings[from].rate - holdings[to].rate
	if gap < leastGap || gap < holdings[from].rate/3 {
		return region.Route{}, 0, false
	}
	best := 0.8 * gap
	for _, b := range holdings[from].busy {
		if after := math.Abs(gap - 2*b.rate); after < best {
			route, best, ok = b.route, after, true
		}
	}
	return route, to, ok
}

// upsetsLoad reports whether moving a region for the sake of counts would undo what evenLoad did.
func upsetsLoad(route region.Route, from, to holding, leastGap float64) bool {
	return slices.ContainsFunc(from.busy, func(b busyRegion) bool {
		return b.route.Epoch == route.Epoch && b.rate >= leastGap/4 && b.rate > from.rate-to.rate
	})
}
