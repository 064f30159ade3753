package access

import (
	"context"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/rootmeta/rootmeta/region"
)

const (
	// A value is read again in the background once it is refreshAfter old. From staleAfter, callers wait for that.
	refreshAfter = time.Second
	staleAfter   = 2 * time.Second
	// A catalog that has not answered for patience is taken to be down, and then a value serves until lastResort.
	patience    = time.Second
	lastResort  = time.Minute
	readTimeout = 5 * time.Second
	// failurePause keeps a catalog that fails at once from being asked as fast as calls come.
	failurePause = 100 * time.Millisecond
)

// A recent holds what was lately read from the catalog. It reads only what is asked for, and each
// key by one goroutine at a time.
type recent[V any] struct {
	entries *lru.Cache[string, *entry[V]]
	spawn   func(func(context.Context))
	read    func(ctx context.Context, key string) (V, error)
}

type entry[V any] struct {
	mu    sync.Mutex
	value V
	// asOf is when the read that gave value began. It is zero until one has succeeded.
	asOf time.Time
	// wanted is when the first read since then began, if one has.
	wanted  time.Time
	reading *reading // nil if none is running
}

type reading struct {
	done chan struct{}
	err  error // set before done closes
}

func newRecent[V any](most int, spawn func(func(context.Context)), read func(context.Context, string) (V, error)) *recent[V] {
	entries, _ := lru.New[string, *entry[V]](most) // It refuses only a size below 1.
	return &recent[V]{entries: entries, spawn: spawn, read: read}
}

// peek returns the value last read, however old, or zero.
func (r *recent[V]) peek(key string) (value V) {
	if e, ok := r.entries.Peek(key); ok {
		e.mu.Lock()
		defer e.mu.Unlock()
		return e.value
	}
	return value
}

func (r *recent[V]) forget(key string) { r.entries.Remove(key) }

// get returns a value that is not stale and, unless the catalog is down, was read after since.
func (r *recent[V]) get(ctx context.Context, key string, since time.Time) (V, error) {
	e, ok := r.entries.Get(key)
	if !ok {
		e = &entry[V]{}
		if other, raced, _ := r.entries.PeekOrAdd(key, e); raced {
			e = other
		}
	}
	// The bar stays where it is while the caller waits, so that even a slow read clears it.
	if stale := time.Now().Add(-staleAfter); since.Before(stale) {
		since = stale
	}
	for {
		value, awaited, giveUp := r.look(key, e, since)
		if awaited == nil {
			return value, nil
		}
		select {
		case <-giveUp:
		case <-awaited.done:
			if awaited.err != nil && giveUp == nil { // The caller may be anybody, so the cause is not for it.
				return value, region.Errorf(region.ErrUnavailable, "cannot check the token's rights: %s cannot be read", region.CatalogTable)
			}
		case <-ctx.Done():
			return value, region.Errorf(region.ErrUnavailable, "cannot check the token's rights: %s has not answered", region.CatalogTable)
		}
	}
}

// look returns a value that will do; or else a read to wait for and, if there is a value to fall back on, until when.
func (r *recent[V]) look(key string, e *entry[V], since time.Time) (value V, awaited *reading, giveUp <-chan time.Time) {
	e.mu.Lock()
	defer e.mu.Unlock()
	now := time.Now()
	age, lacking := now.Sub(e.asOf), e.asOf.Before(since)
	if e.reading == nil && (lacking || age >= refreshAfter) {
		r.refresh(key, e, now)
	}
	switch {
	case !lacking:
		return e.value, nil, nil
	case age >= lastResort:
		return value, e.reading, nil
	case now.Sub(e.wanted) >= patience:
		return e.value, nil, nil
	}
	return value, e.reading, time.After(patience - now.Sub(e.wanted))
}

// refresh needs the entry's lock.
func (r *recent[V]) refresh(key string, e *entry[V], began time.Time) {
	this := &reading{done: make(chan struct{})}
	if e.reading = this; e.wanted.IsZero() {
		e.wanted = began
	}
	r.spawn(func(ctx context.Context) {
		defer close(this.done)
		ctx, cancel := context.WithTimeout(ctx, readTimeout)
		defer cancel()
		value, err := r.read(ctx, key)
		if this.err = err; err != nil {
			select {
			case <-time.After(failurePause):
			case <-ctx.Done():
			}
		}
		e.mu.Lock()
		defer e.mu.Unlock()
		if e.reading = nil; err == nil {
			e.value, e.asOf, e.wanted = value, began, time.Time{}
		}
	})
}
