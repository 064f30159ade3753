package planner

import (
	"fmt"
	"slices"

	"github.com/rootmeta/rootmeta/region"
)

// Explain says why a region is where it is, or what is about to become of it.
func (g Group) Explain(route region.Route) string {
	m := newModel(g)
	i := slices.IndexFunc(m.nodes, func(n *node) bool { return n.StartCode == route.StartCode })
	if i < 0 {
		return "its server is out of touch"
	}
	n, pin := m.nodes[i], g.PinOf(route.Region)
	if why := m.rules.objection(pin, n.Server); why != "" {
		return "it is due to move: " + why
	}
	if m.rules.binds(pin) && g.Pins[pin].Server != "" {
		return "it is pinned to " + g.Pins[pin].Place()
	}
	p := n.pool
	if p == nil || len(p.nodes) == 1 {
		return "no other server may take it"
	}
	p.measureFair()
	standing := fmt.Sprintf("its server has a load of %.0f, and a share of %.0f", n.load, p.mean*n.Weight)
	if !p.over(n, p.mean, trigger) {
		return standing + ", which is near enough"
	}
	steps, _ := g.Plan(nil, Options{Eager: true})
	if i := slices.IndexFunc(steps, func(s Step) bool { return s.From == n.Name && s.Load >= m.floor/2 }); i >= 0 {
		return standing + "; if that lasts, some goes to " + region.Escape(steps[i].To)
	}
	for _, r := range n.regions {
		if _, share := r.atom(); r.Route.Epoch == route.Epoch && share > 0.5 {
			return fmt.Sprintf("%s; but %.0f of that is one key, or keys that keep rising, which no split divides and no move would help", standing, share*r.Load)
		}
	}
	return standing + "; but no move would leave the busiest server less busy"
}
