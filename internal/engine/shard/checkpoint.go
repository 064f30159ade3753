package shard

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"time"

	"github.com/rootmeta/rootmeta/region"
)

const (
	defaultCheckpointEntries = 50_000
	defaultCheckpointBytes   = 32 << 20
	// checkpointObjects also begins a checkpoint, where each batch is a file to be listed and fetched.
	checkpointObjects = 2000
	// checkpointRetryDelay is the least time between a failed background checkpoint and the next.
	checkpointRetryDelay = time.Second
	// maxImageAttempts bounds the search for a journal id that has no image yet.
	maxImageAttempts = 3
	// maxHeldImages is how many checkpoints a follower may lag and still hold the journal back.
	maxHeldImages = 4
)

// background is the state of the checkpoints that nobody asked for.
type background struct {
	abandon   context.CancelFunc // nil unless one is running
	notBefore time.Time
}

// Checkpoint writes an image while writes go on, unless nothing has been appended since the last,
// and deletes what is then obsolete. It returns the id of the newest image.
func (s *Shard[R]) Checkpoint(ctx context.Context) (imageID uint64, written bool, err error) {
	ctx, done, err := s.exclusively(ctx, false)
	if err != nil {
		return 0, false, err
	}
	defer done()
	if err := s.Err(); err != nil {
		return 0, false, err
	}
	previous := s.replica.base
	if s.Status().JournalID == previous.id || s.replica.finished {
		return previous.id, false, nil
	}
	began := time.Now()
	im, err := s.writeImage(ctx, false)
	if err != nil {
		return 0, false, withKind(err)
	}
	s.replica.config.Observe("checkpoint", time.Since(began))
	if err := s.trim(ctx, previous); errors.Is(err, ErrFenced) {
		s.fail(err)
		return 0, false, err
	} else if err != nil && ctx.Err() == nil {
		s.replica.config.Log.Warn("obsolete files stay until the next checkpoint", "error", err)
	}
	return im.ID, true, nil
}

// checkpointIfDue needs the writing lock.
func (s *Shard[R]) checkpointIfDue() {
	backlog, c := s.replica.backlog, &s.replica.config
	_, perBatch := s.journal.(*objects)
	due := backlog.entries >= int64(c.CheckpointEntries) || backlog.bytes >= c.CheckpointBytes ||
		perBatch && backlog.batches >= checkpointObjects
	if !due {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.background.abandon != nil || s.accepting() != nil || time.Now().Before(s.background.notBefore) {
		return
	}
	ctx, abandon := context.WithCancel(s.ctx)
	s.background.abandon = abandon
	s.running.Go(func() {
		defer abandon()
		var next background
		if _, _, err := s.Checkpoint(ctx); err != nil && ctx.Err() == nil {
			c.Log.Warn("a checkpoint failed", "error", err)
			next.notBefore = time.Now().Add(checkpointRetryDelay)
		}
		s.mu.Lock()
		s.background = next
		s.mu.Unlock()
		if ctx.Err() == nil && s.writing.acquire(ctx) == nil { // the writes that came meanwhile may have been the last
			defer s.writing.release()
			s.checkpointIfDue()
		}
	})
}

// writeImage makes a new image the base. It needs the imaging lock.
func (s *Shard[R]) writeImage(ctx context.Context, quick bool) (Image, error) {
	for attempt := 1; ; attempt++ {
		im, err := s.tryImage(ctx, quick)
		if !errors.Is(err, fs.ErrExist) || attempt == maxImageAttempts {
			return im, err
		}
		// The name belongs to a damaged image, a deposed owner's, or one whose write seemed to fail.
		if _, err := s.record(ctx, opSkip); err != nil {
			return Image{}, err
		}
	}
}

func (s *Shard[R]) tryImage(ctx context.Context, quick bool) (im Image, err error) {
	r := &s.replica
	if err := s.writing.acquire(ctx); err != nil {
		return Image{}, err
	}
	if err := s.Err(); err != nil {
		s.writing.release()
		return Image{}, err
	}
	im = Image{Region: r.region, ID: r.at.id}
	snapshot, covered := r.state.Snapshot(), r.backlog
	if !quick {
		s.journal.cut()
	}
	s.writing.release()

	im.Contents, err = snapshot.Write(ctx, func(ctx context.Context, data []byte) (Chunk, error) {
		return r.writeChunk(ctx, s.owner.epoch, data)
	}, quick)
	if err == nil {
		err = r.writeImage(ctx, im)
	}
	snapshot.Done(err == nil)
	if err != nil {
		return Image{}, err
	}

	s.writing <- struct{}{} // the state rests on the image now, so this step cannot be given up
	defer s.writing.release()
	r.base = baseOf(im)
	r.backlog = backlog{r.backlog.entries - covered.entries, r.backlog.batches - covered.batches, r.backlog.bytes - covered.bytes}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.imageID = im.ID
	return im, nil
}

// trim deletes all that neither the base nor the one before it needs. It needs the imaging lock.
//
// The listing is also the check of the claim. An owner that it does not show will find the new
// image, and rest on one of these two; and nothing that such an owner writes can be chosen here.
func (s *Shard[R]) trim(ctx context.Context, previous base) error {
	r := &s.replica
	files, err := r.list(ctx)
	if err != nil {
		return err
	}
	if err := r.held(files, s.owner); err != nil {
		return err
	}
	var images, chunks []string
	for _, id := range files.images {
		if id < r.base.id && (id != previous.id || !previous.exists) {
			images = append(images, imageName(id))
		}
	}
	named := map[string]bool{}
	for _, name := range slices.Concat(previous.chunks, r.base.chunks) {
		named[name] = true
	}
	for _, name := range files.chunks {
		if _, numbers := parseName(name); numbers[0] <= s.owner.epoch && !named[r.path(name)] {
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
