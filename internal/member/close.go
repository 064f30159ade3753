package member

import (
	"context"
	"errors"
	"fmt"

	"github.com/rootmeta/rootmeta/region"
)

// close closes those of routes that are open, and returns the error of each.
func (in *incarnation) close(ctx context.Context, routes []region.Route, reason Reason) []error {
	errs := make([]error, len(routes))
	var open []*owned
	var positions []int
	for i, r := range routes {
		if o := in.regions.exactly(r); o != nil && !o.closing() {
			o.shut()
			open, positions = append(open, o), append(positions, i)
		} else if o := in.member.stuck.exactly(r); o != nil && o.closing() {
			errs[i] = fmt.Errorf("an earlier Close of %s has still not ended", r.Name())
		}
	}
	for i, err := range in.release(ctx, open, reason) {
		errs[positions[i]] = err
	}
	in.member.logFailures("cannot close a region", routes, errs)
	return errs
}

// release stops serving regions, waits for their calls and has the Handler close them. It goes on
// after ctx has ended. An error means that the region is stuck, and will be closed when it can be.
func (in *incarnation) release(ctx context.Context, regions []*owned, reason Reason) []error {
	m := in.member
	for _, o := range regions {
		o.shut()
	}
	in.regions.remove(regions...)
	errs := m.fanOut(context.WithoutCancel(ctx), &fanOut{
		what:    "Close",
		size:    len(regions),
		route:   func(i int) region.Route { return regions[i].route() },
		persist: true,
		pausing: true,
		call: func(ctx context.Context, i int) error {
			in.running.drain(regions[i], m.config.Grace)
			reason := reason
			if in.lease.Revoked() || ctx.Err() != nil { // The master has stopped waiting.
				reason = Lost
			}
			return m.callClose(ctx, regions[i], reason)
		},
		overdue: func(i int) { m.stuck.add(regions[i]) },
		late:    func(i int, _ error) { m.stuck.remove(regions[i]) },
	})
	for i, err := range errs {
		if _, overdue := errors.AsType[overdueError](err); !overdue {
			errs[i] = nil // A panic has been logged, and counts as closed.
		} else if in.running.has(regions[i]) {
			errs[i] = fmt.Errorf("a call inside Serve has not returned within %v, though its context was cancelled; Close has not been called", m.config.HandlerTimeout)
		}
	}
	return errs
}

// closeStuck undoes an Open that succeeded too late.
func (m *Member) closeStuck(ctx context.Context, o *owned) {
	done := func(int, error) { m.stuck.remove(o) }
	errs := m.fanOut(context.WithoutCancel(ctx), &fanOut{
		what:  "Close",
		size:  1,
		route: func(int) region.Route { return o.route() },
		call:  func(ctx context.Context, _ int) error { return m.callClose(ctx, o, Lost) },
		late:  done,
	})
	if _, overdue := errors.AsType[overdueError](errs[0]); !overdue {
		done(0, nil)
	}
}

func (m *Member) callClose(ctx context.Context, o *owned, reason Reason) error {
	err := m.handler.Close(ctx, Release{Route: o.route(), Reason: reason})
	if err != nil {
		m.log.Warn("the handler's Close failed; the region counts as closed", "table", o.table(), "region", o.route().Name(), "error", err)
	}
	return err
}
