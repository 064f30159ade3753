package planner

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/rootmeta/rootmeta/region"
)

// Bytes cost a server only its cache, so they are evened out loosely: when one has a quarter more than its share, and several regions' worth.
const bytesTrigger, bytesTriggerRegions = 1.25, 4

func (p *pool) surplusBytes(n *node) float64 { return n.bytes - p.bytes*n.Weight/p.weight }

func (p *pool) overBytes(n *node) bool {
	return p.surplusBytes(n) > max((bytesTrigger-1)*(n.bytes-p.surplusBytes(n)), bytesTriggerRegions*float64(p.Limits.SplitBytes))
}

// spareLoad is what may move between two servers for some other reason, without a chance that load would move back.
func (p *pool) spareLoad(from, to *node) float64 {
	if from.Settling || to.Settling {
		return 0
	}
	margin := p.floor - noise(p.mean*to.Weight) - p.mean*to.Weight/5 // What is harmless at night may not be by day.
	return max(0, min(p.mean*to.Weight-to.load, from.load-p.mean*from.Weight)+margin)
}

func (p *pool) fitsLoad(r *piece, to *node) bool {
	return r.Load <= max(p.floor/negligible, p.spareLoad(r.on, to))
}

func (p *pool) evenBytes() {
	overfull := map[*node]bool{}
	for _, n := range p.nodes {
		overfull[n] = p.overBytes(n)
	}
	p.even(p.surplusBytes, func(n *node) bool { return overfull[n] }, func(from, to *node) (moved bool) {
		reason := fmt.Sprintf("%s holds %.0f MiB, %.0f more than its share; %s holds %.0f",
			region.Escape(from.Name), from.bytes/(1<<20), p.surplusBytes(from)/(1<<20), region.Escape(to.Name), to.bytes/(1<<20))
		for _, r := range slices.SortedStableFunc(slices.Values(from.regions), func(a, b *piece) int { return cmp.Compare(b.Bytes, a.Bytes) }) {
			large := r.Bytes > p.Limits.SplitBytes/16
			if large && r.on == from && float64(r.Bytes) <= min(p.surplusBytes(from), -p.surplusBytes(to)) && p.takes(to, r.class) && p.fitsLoad(r, to) {
				p.move(r, to, reason)
				moved = true
			}
		}
		return moved
	})
}

// fitsBytes keeps half of the slack in hand.
func (p *pool) fitsBytes(r *piece, to *node) bool {
	return r.Bytes == 0 || p.surplusBytes(to)+float64(r.Bytes) <= bytesTriggerRegions*float64(p.Limits.SplitBytes)/2
}
