package master

import (
	"context"
	"errors"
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

// resumeProcedures rolls forward what earlier masters began. In a new cluster, the only procedures are
// those that this master has just journalled.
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
		e.put(keyOutcome+p.Id, &wire.Outcome{Time: r.clock.nowMillis(), Job: result, Error: rpc.WireError(outcome)})
	}
	return errors.Join(r.commit(e.delete(keyProcedure+p.Id)), outcome)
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
