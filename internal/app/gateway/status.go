package gateway

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rootmeta/rootmeta/internal/coord"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
)

// The roles and states of a line of the status, beside the roles of package coord.
const (
	RoleStandby = "standby"
	StateUp     = "up"
	StateDead   = "dead"
)

const (
	statusPatience = time.Second
	maxProbes      = 256 // in flight
)

// Status takes the master's word for the servers that it knows, and asks the coordinator's other
// members themselves. With no master, that is all of them.
func (s *service) Status(ctx context.Context, request *wire.StatusRequest) (*wire.StatusResponse, error) {
	if request.GetSelf() {
		return &wire.StatusResponse{Servers: []*wire.ServerInfo{s.Self()}}, nil
	}
	view, _ := s.Coordinator.View()
	lines, masterErr := s.askMaster(ctx, view.Master)
	known := map[string]*wire.ServerInfo{}
	for _, line := range lines {
		if line.GetRole() == coord.RoleRegionServer && known[line.GetGroup()+"@"+line.GetServer()].GetState() != StateUp {
			known[line.GetGroup()+"@"+line.GetServer()] = line
		}
	}

	probed := make([]*wire.ServerInfo, len(view.Members))
	var probes errgroup.Group
	probes.SetLimit(maxProbes)
	for i, member := range view.Members {
		switch line := known[member.Group+"@"+member.Server]; {
		case line != nil && member.Role == coord.RoleRegionServer:
			line.Http, line.Version = member.HTTP, cmp.Or(line.GetVersion(), member.Version)
		case member.Server == view.Master && errors.Is(masterErr, rpc.ErrNoReply):
			probed[i] = deadLine(member, view)
		default:
			probes.Go(func() error {
				probed[i] = s.ask(ctx, member, view)
				return ctx.Err() // Running out of time says nothing about the member.
			})
		}
	}
	if err := probes.Wait(); err != nil {
		return nil, err
	}
	lines = slices.DeleteFunc(lines, func(line *wire.ServerInfo) bool { return line.GetRole() != coord.RoleRegionServer })
	lines = slices.Concat(lines, slices.DeleteFunc(probed, func(line *wire.ServerInfo) bool { return line == nil }))
	slices.SortStableFunc(lines, compareLines)
	return &wire.StatusResponse{Servers: lines}, nil
}

func (s *service) askMaster(ctx context.Context, master string) ([]*wire.ServerInfo, error) {
	if master == "" {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, statusPatience)
	defer cancel()
	reply, err := wire.NewAdminClient(s.Pool.Conn(master)).Servers(ctx, &wire.ServersRequest{})
	return reply.GetServers(), err
}

func (s *service) ask(ctx context.Context, member coord.Member, view coord.View) *wire.ServerInfo {
	ctx, cancel := context.WithTimeout(ctx, statusPatience)
	defer cancel()
	reply, err := wire.NewGatewayClient(s.Pool.Conn(member.Server)).Status(ctx, &wire.StatusRequest{Self: true})
	if err != nil || len(reply.GetServers()) != 1 {
		return deadLine(member, view)
	}
	line := reply.GetServers()[0]
	if (line.GetRole() == coord.RoleRegionServer) != (member.Role == coord.RoleRegionServer) {
		return deadLine(member, view) // Another kind of node has taken the port.
	}
	return line
}

func deadLine(member coord.Member, view coord.View) *wire.ServerInfo {
	line := &wire.ServerInfo{Role: member.Role, Server: member.Server, Group: member.Group, State: StateDead, Version: member.Version, Http: member.HTTP}
	if member.Role == coord.RoleMaster && member.Server != view.Master {
		line.Role = RoleStandby
	}
	return line
}

func compareLines(a, b *wire.ServerInfo) int {
	roles := []string{coord.RoleMaster, RoleStandby, coord.RoleRegionServer}
	return cmp.Or(
		cmp.Compare(slices.Index(roles, a.GetRole()), slices.Index(roles, b.GetRole())),
		cmp.Compare(a.GetGroup(), b.GetGroup()),
		cmp.Compare(a.GetServer(), b.GetServer()),
	)
}
