package master

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// A procedure is work that, once journalled, some master finishes. It holds locks on its keys
// throughout, and makes one change, or for a whole table one change after another.
type procedure struct {
	*wire.ProcedureRecord
	change change // done, or zero, when none is in flight
	job    *job
}

// newProcedure returns the procedure of the job that ctx belongs to. It is not journalled yet.
func newProcedure(ctx context.Context, k kind, table, reason string) *procedure {
	j := jobOf(ctx)
	return &procedure{job: j, ProcedureRecord: &wire.ProcedureRecord{
		Id: j.id, Kind: string(k), Table: table, Started: time.Now().UnixMilli(), Reason: reason, Requested: j.requested,
	}}
}

// body returns what finishes a procedure of this kind from any point at which it was journalled,
// and the locks that it runs under.
func (r *reign) body(p *procedure) (func(context.Context, *procedure) error, []*lock) {
	switch k := kind(p.Kind); k {
	case kindCreate:
		return r.finishCreate, nameLocks(p.Table)
	case kindDrop:
		return r.finishDrop, nameLocks(p.Table)
	case kindCatalog:
		return r.finishCatalogEdit, catalogLocks(p)
	case kindRestore:
		return r.finishRestore, restoreLocks(p.Table, p.Uid)
	case kindReveal:
		return r.freeingKeys(r.finishReveal, p.Table)
	case kindMigrate:
		return r.freeingKeys(r.finishMigration, p.Table, stagingLock(p.Seal))
	case kindRepair:
		return r.finishRepair, r.repairLocks(r.repairOf(p))
	case kindSplit, kindMerge, kindMove, kindFailover:
		return r.finishChange, []*lock{routesLock(p.change.subjects())}
	}
	return nil, nil
}

// resumeProcedures rolls forward what earlier masters began, and from then on clears away what callers abandon.
// In a new cluster, the only procedures are those that this master has just journalled.
func (r *reign) resumeProcedures(isNew bool) error {
	var starts []func()
	for _, record := range records[wire.ProcedureRecord](r.state, keyProcedure, "") {
		c, err := decodeChange(record.GetChange())
		p := &procedure{ProcedureRecord: record, change: c}
		finish, locks := r.body(p)
		if err != nil || finish == nil {
			return region.Errorf(region.ErrDamaged, "procedure %s of kind %s cannot be read", record.GetId(), record.GetKind())
		}
		release := r.locks.restore(locks)
		p.job = r.jobs.add(p.Id, p.Requested)
		p.job.show(p)
		if !isNew {
			r.log.Info("resuming a procedure", "kind", p.Kind, "table", p.Table, "id", p.Id)
		}
		starts = append(starts, func() {
			r.launch(p.job, func(ctx context.Context) error {
				defer release()
				return finish(ctx, p)
			})
		})
	}
	for _, start := range starts {
		start()
	}
	r.spawn(r.reapRestores)
	r.spawn(r.sweepStaging)
	r.spawn(r.unsealLeftovers)
	return nil
}

// save journals the procedure as it stands, together with e.
func (r *reign) save(p *procedure, e *edit) error {
	if err := p.job.bind(); err != nil {
		return err
	}
	p.Change = nil
	if p.change.next() != nil {
		p.Change = encodeChange(p.change)
	}
	return r.commit(e.put(keyProcedure+p.Id, p.ProcedureRecord))
}

// end journals, together with e, that the procedure is over, and returns its outcome.
func (r *reign) end(p *procedure, e *edit, outcome error) error {
	p.job.update(func(status *wire.Job) { status.Changed = true })
	if p.Requested {
		result := p.job.report()
		result.Done = true
		e.put(keyOutcome+p.Id, &wire.Outcome{Time: time.Now().UnixMilli(), Job: result, Error: rpc.WireError(outcome)})
	}
	return errors.Join(r.commit(e.delete(keyProcedure+p.Id)), outcome)
}

// makeChange is the whole of a procedure that makes one change. The caller holds its lock.
func (r *reign) makeChange(ctx context.Context, c change, reason string) error {
	p := newProcedure(ctx, c.kind, c.subjects()[0].Table, reason)
	p.change = c
	if err := r.save(p, &edit{}); err != nil {
		return err
	}
	return r.finishChange(ctx, p)
}

