package planner

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/rootmeta/rootmeta/region"
)

type zone struct {
	weight float64
	nodes  []*node
	counts map[class]int
}

// spread evens out each table over the zones, and .META. over the servers.
func (p *pool) spread() {
	p.zones = map[string]*zone{}
	for _, n := range p.nodes {
		z := cmp.Or(p.zones[n.Zone], &zone{counts: map[class]int{}})
		z.weight, z.nodes, p.zones[n.Zone] = z.weight+n.Weight, append(z.nodes, n), z
		for c, count := range n.counts {
			z.counts[c] += count
		}
	}
	for _, from := range p.nodes {
		if len(p.zones) == 1 {
			break
		}
		for _, c := range from.classes() {
			if p.room(from.Zone, c) < 0 {
				p.spreadOverZones(c)
			}
		}
	}
	index := class{region.MetaTable, NoPin}
	p.even(func(n *node) float64 { return float64(n.counts[index]) }, func(n *node) bool { return n.counts[index] > 1 }, func(from, to *node) bool {
		reason := fmt.Sprintf("%s has %d regions of %s, and %s has %d", region.Escape(from.Name), from.counts[index], index.table, region.Escape(to.Name), to.counts[index])
		return from.counts[index]-to.counts[index] > 1 && p.give(from, to, index, 1, reason) > 0
	})
}

// room returns how many more regions of a class a zone may have. That is its share by weight and a tenth, but never all.
func (p *pool) room(name string, c class) int {
	total := 0
	for _, z := range p.zones {
		total += z.counts[c]
	}
	if total < 2 || p.rules.binds(c.pin) {
		return math.MaxInt
	}
	z := p.zones[name]
	share := float64(total) * z.weight / p.weight
	return min(int(math.Ceil(share))+int(share/10), total-1) - z.counts[c]
}

func (p *pool) spreadOverZones(c class) {
	total := 0
	for _, z := range p.zones {
		total += z.counts[c]
	}
	surplus := func(n *node) float64 { return float64(n.counts[c]) - float64(total)*n.Weight/p.weight }
	p.even(surplus, func(n *node) bool { return p.room(n.Zone, c) < 0 && n.counts[c] > 0 }, func(from, to *node) bool {
		excess := -p.room(from.Zone, c)
		reason := fmt.Sprintf("zone %q has %d regions of %s, %d more than its share", from.Zone, p.zones[from.Zone].counts[c], c.table, excess)
		return to.Zone != from.Zone && p.give(from, to, c, min(excess, max(1, int(min(surplus(from), -surplus(to))))), reason) > 0
	})
}

// give moves up to some regions of a class, the quietest first, as far as that upsets no rule, load, bytes or zone. It returns how many.
func (p *pool) give(from, to *node, c class, most int, reason string) (given int) {
	if to.Zone != from.Zone {
		most = min(most, p.room(to.Zone, c))
	}
	if most <= 0 || !p.takes(to, c) {
		return 0
	}
	if given = max(0, min(most, from.unknown[c])); from.restLoad > p.floor/negligible {
		given = min(given, int(p.spareLoad(from, to)/from.restLoad))
	}
	p.transfer(from, to, c, given, reason)
	for _, r := range slices.Backward(from.regions) {
		if given == most || !p.fitsLoad(r, to) && r.on == from {
			break
		}
		if r.on == from && r.class == c && p.fitsBytes(r, to) {
			p.move(r, to, reason)
			given++
		}
	}
	return given
}
