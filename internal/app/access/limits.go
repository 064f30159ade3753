package access

import (
	"cmp"
	"context"
	"sync/atomic"

	"google.golang.org/grpc"

	"github.com/rootmeta/rootmeta/internal/app/memlimit"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/region"
)

// The defaults of [Limits].
const (
	DefaultRequests     = 4096
	DefaultWatchers     = 16_384
	DefaultRequestBytes = 32 << 20
)

const (
	maxMemberCalls = 16_384
	maxStreams     = 64
	maxProbes      = 256
	maxNodeCalls   = 16_384
)

// Limits bound what one server has in flight. Zero values are defaults.
type Limits struct {
	Requests int
	// Watchers counts open polls. A watch has one for each region of .META. that it follows.
	Watchers int
	// RequestBytes is for large requests, and as much again for large replies. Memory is the process's, and may be nil.
	RequestBytes int64
	Memory       *memlimit.Gauge
}

// A class is a kind of call that has room of its own, so that no other kind can crowd it out.
type class int

const (
	classRequests class = iota
	classWatchers
	classMembers // leases, heartbeats, and asking where the master is
	classRelays  // what a gateway passes on, which needs room among the requests as well
	classStreams
	classProbes
	classNodes // what the cluster's own nodes ask when its usual class is full
	classes
)

var classNames = [classes]string{
	classRequests: "requests in flight (--max-requests)", classWatchers: "watchers (--max-watchers)", classMembers: "calls from region servers",
	classRelays: "requests being passed on (--max-requests)", classStreams: "streams", classProbes: "probes", classNodes: "calls from other nodes",
}

// A Limiter refuses at once what a server has no room for. A call costs it two atomic additions.
type Limiter struct {
	limit             [classes]int64
	busy              [classes]atomic.Int64
	bytes, relayBytes budgets
	memory            *memlimit.Gauge
	secrets           *rpc.Tokens // If the cluster has none, a node's word is taken.
}

// NewLimiter returns a limiter. The secrets may be nil.
func NewLimiter(limits Limits, secrets *rpc.Tokens) *Limiter {
	requests, bytes := int64(cmp.Or(limits.Requests, DefaultRequests)), cmp.Or(limits.RequestBytes, DefaultRequestBytes)
	memory := cmp.Or(limits.Memory, &memlimit.Gauge{})
	return &Limiter{bytes: newBudgets(bytes, memory), relayBytes: newBudgets(bytes, memory), memory: memory, secrets: secrets, limit: [classes]int64{
		classRequests: requests, classRelays: requests, classWatchers: int64(cmp.Or(limits.Watchers, DefaultWatchers)),
		classMembers: maxMemberCalls, classStreams: maxStreams, classProbes: maxProbes, classNodes: maxNodeCalls,
	}}
}

func (l *Limiter) take(c class) bool {
	if l.busy[c].Add(1) > l.limit[c] {
		l.busy[c].Add(-1)
		return false
	}
	return true
}

func (l *Limiter) enter(ctx context.Context, name string) (class, error) {
	c := methods[name].class
	if methods[name].size != small {
		if err := l.memory.Check(); err != nil && !l.fromNode(ctx) {
			return c, err
		}
	}
	if l.take(c) {
		return c, nil
	}
	if l.fromNode(ctx) {
		if c = classNodes; l.take(c) {
			return c, nil
		}
	}
	return c, region.Errorf(region.ErrUnavailable, "the server is overloaded: it has its limit of %d %s", l.limit[c], classNames[c])
}

// Unary is the interceptor for calls. Its messages are of any type because gRPC's are.
func (l *Limiter) Unary(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	c, err := l.enter(ctx, info.FullMethod)
	if err != nil {
		return nil, err
	}
	defer l.busy[c].Add(-1)
	if methods[info.FullMethod].class == classRelays {
		ctx = context.WithValue(ctx, relayedKey{}, tokenOf(ctx))
	}
	return handler(ctx, request)
}

// Stream is the interceptor for streams.
func (l *Limiter) Stream(server any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	c, err := l.enter(stream.Context(), info.FullMethod)
	if err != nil {
		return err
	}
	defer l.busy[c].Add(-1)
	return handler(server, stream)
}
