package shard

import (
	"context"
	"errors"
	"slices"
	"strconv"

	"golang.org/x/sync/errgroup"

	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/region"
)

// concurrentDrops is how many shards Drop works on at once.
const concurrentDrops = 16

func droppedDir(uid string) string { return "dropped/" + uid }

// A past is what the store says of a table's earlier lives.
type past struct {
	dropped uint64 // the highest epoch at which it was dropped, or 0
	lost    uint64 // the highest time given to NoteLoss, or 0
}

func pastOf(ctx context.Context, s store.Store, uid string) (p past, err error) {
	names, err := s.List(ctx, droppedDir(uid))
	for _, name := range names {
		if epoch, err := strconv.ParseUint(name, 10, 64); err == nil {
			p.dropped = max(p.dropped, epoch)
		} else if kind, n := parseName(name); kind == "lost" && len(n) == 1 {
			p.lost = max(p.lost, n[0])
		}
	}
	return p, withKind(err)
}

// floor returns a version above all that a region's table gave out in an earlier life, or 0 if it had none. No region gives
// out a thousand versions in a millisecond, and a region's id is the time of its making, in milliseconds.
func (p past) floor(r region.Region) uint64 {
	if p.dropped > 0 {
		return max(p.lost, 1000*r.ID)
	}
	return p.lost
}

func publishDropped(ctx context.Context, s store.Store, uid string, epoch uint64) error {
	return withKind(store.UnlessExists(s.Create(ctx, droppedDir(uid)+"/"+strconv.FormatUint(epoch, 10), nil)))
}

// NoteLoss raises the [Shard.Floor] of every shard of a table that may have lost writes with its store.
func NoteLoss(ctx context.Context, s store.Store, uid string, nowMicros uint64) error {
	return withKind(store.UnlessExists(s.Create(ctx, droppedDir(uid)+"/lost."+strconv.FormatUint(nowMicros, 10), nil)))
}

// NoteRecreated gives a [Shard.Floor] to a table that has no shard yet. It is a drop at an epoch
// below any that a user's table can have.
func NoteRecreated(ctx context.Context, s store.Store, uid string) error {
	return publishDropped(ctx, s, uid, 1)
}

// Drop fences every shard of a table at epoch, even those that have no files yet, and deletes all
// but the fences. A restore may then bring the uid back, with new regions and higher epochs.
// Drop leaves those alone, so it may be repeated at any time.
//
// A shard needs no fence, and is erased, if closed says that its every owner has confirmed its close.
func Drop(ctx context.Context, s store.Store, uid string, epoch uint64, closed func(region.Region) bool) error {
	if err := publishDropped(ctx, s, uid, epoch); err != nil {
		return err
	}
	hashes, err := List(ctx, s, uid)
	if err != nil {
		return err
	}
	epochs, err := highestEpochs(ctx, s, uid, hashes)
	if err != nil {
		return err
	}
	// A successor that has not been opened shows no epoch. If it is a restored table's, so is its
	// predecessor, which a later listing is sure to show.
	restored := false
	if slices.Contains(epochs, 0) {
		later, err := List(ctx, s, uid)
		if err != nil {
			return err
		}
		all, err := highestEpochs(ctx, s, uid, later)
		if err != nil {
			return err
		}
		restored = slices.ContainsFunc(all, func(e uint64) bool { return e > epoch })
	}
	return eachShard(ctx, hashes, func(ctx context.Context, i int) error {
		if epochs[i] > epoch || epochs[i] == 0 && restored {
			return nil
		}
		return dirAt(s, uid, hashes[i]).drop(ctx, epoch, closed)
	})
}

func highestEpochs(ctx context.Context, s store.Store, uid string, hashes []string) ([]uint64, error) {
	epochs := make([]uint64, len(hashes))
	return epochs, eachShard(ctx, hashes, func(ctx context.Context, i int) error {
		files, err := dirAt(s, uid, hashes[i]).list(ctx)
		epochs[i] = files.highestEpoch()
		return err
	})
}

func eachShard(ctx context.Context, hashes []string, visit func(context.Context, int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(concurrentDrops)
	for i := range hashes {
		group.Go(func() error { return visit(ctx, i) })
	}
	return withKind(group.Wait())
}

func (h shardDir) drop(ctx context.Context, epoch uint64, closed func(region.Region) bool) error {
	files, err := h.list(ctx)
	if err != nil {
		return err
	}
	r, err := h.identify(ctx, files)
	if err != nil {
		return err
	}
	if err := h.deleteWitness(ctx); err != nil {
		return err
	}
	if r.Table != "" && closed(r) {
		return h.erase(ctx, files)
	}
	if done := files.dropped() && len(files.spent()) == 0; done {
		return nil
	}
	if !files.retired {
		// A damaged journal has no end to put a fence at, and must not keep its table from being dropped.
		fenced, err := newJournal(h, claim{epoch: epoch, claimant: dropper}).claim(ctx, func() {})
		if err == nil {
			files = fenced
		} else if !errors.Is(err, region.ErrDamaged) {
			return err
		}
	}
	return h.delete(ctx, files.spent()...)
}
