package rowstore

import (
	"sync/atomic"

	"github.com/tidwall/btree"

	"github.com/rootmeta/rootmeta/internal/rowstore/chunk"
	"github.com/rootmeta/rootmeta/region"
)

// A View is a region's rows at one moment. It never changes, so reading it takes no lock of the
// region's. It is valid only until the function that it was passed to returns.
type View struct {
	layout *layout
	recent *btree.Map[string, written] // overrides the layout
	ledger
	size    chunk.Tally
	changes changeLog
	middle  atomic.Pointer[string] // the split key, once someone has asked
}

// blankView returns the view of a region that was never written.
func blankView() *View {
	return &View{layout: newLayout(), recent: &btree.Map[string, written]{}}
}

func (v *View) release() { v.layout.release() }

// Version returns the highest row version that the region has given out.
func (v *View) Version() uint64 { return v.clock }

// Get returns the row at key.
func (v *View) Get(key string) (row Row, found bool, err error) {
	stored, err := lookup(v.recent, v.layout, key)
	return decodeRow(key, stored), stored != "", err
}

func lookup(recent *btree.Map[string, written], l *layout, key string) (stored string, err error) {
	if w, ok := recent.Get(key); ok {
		return w.stored, nil
	}
	return l.get(key)
}

// Scan yields the rows within keys, in order or in reverse, until yield returns false.
func (v *View) Scan(keys region.Range, reverse bool, yield func(Row) bool) error {
	return v.scan(keys, reverse, func(key, stored string) bool { return yield(decodeRow(key, stored)) })
}

func (v *View) scan(keys region.Range, reverse bool, yield func(key, stored string) bool) error {
	if keys.Empty() {
		return nil
	}
	older, more := v.layout.walk(keys, reverse), true
	v.scanRecent(keys, reverse, func(key string, w written) bool {
		for older.stored != "" && older.key != key && (older.key < key) != reverse {
			if more = yield(older.key, older.stored); !more {
				return false
			}
			older.step()
		}
		more = older.err == nil && (w.stored == "" || yield(key, w.stored))
		if more && older.key == key {
			older.step()
		}
		return more
	})
	for more && older.stored != "" && yield(older.key, older.stored) {
		older.step()
	}
	return older.err
}

func (v *View) scanRecent(keys region.Range, reverse bool, yield func(string, written) bool) {
	if !reverse {
		v.recent.Ascend(keys.Start, func(key string, w written) bool {
			return (keys.End == "" || key < keys.End) && yield(key, w)
		})
		return
	}
	down := func(key string, w written) bool { return key == keys.End || key >= keys.Start && yield(key, w) }
	if keys.End == "" {
		v.recent.Reverse(down)
	} else {
		v.recent.Descend(keys.End, down)
	}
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
