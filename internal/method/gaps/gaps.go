// Package gaps remembers ranges of keys that are known to have no row, so that a scan can jump over
// tombstones that an earlier scan has stepped over.
//
// A set is only a cache. It may forget any gap, but its owner must tell it of each new row.
package gaps

import (
	"strings"

	"github.com/tidwall/btree"

	"github.com/rootmeta/rootmeta/region"
)

const (
	// maxBytes bounds a set. It is room for about 10,000 gaps between short keys.
	maxBytes = 1 << 20
	// itemBytes is about what a gap costs besides its keys.
	itemBytes = 64
	// A narrow B-tree, as the first change after a copy copies the nodes on its path.
	treeDegree = 8
)

// A Set holds gaps that neither overlap nor touch. Each has an end. The zero value is empty.
// It is not safe for concurrent use, but a copy is independent of its original.
type Set struct {
	ends  *btree.Map[string, string] // by start
	bytes int
	dice  uint64
}

// Copy returns a copy, in constant time. It counts as a change of the original.
func (s *Set) Copy() Set {
	if s.bytes == 0 {
		return Set{}
	}
	return Set{s.ends.Copy(), s.bytes, s.dice}
}

// All yields the gaps in order.
func (s *Set) All(yield func(region.Range) bool) {
	if s.bytes > 0 {
		s.ends.Scan(func(start, end string) bool { return yield(region.Range{Start: start, End: end}) })
	}
}

// floor returns the last gap that starts at or before key. If there is none, its end is "".
func (s *Set) floor(key string) (gap region.Range) {
	if s.bytes > 0 {
		s.ends.Descend(key, func(start, end string) bool {
			gap = region.Range{Start: start, End: end}
			return false
		})
	}
	return gap
}

// Add records that a range, which must have an end, has no row. It returns the whole gap that the range is
// now a part of, and whether any of it was unknown.
func (s *Set) Add(empty region.Range) (whole region.Range, news bool) {
	gap := s.floor(empty.End)
	if gap.Start <= empty.Start && gap.End >= empty.End {
		return gap, false
	}
	// The keys may be parts of a page or of a large row, which must not be kept alive.
	whole = region.Range{Start: strings.Clone(empty.Start), End: strings.Clone(empty.End)}
	for ; gap.End != "" && gap.End >= whole.Start; gap = s.floor(empty.End) {
		whole = region.Range{Start: min(whole.Start, gap.Start), End: max(whole.End, gap.End)}
		s.remove(gap)
	}
	s.insert(whole)
	return whole, true
}

// Fill records that key may now have a row, which cuts a gap around it in two.
func (s *Set) Fill(key string) {
	gap := s.floor(key)
	if key >= gap.End {
		return
	}
	after := key + "\x00"
	s.remove(gap)
	if gap.Start < key {
		s.insert(region.Range{Start: gap.Start, End: after[:len(key)]})
	}
	if after < gap.End {
		s.insert(region.Range{Start: after, End: gap.End})
	}
}

// Unknown returns the parts of a range, which must have an end, that are in no gap. The highest comes first.
func (s *Set) Unknown(keys region.Range) (parts []region.Range) {
	if s.bytes > 0 {
		s.ends.Descend(keys.End, func(start, end string) bool {
			if from := max(end, keys.Start); from < keys.End {
				parts = append(parts, region.Range{Start: from, End: keys.End})
			}
			keys.End = start
			return keys.Start < keys.End
		})
	}
	if keys.Start < keys.End {
		parts = append(parts, keys)
	}
	return parts
}

// Trim returns a range, which must have an end, less the gap in which a scan of it would begin.
// It reports whether any key is left.
func (s *Set) Trim(keys region.Range, reverse bool) (rest region.Range, some bool) {
	if !reverse {
		keys.Start = max(keys.Start, s.floor(keys.Start).End)
	} else if gap := s.floor(keys.End); gap.End >= keys.End {
		keys.End = gap.Start
	}
	return keys, keys.Start < keys.End
}

// insert makes room by forgetting gaps at random. By age, a round of more queues than fit would forget each
// gap just before its next use.
func (s *Set) insert(gap region.Range) {
	if s.ends == nil {
		s.ends = btree.NewMap[string, string](treeDegree)
	}
	for s.bytes > 0 && s.bytes+size(gap) > maxBytes {
		s.dice = s.dice*6364136223846793005 + 1 // Knuth's generator, so that a simulation repeats itself.
		start, end, _ := s.ends.GetAt(int(s.dice>>33) % s.ends.Len())
		s.remove(region.Range{Start: start, End: end})
	}
	s.ends.Set(gap.Start, gap.End)
	s.bytes += size(gap)
}

func (s *Set) remove(gap region.Range) {
	s.ends.Delete(gap.Start)
	s.bytes -= size(gap)
}

func size(gap region.Range) int { return len(gap.Start) + len(gap.End) + itemBytes }
