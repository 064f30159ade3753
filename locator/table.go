package locator

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/rootmeta/rootmeta/region"
)

// A Table finds and caches the routes of one table.
//
// Its lookups try once. After [region.ErrStaleRoute] or [region.ErrUnavailable] the cache has
// learned what it could, and the caller may try again. A route that they return has no server
// if its region is waiting for one.
type Table struct {
	tree    tree
	name    string
	locator *Locator
	cache   *cache
	above   *Table // the index that holds this table's routes; nil for -ROOT-

	// The newest route seen, under the cache's lock.
	newestEpoch uint64
	newestUID   string
	// lastFetched is the epoch of the last route of the latest reply.
	lastFetched atomic.Uint64
	// fruitless counts the replies in a row that have read ahead, and met no route that was cached.
	fruitless atomic.Int32
}

// Name returns the table's name.
func (t *Table) Name() string { return t.name }

// Cached returns the route of key if that needs no lookup.
func (t *Table) Cached(key string) (r region.Route, ok bool) {
	run, i := t.tree.floor(key)
	if run == nil || !run.covers(i, key) || run.read(i, t.name, &r) != trusted {
		return region.Route{}, false
	}
	t.locator.hits.increment()
	return r, true
}

// Locate returns the route of key. Concurrent misses share one lookup.
func (t *Table) Locate(ctx context.Context, key string) (region.Route, error) {
	if r, ok := t.Cached(key); ok {
		return r, nil
	}
	t.locator.misses.Add(1)
	return t.find(ctx, place{key: key})
}

// Before returns the route of the keys just below end, which is where a reverse scan goes next.
// An empty end is the end of the table.
func (t *Table) Before(ctx context.Context, end string) (region.Route, error) {
	if end == "" {
		return t.Locate(ctx, lastKey)
	}
	at := place{key: end, below: true}
	if r, standing := t.cache.peek(t, at); standing == trusted {
		t.locator.hits.increment()
		return r, nil
	}
	t.locator.misses.Add(1)
	return t.find(ctx, at)
}

// lastKey is in the last region of any table.
var lastKey = strings.Repeat("\xff", region.MaxKeyBytes)

// Current returns the route of key as the owner of its row has it now, whatever is cached.
func (t *Table) Current(ctx context.Context, key string) (region.Route, error) {
	return t.lookUpOne(ctx, place{key: key}, Query{OwnerOnly: true})
}

// LocateMany returns the route of each key, with one call for each region of the index that the
// misses fall in. With an error it still returns the routes that it found; the others are zero.
func (t *Table) LocateMany(ctx context.Context, keys []string) ([]region.Route, error) {
	routes := make([]region.Route, len(keys))
	var wants []want
	var query Query
	for i, key := range keys {
		var hit bool
		if routes[i], hit = t.Cached(key); hit {
			continue
		}
		t.locator.misses.Add(1)
		at := place{key: key}
		held, standing := t.cache.peek(t, at)
		if standing == doubted || t.above == nil {
			var err error
			if routes[i], err = t.find(ctx, at); err != nil {
				return routes, err
			}
			continue
		}
		if standing == refused {
			query.Refused = held.Epoch
		}
		wants = append(wants, want{place: at, route: &routes[i]})
	}
	slices.SortFunc(wants, func(a, b want) int { return strings.Compare(a.key, b.key) })
	return routes, t.lookUp(ctx, wants, query)
}

// Learn caches routes that came from a listing, a watch or a refusal. It passes over those of
// other tables, and those that overlap a newer one.
func (t *Table) Learn(routes []region.Route) {
	byStart := func(a, b region.Route) int { return strings.Compare(a.Start, b.Start) }
	if !slices.IsSortedFunc(routes, byStart) {
		routes = slices.Clone(routes)
		slices.SortStableFunc(routes, byStart)
	}
	t.cache.learn(t, routes)
}

// Invalidate evicts the route that holds r.Start, if its epoch is r.Epoch.
func (t *Table) Invalidate(r region.Route) {
	t.cache.setStanding(t, r.Start, r.Epoch, refused)
}

// Failed tells the cache that a call to r's server ended in err. [region.ErrStaleRoute] evicts r,
// and installs any newer routes that it carries. Any other error has r looked up again when it is
// next wanted.
func (t *Table) Failed(r region.Route, err error) {
	if !errors.Is(err, region.ErrStaleRoute) {
		t.cache.setStanding(t, r.Start, r.Epoch, doubted)
		return
	}
	t.Invalidate(r)
	if refusal, ok := errors.AsType[*region.Error](err); ok {
		t.Learn(refusal.Newer)
	}
}

// Forget evicts all the routes of the table.
func (t *Table) Forget() {
	t.cache.mu.Lock()
	defer t.cache.mu.Unlock()
	t.cache.dropAll(t)
}
