package master

import (
	"cmp"
	"context"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/internal/catalog"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

func (s service) Pin(ctx context.Context, req *wire.PinRequest) (*wire.Job, error) {
	name, fault := pinnedKeys(req)
	if (req.GetServer() == "") == (req.GetZone() == "") {
		fault = region.Errorf(region.ErrInvalid, "a pin names a server or a zone")
	}
	return s.master.change(ctx, "Pin", req, fault, func(ctx context.Context, t *term) error { return t.balancer.Pin(ctx, name, req) })
}

func (s service) Unpin(ctx context.Context, req *wire.PinRequest) (*wire.Job, error) {
	name, fault := pinnedKeys(req)
	return s.master.change(ctx, "Unpin", req, fault, func(ctx context.Context, t *term) error {
		return t.balancer.Unpin(ctx, name, rpc.Range(req.GetRange()))
	})
}

func pinnedKeys(req *wire.PinRequest) (table string, fault error) {
	table, fault = userTable(req.GetTable())
	keys := rpc.Range(req.GetRange())
	if keys.Empty() {
		return "", region.Errorf(region.ErrInvalid, "the range of a pin ends before it starts")
	}
	return table, cmp.Or(fault, region.CheckKey(table, keys.Start), region.CheckKey(table, keys.End))
}

func (s service) Pins(context.Context, *wire.PinsRequest) (*wire.PinsResponse, error) {
	return inTerm(s.master, nil, func(t *term) (*wire.PinsResponse, error) {
		reply := &wire.PinsResponse{}
		for _, pin := range t.state.Pins.All() {
			reply.Pins = append(reply.Pins, pin)
		}
		slices.SortStableFunc(reply.GetPins(), func(a, b *wire.Pin) int { return cmp.Compare(a.GetTable(), b.GetTable()) })
		return reply, nil
	})
}

func (s service) Set(ctx context.Context, req *wire.SetRequest) (*wire.Job, error) {
	name, fault := userTable(req.GetTable())
	fault = cmp.Or(fault, catalog.CheckSettings(req.GetSettings()))
	return s.master.change(ctx, "Set", req, fault, func(ctx context.Context, t *term) error { return t.catalog.Set(ctx, name, req.GetSettings()) })
}

func (s service) Plan(ctx context.Context, _ *wire.PlanRequest) (*wire.PlanResponse, error) {
	const maxSteps = 10_000
	return inTerm(s.master, nil, func(t *term) (*wire.PlanResponse, error) {
		steps, err := t.balancer.Plan(ctx)
		reply := &wire.PlanResponse{Paused: t.state.Paused.IsSet()}
		for i, bytes := 0, 0; i < min(len(steps), maxSteps) && bytes < rpc.MaxMessageBytes/2; i++ {
			step := steps[i]
			reply.Steps = append(reply.Steps, &wire.PlannedStep{
				Kind: string(step.Kind), Table: step.Table, Key: []byte(cmp.Or(step.Key, step.Keys.Start)), Regions: uint64(step.Count),
				From: step.From, To: step.To, Load: step.Load, Reason: step.Reason,
			})
			bytes += proto.Size(reply.GetSteps()[i])
		}
		return reply, err
	})
}

func (s service) Boundaries(ctx context.Context, req *wire.BoundariesRequest) (*wire.BoundariesResponse, error) {
	const pageKeys = 2048
	name, fault := userTable(req.GetTable())
	return inTerm(s.master, fault, func(t *term) (*wire.BoundariesResponse, error) {
		table, err := t.system.Table(ctx, name)
		if err != nil {
			return nil, err
		}
		page, resume, err := t.boundaries.Page(ctx, table.UID, string(req.GetResume()), pageKeys)
		reply := &wire.BoundariesResponse{Resume: []byte(resume)}
		for _, b := range page {
			reply.Keys = append(reply.Keys, []byte(b.Key))
		}
		return reply, err
	})
}
