package reshape

import (
	"context"
	"sync"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/master/internal/job"
	"github.com/rootmeta/rootmeta/master/internal/planner"
	"github.com/rootmeta/rootmeta/master/internal/servers"
	"github.com/rootmeta/rootmeta/master/internal/state"
	"github.com/rootmeta/rootmeta/region"
)

// A Placer gives regions their servers and their epochs.
type Placer struct {
	state    *state.State
	roster   *servers.Roster
	detector *servers.Detector
	limits   planner.Limits
	mu       sync.Mutex // so that placements which run side by side count each other's regions
}

// NewPlacer returns a placer that chooses from a roster.
func NewPlacer(st *state.State, roster *servers.Roster, detector *servers.Detector, limits planner.Limits) *Placer {
	return &Placer{state: st, roster: roster, detector: detector, limits: limits}
}

// Group returns some servers of a group, and its pins, as the planner sees them.
func (pl *Placer) Group(name string, members []servers.Snapshot) planner.Group {
	g := planner.Group{Servers: pl.roster.ForPlanner(members), Limits: pl.limits}
	for _, pin := range pl.state.Pins.All() {
		if pin.GetGroup() == name {
			g.Pins = append(g.Pins, planner.Pin{Table: pin.GetTable(), Keys: rpc.Range(pin.GetRange()), Server: pin.GetServer(), Zone: pin.GetZone(), Alone: pin.GetAlone()})
		}
	}
	return g
}

// place gives each region a server and a fresh epoch. A group with no servers gets none; the
// built-in group is waited for, since nothing works without it.
func (pl *Placer) place(ctx context.Context, placements []region.Route, how planner.Strategy) ([]region.Route, error) {
	const tryEvery = 100 * time.Millisecond // An expected server that never calls gives no signal.
	defer job.WaitingFor(ctx, "")
	for {
		changed := pl.roster.Changed()
		if routes, ok := pl.tryToPlace(placements, how); ok {
			return routes, nil
		}
		job.WaitingFor(ctx, "a region server to join")
		if err := wait.For(ctx, changed, tryEvery); err != nil {
			return nil, err
		}
	}
}

func (pl *Placer) tryToPlace(placements []region.Route, how planner.Strategy) ([]region.Route, bool) {
	pl.mu.Lock()
	defer pl.mu.Unlock()
	table, group := placements[0].Table, placements[0].Group
	candidates := pl.roster.Candidates(group)
	if pl.detector.Expecting(group) || (len(candidates) == 0 && group == "") {
		return nil, false
	}
	routes, given := pl.Group(group, candidates).Place(placements, how), map[uint64]int{}
	epoch := pl.state.Counters.Epochs(len(routes))
	for i := range routes {
		routes[i].Epoch = epoch + uint64(i)
		given[routes[i].StartCode]++
	}
	for _, s := range candidates {
		if n := given[s.StartCode]; n > 0 {
			pl.roster.Expect(s.Server, table, n)
		}
	}
	return routes, true
}
