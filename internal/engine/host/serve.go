package host

import (
	"context"
	"errors"

	"github.com/rootmeta/rootmeta/internal/engine/shard"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// An Owner knows which regions a server owns. A *regionserver.Server is one.
type Owner interface {
	Serve(ctx context.Context, table, key string, f func(context.Context, region.Route) error) error
	Rate(region.Route) float64
}

// Attach tells the host who knows what it owns.
func (h *Host[R, S]) Attach(owner Owner) { h.owner.Store(&owner) }

// Rate returns a region's requests a second. It must be called within Serve.
func (h *Host[R, S]) Rate(route region.Route) float64 { return (*h.owner.Load()).Rate(route) }

// Serve calls f while this server owns the target's key at just that epoch.
func (h *Host[R, S]) Serve(ctx context.Context, t *wire.Target, f func(region.Route) error) error {
	owner := h.owner.Load()
	if owner == nil {
		return region.Errorf(region.ErrUnavailable, "the server has not yet joined the cluster")
	}
	return (*owner).Serve(ctx, t.GetTable(), string(t.GetKey()), func(_ context.Context, route region.Route) error {
		if route.Epoch == t.GetEpoch() {
			err := f(route)
			if err != nil && errors.Is(err, region.ErrUnknownOutcome) {
				h.vitals.Suspect()
			}
			return err
		}
		stale := &region.Error{Kind: region.ErrStaleRoute, Message: "the route is out of date: the key is in " + route.String()}
		if route.Epoch > t.GetEpoch() {
			stale.Newer = []region.Route{route}
		}
		return stale
	})
}

// Observe is Serve for a request that changes nothing, and so is always safe to try again.
func (h *Host[R, S]) Observe(ctx context.Context, t *wire.Target, f func(region.Route) error) error {
	return rpc.Repeatable(h.Serve(ctx, t, f))
}

// hosted returns the region of a route, or nil if nobody has asked for it.
func (h *Host[R, S]) hosted(route region.Route) *Region[R, S] {
	h.mu.RLock()
	defer h.mu.RUnlock()
	if r := h.regions[route.Region]; r != nil && r.route.Epoch == route.Epoch {
		return r
	}
	return nil
}

// ForWriting returns the region of a route. It must be called within Serve, Open or Close, so that
// a Close is still to come.
func (h *Host[R, S]) ForWriting(route region.Route) (*Region[R, S], error) {
	if r := h.hosted(route); r != nil {
		return r.touch(), nil
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if r := h.regions[route.Region]; r != nil && r.route.Epoch == route.Epoch {
		return r, nil
	} else if r != nil || h.ctx.Err() != nil {
		return nil, ErrClosing(route.Region)
	}
	r := &Region[R, S]{host: h, route: route}
	r.ctx, r.cancel = context.WithCancel(h.ctx)               //nolint:gosec // It is kept, and called at the close.
	r.background, r.endBackground = context.WithCancel(r.ctx) //nolint:gosec // It is kept, and called at the close.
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
func (h *Host[R, S]) ForReading(ctx context.Context, route region.Route) (*Region[R, S], error) {
	if r := h.hosted(route); r != nil {
		return r.touch(), nil
	}
	if blank, err := h.blank(ctx, route); err != nil || blank {
		return nil, err
	}
	return h.ForWriting(route)
}

// Borrow is ForWriting, or unless create is set ForReading, for a request that does its slow part
// outside Serve, where a close would wait for it. The region may close at any time.
func (h *Host[R, S]) Borrow(ctx context.Context, route region.Route, create bool) (r *Region[R, S], err error) {
	if r = h.hosted(route); r != nil {
		return r.touch(), nil
	} else if create {
		return h.adopt(ctx, route)
	}
	return h.outsideServe(ctx, route)
}

// outsideServe is ForReading for work that is no request. Serve would count one, so it is entered
// only for a region that is not hosted.
func (h *Host[R, S]) outsideServe(ctx context.Context, route region.Route) (r *Region[R, S], err error) {
	if r = h.hosted(route); r != nil {
		return r, nil
	}
	if blank, err := h.blank(ctx, route); err != nil || blank {
		return nil, err
	}
	return h.adopt(ctx, route)
}

func (h *Host[R, S]) adopt(ctx context.Context, route region.Route) (r *Region[R, S], err error) {
	err = h.Observe(ctx, rpc.Target(route, route.Start), func(route region.Route) (err error) {
		r, err = h.ForWriting(route)
		return err
	})
	return r, err
}

// blank reports whether a region that is not hosted has no files. The answer holds until it is:
// an earlier owner that claims it later finds itself dead before it writes.
func (h *Host[R, S]) blank(ctx context.Context, route region.Route) (bool, error) {
	key := assignment{route.Region, route.Epoch}
	if known, ok := h.resting.Get(key); ok {
		return known.blank, nil
	}
	exists, err := shard.Exists(ctx, h.shard.Store, route.Region)
	if err != nil || exists {
		return false, refusal(route.Region, err)
	}
	h.resting.ContainsOrAdd(key, rest{blank: true})
	return true, nil
}

// ErrClosing returns the error of a request that has met the close of its region.
func ErrClosing(r region.Region) error {
	return region.Errorf(region.ErrUnavailable, "region %s is closing", r.Name())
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
func (h *Host[R, S]) Charge(route region.Route, units float64) {
	if units <= 0 {
		return
	}
	if r := h.hosted(route); r != nil {
		r.charged.Add(int64(1000 * units))
	}
}

// Charged returns what has been charged since it was last asked.
func (h *Host[R, S]) Charged(route region.Route) float64 {
	if r := h.hosted(route); r != nil {
		return float64(r.charged.Swap(0)) / 1000
	}
	return 0
}
