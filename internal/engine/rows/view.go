package rows

import (
	"sync"
	"sync/atomic"

	"github.com/tidwall/btree"

	"github.com/rootmeta/rootmeta/internal/engine/rows/chunk"
	"github.com/rootmeta/rootmeta/internal/method/gaps"
	"github.com/rootmeta/rootmeta/region"
)

// A View is a region's rows at one moment. It never changes, so reading it takes no lock of the
// region's. It is valid until its last reference is released.
type View struct {
	layout *layout
	recent *btree.Map[string, written] // overrides the layout
	regionHeader
	size    chunk.Tally
	changes changeLog
	middle  atomic.Pointer[string] // the split key, once someone has asked

	gapsMu sync.Mutex
	gaps   gaps.Set // ranges that are known to have no row
}

// Blank returns the view of a region that has never been written.
func Blank() *View { return &View{layout: newLayout(), recent: newMemtable().rows} }

// Retain adds a reference to a view that the caller has one to, and returns the view.
func (v *View) Retain() *View {
	v.layout.retain()
	return v
}

// Release gives up a reference.
func (v *View) Release() { v.layout.release() }

func (v *View) stack() stack { return stack{v.layout.layers, v.recent} }

// Version returns the highest row version that the region has given out.
func (v *View) Version() uint64 { return v.clock }

// Get returns the row at key.
func (v *View) Get(key string) (row Row, found bool, err error) {
	stored, err := v.stack().get(key)
	return decodeRow(key, stored), stored != "", err
}

// Scan yields the rows within keys, in order or in reverse, until yield returns false.
func (v *View) Scan(keys region.Range, reverse bool, yield func(Row) bool) error {
	return v.scan(keys, reverse, func(key, stored string) bool { return yield(decodeRow(key, stored)) })
}

func (v *View) scan(keys region.Range, reverse bool, yield func(key, stored string) bool) error {
	return v.records(keys, reverse, func(r chunk.Record) bool { return r.Value == "" || yield(r.Key, r.Value) })
}

// Page yields the rows within keys until yield reports that the page is full. It returns where the
// next page starts, or in reverse ends, and "" if no row is left.
func (v *View) Page(keys region.Range, reverse bool, add func(Row) (full bool)) (resume string, err error) {
	var last string
	var full bool
	err = v.scan(keys, reverse, func(key, stored string) bool {
		if !full {
			last, full = key, add(decodeRow(key, stored))
			return true
		}
		// Not the next row's key: a later page may read a later view, which may have rows before that.
		if resume = last; !reverse {
			resume += "\x00"
		}
		return false
	})
	return resume, err
}

// Skim is Scan, but visit may name a key to go on from.
func (v *View) Skim(keys region.Range, visit func(Row) (skipTo string, more bool)) (err error) {
	for seek := true; seek && err == nil; {
		steps := 0
		seek = false
		err = v.Scan(keys, false, func(row Row) (more bool) {
			if row.Key < keys.Start {
				steps++
				seek = steps == stepsForASeek
				return !seek
			}
			keys.Start, more = visit(row)
			steps = 0
			return more
		})
	}
	return err
}
