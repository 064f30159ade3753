// Package gateway is what any node answers, with or without a master: where the cluster's nodes
// are, where a key is, what the catalog says, and whether a server may keep its lease.
//
// It keeps no state but a client's route cache, and reads tables as any client would.
package gateway

import (
	"context"
	"slices"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/coord"
	"github.com/rootmeta/rootmeta/internal/engine/shard"
	"github.com/rootmeta/rootmeta/internal/member/probe"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

const maxLocateKeys = 10_000

// Config is what a gateway borrows from its node.
type Config struct {
	Coordinator coord.Coordinator
	Store       store.Store
	// Client is dialled at the node's own address.
	Client *client.Client
	Pool   *rpc.Pool
	// Self returns the node's own line of the status.
	Self func() *wire.ServerInfo
}

type service struct {
	wire.UnimplementedGatewayServer
	Config
}

// New returns the Gateway service.
func New(config Config) wire.GatewayServer {
	return &service{Config: config}
}

func (s *service) Cluster(context.Context, *wire.ClusterRequest) (*wire.ClusterResponse, error) {
	view, _ := s.Coordinator.View()
	return view.Cluster(), nil
}

func (s *service) Lease(ctx context.Context, server *wire.Incarnation) (*wire.LeaseResponse, error) {
	if server.GetStartCode() == 0 {
		return nil, region.Errorf(region.ErrInvalid, "a lease needs the start code that the server got when it joined")
	}
	dead, err := shard.IsDead(ctx, s.Store, server.GetStartCode())
	if err != nil {
		return nil, region.Errorf(region.ErrUnavailable, "cannot read the store: %v", err)
	}
	return &wire.LeaseResponse{Dead: dead}, nil
}

func (s *service) Probe(ctx context.Context, request *wire.ProbeRequest) (*wire.ProbeResponse, error) {
	view, _ := s.Coordinator.View()
	if !slices.ContainsFunc(view.Members, func(m coord.Member) bool { return m.Server == request.GetServer() }) { // Or anybody could have this node call anything.
		return nil, region.Errorf(region.ErrInvalid, "%s is not a member of the cluster", region.Escape(request.GetServer()))
	}
	return probe.Witness(ctx, s.Pool, request.GetServer())
}

func (s *service) Locate(ctx context.Context, request *wire.LocateRequest) (*wire.LocateResponse, error) {
	if n := len(request.GetKeys()); n > maxLocateKeys {
		return nil, region.Errorf(region.ErrInvalid, "%d keys in one call; the limit is %d", n, maxLocateKeys)
	}
	if err := region.CheckTable(request.GetTable()); err != nil {
		return nil, err
	}
	table := s.Client.Table(request.GetTable())
	keys := make([]string, len(request.GetKeys()))
	for i, key := range request.GetKeys() {
		keys[i] = string(key)
		if epoch := request.GetRefusedEpoch(); epoch != 0 {
			table.Invalidate(region.Route{Region: region.Region{Range: region.Range{Start: keys[i]}}, Epoch: epoch})
		}
		if request.GetCurrent() {
			if r, err := table.Locate(ctx, keys[i]); err == nil {
				table.Invalidate(r)
			}
		}
	}
	routes, err := locate(ctx, table, keys)
	if err != nil {
		return nil, err
	}
	reply := &wire.LocateResponse{Routes: make([]*wire.Route, len(routes))}
	bytes := 0
	for i, r := range routes {
		if bytes += len(r.Start) + len(r.End); bytes > rpc.MaxMessageBytes/2 {
			return nil, region.Errorf(region.ErrInvalid, "the routes of these keys pass the limit of %d MiB a reply: ask for fewer", rpc.MaxMessageBytes/2>>20)
		}
		reply.Routes[i] = rpc.WireRoute(r)
	}
	return reply, nil
}

// locate spares a lone key the retry loop, which costs several times what a hit does.
func locate(ctx context.Context, table *client.Table, keys []string) ([]region.Route, error) {
	if len(keys) != 1 {
		return table.LocateMany(ctx, keys)
	}
	route, err := table.Locate(ctx, keys[0])
	return []region.Route{route}, err
}
