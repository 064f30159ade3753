package rows

import (
	"context"

	"golang.org/x/sync/semaphore"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/engine/rows/chunk"
	"github.com/rootmeta/rootmeta/internal/engine/shard"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/region"
)

// An engine is what the states of one server share. It is a [host.Engine].
type engine struct {
	files        store.Store
	cache        *chunk.Cache
	bounds       bounds
	loading      *semaphore.Weighted // bytes of chunks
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

// maxLoadingBytes keeps a server that takes on many regions at once from starving its own heartbeats. Small chunks hardly count.
const maxLoadingBytes = 24 << 20

func newEngine(files store.Store, cache *chunk.Cache, b bounds) *engine {
	return &engine{files: files, cache: cache, bounds: b, loading: semaphore.NewWeighted(maxLoadingBytes)}
}

func (e *engine) NewState(r region.Region) *state {
	s := &state{engine: e, region: r, layout: newLayout(), recent: newMemtable()}
	s.publish()
	return s
}

// acquire returns a chunk from the cache. The caller may have its data, or else passes nil.
func (e *engine) acquire(ctx context.Context, file shard.Chunk, data []byte) (*chunk.Chunk, error) {
	if bytes := min(max(file.Bytes, 0), maxLoadingBytes); data == nil && !e.cache.Has(file.Name) {
		if err := e.loading.Acquire(ctx, bytes); err != nil {
			return nil, err
		}
		defer e.loading.Release(bytes)
	}
	return e.cache.Acquire(ctx, file.Name, data, func(ctx context.Context) ([]byte, error) { return shard.ReadChunk(ctx, e.files, file) })
}
