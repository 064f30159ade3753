package locator

import (
	"math"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/rootmeta/rootmeta/internal/base/keysearch"
	"github.com/rootmeta/rootmeta/region"
)

// A cache bounds the routes of any number of tables, and is the one writer of their trees.
//
// The LRU list holds runs, not routes, and a hit does not touch it: a hit flags its run, and the
// flag is passed on to the list when the run is about to be evicted.
type cache struct {
	capacity  int // in routes
	runRoutes int // the most in one run

	mu        sync.Mutex
	runs      *simplelru.LRU[*node, *Table]
	owners    *owners // of new runs
	slots     int     // routes held, counting the refused
	routes    int     // routes held, not counting them
	evictions uint64
	// Room for one rewrite at a time.
	fresh, held, merged []entry
}

func newCache(capacity int) *cache {
	const fewestRuns = 4 // so that one eviction does not empty a small cache

	runs, _ := simplelru.NewLRU[*node, *Table](math.MaxInt, nil) // It refuses only a size below 1.
	return &cache{capacity: capacity, runRoutes: min(fanout, max(1, capacity/fewestRuns)), runs: runs, owners: newOwners()}
}

// ownersWithRoom returns those for new runs.
func (c *cache) ownersWithRoom() *owners {
	if c.owners.room() < fanout {
		c.owners = newOwners()
	}
	return c.owners
}

func (c *cache) entry(r *region.Route) entry {
	who := owner{uid: r.UID, group: r.Group, server: r.Server, endpoint: r.Endpoint, startCode: r.StartCode, idHigh: r.ID &^ idLow, epochHigh: r.Epoch &^ epochLow}
	e := entry{Range: r.Range, id: r.ID, epoch: r.Epoch, owner: c.ownersWithRoom().intern(who), standing: trusted}
	if r.Server == "" { // It evicts what it replaces, and is never a hit.
		e.standing = refused
	}
	return e
}

// learn adds routes of t, which are in order of start key.
func (c *cache) learn(t *Table, routes []region.Route) {
	c.mu.Lock()
	defer c.mu.Unlock()
	fresh := c.fresh[:0]
	for i := range routes {
		r := &routes[i]
		if r.Table != t.name || r.Empty() {
			continue
		}
		if r.Epoch > t.newestEpoch {
			if r.UID != t.newestUID { // All that is held is of a table that has been dropped.
				c.dropAll(t)
				fresh = fresh[:0]
			}
			t.newestEpoch, t.newestUID = r.Epoch, r.UID
		}
		fresh = appendNewest(fresh, c.entry(r))
	}
	c.fresh = fresh
	for len(fresh) > 0 {
		if c.reassign(t, &fresh[0]) {
			fresh = fresh[1:]
		} else {
			fresh = fresh[c.rewrite(t, fresh):]
		}
	}
	c.fresh, c.held, c.merged = recycle(c.fresh), recycle(c.held), recycle(c.merged)
	c.trim()
}

// recycle empties a scratch list, so that it keeps no reply and no old run alive.
func recycle(list []entry) []entry {
	if cap(list) > 8*fanout {
		return nil
	}
	clear(list)
	return list[:0]
}

// appendNewest adds e to a list with no overlaps. One reply can hold both sides of a split or merge.
func appendNewest(list []entry, e entry) []entry {
	if last := len(list) - 1; last >= 0 && !endsBy(list[last].Range, e.Start) {
		if list[last].epoch > e.epoch {
			return list
		}
		list = list[:last]
	}
	return append(list, e)
}

// endsBy reports whether all the keys of r are below key.
func endsBy(r region.Range, key string) bool {
	return r.End != "" && r.End <= key
}

// reassign stores e in place, if its region is held at the same or an older epoch.
func (c *cache) reassign(t *Table, e *entry) bool {
	run, i := t.tree.floor(e.Start)
	if run == nil {
		return false
	}
	old := run.entry(i)
	if old.Range != e.Range || old.id != e.id || old.epoch > e.epoch || run.owners.room() == 0 {
		return false
	}
	c.routes += e.standing.weight() - old.standing.weight()
	run.assignment(i).Store(uint64(run.owners.pack(e)))
	return true
}

