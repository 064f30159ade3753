package objects

import (
	"cmp"
	"context"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/tracing"
	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/engine/rows"
	"github.com/rootmeta/rootmeta/internal/engine/rowstore"
	"github.com/rootmeta/rootmeta/internal/method"
	"github.com/rootmeta/rootmeta/internal/method/objectrow"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/region"
)

func (p *partition) alarmHandler() *method.Handler {
	return p.server.config.Handlers.Find(p.route.Table, method.OnAlarm)
}

// search finds the region's timers, from one on. It reads only a few rows of each object, besides its tasks and what has failed.
func (s *schedule) search(from timer) {
	p, found, failed := s.p, 0, 0
	basis, err := p.wake()
	if err == nil {
		defer basis.Release()
		err = p.share.scans.Acquire(p.ctx, 1)
	}
	if err == nil {
		defer p.share.scans.Release(1)
		note := func(t timer) {
			s.mu.Lock()
			defer s.mu.Unlock()
			if !t.before(from) && !s.held[t] {
				found++
				s.add(t)
			}
		}
		if basis.Borrows(p.route.Hash()) {
			note(purgeTimer(p.opened))
		}
		err = basis.Failed(p.ctx, basis.Skim(region.Range{}, func(row rows.Row) (string, bool) {
			if t, ok := timerOf(row.Key, row.Value()); ok {
				note(t)
			}
			if _, part, _ := objectrow.Split(row.Key); part == objectrow.Failed {
				failed++
			}
			return skipFrom(row.Key), p.ctx.Err() == nil
		}))
	}
	if err == nil {
		s.countFailed(failed)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.room = max(s.room, found/mostSearches); err != nil {
		s.doubt()
	} else if s.unhandled && from == (timer{}) {
		p.warn("a region has alarms, and this server has no handler for them; they wait for one that has", p.route.Start)
	}
}

// wake returns a basis of a region that nobody may have asked for yet.
func (p *partition) wake() (rowstore.Basis, error) {
	if err := p.share.waking.Acquire(p.ctx, 1); err != nil {
		return rowstore.Basis{}, err
	}
	defer p.share.waking.Release(1)
	return p.server.Basis(p.ctx, p.route, false)
}

// fire waits for room, but not for the handler. The timer must be held.
func (s *schedule) fire(due timer) {
	p := s.p
	if p.share.firing.Acquire(p.ctx, 1) != nil {
		return
	}
	p.server.start(func() {
		f := firing{partition: p, due: due}
		err := f.attempt()
		if p.share.firing.Release(1); err != nil && p.share.failed.TryAcquire(1) {
			err = f.retry()
			p.share.failed.Release(1)
		}
		s.release(due, err == nil, f.later...)
	})
}

// A firing is the work of one timer that is due.
type firing struct {
	*partition
	due timer
	// ran says that the handler has run in this process, and not ended it.
	ran bool
	// retrying says that an attempt has failed.
	retrying  bool
	admission admission
	// later are timers that it has come across.
	later []timer
}

// retry goes on until an attempt succeeds, or the region closes.
func (f *firing) retry() (err error) {
	f.retrying = true
	for pause := (wait.Backoff{First: 100 * time.Millisecond, Longest: longestRetryPause}); ; {
		if err := cmp.Or(pause.Sleep(f.ctx), f.share.retrying.Acquire(f.ctx, 1)); err != nil {
			return err
		}
		err = f.attempt()
		if f.share.retrying.Release(1); err == nil {
			return nil
		}
	}
}

func (f *firing) attempt() error {
	f.later = nil
	if f.due.part == objectrow.Alarm {
		defer f.admission.end()
		ctx, span := tracing.Start(f.ctx, tracing.Step{Name: "ring an alarm of ", Of: f.route.Table, Root: true})
		err := f.inTurn(ctx, f.due.key, toWrite, func(t *turn) (decision, error) { return f.ring(ctx, t) })
		span.End(rpc.Outcome(err))
		return err
	}
	now, _ := f.server.clock.bounds()
	if f.due.part == objectrow.Cleared {
		return f.purge(now)
	}
	return f.inTurn(f.ctx, f.due.key, toWrite, func(t *turn) (decision, error) { return f.expire(t.begin(now)) })
}

// ring runs the handler of an alarm, and removes that in the same entry. An alarm that is not due, as after
// the clock was set back, gets a timer again. So does one that has replaced the one that failed, or an object
// whose every call sets its alarm would gather ever more retries.
func (f *firing) ring(ctx context.Context, t *turn) (decision, error) {
	txn, row := t.begin(time.Now()), objectrow.Key(t.key, objectrow.Alarm, "")
	value, found, err := t.overlay.Get(row)
	if !found || err != nil {
		return decision{}, err
	}
	since, err := txn.TakeAlarm()
	if set, _ := timerOf(row, value); since.IsZero() || f.retrying && set != f.due {
		f.later = []timer{set}
		return decision{}, err
	}
	if t.abandonedAlarms.Load() > 0 { // Each retry would leave one more behind.
		return decision{}, region.Errorf(region.ErrUnavailable, "its last run has not returned")
	}
	f.server.config.Observer.Rang(f.route.Table, txn.Now().Sub(since))
	a := attempt{turn: t, handler: f.alarmHandler(), txn: txn, again: !f.ran && since.Before(f.opened), admission: &f.admission}
	response, err := f.run(ctx, ctx, a)
	f.ran = f.ran || err == nil
	if failure := response.GetError(); failure != nil {
		f.server.alarmFailures.Do(func() { f.warn("an alarm has failed, and will be tried again", t.key, "error", failure.GetMessage()) })
		err = rpc.Error(failure)
	}
	return decision{txn: txn}, err
}

// expire deletes old receipts.
func (f *firing) expire(txn *method.Txn) (decision, error) {
	next, err := txn.Expire()
	if next != 0 {
		f.later = []timer{{micros: next, key: txn.Key(), part: objectrow.Expiry}}
	}
	return written(txn), err
}
