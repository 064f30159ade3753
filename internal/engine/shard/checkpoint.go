package shard

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"sync"
	"time"

	"github.com/rootmeta/rootmeta/region"
)

const (
	defaultCheckpointEntries = 50_000
	defaultCheckpointBytes   = 32 << 20
	// checkpointObjects also begins a checkpoint, where each batch is a file to be listed and fetched.
	checkpointObjects = 500
	// checkpointRetryDelay is the least time between a failed background checkpoint and the next.
	checkpointRetryDelay = time.Second
	// maxClaimFiles is how many files of the journal a claim may read before that is [Shard.Untidy].
	maxClaimFiles = 16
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
	if err := cmp.Or(s.Err(), s.writable()); err != nil {
		return 0, false, err
	}
	previous := s.replica.base
	if s.Status().JournalID == previous.id || s.replica.finished {
		return previous.id, false, nil
	}
	began := time.Now()
	gone, err := s.olderBase(ctx)
	if err != nil {
		return 0, false, err
	}
	damage := s.readBack(ctx, gone)
	if unlessDamage(damage) != nil {
		return 0, false, damage
	}
	if damage != nil {
		s.replica.config.Log.Warn("a chunk is damaged in the store; writing the image afresh", "error", damage)
		s.replica.writeAfresh()
	}
	im, err := s.writeImage(ctx, false)
	if damage != nil && errors.Is(err, region.ErrDamaged) { // The state lacks it too, but a recovery can fall back.
		s.Fail(err)
	}
	if err != nil {
		return 0, false, withKind(err)
	}
	s.leftovers.older = previous
	defer s.replica.release(gone, previous)
	s.replica.config.Observe("checkpoint", time.Since(began))
	if damage != nil { // The image before is no fallback, so all stays until the new one has been read back.
		return im.ID, true, nil
	}
	if err := s.trim(ctx, previous); errors.Is(err, ErrFenced) {
		s.Fail(err)
		return 0, false, err
	} else if err != nil && ctx.Err() == nil {
		s.replica.config.Log.Warn("obsolete files stay until the next checkpoint", "error", err)
	}
	return im.ID, true, nil
}

// Rewrite is Checkpoint, even if nothing is new.
func (s *Shard[R]) Rewrite(ctx context.Context) error {
	_, done, err := s.exclusively(ctx, false)
	if err != nil {
		return err
	}
	// An entry takes a turn at the journal from the writes that have waited for this shard to open.
	if !s.replica.finished && s.Status().JournalID == s.replica.base.id {
		_, err = s.record(s.ctx, opSkip) // To cut a write short would stop the shard.
	}
	if done(); err == nil {
		_, _, err = s.Checkpoint(ctx)
	}
	return withKind(err)
}

// Untidy reports whether the shard, as it was claimed, is worth a [Shard.Rewrite] for its own sake: its
// newest image was damaged, or its journal is in so many files that each claim reads more than the last.
func (s *Shard[R]) Untidy() bool { return s.untidy.Load() }

// checkpointIfDue needs the writing lock.
func (s *Shard[R]) checkpointIfDue() {
	backlog, c := s.replica.backlog, &s.replica.config
	_, perBatch := s.journal.(*objectJournal)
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
	if err := s.leftovers.settle(ctx, r.shardDir); err != nil {
		return Image{}, err
	}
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
		s.journal.rotate()
	}
	s.writing.release()

	var mu sync.Mutex
	var written []string
	im.Contents, err = snapshot.Write(ctx, func(ctx context.Context, data []byte) (Chunk, error) {
		c, err := r.writeChunk(ctx, s.owner.epoch, data)
		mu.Lock()
		defer mu.Unlock()
		written = append(written, c.Name)
		return c, err
	}, quick)
	inDoubt := false
	if err == nil {
		err = r.writeImage(ctx, im)
		inDoubt = err != nil && !errors.Is(err, fs.ErrExist) && !errors.Is(err, region.ErrInvalid)
	}
	snapshot.Done(err == nil)
	switch {
	case err != nil && ctx.Err() != nil: // It was called off, and the next trim or the sweep sees to its chunks.
		return Image{}, err
	case inDoubt:
		s.leftovers.image = new(im)
		return Image{}, err
	case err != nil:
		s.leftovers.chunks = written
		_ = s.leftovers.settle(ctx, r.shardDir) // The next checkpoint begins with that.
		return Image{}, err
	}
	s.leftovers.journalBytes = covered.bytes

	s.writing <- struct{}{} // the state rests on the image now, so this step cannot be given up
	defer s.writing.release()
	r.base = baseOf(im)
	r.backlog = backlog{r.backlog.entries - covered.entries, r.backlog.batches - covered.batches, r.backlog.bytes - covered.bytes}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.imageID = im.ID
	return im, nil
}
