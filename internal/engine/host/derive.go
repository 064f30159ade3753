package host

import (
	"context"
	"errors"

	"github.com/rootmeta/rootmeta/internal/engine/shard"
	"github.com/rootmeta/rootmeta/internal/member"
	"github.com/rootmeta/rootmeta/region"
)

// derive makes a successor's first image, unless an earlier attempt did: by now the successor may
// have been written to, and its predecessors swept away.
func (h *Host) derive(ctx context.Context, a member.Assignment) error {
	if claim, err := shard.HighestClaim(ctx, h.shard.Store, a.Route.Region); err != nil || claim > 0 {
		return err // A successor is claimed only once its image is durable.
	}
	var images []shard.Image
	for _, r := range a.Predecessors {
		image, err := h.orphans.finalImage(ctx, r, a.Route.Epoch)
		if errors.Is(err, region.ErrDamaged) { // as a swept predecessor looks
			if derived, _ := shard.Exists(ctx, h.shard.Store, a.Route.Region); derived {
				return nil
			}
		}
		if err != nil {
			return err
		}
		images = append(images, image)
	}
	contents, err := h.engine.Inherit(a.Route.Range, images)
	if err != nil {
		return err
	}
	return shard.Derive(ctx, h.shard.Store, a.Route.Region, contents)
}

// retireOrphan does what a predecessor's owner should have.
func (h *Host) retireOrphan(ctx context.Context, r region.Region, epoch uint64) (shard.Image, error) {
	st := h.engine.NewState(r)
	defer func() { h.parking.add(st.Close()) }()
	sh, err := shard.Open(ctx, h.shardConfig(r), epoch, st, h.owner.CheckStore)
	if err != nil {
		return shard.Image{}, err
	}
	defer sh.Close()
	return sh.Retire(ctx)
}
