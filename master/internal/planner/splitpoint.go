package planner

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/rootmeta/rootmeta/internal/route/keysample"
	"github.com/rootmeta/rootmeta/region"
)

// A region's n split points divide it into n+1 slices. A part is the slices from one to before another, and their share of the load.
type part struct {
	from, to int
	share    float64
}

func (r *piece) below(point int) float64 {
	switch {
	case point == 0:
		return 0
	case point > len(r.SplitPoints):
		return 1
	}
	return r.SplitPoints[point-1].Below
}

func (r *piece) part(from, to int) part { return part{from, to, r.below(to) - r.below(from)} }

// atom returns the largest slice: a hot key, or the whole of a region that cannot be split.
func (r *piece) atom() (slice int, share float64) {
	for i := range len(r.SplitPoints) + 1 {
		if p := r.part(i, i+1); p.share > share {
			slice, share = i, p.share
		}
	}
	return slice, share
}

// bestPart returns the largest part that has at most some share. One in the middle takes two splits, so it has to be much the better.
func (r *piece) bestPart(most float64) (best part) {
	end := len(r.SplitPoints) + 1
	worth := func(p part) float64 {
		if p.from > 0 && p.to < end {
			return 0.6 * p.share
		}
		return p.share
	}
	for from := range end {
		for to := from + 1; to <= end && r.part(from, to).share <= most; to++ {
			if p := r.part(from, to); worth(p) > worth(best) {
				best = p
			}
		}
	}
	return best
}

// carve plans the splits that make a part a region of its own, and returns that. All stay where they are.
func (m *model) carve(r *piece, p part, reason string) *piece {
	if p.to <= len(r.SplitPoints) {
		r, _ = m.split(r, p.to, reason)
	}
	if p.from > 0 {
		_, r = m.split(r, p.from, reason)
	}
	return r
}

func (m *model) split(r *piece, point int, reason string) (left, right *piece) {
	on, key := r.on, r.SplitPoints[point-1].Key
	m.steps = append(m.steps, Step{
		Kind: Split, Table: r.table, Key: key, From: on.Name,
		Reason: fmt.Sprintf("a region with a load of %.0f is too coarse to place, and %.0f%% of that lies below the key; %s", r.Load, 100*r.below(point), reason),
	})
	daughter := func(p part, keys region.Range) *piece {
		d := &Region{Route: r.Route, Load: r.Load * p.share, Bytes: r.Bytes / 2}
		d.Route.Range, d.Route.Epoch = keys, 0
		for _, c := range r.SplitPoints[p.from : p.to-1] {
			d.SplitPoints = append(d.SplitPoints, keysample.SplitPoint{Key: c.Key, Below: (c.Below - r.below(p.from)) / p.share})
		}
		return &piece{d, r.class, on}
	}
	left = daughter(r.part(0, point), region.Range{Start: r.Route.Start, End: key})
	right = daughter(r.part(point, len(r.SplitPoints)+1), region.Range{Start: key, End: r.Route.End})
	on.regions = append(slices.DeleteFunc(slices.Clone(on.regions), func(other *piece) bool { return other == r }), left, right)
	slices.SortStableFunc(on.regions, func(a, b *piece) int { return cmp.Compare(b.Load, a.Load) })
	on.add(r.class, 1, 0, 0)
	on.pool.total++
	return left, right
}
