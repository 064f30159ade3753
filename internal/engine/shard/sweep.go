package shard

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/internal/tiling"
	"github.com/rootmeta/rootmeta/region"
)

// Sweep deletes what a retired shard no longer needs. live must be all the regions that overlap it
// now, and none of them may split or merge meanwhile. The chunks that their images name stay.
// It reports whether only fences are left. If it cannot read all those images, it deletes nothing.
func Sweep(ctx context.Context, s store.Store, retired region.Region, live []region.Region) (finished bool, err error) {
	h := dirOf(s, retired)
	files, err := h.list(ctx)
	if err != nil {
		return false, withKind(err)
	}
	if finished = len(files.spent()) == 0; finished || files.dropped() {
		return finished, nil // the rest is for Drop
	}
	if !files.retired {
		return false, region.Errorf(region.ErrConflict, "%s cannot be swept: it has not been retired", h)
	}
	var named map[string]bool
	if len(files.chunks) > 0 {
		if named, err = h.inherited(ctx, live); err != nil {
			return false, withKind(err)
		}
	}
	finished = !slices.ContainsFunc(files.chunks, func(name string) bool { return named[h.path(name)] })
	err = h.delete(ctx, slices.DeleteFunc(files.spent(), func(name string) bool {
		return named[h.path(name)] || !finished && name == imageName(newest(files.images))
	})...)
	return finished && err == nil, withKind(err)
}

// inherited returns the chunks that the images of live name. An image that is yet to be written
// names no chunk of another shard that these do not.
func (h shardDir) inherited(ctx context.Context, live []region.Region) (map[string]bool, error) {
	slices.SortFunc(live, func(a, b region.Region) int { return cmp.Compare(a.Start, b.Start) })
	if !tiling.Covers(live, h.region.Range) {
		return nil, region.Errorf(region.ErrInvalid, "%s cannot be swept: the live regions do not cover it", h)
	}
	named := map[string]bool{}
	for _, r := range live {
		successor := dirOf(h.store, r)
		files, err := successor.list(ctx)
		if err != nil {
			return nil, err
		}
		if len(files.images) == 0 || files.retired {
			return nil, h.refusal("cannot be swept yet: " + successor.String() + " has not taken over from it")
		}
		for _, id := range files.images {
			im, err := successor.readImage(ctx, id)
			if err != nil {
				if fresh, listErr := successor.list(ctx); listErr == nil && !slices.Contains(fresh.images, id) {
					return nil, h.refusal("cannot be swept now: " + successor.String() + " is in a checkpoint")
				}
				return nil, err
			}
			for _, c := range im.Chunks {
				named[c.Name] = true
			}
		}
	}
	return named, nil
}

// spent returns all the files that are not fences.
func (l listing) spent() []string {
	names := slices.Concat(l.journalUpTo(math.MaxUint64), l.chunks)
	for _, id := range l.images {
		names = append(names, imageName(id))
	}
	for _, f := range l.tips {
		names = append(names, tipName(f))
	}
	return names
}
