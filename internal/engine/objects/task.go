package objects

import (
	"errors"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/tracing"
	"github.com/rootmeta/rootmeta/internal/engine/suspects"
	"github.com/rootmeta/rootmeta/internal/method"
	"github.com/rootmeta/rootmeta/internal/method/ambient"
	"github.com/rootmeta/rootmeta/internal/method/objectrow"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
)

// runTask is a [step]. The handler is nil if this server lacks it. If a run is abandoned, running is set as in a [method.Outcome].
func (p *partition) runTask(job timer, h *method.Handler, running *<-chan struct{}) (done bool, nextMicros int64, err error) {
	var task method.Posted
	var found bool
	err = p.readDurable(job.key, func(rows method.Rows) (err error) {
		task, found, err = method.Find(rows, objectrow.Key(job.key, objectrow.Task, job.rest))
		return err
	})
	if !found || err != nil || task.Waits(time.Now()) {
		return !found, task.Due, err
	}
	p.schedule.date(job, task.GetSince())
	var admitted admission
	defer admitted.end()
	outcome, err := p.attemptTask(task, h, &admitted)
	if *running = outcome.Running; err != nil {
		return false, 0, err
	}
	p.tried(task.Message, method.Decides(outcome.Response))
	return true, 0, p.tidy(tracing.Resume(p.ctx, task.GetTrace()), job.key, func(txn *method.Txn) error { return txn.Finish(task.Row, outcome.Response) })
}

func (p *partition) attemptTask(task method.Posted, h *method.Handler, admitted *admission) (_ method.Outcome, err error) {
	s := p.server
	if h == nil {
		unknown := s.config.Handlers.Unknown(s.config.Server, task.GetTable(), method.TaskName(task.GetMethod()))
		return method.Outcome{Response: &wire.CallResponse{Error: rpc.WireError(unknown)}}, nil
	}
	a := attempt{handler: h, txn: method.NewTxn(string(task.GetKey()), time.Now(), 0, nil), argument: task.GetArgument(), again: p.overdue(task.Message)}
	a.txn.Cause = task.Message
	admitted.done, err = p.admit(p.ctx, a)
	if _, parked := errors.AsType[suspects.ParkedError](err); parked {
		return method.Outcome{Response: h.Refusal(err)}, nil
	} else if err != nil {
		return method.Outcome{}, err
	}
	return p.observe(ambient.With(tracing.Resume(p.ctx, task.GetTrace()), &s.inTask), a)
}
