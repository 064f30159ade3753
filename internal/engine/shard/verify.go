package shard

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"path"
	"slices"

	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/region"
)

// Verify reads a shard as a recovery would, claims nothing, and returns the first damage to its newest
// image or to the journal since. It sees that each chunk is there and, if deep, checks its checksum.
// It also reports whether the journal ends in a retirement.
func Verify(ctx context.Context, s store.Store, r region.Region, deep bool) (retired bool, err error) {
	from, err := verify(ctx, s, r, deep)
	if errors.Is(err, ErrRetired) {
		return true, nil
	}
	return from.finished, err
}

// verify also returns how far it has read.
func verify(ctx context.Context, s store.Store, r region.Region, deep bool) (replica[struct{}], error) {
	v := &verifier{store: s, deep: deep}
	from := newReplica(Config{Store: s, Region: r}, v)
	if _, err := from.follow(ctx); err != nil || from.passed == 0 {
		return from, err
	}
	// An older image has stood in. The newest may only have been trimmed meanwhile.
	im, err := from.readImage(ctx, from.passed)
	if err == nil {
		err = v.Load(ctx, im)
	}
	if files, listErr := from.list(ctx); listErr == nil && newest(files.images) != from.passed {
		return from, nil
	}
	return from, withKind(err)
}

// A verifier is a [State] that keeps nothing.
type verifier struct {
	store store.Store
	deep  bool
}

func (v *verifier) Load(ctx context.Context, im Image) error {
	listed, seen := map[string][]string{}, map[string]bool{}
	for _, c := range im.Chunks {
		if seen[c.Name] {
			continue
		}
		seen[c.Name] = true
		if there, err := v.glance(ctx, c, listed); err != nil {
			return withKind(err)
		} else if there && !v.deep {
			continue
		}
		if _, err := ReadChunk(ctx, v.store, c); err != nil {
			return err
		}
	}
	return nil
}

// glance reports whether a chunk is there and, where that is cheap to tell, of its size.
func (v *verifier) glance(ctx context.Context, c Chunk, listed map[string][]string) (bool, error) {
	if appender, ok := v.store.(store.Appender); ok {
		tail, err := appender.ReadAt(ctx, c.Name, max(0, c.Bytes-1), 2)
		if errors.Is(err, fs.ErrNotExist) {
			return false, nil
		}
		return len(tail) == 1, err
	}
	dir := path.Dir(c.Name)
	if listed[dir] == nil {
		names, err := v.store.List(ctx, dir)
		if err != nil {
			return false, err
		}
		listed[dir] = names
	}
	_, there := slices.BinarySearch(listed[dir], path.Base(c.Name))
	if peeker, ok := v.store.(store.Peeker); ok && there { // A database may list a file whose bytes are lost.
		_, err := peeker.Peek(ctx, c.Name, 0, 0)
		there = err == nil || errors.Is(err, errors.ErrUnsupported)
	}
	return there, nil
}

func (*verifier) Apply(Op, []byte) (struct{}, error) { return struct{}{}, nil }

// Snapshot is never called: no shard is opened on a verifier.
func (*verifier) Snapshot() Snapshot { return nil }

// Probe writes a small file beside a shard's own, and deletes it. If the shard has none, it writes
// where the shard's directory would be made.
func Probe(ctx context.Context, s store.Store, r region.Region, hasFiles bool) error {
	const probeBytes = 4 << 10
	dir := path.Dir(tableDir(r.UID))
	if hasFiles {
		dir = dirOf(s, r).dir
	}
	name := fmt.Sprint(dir, "/probe.", rand.Uint64())
	if err := s.Create(ctx, name, make([]byte, probeBytes)); err != nil {
		return withKind(err)
	}
	return withKind(s.Delete(ctx, name))
}
