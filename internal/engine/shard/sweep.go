package shard

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/rootmeta/rootmeta/internal/route/tiling"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/region"
)

// A Sweep deletes what retired shards no longer need. It reads the images of each live region once, however
// many shards it asks of, so it is for one pass. No two may run at once.
//
// Siblings share their parent's chunks, and one may have rewritten a chunk that the other still needs.
// So an owner deletes only the chunks in its own directory, and a retired shard's are left to the sweep.
//
// It needs no lock against checkpoints or splits. A region's later images, and those of its successors,
// name no chunk of another shard that its present images do not. So a chunk that it finds unused stays
// unused, even if the regions that it was given have since been replaced.
type Sweep struct {
	store store.Store
	named map[string]bool
	read  map[region.Region]error
}

// NewSweep begins a pass.
func NewSweep(s store.Store) *Sweep {
	return &Sweep{store: s, named: map[string]bool{}, read: map[region.Region]error{}}
}

// Shard sweeps one retired shard, given later regions that cover it, in order. The chunks that their
// images name stay, and if it cannot read all those, it deletes nothing. It reports whether only fences
// are left. With erase those go too, which is for a shard whose every owner has confirmed its close.
func (sw *Sweep) Shard(ctx context.Context, retired region.Region, live []region.Region, erase bool) (finished bool, err error) {
	h := dirOf(sw.store, retired)
	files, err := h.list(ctx)
	switch {
	case err != nil:
		return false, withKind(err)
	case files.dropped(): // The rest is for Drop.
		return len(files.spent()) == 0, nil
	case len(files.spent()) == 0 && (!erase || !files.retired):
		err := h.deleteWitness(ctx) // It is still there if the directory was lost.
		return err == nil, withKind(err)
	case !files.retired:
		return false, region.Errorf(region.ErrConflict, "%s cannot be swept: it has not been retired", h)
	}
	if len(files.chunks) > 0 {
		if err := sw.readLive(ctx, h, live); err != nil {
			return false, withKind(err)
		}
	}
	finished = !slices.ContainsFunc(files.chunks, func(name string) bool { return sw.named[h.path(name)] })
	if finished {
		if err := h.deleteWitness(ctx); err != nil {
			return false, withKind(err)
		}
	}
	if finished && erase {
		err = h.erase(ctx, files)
	} else {
		err = h.delete(ctx, slices.DeleteFunc(files.spent(), func(name string) bool {
			return sw.named[h.path(name)] || !finished && name == imageName(newest(files.images))
		})...)
	}
	return finished && err == nil, withKind(err)
}

func (sw *Sweep) readLive(ctx context.Context, retired shardDir, live []region.Region) error {
	if !tiling.Covers(live, retired.region.Range) {
		return region.Errorf(region.ErrInvalid, "%s cannot be swept: the live regions do not cover it", retired)
	}
	for _, r := range live {
		err, read := sw.read[r]
		if !read {
			err = sw.readImages(ctx, dirOf(sw.store, r))
			sw.read[r] = err
		}
		if err != nil {
			return fmt.Errorf("%s cannot be swept: %w", retired, err)
		}
	}
	return nil
}

func (sw *Sweep) readImages(ctx context.Context, h shardDir) error {
	files, err := h.list(ctx)
	if err != nil {
		return err
	}
	if len(files.images) == 0 {
		return h.refusal("has not taken over yet")
	}
	for _, id := range files.images {
		im, err := h.readImage(ctx, id)
		if err != nil {
			if fresh, listErr := h.list(ctx); listErr == nil && !slices.Contains(fresh.images, id) {
				return h.refusal("is in a checkpoint")
			}
			return err
		}
		for _, c := range im.Chunks {
			sw.named[c.Name] = true
		}
	}
	return nil
}

// erase deletes every file of a shard. The one that says what the shard is goes last, so that it can be repeated.
func (h shardDir) erase(ctx context.Context, files listing) error {
	rest, last := files.spent(), []string{retiredName}
	for _, c := range files.claims {
		if c.object != (file{}) {
			rest = append(rest, c.object.name())
		}
		if files.retired {
			rest = append(rest, c.name())
		} else {
			last = append(last, c.name())
		}
	}
	if err := h.delete(ctx, rest...); err != nil {
		return err
	}
	defer store.Prune(h.store, h.dir)
	return h.delete(ctx, last...)
}

// spent returns all the files that are not fences.
func (l listing) spent() []string {
	names := slices.Concat(l.journalUpTo(math.MaxUint64), l.chunks, l.probes, endNames(l.ends))
	for _, id := range l.images {
		names = append(names, imageName(id))
	}
	for _, f := range l.tips {
		names = append(names, tipName(f))
	}
	return names
}
