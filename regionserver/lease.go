package regionserver

import (
	"cmp"
	"context"
	"errors"
	"time"

	"google.golang.org/grpc"

	"github.com/rootmeta/rootmeta/internal/member/lease"
	"github.com/rootmeta/rootmeta/internal/wire"
)

const (
	// builtinLease costs a read of the store each third of it, and a failover has to wait it out.
	builtinLease = 400 * time.Millisecond
	minLease     = 20 * time.Millisecond
	// A server that has heard nothing from the store for blindAfter begins no call until it does. Its
	// writes could not be acknowledged, but they might outrun a successor who is trying to claim the shard.
	blindAfter = 2 * time.Second
)

// acquireLease makes an incarnation's first look.
func (in *incarnation) acquireLease(ctx context.Context) (err error) {
	s, length := in.server, in.server.config.Lease
	// A frozen node has to be given up while there is still time to ask another.
	config := lease.Config{Length: length, Every: length / 5, Timeout: length / 2, Look: in.askGateway}
	if s.vitals != nil { // A late answer still confirms calls.
		s.vitals.Joined(in.id.GetStartCode())
		config = lease.Config{Length: length, Every: length / 3, Timeout: max(s.config.SessionTimeout, defaultSessionTimeout), Look: s.vitals.Look}
	}
	in.lease, err = lease.Acquire(ctx, config)
	return err
}

func (in *incarnation) askGateway(ctx context.Context) error {
	ask := func(ctx context.Context, conn grpc.ClientConnInterface) error {
		reply, err := wire.NewGatewayClient(conn).Lease(ctx, in.id)
		if reply.GetDead() {
			return lease.ErrDead
		}
		return err
	}
	if s := in.server; s.isNode() { // One that cannot reach the store must lose its lease.
		return ask(ctx, s.pool.Conn(s.config.Cluster))
	}
	return in.server.finder.Node(ctx, ask)
}

// keepLease renews the lease until ctx ends, and ends the incarnation if it is told to.
func (in *incarnation) keepLease(ctx context.Context) {
	log, wasLapsed := in.server.log, false
	err := in.lease.Keep(ctx, func() {
		lapsed := in.lapsed() > 0
		if _, cause := in.lease.Blind(); lapsed && !wasLapsed {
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

// lapsed returns for how long the server has been unable to serve.
func (in *incarnation) lapsed() time.Duration {
	if in.server.vitals == nil {
		return in.lease.Lapsed()
	}
	blind, _ := in.lease.Blind()
	return max(0, blind-max(blindAfter, in.server.config.Lease))
}

// mayBegin says why a call cannot begin without the lease. A built-in server's can: it is confirmed as it ends.
func (in *incarnation) mayBegin(ctx context.Context) error {
	if blind, failure := in.lease.Blind(); in.server.vitals != nil && failure == nil && blind < blindAfter && !in.lease.Revoked() {
		return nil
	}
	return in.confirm(ctx)
}

var errLapsed = errors.New("its lease has lapsed")

// confirm stands in for the lease. A user's program is promised that Serve makes no call, so it has to do without.
func (in *incarnation) confirm(ctx context.Context) error {
	if in.server.vitals == nil {
		return errLapsed
	}
	return in.lease.Confirm(ctx)
}
