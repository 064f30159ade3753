package chunk

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"runtime"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/rootmeta/rootmeta/region"
)

const (
	// The most recently read pages stay in memory, but for those that a large record has swollen.
	hotPages        = 2048
	maxHotPageBytes = 3 * PageBytes
	// refetchTimeout bounds a reader's wait for a chunk that has to come from the store again.
	refetchTimeout = 30 * time.Second
	// To put a chunk back in the cache costs as much as to read each of its pages from a directory a few times, and
	// pushes another out. So it comes back only once it has been missed so many times for each page.
	missesForAPage = 4
)

// Pages is where a cache keeps the pages of its chunks. It may lose or damage any of them at any time.
type Pages interface {
	Put(id uint64, pages []Page) error
	Get(key PageKey, length int) (Page, error)
	// Remove must be quick.
	Remove(id uint64)
	Close() error
}

// A PageKey names page N of a chunk.
type PageKey struct {
	Chunk uint64
	N     int
}

// ErrLost is matched by the error of a read whose chunk is neither in the cache nor sound in the store.
var ErrLost = errors.New("the chunk is lost")

type lostError struct{ error }

func (e lostError) Unwrap() []error { return []error{e.error, ErrLost} }

// A Source reads a chunk from the store.
type Source struct {
	// Whole has checked the chunk against its checksum.
	Whole func(context.Context) ([]byte, error)
	// Part checks nothing. It is nil for a store whose calls cost too much to make one for each page.
	Part func(ctx context.Context, offset, bytes int64) ([]byte, error)
}

// A Cache holds the chunks that a server's regions refer to. Each page that it reads back is checked
// against a checksum in memory, and one that is wrong or gone is read from the store again.
type Cache struct {
	pages Pages
	hot   *lru.Cache[PageKey, Page]
	log   *slog.Logger
	// A cache that cannot keep chunks, or damages them, says so now and then.
	full, damaged rate.Sometimes

	// A server may load hundreds of chunks at once. If all had a goroutine that could run, its heartbeats
	// would wait seconds for a processor, and it would be taken for dead. So they take turns.
	indexing, keeping turns

	later  deferred
	ctx    context.Context // ends at Close
	cancel context.CancelFunc

	mu     sync.Mutex
	chunks map[string]*Chunk
	lastID uint64
}

// turns let in one goroutine for each processor.
type turns chan struct{}

func newTurns() turns { return make(turns, runtime.GOMAXPROCS(0)) }

func (t turns) take() (done func()) {
	t <- struct{}{}
	return func() { <-t }
}

// NewCache returns an empty cache, which closes pages when it is closed.
func NewCache(pages Pages, log *slog.Logger) *Cache {
	c := &Cache{pages: pages, log: log, chunks: map[string]*Chunk{}, full: rate.Sometimes{Interval: 10 * time.Second}, damaged: rate.Sometimes{Interval: time.Second}}
	c.indexing, c.keeping = newTurns(), newTurns()
	c.hot, _ = lru.New[PageKey, Page](hotPages) // It refuses only a size below 1.
	c.ctx, c.cancel = context.WithCancel(context.Background())
	return c
}

// Close discards the cache. Reads that are still running may fail.
func (c *Cache) Close() error {
	c.mu.Lock()
	c.cancel()
	c.mu.Unlock()
	c.later.running.Wait()
	return c.pages.Close()
}

// Len returns how many chunks are referred to.
func (c *Cache) Len() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.chunks)
}

// Has reports whether somebody refers to the named chunk.
func (c *Cache) Has(name string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.chunks[name] != nil
}

// Acquire returns a reference to the named chunk, which is fetched whenever the cache lacks it, unless
// the caller has its data at hand. Callers who want the same chunk at once share one fetch.
func (c *Cache) Acquire(ctx context.Context, name string, data []byte, source Source) (*Chunk, error) {
	// A turn is repeated only after another caller's fetch has failed, which may be that caller's own affair.
	for {
		chunk, first := c.refer(name)
		if first {
			chunk.source = source
			c.fill(ctx, chunk, data)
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
		chunk, first = &Chunk{cache: c, name: name, id: c.lastID, ready: make(chan struct{}), fetching: semaphore.NewWeighted(1)}, true
		c.chunks[name] = chunk
	}
	chunk.refs++
	return chunk, first
}

func (c *Cache) fill(ctx context.Context, chunk *Chunk, data []byte) {
	defer close(chunk.ready)
	fetched := data == nil
	if fetched {
		data, chunk.err = chunk.source.Whole(ctx)
	}
	var pages []Page
	if chunk.err == nil {
		done := c.indexing.take()
		if pages, chunk.err = chunk.parse(data); chunk.err == nil {
			chunk.index(pages)
		}
		done()
	}
	if chunk.err != nil {
		c.forget(chunk)
	} else if !fetched || !c.keepLater(chunk, pages) {
		c.keep(chunk, pages)
	}
}

// forget has the next to ask for a chunk's name fetch it anew.
func (c *Cache) forget(chunk *Chunk) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.chunks[chunk.name] == chunk {
		delete(c.chunks, chunk.name)
	}
}

