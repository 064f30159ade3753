package failover

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/master/internal/change"
	"github.com/rootmeta/rootmeta/master/internal/keylock"
	"github.com/rootmeta/rootmeta/master/internal/reshape"
	"github.com/rootmeta/rootmeta/master/internal/state"
	"github.com/rootmeta/rootmeta/master/internal/systable"
	"github.com/rootmeta/rootmeta/region"
)

const (
	maxBatches = 4 // at once, for each listing
	// batchPatience is how long a pass waits for its last batches before the next may start.
	batchPatience = time.Second
)

// reassignAll finds a server for every row of a listing. It reports whether all of them were dealt
// with, and any part of the index that it could not read.
func (r *Reconciler) reassignAll(ctx context.Context, l systable.Listing, reason string) (clean bool, unread error) {
	var missed atomic.Bool
	batches := semaphore.NewWeighted(maxBatches)
	next := r.locks.Now()
	for page, err := range r.tables.Pages(ctx, l) {
		if err != nil {
			unread = err
			continue
		}
		read := next
		for _, rows := range systable.ByTable(page) {
			if batches.Acquire(ctx, 1) != nil {
				return false, ctx.Err()
			}
			if rows[0].Server != "" { // A region that has none may stay so, and check has to be able to say that.
				r.locks.Preempt(rows[0].Table)
			}
			r.workers.Go(func(ctx context.Context) {
				defer batches.Release(1)
				all := false
				err := reshape.WithUnchangedSince(ctx, r.locks, r.tables, read, rows, func(taken []region.Route) error {
					all = len(taken) == len(rows)
					return r.reassign(ctx, taken, reason)
				})
				if !all || err != nil {
					missed.Store(true)
				}
			})
		}
		next = r.locks.Now()
	}
	ctx, cancel := context.WithTimeout(ctx, batchPatience)
	defer cancel()
	return batches.Acquire(ctx, maxBatches) == nil && unread == nil && !missed.Load(), unread
}

// reassign fails over rows that the caller has locked.
func (r *Reconciler) reassign(ctx context.Context, rows []region.Route, reason string) error {
	// A change has one list of predecessors, and a region inherits from whichever of those overlap it.
	samePredecessors := func(a, b region.Route) bool {
		return slices.Equal(r.procedures.Predecessors(a), r.procedures.Predecessors(b))
	}
	for _, run := range systable.Runs(rows, samePredecessors) {
		c := r.procedures.Reassignment(change.Failover, run, func(i int) string { return r.followerOf(run[i]) })
		if err := r.procedures.Run(c, reason); err != nil && ctx.Err() == nil {
			r.log.Warn("failover fell short", "table", run[0].Table, "error", err)
		}
	}
	return ctx.Err()
}

// followerOf returns who is best placed to take a region over from a dead server, if anybody is.
func (r *Reconciler) followerOf(route region.Route) string {
	if !region.IsIndex(route.Table) || route.Server == "" {
		return ""
	}
	return r.detector.FollowerOf(route)
}

// placeable reports whether a table is still listed as having unassigned regions, and its group has servers.
func (r *Reconciler) placeable(table *wire.Vacancy) bool {
	return r.state.Unassigned.Has(state.TableKey(table.GetUid())) && len(r.roster.Candidates(table.GetGroup())) > 0
}

// assign makes one pass over a table's unassigned regions, and reports whether there is no more to do for now.
func (r *Reconciler) assign(ctx context.Context, table *wire.Vacancy) bool {
	if !r.placeable(table) {
		return true
	}
	l := systable.RowsOf(table.GetTable(), region.Range{}, 0)
	_, _ = r.reassignAll(ctx, l, "it had no server") // What counts is what is left.

	// Under the table's lock, no change can be about to add another.
	release, ok := r.locks.TryAcquire(keylock.On(table.GetTable()))
	if !ok {
		return false
	}
	defer release()
	l.Limit = 1
	left, err := r.tables.FirstPage(ctx, l)
	return err == nil && len(left) == 0 && r.state.Commit(r.state.Unassigned.Delete(state.TableKey(table.GetUid()))) == nil
}
