package locator

import (
	"strings"
	"sync/atomic"

	"github.com/rootmeta/rootmeta/internal/base/keysearch"
)

const fanout = keysearch.Fanout

// A node is a run of neighbouring routes, or a branch above other nodes. Its keys never change.
// Each key of a branch is the first key of that child.
type node struct {
	children *[fanout]atomic.Pointer[node] // of a branch
	pairs    []pair                        // of a run
	owners   *owners
	text     string             // the keys run together; a run puts some end keys after them
	used     atomic.Bool        // a hit has read the run since the LRU list last heard of it
	count    uint32             // of routes or children
	gaps     uint32             // a bit for each route, but the last, that ends before the next starts
	offsets  [fanout + 1]uint32 // key i is text[offsets[i]:offsets[i+1]]
	heads    keysearch.Heads
}

func (n *node) Key(i int) string { return n.text[n.offsets[i]:n.offsets[i+1]] }

func (n *node) len() int { return int(n.count) }

func (n *node) floor(key string) int { return n.heads.Floor(n, key) }

func newBranch(children []*node) *node {
	block := new(struct {
		node
		room [fanout]atomic.Pointer[node]
	})
	branch := &block.node
	branch.children, branch.count = &block.room, uint32(len(children))
	for i, child := range children {
		branch.children[i].Store(child)
		branch.offsets[i+1] = branch.offsets[i] + child.offsets[1]
	}
	var text strings.Builder
	text.Grow(int(branch.offsets[len(children)]))
	for _, child := range children {
		text.WriteString(child.Key(0))
	}
	branch.text = text.String()
	branch.heads.Index(branch, len(children))
	return branch
}

// A tree orders the runs of one table: four levels for a million routes. It has any number of
// readers, who take no lock, and one writer at a time, who copies the lowest node whose keys
// change and swaps the pointer to it.
type tree struct {
	root atomic.Pointer[node]
}

// floor returns the last route that starts at or before key, or else the first. The run is nil
// if the tree is empty.
func (t *tree) floor(key string) (run *node, i int) {
	for n := t.root.Load(); n != nil; n = n.children[i].Load() {
		if i = n.floor(key); n.children == nil {
			return n, i
		}
	}
	return nil, 0
}

// lower returns the last route that starts before key. The run is nil if there is none.
func (t *tree) lower(key string) (run *node, i int) {
	for n := t.root.Load(); n != nil; n = n.children[i].Load() {
		if i = n.floor(key); n.Key(i) >= key {
			i--
		}
		if i < 0 {
			break
		}
		if n.children == nil {
			return n, i
		}
	}
	return nil, 0
}

// next returns the run after one that is in the tree, or nil.
func (t *tree) next(run *node) *node {
	var after *node
	for n := t.root.Load(); n != run; {
		i := n.floor(run.Key(0))
		if i+1 < n.len() {
			after = n.children[i+1].Load()
		}
		n = n.children[i].Load()
	}
	for after != nil && after.children != nil {
		after = after.children[0].Load()
	}
	return after
}

// replace puts any number of runs in the place of one. In an empty tree, old is nil.
func (t *tree) replace(old *node, runs []*node) {
	level := splice(t.root.Load(), old, runs)
	for len(level) > 1 {
		level = branches(level)
	}
	var root *node
	if len(level) == 1 {
		for root = level[0]; root.children != nil && root.len() == 1; {
			root = root.children[0].Load()
		}
	}
	t.root.Store(root)
}

// splice returns what n becomes when old, at or below it, is replaced with runs.
func splice(n, old *node, runs []*node) []*node {
	if n == old {
		return runs
	}
	at := n.floor(old.Key(0))
	below := splice(n.children[at].Load(), old, runs)
	if len(below) == 1 && below[0].Key(0) == n.Key(at) {
		n.children[at].Store(below[0])
		return []*node{n}
	}
	children := make([]*node, 0, n.len()-1+len(below))
	for i := range n.len() {
		if i == at {
			children = append(children, below...)
		} else {
			children = append(children, n.children[i].Load())
		}
	}
	return branches(children)
}

func branches(children []*node) []*node {
	var level []*node
	for part := range keysearch.EvenParts(children, fanout) {
		level = append(level, newBranch(part))
	}
	return level
}
