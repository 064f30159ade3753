package regionserver

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/wire"
)

// A lease is the right to serve. Before it reassigns regions that are still open, the master
// writes to the store that it is dead, and then waits for the length of its lease. So a look that
// found no such record is good for that long, counted from before the look was asked for.
type lease struct {
	expiry  atomic.Pointer[expiry]
	revoked atomic.Bool
}

// An expiry is one moment on two clocks. The monotonic clock may stand still while the machine is
// suspended, and the wall clock may be set back; a lease ends as soon as either says so.
type expiry struct {
	monotonic time.Time
	wallNanos int64
}

func (l *lease) extend(until time.Time) {
	l.expiry.Store(&expiry{monotonic: until, wallNanos: until.UnixNano()})
}

// revoke ends the lease for good.
func (l *lease) revoke() { l.revoked.Store(true) }

func (l *lease) held() bool {
	e := l.expiry.Load()
	now := time.Now()
	return now.Before(e.monotonic) && now.UnixNano() < e.wallNanos && !l.revoked.Load()
}

// lapsed returns for how long the lease has been over.
func (l *lease) lapsed() time.Duration {
	return max(0, time.Since(l.expiry.Load().monotonic))
}

func (c Config) leaseLength() time.Duration { return c.SessionTimeout / 4 }

// keepLease renews the lease every quarter of its length, and ends the incarnation if it is told to.
func (in *incarnation) keepLease(ctx context.Context) {
	length := in.server.config.leaseLength()
	var lapsed bool
	for pause := time.Until(in.lease.expiry.Load().monotonic) - length*3/4; ; {
		if wait.Sleep(ctx, pause) != nil {
			return
		}
		began := time.Now()
		err := in.renew(ctx)
		pause = length/4 - time.Since(began)
		switch {
		case errors.Is(err, errDead):
			in.end(err)
			return
		case err != nil:
			pause = min(pause, maxPause)
			if !lapsed && in.lease.lapsed() > 0 {
				in.server.log.Warn("the lease has lapsed; serving nothing until it is renewed", "error", err)
				lapsed = true
			}
		case lapsed:
			in.server.log.Info("the lease is renewed")
			lapsed = false
		}
	}
}

// renew makes one attempt to extend the lease.
func (in *incarnation) renew(ctx context.Context) error {
	s := in.server
	length := s.config.leaseLength()
	ask := func(ctx context.Context, conn grpc.ClientConnInterface) error {
		began := time.Now()
		reply, err := wire.NewGatewayClient(conn).Lease(ctx, in.id)
		switch {
		case err != nil:
			return err
		case reply.GetDead():
			return errDead
		}
		in.lease.extend(began.Add(length))
		return nil
	}
	if s.isNode() {
		// Only its own node will do: a row store that cannot reach the store must lose its lease.
		ctx, cancel := context.WithTimeout(ctx, length)
		defer cancel()
		return ask(ctx, s.pool.Conn(s.config.Cluster))
	}
	// A frozen node has to be given up while there is still time to ask another.
	ctx, cancel := context.WithTimeout(ctx, length/2)
	defer cancel()
	return s.finder.Node(ctx, ask)
}
