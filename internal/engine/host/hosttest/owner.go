// Package hosttest stands in for a region server in tests of a host and what is built on it.
package hosttest

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/rootmeta/rootmeta/internal/member"
	"github.com/rootmeta/rootmeta/region"
)

// An Owner opens and closes regions on a Handler as a test tells it to, with no master and no lease.
type Owner struct {
	Handler member.Handler
	// Lapsed makes every call end as one does whose lease ran out while it ran.
	Lapsed atomic.Bool

	mu    sync.RWMutex
	open  []region.Route
	calls map[region.Route]*sync.WaitGroup // kept after a close
}

// Open has the Handler open a region, and then serves it.
func (o *Owner) Open(ctx context.Context, route region.Route, predecessors ...region.Region) error {
	if err := o.Handler.Open(ctx, member.Assignment{Route: route, Predecessors: predecessors}); err != nil {
		return err
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.calls == nil {
		o.calls = map[region.Route]*sync.WaitGroup{}
	}
	o.open, o.calls[route] = append(o.open, route), &sync.WaitGroup{}
	return nil
}

// Close stops serving an open region, waits for its calls, and has the Handler close it.
func (o *Owner) Close(ctx context.Context, route region.Route, reason member.Reason) error {
	o.mu.Lock()
	o.open = slices.DeleteFunc(o.open, func(r region.Route) bool { return r == route })
	calls := o.calls[route]
	o.mu.Unlock()
	calls.Wait()
	return o.Handler.Close(ctx, member.Release{Route: route, Reason: reason})
}

// Enter begins a call in an open region.
func (o *Owner) Enter(_ context.Context, table, key string) (member.Call, error) {
	o.mu.RLock()
	defer o.mu.RUnlock()
	for _, r := range o.open {
		if r.Table == table && r.Contains(key) {
			o.calls[r].Add(1)
			return member.Call{Route: r}, nil
		}
	}
	return member.Call{}, region.Errorf(region.ErrStaleRoute, "not the owner")
}

// Leave ends a call.
func (o *Owner) Leave(_ context.Context, call member.Call) error {
	o.mu.RLock()
	defer o.mu.RUnlock()
	o.calls[call.Route].Done()
	if o.Lapsed.Load() {
		return region.Errorf(region.ErrUnknownOutcome, "the lease ran out")
	}
	return nil
}

// Rate returns 0: requests are not counted.
func (*Owner) Rate(region.Route) float64 { return 0 }

// Suspect does nothing: the store is never probed.
func (*Owner) Suspect() {}

// CheckStore finds nothing wrong.
func (*Owner) CheckStore(context.Context) error { return nil }

// Emptied finds nothing wrong.
func (*Owner) Emptied() error { return nil }
