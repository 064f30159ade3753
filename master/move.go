package master

import (
	"context"

	"github.com/rootmeta/rootmeta/region"
)

// moveBatchRegions bounds how many live regions pause for one move.
const moveBatchRegions = 128

// moveTo moves the region that holds a key for a user.
func (r *reign) moveTo(ctx context.Context, table, key, name string) error {
	route, release, err := r.lockRegion(ctx, table, key)
	if err != nil {
		return err
	}
	defer release()
	target, err := r.roster.named(name)
	switch {
	case err != nil:
		return err
	case target.startCode == route.StartCode:
		jobOf(ctx).setRoutes([]region.Route{route})
		return nil
	case target.draining:
		return region.Errorf(region.ErrInvalid, "%s is draining; `rootmeta undrain` it first", region.Escape(name))
	case target.group != route.Group:
		return region.Errorf(region.ErrInvalid, "%s is in %s, but table %s is in %s", region.Escape(name), groupName(target.group), table, groupName(route.Group))
	}
	rows := []region.Route{route}
	if err := r.prepare(ctx, target.startCode, rows, false); err != nil {
		return err
	}
	p := newProcedure(ctx, kindMove, route.Table, "requested")
	p.Target, p.change = name, r.reassignment(kindMove, rows, []region.Route{wish(route.Region, route.Group, name)})
	if err := r.save(p, &edit{}); err != nil {
		return err
	}
	return r.finishChange(ctx, p)
}

// reassignment returns the change that gives regions new owners. They have the same predecessors, or none.
func (r *reign) reassignment(k kind, from, to []region.Route) change {
	return change{kind: k, phase: closing, from: from, to: to, predecessors: r.predecessorsOf(from[0])}
}

// moveAway moves those of the rows that are free and unchanged to the best of some servers, and
// returns how many. Unlike a user's move it goes ahead if loading fails: a damaged region must not pin a server.
func (r *reign) moveAway(ctx context.Context, rows []region.Route, targets []sighting, reason string) (int, error) {
	rows, release, err := r.takeUnchanged(ctx, rows)
	if err != nil {
		return 0, err
	}
	defer release()
	if len(rows) == 0 {
		return 0, nil
	}
	wishes := make([]region.Route, len(rows))
	for i, row := range rows {
		wishes[i] = wish(row.Region, row.Group, "")
	}
	wishes = choose(wishes, targets, placement{})
	_ = eachServer(wishes, func(p parcel) error {
		current := make([]region.Route, len(p.indexes))
		for n, i := range p.indexes {
			current[n] = rows[i]
		}
		return r.prepare(ctx, p.startCode, current, false)
	})
	return len(rows), r.ownJob(func(ctx context.Context) error {
		return r.makeChange(ctx, r.reassignment(kindMove, rows, wishes), reason)
	})
}
