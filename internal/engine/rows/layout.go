package rows

import (
	"slices"
	"sync/atomic"

	"github.com/rootmeta/rootmeta/internal/engine/rows/chunk"
)

// A layout is the chunks of one image. They never change, and it keeps them in the cache for as long
// as anything refers to it.
type layout struct {
	layers   []layer     // oldest first, and none is empty
	size     chunk.Tally // of all the layers
	requests []piece     // which may overlap
	// floor is the request id below which the region should forget, to keep within its bound.
	floor string
	refs  atomic.Int64
	// reports are from the scans of its views, for the writer.
	reports gapReports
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
	for _, r := range slices.Concat(l.layers...) {
		r.Release()
	}
	for _, p := range l.requests {
		p.Release()
	}
}

// push lays a layer over the others, while the layout is being made. It takes over the references.
func (l *layout) push(top layer) {
	if len(top) > 0 {
		l.layers, l.size = append(l.layers, top), l.size.Plus(top.size())
	}
}

// A Shape says which chunks a view rests on.
type Shape struct {
	// Layers has the size of each chunk by its name, lowest layer first, and so does Requests for the receipts.
	Layers   []map[string]chunk.Tally
	Requests map[string]chunk.Tally
	Size     chunk.Tally
}

// Shape describes the view's chunks.
func (v *View) Shape() Shape {
	shape := Shape{Requests: map[string]chunk.Tally{}, Size: v.layout.size}
	for i, l := range v.layout.layers {
		shape.Layers = append(shape.Layers, map[string]chunk.Tally{})
		for _, run := range l {
			shape.Layers[i][run.file.Name] = run.Total
		}
	}
	for _, p := range v.layout.requests {
		shape.Requests[p.file.Name] = p.Total
	}
	return shape
}
