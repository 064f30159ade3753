// Package failover finds a server for each region whose own is gone, or that has none.
//
// The rows are the only record of who owns what, so this is a filtered scan of the index. It never waits
// for a lock: a row that is locked is left to its procedure, and looked at again in the next pass.
package failover

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/master/internal/job"
	"github.com/rootmeta/rootmeta/master/internal/keylock"
	"github.com/rootmeta/rootmeta/master/internal/reshape"
	"github.com/rootmeta/rootmeta/master/internal/servers"
	"github.com/rootmeta/rootmeta/master/internal/state"
	"github.com/rootmeta/rootmeta/master/internal/systable"
	"github.com/rootmeta/rootmeta/region"
)

const levels = len(systable.Indexes)

// The pauses between tries at a table's unassigned regions.
const (
	minUnassignedWait = 50 * time.Millisecond
	maxUnassignedWait = 5 * time.Second
)

// A Reconciler keeps one worker on each level of the index that names a lost server, and one on each
// table with unassigned regions. So a level waits for the levels above it, and for nothing else.
type Reconciler struct {
	workers    *job.Workers
	state      *state.State
	locks      *keylock.Locks
	roster     *servers.Roster
	detector   *servers.Detector
	tables     *systable.Tables
	procedures *reshape.Procedures
	log        *slog.Logger

	asked   chan region.Route // regions that clients wait for
	working sync.Map          // the targets that have a worker
	idle    wait.Signal       // a worker has ended

	mu       sync.Mutex
	progress map[uint64]progress // by start code
}

// A target is what one worker sees to: a table's unassigned regions or, with no uid, a level.
type target struct {
	uid   string
	level int
}

// New returns a reconciler that works while [Reconciler.Run] and [Reconciler.RunExpedited] run.
func New(workers *job.Workers, st *state.State, locks *keylock.Locks, roster *servers.Roster, detector *servers.Detector,
	tables *systable.Tables, procedures *reshape.Procedures, log *slog.Logger,
) *Reconciler {
	return &Reconciler{
		workers: workers, state: st, locks: locks, roster: roster, detector: detector, tables: tables.ForRecovery(), procedures: procedures, log: log,
		asked: make(chan region.Route, maxAsked), progress: map[uint64]progress{},
	}
}

// Run starts workers as they are needed, until ctx ends.
func (r *Reconciler) Run(ctx context.Context) {
	for ctx.Err() == nil {
		serversChanged, unassignedChanged, idle := r.roster.Changed(), r.state.Unassigned.Changed(), r.idle.Next()
		for level := range levels {
			if len(r.lost(level)) > 0 {
				var s search
				r.keepAt(target{level: level}, job.NewBackoff(), func(ctx context.Context) bool { return r.clear(ctx, level, &s) })
			}
		}
		for _, table := range r.state.Unassigned.All() {
			if r.placeable(table) {
				backoff := &wait.Backoff{First: minUnassignedWait, Longest: maxUnassignedWait}
				r.keepAt(target{uid: table.GetUid()}, backoff, func(ctx context.Context) bool { return r.assign(ctx, table) })
			}
		}
		select {
		case <-serversChanged:
		case <-unassignedChanged:
		case <-idle:
		case <-ctx.Done():
		}
	}
}

// keepAt starts a target's worker, unless it has one. That makes passes until one is done; news of
// the servers cuts a pause between them short.
func (r *Reconciler) keepAt(t target, backoff *wait.Backoff, pass func(context.Context) (done bool)) {
	if _, already := r.working.LoadOrStore(t, true); already {
		return
	}
	r.workers.Go(func(ctx context.Context) {
		defer r.idle.Notify()
		defer r.working.Delete(t)
		for {
			changed := r.roster.Changed()
			if pass(ctx) || wait.For(ctx, changed, backoff.Next()) != nil {
				return
			}
		}
	})
}
