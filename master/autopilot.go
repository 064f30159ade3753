package master

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/wire"
)

// The autopilot is whatever the master changes unasked, failover aside. A user can pause it.
type autopilot struct {
	mu      sync.Mutex
	running int
	ended   wait.Signal
	// busy holds, by hash, when each region was last seen too busy to merge.
	busy map[string]time.Time
}

func (r *reign) unpaused() bool { return !r.state.has(keyPaused) }

// automatically runs work as a job, unless the autopilot is paused.
func (r *reign) automatically(what string, work func(context.Context) error) {
	r.auto.count(+1) // Before looking, so that a pause either is seen or sees this.
	defer r.auto.count(-1)
	if !r.unpaused() {
		return
	}
	if err := r.ownJob(work); err != nil && r.ctx.Err() == nil {
		log := r.log
		if e, ok := errors.AsType[tableError](err); ok {
			log = log.With("table", e.table)
		}
		log.Warn("an automatic "+what+" failed", "error", err)
	}
}

// A tableError carries to the log the table whose regions a failure concerns.
type tableError struct {
	error
	table string
}

func (e tableError) Unwrap() error { return e.error }

func inTable(table string, err error) error {
	if err == nil {
		return nil
	}
	return tableError{err, table}
}

func (a *autopilot) count(delta int) (running int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.running += delta; delta < 0 {
		a.ended.Notify()
	}
	return a.running
}

// setPaused pauses or resumes the autopilot. A pause returns once nothing automatic is running.
func (r *reign) setPaused(ctx context.Context, paused bool) error {
	changed, e := r.unpaused() == paused, &edit{}
	jobOf(ctx).update(func(status *wire.Job) { status.Changed = changed })
	if !paused {
		return r.commit(e.delete(keyPaused))
	}
	if err := r.commit(e.put(keyPaused, &wire.Flag{})); err != nil {
		return err
	}
	for ended := r.auto.ended.Next(); r.auto.count(0) > 0 && !r.unpaused(); ended = r.auto.ended.Next() {
		waitingFor(ctx, "automatic changes that are running")
		if err := wait.For(ctx, ended, time.Second); err != nil {
			return err
		}
	}
	return nil
}

// tidyAutomatically balances and merges, a round at a time. It stands back while servers are
// being recovered or tables created or dropped, since the counts that it would go by are moving.
func (r *reign) tidyAutomatically() {
	cursor := ""
	for wait.Sleep(r.ctx, r.config.BalanceEvery) == nil {
		if r.inFlux() {
			continue
		}
		r.automatically("balance", func(ctx context.Context) error {
			_, err := r.balance(ctx, false, r.unpaused)
			return err
		})
		r.automatically("merge", func(ctx context.Context) (err error) {
			cursor, err = r.mergeQuiet(ctx, cursor)
			return err
		})
	}
}

func (r *reign) inFlux() bool {
	for _, p := range r.jobs.procedures() {
		if k := kind(p.GetKind()); k == kindCreate || k == kindDrop {
			return true
		}
	}
	return len(r.roster.list(func(s sighting) bool { return s.dead() && s.blocked == [levels]bool{} })) > 0
}
