package master

import (
	"context"
	"fmt"

	"github.com/rootmeta/rootmeta/internal/engine/shard"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/master/internal/servers"
)

// These are the calls of region servers and standbys.

func (s service) Join(ctx context.Context, req *wire.JoinRequest) (*wire.JoinResponse, error) {
	return inTerm(s.master, servers.CheckJoin(req), func(t *term) (*wire.JoinResponse, error) {
		startCode, err := t.roster.Join(ctx, req, t.tables.AnyInGroup)
		return &wire.JoinResponse{StartCode: startCode}, err
	})
}

// fromServer is [inTerm] for a request that must be a live server's.
func fromServer[Reply any](m *Master, who *wire.Incarnation, answer func(*term, *servers.Server) (*Reply, error)) (*Reply, error) {
	return inTerm(m, nil, func(t *term) (*Reply, error) {
		caller, err := t.roster.Caller(who)
		if err != nil {
			return nil, err
		}
		return answer(t, caller)
	})
}

func (s service) Poll(ctx context.Context, req *wire.PollRequest) (*wire.PollResponse, error) {
	if t, err := s.master.current(); err == nil && req.GetAdmitted().GetTerm() > t.number {
		return nil, s.master.notLeading() // It has heard from a later master than this one.
	}
	return fromServer(s.master, req.GetIncarnation(), func(t *term, caller *servers.Server) (*wire.PollResponse, error) {
		if caller.RowStore {
			t.sweeper.Hint(req.GetReport().GetReleased())
		}
		commands, err := t.roster.Poll(ctx, caller, req)
		caps, commitMillis := t.settings.ForServers()
		if interval := s.master.config.CommitInterval; interval > 0 {
			commitMillis[""] = uint32(interval.Milliseconds())
		}
		return &wire.PollResponse{Commands: commands, MaxRates: t.roster.Shares(caller, caps), CommitIntervalMillis: commitMillis}, err
	})
}

func (s service) Finish(_ context.Context, req *wire.FinishRequest) (*wire.FinishResponse, error) {
	return fromServer(s.master, req.GetIncarnation(), func(t *term, caller *servers.Server) (*wire.FinishResponse, error) {
		t.roster.Finish(caller, req)
		return &wire.FinishResponse{}, nil
	})
}

func (s service) Leave(ctx context.Context, req *wire.LeaveRequest) (*wire.LeaveResponse, error) {
	return fromServer(s.master, req.GetIncarnation(), func(t *term, caller *servers.Server) (*wire.LeaveResponse, error) {
		if req.GetClosed() {
			t.roster.Leave(caller)
			return &wire.LeaveResponse{Done: true}, nil
		}
		id := fmt.Sprint("leave-server/", caller.StartCode)
		status, err := t.jobs.Poll(ctx, id, func(ctx context.Context) error { return t.balancer.HandOver(ctx, caller) })
		return &wire.LeaveResponse{Done: status.GetDone()}, err
	})
}

func (s service) Expedite(_ context.Context, req *wire.Routes) (*wire.ExpediteResponse, error) {
	return inTerm(s.master, nil, func(t *term) (*wire.ExpediteResponse, error) {
		routes, err := rpc.Unpack(req)
		for _, route := range routes {
			t.failover.Expedite(route)
		}
		return &wire.ExpediteResponse{}, err
	})
}

func (s service) Standby(_ context.Context, req *wire.Follower) (*wire.StandbyResponse, error) {
	return inTerm(s.master, nil, func(t *term) (*wire.StandbyResponse, error) {
		t.journal.Followed(shard.FollowerStatus{Server: req.GetServer(), JournalID: req.GetJournalId(), ImageID: req.GetImageId()})
		own := t.journal.Status()
		return &wire.StandbyResponse{Latest: req.GetJournalId() == own.JournalID && req.GetImageId() == own.ImageID}, nil
	})
}
