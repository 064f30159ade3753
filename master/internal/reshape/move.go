package reshape

import (
	"context"

	"github.com/rootmeta/rootmeta/master/internal/change"
	"github.com/rootmeta/rootmeta/master/internal/job"
	"github.com/rootmeta/rootmeta/master/internal/planner"
	"github.com/rootmeta/rootmeta/master/internal/servers"
	"github.com/rootmeta/rootmeta/master/internal/wording"
	"github.com/rootmeta/rootmeta/region"
)

// MoveBatchRegions bounds how many live regions pause for one move.
const MoveBatchRegions = 128

// MoveTo moves the region that holds a key for a user.
func (ps *Procedures) MoveTo(ctx context.Context, table, key, name string) error {
	route, release, err := ps.lockRegion(ctx, table, key)
	if err != nil {
		return err
	}
	defer release()
	target, err := ps.roster.Named(name)
	switch {
	case err != nil:
		return err
	case target.StartCode == route.StartCode:
		job.Of(ctx).AddRoutes(route)
		return nil
	case target.Draining:
		return region.Errorf(region.ErrInvalid, "%s is draining; `rootmeta undrain` it first", region.Escape(name))
	case target.Group != route.Group:
		return region.Errorf(region.ErrInvalid, "%s is in %s, but table %s is in %s", region.Escape(name), wording.Group(target.Group), table, wording.Group(route.Group))
	}
	if why := ps.placer.Group(route.Group, ps.roster.Sound(route.Group)).Forbids(route.Region, name); why != "" {
		return region.Errorf(region.ErrInvalid, "%s cannot move there: %s; see `rootmeta pins`", route.Name(), why)
	}
	rows := []region.Route{route}
	if err := ps.roster.Commands.Prepare(ctx, target.StartCode, rows, false); err != nil {
		return err
	}
	p := NewProcedure(ctx, change.Move, route.Table, "requested")
	p.Target, p.Change = name, ps.Reassignment(change.Move, rows, func(int) string { return name })
	return ps.Begin(ctx, p)
}

// TryMove moves those of the rows that are free and unchanged to the best of some servers, and counts them
// in the job of ctx. Unlike a user's move it goes ahead if loading fails: a damaged region must not pin a server.
func (ps *Procedures) TryMove(ctx context.Context, rows []region.Route, targets []servers.Snapshot, reason string) (moved int, err error) {
	err = WithUnchanged(ctx, ps.locks, ps.tables, rows, func(rows []region.Route) error {
		c := ps.Reassignment(change.Move, rows, func(int) string { return "" })
		moved, c.To = len(rows), ps.placer.Group(rows[0].Group, targets).Place(c.To, planner.Strategy{})
		_ = servers.Each(c.To, func(startCode uint64, indexes []int) error {
			current := make([]region.Route, len(indexes))
			for n, i := range indexes {
				current[n] = rows[i]
			}
			return ps.roster.Commands.Prepare(ctx, startCode, current, false)
		})
		return ps.Run(c, reason)
	})
	job.Of(ctx).Advance(moved)
	return moved, err
}

// Reassignment returns the change that gives regions new owners, the ith of them preferably on server(i).
// They have the same [Procedures.Predecessors].
func (ps *Procedures) Reassignment(kind change.Kind, rows []region.Route, server func(i int) string) change.Change {
	c := change.Change{Kind: kind, Phase: change.Closing, From: rows, To: make([]region.Route, len(rows)), Predecessors: ps.Predecessors(rows[0])}
	for i, row := range rows {
		c.To[i] = change.Placement(row.Region, row.Group, server(i))
	}
	return c
}

// Predecessors returns what a region was split or merged from, if it has never opened.
func (ps *Procedures) Predecessors(row region.Route) []region.Route {
	if row.Server != "" { // A failover asks this of every row, and the key takes a hash to make.
		return nil
	}
	return ps.state.PredecessorsOf(row)
}
