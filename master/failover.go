package master

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
	"github.com/rootmeta/rootmeta/root"
)

// Each level of the index is recovered by a loop of its own, which waits for the levels above it
// and for nothing else.
const levels = 3

// indexOf returns the table that holds a level's rows. The master itself holds the first.
func indexOf(level int) string {
	return [levels]string{"", region.RootTable, region.MetaTable}[level]
}

const (
	failoverBatches = 4 // at once, for each pass
	// batchPatience is how long a pass waits for its last batches before the next may start.
	batchPatience = time.Second
)

type recoveryKey struct{}

// recovering returns the context in which recovery reads the index, before it has a job.
func (r *reign) recovering() context.Context { return context.WithValue(r.ctx, recoveryKey{}, true) }

func isRecovery(ctx context.Context) bool { return ctx.Value(recoveryKey{}) != nil }

// recoverLevel reassigns the regions of servers that are gone. A row that is locked is left to its
// procedure, and looked at again in the next pass.
func (r *reign) recoverLevel(level int) {
	for backoff := newBackoff(); r.ctx.Err() == nil; {
		changed := r.roster.changed.Next()
		lost := r.roster.list(func(s sighting) bool { return s.isGone() && !s.cleared[level] })
		pause := time.Hour
		if len(lost) > 0 && !r.clear(level, lost) {
			pause = backoff.Next()
		} else {
			backoff.Reset()
		}
		_ = wait.For(r.ctx, changed, pause) // The loop's condition sees the same error.
	}
}

// clear makes one pass over a level, and reports whether it no longer names the servers.
func (r *reign) clear(level int, lost []sighting) bool {
	l := listing{index: indexOf(level), limit: batchRegions}
	for _, s := range lost {
		l.startCodes = append(l.startCodes, s.startCode)
	}
	// A procedure that opened a region there may yet write its row, behind the pass.
	awaited := r.procedureNames(l.index, l.startCodes)
	clean, err := r.reassignAll(l, "its server is gone")
	clean = clean && !awaited
	for _, s := range lost {
		v := r.roster.update(s.server, func(v *vitals) { v.cleared[level], v.blocked[level] = clean, errors.Is(err, region.ErrDamaged) })
		if clean && !slices.Contains(v.cleared[:], false) {
			_ = r.forget(s.server) // It fails only as the reign ends.
		}
	}
	return clean
}

// procedureNames reports whether a journalled change is giving one of the servers a row in an index.
func (r *reign) procedureNames(index string, startCodes []uint64) bool {
	for _, p := range records[wire.ProcedureRecord](r.state, keyProcedure, "") {
		above, _ := root.Above(p.GetTable())
		names := func(o *wire.Routes_Owner) bool { return slices.Contains(startCodes, o.GetStartCode()) }
		if above == index && slices.ContainsFunc(p.GetChange().GetTo().GetOwners(), names) {
			return true
		}
	}
	return false
}

// reassignAll finds a server for every row of a listing. It reports whether all of them were dealt
// with, and any part of the index that it could not read.
func (r *reign) reassignAll(l listing, reason string) (clean bool, unread error) {
	var missed atomic.Bool
	var batches sync.WaitGroup
	slots := make(wait.Semaphore, failoverBatches)
	for page, err := range r.pages(r.recovering(), l) {
		if err != nil {
			unread = err
			continue
		}
		for _, rows := range byTable(page) {
			if slots.Acquire(r.ctx) != nil {
				return false, r.ctx.Err()
			}
			batches.Add(1)
			reassign := func() {
				defer batches.Done()
				defer slots.Release()
				if !r.reassign(rows, reason) {
					missed.Store(true)
				}
			}
			if !r.spawn(reassign) {
				reassign()
			}
		}
	}
	ended := make(chan struct{})
	r.spawn(func() {
		batches.Wait()
		close(ended)
	})
	select {
	case <-ended:
		return unread == nil && !missed.Load(), unread
	case <-time.After(batchPatience):
	case <-r.ctx.Done():
	}
	return false, unread
}

// byTable cuts rows, which are in order, where the table changes.
func byTable(rows []region.Route) [][]region.Route {
	return runsOf(rows, func(a, b region.Route) bool { return a.Table == b.Table })
}

// byLineage cuts rows where their predecessors differ. A change has one list of them, and a region
// inherits from whichever of those overlap it.
func (r *reign) byLineage(rows []region.Route) [][]region.Route {
	return runsOf(rows, func(a, b region.Route) bool { return slices.Equal(r.predecessorsOf(a), r.predecessorsOf(b)) })
}

func runsOf(rows []region.Route, alike func(a, b region.Route) bool) [][]region.Route {
	var runs [][]region.Route
	for len(rows) > 0 {
		n := 1
		for n < len(rows) && alike(rows[0], rows[n]) {
			n++
		}
		runs, rows = append(runs, rows[:n]), rows[n:]
	}
	return runs
}

// reassign fails over those of the rows that are free and unchanged, and reports whether that was all of them.
func (r *reign) reassign(rows []region.Route, reason string) bool {
	taken, release, err := r.takeUnchanged(r.recovering(), rows)
	if err != nil {
		return false
	}
	defer release()
	for _, kin := range r.byLineage(taken) { // Only under the lock are their predecessors settled.
		wishes := make([]region.Route, len(kin))
		for i, row := range kin {
			wishes[i] = wish(row.Region, row.Group, r.heirOf(row))
		}
		err = r.ownJob(func(ctx context.Context) error {
			return r.makeChange(ctx, r.reassignment(kindFailover, kin, wishes), reason)
		})
		if err != nil && r.ctx.Err() == nil {
			r.log.Warn("failover fell short", "table", kin[0].Table, "error", err)
		}
	}
	return r.ctx.Err() == nil && len(taken) == len(rows)
}
