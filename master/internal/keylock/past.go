package keylock

import (
	"slices"

	"github.com/rootmeta/rootmeta/region"
)

// A Moment is how many locks had been released by some time.
type Moment uint64

// past has the last locks that were released, each widened to one range.
type past struct {
	now   Moment
	locks [256]struct {
		table string
		keys  region.Range
	}
}

func (p *past) add(l *Lock) {
	slot := &p.locks[p.now%Moment(len(p.locks))]
	slot.table, slot.keys = l.table, region.Range{Start: l.ranges[0].Start, End: l.ranges[len(l.ranges)-1].End}
	p.now++
}

// Now is for [Locks.Undisturbed].
func (ls *Locks) Now() Moment {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	return ls.past.now
}

// Undisturbed reports that rows which were read after a moment, and which the caller has locked since, are sure to
// read the same: rows are written only under locks, and nobody has let go of one on those keys.
// Any lock on an index is taken for a repair, which may rewrite every row there.
func (ls *Locks) Undisturbed(since Moment, table string, keys region.Range) bool {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	kept := Moment(len(ls.past.locks))
	if ls.past.now-since > kept || slices.ContainsFunc(ls.held, func(l *Lock) bool { return region.IsIndex(l.table) }) {
		return false
	}
	for m := since; m < ls.past.now; m++ {
		if l := ls.past.locks[m%kept]; region.IsIndex(l.table) || l.table == table && l.keys.Overlaps(keys) {
			return false
		}
	}
	return true
}
