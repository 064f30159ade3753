package node

import (
	"context"
	"errors"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	health "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/rootmeta/rootmeta/internal/coord"
)

// unhealthy says why the process should be restarted.
func (n *Node) unhealthy() error {
	if err := n.Err(); err != nil || !n.started.Load() {
		return err
	}
	for _, s := range n.instances {
		if d, ok := s.role.service.(*regionServerService); ok {
			if err := d.rows.Unfit(); err != nil {
				return err
			}
		}
	}
	return nil
}

// unready says why the node should be sent no requests. ZooKeeper has no say in it: a node serves
// without one, and a probe that failed during its outage would take every node out at once.
func (n *Node) unready() error {
	switch {
	case !n.started.Load():
		return errors.New("starting")
	case n.leaving.Load() || n.over.Err() != nil:
		return errors.New("stopping")
	case !n.instances[0].role.service.serving():
		return errors.New("no lease")
	case n.config.ZK != "" && n.instances[0].role.member.Role != coord.RoleMaster && n.instances[0].role.self().GetTrouble() != "":
		return errors.New("cannot use the store")
	case n.config.ZK == "" && !slices.ContainsFunc(n.instances[1:], func(s *instance) bool { return s.role.self().GetTrouble() == "" }):
		return errors.New("no server can use the store")
	}
	return n.unhealthy()
}

// healthService is /readyz for gRPC.
type healthService struct {
	health.UnimplementedHealthServer
	node   *Node
	server *grpc.Server
}

func (h healthService) Check(_ context.Context, request *health.HealthCheckRequest) (*health.HealthCheckResponse, error) {
	if _, known := h.server.GetServiceInfo()[request.GetService()]; !known && request.GetService() != "" {
		return nil, status.Error(codes.NotFound, "this node has no such service")
	}
	if h.node.unready() != nil {
		return &health.HealthCheckResponse{Status: health.HealthCheckResponse_NOT_SERVING}, nil
	}
	return &health.HealthCheckResponse{Status: health.HealthCheckResponse_SERVING}, nil
}
