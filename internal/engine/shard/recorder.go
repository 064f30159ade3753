package shard

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/region"
)

// A recorder is a [State] that understands nothing: it copies an image's chunks, and records entries.
type recorder struct {
	store, scratch store.Store

	image   Image
	entries []entry
	damage  []string
}

func (t *recorder) Load(ctx context.Context, im Image) error {
	t.image, t.entries = Image{}, nil
	var damage error
	for _, c := range im.Chunks {
		err := t.note(copyChunk(ctx, t.store, t.scratch, c))
		if unlessDamage(err) != nil {
			return err
		}
		damage = cmp.Or(damage, err)
	}
	if damage == nil {
		t.image = im
	}
	return damage
}

func (t *recorder) note(err error) error {
	if errors.Is(err, region.ErrDamaged) && !slices.Contains(t.damage, err.Error()) {
		t.damage = append(t.damage, err.Error())
	}
	return err
}

// loadInPart loads the sound chunks of the newest image that can be read.
func (t *recorder) loadInPart(ctx context.Context, h shardDir, files listing) (found bool, holes []region.Range, err error) {
	t.image, t.entries = Image{}, nil
	for _, id := range slices.Backward(files.images) {
		im, err := h.readImage(ctx, id)
		if errors.Is(t.note(err), region.ErrDamaged) {
			continue
		} else if err != nil {
			return false, nil, err
		}
		chunks := im.Chunks
		im.Chunks = nil
		for _, c := range chunks {
			if err := t.note(copyChunk(ctx, t.store, t.scratch, c)); err == nil {
				im.Chunks = append(im.Chunks, c)
			} else if unlessDamage(err) != nil {
				return false, nil, err
			} else if !slices.Contains(holes, c.Range) {
				holes = append(holes, c.Range)
			}
		}
		t.image = im
		return len(im.Chunks) > 0, holes, nil
	}
	return false, nil, nil
}

func (t *recorder) Apply(op Op, data []byte) (struct{}, error) {
	t.entries = append(t.entries, entry{op, data})
	return struct{}{}, nil
}

// Snapshot is never called: no shard is opened on a recorder.
func (*recorder) Snapshot() Snapshot { return nil }

// replayInto writes the image and the entries as a shard in scratch.
func (t *recorder) replayInto(ctx context.Context, r region.Region) error {
	h := dirOf(t.scratch, r)
	if err := h.writeImage(ctx, Image{Region: r, Contents: t.image.Contents}); err != nil {
		return err
	}
	j := newJournal(h, claim{epoch: 1, claimant: repairer})
	files, err := j.claim(ctx, func() {})
	if err == nil {
		err = j.resume(ctx, files, position{})
	}
	const batchEntries = 64
	b := batch{first: 1}
	for b.entries = range slices.Chunk(t.entries, batchEntries) {
		if err == nil {
			err = j.write(ctx, b)
		}
		b.first = b.next()
	}
	return err
}
