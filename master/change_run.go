package master

import (
	"context"
	"fmt"
	"time"

	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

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
