// Package hosttest stands in for a region server in tests of a host and what is built on it.
package hosttest

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/rootmeta/rootmeta/region"
	"github.com/rootmeta/rootmeta/regionserver"
)

// An Owner opens and closes regions on a Handler as a test tells it to, with no master and no lease.
type Owner struct {
	Handler regionserver.Handler
	// Lapsed makes every call end as one does whose lease ran out while it ran.
	Lapsed atomic.Bool

	mu   sync.RWMutex
	open []*served
}

type served struct {
	route region.Route
	calls sync.WaitGroup
}

// Open has the Handler open a region, and then serves it.
func (o *Owner) Open(ctx context.Context, route region.Route, predecessors ...region.Region) error {
	if err := o.Handler.Open(ctx, regionserver.Assignment{Route: route, Predecessors: predecessors}); err != nil {
		return err
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.open = append(o.open, &served{route: route})
	return nil
}

// Close stops serving an open region, waits for its calls, and has the Handler close it.
func (o *Owner) Close(ctx context.Context, route region.Route, reason regionserver.Reason) error {
	o.mu.Lock()
	i := slices.IndexFunc(o.open, func(s *served) bool { return s.route == route })
	closing := o.open[i]
	o.open = slices.Delete(o.open, i, i+1)
	o.mu.Unlock()
	closing.calls.Wait()
	return o.Handler.Close(ctx, regionserver.Release{Route: route, Reason: reason})
}

// Serve does as [regionserver.Server.Serve] does.
func (o *Owner) Serve(ctx context.Context, table, key string, f func(context.Context, region.Route) error) error {
	s := o.enter(table, key)
	if s == nil {
		return region.Errorf(region.ErrStaleRoute, "not the owner")
	}
	defer s.calls.Done()
	err := f(ctx, s.route)
	if o.Lapsed.Load() {
		return region.Errorf(region.ErrUnknownOutcome, "the lease ran out")
	}
	return err
}

func (o *Owner) enter(table, key string) *served {
	o.mu.RLock()
	defer o.mu.RUnlock()
	for _, s := range o.open {
		if s.route.Table == table && s.route.Contains(key) {
			s.calls.Add(1)
			return s
		}
	}
	return nil
}

// Rate returns 0: requests are not counted.
func (*Owner) Rate(region.Route) float64 { return 0 }
