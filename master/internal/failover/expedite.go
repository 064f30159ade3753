package failover

import (
	"cmp"
	"context"
	"slices"

	"github.com/rootmeta/rootmeta/master/internal/reshape"
	"github.com/rootmeta/rootmeta/region"
)

const maxAsked = 1024 // regions that wait to be expedited

// Expedite queues a region that clients are waiting for. If there are too many, they will ask again.
func (r *Reconciler) Expedite(route region.Route) {
	select {
	case r.asked <- route:
	default:
	}
}

// RunExpedited recovers the regions that clients ask for, ahead of a long pass, until ctx ends.
func (r *Reconciler) RunExpedited(ctx context.Context) {
	for {
		var rows []region.Route
		select {
		case <-ctx.Done():
			return
		case first := <-r.asked:
			rows = append(rows, first)
		}
		for range len(r.asked) {
			rows = append(rows, <-r.asked)
		}
		rows = slices.DeleteFunc(rows, func(row region.Route) bool {
			s := r.roster.Get(row.StartCode)
			return s == nil || !s.Gone() || region.IsIndex(row.Table)
		})
		slices.SortFunc(rows, func(a, b region.Route) int { return cmp.Compare(a.Epoch, b.Epoch) })
		// One at a time, since rows that lie far apart would be read again with all between them.
		for _, row := range slices.Compact(rows) {
			r.locks.Preempt(row.Table)
			_ = reshape.WithUnchanged(ctx, r.locks, r.tables, []region.Route{row}, func(rows []region.Route) error { // The pass sees to what is missed.
				return r.reassign(ctx, rows, reasonGone)
			})
		}
	}
}
