package master

import (
	"slices"

	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// settled reports whether every lookup that can be answered gets a route to a live built-in server.
func (r *reign) settled() bool {
	for _, p := range records[wire.ProcedureRecord](r.state, keyProcedure, "") {
		if kind(p.GetKind()) == kindCreate && region.IsSystem(p.GetTable()) {
			return false
		}
	}
	unsettled := r.roster.list(func(s sighting) bool {
		if s.group != "" {
			return false
		}
		for level := range levels {
			if s.dead() && !s.cleared[level] && !s.blocked[level] {
				return true
			}
		}
		return !s.dead() && !s.polled
	})
	for _, v := range records[wire.Vacancy](r.state, keyVacancy, "") {
		if v.GetGroup() == "" && len(v.GetReasons()) == 0 && !r.indexBlocked() {
			return false
		}
	}
	return len(unsettled) == 0 && r.rootPublished()
}

func (r *reign) indexBlocked() bool {
	return len(r.roster.list(func(s sighting) bool { return slices.Contains(s.blocked[:], true) })) > 0
}
