// Package admit decides how much a node takes on at once, at each of its doors: gRPC, HTTP and the proxy.
//
// A request is let in by its class, by its user's share and by its bytes. What there is no room for is refused
// as unavailable, which says that nothing was done. Who may call what is for package access.
package admit

import (
	"cmp"
	"context"

	"google.golang.org/grpc"

	"github.com/rootmeta/rootmeta/internal/app/memlimit"
	"github.com/rootmeta/rootmeta/internal/rpc"
)

// The defaults of [Limits].
const (
	DefaultRequests     = 4096
	DefaultWatchers     = 16_384
	DefaultRequestBytes = 32 << 20
)

// Limits bound what one server has in flight. Zero values are defaults.
type Limits struct {
	Requests int
	// Connections is for all the ports of a process. It is never more than half of its descriptors.
	Connections int
	// Watchers counts open polls. A watch has one for each region of .META. that it follows, or one for an object.
	Watchers int
	// RequestBytes is for large requests, and as much again for large replies. Memory is the process's, and may be nil.
	RequestBytes int64
	Memory       *memlimit.Gauge
}

func (l Limits) withDefaults() Limits {
	l.Requests, l.Watchers = cmp.Or(l.Requests, DefaultRequests), cmp.Or(l.Watchers, DefaultWatchers)
	l.RequestBytes, l.Memory = cmp.Or(l.RequestBytes, DefaultRequestBytes), cmp.Or(l.Memory, &memlimit.Gauge{})
	return l
}

// A class is a kind of call that has room of its own, so that no other kind can crowd it out.
type class int

const (
	classRequests class = iota
	classWatchers
	classMembers    // leases, heartbeats, and asking where the master is
	classRelays     // what a gateway passes on, which needs room among the requests as well
	classDeliveries // of messages, which neither crowd out callers nor wait behind them
	classRelayedWatchers
	classStreams
	classBatches // streams of calls, each of which has a class of its own as well
	classProbes
	classNodes // what the cluster's own nodes ask when its usual class is full
	classes
)

// relayed reports whether the calls of a class are passed on, with their callers' tokens.
func (c class) relayed() bool { return c == classRelays || c == classRelayedWatchers }

// A Limiter admits the calls to one gRPC port.
type Limiter struct {
	calls             [classes]*Quota
	tables            [classes]*fair // for the classes that calls of objects are in
	bytes, relayBytes budgets
	memory            *memlimit.Gauge
	secrets           *rpc.Tokens // If the cluster has none, a node's word is taken.
}

// NewLimiter returns a limiter. The secrets may be nil.
func NewLimiter(limits Limits, secrets *rpc.Tokens) *Limiter {
	limits = limits.withDefaults()
	calls := func(limit int, what string) *Quota { return NewQuota("server", limit, 1, what) }
	shares := func() *fair { return newFair(limits.Requests, limits.Requests/4) }
	tables := [classes]*fair{classRequests: shares(), classRelays: shares(), classDeliveries: shares()}
	return &Limiter{tables: tables, bytes: limits.budgets(), relayBytes: limits.budgets(), memory: limits.Memory, secrets: secrets, calls: [classes]*Quota{
		classRequests:   calls(limits.Requests, "requests in flight (--max-requests)"),
		classRelays:     calls(limits.Requests, "requests being passed on (--max-requests)"),
		classDeliveries: calls(limits.Requests, "deliveries of messages (--max-requests)"),
		classWatchers:   calls(limits.Watchers, "watchers (--max-watchers)"),
		classMembers:    calls(16_384, "calls from region servers"),
		classStreams:    calls(64, "streams"),
		classBatches:    calls(limits.Requests, "streams of batches (--max-requests)"),
		classProbes:     calls(256, "probes"),
		classNodes:      calls(16_384, "calls from other nodes"),

		classRelayedWatchers: calls(limits.Watchers, "watchers being passed on (--max-watchers)"),
	}}
}

// enter returns the quota that a call has taken one of.
func (l *Limiter) enter(ctx context.Context, c cost) (*Quota, error) {
	if c.size != small {
		if err := l.memory.Check(); err != nil && !l.privileged(ctx, c) {
			return nil, err
		}
	}
	quota := l.calls[c.class]
	err := quota.Take(1)
	if err != nil && l.privileged(ctx, c) {
		quota = l.calls[classNodes]
		err = quota.Take(1)
	}
	return quota, err
}

// Unary is the interceptor for calls. Its messages are of any type because gRPC's are.
func (l *Limiter) Unary(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	c := costs[info.FullMethod]
	quota, err := l.enter(ctx, c)
	if err != nil {
		return nil, err
	}
	defer quota.Give(1)
	if c.class.relayed() {
		ctx = rpc.Relaying(ctx, rpc.TokenOf(ctx))
	}
	if call, ok := callOf(request); ok {
		return withinTable(l.tables[c.class], call, func() (any, error) { return handler(ctx, request) })
	}
	return handler(ctx, request)
}

// Stream is the interceptor for streams.
func (l *Limiter) Stream(server any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	quota, err := l.enter(stream.Context(), costs[info.FullMethod])
	if err != nil {
		return err
	}
	defer quota.Give(1)
	return handler(server, stream)
}
