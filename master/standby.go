package master

import (
	"context"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/coord"
	"github.com/rootmeta/rootmeta/internal/engine/shard"
	"github.com/rootmeta/rootmeta/internal/member/probe"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/master/internal/state"
	"github.com/rootmeta/rootmeta/region"
)

const (
	followEvery = 500 * time.Millisecond
	// A standby calls the leader every watchEvery, and takes the lead once nobody has reached it for silentAfter.
	watchEvery  = 200 * time.Millisecond
	silentAfter = 1500 * time.Millisecond
)

// follow replays the leading master's journal until ctx ends. It returns nil if it has no
// sound position to be promoted from.
func (m *Master) follow(ctx context.Context, pool *rpc.Pool, config shard.Config, replica *state.Replica) *shard.Follower[struct{}] {
	var follower *shard.Follower[struct{}]
	var status shard.Status
	for wait.Sleep(ctx, followEvery) == nil {
		var err error
		if follower == nil {
			follower, err = shard.Follow(ctx, config, replica)
		} else if m.reportStandby(ctx, pool, status) {
			continue
		}
		if err == nil {
			status, err = follower.CatchUp(ctx)
		}
		if err != nil {
			follower = nil
			m.config.Logger.Debug("cannot follow the master's journal", "error", err)
		}
	}
	return follower
}

// reportStandby has the leader keep its journal, and reports whether there is nothing new in that.
func (m *Master) reportStandby(ctx context.Context, pool *rpc.Pool, status shard.Status) (latest bool) {
	view, _ := m.coordinator.View()
	if view.Master == "" {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, followEvery)
	defer cancel()
	position := &wire.Follower{Server: m.config.Address, JournalId: status.JournalID, ImageId: status.ImageID}
	reply, _ := wire.NewMembershipClient(pool.Conn(view.Master)).Standby(ctx, position) // Unheard, a standby only risks loading an image again.
	return reply.GetLatest()
}

// watchLeader deposes a leader that has died, until ctx ends. The coordinator would wait for its session to
// expire. A mistake costs an election and no more, since it is the term in the store that fences a master.
func (m *Master) watchLeader(ctx context.Context, pool *rpc.Pool) {
	var leader string
	var doubted time.Time // since when no probe has reached it
	for wait.Sleep(ctx, watchEvery) == nil {
		view, _ := m.coordinator.View()
		if view.Master != leader || !view.Connected {
			leader, doubted = view.Master, time.Now()
		}
		if leader == "" || leader == m.config.Address || !view.Connected {
			continue
		}
		var witnesses []string
		for _, member := range view.Members {
			if member.Server != m.config.Address {
				witnesses = append(witnesses, member.Server)
			}
		}
		found, why := probe.Examine(ctx, pool, leader, witnesses), ""
		switch role := found.Node.GetRole(); {
		case found.Outcome == probe.Refuses:
			why = "its port refuses connections"
		case found.Node != nil && (role == "" || role == coord.RoleRegionServer):
			why = "another process has its address"
		case found.Outcome != probe.Unreachable:
			doubted = time.Now()
		case time.Since(doubted) > max(silentAfter, m.config.SessionTimeout/4):
			why = "it is silent, and others cannot reach it either"
		}
		if why != "" && ctx.Err() == nil {
			m.config.Logger.Info("deposing the master", "master", region.Escape(leader), "reason", why)
			m.coordinator.Depose(leader)
			leader = ""
		}
	}
}
