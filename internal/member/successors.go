package member

import (
	"slices"
	"sync/atomic"

	"github.com/rootmeta/rootmeta/region"
)

// A memory holds some routes, newest first.
type memory = atomic.Pointer[[]region.Route]

func remember(m *memory, routes []region.Route) {
	const maxRemembered = 64
	for {
		old := m.Load()
		all := slices.Clone(routes)
		if old != nil {
			all = append(all, *old...)
		}
		all = all[:min(len(all), maxRemembered)]
		if m.CompareAndSwap(old, &all) {
			return
		}
	}
}

func latest(m *memory, table, key string) (found region.Route, ok bool) {
	if routes := m.Load(); routes != nil {
		for _, r := range *routes {
			if r.Table == table && r.Contains(key) && r.Epoch >= found.Epoch {
				found, ok = r, true
			}
		}
	}
	return found, ok
}

// successors returns what is open here of the region that last held key, if that was split lately,
// for a client which still has its route.
func (in *incarnation) successors(table, key string) (routes []region.Route) {
	const maxSuccessors = 8
	retired, ok := latest(&in.retired, table, key)
	if !ok || !in.lease.Held() {
		return nil
	}
	for o := range in.regions.overlapping(table, retired.Range) {
		if len(routes) == maxSuccessors {
			break
		}
		if !o.closing() {
			routes = append(routes, o.route())
		}
	}
	return routes
}
