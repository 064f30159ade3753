package host

import (
	"cmp"
	"context"
	"errors"

	"github.com/rootmeta/rootmeta/internal/member"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/region"
)

// Before a retirement, checkpoints are taken while more than smallBacklogBytes are left in memory.
const (
	maxPreparations   = 2
	smallBacklogBytes = 512 << 10
)

// Open takes up a region. Unless it has predecessors or was being followed, that waits for no I/O:
// the first request does the rest.
func (h *Host) Open(ctx context.Context, a member.Assignment) error {
	h.opens.Add(1)
	if len(a.Predecessors) > 0 {
		if err := h.derive(ctx, a); err != nil {
			return err
		}
	} else if !h.copies.Promotable(a.Route.Region) {
		h.noteOpened(a.Route)
		return nil
	}
	r, err := h.ForWriting(a.Route)
	if err != nil {
		return err
	}
	// Another server would find the same store, so a failure is for the region's requests to report.
	if len(a.Predecessors) > 0 {
		_, _ = r.Activate(ctx)
	} else {
		r.beginRecovery() // The route is published meanwhile.
	}
	return nil
}

// Close lets go of a region. If retiring it fails, its successors' Open does that.
func (h *Host) Close(ctx context.Context, release member.Release) (err error) {
	h.engine.Announce(release.Route.Table) // It ends the watches of an index.
	if release.Reason == member.Retiring {
		err = h.retire(ctx, release.Route)
	}
	defer h.resting.Remove(assignment{release.Route.Region, release.Route.Epoch})
	r := h.hosted(release.Route)
	if r == nil {
		return err
	}
	r.close(release.Reason == member.Retiring || release.Reason == member.Moving)
	h.forget(r)
	return err
}

func (h *Host) forget(r *Region) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.regions[r.route.Region] == r {
		delete(h.regions, r.route.Region)
	}
}

func (h *Host) retire(ctx context.Context, route region.Route) error {
	r, err := h.ForWriting(route)
	if err != nil {
		return err
	}
	r.endBackground()
	a, err := r.Activate(ctx)
	if err != nil {
		return err
	}
	_, err = a.Shard.Retire(ctx)
	return err
}

// Prepare does what would otherwise lengthen the pause of a change. It checkpoints a region that is
// served here and is to retire, and loads and follows one that is served elsewhere.
func (h *Host) Prepare(ctx context.Context, current region.Route, retiring bool) error {
	if err := h.owner.CheckStore(ctx); err != nil { // A change would close the only copy of the region.
		return err
	}
	var r *Region
	err := h.Observe(ctx, rpc.Target(current, current.Start), func(route region.Route) (err error) {
		if retiring {
			r, err = h.ForWriting(route)
		}
		return err
	})
	if errors.Is(err, region.ErrStaleRoute) {
		return h.preload(ctx, current)
	} else if err != nil || !retiring {
		return err
	}
	return r.inBackground(ctx, func(ctx context.Context, a *Active) error {
		// Successors inherit the chunks, but not the journal that can stand in for the newest of them.
		if err := r.mendIfDamaged(ctx, a.Shard.ReadBack(ctx)); err != nil {
			return err
		}
		for range maxPreparations {
			before := r.memory.Load()
			if before <= smallBacklogBytes {
				break
			}
			if _, _, err := a.Shard.Checkpoint(ctx); err != nil {
				return err
			}
			if r.memory.Load() > before/2 { // Writers keep pace, so another would gain nothing.
				break
			}
		}
		return nil
	})
}

// Measure returns a region's size. It does not keep the region from being let go.
func (h *Host) Measure(ctx context.Context, route region.Route) (size member.Size, err error) {
	if known, ok := h.resting.Get(assignment{route.Region, route.Epoch}); ok && h.hosted(route) == nil {
		return known.size, nil
	}
	r, err := h.uncounted(ctx, route)
	if err != nil || r == nil {
		return size, err
	}
	a, err := r.Activate(ctx)
	if err == nil {
		size, err = a.State.Measure()
		err = cmp.Or(err, r.Confirm(a))
	}
	return size, err
}
