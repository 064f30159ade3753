package rows

import (
	"math"
	"slices"
	"strings"

	"github.com/rootmeta/rootmeta/internal/engine/rows/chunk"
	"github.com/rootmeta/rootmeta/region"
)

// maxLayers is how many layers a checkpoint leaves in a region of a user's table. More would make
// checkpoints cheaper, but a scan begins by reading a page of each.
const maxLayers = 16

// layersAllowed is one for a system table, which is read far more than it is written. [putsOffMerge] is the exception.
func (e *Engine) layersAllowed(r region.Region) int {
	if region.IsSystem(r.Table) {
		return 1
	}
	return e.bounds.Layers
}

// minPutOffBytes is the least that a memtable holds in a mass change of an index.
const minPutOffBytes = 1 << 20

// putsOffMerge reports whether a checkpoint of an index should leave it a second layer for now. A failover
// overwrites some of the rows of every region of .META., and to merge each at once would rewrite all the others too.
func putsOffMerge(layers []chunk.Tally, memtable chunk.Tally) bool {
	overwrites := memtable.Stored >= minPutOffBytes && memtable.Bytes < memtable.Stored/2
	return overwrites && len(layers) == 1 && memtable.Stored < layers[0].Stored*2/3
}

// layersToKeep returns how many layers, from the oldest, a checkpoint should leave as they are.
// It merges the others with the memtable:
//
//   - all of them, if more than half of their bytes are overwritten or deleted rows;
//   - the newest, if together they are at most a quarter of the memtable;
//   - otherwise none, unless there would be more layers than allowed. It then merges as many of the newest
//     as gives the least cost, which is the bytes rewritten divided by the square of the layers freed.
//
// If 10, 100, 1,000 or 10,000 equal checkpoints of random new rows fill a region, the average row is written at most
// 1, 2, 3.5 or 6 times.
func layersToKeep(layers []chunk.Tally, memtable chunk.Tally, allowed int) int {
	n, total := len(layers), memtable
	for _, size := range layers {
		total = total.Plus(size)
	}
	if total.Stored > 2*total.Bytes { // Merging all writes fewer bytes than it frees.
		return 0
	}
	keep, minCost := n, int64(math.MaxInt64)
	var rewritten int64
	for i, size := range slices.Backward(layers) {
		rewritten += size.Stored
		// Freeing many layers at once is worth more than in proportion: by the bytes for each alone,
		// a region at its limit would go on rewriting its newest layer until that was large.
		cost := rewritten / int64((n-i)*(n-i))
		switch {
		case i >= allowed:
		case rewritten <= memtable.Stored/4: // Next to nothing, such as a split leaves.
			keep, minCost = i, 0
		case n >= allowed && cost < minCost:
			keep, minCost = i, cost
		}
	}
	return keep
}

// A merger makes one layer of a stack.
type merger struct {
	stack
	// bottom says that nothing lies under the stack, so there is nothing to hide or delete.
	bottom     bool
	afresh     bool // no run is kept
	chunkBytes int64
	store      func(data []byte) (piece, error)
	made       layer // holds a reference to each chunk, even after an error
}

// write keeps each run whose keys nothing else has touched, and rewrites what lies between those.
// So rows that come in key order are written once. A scrap goes with its neighbour, so that scraps
// do not pile up.
func (m *merger) write() error {
	runs := slices.Concat(m.layers...)
	slices.SortFunc(runs, func(a, b run) int { return strings.Compare(a.file.Range.Start, b.file.Range.Start) })
	scrap := func(size chunk.Tally) bool { return size.Stored > 0 && size.Stored < m.chunkBytes/4 }
	var rest region.Range
	for _, r := range runs {
		keys := r.file.Range
		if m.afresh || keys.Start < rest.Start || scrap(r.size) || m.bottom && r.size.Stored != r.size.Bytes {
			continue
		}
		if all, err := m.tally(keys); err != nil {
			return err
		} else if all != r.size {
			continue
		}
		if keys.Start > rest.Start {
			between := region.Range{Start: rest.Start, End: keys.Start}
			size, err := m.tally(between)
			if err == nil && scrap(size) {
				continue
			} else if err == nil {
				err = m.rewrite(between, size)
			}
			if err != nil {
				return err
			}
		}
		r.Retain()
		if m.made, rest.Start = append(m.made, r), keys.End; keys.End == "" {
			return nil
		}
	}
	size, err := m.tally(rest)
	if err != nil {
		return err
	}
	return m.rewrite(rest, size)
}

// rewrite writes the records within keys, which are of that size, as chunks of about even size.
func (m *merger) rewrite(keys region.Range, size chunk.Tally) (err error) {
	each := size.Stored/max(1, (size.Stored+m.chunkBytes/2)/m.chunkBytes) + 1
	var builder chunk.Builder
	var filled int64
	flush := func() {
		var p piece
		if p, err = m.store(builder.Finish()); err == nil {
			p.file.Range = p.file.Range.Intersect(region.Range{Start: p.First(), End: p.Last + "\x00"})
			m.made = append(m.made, run{p, p.Total})
		}
		filled = 0
	}
	mergeErr := m.merge(keys, false, func(r chunk.Record) bool {
		if m.bottom {
			r.Hides = 0
		}
		if r.Value == "" && r.Hides == 0 {
			return true
		}
		builder.Grow(int(each))
		builder.Add(r)
		if filled += r.Tally().Stored; filled >= each {
			flush()
		}
		return err == nil
	})
	if mergeErr != nil {
		return mergeErr
	}
	if err == nil && filled > 0 {
		flush()
	}
	return err
}
