package shard

// A write to a directory fails if the journal's file or the claim has been deleted from outside. To recover from the
// store would then throw away the only copy of the state. So the shard is stranded instead: it refuses entries, and
// its state, which has every entry that was acknowledged and no other, may still be read.

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"math"

	"github.com/rootmeta/rootmeta/region"
)

// vanished reports whether a write, or a check of the claim, has failed for want of a file, with no rival in sight.
func (s *Shard[R]) vanished(ctx context.Context, failure error) bool {
	if !errors.Is(failure, ErrFenced) && !errors.Is(failure, fs.ErrNotExist) {
		return false
	}
	files, err := s.replica.list(ctx)
	return err == nil && s.replica.claimable(files, s.owner) == nil
}

func (s *Shard[R]) strand() error {
	err := s.replica.refusal("takes no writes: its files have gone from the store")
	s.stranded.Store(&err)
	s.replica.config.Log.Warn("the shard's files have gone from the store; serving only reads", "epoch", s.owner.epoch)
	return err
}

// Stranded reports whether the shard refuses entries until [Shard.Reinstate] is called.
func (s *Shard[R]) Stranded() bool { return s.stranded.Load() != nil }

// writable returns why nothing may be written, though the state may be read.
func (s *Shard[R]) writable() error {
	if err := s.replica.config.Writable(); err != nil {
		return err
	}
	if err := s.stranded.Load(); err != nil {
		return *err
	}
	return nil
}

// Reinstate writes a stranded shard to the store again, from its state, unless another has claimed it. Either
// way it then stops the shard, for [Shard.Recover] to go by the store. After an error it is still stranded.
//
// The claim may be gone, so check has to tell that nobody else has owned the shard meanwhile.
func (s *Shard[R]) Reinstate(ctx context.Context, check ClaimCheck) error {
	ctx, done, err := s.exclusively(ctx, true)
	if err != nil {
		return err
	}
	defer done()
	if !s.Stranded() {
		return nil
	}
	err = check(ctx)
	if err == nil {
		err = s.writeOut(ctx)
	}
	if err != nil && !errors.Is(err, ErrFenced) && !errors.Is(err, ErrRetired) {
		return withKind(err)
	}
	s.Fail(cmp.Or(err, s.replica.refusal("has been written to the store again")))
	return nil
}

// writeOut replaces what is left of the journal by an image and an empty journal. It needs the imaging lock.
// As in a trim, it deletes only what was in a listing that came after the image, and showed no rival.
func (s *Shard[R]) writeOut(ctx context.Context) error {
	r, id := &s.replica, s.Status().JournalID
	if err := s.ensureImage(ctx, id); err != nil {
		return err
	}
	files, err := r.list(ctx)
	if err != nil {
		return err
	}
	if err := r.claimable(files, s.owner); err != nil {
		return err
	}
	old := files.journalUpTo(math.MaxUint64)
	for _, f := range files.tips {
		old = append(old, tipName(f))
	}
	if err := r.delete(ctx, old...); err != nil {
		return err
	}
	if _, err := newJournal(r.shardDir, s.owner).claim(ctx, func() {}); err != nil {
		return err
	}
	var serial uint64
	if j, ok := s.journal.(*segments); ok {
		serial = j.tail.self.serial + 1
	}
	return r.beginAnew(ctx, s.owner, id+1, serial)
}

// ensureImage leaves a sound image of the state, which is at entry id.
func (s *Shard[R]) ensureImage(ctx context.Context, id uint64) error {
	r := &s.replica
	im, err := r.readImage(ctx, id)
	if err == nil {
		err = (&verifier{store: r.store, deep: true}).Load(ctx, im)
	}
	if !errors.Is(err, region.ErrDamaged) {
		return err
	}
	if err := r.delete(ctx, imageName(id)); err != nil {
		return err
	}
	r.writeAfresh()
	_, err = s.tryImage(ctx, false)
	return err
}
