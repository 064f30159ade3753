package master

import (
	"cmp"
	"slices"

	"github.com/rootmeta/rootmeta/region"
)

const mostAsked = 1024 // regions that wait to be expedited

// askFor queues a region that clients are waiting for. If there are too many, they will ask again.
func (r *reign) askFor(route region.Route) {
	select {
	case r.asked <- route:
	default:
	}
}

// expedite recovers the regions that clients ask for, ahead of a long pass.
func (r *reign) expedite() {
	for {
		var rows []region.Route
		select {
		case <-r.ctx.Done():
			return
		case first := <-r.asked:
			rows = append(rows, first)
		}
		for range len(r.asked) {
			rows = append(rows, <-r.asked)
		}
		rows = slices.DeleteFunc(rows, func(row region.Route) bool {
			s := r.roster.get(row.StartCode)
			return s == nil || !s.isGone() || region.IsIndex(row.Table)
		})
		slices.SortFunc(rows, func(a, b region.Route) int { return cmp.Compare(a.Epoch, b.Epoch) })
		// One at a time, since rows that lie far apart would be read again with all between them.
		for _, row := range slices.Compact(rows) {
			r.reassign([]region.Route{row}, "its server is gone")
		}
	}
}
