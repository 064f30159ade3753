package master

import (
	"context"
	"slices"
	"sort"
	"sync"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/catalog"
	"github.com/rootmeta/rootmeta/region"
)

// A lock is on some keys of one table.
type lock struct {
	table  string
	ranges []region.Range // in order, and apart
}

func rangeLock(table string, keys region.Range) *lock {
	return &lock{table: table, ranges: []region.Range{keys}}
}

func routesLock(routes []region.Route) *lock {
	l := &lock{table: routes[0].Table, ranges: make([]region.Range, len(routes))}
	for i, r := range routes {
		l.ranges[i] = r.Range
	}
	return l
}

// databaseLock treats a database as a table whose keys are its names. No table's name ends in a colon.
func databaseLock(database string, names region.Range) *lock { return rangeLock(database+":", names) }

// nameLocks are those that create or drop a table or a view: on the name, and on all its keys.
func nameLocks(name string) []*lock {
	return []*lock{databaseLock(catalog.Database(name), region.Range{Start: name, End: name + "\x00"}), rangeLock(name, region.Range{})}
}

// restoreLocks add the uid to a name's locks: a restore brings its own, and two may bring the same.
func restoreLocks(name, uid string) []*lock {
	return append([]*lock{rangeLock(":uid", region.Range{Start: uid, End: uid + "\x00"})}, nameLocks(name)...)
}

func (l *lock) covers(table string, keys region.Range) bool {
	if l.table != table {
		return false
	}
	i := sort.Search(len(l.ranges), func(i int) bool { return l.ranges[i].End == "" || l.ranges[i].End > keys.Start })
	return i < len(l.ranges) && l.ranges[i].Overlaps(keys)
}

func (l *lock) conflicts(other *lock) bool {
	return slices.ContainsFunc(other.ranges, func(keys region.Range) bool { return l.covers(other.table, keys) })
}

// locks keep procedures on the same keys apart. They cannot deadlock: a procedure takes its locks
// in one order (a turn, a staging, a uid, a name, keys), and then waits only for servers, and for
// the levels above its table, whose recovery never waits for a lock.
type locks struct {
	mu      sync.Mutex
	held    []*lock
	waiting []*lock // oldest first
	freed   wait.Signal
}

// acquire waits for each lock in turn, behind those who asked earlier for any of the same keys. So
// whoever waits for a name is not yet in the queue for its keys, which the name's holder may need
// a repair to get.
func (ls *locks) acquire(ctx context.Context, wanted ...*lock) (release func(), err error) {
	release = func() { ls.release(wanted) }
	defer waitingFor(ctx, "")
	for _, l := range wanted {
		ls.mu.Lock()
		ls.waiting = append(ls.waiting, l)
		ls.mu.Unlock()
		for freed := ls.freed.Next(); !ls.grant(l); freed = ls.freed.Next() {
			waitingFor(ctx, "another change to "+wanted[len(wanted)-1].table)
			select {
			case <-freed:
			case <-ctx.Done():
				release()
				return nil, ctx.Err()
			}
		}
	}
	return release, nil
}

func (ls *locks) grant(l *lock) bool {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	place := slices.Index(ls.waiting, l)
	inWay := func(other *lock) bool { return other.conflicts(l) }
	if slices.ContainsFunc(ls.held, inWay) || slices.ContainsFunc(ls.waiting[:place], inWay) {
		return false
	}
	ls.waiting = slices.Delete(ls.waiting, place, place+1)
	ls.held = append(ls.held, l)
	return true
}

// restore takes locks that an earlier master held, and that therefore conflict with none.
func (ls *locks) restore(wanted []*lock) (release func()) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.held = append(ls.held, wanted...)
	return func() { ls.release(wanted) }
}

// takeFree locks at once those of the routes that nobody holds, and returns them. The routes are
// of one table, in order of start.
func (ls *locks) takeFree(routes []region.Route) (taken []region.Route, release func()) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for _, r := range routes {
		// Rows that were read at different times may overlap.
		overlaps := len(taken) > 0 && taken[len(taken)-1].Overlaps(r.Range)
		if !overlaps && !slices.ContainsFunc(ls.held, func(l *lock) bool { return l.covers(r.Table, r.Range) }) {
			taken = append(taken, r)
		}
	}
	if len(taken) == 0 {
		return nil, func() {}
	}
	l := routesLock(taken)
	ls.held = append(ls.held, l)
	return taken, func() { ls.release([]*lock{l}) }
}

// tryRange locks a range if nobody holds any of it.
func (ls *locks) tryRange(table string, keys region.Range) (release func(), ok bool) {
	taken, release := ls.takeFree([]region.Route{{Region: region.Region{Table: table, Range: keys}}})
	return release, len(taken) > 0
}

func (ls *locks) release(mine []*lock) {
	ls.mu.Lock()
	isMine := func(l *lock) bool { return slices.Contains(mine, l) }
	ls.held, ls.waiting = slices.DeleteFunc(ls.held, isMine), slices.DeleteFunc(ls.waiting, isMine)
	ls.mu.Unlock()
	ls.freed.Notify()
}
