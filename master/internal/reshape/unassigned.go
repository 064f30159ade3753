package reshape

import (
	"maps"
	"slices"

	"github.com/rootmeta/rootmeta/internal/route/tiling"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/master/internal/change"
	"github.com/rootmeta/rootmeta/master/internal/state"
	"github.com/rootmeta/rootmeta/master/internal/wording"
	"github.com/rootmeta/rootmeta/region"
)

// A region has no server while its group has none, or after it failed to open. Its row says so, and
// the master's state lists its table, for package failover to try again.

// noteUnassigned returns the edits that say which regions of a finished change have no server, and what they succeed.
func noteUnassigned(st *state.State, c change.Change) (edits []state.Edit) {
	for _, route := range c.To {
		predecessors := tiling.Overlapping(c.Predecessors, route.Range)
		if len(predecessors) > 0 && route.Server == "" {
			edits = append(edits, st.Predecessors.Put(state.RegionKey(route), rpc.Pack(predecessors)))
		} else if len(predecessors) > 0 {
			edits = append(edits, st.Predecessors.Delete(state.RegionKey(route)))
		}
	}
	if !slices.ContainsFunc(c.To, func(route region.Route) bool { return route.Server == "" }) {
		return edits
	}
	first := c.To[0]
	before, _ := st.Unassigned.Get(state.TableKey(first.UID))
	now := &wire.Vacancy{Table: first.Table, Uid: first.UID, Group: first.Group, Reasons: map[string]string{}}
	if len(before.GetReasons())+len(c.Reasons) <= 2*change.MaxReasons {
		maps.Copy(now.Reasons, before.GetReasons())
	}
	maps.Copy(now.Reasons, c.Reasons)
	return append(edits, st.Unassigned.Put(state.TableKey(first.UID), now))
}

// WhyUnassigned explains a row that has no server, and reports whether it is only waiting for its turn.
func (pl *Placer) WhyUnassigned(route region.Route) (why string, queued bool) {
	unassigned, listed := pl.state.Unassigned.Get(state.TableKey(route.UID))
	if len(pl.roster.Candidates(route.Group)) == 0 {
		return wording.Group(route.Group) + " has no servers", false
	}
	if why := unassigned.GetReasons()[route.Hash()]; why != "" {
		return "it failed to open on " + why, false
	}
	return "it is waiting to be placed", listed && len(unassigned.GetReasons()) == 0
}
