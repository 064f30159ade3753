package shard

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/region"
)

// Exists reports whether a shard has any file.
func Exists(ctx context.Context, s store.Store, r region.Region) (bool, error) {
	files, err := dirOf(s, r).list(ctx)
	return len(files.names) > 0, withKind(err)
}

// HighestClaim returns the highest epoch at which a shard has been claimed, or 0.
func HighestClaim(ctx context.Context, s store.Store, r region.Region) (uint64, error) {
	files, err := dirOf(s, r).list(ctx)
	return files.highestEpoch(), withKind(err)
}

// List returns the hashes of a table's shards that have files.
func List(ctx context.Context, s store.Store, uid string) (hashes []string, err error) {
	names, err := s.List(ctx, tableDir(uid))
	for _, name := range names {
		if hash, ok := strings.CutSuffix(name, "/"); ok {
			hashes = append(hashes, hash)
		}
	}
	return hashes, withKind(err)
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

// IsLitter reports whether a shard that [List] found is gone by now, or is only what an owner had on its
// way as it was erased: it has no claim, no journal and no first image.
func IsLitter(ctx context.Context, s store.Store, uid, hash string) (bool, error) {
	files, err := dirAt(s, uid, hash).list(ctx)
	return err == nil && len(files.claims)+len(files.journal) == 0 && !files.derived(), withKind(err)
}

// Describe returns the region of a shard that [List] found, and whether it is retired or dropped.
// Of a dropped shard, and of one that lost power in its first Open, only the UID may be known.
func Describe(ctx context.Context, s store.Store, uid, hash string) (r region.Region, retired bool, err error) {
	h := dirAt(s, uid, hash)
	files, err := h.list(ctx)
	if err != nil {
		return region.Region{}, false, withKind(err)
	}
	if retired = h.ended(files) != nil; !retired && files.highestEpoch() > 0 {
		dropped, err := droppedAt(ctx, s, uid)
		if err != nil {
			return region.Region{}, false, err
		}
		retired = dropped >= files.highestEpoch()
	}
	r, err = h.identify(ctx, files)
	return r, retired, err
}

// identify returns the region that the files say they are of, or else just its UID.
func (h shardDir) identify(ctx context.Context, files listing) (region.Region, error) {
	hash := path.Base(h.dir)
	var witnesses []string
	if files.retired {
		witnesses = append(witnesses, retiredName)
	}
	for _, c := range files.claims {
		witnesses = append(witnesses, c.name())
	}
	for _, id := range slices.Backward(files.images) {
		witnesses = append(witnesses, imageName(id))
	}
	if len(files.journal) > 0 {
		witnesses = append(witnesses, newest(files.journal).name())
	}
	for _, name := range witnesses {
		data, err := h.store.Get(ctx, h.path(name))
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
