package host

import (
	"context"
	"time"

	"github.com/rootmeta/rootmeta/region"
)

// Purge has a region forget its requests from before a time, and leaves nothing in the store that it has deleted or forgotten.
func (h *Host) Purge(ctx context.Context, route region.Route, before time.Time) error {
	r, err := h.Borrow(ctx, route, false)
	if err != nil || r == nil {
		return err
	}
	if err := r.forget(ctx, before); err != nil {
		return err
	}
	return r.mend(ctx)
}

func (r *Region) forget(ctx context.Context, before time.Time) error {
	return r.inBackground(ctx, func(ctx context.Context, a *Active) error {
		op, entry := a.State.Forget(before)
		_, err := a.Shard.Append(ctx, op, entry)
		return err
	})
}
