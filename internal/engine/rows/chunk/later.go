package chunk

import (
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/rootmeta/rootmeta/internal/base/wait"
)

// To compress and store a chunk takes longer than to fetch it, and a recovery need not wait for that.
const (
	keepAfter        = time.Second
	minDeferredBytes = 256 << 10
)

type deferred struct {
	room    *semaphore.Weighted // in bytes; nil if there is none
	running sync.WaitGroup
}

// Defer lets up to so many bytes of fetched chunks be read from memory, and stored a moment later. It must come before any use.
func (c *Cache) Defer(bytes int64) { c.later.room = semaphore.NewWeighted(bytes) }

// keepLater reports whether it has taken the pages on.
func (c *Cache) keepLater(chunk *Chunk, pages []Page) bool {
	var bytes int64
	for _, p := range pages {
		bytes += int64(len(p))
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.later.room == nil || bytes < minDeferredBytes || c.ctx.Err() != nil || !c.later.room.TryAcquire(bytes) {
		return false
	}
	chunk.unkept.Store(&pages)
	c.later.running.Go(func() {
		defer c.later.room.Release(bytes)
		if wait.Sleep(c.ctx, keepAfter) == nil && c.retainIfUsed(chunk) {
			defer chunk.Release()
			c.keep(chunk, pages)
			chunk.unkept.Store(nil)
		}
	})
	return true
}

func (c *Cache) retainIfUsed(chunk *Chunk) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if chunk.refs > 0 {
		chunk.refs++
	}
	return chunk.refs > 0
}
