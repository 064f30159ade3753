package reshape

import (
	"context"
	"fmt"

	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/master/internal/change"
	"github.com/rootmeta/rootmeta/master/internal/planner"
	"github.com/rootmeta/rootmeta/master/internal/state"
	"github.com/rootmeta/rootmeta/master/internal/systable"
	"github.com/rootmeta/rootmeta/region"
)

// Run makes a change in a job of its own. The caller holds its lock.
func (ps *Procedures) Run(c change.Change, reason string) error {
	return ps.jobs.Run(func(ctx context.Context) error { return ps.makeChange(ctx, c, reason) })
}

// makeChange is the whole of a procedure that makes one change. The caller holds its lock.
func (ps *Procedures) makeChange(ctx context.Context, c change.Change, reason string) error {
	p := NewProcedure(ctx, c.Kind, c.Subjects()[0].Table, reason)
	p.Change = c
	return ps.Begin(ctx, p)
}

func (ps *Procedures) finishChange(ctx context.Context, p *Procedure) error {
	edits, err := ps.RunChange(ctx, p)
	if err != nil {
		return err
	}
	c := p.Change
	if p.Requested {
		p.Job.AddRoutes(c.To...)
	}
	var outcome error
	switch {
	case len(c.Failed) > 0 && len(c.Reasons) > 0:
		first := c.Failed[0]
		outcome = fmt.Errorf("%s did not open on %s, and will be tried elsewhere: %s", first.Name(), region.Escape(first.Server), c.Reasons[first.Hash()])
	case len(c.Failed) > 0 && c.Kind == change.Move:
		outcome = fmt.Errorf("%s died before %s opened there; the region will be placed elsewhere", region.Escape(c.Failed[0].Server), c.Failed[0].Name())
	case p.Target != "" && c.To[0].Server != p.Target:
		outcome = fmt.Errorf("%s was no longer fit to take %s; the region was placed elsewhere", region.Escape(p.Target), c.To[0].Name())
	}
	return ps.End(p, outcome, edits...)
}

// RunChange takes the procedure's change to its end, and returns what to journal with that end.
// It fails only when the term ends.
func (ps *Procedures) RunChange(ctx context.Context, p *Procedure) (completion []state.Edit, err error) {
	for todo := p.Change.Next(); todo != nil; todo = p.Change.Next() {
		p.Show()
		after, err := ps.do(ctx, p, todo)
		if err != nil {
			return nil, err
		}
		if p.Change = after; p.Change.Phase.Journalled() {
			if err := ps.Save(p); err != nil {
				return nil, err
			}
		}
	}
	ps.history.Record(p.Change, p.Reason)
	if c := p.Change; c.Kind == change.Move || c.Kind.Retires() {
		ps.roster.Commands.TellSuccessors(ctx, c.From, c.To)
	}
	return append(noteUnassigned(ps.state, p.Change), ps.noteRetired(p)...), nil
}

func (ps *Procedures) do(ctx context.Context, p *Procedure, todo change.Action) (change.Change, error) {
	c := p.Change
	switch a := todo.(type) {
	case change.Close:
		return c.Closed(), ps.roster.Commands.Close(ctx, a.Routes, a.Reason)
	case change.Place:
		how := planner.Strategy{New: c.Kind == change.Create, Retry: len(c.From) > 0 && c.From[0].Server == ""}
		routes, err := ps.placer.place(ctx, a.Placements, how)
		return c.Placed(routes), err
	case change.Open:
		defer ps.publishMeanwhile(ctx, p)()
		failures, err := ps.roster.Commands.Open(ctx, a.Routes, a.Predecessors, c.Kind)
		return c.Opened(failures, ps.state.Counters.Epochs(len(failures))), err
	case change.Publish:
		if before := ps.kinds[change.Kind(p.Kind)].BeforePublish; before != nil {
			if fit, err := before(ctx, p); !fit {
				return c.Withheld(), err
			}
		}
		return c.Published(), ps.tables.Publish(ctx, c, a.Edits)
	}
	panic(fmt.Sprintf("unknown action %T", todo))
}

// noteRetired returns what the sweep and the autopilot have to know of a split or a merge.
func (ps *Procedures) noteRetired(p *Procedure) (edits []state.Edit) {
	c, st := p.Change, ps.state
	for _, old := range c.From {
		if c.Kind.Retires() && ps.roster.KeepsRows(old.Group) {
			edits = append(edits, st.Retired.Put(state.RegionKey(old), rpc.WireRoute(old)))
		}
	}
	switch {
	case p.Kind == string(change.Merge):
		edits = append(edits, st.AutoBoundaries.Delete(state.BoundaryKey(c.From[1])))
	case p.Kind == string(change.Split) && !p.Requested:
		edits = append(edits, ps.boundaries.Note(systable.StartOf(c.To[1])))
	}
	return edits
}
