// Package keylock keeps procedures on the same keys apart.
//
// They cannot deadlock: a procedure takes its locks in one order (a turn, a staging, a uid, a name,
// keys), and then waits only for servers, and for the levels above its table, whose recovery never
// waits for a lock.
package keylock

import (
	"context"
	"slices"
	"sync"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/route/tiling"
	"github.com/rootmeta/rootmeta/master/internal/job"
	"github.com/rootmeta/rootmeta/region"
)

// Locks are those that are held or waited for. The zero value has none.
type Locks struct {
	mu      sync.Mutex
	held    []*Lock
	waiting []*Lock // oldest first
	freed   wait.Signal
	past    past
}

// Acquire waits for each lock in turn, behind those who asked earlier for any of the same keys. So
// whoever waits for a name is not yet in the queue for its keys, which the name's holder may need
// a repair to get.
func (ls *Locks) Acquire(ctx context.Context, wanted ...*Lock) (release func(), err error) {
	release = func() { ls.Release(wanted...) }
	defer job.WaitingFor(ctx, "")
	for _, l := range wanted {
		ls.mu.Lock()
		ls.waiting = append(ls.waiting, l)
		ls.mu.Unlock()
		for freed := ls.freed.Next(); !ls.grant(l); freed = ls.freed.Next() {
			job.WaitingFor(ctx, "another change to "+wanted[len(wanted)-1].table)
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

func (ls *Locks) grant(l *Lock) bool {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	place := slices.Index(ls.waiting, l)
	if slices.ContainsFunc(ls.held, l.conflicts) || slices.ContainsFunc(ls.waiting[:place], l.conflicts) {
		return false
	}
	ls.waiting = slices.Delete(ls.waiting, place, place+1)
	ls.held = append(ls.held, l)
	return true
}

// Inherit takes locks that an earlier master held, and that therefore conflict with none.
func (ls *Locks) Inherit(wanted ...*Lock) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.held = append(ls.held, wanted...)
}

// TryAcquire takes all the locks if nobody holds any of their keys, ahead of whoever waits.
func (ls *Locks) TryAcquire(wanted ...*Lock) (release func(), ok bool) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if slices.ContainsFunc(wanted, func(l *Lock) bool { return slices.ContainsFunc(ls.held, l.conflicts) }) {
		return nil, false
	}
	ls.held = append(ls.held, wanted...)
	return func() { ls.Release(wanted...) }, true
}

// TakeFree locks at once those of the routes that nobody holds, and returns them. The routes are
// of one table, in order of start. The result may share their memory.
func (ls *Locks) TakeFree(routes []region.Route) (taken []region.Route, release func()) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	near := ls.near(routes)
	for i := range routes {
		r := &routes[i]
		// Rows that were read at different times may overlap.
		overlaps := len(taken) > 0 && taken[len(taken)-1].Overlaps(r.Range)
		switch {
		case overlaps || slices.ContainsFunc(near, func(l *Lock) bool { return l.covers(r.Table, r.Range) }):
		case len(taken) == i: // As a rule all are free, and need no copy.
			taken = routes[: i+1 : i+1]
		default:
			taken = append(taken, *r)
		}
	}
	if len(taken) == 0 {
		return nil, func() {}
	}
	l := OnRoutes(taken)
	ls.held = append(ls.held, l)
	return taken, func() { ls.Release(l) }
}

// near returns the held locks that lie among routes. In a failover there are many others, each on thousands of regions.
func (ls *Locks) near(routes []region.Route) []*Lock {
	if len(routes) == 0 {
		return nil
	}
	extent := tiling.Hull(routes)
	return slices.DeleteFunc(slices.Clone(ls.held), func(l *Lock) bool { return !l.covers(routes[0].Table, extent) })
}

// Preempt asks those who hold keys of a table, and can do their work another time, to let go.
func (ls *Locks) Preempt(table string) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for _, l := range ls.held {
		if l.table == table && l.yield != nil {
			l.yield()
		}
	}
}

// Release gives locks up. It is safe to repeat.
func (ls *Locks) Release(mine ...*Lock) {
	ls.mu.Lock()
	for _, l := range mine {
		if slices.Contains(ls.held, l) {
			ls.past.add(l)
		}
	}
	isMine := func(l *Lock) bool { return slices.Contains(mine, l) }
	ls.held, ls.waiting = slices.DeleteFunc(ls.held, isMine), slices.DeleteFunc(ls.waiting, isMine)
	ls.mu.Unlock()
	ls.freed.Notify()
}
