package member

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/rootmeta/rootmeta/internal/base/version"
	"github.com/rootmeta/rootmeta/internal/member/lease"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

const maxExpected = 1024

// Why an incarnation ends, besides the master's refusal.
var (
	errLeaving   = errors.New("the server is leaving")
	errAbandoned = errors.New("the server is stopping at once")
)

// An incarnation is one run of a server: a start code, and all that was granted to it. Nothing
// passes from one incarnation to the next, so no late reply or call can revive what was lost.
type incarnation struct {
	member  *Member
	id      *wire.Incarnation
	lease   *lease.Lease
	regions index
	running running
	meter   meter
	sizes   struct {
		sync.Mutex // Only keepMeasuring writes, so it reads without.
		known      sizes
	}
	summary  atomic.Pointer[summary]
	retired  memory                       // the latest predecessors of regions here
	handedOn memory                       // where keys have lately gone from here
	expected *lru.Cache[string, struct{}] // by hash, the regions that are about to move here
	end      context.CancelCauseFunc      // set by run

	counting sync.Mutex
	censuses uint64
}

// join starts an incarnation that holds its lease.
func (m *Member) join(ctx context.Context) (*incarnation, error) {
	request := &wire.JoinRequest{
		Server:               m.config.Endpoint,
		Group:                m.config.Group,
		SessionTimeoutMillis: uint64(m.config.SessionTimeout.Milliseconds()),
		LeaseMillis:          uint64(m.config.Lease.Milliseconds()),
		Version:              version.String(),
		Build:                m.config.Build,
		Nonce:                rand.Uint64(),
		Format:               m.config.Format,
		RowStore:             m.config.Group != "" && m.config.Format != 0,
	}
	if last := m.current.Load(); last != nil {
		request.Previous = last.id.GetStartCode()
	}
	backoff := newBackoff()
	var cause error
	for {
		in, err := m.tryJoin(ctx, request)
		switch {
		case err == nil:
			m.log.Info("joined", "start_code", in.id.GetStartCode())
			return in, nil
		case errors.Is(err, lease.ErrDead), errors.Is(err, region.ErrConflict):
			if request.Nonce = rand.Uint64(); in != nil && request.Previous != 0 {
				request.Previous = in.id.GetStartCode()
			}
		case !transient(err), request.GetPrevious() != 0 && errors.Is(err, region.ErrExists):
			return nil, err
		}
		if cause == nil {
			m.log.Info("waiting to join", "cause", err)
		}
		if cause == nil || ctx.Err() == nil { // An attempt that was cut short says little.
			cause = err
		}
		if backoff.Sleep(ctx) != nil {
			return nil, &joinError{region.Errorf(region.ErrUnavailable, "cannot join %s: %v", m.config.Cluster, cause), ctx.Err()}
		}
	}
}

// A joinError also matches the error of the context that ended the wait.
type joinError struct{ cause, ended error }

func (e *joinError) Error() string   { return e.cause.Error() }
func (e *joinError) Unwrap() []error { return []error{e.cause, e.ended} }

func (m *Member) tryJoin(ctx context.Context, request *wire.JoinRequest) (*incarnation, error) {
	reply, err := askMaster(ctx, m, wire.MembershipClient.Join, request)
	if err != nil {
		return nil, err
	}
	in := &incarnation{member: m, id: &wire.Incarnation{Server: request.GetServer(), Group: request.GetGroup(), StartCode: reply.GetStartCode(), RowStore: request.GetRowStore()}}
	in.sizes.known = sizes{}
	in.expected, _ = lru.New[string, struct{}](maxExpected) // It fails only for a size below one.
	in.lease, err = lease.Acquire(ctx, m.kind.Lease(in.id))
	return in, err
}

// run serves until ctx ends or the incarnation is declared dead, and closes every region.
func (in *incarnation) run(ctx context.Context) {
	ctx, cancel := context.WithCancelCause(ctx)
	in.end = func(cause error) {
		in.lease.Revoke()
		cancel(cause)
	}
	// The lease is renewed to the very end, so that calls which a graceful close waits for succeed.
	leaseCtx, stopRenewing := context.WithCancel(context.WithoutCancel(ctx))
	var renewing, working sync.WaitGroup
	renewing.Go(func() { in.keepLease(leaseCtx) })
	working.Go(func() { in.keepMeasuring(ctx) })
	working.Go(func() { in.keepPolling(ctx) })
	<-ctx.Done()

	cause := context.Cause(ctx)
	if !errors.Is(cause, errLeaving) {
		in.lease.Revoke()
		if !errors.Is(cause, errAbandoned) {
			in.member.log.Warn("giving up every region", "regions", in.regions.size(), "cause", cause)
		}
	}
	working.Wait()
	reason := Lost
	if in.lease.Held() {
		reason = Moving
	}
	in.release(ctx, in.regions.all(), reason)

	in.end(cause)
	stopRenewing()
	renewing.Wait()
}

// keepLease renews the lease until ctx ends, and ends the incarnation if it is told to.
func (in *incarnation) keepLease(ctx context.Context) {
	log, wasLapsed := in.member.log, false
	err := in.lease.Keep(ctx, func() {
		lapsed := in.member.kind.Lapsed(in.lease) > 0
		if _, cause := in.lease.Unanswered(); lapsed && !wasLapsed {
			log.Warn("the lease has lapsed; serving nothing until it is renewed", "error", cmp.Or(cause, errNoAnswer))
		} else if wasLapsed && !lapsed {
			log.Info("the lease is renewed")
		}
		wasLapsed = lapsed
	})
	if errors.Is(err, lease.ErrDead) {
		in.end(err)
	}
}

var errNoAnswer = errors.New("the store does not answer")
