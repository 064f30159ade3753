package servers

import (
	"cmp"
	"context"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/member"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/internal/store/format"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/master/internal/wording"
	"github.com/rootmeta/rootmeta/region"
)

const (
	pollWait     = 500 * time.Millisecond
	maxNameBytes = 512
	minSession   = 100 * time.Millisecond
	maxSession   = 10 * time.Minute
)

// CheckJoin refuses a request that no master would take.
func CheckJoin(req *wire.JoinRequest) error {
	if n := len(req.GetServer()); n == 0 || n > maxNameBytes {
		return region.Errorf(region.ErrInvalid, "a server's endpoint is 1 to %d bytes, not %d", maxNameBytes, n)
	}
	if name := req.GetServer(); region.Escape(name) != name { // Routes carry it to every client, and to shells that complete it.
		return region.Errorf(region.ErrInvalid, "the endpoint %s is not printable text", region.Escape(name))
	}
	if millis := req.GetSessionTimeoutMillis(); millis < uint64(minSession.Milliseconds()) || millis > uint64(maxSession.Milliseconds()) {
		return region.Errorf(region.ErrInvalid, "a session timeout is %v to %v, not %d ms", minSession, maxSession, millis)
	}
	if lease, session := req.GetLeaseMillis(), req.GetSessionTimeoutMillis(); lease > session/4 {
		return region.Errorf(region.ErrInvalid, "a lease is at most a quarter of the session timeout of %d ms, not %d ms", session, lease)
	}
	// A server reads the store's format only as it starts, so one that was frozen during a migration comes back.
	if keepsRows(req) && req.GetFormat() != format.Current {
		return region.Errorf(region.ErrInvalid, "the store has format %d, which is not this server's: run the same release as the master", format.Current)
	}
	if req.GetGroup() != "" {
		return region.CheckName("group", req.GetGroup())
	}
	return nil
}

func keepsRows(req *wire.JoinRequest) bool { return req.GetGroup() == "" || req.GetRowStore() }

// Join starts an incarnation, for a request that has passed [CheckJoin], and ends any other of that name.
func (ro *Roster) Join(ctx context.Context, req *wire.JoinRequest, hasTables HasTables) (startCode uint64, err error) {
	s, replaced, err := ro.admitToGroup(ctx, hasTables, req.GetPrevious(), newServer(keepsRows(req), &wire.ServerRecord{
		Server: req.GetServer(), Group: req.GetGroup(), Version: wording.Printable(req.GetVersion()), Nonce: req.GetNonce(),
		Build:                wording.Printable(req.GetBuild()),
		SessionTimeoutMillis: req.GetSessionTimeoutMillis(), LeaseMillis: req.GetLeaseMillis(), StartCode: ro.state.Counters.Stamp(time.Now()),
	}))
	if err != nil {
		return 0, err
	}
	if replaced != nil {
		ro.declareDead(replaced, "it has started again", true)
	}
	// The server's own lease goes on record before it can hold one: the master assumes nothing about it.
	return s.StartCode, ro.save(s)
}

func (ro *Roster) admitToGroup(ctx context.Context, hasTables HasTables, previous uint64, s *Server) (admitted, replaced *Server, err error) {
	if s.Group != "" {
		if err := ro.joining.Acquire(ctx, 1); err != nil {
			return nil, nil, region.Errorf(region.ErrUnavailable, "another server is joining: %v", err)
		}
		defer ro.joining.Release(1)
		if err := ro.settleGroup(ctx, s.Group, s.RowStore, hasTables); err != nil {
			return nil, nil, err
		}
	}
	return ro.admit(s, previous)
}

// admit adds a server, and returns the live one of the same name that it replaces, if any. If that
// one made the same request, it is returned as the server and nothing is added.
func (ro *Roster) admit(s *Server, previous uint64) (admitted, replaced *Server, err error) {
	ro.mu.Lock()
	defer ro.mu.Unlock()
	for _, other := range ro.servers {
		switch {
		case other.Name != s.Name || other.Dead():
		case other.Group != s.Group && !s.RowStore: // A user's program cannot keep a built-in server out by taking its name.
			return nil, nil, region.Errorf(region.ErrExists, "a server of another group has joined as %s", region.Escape(s.Name))
		case other.Group == s.Group && other.nonce == s.nonce:
			return other, nil, nil
		case previous != 0 && other.StartCode != previous && !other.status.Polled: // It may be only a late message of a process that has died.
			return nil, nil, region.Errorf(region.ErrUnavailable, "another program has just joined as %s, and has not called since", region.Escape(s.Name))
		case previous != 0 && other.StartCode != previous:
			return nil, nil, region.Errorf(region.ErrExists, "a newer program has joined as %s; no two may share an endpoint", region.Escape(s.Name))
		default:
			replaced = other
		}
	}
	if len(ro.servers) >= maxServers {
		return nil, nil, region.Errorf(region.ErrUnavailable, "the cluster has its limit of %d servers", maxServers)
	}
	ro.servers[s.StartCode] = s
	return s, replaced, nil
}

