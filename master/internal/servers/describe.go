package servers

import (
	"fmt"
	"time"

	"github.com/rootmeta/rootmeta/internal/coord"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// Describe returns each server's latest incarnation, as `status` shows it.
func (ro *Roster) Describe() (infos []*wire.ServerInfo) {
	all := ro.List(func(Snapshot) bool { return true })
	for i, s := range all {
		if i+1 < len(all) && all[i+1].Name == s.Name {
			continue
		}
		info := &wire.ServerInfo{Role: coord.RoleRegionServer, Server: s.Name, State: "dead", Version: s.version, Build: s.build, Group: s.Group}
		if infos = append(infos, info); s.Dead() {
			continue
		}
		info.State, info.Regions, info.Rate, info.Busiest = "up", uint64(s.Load.Total), s.Load.Rate, map[uint64]float64{}
		info.Zone, info.Weight, info.Load = s.Zone, s.Weight, s.Load.Work
		if info.Trouble = ro.trouble(s); s.Draining {
			info.State = "draining"
		}
		for _, load := range s.Load.Loads {
			if load.GetRate() > 0 {
				info.Busiest[load.GetRoute().GetEpoch()] = load.GetRate()
			}
			if region.IsSystem(load.GetRoute().GetTable()) {
				info.SystemLoad += Region(load).Load
			}
		}
	}
	return infos
}

func (ro *Roster) trouble(s Snapshot) string {
	switch {
	case time.Since(s.heard) > silentAfter:
		return fmt.Sprintf("has not called the master for %v", time.Since(s.heard).Round(time.Second))
	case s.storeFault != "":
		return s.storeFault
	case s.unfit != "":
		return s.unfit
	case s.lapsed > 0:
		return "cannot renew its lease"
	case s.RowStore && ro.unreachable.Contains(s.Name):
		return "cannot be called at its address"
	}
	return ""
}

// Shares returns a server's part of each table's cap, by its part of the table's regions.
func (ro *Roster) Shares(of *Server, caps map[string]float64) map[string]float64 {
	if len(caps) == 0 {
		return nil
	}
	shares := map[string]float64{}
	ro.mu.Lock()
	defer ro.mu.Unlock()
	for table, limit := range caps {
		own, all := max(1, float64(of.status.Load.Regions[table])), 0.0 // One may be on its way there.
		for _, s := range ro.servers {
			if !s.Dead() {
				all += float64(s.status.Load.Regions[table])
			}
		}
		shares[table] = limit * own / max(own, all)
	}
	return shares
}
