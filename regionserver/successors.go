package regionserver

import (
	"slices"

	"github.com/rootmeta/rootmeta/region"
)

// remember notes regions that have just been succeeded here, so that a client which still has
// their routes can be told the new ones.
func (l *life) remember(predecessors []region.Route) {
	const mostRemembered = 64
	for {
		old := l.retired.Load()
		retired := slices.Clone(predecessors)
		if old != nil {
			retired = append(retired, *old...)
		}
		retired = retired[:min(len(retired), mostRemembered)]
		if l.retired.CompareAndSwap(old, &retired) {
			return
		}
	}
}

// successors returns what is open here of the region that last held key, if that was split lately.
func (l *life) successors(table, key string) (routes []region.Route) {
	const mostSuccessors = 8
	retired := l.retired.Load()
	if retired == nil || !l.lease.held() {
		return nil
	}
	i := slices.IndexFunc(*retired, func(r region.Route) bool { return r.Table == table && r.Contains(key) })
	if i < 0 {
		return nil
	}
	for o := range l.regions.overlapping(table, (*retired)[i].Range) {
		if len(routes) == mostSuccessors {
			break
		}
		if !o.closing() {
			routes = append(routes, o.route())
		}
	}
	return routes
}