func (c *Chunk) refetch(ctx context.Context) ([]Page, error) {
	data, err := c.source.Whole(ctx)
	if err != nil {
		return nil, err
	}
	return c.parse(data)
}

func (c *Chunk) parse(data []byte) (pages []Page, err error) {
	if len(data) > 0 && data[0] > format { // Not damage, or an older image would be used in its place.
		return nil, region.Errorf(region.ErrInvalid, "chunk %s has a newer format, %d, than this program's, %d: upgrade rootmeta", region.Escape(c.name), data[0], format)
	}
	if pages, err = parse(data); err != nil {
		return nil, region.Errorf(region.ErrDamaged, "chunk %s is damaged: %v", region.Escape(c.name), err)
	}
	return pages, nil
}

// keep stores a chunk's pages or, failing that, holds them in memory for as long as they are hot.
func (c *Cache) keep(chunk *Chunk, pages []Page) {
	defer c.keeping.take()()
	if err := c.pages.Put(chunk.id, pages); err != nil {
		c.full.Do(func() { c.log.Warn("the cache cannot keep a chunk, so reads will go to the store", "error", err) })
		for n, p := range pages {
			c.heat(PageKey{chunk.id, n}, p)
		}
	}
}

func (c *Cache) heat(key PageKey, p Page) {
	if len(p) <= maxHotPageBytes {
		c.hot.Add(key, p)
	}
}

// Retain adds a reference to a chunk that the caller has one to.
func (c *Chunk) Retain() {
	c.cache.mu.Lock()
	defer c.cache.mu.Unlock()
	c.refs++
}

// Release gives up a reference. After the last, the pages are deleted.
func (c *Chunk) Release() {
	cache := c.cache
	cache.mu.Lock()
	c.refs--
	last := c.refs == 0
	if last && cache.chunks[c.name] == c {
		delete(cache.chunks, c.name)
	}
	cache.mu.Unlock()
	if last {
		for n := range c.Spans {
			cache.hot.Remove(PageKey{c.id, n})
		}
		cache.pages.Remove(c.id)
	}
}

func (c *Cache) page(chunk *Chunk, n int) (Page, error) {
	if p, ok := c.stored(chunk, n); ok {
		return p, nil
	}
	ctx, cancel := context.WithTimeout(c.ctx, refetchTimeout)
	defer cancel()
	if err := chunk.fetching.Acquire(ctx, 1); err != nil {
		return "", region.Errorf(region.ErrUnavailable, "fetch chunk %s: %v", region.Escape(chunk.name), err)
	}
	defer chunk.fetching.Release(1)
	if p, ok := c.stored(chunk, n); ok { // Another reader has fetched it meanwhile.
		return p, nil
	}
	if p, ok := chunk.fetchPage(ctx, n); ok {
		c.heat(PageKey{chunk.id, n}, p)
		return p, nil
	}
	pages, err := chunk.refetch(ctx)
	if err != nil {
		if errors.Is(err, region.ErrDamaged) { // So that a recovery meets the same.
			c.forget(chunk)
			err = lostError{err}
		}
		return "", err
	}
	chunk.misses = 0
	c.keep(chunk, pages)
	c.heat(PageKey{chunk.id, n}, pages[n])
	return pages[n], nil
}

// fetchPage reads one page from the store, unless it is time to fetch the whole chunk. It leaves any
// failure for that fetch to meet and to name. The caller holds fetching.
func (c *Chunk) fetchPage(ctx context.Context, n int) (Page, bool) {
	if c.source.Part == nil || c.misses >= missesForAPage*len(c.Spans) {
		return "", false
	}
	c.misses++
	span := &c.Spans[n]
	data, err := c.source.Part(ctx, int64(span.offset), int64(span.length))
	p := Page(data)
	return p, err == nil && p.checksum() == span.checksum
}

// stored returns a page, if the cache has it as it was put.
func (c *Cache) stored(chunk *Chunk, n int) (Page, bool) {
	key, span := PageKey{chunk.id, n}, &chunk.Spans[n]
	if p, ok := c.hot.Get(key); ok {
		return p, true
	}
	if pages := chunk.unkept.Load(); pages != nil {
		return (*pages)[n], true
	}
	p, err := c.pages.Get(key, int(span.length))
	if err == nil && p.checksum() != span.checksum {
		err = errors.New("its checksum is wrong")
	}
	if err == nil {
		c.heat(key, p)
		return p, true
	}
	if !errors.Is(err, fs.ErrNotExist) {
		c.pages.Remove(chunk.id)
		c.damaged.Do(func() {
			c.log.Warn("a page of the cache is damaged; fetching its chunk again", "chunk", chunk.name, "error", err)
		})
	}
	return "", false
}
