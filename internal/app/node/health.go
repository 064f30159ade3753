package node

import (
	"context"
	"errors"

	health "google.golang.org/grpc/health/grpc_health_v1"
)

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
	}
	return nil
}

// healthService is /readyz for gRPC.
type healthService struct {
	health.UnimplementedHealthServer
	node *Node
}

func (h healthService) Check(context.Context, *health.HealthCheckRequest) (*health.HealthCheckResponse, error) {
	status := health.HealthCheckResponse_SERVING
	if h.node.unready() != nil {
		status = health.HealthCheckResponse_NOT_SERVING
	}
	return &health.HealthCheckResponse{Status: status}, nil
}
