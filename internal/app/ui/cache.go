package ui

import (
	"context"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"golang.org/x/sync/semaphore"

	"github.com/rootmeta/rootmeta/region"
)

const (
	shortestRest = time.Second // for which an answer is kept
	maxReads     = 4           // at once, for one cache
)

var errStillWaiting = region.Errorf(region.ErrUnavailable, "the page is still waiting for earlier answers from the cluster")

// A cache makes the cost of an answer independent of how many are watching it. It keeps no failure.
type cache[K comparable, V any] struct {
	read func(context.Context, K) (V, error)
	// rest, if set, says for how long to keep an answer that was costly.
	rest    func(V) time.Duration
	reading *semaphore.Weighted
	entries *lru.Cache[K, *entry[V]]
}

type entry[V any] struct {
	turn  *semaphore.Weighted // held to use the fields below
	value V
	until time.Time
}

func newCache[K comparable, V any](size int, read func(context.Context, K) (V, error)) *cache[K, V] {
	entries, _ := lru.New[K, *entry[V]](size) // It refuses only a size below 1.
	return &cache[K, V]{read: read, reading: semaphore.NewWeighted(maxReads), entries: entries}
}

func (c *cache[K, V]) get(ctx context.Context, key K) (value V, err error) {
	e, ok := c.entries.Get(key)
	if !ok {
		e = &entry[V]{turn: semaphore.NewWeighted(1)}
		if other, ok, _ := c.entries.PeekOrAdd(key, e); ok {
			e = other
		}
	}
	if e.turn.Acquire(ctx, 1) != nil {
		return value, errStillWaiting
	}
	defer e.turn.Release(1)
	if time.Now().Before(e.until) {
		return e.value, nil
	}
	if c.reading.Acquire(ctx, 1) != nil {
		return value, errStillWaiting
	}
	defer c.reading.Release(1)
	if value, err = c.read(ctx, key); err != nil {
		return value, err
	}
	rest := shortestRest
	if c.rest != nil {
		rest = max(rest, c.rest(value))
	}
	e.value, e.until = value, time.Now().Add(rest)
	return value, nil
}
