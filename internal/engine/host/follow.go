package host

import (
	"context"
	"slices"

	"github.com/rootmeta/rootmeta/internal/engine/follower"
	"github.com/rootmeta/rootmeta/internal/engine/rows"
	"github.com/rootmeta/rootmeta/internal/engine/shard"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// Follow is [follower.Set.Follow], for those of the regions that are not served here. Open promotes the copy of its region.
func (h *Host) Follow(routes []region.Route, report follower.Reporter) {
	h.mu.RLock()
	defer h.mu.RUnlock()
	h.copies.Follow(slices.DeleteFunc(slices.Clone(routes), func(r region.Route) bool { return !h.mayCopy(r.Region) }), report)
}

// mayCopy needs mu, until the copy has begun.
func (h *Host) mayCopy(r region.Region) bool { return h.regions[r] == nil && h.ctx.Err() == nil }

// preload follows a region for a while, and returns once the copy has caught up.
func (h *Host) preload(ctx context.Context, route region.Route) error {
	exists, err := shard.Exists(ctx, h.shard.Store, route.Region)
	var c *follower.Copy
	h.mu.RLock()
	if err == nil && exists && h.mayCopy(route.Region) {
		c, err = h.copies.Preload(route.Region)
	}
	if h.mu.RUnlock(); c == nil {
		return err
	}
	return c.AwaitLoaded(ctx)
}

// Copy is [follower.Set.Holding].
func (h *Host) Copy(table, key string) (of region.Region, state *rows.State, followed bool) {
	return h.copies.Holding(table, key)
}

// Followed tells the target's region how far a follower has come, so that it keeps the journal for it.
// It reports whether the follower has all that there is.
func (h *Host) Followed(ctx context.Context, t *wire.Target, f *wire.Follower) (latest bool, err error) {
	err = h.Observe(ctx, t, func(route region.Route) error {
		r, err := h.ForReading(ctx, route)
		if latest = r == nil; latest {
			return err
		}
		a, err := r.Activate(ctx)
		if err == nil {
			a.Shard.Followed(shard.FollowerStatus{Server: f.GetServer(), JournalID: f.GetJournalId(), ImageID: f.GetImageId()})
			own := a.Shard.Status()
			latest = f.GetJournalId() == own.JournalID && f.GetImageId() == own.ImageID
		}
		return err
	})
	return latest && err == nil, err
}
