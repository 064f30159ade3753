package rows

import (
	"sort"

	"github.com/rootmeta/rootmeta/internal/engine/rows/chunk"
	"github.com/rootmeta/rootmeta/internal/engine/shard"
	"github.com/rootmeta/rootmeta/region"
)

// A piece is a chunk of an image, and its copy in the cache.
type piece struct {
	file shard.Chunk
	*chunk.Chunk
}

// tally counts the chunk's records within keys. It reads at most two pages.
func (p piece) tally(keys region.Range) (chunk.Tally, error) {
	from, err := p.Below(keys.Start)
	to := p.Total
	if err == nil && keys.End != "" {
		to, err = p.Below(keys.End)
	}
	return to.Minus(from), err
}

// A run is the records of a chunk that count for a region: those in file.Range.
type run struct {
	piece
	size chunk.Tally
}

// A layer is runs that are disjoint, in order. It holds what one checkpoint wrote, or several merged.
type layer []run

// find returns the index of the last run that starts at or before key, or -1.
func (l layer) find(key string) int {
	return sort.Search(len(l), func(i int) bool { return l[i].file.Range.Start > key }) - 1
}

func (l layer) get(key string) (stored string, found bool, err error) {
	if i := l.find(key); i >= 0 && l[i].file.Range.Contains(key) {
		return l[i].Get(key)
	}
	return "", false, nil
}

func (l layer) size() (total chunk.Tally) {
	for _, r := range l {
		total = total.Plus(r.size)
	}
	return total
}

func (l layer) tally(keys region.Range) (total chunk.Tally, err error) {
	for _, r := range l[max(l.find(keys.Start), 0):] {
		if keys.End != "" && r.file.Range.Start >= keys.End {
			break
		}
		part := r.size
		if within := r.file.Range.Intersect(keys); within.Empty() {
			continue
		} else if within != r.file.Range {
			if part, err = r.tally(within); err != nil {
				return total, err
			}
		}
		total = total.Plus(part)
	}
	return total, nil
}

// A walk reads the records of a layer that are within a range, in one direction.
type walk struct {
	layer   layer
	keys    region.Range
	reverse bool

	next    int          // the run to enter after this one
	within  region.Range // the keys that count in this run
	cursor  chunk.Cursor
	entered bool

	at  chunk.Record // its key is "" once there are no more
	err error
}

func (l layer) walk(keys region.Range, reverse bool) walk {
	w := walk{layer: l, keys: keys, reverse: reverse}
	switch {
	case !reverse:
		w.next = max(l.find(keys.Start), 0)
	case keys.End == "":
		w.next = len(l) - 1
	default:
		w.next = l.find(keys.End)
	}
	w.step()
	return w
}

func (w *walk) step() {
	for w.entered || w.enter() {
		var ok bool
		if w.reverse {
			w.at, ok = w.cursor.Prev()
			ok = ok && w.at.Key >= w.within.Start
		} else {
			w.at, ok = w.cursor.Next()
			ok = ok && (w.within.End == "" || w.at.Key < w.within.End)
		}
		if ok {
			return
		}
		w.entered, w.err = false, w.cursor.Err()
	}
	w.at = chunk.Record{}
}

// enter moves to the next run that has keys in the range.
func (w *walk) enter() bool {
	for w.err == nil && w.next >= 0 && w.next < len(w.layer) {
		r := &w.layer[w.next]
		if w.reverse {
			w.next--
			if r.file.Range.End != "" && r.file.Range.End <= w.keys.Start {
				return false
			}
		} else {
			w.next++
			if w.keys.End != "" && r.file.Range.Start >= w.keys.End {
				return false
			}
		}
		switch w.within = r.file.Range.Intersect(w.keys); {
		case w.within.Empty():
			continue
		case !w.reverse:
			w.cursor = r.Seek(w.within.Start)
		case w.within.End == "":
			w.cursor = r.End()
		default:
			w.cursor = r.Seek(w.within.End)
		}
		w.entered = true
		return true
	}
	return false
}