// weight is what a route adds to the count of routes held.
func (s standing) weight() int {
	if s == refused {
		return 0
	}
	return 1
}

// rewrite makes a new run, or several, out of the one where fresh begins and the entries that
// belong in it. It returns how many entries those were.
func (c *cache) rewrite(t *Table, fresh []entry) int {
	first, _ := t.tree.floor(fresh[0].Start)
	var old []*node
	taken := len(fresh)
	if first != nil {
		old = append(old, first)
		next := t.tree.next(first)
		if next != nil {
			for taken = 1; taken < len(fresh) && fresh[taken].Start < next.Key(0); {
				taken++
			}
		}
		for ; next != nil && !endsBy(fresh[taken-1].Range, next.Key(0)); next = t.tree.next(next) {
			old = append(old, next)
		}
	}
	c.held = c.held[:0]
	for _, run := range old {
		for i := range run.len() {
			c.held = append(c.held, run.entry(i))
		}
		if run != first {
			t.tree.replace(run, nil)
		}
		c.release(run)
	}
	c.merged = merge(c.merged[:0], c.held, fresh[:taken])
	var runs []*node
	for part := range keysearch.EvenParts(c.merged, c.runRoutes) {
		run := newRun(part, c.ownersWithRoom())
		runs = append(runs, run)
		c.runs.Add(run, t)
		c.count(run, +1)
	}
	t.tree.replace(first, runs)
	return taken
}

// merge appends to out, in order, each fresh entry that overlaps no newer route, and each held
// entry that none of those overlaps.
func merge(out, held, fresh []entry) []entry {
	for _, e := range fresh {
		for len(held) > 0 && endsBy(held[0].Range, e.Start) {
			out, held = append(out, held[0]), held[1:]
		}
		overlapped, outdated := 0, false
		for ; overlapped < len(held) && !endsBy(e.Range, held[overlapped].Start); overlapped++ {
			outdated = outdated || held[overlapped].epoch > e.epoch && held[overlapped].standing != refused
		}
		if !outdated {
			out, held = append(out, e), held[overlapped:]
		}
	}
	return append(out, held...)
}

func (c *cache) count(run *node, sign int) {
	c.slots += sign * run.len()
	for i := range run.len() {
		c.routes += sign * assignment(run.assignment(i).Load()).standing().weight()
	}
}

// release takes a run off the books, but not out of its tree.
func (c *cache) release(run *node) {
	c.runs.Remove(run)
	c.count(run, -1)
}

// trim evicts the runs that were least recently used, until the rest fit.
func (c *cache) trim() {
	// Readers may flag runs as fast as this clears the flags, so the reprieves are counted.
	for reprieves := c.runs.Len(); c.slots > c.capacity; {
		run, t, _ := c.runs.GetOldest()
		if reprieves > 0 && run.used.Swap(false) {
			reprieves--
			c.runs.Get(run)
			continue
		}
		c.evictions += uint64(run.len())
		c.release(run)
		t.tree.replace(run, nil)
	}
}

func (c *cache) dropAll(t *Table) {
	for run, _ := t.tree.floor(""); run != nil; run = t.tree.next(run) {
		c.release(run)
	}
	t.tree.root.Store(nil)
}

// setStanding changes the standing of the route that holds key, if it has just this epoch. Only a lookup
// brings back a refused route.
func (c *cache) setStanding(t *Table, key string, epoch uint64, to standing) {
	c.mu.Lock()
	defer c.mu.Unlock()
	run, i := t.tree.floor(key)
	if run == nil || !run.covers(i, key) {
		return
	}
	if e := run.entry(i); e.epoch == epoch && e.standing != refused {
		c.routes += to.weight() - e.standing.weight()
		a := run.assignment(i)
		a.Store(a.Load()>>standingBits<<standingBits | uint64(to))
	}
}

// peek returns what is held for a place. Unlike a hit, it never sees a rewrite half made.
func (c *cache) peek(t *Table, at place) (r region.Route, s standing) {
	c.mu.Lock()
	defer c.mu.Unlock()
	find := t.tree.floor
	if at.below {
		find = t.tree.lower
	}
	if run, i := find(at.key); run != nil && at.within(run.keys(i)) {
		s = run.read(i, t.name, &r)
	}
	return r, s
}
