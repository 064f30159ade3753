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
	hotPages         = 2048
	mostHotPageBytes = 3 * pageBytes
	// deletePause separates the transactions that delete chunks, so that they leave room for loads.
	deletePause = 2 * time.Millisecond
	// Settle looks every settlePause, up to settlePolls times.
	settlePause = 10 * time.Millisecond
	settlePolls = 50
	// A deletion that fails, as on a full disk, is tried again after retryPause, and the others wait behind it.
	retryPause = time.Second
)

// A shelf is where pages are kept.
type shelf interface {
	put(id uint64, pages []page) error
	get(key pageKey, length int) (page, error)
	remove(id uint64, spans []Span) error
	// busy reports whether earlier writes are still making work in the background.
	busy() bool
	close() error
}

type pageKey struct {
	chunk uint64
	n     int
}

// A Cache holds the chunks that a server's regions refer to.
type Cache struct {
	shelf shelf
	hot   *lru.Cache[pageKey, page]
	log   *slog.Logger

	mu      sync.Mutex
	chunks  map[string]*Chunk
	lastID  uint64
	garbage []*Chunk

	wake    chan struct{}
	closing chan struct{}
	swept   chan struct{}
}

// Open returns an empty cache that keeps its pages under dir, or in memory if dir is "".
func Open(dir string, log *slog.Logger) (*Cache, error) {
	hot, err := lru.New[pageKey, page](hotPages)
	if err != nil {
		return nil, err
	}
	c := &Cache{
		shelf: &memory{chunks: map[uint64][]page{}}, hot: hot, log: log, chunks: map[string]*Chunk{},
		wake: make(chan struct{}, 1), closing: make(chan struct{}), swept: make(chan struct{}),
	}
	if dir != "" {
		if c.shelf, err = openDisk(dir); err != nil {
			return nil, err
		}
	}
	go c.sweep()
	return c, nil
}

// Close discards the cache. Reads that are still running may fail.
func (c *Cache) Close() error {
	close(c.closing)
	<-c.swept
	return c.shelf.close()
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
	for polls := 0; polls < settlePolls && c.shelf.busy(); polls++ {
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
	if chunk.err = c.shelve(chunk, fetch); chunk.err != nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.chunks, chunk.name)
	}
}

func (c *Cache) shelve(chunk *Chunk, fetch func() ([]byte, error)) error {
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
	return c.shelf.put(chunk.id, pages)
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

func (c *Cache) page(chunk *Chunk, n int) (page, error) {
	key := pageKey{chunk.id, n}
	if p, ok := c.hot.Get(key); ok {
		return p, nil
	}
	p, err := c.shelf.get(key, chunk.Spans[n].length)
	if err != nil {
		return "", region.Errorf(region.ErrUnavailable, "read chunk %s from the local cache: %v", region.Escape(chunk.name), err)
	}
	if len(p) <= mostHotPageBytes {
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
				c.hot.Remove(pageKey{chunk.id, n})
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
		pause, err := deletePause, c.shelf.remove(chunk.id, chunk.Spans)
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
