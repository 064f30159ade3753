package session

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/tracing"
	"github.com/rootmeta/rootmeta/internal/coord/discover"
	"github.com/rootmeta/rootmeta/internal/route/followers"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/locator"
	"github.com/rootmeta/rootmeta/region"
)

const (
	// shunFor is how long an owner that timed out, or a follower that failed, is asked last.
	shunFor = time.Second
	// ownerPatience is how long an owner has to answer, while there is a follower to ask.
	ownerPatience = 400 * time.Millisecond
	// serversFreshFor is how long the list of servers is believed after a follower has failed.
	serversFreshFor = time.Second
	maxShunned      = 1024
)

// A source makes the locator's calls over gRPC, and chooses between owner and follower.
type source struct {
	finder        *discover.Finder
	pool          *rpc.Pool
	followerReads bool

	mu        sync.Mutex
	servers   []string // of the built-in group
	zones     map[string]string
	serversAt time.Time
	shunned   map[replica]time.Time
}

// A replica is the owner or the follower of the index region that has an epoch.
type replica struct {
	epoch    uint64
	follower bool
}

func newSource(finder *discover.Finder, pool *rpc.Pool, followerReads bool) *source {
	return &source{finder: finder, pool: pool, followerReads: followerReads, shunned: map[replica]time.Time{}}
}

// Root asks the coordinator, or a node in its place.
func (s *source) Root(ctx context.Context, refused uint64) (region.Route, string, error) {
	if refused != 0 {
		s.finder.Doubt()
	}
	ctx, span := tracing.Start(ctx, tracing.Step{Name: "ask coordinator"})
	info, asked, err := s.cluster(ctx)
	span.Set("server.address", asked)
	if span.End(rpc.Outcome(err)); err != nil {
		return region.Route{}, asked, rpc.Repeatable(err)
	}
	if info.GetRoot().GetServer() == "" {
		s.finder.Doubt()
		return region.Route{}, asked, region.Errorf(region.ErrUnavailable, "%s knows of no server for it yet", asked)
	}
	return rpc.Route(info.GetRoot()), asked, nil
}

func (s *source) cluster(ctx context.Context) (*wire.ClusterResponse, string, error) {
	info, asked, err := s.finder.Cluster(ctx)
	if err == nil && len(info.GetRegionServers()) > 0 {
		s.mu.Lock()
		s.servers, s.zones, s.serversAt = info.GetRegionServers(), info.GetZones(), time.Now()
		s.mu.Unlock()
	}
	return info, asked, err
}

// Lookup asks the owner, and the follower if the owner does not answer; or the other way round.
func (s *source) Lookup(ctx context.Context, q locator.Query) (locator.Answer, error) {
	owner, follower := replica{epoch: q.Index.Epoch}, replica{epoch: q.Index.Epoch, follower: true}
	s.mu.Lock()
	several, ownerSilent, followerFailed := len(s.servers) > 1, s.shuns(owner), s.shuns(follower)
	s.mu.Unlock()
	if q.OwnerOnly {
		return s.ask(ctx, q.Index.Server, q, false)
	}
	// After a refusal, a follower that is behind would only repeat the refused route.
	followerFirst := !followerFailed && (ownerSilent || s.followerReads && q.Refused == 0 && several)
	if followerFirst {
		brief, cancel := half(ctx)
		answer, err := s.askFollower(brief, q)
		cancel()
		if err == nil {
			answer.OwnerSilent = ownerSilent
			return answer, nil
		}
	}
	if followerFirst || !several {
		answer, err := s.ask(ctx, q.Index.Server, q, false)
		if errors.Is(err, region.ErrUnavailable) {
			s.refreshServers(ctx) // A follower may have joined since.
		}
		return answer, err
	}
	brief, cancel := forOwner(ctx, !followerFailed)
	defer cancel()
	answer, err := s.ask(brief, q.Index.Server, q, false)
	if !errors.Is(err, region.ErrUnavailable) || ctx.Err() != nil {
		return answer, err
	}
	if deadline, ok := brief.Deadline(); ok && !time.Now().Before(deadline) {
		s.shun(owner)
	}
	if hint, followerErr := s.askFollower(ctx, q); followerErr == nil {
		hint.OwnerSilent = true
		return hint, nil
	}
	return answer, err
}

