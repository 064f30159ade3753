package node

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/engine/follower"
	"github.com/rootmeta/rootmeta/internal/engine/rowstore"
	"github.com/rootmeta/rootmeta/internal/route/followers"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

const (
	reviewFollowedEvery = 2 * time.Second
	// A server that has gained or lost floodRegions between two reviews is in the middle of a mass
	// change. Following it from the start would replay every row, and double its time and memory.
	floodRegions = 1000
)

// keepFollowing has the row store follow this server's share of the regions of -ROOT- and .META..
// While they cannot be listed it keeps the copies that it has, since a failover is about to want them.
func (r *Role) keepFollowing(ctx context.Context, rows *rowstore.Store, served func() int, log *slog.Logger) {
	flood := &floodGauge{served: served}
	report := func(ctx context.Context, at follower.Position) (latest bool) {
		// The copies rest through a mass change. Afterwards they load its outcome, and need not replay its steps.
		return r.reportPosition(ctx, at) || flood.rising()
	}
	for wait.Sleep(ctx, reviewFollowedEvery) == nil {
		if flood.review() {
			continue
		}
		share, err := r.shareToFollow(ctx)
		if err != nil {
			log.Debug("cannot list the regions to follow", "error", err)
			continue
		}
		rows.Follow(share, report)
	}
}

// A floodGauge tells whether a server is in the middle of a mass change.
type floodGauge struct {
	served  func() int
	before  atomic.Int64 // what it served at the last review
	flooded atomic.Bool  // between the last two reviews
}

// review reports whether there has been a flood since the last.
func (g *floodGauge) review() bool {
	now := int64(g.served())
	g.flooded.Store(isFlood(now - g.before.Swap(now)))
	return g.flooded.Load()
}

// rising reports whether the last review found a flood, or the next will.
func (g *floodGauge) rising() bool {
	return g.flooded.Load() || isFlood(int64(g.served())-g.before.Load())
}

func isFlood(gained int64) bool { return max(gained, -gained) >= floodRegions }

func (r *Role) shareToFollow(ctx context.Context) (share []region.Route, err error) {
	view, _ := r.parts.Coordinator.View()
	servers, zones := view.IndexServers(), view.Zones()
	for _, table := range []string{region.RootTable, region.MetaTable} {
		for route, err := range r.client.Table(table).Routes(ctx, region.Range{}) {
			if err != nil {
				return nil, err
			}
			if followers.Of(route, servers, zones) == r.Address() {
				share = append(share, route)
			}
		}
	}
	return share, nil
}

// reportPosition asks the owner to keep its journal. Unheard, a follower only risks loading an image again.
func (r *Role) reportPosition(ctx context.Context, at follower.Position) (latest bool) {
	if at.Route.Server == "" {
		return false
	}
	reply, _ := wire.NewIndexClient(r.pool.Conn(at.Route.Server)).Follow(ctx, &wire.FollowRequest{
		Target:   rpc.Target(at.Route, at.Route.Start),
		Follower: &wire.Follower{Server: r.Address(), JournalId: at.JournalID, ImageId: at.ImageID},
	})
	return reply.GetLatest()
}
