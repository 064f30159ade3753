package shard

import (
	"context"
	"errors"
	"io/fs"
	"iter"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/region"
)

const describedAtOnce = 32

// Exists reports whether a shard has any file, or has had some and lost them.
func Exists(ctx context.Context, s store.Store, r region.Region) (bool, error) {
	h := dirOf(s, r)
	files, err := h.list(ctx)
	if err != nil || len(files.names) > 0 {
		return err == nil, withKind(err)
	}
	witnessed, err := h.witnessed(ctx)
	return witnessed, withKind(err)
}

// HighestClaim returns the highest epoch at which a shard has been claimed, or 0.
func HighestClaim(ctx context.Context, s store.Store, r region.Region) (uint64, error) {
	files, err := dirOf(s, r).list(ctx)
	return files.highestEpoch(), withKind(err)
}

// List returns the hashes of a table's shards that have files, or have lost them, in order.
func List(ctx context.Context, s store.Store, uid string) (hashes []string, err error) {
	if hashes, err = s.List(ctx, witnessDir(uid)); err != nil {
		return nil, withKind(err)
	}
	names, err := s.List(ctx, tableDir(uid))
	for _, name := range names {
		if hash, ok := strings.CutSuffix(name, "/"); ok {
			hashes = append(hashes, hash)
		}
	}
	slices.Sort(hashes)
	return slices.Compact(hashes), withKind(err)
}

// Written is [List], as a set.
func Written(ctx context.Context, s store.Store, uid string) (map[string]bool, error) {
	hashes, err := List(ctx, s, uid)
	written := make(map[string]bool, len(hashes))
	for _, hash := range hashes {
		written[hash] = true
	}
	return written, err
}

// IsLeftover reports whether a shard that [List] found is gone by now, or is only what an owner had on its
// way as it was erased: it has no claim, no journal and no first image.
func IsLeftover(ctx context.Context, s store.Store, uid, hash string) (bool, error) {
	files, err := dirAt(s, uid, hash).list(ctx)
	return err == nil && len(files.claims)+len(files.journal) == 0 && !files.derived(), withKind(err)
}

// A Description is what the files of a shard say of it.
type Description struct {
	// Dir is the hash by which it was found.
	Dir string
	// Of a dropped shard, of one that lost power in its first Open, and of a damaged one, only the UID may be known.
	region.Region
	// Retired is also true of one that was dropped.
	Retired bool
}

// Describe goes through shards that [List] found, in order. It reads several at once, and goes on after an error.
func Describe(ctx context.Context, s store.Store, uid string, hashes []string) iter.Seq2[Description, error] {
	return func(yield func(Description, error) bool) {
		for batch := range slices.Chunk(hashes, describedAtOnce) {
			found, errs := make([]Description, len(batch)), make([]error, len(batch))
			var reading sync.WaitGroup
			for i, hash := range batch {
				found[i].Dir = hash
				reading.Go(func() { found[i].Region, found[i].Retired, errs[i] = describe(ctx, s, uid, hash) })
			}
			reading.Wait()
			for i := range batch {
				if !yield(found[i], errs[i]) {
					return
				}
			}
		}
	}
}

func describe(ctx context.Context, s store.Store, uid, hash string) (r region.Region, retired bool, err error) {
	h := dirAt(s, uid, hash)
	files, err := h.list(ctx)
	if err != nil {
		return region.Region{}, false, withKind(err)
	}
	if retired = h.ended(files) != nil; !retired && files.highestEpoch() > 0 {
		earlier, err := pastOf(ctx, s, uid)
		if err != nil {
			return region.Region{}, false, err
		}
		retired = earlier.dropped >= files.highestEpoch()
	}
	r, err = h.identify(ctx, files)
	return r, retired, err
}

// identify returns the region that the files say they are of, or else just its UID.
func (h shardDir) identify(ctx context.Context, files listing) (region.Region, error) {
	hash := path.Base(h.dir)
	var names []string
	if files.retired {
		names = append(names, retiredName)
	}
	for _, c := range files.claims {
		names = append(names, c.name())
	}
	for _, id := range slices.Backward(files.images) {
		names = append(names, imageName(id))
	}
	if len(files.journal) > 0 {
		names = append(names, newest(files.journal).name())
	}
	for i, name := range names {
		names[i] = h.path(name)
	}
	for _, name := range append(names, h.witnessPath()) {
		data, err := h.store.Get(ctx, name)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return region.Region{}, withKind(err)
		}
		if head, _, err := decodeHeader(data); err == nil && head.region.Hash() == hash {
			return head.region, nil
		}
		if im, err := decodeImage(data); err == nil && im.Region.Hash() == hash {
			return im.Region, nil
		}
	}
	return h.region, nil
}
