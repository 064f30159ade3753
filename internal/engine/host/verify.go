package host

import (
	"cmp"
	"context"

	"github.com/rootmeta/rootmeta/internal/engine/shard"
	"github.com/rootmeta/rootmeta/internal/member"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// Verify says why a region cannot be recovered from the store, read or written, if it cannot. What
// the server holds of it does not count, since that goes with the server.
func (h *Host) Verify(ctx context.Context, route region.Route, mode wire.Verify_Mode) error {
	if err := h.owner.Emptied(); err != nil {
		return region.Errorf(region.ErrUnavailable, "%s%v", member.Unwritable, err)
	}
	r, err := h.uncounted(ctx, route)
	if err != nil {
		return err
	}
	if r != nil {
		err := r.verify(ctx, mode)
		if err != nil || mode != wire.Verify_MODE_QUICK {
			r.noteDamage(err)
		}
		if err != nil {
			return err
		}
	}
	if err := cmp.Or(shard.Probe(ctx, h.shard.Store, route.Region, r != nil), h.memory.stalled(route.Table)); err != nil {
		return region.Errorf(region.ErrUnavailable, "%s%v", member.Unwritable, err)
	}
	return nil
}

func (r *Region) verify(ctx context.Context, mode wire.Verify_Mode) error {
	if mode == wire.Verify_MODE_REWRITE {
		if err := r.mend(ctx); err != nil {
			return err
		}
	}
	if _, err := shard.Verify(ctx, r.host.shard.Store, r.route.Region, mode != wire.Verify_MODE_QUICK); err != nil {
		return refusal(r.route.Region, err)
	}
	_, err := r.Activate(ctx)
	return err
}
