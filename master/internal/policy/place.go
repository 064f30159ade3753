package policy

import (
	"cmp"
	"slices"

	"github.com/rootmeta/rootmeta/region"
)

// A Strategy is how to choose a server for a region that cannot have the one that it prefers.
type Strategy struct {
	// RoundRobin deals regions out one after another, so that a new table is spread evenly.
	RoundRobin bool
	// Retry keeps to the servers where nothing has failed to open for longest.
	Retry bool
}

// Place returns regions of one table with a server each: the one that it prefers, if that is a
// candidate, or else the one with fewest regions. With no candidates they get none.
func Place(placements []region.Route, candidates []ServerLoad, how Strategy) []region.Route {
	candidates = slices.Clone(candidates)
	if how.Retry && len(candidates) > 0 {
		oldest := slices.MinFunc(candidates, func(a, b ServerLoad) int { return a.FailedOpen.Compare(b.FailedOpen) }).FailedOpen
		candidates = slices.DeleteFunc(candidates, func(s ServerLoad) bool { return s.FailedOpen.After(oldest) })
	}
	table := placements[0].Table
	slices.SortStableFunc(candidates, func(a, b ServerLoad) int {
		return cmp.Or(cmp.Compare(a.Regions[table], b.Regions[table]), cmp.Compare(a.Total, b.Total))
	})
	counts := make([]int, len(candidates))
	for i, s := range candidates {
		counts[i] = s.Total
	}
	routes := make([]region.Route, len(placements))
	for i, p := range placements {
		routes[i] = region.Route{Region: p.Region, Group: p.Group}
		if len(candidates) == 0 {
			continue
		}
		chosen := slices.IndexFunc(candidates, func(s ServerLoad) bool { return s.Name == p.Server })
		if how.RoundRobin {
			chosen = i % len(candidates)
		} else if chosen < 0 {
			chosen = slices.Index(counts, slices.Min(counts))
		}
		counts[chosen]++
		s := candidates[chosen]
		routes[i].Server, routes[i].StartCode = s.Name, s.StartCode
		if p.Group != "" {
			routes[i].Endpoint = s.Name
		}
	}
	return routes
}
