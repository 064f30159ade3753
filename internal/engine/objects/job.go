package objects

import (
	"context"
	"errors"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/stack"
	"github.com/rootmeta/rootmeta/internal/base/tracing"
	"github.com/rootmeta/rootmeta/internal/engine/rows"
	"github.com/rootmeta/rootmeta/internal/method"
	"github.com/rootmeta/rootmeta/internal/method/objectrow"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

var errNoRoom = errors.New("too much is waiting to be sent")

// A step works at what an object has sent, and says when to do so again, unless it is done. A row that it writes brings its own timer.
type step func(job timer) (done bool, nextMicros int64, err error)

// work has a job done. It does not wait, so neither a slow receiver nor a busy task holds up the region's alarms.
func (s *schedule) work(due timer) {
	p, job := s.p, due.job()
	var running <-chan struct{}
	workers, key, do := &p.share.timers, job.key, step(p.fireTimers)
	switch job.part {
	case objectrow.Outbox:
		if workers, key, do = &p.share.deliveries, job.rest, p.deliver; due.micros > 0 {
			workers = &p.share.redeliveries
		}
	case objectrow.Task:
		table, name := objectrow.CutAddress(job.rest)
		h := p.server.config.Handlers.Find(table, method.TaskName(name))
		if do = func(job timer) (bool, int64, error) { return p.runTask(job, h, &running) }; h != nil {
			workers, key = p.server.runs[h], ""
		}
	default:
	}
	accepted := workers.Submit(key, func() {
		if p.ctx.Err() != nil {
			return
		}
		stack.Grow()
		done, next, err := do(job)
		s.finish(job, done, next, err)
		if running != nil { // A task that has been abandoned counts towards its limit until it returns.
			select {
			case <-running:
			case <-p.server.ctx.Done():
			}
		}
	})
	if !accepted {
		s.finish(job, false, 0, errNoRoom)
	}
}

// readDurable reads what the region has made durable, without an object's turn, and then sees that the region is still this server's.
func (p *partition) readDurable(key string, read func(method.Rows) error) error {
	basis, err := p.server.Basis(p.ctx, p.route, false)
	if err != nil {
		return err
	}
	defer basis.Release()
	if err := read(viewRows{basis.View}); err != nil {
		return basis.Failed(p.ctx, err)
	}
	return p.server.Observe(p.ctx, rpc.Target(p.route, key), func(region.Route) error { return nil })
}

// tidy changes an object's rows in its turn, with none of the user's code.
func (p *partition) tidy(ctx context.Context, key string, change func(*method.Txn) error) error {
	return p.inTurn(ctx, key, toTidy, func(t *turn) (decision, error) {
		txn := t.begin(time.Now())
		err := change(txn)
		return written(txn), err
	})
}

// runner returns what runs messages in a turn. Again says whether one may have run before, in a process that it ended.
func (p *partition) runner(ctx context.Context, t *turn, last *admission, again func(*wire.Message) bool) method.Runner {
	return func(txn *method.Txn) (*wire.CallResponse, error) {
		config, m := &p.server.config, txn.Cause
		h := config.Handlers.Find(p.route.Table, m.GetMethod())
		if h == nil {
			return &wire.CallResponse{Error: rpc.WireError(config.Handlers.Unknown(config.Server, p.route.Table, m.GetMethod()))}, nil
		}
		last.end()
		traced := tracing.Resume(p.ctx, m.GetTrace())
		t.trace.admit(ctx, traced)
		return p.run(ctx, traced, attempt{turn: t, handler: h, txn: txn, argument: m.GetArgument(), again: again(m), admission: last})
	}
}

// overdue reports whether an earlier owner may have tried a message.
func (p *partition) overdue(m *wire.Message) bool { return m.GetSince() < p.opened.UnixMicro() }

func (p *partition) tried(m *wire.Message, done bool) {
	p.server.config.Observer.Tried(p.route.Table, done, max(0, time.Since(time.UnixMicro(m.GetSince()))), m.GetHops())
}

// fireTimers is a [step].
func (p *partition) fireTimers(job timer) (done bool, nextMicros int64, err error) {
	var last admission
	defer last.end()
	err = p.inTurn(p.ctx, job.key, toTidy, func(t *turn) (decision, error) {
		txn, run := t.begin(time.Now()), p.runner(p.ctx, t, &last, p.overdue)
		next, err := txn.Fire(p.route.Table, func(txn *method.Txn) (*wire.CallResponse, error) {
			response, err := run(txn)
			p.tried(txn.Cause, err == nil && method.Concludes(response))
			return response, err
		})
		if nextMicros = next; err != nil || txn.Rows().Writes.Len() == 0 {
			return decision{}, err
		}
		return decided(t, txn)
	})
	return nextMicros == 0, nextMicros, err
}

// RowsOf returns a view as the rows that a transaction reads.
func RowsOf(view *rows.View) method.Rows { return viewRows{view} }
