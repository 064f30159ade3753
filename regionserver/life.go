package regionserver

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/rootmeta/rootmeta/internal/base/version"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

const mostExpected = 1024

// Why a life ends, besides the master's refusal.
var (
	errDead      = errors.New("the server has been declared dead")
	errLeaving   = errors.New("the server is leaving")
	errAbandoned = errors.New("the server is stopping at once")
)

// A life is one incarnation of a server: a start code, and all that was granted to it. Nothing
// passes from one life to the next, so no late reply or call can revive what was lost.
type life struct {
	server      *Server
	incarnation *wire.Incarnation
	lease       lease
	regions     index
	running     running
	meter       meter
	summary     atomic.Pointer[summary]
	retired     atomic.Pointer[[]region.Route] // the latest predecessors, newest first
	expected    *lru.Cache[string, struct{}]   // by hash, the regions that are about to move here
	end         context.CancelCauseFunc        // set by run

	counting sync.Mutex
	censuses uint64
}

// join starts a life that holds its lease.
func (s *Server) join(ctx context.Context) (*life, error) {
	request := &wire.JoinRequest{
		Server:               s.config.Endpoint,
		Group:                s.config.Group,
		SessionTimeoutMillis: uint64(s.config.SessionTimeout.Milliseconds()),
		Version:              version.String(),
		Nonce:                rand.Uint64(),
	}
	backoff := newBackoff()
	var cause error
	for {
		l, err := s.tryJoin(ctx, request)
		switch {
		case err == nil:
			s.log.Info("joined", "start_code", l.incarnation.GetStartCode())
			return l, nil
		case errors.Is(err, errDead), errors.Is(err, region.ErrConflict):
			request.Nonce = rand.Uint64()
		case !transient(err):
			return nil, err
		}
		if cause == nil {
			s.log.Info("waiting to join", "cause", err)
		}
		if cause == nil || ctx.Err() == nil { // An attempt that was cut short says little.
			cause = err
		}
		if backoff.Sleep(ctx) != nil {
			return nil, &joinError{region.Errorf(region.ErrUnavailable, "cannot join %s: %v", s.config.Cluster, cause), ctx.Err()}
		}
	}
}

// A joinError also matches the error of the context that ended the wait.
type joinError struct{ cause, ended error }

func (e *joinError) Error() string   { return e.cause.Error() }
func (e *joinError) Unwrap() []error { return []error{e.cause, e.ended} }

func (s *Server) tryJoin(ctx context.Context, request *wire.JoinRequest) (*life, error) {
	reply, err := askMaster(ctx, s, wire.MembershipClient.Join, request)
	if err != nil {
		return nil, err
	}
	l := &life{server: s, incarnation: &wire.Incarnation{Server: request.GetServer(), Group: request.GetGroup(), StartCode: reply.GetStartCode()}}
	l.expected, _ = lru.New[string, struct{}](mostExpected) // It fails only for a size below one.
	return l, l.renew(ctx)
}

// run serves until ctx ends or the incarnation is declared dead, and closes every region.
func (l *life) run(ctx context.Context) {
	ctx, cancel := context.WithCancelCause(ctx)
	l.end = func(cause error) {
		l.lease.revoke()
		cancel(cause)
	}
	// The lease is renewed to the very end, so that calls which a graceful close waits for succeed.
	leaseCtx, stopRenewing := context.WithCancel(context.WithoutCancel(ctx))
	var renewing, working sync.WaitGroup
	renewing.Go(func() { l.keepLease(leaseCtx) })
	working.Go(func() { l.keepMeasuring(ctx) })
	working.Go(func() { l.keepPolling(ctx) })
	<-ctx.Done()

	cause := context.Cause(ctx)
	if !errors.Is(cause, errLeaving) {
		l.lease.revoke()
		if !errors.Is(cause, errAbandoned) {
			l.server.log.Warn("giving up every region", "regions", l.regions.size(), "cause", cause)
		}
	}
	working.Wait()
	reason := Lost
	if l.lease.held() {
		reason = Moving
	}
	l.release(ctx, l.regions.all(), reason)

	l.end(cause)
	stopRenewing()
	renewing.Wait()
}
