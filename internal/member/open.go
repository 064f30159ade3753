package member

import (
	"context"
	"slices"

	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// open opens routes, and returns the error of each. No other command touches their keys meanwhile.
func (in *incarnation) open(ctx context.Context, routes, predecessors []region.Route, order *wire.Open) []error {
	m := in.member
	errs := make([]error, len(routes))
	fresh, positions := make([]*owned, 0, len(routes)), make([]int, 0, len(routes))
	var sibling *owned
	var last *region.Route
	for _, i := range inOrder(routes) {
		r := &routes[i]
		if last != nil && last.Table == r.Table && last.Overlaps(r.Range) {
			errs[i] = region.Errorf(region.ErrInvalid, "cannot open %s together with %s, which it overlaps", r.Name(), last.Name())
			continue
		}
		if last = r; in.regions.exactly(*r) != nil {
			continue
		}
		if errs[i] = in.makeRoom(ctx, *r); errs[i] == nil {
			if sibling == nil || sibling.table() != r.Table {
				sibling = in.regions.first(r.Table)
			}
			sibling = newOwned(*r, sibling)
			fresh, positions = append(fresh, sibling), append(positions, i)
		}
	}

	results := m.fanOut(ctx, &fanOut{
		what:  "Open",
		size:  len(fresh),
		route: func(i int) region.Route { return fresh[i].route() },
		call: func(ctx context.Context, i int) error {
			if err := ctx.Err(); err != nil {
				return err
			}
			r := fresh[i].route()
			from := overlapped(predecessors, r)
			return m.handler.Open(ctx, Assignment{
				Route: r, Predecessors: from, Reopened: len(from) > 0 && !order.GetFirst(), FailedOver: order.GetFailover(),
			})
		},
		pausing: true,
		progress: func(succeeded []int) {
			slices.Sort(succeeded) // far cheaper than to sort by key
			opened := make([]*owned, len(succeeded))
			for n, i := range succeeded {
				opened[n] = fresh[i]
			}
			in.regions.add(opened...)
		},
		overdue: func(i int) { m.stuck.add(fresh[i]) },
		late: func(i int, err error) {
			if err == nil {
				m.closeStuck(ctx, fresh[i])
			} else {
				m.stuck.remove(fresh[i])
			}
		},
	})
	opened := make([]*owned, 0, len(fresh))
	for i, err := range results {
		if errs[positions[i]] = err; err == nil {
			opened = append(opened, fresh[i])
		}
	}
	if len(predecessors) > 0 {
		remember(&in.retired, predecessors)
	}
	for _, o := range opened {
		// One that was just split or moved here may be too large, though nobody uses it.
		if len(predecessors) > 0 || (in.expected.Len() > 0 && in.expected.Remove(o.route().Hash())) {
			in.meter.inherit(o)
		}
	}
	if ctx.Err() == nil {
		m.logFailures("cannot open a region", routes, errs)
	}
	return errs
}

// makeRoom sees to it that the Handler holds none of r's keys. What it holds at a lower epoch has
// been superseded, and is closed.
func (in *incarnation) makeRoom(ctx context.Context, r region.Route) error {
	var older []*owned
	for o := range in.regions.overlapping(r.Table, r.Range) {
		if o.epoch >= r.Epoch {
			return region.Errorf(region.ErrConflict, "cannot open %v: %v is open", r, o.route())
		}
		older = append(older, o)
	}
	if len(older) > 0 {
		in.release(ctx, older, Lost) // One that fails to close is stuck.
	}
	for o := range in.member.stuck.overlapping(r.Table, r.Range) {
		return region.Errorf(region.ErrUnavailable, "cannot open %s: the handler has still not finished with %v", r.Name(), o.route())
	}
	return nil
}

// inOrder returns the positions of routes, by table and start key.
func inOrder(routes []region.Route) []int {
	order := make([]int, len(routes))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return compareRoutes(&routes[a], &routes[b]) })
	return order
}

func overlapped(routes []region.Route, r region.Route) (regions []region.Region) {
	for _, other := range routes {
		if other.Table == r.Table && other.Overlaps(r.Range) {
			regions = append(regions, other.Region)
		}
	}
	return regions
}

// logFailures writes one line for a command, however many of its regions failed.
func (m *Member) logFailures(message string, routes []region.Route, errs []error) {
	first, failed := 0, 0
	for i, err := range slices.Backward(errs) {
		if err != nil {
			first, failed = i, failed+1
		}
	}
	if failed > 0 {
		m.log.Warn(message, "table", routes[first].Table, "region", routes[first].Name(), "error", errs[first], "others", failed-1)
	}
}
