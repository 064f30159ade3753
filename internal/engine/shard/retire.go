package shard

import (
	"context"
	"errors"
	"io/fs"

	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/region"
)

// Retire refuses further entries, writes a last image, and commits the entry that ends the journal.
// Entries are refused first: one that was acknowledged after the last image would reach no successor.
//
// It may be repeated. If it fails, either entries are accepted again, or [Shard.Err] is set and
// [Shard.Recover] tells whether the shard was retired.
func (s *Shard[R]) Retire(ctx context.Context) (Image, error) {
	ctx, done, err := s.exclusively(ctx, true)
	if err != nil {
		return Image{}, err
	}
	defer done()
	if err := s.writable(); err != nil {
		return Image{}, err
	}
	s.setRetiring(true)
	im, err := s.retire(ctx)
	if err != nil && !s.replica.finished {
		s.setRetiring(false)
	}
	return im, withKind(err)
}

func (s *Shard[R]) setRetiring(retiring bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.retiring = retiring
}

func (s *Shard[R]) retire(ctx context.Context) (im Image, err error) {
	r := &s.replica
	if err := s.writing.acquire(ctx); err != nil { // waits out the batch in flight, which is the last
		return Image{}, err
	}
	id := r.at.id
	s.writing.release()
	if err := s.Err(); err != nil {
		return Image{}, err
	}
	if r.finished {
		return r.readImage(ctx, id-1)
	}
	previous := r.base
	if r.base.exists && r.base.id == id {
		im, err = r.readImage(ctx, id)
	}
	if usable := err == nil && im.Region == r.region; !usable {
		im, err = s.writeImage(ctx, true)
	}
	if err != nil {
		return Image{}, err
	}
	if id, err = s.record(ctx, opRetire); err != nil {
		return Image{}, err
	}
	if err := r.publishRetired(ctx, s.owner, id); err != nil {
		s.Fail(err)
		return Image{}, err
	}
	// No checkpoint will follow to tell of the chunks that only the earlier images name, and successors never see them.
	r.release(s.leftovers.older, r.base)
	r.release(previous, r.base)
	return im, nil
}

// publishRetired makes the file that says that the retire entry id is committed. Others go by this
// file, and not by the journal. A deposed owner may have appended a retire entry that never counted,
// and successors that believed it would miss the next owner's writes. The file also outlives the journal.
// If an owner dies between the entry and the file, the next one replays the entry and makes the file.
func (h shardDir) publishRetired(ctx context.Context, owner claim, id uint64) error {
	return store.UnlessExists(h.store.Create(ctx, h.path(retiredName), newHeader(h.region, owner, file{first: id}).encode()))
}

// Retired reports whether a shard has been retired, and returns its last image. A shard whose owner
// died in [Shard.Retire] may count as retired only after an [Open]. Once [Sweep] has finished with
// it, the image is gone.
func Retired(ctx context.Context, s store.Store, r region.Region) (Image, bool, error) {
	h := dirOf(s, r)
	data, err := s.Get(ctx, h.path(retiredName))
	if errors.Is(err, fs.ErrNotExist) {
		return Image{}, false, nil
	} else if err != nil {
		return Image{}, false, withKind(err)
	}
	head, _, err := decodeHeader(data)
	if err != nil {
		return Image{}, false, h.damaged(retiredName, err)
	}
	im, err := h.readImage(ctx, head.self.first-1)
	return im, err == nil, withKind(err)
}

// Derive writes the first image of a successor, even an empty one. If an owner retires a parent and
// dies, the daughters have no files, just like regions that were never written. Only this image shows
// that a daughter has taken over her rows. Derive does nothing if the shard has had an image.
func Derive(ctx context.Context, s store.Store, r region.Region, c Contents) error {
	h := dirOf(s, r)
	files, err := h.list(ctx)
	switch {
	case err != nil:
		return withKind(err)
	case files.dropped():
		return h.dropped()
	case files.retired || newest(files.images) > 0:
		return nil
	case len(files.journal) > 0 && !files.derived():
		return region.Errorf(region.ErrConflict, "%s cannot inherit rows: it has been opened without them", h)
	case len(files.journal) > 0:
		return nil
	}
	if err := h.checkWitness(ctx, files); err != nil { // It has had an image. If that is lost, its claim will say so.
		return withKind(unlessDamage(err))
	}
	// An image that is there but was never opened may not be durable yet. Create sees to that.
	if err := store.UnlessExists(h.writeImage(ctx, Image{Region: r, Contents: c})); err != nil {
		return withKind(err)
	}
	return withKind(h.writeWitness(ctx))
}
