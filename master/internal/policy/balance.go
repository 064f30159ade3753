package policy

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// A Transfer is some regions of one table to move between two servers, by index.
type Transfer struct {
	From, To int
	Table    string
	Count    int
}

// extremes returns the indexes of the servers with least and with most of something.
func extremes[T cmp.Ordered](servers []ServerLoad, of func(ServerLoad) T) (least, most int) {
	for i, s := range servers {
		if of(s) < of(servers[least]) {
			least = i
		}
		if of(s) > of(servers[most]) {
			most = i
		}
	}
	return least, most
}

// EvenCounts returns the fewest moves that spread .META. over the servers and leave their numbers
// of regions within one of each other. Unless it is strict, it lets a difference of a tenth stand.
func EvenCounts(servers []ServerLoad, strict bool) []Transfer {
	servers = slices.Clone(servers)
	sum := 0
	for i, s := range servers {
		servers[i].Regions, sum = map[string]int{}, sum+s.Total
		maps.Copy(servers[i].Regions, s.Regions)
	}
	var transfers []Transfer
	move := func(t Transfer) {
		transfers = append(transfers, t)
		from, to := &servers[t.From], &servers[t.To]
		from.Regions[t.Table], from.Total = from.Regions[t.Table]-t.Count, from.Total-t.Count
		to.Regions[t.Table], to.Total = to.Regions[t.Table]+t.Count, to.Total+t.Count
	}
	for {
		to, from := extremes(servers, func(s ServerLoad) int { return s.Regions[region.MetaTable] })
		if servers[from].Regions[region.MetaTable]-servers[to].Regions[region.MetaTable] <= 1 {
			break
		}
		move(Transfer{from, to, region.MetaTable, 1})
	}
	share, slack := sum/len(servers), 1
	if !strict {
		slack += share / 10
	}
	for ; ; slack = 1 {
		to, from := extremes(servers, func(s ServerLoad) int { return s.Total })
		if servers[from].Total-servers[to].Total <= slack {
			return transfers
		}
		table, surplus := maxUneven(servers[from], servers[to])
		move(Transfer{from, to, table, max(1, min(surplus/2, servers[from].Total-share-1, share-servers[to].Total))})
	}
}

// maxUneven returns the table of which one server has most more than another. Users' tables win ties.
func maxUneven(from, to ServerLoad) (table string, surplus int) {
	for _, name := range slices.Sorted(maps.Keys(from.Regions)) {
		more := from.Regions[name] - to.Regions[name]
		if more > surplus || (more == surplus && more > 0 && region.IsSystem(table)) {
			table, surplus = name, more
		}
	}
	return table, surplus
}

// EvenLoad returns a busy region to move from the busiest server to the quietest, if that would
// close much of a gap that is worth closing. It never makes the gap wider, so it cannot flap.
func EvenLoad(servers []ServerLoad, minGap float64) (route region.Route, to int, ok bool) {
	to, from := extremes(servers, func(s ServerLoad) float64 { return s.Rate })
	gap := servers[from].Rate - servers[to].Rate
	if gap < minGap || gap < servers[from].Rate/3 {
		return region.Route{}, 0, false
	}
	best := 0.8 * gap
	for _, load := range servers[from].Loads {
		if after := math.Abs(gap - 2*load.GetRate()); after < best {
			route, best, ok = rpc.Route(load.GetRoute()), after, true
		}
	}
	return route, to, ok
}

// UpsetsLoad reports whether moving a region for the sake of counts would undo what [EvenLoad] did.
func UpsetsLoad(route region.Route, from, to ServerLoad, minGap float64) bool {
	return slices.ContainsFunc(from.Loads, func(load *wire.Load) bool {
		return load.GetRoute().GetEpoch() == route.Epoch && load.GetRate() >= minGap/4 && load.GetRate() > from.Rate-to.Rate
	})
}
