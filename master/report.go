package master

import (
	"context"

	"github.com/rootmeta/rootmeta/internal/coord"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

const statsPageRegions = 256

func (a admin) Servers(context.Context, *wire.ServersRequest) (*wire.StatusResponse, error) {
	r, err := a.master.current()
	if err != nil {
		return nil, err
	}
	reply := &wire.StatusResponse{}
	for _, s := range r.roster.list(func(sighting) bool { return true }) {
		info := &wire.ServerInfo{Role: coord.RoleRegionServer, Server: s.name, State: "up", Regions: s.total(), Version: s.version, Group: s.group, Rate: s.rate}
		if s.dead() {
			info.State, info.Regions, info.Rate = "dead", 0, 0
		} else if s.draining {
			info.State = "draining"
		}
		if !s.dead() {
			info.Busiest = ratesByEpoch(s.loads)
		}
		// Only a server's latest life is shown, and the list is in that order.
		if last := len(reply.Servers) - 1; last >= 0 && reply.Servers[last].GetServer() == s.name {
			reply.Servers = reply.Servers[:last]
		}
		reply.Servers = append(reply.Servers, info)
	}
	return reply, nil
}

func ratesByEpoch(loads []*wire.Load) map[uint64]float64 {
	rates := map[uint64]float64{}
	for _, load := range loads {
		if load.GetRate() > 0 {
			rates[load.GetRoute().GetEpoch()] = load.GetRate()
		}
	}
	return rates
}

func (a admin) Procedures(context.Context, *wire.ProceduresRequest) (*wire.ProceduresResponse, error) {
	r, err := a.master.current()
	if err != nil {
		return nil, err
	}
	return &wire.ProceduresResponse{Procedures: r.jobs.procedures()}, nil
}

// reading returns the reign, and a table and key that have been checked.
func (a admin) reading(table string, key []byte) (r *reign, name, at string, err error) {
	if name, at, err = tableAndKey(table, key); err == nil {
		r, err = a.master.current()
	}
	return r, name, at, err
}

func (a admin) History(ctx context.Context, req *wire.HistoryRequest) (*wire.HistoryResponse, error) {
	r, table, key, err := a.reading(req.GetTable(), req.GetKey())
	if err != nil {
		return nil, err
	}
	events, err := r.events(ctx, table, func(route region.Route) bool { return req.Key == nil || route.Contains(key) })
	if err == nil && len(events) == 0 { // A dropped table still has a history.
		_, err = r.table(ctx, table)
	}
	return &wire.HistoryResponse{Events: events}, err
}

func (a admin) Stats(ctx context.Context, req *wire.StatsRequest) (*wire.StatsResponse, error) {
	r, table, _, err := a.reading(req.GetTable(), req.GetRange().GetStart())
	if err != nil {
		return nil, err
	}
	rows, err := r.rowsOver(ctx, table, rpc.Range(req.GetRange()), statsPageRegions)
	if err == nil && len(rows) == 0 {
		_, err = r.table(ctx, table)
	}
	if err != nil {
		return nil, err
	}
	loads, err := r.measure(ctx, rows)
	return &wire.StatsResponse{Loads: loads}, err
}

func (a admin) InspectRegion(ctx context.Context, req *wire.KeyRequest) (*wire.Inspection, error) {
	r, table, key, err := a.reading(req.GetTable(), req.GetKey())
	if err != nil {
		return nil, err
	}
	row, err := r.rowAt(ctx, table, key)
	if err != nil {
		return nil, err
	}
	reply := &wire.Inspection{Load: &wire.Load{Route: rpc.WireRoute(row)}, State: "changing"}
	switch {
	case row.Server == "":
		reply.State, reply.Reason = "unassigned", r.whyVacant(row)
	case !r.roster.isLive(row.StartCode):
		reply.Reason = "its server " + region.Escape(row.Server) + " is dead, and it is being recovered"
	default:
		loads, err := r.measure(ctx, []region.Route{row})
		if err != nil {
			return nil, err
		}
		if reply.Load = loads[0]; reply.Load.GetError() == nil {
			reply.State = "serving"
		}
		reply.Reason = reply.Load.GetError().GetMessage()
	}
	return reply, nil
}
