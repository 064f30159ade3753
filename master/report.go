package master

import (
	"context"

	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

func (s service) Servers(context.Context, *wire.ServersRequest) (*wire.StatusResponse, error) {
	return inTerm(s.master, nil, func(t *term) (*wire.StatusResponse, error) {
		return &wire.StatusResponse{Servers: t.roster.Describe()}, nil
	})
}

func (s service) Procedures(context.Context, *wire.ProceduresRequest) (*wire.ProceduresResponse, error) {
	return inTerm(s.master, nil, func(t *term) (*wire.ProceduresResponse, error) {
		return &wire.ProceduresResponse{Procedures: t.jobs.Procedures()}, nil
	})
}

func (s service) History(ctx context.Context, req *wire.HistoryRequest) (*wire.HistoryResponse, error) {
	table, key, fault := tableAndKey(req.GetTable(), req.GetKey())
	return inTerm(s.master, fault, func(t *term) (*wire.HistoryResponse, error) {
		return t.history.Events(ctx, table, req.GetCursor(), func(route region.Route) bool { return req.Key == nil || route.Contains(key) })
	})
}

func (s service) Stats(ctx context.Context, req *wire.StatsRequest) (*wire.StatsResponse, error) {
	table, _, fault := tableAndKey(req.GetTable(), req.GetRange().GetStart())
	return inTerm(s.master, fault, func(t *term) (*wire.StatsResponse, error) {
		loads, err := t.checker.Stats(ctx, table, rpc.Range(req.GetRange()))
		return &wire.StatsResponse{Loads: loads}, err
	})
}

func (s service) InspectRegion(ctx context.Context, req *wire.KeyRequest) (*wire.Inspection, error) {
	table, key, fault := tableAndKey(req.GetTable(), req.GetKey())
	return inTerm(s.master, fault, func(t *term) (*wire.Inspection, error) {
		reply, err := t.checker.Inspect(ctx, table, key)
		if reply.GetState() == "serving" {
			reply.Placement = t.balancer.Explain(ctx, rpc.Route(reply.GetLoad().GetRoute()))
		}
		return reply, err
	})
}