// Caller returns the live server that a request is from.
func (ro *Roster) Caller(who *wire.Incarnation) (*Server, error) {
	s := ro.Get(who.GetStartCode())
	if s == nil || s.Dead() || s.Name != who.GetServer() || s.Group != who.GetGroup() || s.Group != "" && s.RowStore != who.GetRowStore() {
		return nil, region.Errorf(region.ErrConflict, "%s with start code %d has been declared dead", region.Escape(who.GetServer()), who.GetStartCode())
	}
	return s, nil
}

// Poll takes a server's heartbeat and report, and waits a little for commands that it has not seen.
func (ro *Roster) Poll(ctx context.Context, s *Server, req *wire.PollRequest) ([]*wire.Command, error) {
	first := false
	ro.update(s, func(status *Status) {
		first = !status.Polled
		status.heard, status.Polled, status.hungUp = time.Now(), true, time.Time{}
		status.expected = status.heard.Add(pollWait + pollGap)
		if member.CheckStanding(req.GetZone(), req.GetWeight()) == nil {
			status.Zone, status.Weight = req.GetZone(), cmp.Or(req.GetWeight(), 1)
		}
		s.believeReport(req.GetReport())
	})
	if first {
		if present, _ := store.Present(ro.store, s.StartCode); present && s.RowStore { // Where that fails, leases are waited out.
			ro.update(s, func(status *Status) { status.present = true })
		}
		ro.log.Info("server joined", "server", region.Escape(s.Name), "group", s.Group, "start_code", s.StartCode)
		ro.changed.Notify()
	}
	defer ro.update(s, func(status *Status) { status.expected = time.Now().Add(pollGap) })
	posted := s.mailbox.posted.Next()
	if commands := s.mailbox.after(req.GetAdmitted()); len(commands) > 0 {
		return commands, nil
	}
	if err := wait.For(ctx, posted, min(pollWait, s.session/4)); err != nil {
		ro.update(s, func(status *Status) { status.hungUp = time.Now() })
		ro.doubted.Notify()
		return nil, err
	}
	return s.mailbox.after(req.GetAdmitted()), nil
}

// Finish takes the result of a command.
func (ro *Roster) Finish(s *Server, req *wire.FinishRequest) {
	if pending := s.mailbox.take(req.GetMark()); pending != nil {
		ro.update(s, func(*Status) { s.believeCensus(req.GetCensus()) })
		pending.result <- req
	}
}

// Leave ends a server that has closed its regions, and so holds no lease.
func (ro *Roster) Leave(s *Server) {
	ro.handedOver.Add(s.Name, time.Now())
	ro.declareDead(s, "it has shut down", false)
}

// KeepsRows reports whether a group's servers are the row store's, and so whether its tables have files.
func (ro *Roster) KeepsRows(group string) bool { return group == "" || ro.kinds.Is(group, true) }

// HasTables reports whether any table is in a group.
type HasTables func(ctx context.Context, group string) (bool, error)

// settleGroup refuses a server of another kind than its group, unless nothing is left in that. It needs joining.
func (ro *Roster) settleGroup(ctx context.Context, group string, rowStore bool, hasTables HasTables) (err error) {
	if ro.kinds.Is(group, rowStore) {
		return nil
	}
	taken := len(ro.List(func(s Snapshot) bool { return s.Group == group && s.RowStore != rowStore })) > 0
	if !taken && ro.kinds.Is(group, !rowStore) {
		if taken, err = hasTables(ctx, group); err != nil {
			return region.Errorf(region.ErrUnavailable, "looking for tables of group %s: %v", group, err)
		}
	}
	switch {
	case taken && rowStore:
		return region.Errorf(region.ErrInvalid,
			"group %s has servers or tables of programs that keep their own state, so a row-store server cannot join it: choose another group", group)
	case taken:
		return region.Errorf(region.ErrInvalid, "group %s has servers or tables of the row store, so a program that keeps its own state cannot join it: choose another group", group)
	}
	return ro.kinds.Set(ctx, group, rowStore)
}
