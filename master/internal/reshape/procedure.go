// Package reshape runs procedures: work that, once journalled, some master finishes. Those that split,
// merge and move regions are here. Other packages register their own kinds, and make their changes
// of layout through [Procedures.RunChange].
//
// A procedure holds locks on its keys throughout. It is journalled before each step that could give
// a key an owner, and only ever rolls forward.
package reshape

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/master/internal/change"
	"github.com/rootmeta/rootmeta/master/internal/job"
	"github.com/rootmeta/rootmeta/master/internal/keylock"
	"github.com/rootmeta/rootmeta/master/internal/servers"
	"github.com/rootmeta/rootmeta/master/internal/state"
	"github.com/rootmeta/rootmeta/master/internal/systable"
	"github.com/rootmeta/rootmeta/region"
)

// A Procedure makes one change, or for a whole table one change after another.
type Procedure struct {
	*wire.ProcedureRecord
	Change change.Change // done, or zero, when none is in flight
	Job    *job.Job
	// Locks is what a resumed procedure holds. A kind that lets some go early sets it when it begins, too.
	Locks []*keylock.Lock
}

// NewProcedure returns the procedure of the job that ctx belongs to. It is not journalled yet.
func NewProcedure(ctx context.Context, kind change.Kind, table, reason string) *Procedure {
	j := job.Of(ctx)
	return &Procedure{Job: j, ProcedureRecord: &wire.ProcedureRecord{
		Id: j.ID, Kind: string(kind), Table: table, Started: time.Now().UnixMilli(), Reason: reason, Requested: j.Requested,
	}}
}

// Show makes the procedure's progress visible.
func (p *Procedure) Show() {
	info := &wire.ProcedureInfo{
		Id: p.Id, Kind: p.Kind, Table: p.Table, Step: string(p.Change.Phase), Started: p.Started, Reason: p.Reason, Progress: p.Progress, Total: p.Total,
	}
	if subjects := p.Change.Subjects(); len(subjects) > 0 {
		info.Region = subjects[0].Name()
	}
	p.Job.Show(info)
}

// A Kind is what the package has to know of one kind of procedure.
type Kind struct {
	// Locks returns those that it runs under.
	Locks func(*Procedure) []*keylock.Lock
	// Finish takes it to its end, from any point at which it was journalled.
	Finish func(context.Context, *Procedure) error
	// BeforePublish, if set, runs once regions are open. Unless it finds them fit to be seen, they are placed afresh.
	BeforePublish func(context.Context, *Procedure) (fit bool, err error)
	// Reserve, if set, corrects what the procedure reserves, which starts as the rows of its change.
	Reserve func(*Procedure, *Reservations)
}

// Procedures are those in flight, and the kinds that there are.
type Procedures struct {
	state      *state.State
	jobs       *job.Runner
	locks      *keylock.Locks
	roster     *servers.Roster
	placer     *Placer
	tables     *systable.Tables
	history    *systable.History
	boundaries *systable.Boundaries
	kinds      map[change.Kind]Kind
}

// NewProcedures knows the kinds that make just one change.
func NewProcedures(st *state.State, jobs *job.Runner, locks *keylock.Locks, roster *servers.Roster, placer *Placer,
	tables *systable.Tables, history *systable.History, boundaries *systable.Boundaries) *Procedures {
	ps := &Procedures{state: st, jobs: jobs, locks: locks, roster: roster, placer: placer, tables: tables, history: history, boundaries: boundaries}
	oneChange := Kind{
		Locks:  func(p *Procedure) []*keylock.Lock { return []*keylock.Lock{keylock.OnRoutes(p.Change.Subjects())} },
		Finish: ps.finishChange,
	}
	ps.kinds = map[change.Kind]Kind{change.Split: oneChange, change.Merge: oneChange, change.Move: oneChange, change.Failover: oneChange}
	return ps
}

// Register adds a kind. That must be done before any procedure runs.
func (ps *Procedures) Register(name change.Kind, kind Kind) { ps.kinds[name] = kind }

// Resume rolls forward what is in the journal, and calls each with every procedure. All have their
// locks back before any runs.
func (ps *Procedures) Resume(each func(*Procedure)) error {
	var resumed []*Procedure
	for _, record := range ps.state.Procedures.All() {
		p, kind, ok := ps.decode(record)
		if !ok {
			return region.Errorf(region.ErrDamaged, "procedure %s of kind %s cannot be read", record.GetId(), record.GetKind())
		}
		p.Locks, p.Job = kind.Locks(p), ps.jobs.Add(p.Id, p.Requested)
		ps.locks.Inherit(p.Locks...)
		p.Show()
		each(p)
		resumed = append(resumed, p)
	}
	for _, p := range resumed {
		ps.jobs.Start(p.Job, func(ctx context.Context) error {
			defer ps.locks.Release(p.Locks...)
			return ps.kinds[change.Kind(p.Kind)].Finish(ctx, p)
		})
	}
	return nil
}

func (ps *Procedures) decode(record *wire.ProcedureRecord) (p *Procedure, kind Kind, ok bool) {
	c, err := change.Decode(record.GetChange())
	kind, ok = ps.kinds[change.Kind(record.GetKind())]
	return &Procedure{ProcedureRecord: record, Change: c}, kind, ok && err == nil
}

// Begin journals a new procedure, together with edits, and finishes it. The caller holds its locks.
// There is no way back from there, so it first refuses what a later step is sure to.
func (ps *Procedures) Begin(ctx context.Context, p *Procedure, edits ...state.Edit) error {
	p.ProcedureRecord.Change = p.Change.Encode()
	if err := cmp.Or(p.Change.Check(), state.Check(append(edits, ps.state.Procedures.Put(p.Id, p.ProcedureRecord))...)); err != nil {
		return err
	}
	if err := ps.commit(p, edits); err != nil {
		return err
	}
	return ps.kinds[change.Kind(p.Kind)].Finish(ctx, p)
}

// Save journals the procedure as it stands, together with edits.
func (ps *Procedures) Save(p *Procedure, edits ...state.Edit) error {
	p.ProcedureRecord.Change = p.Change.Encode()
	return ps.commit(p, edits)
}

// commit journals a procedure whose change has been encoded.
func (ps *Procedures) commit(p *Procedure, edits []state.Edit) error {
	if err := p.Job.Bind(); err != nil {
		return err
	}
	return ps.state.Commit(append(edits, ps.state.Procedures.Put(p.Id, p.ProcedureRecord))...)
}

// End journals, together with edits, that the procedure is over, and returns its outcome.
func (ps *Procedures) End(p *Procedure, outcome error, edits ...state.Edit) error {
	p.Job.Update(func(status *wire.Job) { status.Changed = true })
	if p.Requested {
		result := p.Job.Status()
		result.Done = true
		edits = append(edits, ps.state.Outcomes.Put(p.Id, &wire.Outcome{Time: ps.state.Clock.NowMillis(), Job: result, Error: rpc.WireError(outcome)}))
	}
	return errors.Join(ps.state.Commit(append(edits, ps.state.Procedures.Delete(p.Id))...), outcome)
}
