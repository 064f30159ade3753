package host

import (
	"context"
	"errors"

	"github.com/rootmeta/rootmeta/internal/engine/rows"
	"github.com/rootmeta/rootmeta/internal/engine/shard"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/region"
)

// hosted returns the region of a route, or nil if nobody has asked for it.
func (h *Host) hosted(route region.Route) *Region {
	h.mu.RLock()
	defer h.mu.RUnlock()
	if r := h.regions[route.Region]; r != nil && r.route.Epoch == route.Epoch {
		return r
	}
	return nil
}

// ForWriting returns the region of a route. It must be called within a [Call], Open or Close, so that
// a Close is still to come.
func (h *Host) ForWriting(route region.Route) (*Region, error) {
	if r := h.hosted(route); r != nil {
		return r.touch(), nil
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if r := h.regions[route.Region]; r != nil && r.route.Epoch == route.Epoch {
		return r, nil
	} else if r != nil || h.ctx.Err() != nil {
		return nil, rows.ErrClosing(route.Region)
	}
	r := &Region{host: h, route: route}
	r.ctx, r.cancel = context.WithCancel(h.ctx)
	r.background, r.endBackground = context.WithCancel(r.ctx)
	if r.copied = h.copies.Take(route.Region); r.copied != nil {
		r.state = r.copied.State
	} else {
		r.state = h.engine.NewState(route.Region)
	}
	h.regions[route.Region] = r
	h.resting.Remove(assignment{route.Region, route.Epoch})
	return r, nil
}

// ForReading is ForWriting, but returns nil if the region has no files.
func (h *Host) ForReading(ctx context.Context, route region.Route) (*Region, error) {
	if r := h.hosted(route); r != nil {
		return r.touch(), nil
	}
	if blank, err := h.blank(ctx, route); err != nil || blank {
		return nil, err
	}
	return h.ForWriting(route)
}

// Borrow is ForWriting, or unless create is set ForReading, for a request that does its slow part
// outside a [Call], where a close would wait for it. The region may close at any time.
func (h *Host) Borrow(ctx context.Context, route region.Route, create bool) (r *Region, err error) {
	if r = h.hosted(route); r != nil {
		return r.touch(), nil
	} else if create {
		return h.adopt(ctx, route)
	}
	return h.uncounted(ctx, route)
}

// uncounted is ForReading for work that is no request. A [Call] would count as one, so that is entered
// only for a region that is not hosted.
func (h *Host) uncounted(ctx context.Context, route region.Route) (r *Region, err error) {
	if r = h.hosted(route); r != nil {
		return r, nil
	}
	if blank, err := h.blank(ctx, route); err != nil || blank {
		return nil, err
	}
	return h.adopt(ctx, route)
}

// adopt hosts a region for work that is no request.
func (h *Host) adopt(ctx context.Context, route region.Route) (*Region, error) {
	call, err := h.Enter(ctx, rpc.Target(route, route.Start))
	if err != nil {
		return nil, err
	}
	r, err := h.ForWriting(call.Route)
	return r, rpc.Repeatable(call.Leave(ctx, err))
}

// blank reports whether a region that is not hosted has no files. The answer holds until it is:
// an earlier owner that claims it later finds itself dead before it writes.
func (h *Host) blank(ctx context.Context, route region.Route) (bool, error) {
	key := assignment{route.Region, route.Epoch}
	if known, ok := h.resting.Get(key); ok {
		return known.blank, nil
	}
	exists, err := shard.Exists(ctx, h.shard.Store, route.Region)
	if err != nil || exists {
		return false, refusal(route.Region, err)
	}
	if err := h.owner.CheckStore(ctx); err != nil { // In a store that has been emptied, no region has files.
		if emptied := h.owner.Emptied(); emptied != nil {
			err = lostWithStore(route, emptied)
		}
		return false, refusal(route.Region, err)
	}
	h.resting.ContainsOrAdd(key, rest{blank: true})
	return true, nil
}

// lostWithStore returns the error of a region that was not in the cache when the store was emptied.
// One of a system table may have a follower to answer for it.
func lostWithStore(route region.Route, emptied error) error {
	if region.IsSystem(route.Table) {
		return emptied
	}
	return region.Errorf(region.ErrDamaged, "this server has no copy of it, so a savepoint needs --salvage: %v", emptied)
}

// refusal gives a kind to an error that kept a request from being carried out.
func refusal(r region.Region, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, shard.ErrFenced), errors.Is(err, shard.ErrRetired):
		return region.Errorf(region.ErrStaleRoute, "region %s is no longer served here: %v", r.Name(), err)
	case errors.Is(err, region.ErrDamaged), errors.Is(err, region.ErrInvalid): // the latter, a newer format
		return region.Errorf(region.ErrDamaged, "region %s: %v", r.Name(), err)
	case errors.Is(err, region.ErrStaleRoute):
		return err
	default:
		return region.Errorf(region.ErrUnavailable, "region %s: %v", r.Name(), err)
	}
}

// Charge notes work that a call has done on a region, beyond the one unit that every call counts as.
func (h *Host) Charge(route region.Route, units float64) {
	if units <= 0 {
		return
	}
	if r := h.hosted(route); r != nil {
		r.charged.Add(int64(1000 * units))
	}
}

// Charged returns what has been charged since it was last asked.
func (h *Host) Charged(route region.Route) float64 {
	if r := h.hosted(route); r != nil {
		return float64(r.charged.Swap(0)) / 1000
	}
	return 0
}
