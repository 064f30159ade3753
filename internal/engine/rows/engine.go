package rows

import (
	"context"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/engine/rows/chunk"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/region"
)

// An engine is what the states of one server share. It is a [host.Engine].
type engine struct {
	files        store.Store
	cache        *chunk.Cache
	bounds       bounds
	indexChanged wait.Signal
}

// bounds are the sizes that a small test has to shrink in order to reach.
type bounds struct {
	chunkBytes   int64
	layers       int   // in a region of a user's table
	requestBytes int64 // of request memory, in each region's chunks
	memoryBytes  int64 // of memtables, in the whole server
}

var defaultBounds = bounds{chunkBytes: 1 << 20, layers: maxLayers, requestBytes: requestMemoryBytes, memoryBytes: 64 << 20}

func (e *engine) NewState(r region.Region) *state {
	s := &state{engine: e, region: r, layout: newLayout(), recent: newMemtable()}
	s.publish()
	return s
}

func (e *engine) Settle(ctx context.Context) error { return e.cache.Settle(ctx) }
