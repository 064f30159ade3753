package objects

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/tracing"
	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/engine/rows"
	"github.com/rootmeta/rootmeta/internal/method"
	"github.com/rootmeta/rootmeta/internal/method/objectrow"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/region"
)

// A decision is what a turn has come to. With no txn, nothing is journalled.
type decision struct {
	txn *method.Txn
	// id is the request's, if the region is to remember the response under it.
	id, response string
	// timers are what the writes add to the region's schedule, and stale what they take off it.
	timers []timer
	stale  []timer
}

// written returns the decision to commit a transaction, if that has written anything.
func written(txn *method.Txn) (d decision) {
	if txn.Rows().Writes.Len() > 0 {
		d.txn = txn
	}
	return d
}

// callOff takes the timers and the tasks that a decision removes off the schedule, or they would keep the region from
// resting until their time. An object's first timer stands for the later ones, so the one that is first now takes its place.
func (d *decision) callOff(t *turn) (err error) {
	replace := false
	d.txn.Rows().Writes.Scan(func(row string, w method.Write) bool {
		_, part, value := objectrow.Split(row) // A timer's time is in its key too.
		if !w.Deleted || part != objectrow.Timer && part != objectrow.Task {
			return true
		}
		if replace = replace || part == objectrow.Timer; part == objectrow.Task || objectrow.IsPausedTimer(row) {
			value, _, err = t.overlay.Get(row)
		}
		stale, _ := timerOf(row, value)
		d.stale = append(d.stale, stale)
		return err == nil
	})
	if !replace || err != nil {
		return err
	}
	next, err := d.txn.NextTimer()
	if next != 0 {
		d.timers = append(d.timers, timer{micros: next, key: t.key, part: objectrow.Timer})
	}
	return err
}

// A purpose is what a turn is taken for.
type purpose int

const (
	toRead purpose = iota
	toWrite
	// toTidy is the server's own work. It has bounds of its own, and neither waits for room among the callers nor takes any.
	toTidy
)

// inTurn has decide run in an object's turn, and returns once the decision, and all that it saw, is durable.
func (p *partition) inTurn(ctx context.Context, key string, why purpose, decide func(*turn) (decision, error)) error {
	t, err := p.turns.join(key, why)
	if err != nil {
		return err
	}
	defer p.turns.leave(t, why)
	var asked time.Time
	if tracing.On() {
		asked = time.Now()
	}
	_, waiting := tracing.Start(ctx, tracing.Step{Name: turnStep})
	select {
	case t.held <- struct{}{}:
		waiting.End(tracing.OK)
	case <-ctx.Done():
		waiting.End(rpc.Outcome(region.ErrUnavailable))
		return region.Errorf(region.ErrUnavailable, "object %.64s is busy with earlier calls", region.Escape(key))
	}
	pass := sync.OnceFunc(func() { <-t.held })
	defer pass()
	if t.trace = (sharedTrace{asked: asked}); !asked.IsZero() {
		t.trace.granted = time.Now()
	}

	t.settle(ctx)
	basis, err := p.server.Basis(ctx, p.route, why != toRead)
	if err != nil {
		return err
	}
	defer basis.Release()
	if t.rebase(basis); why != toRead {
		p.schedule.look() // A deposed owner may have set an alarm since the region opened, but not since it was claimed.
	}
	d, err := decide(t)
	switch {
	case err != nil:
		return basis.Failed(p.ctx, err)
	case d.txn != nil:
		spans := t.trace.startCommit(ctx)
		err := p.commit(ctx, t, d, pass)
		spans.end(rpc.Outcome(err))
		return err
	}
	seen := t.last()
	if pass(); seen != nil {
		if err := seen.Wait(ctx); err != nil {
			return region.Errorf(region.ErrUnavailable, "the call saw a write that is in doubt: %v", err)
		}
	}
	return p.server.Observe(ctx, rpc.Target(p.route, key), func(region.Route) error { return nil })
}

// commit submits a decision, passes the turn on, and waits.
func (p *partition) commit(ctx context.Context, t *turn, d decision, pass func()) (err error) {
	q := queued{id: d.id, response: d.response, version: d.txn.Version(), writes: &d.txn.Rows().Writes}
	var batch rows.Batch
	var puts uint64
	failures := false // The region's failed messages have to be counted again.
	q.writes.Scan(func(row string, w method.Write) bool {
		_, part, _ := objectrow.Split(row)
		if failures = failures || part == objectrow.Failed; w.Deleted {
			batch.Delete(row)
			return true
		}
		batch.Replace(row, rows.Column{Name: objectrow.Column, Value: w.Value})
		puts++
		// Of the rows that are worked off together, the first leads to the others.
		if set, ok := timerOf(row, w.Value); ok && (len(d.timers) == 0 || !set.posted() || d.timers[len(d.timers)-1].job() != set.job()) {
			d.timers = append(d.timers, set)
		}
		return true
	})
	if err := d.callOff(t); err != nil {
		return t.basis.Failed(p.ctx, err)
	}
	settled := func(bool) {}
	if len(d.timers) > 0 || len(d.stale) > 0 || failures {
		if settled, err = p.schedule.begin(p.ctx, d.timers...); err != nil {
			settled(false)
			return err
		}
	}
	// A slow method has done its work though its caller has left, and the retry will want the receipt.
	call, err := p.server.Enter(ctx, rpc.Target(p.route, t.key))
	if err != nil {
		settled(false)
		return err
	}
	if d.txn.Drawn() > puts { // Each put takes a version, but a timer that was set and cancelled has used one too.
		err = t.basis.Raise(q.version)
	}
	if err == nil {
		q.ticket, err = t.basis.Submit(d.id, t.key, d.response, &batch)
		p.wakeWatchers(t.key)
	}
	if err == nil {
		t.queued = append(t.queued, q)
		t.cover(q)
		p.schedule.remove(d.stale)
		pass()
		if err = q.ticket.Wait(ctx); err != nil && !errors.Is(err, region.ErrUnknownOutcome) {
			err = region.Errorf(region.ErrUnavailable, "region %s: %v", p.route.Name(), err)
		}
	}
	err = call.Leave(ctx, err)
	if q.ticket == nil || wait.Closed(q.ticket.Done()) {
		settled(err == nil && !failures)
		return err
	}
	p.turns.keep(t) // Later calls have to see the writes, for as long as they are on their way.
	go func() {
		defer p.turns.leave(t, toTidy)
		settled(q.ticket.Wait(context.WithoutCancel(ctx)) == nil && !failures) // A close ends the wait.
	}()
	return err
}
