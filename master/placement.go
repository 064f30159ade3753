package master

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/coord"
	"github.com/rootmeta/rootmeta/internal/followers"
	"github.com/rootmeta/rootmeta/region"
)

// gatherFor is how long placement waits for a server that has just joined, or that a new master
// expects, so that the first to call does not get everything.
const gatherFor = time.Second

// A placement is how to choose a server for a region whose wish cannot be met.
type placement struct {
	// inTurn deals regions out one after another, so that a new table is spread evenly.
	inTurn bool
	// retry prefers the servers where nothing has failed to open for longest.
	retry bool
}

func (c change) placement() placement {
	return placement{inTurn: c.kind == kindCreate, retry: len(c.from) > 0 && c.from[0].Server == ""}
}

// place gives each region a server and a fresh epoch. A group with no servers gets none; the
// built-in group is waited for, since nothing works without it.
func (r *reign) place(ctx context.Context, wishes []region.Route, how placement) ([]region.Route, error) {
	defer waitingFor(ctx, "")
	for {
		changed := r.roster.changed.Next()
		if routes, ok := r.tryToPlace(wishes, how); ok {
			return routes, nil
		}
		waitingFor(ctx, "a region server to join")
		if err := wait.For(ctx, changed, watchEvery); err != nil {
			return nil, err
		}
	}
}

func (r *reign) tryToPlace(wishes []region.Route, how placement) ([]region.Route, bool) {
	r.placing.Lock()
	defer r.placing.Unlock()
	table, group := wishes[0].Table, wishes[0].Group
	candidates := r.candidates(group)
	if r.gathering(group) || (len(candidates) == 0 && group == "") {
		return nil, false
	}
	routes, given := choose(wishes, candidates, how), map[uint64]uint64{}
	epoch := r.counters.epochs(len(routes))
	for i := range routes {
		routes[i].Epoch = epoch + uint64(i)
		given[routes[i].StartCode]++
	}
	// Until the servers next report, placements that run side by side count these too.
	for _, s := range candidates {
		if n := given[s.startCode]; n > 0 {
			r.roster.update(s.server, func(v *vitals) {
				regions := map[string]uint64{}
				maps.Copy(regions, v.regions)
				regions[table] += n
				v.regions = regions
			})
		}
	}
	return routes, true
}

// takers returns the servers of a group that are fit to be given regions.
func (r *reign) takers(group string) []sighting {
	return r.roster.list(func(s sighting) bool {
		return s.group == group && !s.dead() && s.polled && !s.draining && s.lapsed == 0 && time.Since(s.heard) < silentAfter
	})
}

// candidates are the takers or, if there are none, any live server of the group.
func (r *reign) candidates(group string) []sighting {
	if takers := r.takers(group); len(takers) > 0 {
		return takers
	}
	return r.roster.list(func(s sighting) bool { return s.group == group && !s.dead() && s.polled })
}

// gathering reports whether a server of the group is expected to call at any moment.
func (r *reign) gathering(group string) bool {
	polled := map[string]bool{}
	for _, s := range r.roster.live() {
		if s.group == group && !s.polled && time.Since(s.heard) < gatherFor {
			return true
		}
		polled[s.name] = s.polled
	}
	return group == "" && time.Since(r.began) < gatherFor && slices.ContainsFunc(r.registeredServers(), func(name string) bool { return !polled[name] })
}

// registeredServers returns the built-in region servers that the coordinator knows.
func (r *reign) registeredServers() []string {
	view, _ := r.coordinator.View()
	return view.Servers(coord.RoleRegionServer)
}

// wish returns a region's route to be. The server is only a wish, and may be empty.
func wish(r region.Region, group, server string) region.Route {
	return region.Route{Region: r, Group: group, Server: server}
}

// heirOf returns who should take over a region from a dead server: its follower, if it has one.
func (r *reign) heirOf(route region.Route) string {
	if !region.IsIndex(route.Table) || route.Server == "" {
		return ""
	}
	return followers.Of(route, r.registeredServers())
}

// choose returns the regions with a server each: the one wished for, if it is a candidate.
func choose(wishes []region.Route, candidates []sighting, how placement) []region.Route {
	if how.retry && len(candidates) > 0 {
		oldest := slices.MinFunc(candidates, func(a, b sighting) int { return a.failedOpen.Compare(b.failedOpen) }).failedOpen
		candidates = slices.DeleteFunc(slices.Clone(candidates), func(s sighting) bool { return s.failedOpen.After(oldest) })
	}
	table := wishes[0].Table
	candidates = slices.SortedStableFunc(slices.Values(candidates), func(a, b sighting) int {
		return cmp.Or(cmp.Compare(a.regions[table], b.regions[table]), cmp.Compare(a.total(), b.total()))
	})
	counts := make([]uint64, len(candidates))
	for i, s := range candidates {
		counts[i] = s.total()
	}
	routes := make([]region.Route, len(wishes))
	for i, w := range wishes {
		routes[i] = region.Route{Region: w.Region, Group: w.Group}
		if len(candidates) == 0 {
			continue
		}
		chosen := slices.IndexFunc(candidates, func(s sighting) bool { return s.name == w.Server })
		if how.inTurn {
			chosen = i % len(candidates)
		} else if chosen < 0 {
			chosen = slices.Index(counts, slices.Min(counts))
		}
		counts[chosen]++
		s := candidates[chosen]
		routes[i].Server, routes[i].StartCode = s.name, s.startCode
		if w.Group != "" {
			routes[i].Endpoint = s.name
		}
	}
	return routes
}
