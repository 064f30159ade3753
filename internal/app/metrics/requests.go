package metrics

import (
	"context"
	"errors"
	"maps"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"

	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// A method holds the series of one method of one server.
type method struct {
	latency  prometheus.Observer
	ok       prometheus.Counter
	failures lazy[prometheus.Counter] // by outcome
}

// Interceptor counts and times a server's calls. gRPC refuses an unknown method before any
// interceptor, so callers cannot make up labels.
func (r *Registry) Interceptor(server string) grpc.UnaryServerInterceptor {
	stale, staleKind := r.staleRoutes.WithLabelValues(server), rpc.KindName(region.ErrStaleRoute)
	methods := &lazy[*method]{create: func(fullName string) *method {
		name := fullName[strings.LastIndexByte(fullName, '.')+1:] // "Rows/Get"
		counter := func(outcome string) prometheus.Counter { return r.requests.WithLabelValues(server, name, outcome) }
		return &method{latency: r.latency.WithLabelValues(server, name), ok: counter("ok"), failures: lazy[prometheus.Counter]{create: counter}}
	}}
	// A rate misses the first event of a series that does not begin at 0.
	for _, name := range []string{"Rows/Get", "Rows/Scan", "Rows/Write", "Objects/Call", "Objects/Deliver", "Index/Lookup", "Index/List"} {
		r.requests.WithLabelValues(server, name, rpc.KindName(region.ErrDamaged))
	}
	return func(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
		began := time.Now()
		reply, err := handler(ctx, request)
		m := methods.get(info.FullMethod)
		m.latency.Observe(time.Since(began).Seconds())
		if err != nil {
			outcome := outcomeOf(err)
			m.failures.get(outcome).Inc()
			if outcome == staleKind {
				stale.Inc()
			}
			return reply, err
		}
		m.ok.Inc()
		if lookup, ok := reply.(*wire.LookupResponse); ok { // It refuses its queries one by one.
			for _, answer := range lookup.GetAnswers() {
				if answer.GetError().GetKind() == staleKind {
					stale.Inc()
				}
			}
		}
		return reply, nil
	}
}

func outcomeOf(err error) string {
	if errors.Is(err, context.Canceled) { // The caller left, as every long poll's does in the end.
		return "canceled"
	}
	return rpc.KindName(err)
}

// A lazy is a small map whose values are made when they are first wanted. Reading takes no lock.
type lazy[V any] struct {
	create func(key string) V
	adding sync.Mutex
	values atomic.Pointer[map[string]V]
}

func (l *lazy[V]) get(key string) V {
	if values := l.values.Load(); values != nil {
		if v, ok := (*values)[key]; ok {
			return v
		}
	}
	l.adding.Lock()
	defer l.adding.Unlock()
	values := map[string]V{}
	if old := l.values.Load(); old != nil {
		maps.Copy(values, *old)
	}
	if _, ok := values[key]; !ok {
		values[key] = l.create(key)
	}
	l.values.Store(&values)
	return values[key]
}