func (r *reign) finishChange(ctx context.Context, p *procedure) error {
	e, err := r.runChange(ctx, p)
	if err != nil {
		return err
	}
	c := p.change
	if p.Requested {
		p.job.setRoutes(c.to)
	}
	var outcome error
	switch {
	case len(c.failed) > 0 && len(c.reasons) > 0:
		first := c.failed[0]
		outcome = fmt.Errorf("%s did not open on %s, and will be tried elsewhere: %s", first.Name(), region.Escape(first.Server), c.reasons[first.Hash()])
	case len(c.failed) > 0 && c.kind == kindMove:
		outcome = fmt.Errorf("%s died before %s opened there; the region will be placed elsewhere", region.Escape(c.failed[0].Server), c.failed[0].Name())
	case p.Target != "" && c.to[0].Server != p.Target:
		outcome = fmt.Errorf("%s was no longer fit to take %s; the region was placed elsewhere", region.Escape(p.Target), c.to[0].Name())
	}
	return r.end(p, e, outcome)
}

// runChange takes the procedure's change to its end, and returns what to journal with that end.
func (r *reign) runChange(ctx context.Context, p *procedure) (*edit, error) {
	for todo := p.change.next(); todo != nil; todo = p.change.next() {
		p.job.show(p)
		happened, err := r.do(ctx, p, todo)
		if err != nil {
			return nil, err
		}
		if p.change = p.change.after(happened); p.change.phase.journalled() {
			if err := r.save(p, &edit{}); err != nil {
				return nil, err
			}
		}
	}
	r.remember(p)
	return r.aftermath(p), nil
}

// do carries out an action. It fails only when the reign ends.
func (r *reign) do(ctx context.Context, p *procedure, todo action) (event, error) {
	switch a := todo.(type) {
	case closeRegions:
		return closed{}, r.closeRegions(ctx, a)
	case placeRegions:
		routes, err := r.place(ctx, a.wishes, p.change.placement())
		return placed{routes}, err
	case openRegions:
		failures, err := r.openRegions(ctx, a, p.change.kind)
		return opened{failures, r.counters.epochs(len(failures))}, err
	case editRows:
		if kind(p.Kind) == kindRestore {
			return r.publishSealed(ctx, p, a)
		}
		return edited{}, r.editRows(ctx, a.edits, historianOf(p))
	}
	panic(fmt.Sprintf("unknown action %T", todo))
}

// aftermath returns what the master has to remember of a change that is done.
func (r *reign) aftermath(p *procedure) *edit {
	e, c := &edit{}, p.change
	r.noteVacancies(e, c)
	if !c.kind.reshapes() {
		return e
	}
	for _, old := range c.from {
		if old.Group == "" {
			e.put(tableKey(keyRetired, old.UID, old.Hash()), rpc.WireRoute(old))
		}
	}
	if c.kind == kindMerge {
		return e.delete(softKey(c.from[1]))
	}
	if right := c.to[1]; !p.Requested {
		e.put(softKey(right), &wire.SoftBoundary{Table: right.Table, Key: []byte(right.Start), Time: time.Now().UnixMilli()})
	}
	return e
}

func encodeChange(c change) *wire.ChangeRecord {
	return &wire.ChangeRecord{
		Kind: string(c.kind), Phase: string(c.phase), Reasons: c.reasons,
		From: rpc.Pack(c.from), To: rpc.Pack(c.to), Predecessors: rpc.Pack(c.predecessors), Failed: rpc.Pack(c.failed),
	}
}

func decodeChange(m *wire.ChangeRecord) (change, error) {
	c := change{kind: kind(m.GetKind()), phase: phase(m.GetPhase()), reasons: m.GetReasons()}
	var errs [4]error
	c.from, errs[0] = rpc.Unpack(m.GetFrom())
	c.to, errs[1] = rpc.Unpack(m.GetTo())
	c.predecessors, errs[2] = rpc.Unpack(m.GetPredecessors())
	c.failed, errs[3] = rpc.Unpack(m.GetFailed())
	return c, errors.Join(errs[:]...)
}
