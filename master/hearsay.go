package master

import (
	"slices"

	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// A server of a group is a user's program, so what a server says is believed only of itself.

const (
	// mostCountedRegions, of one table on one server, keeps the balancer's sums from overflowing.
	mostCountedRegions = 1 << 32
	mostRate           = 1e15 // requests a second
	// mostLoads is kept of one report. Package regionserver sends a few dozen.
	mostLoads = 256
)

// mayServe reports whether a route could be one that the master gave this server. Only its row says that it is.
func (s *server) mayServe(route region.Route) bool {
	return route.StartCode == s.startCode && route.Server == s.name && route.Group == s.group && s.mayHold(route.Table) && !route.Empty()
}

// mayHold minds that check and the balancer look up every table that a server names.
func (s *server) mayHold(table string) bool {
	return s.group == "" || !region.IsSystem(table) && region.CheckTable(table) == nil
}

// ownLoads drops the loads of others' regions.
func (s *server) ownLoads(loads []*wire.Load) []*wire.Load {
	return slices.DeleteFunc(slices.Clone(loads[:min(len(loads), mostLoads)]), func(load *wire.Load) bool {
		return !s.mayServe(rpc.Route(load.GetRoute())) || !isRate(load.GetRate())
	})
}

// ownRoutes keeps, of the server's answer to [reign.owned], what was asked for and could be true.
func (s *server) ownRoutes(routes []region.Route, table string, keys region.Range, lastEpoch uint64) []region.Route {
	return slices.DeleteFunc(routes, func(route region.Route) bool {
		return !s.mayServe(route) || route.Table != table || !route.Overlaps(keys) || route.Epoch > lastEpoch
	})
}

// ownCensus drops the counts that cannot be true.
func (s *server) ownCensus(census *wire.Census) *wire.Census {
	for table, n := range census.GetRegions() {
		if !s.mayHold(table) || n > mostCountedRegions {
			delete(census.Regions, table)
		}
	}
	return census
}

// isRate is false for NaN too, which would stay in an average for ever.
func isRate(rate float64) bool { return 0 <= rate && rate <= mostRate }
