package objects

import (
	"context"
	"errors"
	"sync"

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
	stale  timer
}

// written returns the decision to commit a transaction, if that has written anything.
func written(txn *method.Txn) (d decision) {
	if txn.Rows().Writes.Len() > 0 {
		d.txn = txn
	}
	return d
}

// A purpose is what a turn is taken for.
type purpose int

const (
	toRead purpose = iota
	toWrite
	// toPurge is let in however many wait, since the whole region's purge depends on it.
	toPurge
)

// inTurn has decide run in an object's turn, and returns once the decision, and all that it saw, is durable.
func (p *partition) inTurn(ctx context.Context, key string, why purpose, decide func(*turn) (decision, error)) error {
	t, err := p.turns.join(key, why)
	if err != nil {
		return err
	}
	defer p.turns.leave(t)
	select {
	case t.held <- struct{}{}:
	case <-ctx.Done():
		return region.Errorf(region.ErrUnavailable, "object %.64s is busy with earlier calls", region.Escape(key))
	}
	pass := sync.OnceFunc(func() { <-t.held })
	defer pass()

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
		return p.commit(ctx, t, d, pass)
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
	q.writes.Scan(func(row string, w method.Write) bool {
		if w.Deleted {
			batch.Delete(row)
			return true
		}
		batch.Replace(row, rows.Column{Name: objectrow.Column, Value: w.Value})
		if set, ok := timerOf(row, w.Value); ok {
			d.timers = append(d.timers, set)
		}
		return true
	})
	settled := func(bool) {}
	if len(d.timers) > 0 || d.stale != (timer{}) {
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
	q.ticket, err = t.basis.Submit(d.id, t.key, d.response, &batch)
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
		settled(err == nil)
		return err
	}
	p.turns.keep(t) // Later calls have to see the writes, for as long as they are on their way.
	go func() {
		defer p.turns.leave(t)
		settled(q.ticket.Wait(context.WithoutCancel(ctx)) == nil) // A close ends the wait.
	}()
	return err
}
