package master

import (
	"context"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/engine/shard"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

const (
	pollWait            = 500 * time.Millisecond
	mostServerNameBytes = 512
	leastSession        = 100 * time.Millisecond
	mostSession         = 10 * time.Minute
	// rateWeight is how much the latest report counts in a server's smoothed rate.
	rateWeight = 0.2
)

// membership is the service that region servers call.
type membership struct {
	wire.UnimplementedMembershipServer
	master *Master
}

func (m membership) Join(_ context.Context, req *wire.JoinRequest) (*wire.JoinResponse, error) {
	if err := checkJoin(req); err != nil {
		return nil, err
	}
	r, err := m.master.current()
	if err != nil {
		return nil, err
	}
	s, replaced, err := r.roster.admit(newServer(&wire.ServerRecord{
		Server: req.GetServer(), Group: req.GetGroup(), Version: printable(req.GetVersion()), Nonce: req.GetNonce(),
		SessionTimeoutMillis: req.GetSessionTimeoutMillis(), StartCode: r.counters.stamp(time.Now()),
	}))
	if err != nil {
		return nil, err
	}
	if replaced != nil {
		r.declareDead(replaced, "it has started again", true)
	}
	// The server's own lease goes on record before it can hold one: the master assumes nothing about it.
	if r.saveServer(s) != nil {
		return nil, m.master.notLeading()
	}
	return &wire.JoinResponse{StartCode: s.startCode}, nil
}

func checkJoin(req *wire.JoinRequest) error {
	if n := len(req.GetServer()); n == 0 || n > mostServerNameBytes {
		return region.Errorf(region.ErrInvalid, "a server's endpoint is 1 to %d bytes, not %d", mostServerNameBytes, n)
	}
	if name := req.GetServer(); region.Escape(name) != name { // Routes carry it to every client, and to shells that complete it.
		return region.Errorf(region.ErrInvalid, "the endpoint %s is not printable text", region.Escape(name))
	}
	if millis := req.GetSessionTimeoutMillis(); millis < uint64(leastSession.Milliseconds()) || millis > uint64(mostSession.Milliseconds()) {
		return region.Errorf(region.ErrInvalid, "a session timeout is %v to %v, not %d ms", leastSession, mostSession, millis)
	}
	if req.GetGroup() != "" {
		return region.CheckName("group", req.GetGroup())
	}
	return nil
}

// caller returns the live server that a request is from.
func (m membership) caller(who *wire.Incarnation) (*reign, *server, error) {
	r, err := m.master.current()
	if err != nil {
		return nil, nil, err
	}
	s := r.roster.get(who.GetStartCode())
	if s == nil || s.dead() || s.name != who.GetServer() || s.group != who.GetGroup() {
		return nil, nil, region.Errorf(region.ErrConflict, "%s with start code %d has been declared dead", region.Escape(who.GetServer()), who.GetStartCode())
	}
	return r, s, nil
}

func (m membership) Poll(ctx context.Context, req *wire.PollRequest) (*wire.PollResponse, error) {
	if r, err := m.master.current(); err == nil && req.GetAdmitted().GetTerm() > r.term {
		return nil, m.master.notLeading() // It has heard from a later master than this one.
	}
	r, s, err := m.caller(req.GetIncarnation())
	if err != nil {
		return nil, err
	}
	r.hear(s, req.GetReport())
	posted := s.mailbox.posted.Next()
	if commands := s.mailbox.after(req.GetAdmitted()); len(commands) > 0 {
		return &wire.PollResponse{Commands: commands}, nil
	}
	if err := wait.For(ctx, posted, min(pollWait, s.session/4)); err != nil {
		r.roster.update(s, func(v *vitals) { v.hungUp = true })
		r.roster.changed.Notify()
		return nil, err
	}
	return &wire.PollResponse{Commands: s.mailbox.after(req.GetAdmitted())}, nil
}

func (r *reign) hear(s *server, report *wire.Report) {
	first := false
	r.roster.update(s, func(v *vitals) {
		first = !v.polled
		v.heard, v.polled, v.hungUp = time.Now(), true, false
		v.lapsed = time.Duration(report.GetLapsedMillis()) * time.Millisecond
		v.count(s.ownCensus(report.GetCensus()))
		v.loads = s.ownLoads(report.GetLoads())
		if isRate(report.GetRate()) {
			v.rate += rateWeight * (report.GetRate() - v.rate)
		}
	})
	if first { // Only now is it known to hold its lease, and fit to be given regions.
		r.log.Info("server joined", "server", region.Escape(s.name), "group", s.group, "start_code", s.startCode)
		r.roster.changed.Notify()
	}
}

func (m membership) Finish(_ context.Context, req *wire.FinishRequest) (*wire.FinishResponse, error) {
	r, s, err := m.caller(req.GetIncarnation())
	if err != nil {
		return nil, err
	}
	if l := s.mailbox.take(req.GetMark()); l != nil {
		r.roster.update(s, func(v *vitals) { v.count(s.ownCensus(req.GetCensus())) })
		l.result <- req
	}
	return &wire.FinishResponse{}, nil
}

func (m membership) Leave(ctx context.Context, req *wire.LeaveRequest) (*wire.LeaveResponse, error) {
	r, s, err := m.caller(req.GetIncarnation())
	if err != nil {
		return nil, err
	}
	if req.GetClosed() {
		r.declareDead(s, "it has shut down", false)
		return &wire.LeaveResponse{Done: true}, nil
	}
	status, err := m.master.pollJob(ctx, "leave-"+s.key(), func(ctx context.Context, r *reign) error { return r.handOver(ctx, s) })
	return &wire.LeaveResponse{Done: status.GetDone()}, err
}

func (m membership) Expedite(_ context.Context, req *wire.Routes) (*wire.ExpediteResponse, error) {
	r, err := m.master.current()
	if err != nil {
		return nil, err
	}
	routes, err := rpc.Unpack(req)
	for _, route := range routes {
		r.askFor(route)
	}
	return &wire.ExpediteResponse{}, err
}

func (m membership) Standby(_ context.Context, req *wire.Follower) (*wire.StandbyResponse, error) {
	r, err := m.master.current()
	if err != nil {
		return nil, err
	}
	r.journal.Followed(shard.FollowerStatus{Server: req.GetServer(), JournalID: req.GetJournalId(), ImageID: req.GetImageId()})
	return &wire.StandbyResponse{}, nil
}
