package rows

import (
	"sync"
	"sync/atomic"

	"github.com/rootmeta/rootmeta/internal/engine/rows/chunk"
	"github.com/rootmeta/rootmeta/internal/method/gaps"
	"github.com/rootmeta/rootmeta/region"
)

// A scan pays for a run of tombstones once: it notes the run as a gap, and later scans jump over it.
//
// Each view has gaps of its own, which stay true because it never changes. It starts with a copy of the
// state's, which the writer cuts at each new row. What a scan adds to them may be out of date for later views,
// so the scan only reports it, and the writer checks the report before it publishes the next view.

// stepsForASeek is how many records a scan walks over before it tries to jump, which reads a page of each layer.
const stepsForASeek = 32

// records yields the records that a scan steps on: every row within keys, and the tombstones that it does not jump.
func (v *View) records(keys region.Range, reverse bool, yield func(chunk.Record) bool) (err error) {
	var first string // of the tombstones since the last row
	tombstones := 0
	for seek := true; seek && err == nil; {
		seek = false
		err = v.stack().merge(keys, reverse, func(r chunk.Record) bool {
			if !yield(r) {
				return false
			}
			if r.Value != "" {
				tombstones = 0
				return true
			}
			if tombstones++; tombstones == 1 {
				first = r.Key
			}
			if tombstones%stepsForASeek != 0 {
				return true
			}
			passed := region.Range{Start: min(first, r.Key), End: max(first, r.Key) + "\x00"}
			if gap := v.learn(passed); reverse {
				keys.End, seek = gap.Start, gap.Start < passed.Start
			} else {
				keys.Start, seek = gap.End, gap.End > passed.End
			}
			return !seek
		})
	}
	return err
}

// learn notes a range that has no row in this view, and returns the whole gap around it.
func (v *View) learn(empty region.Range) region.Range {
	v.gapsMu.Lock()
	whole, news := v.gaps.Add(empty)
	v.gapsMu.Unlock()
	if news {
		v.layout.reports.add(empty)
	}
	return whole
}

// gapReports are ranges that had no row in some view of one layout.
type gapReports struct {
	pending atomic.Bool // spares the writer the lock
	mu      sync.Mutex
	ranges  gaps.Set
}

func (r *gapReports) add(empty region.Range) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.ranges.Add(empty)
	r.pending.Store(true)
}

func (r *gapReports) take() gaps.Set {
	r.mu.Lock()
	defer r.mu.Unlock()
	taken := r.ranges
	r.ranges = gaps.Set{}
	r.pending.Store(false)
	return taken
}

// adoptGaps takes over what scans have reported, less the rows that were put since their views. The memtable has
// all of those, as the views had the same layout. The caller holds mu.
func (s *State) adoptGaps() {
	if !s.layout.reports.pending.Load() {
		return
	}
	reported := s.layout.reports.take()
	for empty := range reported.All {
		for _, part := range s.gaps.Unknown(empty) {
			s.gaps.Add(part)
			stack{recent: s.recent.rows}.scanRecent(part, false, func(key string, w written) bool {
				if w.stored != "" {
					s.gaps.Fill(key)
				}
				return true
			})
		}
	}
}
