// Package locator finds the route of a key in three hops (the root pointer, -ROOT-, .META.) and
// caches what it finds. It does no I/O of its own and starts no goroutine: a [Source] makes the
// calls, and the caller does the retrying. Most programs want package client, which does both.
//
// A hit takes no lock and allocates nothing. The cache keeps these rules:
//
//   - Where routes overlap, the cache keeps the newest.
//   - A refused route goes, unless it has been replaced already.
//   - Silence evicts nothing. The route is looked up again, and stays in use if that fails.
//   - A route with no server is never a hit.
package locator

import (
	"errors"
	"maps"
	"sync"
	"sync/atomic"
	"weak"

	"github.com/rootmeta/rootmeta/region"
	"github.com/rootmeta/rootmeta/root"
)

const (
	// defaultRoutes is the size of the cache, unless the caller sets one.
	defaultRoutes = 2_000_000
	// indexRoutes bounds the routes of -ROOT- and .META.. They are cached apart, so that no
	// churn in the other tables turns one hop into three.
	indexRoutes = 1 << 18
	// fewestSwept is how many names of tables are kept before the unused are first looked for.
	fewestSwept = 1 << 10
)

// ErrNotCovered says that the owners of the index have no row that covers a key. The table may
// not exist, or its layout may be changing.
var ErrNotCovered = errors.New("not covered")

// A Locator finds and caches the routes of one cluster. It is safe for concurrent use.
type Locator struct {
	source        Source
	routes, index *cache
	root, meta    *Table // held here, so that the tables below always find them

	tablesMu sync.RWMutex
	// A table lasts while a caller or a cached run refers to it, so mistyped names do not pile up.
	tables  map[string]weak.Pointer[Table]
	sweepAt int

	flightsMu sync.Mutex
	flights   map[flightKey]*flight

	misses, lookups atomic.Uint64
	hits            stripedCounter
}

// New returns a locator that caches up to so many routes, or two million if that is not above 0.
func New(source Source, routes int) *Locator {
	if routes <= 0 {
		routes = defaultRoutes
	}
	l := &Locator{
		source: source, routes: newCache(routes), index: newCache(indexRoutes),
		tables: map[string]weak.Pointer[Table]{}, flights: map[flightKey]*flight{},
	}
	l.root = l.Table(region.RootTable)
	l.meta = l.Table(region.MetaTable)
	return l
}

// Table returns the routes of one table, which need not exist. The keys of -ROOT- and .META. are
// those that package meta makes.
func (l *Locator) Table(name string) *Table {
	l.tablesMu.RLock()
	t := l.tables[name].Value()
	l.tablesMu.RUnlock()
	if t != nil {
		return t
	}
	l.tablesMu.Lock()
	defer l.tablesMu.Unlock()
	if t := l.tables[name].Value(); t != nil {
		return t
	}
	if len(l.tables) >= l.sweepAt {
		maps.DeleteFunc(l.tables, func(_ string, t weak.Pointer[Table]) bool { return t.Value() == nil })
		l.sweepAt = max(fewestSwept, 2*len(l.tables))
	}
	t = &Table{locator: l, cache: l.routes, name: name}
	if region.IsIndex(name) {
		t.cache = l.index
	}
	if above, ok := root.Above(name); ok {
		t.above = l.tables[above].Value()
	}
	l.tables[name] = weak.Make(t)
	return t
}
