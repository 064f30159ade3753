package reshape

import (
	"context"
	"sync"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/master/internal/job"
	"github.com/rootmeta/rootmeta/master/internal/policy"
	"github.com/rootmeta/rootmeta/master/internal/servers"
	"github.com/rootmeta/rootmeta/master/internal/state"
	"github.com/rootmeta/rootmeta/region"
)

// A Placer gives regions their servers and their epochs.
type Placer struct {
	state    *state.State
	roster   *servers.Roster
	detector *servers.Detector
	mu       sync.Mutex // so that placements which run side by side count each other's regions
}

// NewPlacer returns a placer that chooses from a roster.
func NewPlacer(st *state.State, roster *servers.Roster, detector *servers.Detector) *Placer {
	return &Placer{state: st, roster: roster, detector: detector}
}

// place gives each region a server and a fresh epoch. A group with no servers gets none; the
// built-in group is waited for, since nothing works without it.
func (pl *Placer) place(ctx context.Context, placements []region.Route, how policy.Strategy) ([]region.Route, error) {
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

func (pl *Placer) tryToPlace(placements []region.Route, how policy.Strategy) ([]region.Route, bool) {
	pl.mu.Lock()
	defer pl.mu.Unlock()
	table, group := placements[0].Table, placements[0].Group
	candidates := pl.roster.Candidates(group)
	if pl.detector.Expecting(group) || (len(candidates) == 0 && group == "") {
		return nil, false
	}
	routes, given := policy.Place(placements, servers.Loads(candidates), how), map[uint64]int{}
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
