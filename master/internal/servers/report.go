package servers

import (
	"slices"
	"time"

	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/master/internal/wording"
	"github.com/rootmeta/rootmeta/region"
)

// A server of a group is a user's program, so what a server says is believed only of itself.

const (
	// maxCountedRegions, of one table on one server, keeps the balancer's sums from overflowing.
	maxCountedRegions = 1 << 32
	maxRate           = 1e15 // requests a second
	// maxLoads is kept of one report. Package regionserver sends a few dozen.
	maxLoads, maxSurveyedLoads = 256, 8192
	// rateWeight is how much the latest report counts in a server's smoothed rate.
	rateWeight = 0.2
)

// believeReport takes what could be true of a report into the status. It needs the roster's lock.
func (s *Server) believeReport(report *wire.Report) {
	s.believeCensus(report.GetCensus())
	s.status.lapsed = time.Duration(report.GetLapsedMillis()) * time.Millisecond
	if s.RowStore {
		s.status.unfit, s.status.Parked = wording.Printable(report.GetUnfit()), report.GetParked()
	}
	s.believeFault(report.GetStoreFault())
	if s.RowStore {
		s.status.Damaged = report.GetDamaged()
	}
	load := &s.status.Load
	load.Loads, load.Bytes = s.credibleLoads(report.GetLoads(), maxLoads), report.GetBytes()
	if isRate(report.GetRate()) && isRate(report.GetWork()) {
		load.Rate += rateWeight * (report.GetRate() - load.Rate)
		load.Work = report.GetWork()
	}
}

func (s *Server) credibleLoads(loads []*wire.Load, most int) []*wire.Load {
	return slices.DeleteFunc(slices.Clone(loads[:min(len(loads), most)]), func(load *wire.Load) bool {
		return !s.mayServe(rpc.Route(load.GetRoute())) || !isRate(load.GetRate()) || !isRate(load.GetWork())
	})
}

func (s *Server) believeFault(fault string) {
	status := &s.status
	switch {
	case fault == "" || !s.RowStore:
		status.storeFault, status.faultSince, status.faultIsOwn = "", time.Time{}, false
	case status.storeFault == "":
		status.faultSince = time.Now()
		fallthrough
	default:
		status.storeFault = wording.Printable(fault)
	}
	if status.lapsed > 0 || status.storeFault != "" || status.unfit != "" {
		status.troubled = time.Now()
	}
}

// believeCensus is believeReport for the counts of regions, unless it has had later ones.
func (s *Server) believeCensus(census *wire.Census) {
	if census.GetNumber() <= s.status.census {
		return
	}
	regions, total := map[string]int{}, 0
	for table, n := range census.GetRegions() {
		if s.mayHold(table) && n <= maxCountedRegions {
			regions[table], total = int(n), total+int(n)
		}
	}
	s.status.census, s.status.Load.Regions, s.status.Load.Total = census.GetNumber(), regions, total
}

// Credible keeps, of the server's answer to [Commands.Owned], what was asked for and could be true.
func (s *Server) Credible(routes []region.Route, table string, keys region.Range, lastEpoch uint64) []region.Route {
	return slices.DeleteFunc(routes, func(route region.Route) bool {
		return !s.mayServe(route) || route.Table != table || !route.Overlaps(keys) || route.Epoch > lastEpoch
	})
}

// mayServe reports whether a route could be one that the master gave this server. Only its row says that it is.
func (s *Server) mayServe(route region.Route) bool {
	return route.StartCode == s.StartCode && route.Server == s.Name && route.Group == s.Group && s.mayHold(route.Table) && !route.Empty()
}

// mayHold minds that check and the balancer look up every table that a server names.
func (s *Server) mayHold(table string) bool {
	return s.Group == "" || !region.IsSystem(table) && region.CheckTable(table) == nil
}

// isRate is false for NaN too, which would stay in an average for ever.
func isRate(rate float64) bool { return 0 <= rate && rate <= maxRate }
