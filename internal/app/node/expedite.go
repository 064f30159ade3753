package node

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/coord"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

const (
	maxExpedited    = 128 // routes waiting to be sent
	expediteEvery   = 50 * time.Millisecond
	expediteTimeout = time.Second
)

// An expediter tells the master which regions clients are waiting for. That is only a hint, and
// clients that still wait ask again, so it drops whatever it cannot queue or send.
type expediter struct {
	coordinator coord.Coordinator
	pool        *rpc.Pool
	log         *slog.Logger
	queue       chan region.Route
}

func newExpediter(coordinator coord.Coordinator, pool *rpc.Pool, log *slog.Logger) *expediter {
	return &expediter{coordinator, pool, log, make(chan region.Route, maxExpedited)}
}

// add never blocks.
func (e *expediter) add(r region.Route) {
	select {
	case e.queue <- r:
	default:
	}
}

func (e *expediter) run(ctx context.Context) {
	for {
		select {
		case first := <-e.queue:
			e.send(ctx, e.gather(first))
		case <-ctx.Done():
			return
		}
		if wait.Sleep(ctx, expediteEvery) != nil {
			return
		}
	}
}

func (e *expediter) gather(first region.Route) []region.Route {
	routes := []region.Route{first}
	for range len(e.queue) {
		if r := <-e.queue; !slices.Contains(routes, r) {
			routes = append(routes, r)
		}
	}
	return routes
}

func (e *expediter) send(ctx context.Context, routes []region.Route) {
	view, _ := e.coordinator.View()
	if view.Master == "" {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, expediteTimeout)
	defer cancel()
	if _, err := wire.NewMembershipClient(e.pool.Conn(view.Master)).Expedite(ctx, rpc.Pack(routes)); err != nil {
		e.log.Debug("cannot tell the master which regions clients wait for", "error", err)
	}
}
