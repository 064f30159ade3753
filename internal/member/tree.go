package member

import (
	"runtime"
	"slices"

	"github.com/rootmeta/rootmeta/internal/base/keysearch"
	"github.com/rootmeta/rootmeta/region"
)

// A node is part of a tree of the regions of one table. It is never empty, and never changes.
type node struct {
	children []*node // of a branch
	heads    keysearch.Heads
	// pieces are a leaf's keys, cut wherever a region starts or ends. A piece is nil if it is not
	// this server's, so a search need not read a region's range to know that it holds a key.
	pieces [keysearch.Fanout]*owned
	first  string // where its first region starts
	size   int    // in regions
}

// Key returns where a child or a piece starts.
func (n *node) Key(i int) string {
	switch {
	case n.children != nil:
		return n.children[i].first
	case n.pieces[i] != nil:
		return n.pieces[i].start()
	default:
		return n.pieces[i-1].end()
	}
}

// leaves packs regions, which are in order, into leaves.
func leaves(regions []*owned) (level []*node) {
	gapAfter := func(list []*owned, i int) bool {
		return list[i].end() != "" && (i == len(list)-1 || list[i].end() != list[i+1].start())
	}
	gaps := 0
	for i := range regions {
		if gapAfter(regions, i) {
			gaps++
		}
	}
	// A leaf must have room for each of its regions, for the gaps among them, and for one at its end.
	most := max(keysearch.Fanout/2, keysearch.Fanout-1-gaps)
	for part := range keysearch.EvenParts(regions, most) {
		leaf, n := &node{first: part[0].start(), size: len(part)}, 0
		for i, o := range part {
			leaf.pieces[n] = o
			if n++; gapAfter(part, i) {
				n++
			}
		}
		leaf.heads.Index(leaf, n)
		level = append(level, leaf)
	}
	return level
}

func branches(children []*node) (level []*node) {
	for part := range keysearch.EvenParts(children, keysearch.Fanout) {
		branch := &node{children: slices.Clone(part), first: part[0].first}
		for _, child := range part {
			branch.size += child.size
		}
		branch.heads.Index(branch, len(part))
		level = append(level, branch)
	}
	return level
}

// find returns the region that holds key, or nil.
func (n *node) find(key string) *owned {
	root := n
	for n.children != nil {
		n = n.children[n.heads.Floor(n, key)]
	}
	for i := 7; i < len(n.pieces); i += 8 { // Go has no prefetch. These loads miss the cache while the heads do, not after.
		runtime.KeepAlive(n.pieces[i])
	}
	i := n.heads.Floor(n, key)
	if i == 0 && key < root.first { // Only the tree's first leaf is ever reached by a key below its own.
		return nil
	}
	return n.pieces[i]
}

// walk yields the regions that overlap keys, and reports whether later nodes may hold more.
func (n *node) walk(keys region.Range, yield func(*owned) bool) bool {
	from := n.heads.Floor(n, keys.Start)
	if n.children != nil {
		return !slices.ContainsFunc(n.children[from:], func(child *node) bool { return !child.walk(keys, yield) })
	}
	for _, o := range n.pieces[from:] {
		if o != nil && (keys.End != "" && o.start() >= keys.End || o.route().Overlaps(keys) && !yield(o)) {
			return false
		}
	}
	return true
}

// A change returns what a leaf holds after some regions that fall in it are added or removed.
// All three lists are in order.
type change func(old, regions []*owned) []*owned

// editTree returns a changed tree, which shares with the old one every node that it can. Nil is the empty tree.
func editTree(root *node, regions []*owned, apply change) *node {
	if root == nil {
		root = &node{}
	}
	level := root.edit(regions, apply)
	for len(level) > 1 {
		level = branches(level)
	}
	if len(level) == 0 {
		return nil
	}
	for root = level[0]; len(root.children) == 1; {
		root = root.children[0]
	}
	return root
}

// edit returns the nodes, if any, that take n's place.
func (n *node) edit(regions []*owned, apply change) []*node {
	if n.children == nil {
		old := slices.DeleteFunc(slices.Clone(n.pieces[:]), func(o *owned) bool { return o == nil })
		return leaves(apply(old, regions))
	}
	var children []*node
	next := 0
	for len(regions) > 0 {
		at, count := n.heads.Floor(n, regions[0].start()), 1
		for count < len(regions) && n.heads.Floor(n, regions[count].start()) == at {
			count++
		}
		children = append(append(children, n.children[next:at]...), n.children[at].edit(regions[:count], apply)...)
		next, regions = at+1, regions[count:]
	}
	return branches(append(children, n.children[next:]...))
}
