package rowstore

import (
	"sort"
	"sync/atomic"

	"github.com/rootmeta/rootmeta/internal/rowstore/chunk"
	"github.com/rootmeta/rootmeta/internal/shard"
	"github.com/rootmeta/rootmeta/region"
)

// A piece is a chunk of an image, and its copy in the cache.
type piece struct {
	file shard.Chunk
	*chunk.Chunk
}

// A run is the rows of a chunk that count for a region: those in file.Range.
type run struct {
	piece
	from, to chunk.Tally // the chunk's rows below the start of the range, and below its end
}

func newRun(p piece) (r run, err error) {
	r = run{piece: p, to: p.Total}
	if r.from, err = p.Below(p.file.Range.Start); err == nil && p.file.Range.End != "" {
		r.to, err = p.Below(p.file.Range.End)
	}
	return r, err
}

func (r *run) bytes() int64 { return r.to.Bytes - r.from.Bytes }

// A layout is the chunks of one image. It never changes, and keeps them in the cache for as long
// as anything refers to it.
type layout struct {
	runs     []run   // in order, and disjoint
	requests []piece // which may overlap
	// floor is the request id below which the region should forget, to keep within its bound.
	floor string
	refs  atomic.Int64
}

func newLayout() *layout {
	l := &layout{}
	l.refs.Store(1)
	return l
}

// retain adds a reference, unless the last has gone.
func (l *layout) retain() bool {
	for n := l.refs.Load(); n > 0; n = l.refs.Load() {
		if l.refs.CompareAndSwap(n, n+1) {
			return true
		}
	}
	return false
}

func (l *layout) release() {
	if l.refs.Add(-1) > 0 {
		return
	}
	for _, r := range l.runs {
		r.Release()
	}
	for _, p := range l.requests {
		p.Release()
	}
}

// find returns the index of the last run that starts at or before key, or -1.
func (l *layout) find(key string) int {
	return sort.Search(len(l.runs), func(i int) bool { return l.runs[i].file.Range.Start > key }) - 1
}

func (l *layout) get(key string) (stored string, err error) {
	if i := l.find(key); i >= 0 && l.runs[i].file.Range.Contains(key) {
		return l.runs[i].Get(key)
	}
	return "", nil
}

// A walk reads the rows of a layout that are within a range, in one direction.
type walk struct {
	layout  *layout
	keys    region.Range
	reverse bool

	next    int          // the run to enter after this one
	within  region.Range // the keys that count in this run
	cursor  chunk.Cursor
	entered bool

	key, stored string // the current row; stored is "" once there are no more
	err         error
}

func (l *layout) walk(keys region.Range, reverse bool) walk {
	w := walk{layout: l, keys: keys, reverse: reverse}
	switch {
	case !reverse:
		w.next = max(l.find(keys.Start), 0)
	case keys.End == "":
		w.next = len(l.runs) - 1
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
			w.key, w.stored, ok = w.cursor.Prev()
			ok = ok && w.key >= w.within.Start
		} else {
			w.key, w.stored, ok = w.cursor.Next()
			ok = ok && (w.within.End == "" || w.key < w.within.End)
		}
		if ok {
			return
		}
		w.entered, w.err = false, w.cursor.Err()
	}
	w.key, w.stored = "", ""
}

// enter moves to the next run that has keys in the range.
func (w *walk) enter() bool {
	for w.err == nil && w.next >= 0 && w.next < len(w.layout.runs) {
		r := &w.layout.runs[w.next]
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
