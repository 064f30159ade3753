package regionserver

import (
	"cmp"
	"encoding/binary"
	"iter"
	"maps"
	"math/bits"
	"slices"
	"sort"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/rootmeta/rootmeta/region"
)

// leafRegions bounds a leaf. A change copies its leaves, and the list of a table's leaves.
const leafRegions = 64

// An index is a set of regions that do not overlap. Readers take no lock: a writer builds new nodes
// beside the old, and swaps them in. The zero value is empty.
type index struct {
	writing sync.Mutex
	tables  atomic.Pointer[map[string]*atomic.Pointer[tree]]
}

// A tree is the regions of one table, in two levels. It is never empty, and never changes.
type tree struct {
	node[*leaf]
	regions int
}

type leaf struct {
	node[*owned]
	// ends holds the head of each region's end key, or 0 if that lacks the prefix. It spares most
	// searches the cache miss of reading the key.
	ends []uint64
}

func newLeaf(items []*owned) *leaf {
	l := &leaf{newNode(items), make([]uint64, len(items))}
	for i, o := range items {
		if rest, ok := strings.CutPrefix(o.route.End, l.prefix); ok {
			l.ends[i] = head(rest)
		}
	}
	return l
}

func (o *owned) start() string { return o.route.Start }
func (l *leaf) start() string  { return l.items[0].route.Start }

type keyed interface{ start() string }

// A node is items in order of start key. A search compares integers that lie side by side, and
// follows a pointer to a key only to break a tie.
type node[T keyed] struct {
	items []T
	// The first item is found by elimination. It is left out of these two, since the empty key
	// that starts a table would spoil the prefix.
	prefix string   // what the start keys have in common
	heads  []uint64 // the eight bytes of each that come next
}

func newNode[T keyed](items []T) node[T] {
	n := node[T]{items: items, heads: make([]uint64, len(items)-1)}
	if len(items) == 1 {
		return n
	}
	first, last := items[1].start(), items[len(items)-1].start()
	shared := 0
	for shared < min(len(first), len(last)) && first[shared] == last[shared] {
		shared++
	}
	n.prefix = first[:shared]
	for i, item := range items[1:] {
		n.heads[i] = head(item.start()[shared:])
	}
	return n
}

func head(key string) uint64 {
	if len(key) >= 8 {
		return binary.BigEndian.Uint64([]byte(key[:8]))
	}
	var first [8]byte
	copy(first[:], key)
	return binary.BigEndian.Uint64(first[:])
}

// floor returns the position of the last item that starts at or before key, or 0 if none does.
func (n *node[T]) floor(key string) int {
	rest, ok := strings.CutPrefix(key, n.prefix)
	if !ok {
		if key < n.prefix {
			return 0
		}
		return len(n.heads)
	}
	want := head(rest)
	i := countBelow(n.heads, want)
	if i == len(n.heads) || n.heads[i] != want {
		return i
	}
	return i + sort.Search(len(n.heads)-i, func(j int) bool { return n.heads[i+j] > want || n.items[i+j+1].start() > key })
}

// countBelow is a search with no branch to guess wrong, whose loads come three at a time.
func countBelow(heads []uint64, want uint64) int {
	below := func(i int) int {
		_, borrow := bits.Sub64(heads[i], want, 0)
		return int(borrow)
	}
	low, n := 0, len(heads)
	for ; n >= 4; n -= 3 * (n / 4) {
		step := n / 4
		low += step * (below(low+step-1) + below(low+2*step-1) + below(low+3*step-1))
	}
	count := low
	for i := range n {
		count += below(low + i)
	}
	return count
}

func (x *index) snapshot() map[string]*atomic.Pointer[tree] {
	if tables := x.tables.Load(); tables != nil {
		return *tables
	}
	return nil
}

func (x *index) tree(table string) *tree {
	if t := x.snapshot()[table]; t != nil {
		return t.Load()
	}
	return nil
}

// find returns the region that holds key, or nil.
func (x *index) find(table, key string) *owned {
	t := x.tree(table)
	if t == nil {
		return nil
	}
	l := t.items[t.floor(key)]
	i := l.floor(key)
	rest, prefixed := strings.CutPrefix(key, l.prefix)
	if o := l.items[i]; i > 0 && prefixed && head(rest) < l.ends[i] || o.route.Contains(key) {
		return o
	}
	return nil
}

// exactly returns r's region if it is here at r's epoch, or nil.
func (x *index) exactly(r region.Route) *owned {
	if o := x.find(r.Table, r.Start); o != nil && o.route.Epoch == r.Epoch && o.route.Region == r.Region {
		return o
	}
	return nil
}

// overlapping yields, in order, the regions of table that overlap keys.
func (x *index) overlapping(table string, keys region.Range) iter.Seq[*owned] {
	return func(yield func(*owned) bool) {
		t := x.tree(table)
		if t == nil {
			return
		}
		for _, l := range t.items[t.floor(keys.Start):] {
			for _, o := range l.items[l.floor(keys.Start):] {
				if keys.End != "" && o.route.Start >= keys.End || o.route.Overlaps(keys) && !yield(o) {
					return
				}
			}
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
		counts[table] = uint64(t.Load().regions)
	}
	return counts
}

func (x *index) size() (regions int) {
	for _, t := range x.snapshot() {
		regions += t.Load().regions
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

func compareOwned(a, b *owned) int { return compareRoutes(&a.route, &b.route) }

// A change returns what a leaf holds after some regions that fall in it are added or removed.
// All three lists are in order.
type change func(old, regions []*owned) []*owned

func (x *index) edit(regions []*owned, apply change) {
	regions = slices.Clone(regions)
	slices.SortFunc(regions, compareOwned)
	x.writing.Lock()
	defer x.writing.Unlock()
	tables, copied := x.snapshot(), false
	for len(regions) > 0 {
		table, n := regions[0].route.Table, 1
		for n < len(regions) && regions[n].route.Table == table {
			n++
		}
		edited, slot := x.tree(table).edit(regions[:n], apply), tables[table]
		regions = regions[n:]
		if edited != nil && slot != nil {
			slot.Store(edited)
			continue
		}
		if !copied {
			old := tables
			tables, copied = make(map[string]*atomic.Pointer[tree], len(old)+1), true
			maps.Copy(tables, old)
		}
		if edited == nil {
			delete(tables, table)
		} else {
			tables[table] = new(atomic.Pointer[tree])
			tables[table].Store(edited)
		}
	}
	x.tables.Store(&tables)
}

// edit returns a changed copy of t. Nil is the empty tree.
func (t *tree) edit(regions []*owned, apply change) *tree {
	var leaves []*leaf
	var count int
	put := func(items []*owned) {
		count += len(items)
		for parts := (len(items) + leafRegions - 1) / leafRegions; parts > 0; parts-- {
			n := len(items) / parts
			leaves, items = append(leaves, newLeaf(slices.Clone(items[:n]))), items[n:]
		}
	}
	if t == nil {
		put(apply(nil, regions))
	} else {
		leaves, count = make([]*leaf, 0, len(t.items)+1), t.regions
		next := 0
		for len(regions) > 0 {
			at, n := t.floor(regions[0].start()), 1
			for n < len(regions) && t.floor(regions[n].start()) == at {
				n++
			}
			leaves = append(leaves, t.items[next:at]...)
			count -= len(t.items[at].items)
			put(apply(t.items[at].items, regions[:n]))
			next, regions = at+1, regions[n:]
		}
		leaves = append(leaves, t.items[next:]...)
	}
	if count == 0 {
		return nil
	}
	return &tree{newNode(leaves), count}
}
