package objects

import (
	"time"

	"github.com/rootmeta/rootmeta/internal/engine/rows"
	"github.com/rootmeta/rootmeta/internal/method"
	"github.com/rootmeta/rootmeta/internal/method/objectrow"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/region"
)

func (p *partition) alarmHandler() *method.Handler {
	return p.server.config.Handlers.Find(p.route.Table, method.OnAlarm)
}

// search finds the region's timers, from one on. It reads the first few rows of each object.
func (s *schedule) search(from timer) {
	p := s.p
	if p.server.scans.Acquire(p.ctx, 1) != nil {
		return
	}
	defer p.server.scans.Release(1)
	basis, err := p.server.Basis(p.ctx, p.route, false)
	if err == nil {
		defer basis.Release()
		err = basis.Failed(p.ctx, basis.Skim(region.Range{}, func(row rows.Row) (string, bool) {
			if t, ok := timerOf(row.Key, row.Value()); ok && !t.before(from) {
				s.mu.Lock()
				s.add(t)
				s.mu.Unlock()
			}
			key, part, _ := objectrow.Split(row.Key)
			if part == objectrow.Alarm {
				return "", true
			}
			return objectrow.Key(key, objectrow.End, ""), p.ctx.Err() == nil
		}))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil {
		s.doubt()
	} else if s.unhandled && from == (timer{}) {
		p.warn("a region has alarms, and this server has no handler for them; they wait for one that has", p.route.Start)
	}
}

// fire waits for room, but not for the handler.
func (s *schedule) fire(due timer) {
	p := s.p
	if p.server.firing.Acquire(p.ctx, 1) != nil {
		return
	}
	p.server.start(func() {
		defer p.server.firing.Release(1)
		var later []timer
		err := p.inTurn(p.ctx, due.key, true, func(t *turn) (d decision, err error) {
			txn := method.NewTxn(t.key, time.Now(), &t.overlay)
			if due.part == objectrow.Alarm {
				d, later, err = p.ring(t, txn)
			} else {
				d, later, err = expire(t, txn)
			}
			return d, err
		})
		s.settle(err == nil, later...)
	})
}

// ring runs the handler of an alarm, and removes that in the same entry. If the alarm is not due, as after
// the clock was set back, it returns its timer.
func (p *partition) ring(t *turn, txn *method.Txn) (decision, []timer, error) {
	row := objectrow.Key(t.key, objectrow.Alarm, "")
	if due, err := txn.TakeAlarm(); err != nil {
		return decision{}, nil, err
	} else if !due {
		value, found, err := t.overlay.Get(row)
		if set, _ := timerOf(row, value); found {
			return decision{}, []timer{set}, err
		}
		return decision{}, nil, err
	}
	response, err := p.run(p.ctx, t, p.alarmHandler(), txn, nil)
	if failure := response.GetError(); failure != nil {
		p.server.alarmFailures.Do(func() { p.warn("an alarm has failed, and will be tried again", t.key, "error", failure.GetMessage()) })
		err = rpc.Error(failure)
	}
	return decision{txn: txn}, nil, err
}

// expire deletes old receipts, and returns the timer of the next.
func expire(t *turn, txn *method.Txn) (d decision, later []timer, err error) {
	next, err := txn.Expire()
	if next != 0 {
		later = []timer{{next, t.key, objectrow.Expiry}}
	}
	if txn.Rows().Writes.Len() > 0 {
		d.txn = txn
	}
	return d, later, err
}
