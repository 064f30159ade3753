package planner

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/rootmeta/rootmeta/region"
)

// A server's load is measured against its fair share. Once it has stayed above the trigger, load is moved until
// all are below settled, and nobody is filled past the brim. The gap between the two is what lets a cluster rest.
const (
	trigger = 1.08
	settled = 1.04
	brim    = 1.02

	// A load that falls to this in one round is the tail of a burst.
	fading = 0.85

	patienceRounds = 2 // above the trigger
	refiningRounds = 3 // after that, since a cut is only as good as its sample
)

// Memory is what one round tells the next, by server. Nil is none.
type Memory map[string]recollection

type recollection struct {
	load, ratio    float64 // and of that to its share, smoothed
	over, refining int     // rounds so far, and rounds left
	rest           rest
}

// noise is three standard deviations of a measured load, if requests come at random.
func noise(load float64) float64 { return 3 * math.Sqrt(load/6) }

// over reports whether a server is above a multiple of its share, by enough to be real and worth a move.
func (p *pool) over(n *node, level, by float64) bool {
	share := level * n.Weight
	return n.load > share*by && n.load-share > max(p.floor, noise(share))
}

// measureFair raises the fair level to that of the hottest key, on the largest server.
func (p *pool) measureFair() {
	largest := slices.MaxFunc(p.nodes, func(a, b *node) int { return cmp.Compare(a.Weight, b.Weight) }).Weight
	for _, n := range p.nodes {
		for _, r := range n.regions {
			if r.Load <= p.fair*largest {
				break
			}
			_, share := r.atom()
			p.fair = max(p.fair, r.Load*(share-0.1*math.Sqrt(share*(1-share)))/largest) // A sample may overstate it.
		}
	}
}

func (p *pool) evenLoad(last, next Memory, eager bool) {
	p.measureFair()
	act, unsettled := false, false
	for _, n := range p.nodes {
		was, known := last[n.Name]
		now := recollection{load: n.load, ratio: n.level() / max(p.fair, math.SmallestNonzeroFloat32), refining: max(was.refining-1, 0)}
		if known && was.refining == 0 {
			now.ratio = (now.ratio + was.ratio) / 2
		}
		if p.over(n, p.fair, trigger) && n.load > fading*was.load {
			now.over = was.over + 1
		}
		if now.over > 0 && (eager || now.over >= patienceRounds && now.ratio > trigger) {
			act, now.refining = true, refiningRounds
		}
		unsettled = unsettled || n.Settling
		act = act || was.refining > 0
		next[n.Name] = now
	}
	if !act {
		return
	}
	overloaded := map[*node]bool{}
	for _, n := range p.nodes {
		overloaded[n] = !n.Settling && p.over(n, p.fair, settled)
	}
	before := len(p.steps)
	p.even((*node).level, func(n *node) bool { return overloaded[n] && n.level() > p.fair*brim }, p.shed)
	for _, n := range p.nodes {
		if overloaded[n] && p.over(n, p.fair, trigger) {
			p.evict(n)
		}
	}
	if len(p.steps) == before && !unsettled { // There is nothing more to refine.
		for _, n := range p.nodes {
			r := next[n.Name]
			r.refining = 0
			next[n.Name] = r
		}
	}
}

func (p *pool) loadReason(from, to *node) string {
	return fmt.Sprintf("%s has a load of %.0f, %.2f of its share; %s has %.0f", region.Escape(from.Name), from.load, from.level()/p.fair, region.Escape(to.Name), to.load)
}

// shed moves as much load as one server should lose and the other has room for: in whole regions, as far as they go.
func (p *pool) shed(from, to *node) bool {
	want := min(from.load-p.fair*from.Weight, p.fair*brim*to.Weight-to.load)
	if to.Settling || want < p.floor/2 {
		return false
	}
	// To cut a region is worth it only for this much, and so is to move one.
	worthACut, worthAMove := max(p.floor/2, (settled-brim)*p.fair*from.Weight), want/4096
	var whole []*piece
	left := want
	for _, r := range from.regions {
		if r.on == from && r.Load > worthAMove && r.Load <= left && p.takes(to, r.class) {
			whole, left = append(whole, r), left-r.Load
		}
	}
	reason := p.loadReason(from, to)
	if left > worthACut {
		for _, r := range from.regions {
			if len(r.SplitPoints) == 0 || r.on != from || r.Load <= left || slices.Contains(whole, r) || !p.takes(to, r.class) {
				continue
			}
			if part := r.bestPart(left / r.Load); part.share*r.Load > max(worthACut, left/4) {
				whole = append(whole, p.carve(r, part, reason))
				break
			}
		}
	}
	if len(whole) == 0 { // One that is too large still helps, if it leaves the two closer.
		for _, r := range slices.Backward(from.regions) {
			if r.on == from && r.Load > worthACut && (to.load+r.Load)/to.Weight < from.level()-worthACut/from.Weight &&
				(to.load+r.Load)/to.Weight < p.fair*trigger && p.takes(to, r.class) {
				whole = append(whole, r)
				break
			}
		}
	}
	for _, r := range whole {
		p.move(r, to, reason)
	}
	return len(whole) > 0
}

// hard returns the load that a server could not shed in small parts.
func (p *pool) hard(n *node) (load float64) {
	for _, from := range p.nodes {
		for _, r := range from.regions[:min(len(from.regions), maxHardRegions)] {
			if r.on == n {
				load += p.hardOf(r)
			}
		}
	}
	return load
}

const maxHardRegions = 16

// hardOf adds up a region's hot keys, or is all its load if that cannot leave its server.
func (p *pool) hardOf(r *piece) (load float64) {
	if p.rules.binds(r.pin) && p.Pins[r.pin].Server != "" {
		return r.Load
	}
	for i := range len(r.SplitPoints) + 1 {
		if atom := r.part(i, i+1).share * r.Load; atom > (trigger-1)*p.fair {
			load += atom
		}
	}
	return load
}

// evict parts two hot keys that share a server, when nobody has room for either. One goes to a server
// that can make room by shedding others, which the next round sees to.
func (p *pool) evict(from *node) {
	const maxHosts = 16
	limit := p.hard(from) / from.Weight
	if limit < p.fair*trigger {
		return
	}
	var best *piece
	var host *node
	for _, to := range p.sortedBy((*node).level)[:min(len(p.nodes), maxHosts)] {
		held := p.hard(to)
		for _, r := range from.regions[:min(len(from.regions), maxHardRegions)] {
			_, share := r.atom()
			moved := share * r.Load
			after := max((held+moved)/to.Weight, (p.hard(from)-moved)/from.Weight)
			if to != from && r.on == from && !to.Settling && p.takes(to, r.class) && after*settled < limit {
				best, host, limit = r, to, after
			}
		}
	}
	if best != nil {
		reason := p.loadReason(from, host) + ", and can make room"
		i, _ := best.atom()
		p.move(p.carve(best, best.part(i, i+1), reason), host, reason)
	}
}
