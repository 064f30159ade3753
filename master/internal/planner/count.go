package planner

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/rootmeta/rootmeta/region"
)

// surplus is how many regions a server has beyond its share.
func (p *pool) surplus(n *node) float64 { return float64(n.total) - p.total*n.Weight/p.weight }

// A rest is how a server stood when nothing more could be done about counts.
type rest struct {
	total, peers, pins int
	load               float64
}

// evenCountsUnlessResting does not try again until something has changed. Otherwise the noise in a small load would now and then let one more region go.
func (p *pool) evenCountsUnlessResting(last, next Memory, eager bool) {
	now := func(n *node) rest { return rest{n.total, len(p.nodes), len(p.Pins), n.load} }
	changed := slices.ContainsFunc(p.nodes, func(n *node) bool {
		was := last[n.Name].rest
		return rest{was.total, was.peers, was.pins, n.load} != now(n) || math.Abs(n.load-was.load) > max(p.floor, was.load/4)
	})
	before := len(p.steps)
	if changed || eager {
		p.evenCounts(eager)
	}
	if len(p.steps) > before || slices.ContainsFunc(p.nodes, func(n *node) bool { return n.Settling || n.Shunned }) {
		return
	}
	for _, n := range p.nodes {
		r := next[n.Name]
		if r.rest = last[n.Name].rest; changed {
			r.rest = now(n)
		}
		next[n.Name] = r
	}
}

// evenCounts leaves the servers within one region of each other, by weight. Unless it is eager, it lets a difference of a tenth stand.
func (p *pool) evenCounts(eager bool) {
	const one = 1 + 1e-6
	nodes := p.sortedBy(p.surplus)
	if gap := p.surplus(nodes[len(nodes)-1]) - p.surplus(nodes[0]); !eager && gap <= one+math.Floor(p.total/float64(len(nodes))/10) {
		return
	}
	p.even(p.surplus, func(n *node) bool { return p.surplus(n) > 0 }, func(from, to *node) bool {
		if p.surplus(from)-p.surplus(to) <= one {
			return false
		}
		reason := fmt.Sprintf("%s has %d regions, %.0f more than its share; %s has %d", region.Escape(from.Name),
			from.total, math.Ceil(p.surplus(from)), region.Escape(to.Name), to.total)
		// What the two would even out, of each table.
		lead := func(c class) float64 {
			return (float64(from.counts[c])*to.Weight - float64(to.counts[c])*from.Weight) / (from.Weight + to.Weight)
		}
		classes := from.classes()
		slices.SortStableFunc(classes, func(a, b class) int {
			return cmp.Or(cmp.Compare(lead(b), lead(a)), cmp.Compare(system(a), system(b)))
		})
		want := max(1, int(min(p.surplus(from), -p.surplus(to))))
		left := want
		for _, c := range classes {
			if left > 0 && (left == want || lead(c) > 0) && (c.table != region.MetaTable || from.counts[c] > to.counts[c]) {
				left -= p.give(from, to, c, min(left, max(1, int(lead(c)))), reason)
			}
		}
		return left < want
	})
}

// system sorts users' tables first.
func system(c class) int {
	if region.IsSystem(c.table) {
		return 1
	}
	return 0
}
