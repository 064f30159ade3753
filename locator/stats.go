package locator

import (
	"sync/atomic"

	"github.com/rootmeta/rootmeta/internal/base/stripe"
)

// Stats counts what a [Locator] has done since it was made.
type Stats struct {
	// Hits and Misses count the keys that callers asked for.
	Hits, Misses uint64
	// Lookups counts the questions put to the [Source], at all three levels.
	Lookups uint64
	// Evictions counts the routes that were dropped to make room.
	Evictions uint64
	// Routes is how many routes are cached now, leaving out those of -ROOT- and .META..
	Routes int
}

// Stats returns the counts so far.
func (l *Locator) Stats() Stats {
	l.routes.mu.Lock()
	defer l.routes.mu.Unlock()
	return Stats{
		Hits: l.hits.sum(), Misses: l.misses.Load(), Lookups: l.lookups.Load(),
		Evictions: l.routes.evictions, Routes: l.routes.routes,
	}
}

// A stripedCounter is exact, and cores that add to it at once seldom share a cache line.
type stripedCounter [stripe.Count]struct {
	_ [56]byte
	n atomic.Uint64
}

func (c *stripedCounter) increment() { c[stripe.Mine()].n.Add(1) }

func (c *stripedCounter) sum() (total uint64) {
	for i := range c {
		total += c[i].n.Load()
	}
	return total
}
