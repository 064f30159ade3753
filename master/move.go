package master

import (
	"cmp"
	"context"
	"slices"

	"github.com/rootmeta/rootmeta/meta"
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

func groupName(group string) string {
	if group == "" {
		return "the built-in group"
	}
	return "group " + group
}

// reassignment returns the change that gives regions new owners. They have the same predecessors, or none.
func (r *reign) reassignment(k kind, from, to []region.Route) change {
	return change{kind: k, phase: closing, from: from, to: to, predecessors: r.predecessorsOf(from[0])}
}

// takeUnchanged locks those of the rows that are free, and returns the ones that still read the
// same. The rows are of one table, in order.
func (r *reign) takeUnchanged(ctx context.Context, rows []region.Route) (unchanged []region.Route, release func(), err error) {
	taken, release := r.locks.takeFree(rows)
	if len(taken) == 0 {
		return nil, release, nil
	}
	l := rowsOf(taken[0].Table, region.Range{})
	l.span = region.Range{Start: meta.Key(taken[0].Region), End: meta.Key(taken[len(taken)-1].Region) + "\x00"}
	for _, route := range taken {
		if !slices.Contains(l.startCodes, route.StartCode) {
			l.startCodes = append(l.startCodes, route.StartCode)
		}
	}
	for page, err := range r.pages(ctx, l) {
		if err != nil {
			release()
			return nil, nil, err
		}
		for _, row := range page {
			i, found := slices.BinarySearchFunc(taken, row.Start, func(t region.Route, start string) int { return cmp.Compare(t.Start, start) })
			if found && taken[i].Epoch == row.Epoch {
				unchanged = append(unchanged, row)
			}
		}
	}
	return unchanged, release, nil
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