// forOwner leaves half of ctx's time for a follower, or more if that is likely to answer.
func forOwner(ctx context.Context, followerSound bool) (context.Context, context.CancelFunc) {
	if deadline, ok := ctx.Deadline(); followerSound && (!ok || time.Until(deadline) > 2*ownerPatience) {
		return context.WithTimeout(ctx, ownerPatience)
	}
	return half(ctx)
}

func (s *source) askFollower(ctx context.Context, q locator.Query) (answer locator.Answer, err error) {
	follower := s.followerOf(q.Index)
	if answer, err = s.ask(ctx, follower, q, true); err == nil {
		return answer, nil
	}
	s.refreshServers(ctx)
	if other := s.followerOf(q.Index); other != follower {
		answer, err = s.ask(ctx, other, q, true)
	}
	if err != nil && !errors.Is(ctx.Err(), context.Canceled) {
		s.shun(replica{epoch: q.Index.Epoch, follower: true})
	}
	return answer, err
}

func (s *source) followerOf(index region.Route) string {
	s.mu.Lock()
	servers, zones := s.servers, s.zones
	s.mu.Unlock()
	return followers.Of(index, servers, zones)
}

// refreshServers renews the list that followers are chosen from, unless that was done lately.
func (s *source) refreshServers(ctx context.Context) {
	s.mu.Lock()
	due := ctx.Err() == nil && time.Since(s.serversAt) > serversFreshFor
	if due {
		s.serversAt = time.Now()
	}
	s.mu.Unlock()
	if due {
		brief, cancel := half(ctx)
		defer cancel()
		_, _, _ = s.cluster(brief) // The old list serves if this fails.
	}
}

func (s *source) shun(r replica) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.shunned) >= maxShunned {
		clear(s.shunned)
	}
	s.shunned[r] = time.Now()
}

// shuns needs the lock.
func (s *source) shuns(r replica) bool {
	since, ok := s.shunned[r]
	return ok && time.Since(since) < shunFor
}

func (s *source) ask(ctx context.Context, server string, q locator.Query, follower bool) (locator.Answer, error) {
	if server == "" {
		return locator.Answer{}, region.Errorf(region.ErrUnavailable, "region %s has no follower", q.Index.Name())
	}
	query := &wire.Query{
		Target: rpc.Target(q.Index, q.Index.Start), Probes: make([][]byte, len(q.Probes)),
		Prefetch: uint32(q.Prefetch), RefusedEpoch: q.Refused, FollowerOk: follower,
	}
	for i, probe := range q.Probes {
		query.Probes[i] = []byte(probe)
	}
	ctx, span := tracing.Start(ctx, tracing.Step{Name: "ask ", Of: q.Index.Table})
	span.Set("server.address", server)
	reply, err := s.lookUp(ctx, server, query)
	if err == nil {
		err = rpc.Error(reply.GetError())
	}
	if span.End(rpc.Outcome(err)); err != nil {
		return locator.Answer{}, rpc.Repeatable(err)
	}
	answer := locator.Answer{Answered: int(reply.GetAnswered())}
	if follower {
		answer.Follower = server
	}
	answer.Routes, err = rpc.Unpack(reply.GetRoutes())
	return answer, err
}

func (s *source) lookUp(ctx context.Context, server string, query *wire.Query) (*wire.Answer, error) {
	reply, err := wire.NewIndexClient(s.pool.Batching(server)).Lookup(ctx, &wire.LookupRequest{Queries: []*wire.Query{query}})
	if err != nil {
		return nil, err
	}
	if len(reply.GetAnswers()) != 1 {
		return nil, fmt.Errorf("%s gave %d answers to one query", region.Escape(server), len(reply.GetAnswers()))
	}
	return reply.GetAnswers()[0], nil
}
