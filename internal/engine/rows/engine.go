// Package rows is the contents of one region, the system tables' like any other: what its journal's entries
// and its images mean, and how it is read. It knows nothing of who owns the region.
//
// A region's rows are the layers of immutable chunks in its last image, read a page at a time from
// a local cache, under a copy-on-write B-tree of the writes since. So a reader never waits for a
// writer, a checkpoint mostly writes just what is new, and a split, a merge or a move copies no rows.
package rows

import (
	"cmp"
	"context"

	"golang.org/x/sync/semaphore"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/engine/rows/chunk"
	"github.com/rootmeta/rootmeta/internal/engine/shard"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/region"
)

// An Engine is what the states of one server share.
type Engine struct {
	files        store.Store
	cache        *chunk.Cache
	bounds       Bounds
	loading      *semaphore.Weighted // bytes of chunks
	indexChanged wait.Signal
}

// Bounds are the sizes that a small test has to shrink in order to reach. Zero values are defaults.
type Bounds struct {
	ChunkBytes   int64
	Layers       int   // in a region of a user's table
	RequestBytes int64 // of request memory, in each region's chunks
}

// maxLoadingBytes keeps a server that takes on many regions at once from starving its own heartbeats. Small chunks hardly count.
const maxLoadingBytes = 24 << 20

// NewEngine returns an engine that reads chunks from files, through a cache.
func NewEngine(files store.Store, cache *chunk.Cache, b Bounds) *Engine {
	b = Bounds{cmp.Or(b.ChunkBytes, 1<<20), cmp.Or(b.Layers, maxLayers), cmp.Or(b.RequestBytes, requestMemoryBytes)}
	return &Engine{files: files, cache: cache, bounds: b, loading: semaphore.NewWeighted(maxLoadingBytes)}
}

// NewState returns the state of a region that has no rows.
func (e *Engine) NewState(r region.Region) *State {
	s := &State{engine: e, region: r, layout: newLayout(), recent: newMemtable()}
	s.publish()
	return s
}

// acquire returns a chunk from the cache. The caller may have its data, or else passes nil.
func (e *Engine) acquire(ctx context.Context, file shard.Chunk, data []byte) (*chunk.Chunk, error) {
	if bytes := min(max(file.Bytes, 0), maxLoadingBytes); data == nil && !e.cache.Has(file.Name) {
		if err := e.loading.Acquire(ctx, bytes); err != nil {
			return nil, err
		}
		defer e.loading.Release(bytes)
	}
	return e.cache.Acquire(ctx, file.Name, data, e.source(file))
}

func (e *Engine) source(file shard.Chunk) chunk.Source {
	s := chunk.Source{Whole: func(ctx context.Context) ([]byte, error) { return shard.ReadChunk(ctx, e.files, file) }}
	switch files := e.files.(type) {
	case store.Appender:
		s.Part = func(ctx context.Context, offset, bytes int64) ([]byte, error) {
			return files.ReadAt(ctx, file.Name, offset, bytes)
		}
	case store.Peeker:
		s.Part = func(ctx context.Context, offset, bytes int64) ([]byte, error) {
			return files.Peek(ctx, file.Name, offset, bytes)
		}
	}
	return s
}
