package shard

import (
	"context"
	"errors"
	"path"
	"slices"

	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/region"
)

// trim deletes all that neither the base nor the one before it needs. It needs the imaging lock.
//
// It runs only once the new image is durable. The image before stays, with the journal since it, so
// that recovery has something to fall back on if the new one is damaged. The chunks of that image have been read
// back, so what goes is not the last good copy of any of them.
//
// An owner applies only entries that every later owner will read, so even a deposed owner's image is true.
//
// But a deposed owner must not delete what its successor needs. Say B claims and starts from A's image, and
// A, which has not noticed, checkpoints and deletes chunks that B still uses. So one listing, made
// after the new image, both checks the claim and names the files that may go. If it shows B's claim,
// A deletes nothing. If not, B will find A's new image and start from one of the two that are kept,
// and none of B's own files is in the listing.
func (s *Shard[R]) trim(ctx context.Context, previous base) error {
	r := &s.replica
	files, err := r.list(ctx)
	if err != nil {
		return err
	}
	if err := r.held(files, s.owner); err != nil {
		return err
	}
	images, chunks := files.probes, []string(nil)
	for _, id := range files.images {
		if id < r.base.id && (id != previous.id || !previous.exists) {
			images = append(images, imageName(id))
		}
	}
	if len(files.ends) > 1 {
		images = append(images, endNames(slices.DeleteFunc(files.ends[:len(files.ends)-1], func(e end) bool { return e.closed && e.id >= r.base.id }))...)
	}
	for _, name := range files.chunks {
		if _, numbers := parseName(name); numbers[0] <= s.owner.epoch && !previous.names(r.path(name)) && !r.base.names(r.path(name)) {
			chunks = append(chunks, name)
		}
	}
	if err := r.delete(ctx, images...); err != nil {
		return err
	}
	if err := r.delete(ctx, chunks...); err != nil {
		return err
	}
	journal, err := s.journal.obsolete(ctx, files, s.trimPoint(previous.id))
	if errors.Is(err, region.ErrDamaged) {
		return nil // a follower holds on to what is gone already, or a segment has just begun
	} else if err != nil {
		return err
	}
	return r.delete(ctx, journal...)
}

// trimPoint returns the id after which the journal must stay, given that of the previous image.
func (s *Shard[R]) trimPoint(id uint64) uint64 {
	s.history = append(s.history[max(0, len(s.history)-maxHeldImages+1):], id)
	for _, f := range s.Status().Followers {
		if f.ImageID >= s.history[0] {
			id = min(id, f.ImageID)
		}
	}
	return id
}

// release tells of the predecessors whose chunks only the images that are now gone have named.
func (r *replica[R]) release(gone, previous base) {
	told := map[string]bool{r.dir: true}
	for name := range gone.chunks {
		if dir := path.Dir(name); !told[dir] && !previous.names(name) && !r.base.names(name) {
			told[dir] = true
			r.config.Released(r.region.UID, path.Base(dir))
		}
	}
}

// Surplus returns about how many bytes the store holds besides those of the newest image: the
// journal, and the chunks that only the image before names. [Shard.Rewrite] frees them, if done twice.
func (s *Shard[R]) Surplus(ctx context.Context) (bytes int64, err error) {
	ctx, done, err := s.exclusively(ctx, false)
	if err != nil {
		return 0, err
	}
	defer done()
	older, err := s.olderBase(ctx)
	if err != nil {
		return 0, err
	}
	for name, c := range older.chunks {
		if !s.replica.base.names(name) {
			bytes += c.Bytes
		}
	}
	if err := s.writing.acquire(ctx); err != nil {
		return 0, err
	}
	defer s.writing.release()
	return bytes + s.leftovers.journalBytes + s.replica.backlog.bytes, nil
}

// Backlog returns what a recovery would replay, or nothing if ctx ends first.
func (s *Shard[R]) Backlog(ctx context.Context) (batches, bytes int64) {
	if s.writing.acquire(ctx) != nil {
		return 0, 0
	}
	defer s.writing.release()
	return s.replica.backlog.batches, s.replica.backlog.bytes
}

// olderBase returns the image that is kept to stand in for the base. It needs the imaging lock.
func (s *Shard[R]) olderBase(ctx context.Context) (base, error) {
	r := &s.replica
	if i := slices.Index(r.images, r.base.id); i > 0 { // There has been no checkpoint since the claim.
		im, err := r.readImage(ctx, r.images[i-1])
		if unlessDamage(err) != nil {
			return base{}, withKind(err)
		}
		s.leftovers.older = baseOf(im)
	}
	r.images = nil
	return s.leftovers.older, nil
}

// leftovers is what an owner has in the store besides its base.
type leftovers struct {
	older        base  // the image before
	journalBytes int64 // between the two

	// A checkpoint that fails leaves one of these. No other begins until that is settled, so a store
	// that keeps failing does not fill with them.
	chunks []string // which no image names
	image  *Image   // which may or may not be there, so its chunks have to stay
}

func (l *leftovers) settle(ctx context.Context, dir shardDir) error {
	if l.image != nil { // It is true, and once it is there, the next trim deletes it.
		if err := store.UnlessExists(dir.writeImage(ctx, *l.image)); err != nil {
			return err
		}
		l.image = nil
	}
	if len(l.chunks) > 0 {
		if err := dir.store.Delete(ctx, l.chunks...); err != nil {
			return err
		}
		l.chunks = nil
	}
	return nil
}
