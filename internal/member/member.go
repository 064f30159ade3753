// Package member is a region server's part in the cluster: it joins, keeps its lease, takes the master's
// commands, and knows which regions are open and which calls are running in them.
//
// It does not say what a call may do when the lease has lapsed. That is for its two wrappers: package
// regionserver, for users' own programs, and package owner, for the row store.
package member

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/coord/discover"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

const (
	// masterPatience is how long a master may be silent before that is logged, or Shutdown does without it.
	masterPatience = 2 * time.Second
	// rejoinEvery is the least time from the start of one incarnation to the next.
	rejoinEvery = time.Second
)

// A Member is one server of a group. Its methods are safe to call side by side.
type Member struct {
	config  Config
	handler Handler
	kind    Kind
	log     *slog.Logger
	pool    *rpc.Pool
	finder  *discover.Finder

	caps    caps
	current atomic.Pointer[incarnation]
	// stuck holds the regions whose Open or Close ran out of time and has still not returned.
	// It outlasts an incarnation, as those calls do.
	stuck         index
	stuckMeasures atomic.Int32

	leaving atomic.Bool
	stop    context.CancelCauseFunc
	stopped chan struct{} // closed when run returns
	evicted error         // why, if not for Shutdown; set before that
	done    chan struct{} // closed when the first Shutdown returns
	failure error         // what it returned
}

// New returns a member that has not joined, and so owns nothing.
func New(config Config, kind Kind) (*Member, error) {
	config, err := config.complete()
	if err != nil {
		return nil, err
	}
	m := &Member{
		config:  config,
		kind:    kind,
		log:     config.Logger.With("server", config.Endpoint),
		pool:    rpc.NewPool(rpc.Credentials{TLS: config.TLS, Token: config.Token}, config.DialOptions...),
		stopped: make(chan struct{}),
		done:    make(chan struct{}),
	}
	if host, _, _ := net.SplitHostPort(config.Endpoint); net.ParseIP(host).IsUnspecified() || strings.HasPrefix(config.Endpoint, ":") {
		m.log.Warn("the Endpoint names no host, so callers on other machines cannot reach it, and copies there will take its place")
	}
	if m.finder, err = discover.New(config.Cluster, m.pool, m.log, config.TLS); err != nil {
		return nil, errors.Join(err, m.pool.Close())
	}
	return m, nil
}

// Config returns the member's, with its defaults.
func (m *Member) Config() Config { return m.config }

// AskNode makes a call to whichever node answers.
func (m *Member) AskNode(ctx context.Context, call func(context.Context, grpc.ClientConnInterface) error) error {
	return m.finder.Node(ctx, call)
}

// Join returns once the member holds its lease. It waits for a master for as long as ctx allows; ctx has
// no effect after that. If it fails, the member is of no more use.
func (m *Member) Join(ctx context.Context, handler Handler) error {
	m.handler = handler
	first, err := m.join(ctx)
	if err != nil {
		m.disconnect()
		return err
	}
	m.current.Store(first)
	ctx, m.stop = context.WithCancelCause(context.WithoutCancel(ctx))
	go m.run(ctx, first)
	return nil
}

// run serves as one incarnation after another, until the server is shut down.
func (m *Member) run(ctx context.Context, in *incarnation) {
	defer close(m.stopped)
	for {
		born := time.Now()
		in.run(ctx)
		if wait.Sleep(ctx, rejoinEvery-time.Since(born)) != nil {
			return
		}
		for in = nil; in == nil; {
			if ctx.Err() != nil || m.leaving.Load() {
				return
			}
			var err error
			if in, err = m.join(ctx); errors.Is(err, region.ErrExists) {
				m.log.Error("stopping", "error", err)
				m.evicted = err
				return
			} else if err != nil && ctx.Err() == nil {
				m.log.Error("cannot join again", "error", err)
				_ = wait.Sleep(ctx, rejoinEvery) // The next round sees the same error.
			}
		}
		m.current.Store(in)
	}
}

// Done closes when the member has stopped for good.
func (m *Member) Done() <-chan struct{} { return m.stopped }

// Err returns why the server has stopped by itself, or nil.
func (m *Member) Err() error {
	select {
	case <-m.stopped:
		return m.evicted
	default:
		return nil
	}
}

// Regions returns how many regions are open.
func (m *Member) Regions() int {
	return m.current.Load().regions.size()
}

// Leased reports whether the server holds its lease, without which it serves nothing.
func (m *Member) Leased() bool {
	return m.current.Load().lease.Held()
}

// Rate returns the recent requests a second of a region, or 0 if it is not open here.
func (m *Member) Rate(r region.Route) float64 {
	in := m.current.Load()
	if o := in.regions.exactly(r); o != nil {
		rate, _ := in.meter.rate(o)
		return rate
	}
	return 0
}

// Shutdown is as regionserver.Server.Shutdown describes it. The member must have joined.
func (m *Member) Shutdown(ctx context.Context) error {
	if m.leaving.Swap(true) {
		<-m.done
		return m.failure
	}
	defer close(m.done)
	defer m.disconnect()

	if m.Err() != nil {
		return nil
	}
	err := m.handOver(ctx)
	if err != nil && ctx.Err() == nil {
		m.log.Warn("leaving without handing regions over", "error", err)
	}
	if ctx.Err() != nil {
		m.stop(errAbandoned)
	} else {
		m.stop(errLeaving)
	}
	<-m.stopped

	if n := m.stuck.size(); n > 0 {
		m.failure = fmt.Errorf("the handler has not finished with %d of the server's regions after %v", n, m.config.HandlerTimeout)
	} else if err == nil {
		if _, err := m.leave(ctx, true); err != nil {
			m.log.Warn("the master has not heard that this server has left, and will wait out its lease", "error", err)
		}
	}
	return m.failure
}

// handOver returns once the master has moved away all that it can.
func (m *Member) handOver(ctx context.Context) error {
	backoff := newBackoff()
	for answered, ended := time.Now(), ctx.Err(); ended == nil; ended = backoff.Sleep(ctx) {
		done, err := m.leave(ctx, false)
		switch {
		case done:
			return nil
		case err == nil:
			answered = time.Now()
		case !transient(err) || time.Since(answered) >= masterPatience:
			return err
		}
	}
	return ctx.Err()
}

func (m *Member) leave(ctx context.Context, closed bool) (done bool, err error) {
	request := &wire.LeaveRequest{Incarnation: m.current.Load().id, Closed: closed}
	reply, err := askMaster(ctx, m, wire.MembershipClient.Leave, request)
	return reply.GetDone(), err
}

func (m *Member) disconnect() {
	if err := errors.Join(m.finder.Close(), m.pool.Close()); err != nil {
		m.log.Warn("closing connections", "error", err)
	}
}

// askMaster makes one attempt at a call of the Membership service.
func askMaster[Request, Reply any](ctx context.Context, m *Member,
	method func(wire.MembershipClient, context.Context, *Request, ...grpc.CallOption) (*Reply, error), request *Request,
) (reply *Reply, err error) {
	const callTimeout = 2 * time.Second // The master holds a poll for about half a second.
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	err = m.finder.Master(ctx, func(ctx context.Context, conn grpc.ClientConnInterface) (err error) {
		reply, err = method(wire.NewMembershipClient(conn), ctx, request)
		return err
	})
	return reply, err
}

// Confirm returns nil if the server had not been declared dead when it was called. It needs no clock, and asks the store.
func (m *Member) Confirm(ctx context.Context) error { return m.current.Load().lease.Confirm(ctx) }
