package objects

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/tracing"
	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/engine/suspects"
	"github.com/rootmeta/rootmeta/internal/method"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// An attempt is one run of a method in an object's turn.
type attempt struct {
	turn     *turn
	handler  *method.Handler
	txn      *method.Txn
	argument []byte
	// again says that it may have run before, in a process that it ended.
	again     bool
	admission *admission
}

// An admission is what the docket has let run. It lasts through the commit, since a goroutine that the method
// has started may end the process before that, and ends before the answer.
type admission struct{ done func() }

func (a *admission) end() {
	if a.done != nil {
		a.done()
		a.done = nil
	}
}

// run is [method.Handler.Run] in an object's turn, within the server's bounds. The caller's context
// bounds the wait for that, and the other the run itself.
func (p *partition) run(caller, ctx context.Context, a attempt) (*wire.CallResponse, error) {
	s, t, h := p.server, a.turn, a.handler
	if t.abandoned.Load() >= maxAbandonedOfAnObject || p.share.stuck.Load() >= maxStuck {
		p.share.refuse(t.key)
		return nil, region.Errorf(region.ErrUnavailable, "too many methods have run past their time and not returned; the limit is %d for an object and %d for a table",
			maxAbandonedOfAnObject, maxStuck)
	}
	var err error
	a.admission.done, err = p.admit(caller, a)
	if _, parked := errors.AsType[suspects.ParkedError](err); parked {
		s.config.Observer.Ran(p.route.Table, h.Name(), "parked", 0)
		return h.Refusal(err), nil
	} else if err != nil {
		return nil, err
	}
	a.txn.Steady, a.txn.Workers = s.steady, &s.Workers
	outcome, err := p.observe(ctx, a)
	if outcome.Running != nil {
		p.abandon(t, h.Name() == method.OnAlarm, outcome.Running)
	} else {
		p.share.returned()
	}
	s.Charge(p.route, outcome.CPU.Seconds()*1000-1) // A method counts as a request for each millisecond that it computes.
	return outcome.Response, err
}

// observe is [method.Handler.Run] in the server's log, its metrics and its traces.
func (p *partition) observe(ctx context.Context, a attempt) (method.Outcome, error) {
	ctx, span := tracing.Start(ctx, tracing.Step{Name: "method ", Of: a.handler.Name(), Root: true})
	if span.Recording() {
		span.Set("rootmeta.table", p.route.Table)
		span.Set("rootmeta.call_id", a.txn.CallID())
	}
	outcome, err := a.handler.Run(ctx, a.txn, a.argument)
	if outcome.Panic != nil {
		p.warn("a method panicked", a.txn.Key(), "method", a.handler.Name(), "id", outcome.Panic.ID, "panic", outcome.Panic.Text, "stack", outcome.Panic.Stack)
	}
	kind := cmp.Or(outcome.Response.GetError().GetKind(), rpc.Outcome(err))
	if outcome.Response.GetOwn() {
		kind = "own"
	}
	if span.End(kind); err == nil {
		p.server.config.Observer.Ran(p.route.Table, a.handler.Name(), kind, outcome.Took)
	}
	return outcome, err
}

func (p *partition) admit(ctx context.Context, a attempt) (done func(), err error) {
	if !wait.Closed(p.reviewed) {
		select {
		case <-p.reviewed:
		case <-ctx.Done():
			return nil, region.Errorf(region.ErrUnavailable, "region %s is being opened", p.route.Name())
		}
	}
	return p.server.docket.Admit(ctx, suspects.Attempt{
		Table: p.route.Table, Key: a.txn.Key(), Method: a.handler.Name(),
		StartCode: p.route.StartCode, Again: a.again, Alarm: !a.txn.Outside,
	})
}

// An Observer is told what a server's methods do.
type Observer interface {
	// Ran is told of each run. The outcome is "ok", "own", "parked" or a kind of error.
	Ran(table, method, outcome string, took time.Duration)
	// Rang is told how late each run of an alarm begins.
	Rang(table string, late time.Duration)
	// Tried is told, at the sender, of each attempt at a message, a timer or a task: whether that is now done with, how
	// long it has been pending, and how many messages in a row have led to it. One that is pending is tried at least
	// every [method.LongestPause], if there is room.
	Tried(table string, done bool, pending time.Duration, hops uint32)
	// Pending is told, a few times a minute, how long a region's oldest attempt that has not ended has been due.
	Pending(table string, pending time.Duration)
	// Failed is told of each change in the number of failed messages that the server's regions keep.
	Failed(table string, change int)
}

type unobserved struct{}

func (unobserved) Ran(string, string, string, time.Duration) {}
func (unobserved) Rang(string, time.Duration)                {}

func (unobserved) Tried(string, bool, time.Duration, uint32) {}
func (unobserved) Pending(string, time.Duration)             {}
func (unobserved) Failed(string, int)                        {}
