// Package regionserver lets a Go program own regions: it joins a group, is told which key ranges
// to open and close, and asks before each request whether the key is still its own.
//
// It promises that while [Server.Serve] succeeds for a key on one server, it succeeds on no
// other, provided that clocks run at about the same rate. That rests on a lease, which the server
// renews through any node of the cluster, so serving never depends on the master. A process that is
// frozen inside a call may still write elsewhere when it thaws, lease or no lease: fence your own
// storage with the route's epoch.
//
// A server that has been declared dead closes its regions as [Lost] and joins again by itself.
// A region that gets no requests costs about two hundred bytes, and no goroutine or timer.
package regionserver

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
	"github.com/rootmeta/rootmeta/internal/capability"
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

// A Server is one member of a group. Its methods are safe to call side by side.
type Server struct {
	config  Config
	handler Handler
	vitals  capability.Vitals // nil in a user's program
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

// Join makes this program a region server, and returns once it holds its lease. It waits for a
// master for as long as ctx allows; ctx has no effect after that. The handler may be called before
// Join returns.
func Join(ctx context.Context, config Config, handler Handler) (*Server, error) {
	builtin, isBuiltin := handler.(capability.Builtin)
	config, err := config.complete(isBuiltin)
	if err != nil {
		return nil, err
	}
	if handler == nil {
		return nil, region.Errorf(region.ErrInvalid, "a region server needs a Handler")
	}
	s := &Server{
		config:  config,
		handler: handler,
		log:     config.Logger.With("server", config.Endpoint),
		pool:    rpc.NewPool(rpc.Credentials{TLS: config.TLS, Token: config.Token}, config.DialOptions...),
		stopped: make(chan struct{}),
		done:    make(chan struct{}),
	}
	if host, _, _ := net.SplitHostPort(config.Endpoint); net.ParseIP(host).IsUnspecified() || strings.HasPrefix(config.Endpoint, ":") {
		s.log.Warn("the Endpoint names no host, so callers on other machines cannot reach it, and copies there will take its place")
	}
	if isBuiltin {
		s.vitals = builtin.Vitals()
	}
	if s.finder, err = discover.New(config.Cluster, s.pool, s.log, discover.WithTLS(config.TLS)); err != nil {
		return nil, errors.Join(err, s.pool.Close())
	}
	first, err := s.join(ctx)
	if err != nil {
		s.disconnect()
		return nil, err
	}
	s.current.Store(first)
	ctx, s.stop = context.WithCancelCause(context.WithoutCancel(ctx))
	go s.run(ctx, first)
	return s, nil
}

// run serves as one incarnation after another, until the server is shut down.
func (s *Server) run(ctx context.Context, in *incarnation) {
	defer close(s.stopped)
	for {
		born := time.Now()
		in.run(ctx)
		if wait.Sleep(ctx, rejoinEvery-time.Since(born)) != nil {
			return
		}
		for in = nil; in == nil; {
			if ctx.Err() != nil || s.leaving.Load() {
				return
			}
			var err error
			if in, err = s.join(ctx); errors.Is(err, region.ErrExists) {
				s.log.Error("stopping", "error", err)
				s.evicted = err
				return
			} else if err != nil && ctx.Err() == nil {
				s.log.Error("cannot join again", "error", err)
				_ = wait.Sleep(ctx, rejoinEvery) // The next round sees the same error.
			}
		}
		s.current.Store(in)
	}
}

// Done closes when the server has stopped for good: after [Server.Shutdown], or because a newer
// program has joined with the same Endpoint. [Server.Err] then says so, as [region.ErrExists].
func (s *Server) Done() <-chan struct{} { return s.stopped }

// Err returns why the server has stopped by itself, or nil.
func (s *Server) Err() error {
	select {
	case <-s.stopped:
		return s.evicted
	default:
		return nil
	}
}

// Regions returns how many regions are open.
func (s *Server) Regions() int {
	return s.current.Load().regions.size()
}

// Leased reports whether the server holds its lease, without which it serves nothing.
func (s *Server) Leased() bool {
	return s.current.Load().lease.Held()
}

// Rate returns the recent requests a second of a region, or 0 if it is not open here.
func (s *Server) Rate(r region.Route) float64 {
	in := s.current.Load()
	if o := in.regions.exactly(r); o != nil {
		rate, _ := in.meter.rate(o)
		return rate
	}
	return 0
}

// Shutdown has the master hand the server's regions to others, closes any that nobody can take,
// and leaves the cluster. If no master answers for two seconds, it closes them all and leaves the
// rest to failover. If ctx is done, or ends meanwhile, it closes them as [Lost] and tells nobody.
// It returns an error only if some region did not close in time.
func (s *Server) Shutdown(ctx context.Context) error {
	if s.leaving.Swap(true) {
		<-s.done
		return s.failure
	}
	defer close(s.done)
	defer s.disconnect()

	if s.Err() != nil {
		return nil
	}
	err := s.handOver(ctx)
	if err != nil && ctx.Err() == nil {
		s.log.Warn("leaving without handing regions over", "error", err)
	}
	if ctx.Err() != nil {
		s.stop(errAbandoned)
	} else {
		s.stop(errLeaving)
	}
	<-s.stopped

	if n := s.stuck.size(); n > 0 {
		s.failure = fmt.Errorf("the handler has not finished with %d of the server's regions after %v", n, s.config.HandlerTimeout)
	} else if err == nil {
		if _, err := s.leave(ctx, true); err != nil {
			s.log.Warn("the master has not heard that this server has left, and will wait out its lease", "error", err)
		}
	}
	return s.failure
}

// handOver returns once the master has moved away all that it can.
func (s *Server) handOver(ctx context.Context) error {
	backoff := newBackoff()
	for answered, ended := time.Now(), ctx.Err(); ended == nil; ended = backoff.Sleep(ctx) {
		done, err := s.leave(ctx, false)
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

func (s *Server) leave(ctx context.Context, closed bool) (done bool, err error) {
	request := &wire.LeaveRequest{Incarnation: s.current.Load().id, Closed: closed}
	reply, err := askMaster(ctx, s, wire.MembershipClient.Leave, request)
	return reply.GetDone(), err
}

func (s *Server) disconnect() {
	if err := errors.Join(s.finder.Close(), s.pool.Close()); err != nil {
		s.log.Warn("closing connections", "error", err)
	}
}

// askMaster makes one attempt at a call of the Membership service.
func askMaster[Request, Reply any](ctx context.Context, s *Server,
	method func(wire.MembershipClient, context.Context, *Request, ...grpc.CallOption) (*Reply, error), request *Request,
) (reply *Reply, err error) {
	const callTimeout = 2 * time.Second // The master holds a poll for about half a second.
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	err = s.finder.Master(ctx, func(ctx context.Context, conn grpc.ClientConnInterface) (err error) {
		reply, err = method(wire.NewMembershipClient(conn), ctx, request)
		return err
	})
	return reply, err
}
