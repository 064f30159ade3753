package member

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/rootmeta/rootmeta/region"
)

// An index is a set of regions that do not overlap. Readers take no lock: a writer builds new nodes
// beside the old, and swaps them in. The zero value is empty.
type index struct {
	writing sync.Mutex
	forest  atomic.Pointer[forest]
}

// A forest is the root of each table's tree. Its map is copied when a table comes or goes.
type forest struct {
	tables map[string]*atomic.Pointer[node]
	// Most programs serve one table, and hashing its name is a good part of what a call costs.
	soleTable string
	sole      *atomic.Pointer[node]
}

func newForest(tables map[string]*atomic.Pointer[node]) *forest {
	f := &forest{tables: tables}
	if len(tables) == 1 {
		for table, root := range tables {
			f.soleTable, f.sole = table, root
		}
	}
	return f
}

func (x *index) snapshot() map[string]*atomic.Pointer[node] {
	if f := x.forest.Load(); f != nil {
		return f.tables
	}
	return nil
}

func (x *index) tree(table string) *node {
	if f := x.forest.Load(); f != nil && f.sole != nil && f.soleTable == table {
		return f.sole.Load()
	}
	if root := x.snapshot()[table]; root != nil {
		return root.Load()
	}
	return nil
}

// find returns the region that holds key, or nil.
func (x *index) find(table, key string) *owned {
	if t := x.tree(table); t != nil {
		return t.find(key)
	}
	return nil
}

// first returns a table's first region here, or nil.
func (x *index) first(table string) *owned {
	if t := x.tree(table); t != nil {
		return t.find(t.first)
	}
	return nil
}

// exactly returns r's region if it is here at r's epoch, or nil.
func (x *index) exactly(r region.Route) *owned {
	if o := x.find(r.Table, r.Start); o != nil && o.epoch == r.Epoch && o.route().Region == r.Region {
		return o
	}
	return nil
}

// overlapping yields, in order, the regions of table that overlap keys.
func (x *index) overlapping(table string, keys region.Range) iter.Seq[*owned] {
	return func(yield func(*owned) bool) {
		if t := x.tree(table); t != nil {
			t.walk(keys, yield)
		}
	}
}

// all returns every region, in order.
func (x *index) all() []*owned {
	all := make([]*owned, 0, x.size())
	for _, table := range slices.Sorted(maps.Keys(x.snapshot())) {
		all = slices.AppendSeq(all, x.overlapping(table, region.Range{}))
	}
	return all
}

// counts returns how many regions each table has.
func (x *index) counts() map[string]uint64 {
	counts := map[string]uint64{}
	for table, t := range x.snapshot() {
		counts[table] = uint64(t.Load().size)
	}
	return counts
}

func (x *index) size() (regions int) {
	for _, t := range x.snapshot() {
		regions += t.Load().size
	}
	return regions
}

// add inserts regions that overlap nothing here.
func (x *index) add(regions ...*owned) {
	x.edit(regions, func(old, added []*owned) []*owned {
		merged := make([]*owned, 0, len(old)+len(added))
		for _, o := range added {
			i, _ := slices.BinarySearchFunc(old, o, compareOwned)
			merged, old = append(append(merged, old[:i]...), o), old[i:]
		}
		return append(merged, old...)
	})
}

// remove takes regions out, if they are here.
func (x *index) remove(regions ...*owned) {
	x.edit(regions, func(old, removed []*owned) []*owned {
		return slices.DeleteFunc(slices.Clone(old), func(o *owned) bool {
			i, found := slices.BinarySearchFunc(removed, o, compareOwned)
			return found && removed[i] == o
		})
	})
}

func compareRoutes(a, b *region.Route) int {
	return cmp.Or(strings.Compare(a.Table, b.Table), strings.Compare(a.Start, b.Start))
}

func compareOwned(a, b *owned) int {
	if a.common == b.common {
		return strings.Compare(a.start(), b.start())
	}
	return cmp.Or(strings.Compare(a.table(), b.table()), strings.Compare(a.start(), b.start()))
}

func (x *index) edit(regions []*owned, apply change) {
	regions = slices.Clone(regions)
	slices.SortFunc(regions, compareOwned)
	x.writing.Lock()
	defer x.writing.Unlock()
	tables, copied := x.snapshot(), false
	for len(regions) > 0 {
		table, n := regions[0].table(), 1
		for n < len(regions) && regions[n].table() == table {
			n++
		}
		edited, slot := editTree(x.tree(table), regions[:n], apply), tables[table]
		regions = regions[n:]
		if edited != nil && slot != nil {
			slot.Store(edited)
			continue
		}
		if !copied {
			old := tables
			tables, copied = make(map[string]*atomic.Pointer[node], len(old)+1), true
			maps.Copy(tables, old)
		}
		if edited == nil {
			delete(tables, table)
		} else {
			tables[table] = new(atomic.Pointer[node])
			tables[table].Store(edited)
		}
	}
	x.forest.Store(newForest(tables))
}
