package regionserver

import (
	"slices"

	"github.com/rootmeta/rootmeta/region"
)

// remember notes regions that have just been succeeded here, so that a client which still has
// their routes can be told the new ones.
func (in *incarnation) remember(predecessors []region.Route) {
	const maxRemembered = 64
	for {
		old := in.retired.Load()
		retired := slices.Clone(predecessors)
		if old != nil {
			retired = append(retired, *old...)
		}
		retired = retired[:min(len(retired), maxRemembered)]
		if in.retired.CompareAndSwap(old, &retired) {
			return
		}
	}
}

// successors returns what is open here of the region that last held key, if that was split lately.
func (in *incarnation) successors(table, key string) (routes []region.Route) {
	const maxSuccessors = 8
	retired := in.retired.Load()
	if retired == nil || !in.lease.Held() {
		return nil
	}
	i := slices.IndexFunc(*retired, func(r region.Route) bool { return r.Table == table && r.Contains(key) })
	if i < 0 {
		return nil
	}
	for o := range in.regions.overlapping(table, (*retired)[i].Range) {
		if len(routes) == maxSuccessors {
			break
		}
		if !o.closing() {
			routes = append(routes, o.route())
		}
	}
	return routes
}
