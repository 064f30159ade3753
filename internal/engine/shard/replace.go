package shard

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strconv"

	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/region"
)

// repairer is the claimant of [Replace]. It is the same for all, since any of them may finish the job.
const repairer = 2

// Quarantine returns the directory in which [Replace] at epoch keeps a shard's old files.
func Quarantine(r region.Region, epoch uint64) string {
	return "damaged/" + r.UID + "/" + r.Hash() + "/" + strconv.FormatUint(epoch, 10)
}

// Replace gives a damaged shard, even a retired one, a new state: an image at journal id id, which
// is a [Remains.FreeID], and a new journal after it. The old files are first copied to [Quarantine].
//
// The shard must have no owner, and epoch must be fresh. Once the shard is fenced, fill returns the
// contents and a store that has their chunks. The image is the point of no return, so Replace may
// be repeated with the same epoch and id until the shard is next opened; after that it is [ErrFenced].
func Replace(ctx context.Context, s store.Store, r region.Region, epoch, id uint64, fill func() (Contents, store.Store, error)) error {
	h, owner := dirOf(s, r), claim{epoch: epoch, claimant: repairer}
	files, err := h.list(ctx)
	switch {
	case err != nil:
		return withKind(err)
	case files.dropped():
		return h.dropped()
	case files.highestEpoch() > epoch:
		return h.fenced()
	}
	if !slices.Contains(files.images, id) {
		if err := h.condemn(ctx, files, owner); err != nil {
			return withKind(err)
		}
		contents, source, err := fill()
		if err == nil {
			err = h.adopt(ctx, Image{Region: r, ID: id, Contents: contents}, source)
		}
		if err != nil {
			return withKind(err)
		}
	}
	if err := h.beginAnew(ctx, owner, id+1, 0); err != nil {
		return withKind(err)
	}
	if err := h.writeWitness(ctx); err != nil {
		return withKind(err)
	}
	return withKind(h.forgetBefore(ctx, id))
}

// condemn copies the files aside, and fences any earlier owner.
func (h shardDir) condemn(ctx context.Context, files listing, owner claim) error {
	var names []string
	for _, name := range files.names {
		names = append(names, h.path(name))
	}
	for _, id := range files.images { // A chunk may lie with a predecessor, which is about to be swept.
		im, err := h.readImage(ctx, id)
		if unlessDamage(err) != nil {
			return err
		}
		for _, c := range im.Chunks {
			names = append(names, c.Name)
		}
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		data, err := h.store.Get(ctx, name)
		if err == nil {
			err = store.UnlessExists(h.store.Create(ctx, Quarantine(h.region, owner.epoch)+"/"+path.Base(name), data))
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	if files.retired { // Its successors' Open retires it again, with the new image.
		if err := h.delete(ctx, retiredName); err != nil {
			return err
		}
	}
	// A journal of objects whose end is damaged has no place for a fence. Then only its lease keeps
	// an earlier owner from acknowledging a write.
	_, err := newJournal(h, owner).claim(ctx, func() {})
	return unlessDamage(err)
}

// adopt writes an image, and those of its chunks that only source has.
func (h shardDir) adopt(ctx context.Context, im Image, source store.Store) error {
	for _, c := range im.Chunks {
		if err := copyChunk(ctx, source, h.store, c); err != nil {
			return err
		}
	}
	return store.UnlessExists(h.writeImage(ctx, im))
}

// beginAnew starts a journal that continues no other. Its header says derived, so that without its
// image it is never taken for an empty region's.
func (h shardDir) beginAnew(ctx context.Context, owner claim, first, firstSerial uint64) error {
	if j, ok := newJournal(h, owner).(*segments); ok {
		j.tail.derived, j.firstSerial = true, firstSerial
		return store.UnlessExists(j.begin(ctx, batch{first: first}))
	}
	owner.object = file{first: first}
	head := newHeader(h.region, owner, owner.object)
	head.derived = true
	if err := store.UnlessExists(h.store.Create(ctx, h.path(owner.name()), head.encode())); err != nil {
		return err
	}
	return store.UnlessExists(h.store.Create(ctx, h.path(owner.object.name()), head.encode()))
}

// forgetBefore deletes the images and the journal before an image. Chunks are left to the next
// checkpoint: a predecessor's may still be in use, and a late caller cannot know which.
func (h shardDir) forgetBefore(ctx context.Context, id uint64) error {
	files, err := h.list(ctx)
	if err != nil {
		return err
	}
	old := append(files.journalUpTo(id), endNames(slices.DeleteFunc(files.ends, func(e end) bool { return e.id >= id }))...)
	for _, earlier := range files.images {
		if earlier < id {
			old = append(old, imageName(earlier))
		}
	}
	for _, f := range files.tips {
		if f.first <= id {
			old = append(old, tipName(f))
		}
	}
	return h.delete(ctx, old...)
}
