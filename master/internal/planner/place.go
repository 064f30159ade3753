package planner

import (
	"cmp"
	"slices"

	"github.com/rootmeta/rootmeta/region"
)

// A Strategy is how to choose a server for a region that cannot have the one that it prefers.
type Strategy struct {
	// New spreads the table itself evenly, over zones and then over servers.
	New bool
	// Retry keeps to the servers where nothing has failed to open for longest.
	Retry bool
}

// Place returns regions of one table with a server each: the one that it prefers, if the rules allow
// that, or else the one with fewest regions for its weight that is not overloaded. With no servers they get none.
func (g Group) Place(placements []region.Route, how Strategy) []region.Route {
	routes := make([]region.Route, len(placements))
	candidates, rules := g.candidates(placements[0].Table), newRules(g)
	byPin := map[int][]*candidate{}
	for i, p := range placements {
		routes[i] = region.Route{Region: p.Region, Group: p.Group}
		pin := g.PinOf(p.Region)
		if byPin[pin] == nil {
			byPin[pin] = how.narrow(slices.DeleteFunc(slices.Clone(candidates), func(s *candidate) bool { return !rules.allows(pin, s.Server) }), candidates)
		}
		allowed := byPin[pin]
		if len(allowed) == 0 {
			continue
		}
		var chosen *candidate
		if n := slices.IndexFunc(allowed, func(s *candidate) bool { return s.Name == p.Server }); n >= 0 {
			chosen = allowed[n]
		} else {
			chosen = slices.MinFunc(allowed, how.compare)
		}
		chosen.total, chosen.table, chosen.zone.table = chosen.total+1, chosen.table+1, chosen.zone.table+1
		routes[i].Server, routes[i].StartCode = chosen.Name, chosen.StartCode
		if p.Group != "" {
			routes[i].Endpoint = chosen.Name
		}
	}
	return routes
}

// A candidate is a server as placing sees it. Counts start at a half, so that a small server gets its share of a few.
type candidate struct {
	*Server
	total, table float64
	overloaded   int
	zone         *zoneSeat
}

type zoneSeat struct{ weight, table float64 }

func (g Group) candidates(table string) []*candidate {
	var load, weight float64
	for _, s := range g.Servers {
		load, weight = load+s.Load, weight+s.Weight
	}
	candidates, zones := make([]*candidate, len(g.Servers)), map[string]*zoneSeat{}
	for i := range candidates {
		s := &g.Servers[i]
		z := cmp.Or(zones[s.Zone], &zoneSeat{table: 0.5})
		z.weight, z.table, zones[s.Zone] = z.weight+s.Weight, z.table+float64(s.Counts[table]), z
		candidates[i] = &candidate{Server: s, total: float64(s.Total) + 0.5, table: float64(s.Counts[table]) + 0.5, zone: z}
		if share := load * s.Weight / weight; s.Load > 1.5*share && s.Load-share > g.Limits.SplitRate/2 {
			candidates[i].overloaded = 1
		}
	}
	return candidates
}

// narrow returns the candidates to choose from. A region that has failed to open at its pin tries elsewhere.
func (how Strategy) narrow(allowed, all []*candidate) []*candidate {
	if !how.Retry || len(all) == 0 {
		return allowed
	}
	oldest := slices.MinFunc(all, func(a, b *candidate) int { return a.FailedOpen.Compare(b.FailedOpen) }).FailedOpen
	failed := func(s *candidate) bool { return s.FailedOpen.After(oldest) }
	if allowed = slices.DeleteFunc(allowed, failed); len(allowed) == 0 {
		return slices.DeleteFunc(slices.Clone(all), failed)
	}
	return allowed
}

func (how Strategy) compare(a, b *candidate) int {
	zones := cmp.Compare(a.zone.table/a.zone.weight, b.zone.table/b.zone.weight)
	tables := cmp.Compare(a.table/a.Weight, b.table/b.Weight)
	if how.New {
		return cmp.Or(zones, tables, a.overloaded-b.overloaded, cmp.Compare(a.total/a.Weight, b.total/b.Weight))
	}
	return cmp.Or(a.overloaded-b.overloaded, cmp.Compare(a.total/a.appeal(), b.total/b.appeal()), zones, tables)
}
