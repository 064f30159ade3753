package chunk

import (
	"context"
	"log/slog"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/region"
)

const (
	// The most recently read pages stay in memory, but for those that a large record has swollen.
	hotPages        = 2048
	maxHotPageBytes = 3 * PageBytes
	// deletePause separates the transactions that delete chunks, so that they leave room for loads.
	deletePause = 2 * time.Millisecond
	// Settle looks every settlePause, up to settlePolls times.
	settlePause = 10 * time.Millisecond
	settlePolls = 50
	// A deletion that fails, as on a full disk, is tried again after retryPause, and the others wait behind it.
	retryPause = time.Second
)

// Pages is where a cache keeps the pages of its chunks.
type Pages interface {
	Put(id uint64, pages []Page) error
	Get(key PageKey, length int) (Page, error)
	Remove(id uint64, spans []Span) error
	// Busy reports whether earlier writes are still making work in the background.
	Busy() bool
	Close() error
}

// A PageKey names page N of a chunk.
type PageKey struct {
	Chunk uint64
	N     int
}

// A Cache holds the chunks that a server's regions refer to.
type Cache struct {
	pages Pages
	hot   *lru.Cache[PageKey, Page]
	log   *slog.Logger

	mu      sync.Mutex
	chunks  map[string]*Chunk
	lastID  uint64
	garbage []*Chunk

	wake    chan struct{}
	closing chan struct{}
	swept   chan struct{}
}

// NewCache returns an empty cache, which closes pages when it is closed.
func NewCache(pages Pages, log *slog.Logger) *Cache {
	c := &Cache{
		pages: pages, log: log, chunks: map[string]*Chunk{},
		wake: make(chan struct{}, 1), closing: make(chan struct{}), swept: make(chan struct{}),
	}
	c.hot, _ = lru.New[PageKey, Page](hotPages) // It refuses only a size below 1.
	go c.sweep()
	return c
}

// Close discards the cache. Reads that are still running may fail.
func (c *Cache) Close() error {
	close(c.closing)
	<-c.swept
	return c.pages.Close()
}

// Len returns how many chunks are referred to.
func (c *Cache) Len() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.chunks)
}

// Settle waits, for half a second at most, until the work that new chunks have left is done.
// That takes every core for a moment, so it should not fall in a pause that writers wait for.
func (c *Cache) Settle(ctx context.Context) error {
	for polls := 0; polls < settlePolls && c.pages.Busy(); polls++ {
		if err := wait.Sleep(ctx, settlePause); err != nil {
			return err
		}
	}
	return nil
}

// Acquire returns a reference to the named chunk, and calls fetch if the cache lacks it.
// Callers who want the same chunk at once share one fetch.
func (c *Cache) Acquire(ctx context.Context, name string, fetch func() ([]byte, error)) (*Chunk, error) {
	// A turn is repeated only after another caller's fetch has failed, which may be that caller's own affair.
	for {
		chunk, first := c.refer(name)
		if first {
			c.fill(chunk, fetch)
		} else {
			select {
			case <-chunk.ready:
			case <-ctx.Done():
				chunk.Release()
				return nil, ctx.Err()
			}
		}
		if chunk.err == nil {
			return chunk, nil
		}
		chunk.Release()
		if first {
			return nil, chunk.err
		}
	}
}

func (c *Cache) refer(name string) (chunk *Chunk, first bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if chunk = c.chunks[name]; chunk == nil {
		c.lastID++
		chunk, first = &Chunk{cache: c, name: name, id: c.lastID, ready: make(chan struct{})}, true
		c.chunks[name] = chunk
	}
	chunk.refs++
	return chunk, first
}

func (c *Cache) fill(chunk *Chunk, fetch func() ([]byte, error)) {
	defer close(chunk.ready)
	if chunk.err = c.load(chunk, fetch); chunk.err != nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.chunks, chunk.name)
	}
}

func (c *Cache) load(chunk *Chunk, fetch func() ([]byte, error)) error {
	data, err := fetch()
	if err != nil {
		return err
	}
	if len(data) > 0 && data[0] > format { // Not damage, or an older image would be used in its place.
		return region.Errorf(region.ErrInvalid, "chunk %s has a newer format, %d, than this program's, %d: upgrade rootmeta", region.Escape(chunk.name), data[0], format)
	}
	pages, err := parse(data)
	if err != nil {
		return region.Errorf(region.ErrDamaged, "chunk %s is damaged: %v", region.Escape(chunk.name), err)
	}
	chunk.index(pages)
	return c.pages.Put(chunk.id, pages)
}

// Retain adds a reference to a chunk that the caller has one to.
func (c *Chunk) Retain() {
	c.cache.mu.Lock()
	defer c.cache.mu.Unlock()
	c.refs++
}

// Release gives up a reference. After the last, the pages are deleted in the background.
func (c *Chunk) Release() {
	cache := c.cache
	cache.mu.Lock()
	defer cache.mu.Unlock()
	if c.refs--; c.refs > 0 {
		return
	}
	if cache.chunks[c.name] == c {
		delete(cache.chunks, c.name)
	}
	cache.garbage = append(cache.garbage, c)
	select {
	case cache.wake <- struct{}{}:
	default:
	}
}

func (c *Cache) page(chunk *Chunk, n int) (Page, error) {
	key := PageKey{chunk.id, n}
	if p, ok := c.hot.Get(key); ok {
		return p, nil
	}
	p, err := c.pages.Get(key, chunk.Spans[n].Length)
	if err != nil {
		return "", region.Errorf(region.ErrUnavailable, "read chunk %s from the local cache: %v", region.Escape(chunk.name), err)
	}
	if len(p) <= maxHotPageBytes {
		c.hot.Add(key, p)
	}
	return p, nil
}

func (c *Cache) sweep() {
	defer close(c.swept)
	for {
		select {
		case <-c.wake:
		case <-c.closing:
			return
		}
		c.mu.Lock()
		garbage := c.garbage
		c.garbage = nil
		c.mu.Unlock()
		for _, chunk := range garbage {
			for n := range chunk.Spans {
				c.hot.Remove(PageKey{chunk.id, n})
			}
			if !c.discard(chunk) {
				return
			}
		}
	}
}

// discard deletes a chunk's pages and pauses. It reports false if the cache closes first.
func (c *Cache) discard(chunk *Chunk) bool {
	for first := true; ; first = false {
		pause, err := deletePause, c.pages.Remove(chunk.id, chunk.Spans)
		if err != nil {
			if pause = retryPause; first {
				c.log.Warn("cannot delete a chunk from the local cache yet", "chunk", chunk.name, "error", err)
			}
		}
		select {
		case <-time.After(pause):
			if err == nil {
				return true
			}
		case <-c.closing:
			return false
		}
	}
}
