package shard

// A region that was never written has no files, so nothing in a shard's directory could show that the directory
// has been lost whole. Each shard therefore has a witness outside it, which is a header that names the region:
//
//	written/<table uid>/<region hash>
//
// The witness is made after the shard's first journal file or image is durable, and before any entry is accepted.
// It is deleted before the last of those files is. So a witness with neither a journal nor an image is a loss.

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"strings"

	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/region"
)

var errFolderLost = errors.New("is missing: the region has been written, and its folder has no journal and no image")

func witnessDir(uid string) string { return "written/" + uid }

func (h shardDir) witnessPath() string { return witnessDir(h.region.UID) + "/" + path.Base(h.dir) }

// Witnessed reports whether a shard has a witness.
func Witnessed(ctx context.Context, s store.Store, r region.Region) (bool, error) {
	witnessed, err := dirOf(s, r).witnessed(ctx)
	return witnessed, withKind(err)
}

func (h shardDir) witnessed(ctx context.Context) (bool, error) {
	_, err := h.store.Get(ctx, h.witnessPath())
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

func (h shardDir) writeWitness(ctx context.Context) error {
	return store.UnlessExists(h.store.Create(ctx, h.witnessPath(), header{region: h.region}.encode()))
}

func (h shardDir) deleteWitness(ctx context.Context) error {
	return h.store.Delete(ctx, h.witnessPath())
}

// bare reports whether there is nothing to recover a state from.
func (l listing) bare() bool { return len(l.journal)+len(l.images) == 0 }

// checkWitness returns damage if a shard that has been written is bare. Another process may have made both the
// first file and the witness since the listing, so the caller believes the damage only if a later one is the same.
func (h shardDir) checkWitness(ctx context.Context, files listing) error {
	if !files.bare() {
		return nil
	}
	if witnessed, err := h.witnessed(ctx); err != nil || !witnessed {
		return err
	}
	return h.damaged("*", errFolderLost)
}

// WitnessAll gives a witness to each shard of a store from before there were any. It may be repeated.
// No shard may be swept or dropped meanwhile.
func WitnessAll(ctx context.Context, s store.Store) error {
	tables, err := s.List(ctx, shardsDir)
	if err != nil {
		return withKind(err)
	}
	for _, name := range tables {
		uid, isDir := strings.CutSuffix(name, "/")
		if !isDir {
			continue
		}
		hashes, err := List(ctx, s, uid)
		if err != nil {
			return err
		}
		err = eachShard(ctx, hashes, func(ctx context.Context, i int) error { return dirAt(s, uid, hashes[i]).witnessIfNeeded(ctx) })
		if err != nil {
			return err
		}
	}
	return nil
}

// witnessIfNeeded passes over a shard of which a sweep or a drop has left only fences: nothing would delete its witness.
func (h shardDir) witnessIfNeeded(ctx context.Context) error {
	files, err := h.list(ctx)
	if err != nil || files.bare() || h.ended(files) != nil && len(files.spent()) == 0 {
		return err
	}
	if h.region, err = h.identify(ctx, files); err != nil {
		return err
	}
	return h.writeWitness(ctx)
}
