// Package recent keeps what was lately read from elsewhere, and reads it again as it ages. It reads only what
// is asked for, and each key by one goroutine at a time, however many ask. It keeps no failure.
package recent

import (
	"context"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/rootmeta/rootmeta/internal/base/wait"
)

// failurePause keeps a source that fails at once from being asked as fast as callers come.
const failurePause = 100 * time.Millisecond

// A Policy says for how long values serve. Ages count from when a value's read began.
type Policy struct {
	Keys int
	// A value is read again in the background from RefreshAfter. From StaleAfter, callers wait for that.
	RefreshAfter, StaleAfter time.Duration
	// A source that has not answered for Patience is taken to be down, and a value then serves until LastResort.
	Patience, LastResort time.Duration
	ReadTimeout          time.Duration
}

// A Costly value is kept for longer than its policy says.
type Costly interface {
	// Rest returns for how long, from the end of its read.
	Rest() time.Duration
}

// A Cache is safe for concurrent use.
type Cache[K comparable, V any] struct {
	policy  Policy
	read    func(context.Context, K) (V, error)
	entries *lru.Cache[K, *entry[V]]
	ctx     context.Context // ends at the close
	cancel  context.CancelFunc

	mu      sync.Mutex // orders the start of a read and the close
	readers sync.WaitGroup
}

type entry[V any] struct {
	mu    sync.Mutex
	value V
	// asOf is when the read that gave value began. It is zero until one has succeeded.
	asOf, restsUntil time.Time
	// wanted is when the first read since then began, if one has.
	wanted  time.Time
	reading *reading // nil if none is running
}

type reading struct {
	done chan struct{}
	err  error // set before done closes
}

// New returns an empty cache.
func New[K comparable, V any](policy Policy, read func(context.Context, K) (V, error)) *Cache[K, V] {
	c := &Cache[K, V]{policy: policy, read: read}
	c.entries, _ = lru.New[K, *entry[V]](policy.Keys)          // It refuses only a size below 1.
	c.ctx, c.cancel = context.WithCancel(context.Background()) //nolint:gosec // It is kept, and called at the close.
	return c
}

// Close ends the cache's reads.
func (c *Cache[K, V]) Close() {
	c.mu.Lock()
	c.cancel()
	c.mu.Unlock()
	c.readers.Wait()
}

// Peek returns the value last read, however old, or zero.
func (c *Cache[K, V]) Peek(key K) (value V) {
	if e, ok := c.entries.Peek(key); ok {
		e.mu.Lock()
		defer e.mu.Unlock()
		return e.value
	}
	return value
}

// Len returns the number of keys.
func (c *Cache[K, V]) Len() int { return c.entries.Len() }

// Forget makes room for other keys.
func (c *Cache[K, V]) Forget(key K) { c.entries.Remove(key) }

// Get returns a value that is not stale.
func (c *Cache[K, V]) Get(ctx context.Context, key K) (V, error) {
	return c.Since(ctx, key, time.Time{})
}

// Since returns a value that is not stale and, unless the source is down, whose read began after a time.
func (c *Cache[K, V]) Since(ctx context.Context, key K, since time.Time) (V, error) {
	e, ok := c.entries.Get(key)
	if !ok {
		e = &entry[V]{}
		if other, raced, _ := c.entries.PeekOrAdd(key, e); raced {
			e = other
		}
	}
	// The bar stays where it is while the caller waits, so that even a slow read clears it.
	if oldest := time.Now().Add(time.Nanosecond - c.policy.StaleAfter); since.Before(oldest) {
		since = oldest
	}
	for {
		value, awaited, giveUp := c.consult(key, e, since)
		if awaited == nil {
			return value, nil
		}
		select {
		case <-giveUp:
		case <-awaited.done:
			if awaited.err != nil && giveUp == nil {
				return value, awaited.err
			}
		case <-ctx.Done():
			return value, ctx.Err()
		case <-c.ctx.Done():
			return value, c.ctx.Err()
		}
	}
}

// consult returns a value that will do; or else a read to wait for and, if there is a value to fall back on, until when.
func (c *Cache[K, V]) consult(key K, e *entry[V], since time.Time) (value V, awaited *reading, giveUp <-chan time.Time) {
	e.mu.Lock()
	defer e.mu.Unlock()
	now := time.Now()
	if now.Before(e.restsUntil) {
		return e.value, nil, nil
	}
	age, lacking := now.Sub(e.asOf), e.asOf.Before(since)
	if e.reading == nil && (lacking || age >= c.policy.RefreshAfter) {
		c.refresh(key, e, now)
	}
	switch {
	case !lacking:
		return e.value, nil, nil
	case age >= c.policy.LastResort:
		return value, e.reading, nil
	case now.Sub(e.wanted) >= c.policy.Patience:
		return e.value, nil, nil
	}
	return value, e.reading, time.After(c.policy.Patience - now.Sub(e.wanted))
}

// refresh needs the entry's lock.
func (c *Cache[K, V]) refresh(key K, e *entry[V], began time.Time) {
	this := &reading{done: make(chan struct{})}
	e.reading = this
	if e.wanted.IsZero() {
		e.wanted = began
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ctx.Err() != nil {
		return
	}
	c.readers.Go(func() {
		defer close(this.done)
		ctx, cancel := context.WithTimeout(c.ctx, c.policy.ReadTimeout)
		defer cancel()
		value, err := c.read(ctx, key)
		if this.err = err; err != nil {
			_ = wait.Sleep(ctx, failurePause) // The read has failed in any case.
		}
		e.mu.Lock()
		defer e.mu.Unlock()
		e.reading = nil
		if err != nil {
			return
		}
		e.value, e.asOf, e.wanted = value, began, time.Time{}
		if costly, ok := any(value).(Costly); ok {
			e.restsUntil = time.Now().Add(costly.Rest())
		}
	})
}
