package servers

import (
	"cmp"
	"time"

	"github.com/rootmeta/rootmeta/internal/route/keysample"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/master/internal/planner"
	"github.com/rootmeta/rootmeta/region"
)

const (
	// shunFor is how long the planner sends nothing to a server where a move has failed.
	shunFor = time.Minute
	// After a move, a server's load is right again so soon.
	settleWithin = 2500 * time.Millisecond
	// A server counts as restarted for so long after it has handed its regions over.
	restartedFor   = 30 * time.Minute
	surveyTimeout  = 2 * time.Second
	maxSplitPoints = 256
)

// Load is what a server says that it has.
type Load struct {
	// Regions counts them by table, and Total is the sum.
	Regions map[string]int
	Total   int
	// Rate is in requests a second. Loads has the few busiest regions, and the few largest.
	Rate, Work float64
	Bytes      uint64
	Loads      []*wire.Load
}

// ForPlanner returns servers as the planner sees them, but for their regions.
func (ro *Roster) ForPlanner(servers []Snapshot) []planner.Server {
	planned := make([]planner.Server, len(servers))
	for i, s := range servers {
		left, _ := ro.handedOver.Peek(s.Name)
		planned[i] = planner.Server{
			Name: s.Name, Zone: s.Zone, StartCode: s.StartCode, Weight: s.Weight, Draining: s.Draining, FailedOpen: s.failedOpen,
			Shunned: time.Since(s.failedMove) < shunFor, Settling: time.Since(s.reshuffled) < settleWithin, Restarted: time.Since(left) < restartedFor,
			Load: s.Load.Work, Bytes: s.Load.Bytes, Total: s.Load.Total, Counts: s.Load.Regions,
		}
	}
	return planned
}

// LastHandOver returns when a server last shut down in good order.
func (ro *Roster) LastHandOver() time.Time {
	if times := ro.handedOver.Values(); len(times) > 0 {
		return times[len(times)-1]
	}
	return time.Time{}
}

// Region returns a load as the planner sees it. SplitPoints that could not be true are left out.
func Region(load *wire.Load) planner.Region {
	r := planner.Region{
		Route: rpc.Route(load.GetRoute()), Load: cmp.Or(load.GetWork(), load.GetRate()), Rate: load.GetRate(), Bytes: load.GetBytes(), Rows: load.GetRows(),
		SizeSplitKey: string(load.GetSizeSplitKey()), RateSplitKey: string(load.GetRateSplitKey()),
	}
	points := load.GetSplitPoints()
	if len(points) == 0 && r.RateSplitKey != "" {
		points = []*wire.SplitPoint{{Key: load.GetRateSplitKey(), Below: 0.5}}
	}
	last := keysample.SplitPoint{Key: r.Route.Start}
	for _, c := range points[:min(len(points), maxSplitPoints)] {
		point := keysample.SplitPoint{Key: string(c.GetKey()), Below: c.GetBelow()}
		if point.Key > last.Key && r.Route.Contains(point.Key) && last.Below < point.Below && point.Below < 1 && !region.IsIndex(r.Route.Table) {
			r.SplitPoints, last = append(r.SplitPoints, point), point
		}
	}
	return r
}
