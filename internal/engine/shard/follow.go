package shard

import (
	"context"

	"github.com/rootmeta/rootmeta/region"
)

// A Follower keeps a State close behind the owner's. It claims nothing and holds nothing open.
// Its state is a hint: it may step back to an image, and on a directory its last batch may be one
// that never counts. Promote settles both.
type Follower[R any] struct {
	busy     lock
	replica  replica[R]
	promoted bool
}

// Follow loads a shard's image into state and replays its journal. A shard with no files is empty.
func Follow[R any](ctx context.Context, c Config, state State[R]) (*Follower[R], error) {
	f := &Follower[R]{busy: newLock(), replica: newReplica(c, state)}
	if _, err := f.CatchUp(ctx); err != nil {
		return nil, err
	}
	return f, nil
}

func (f *Follower[R]) enter(ctx context.Context) error {
	if err := f.busy.acquire(ctx); err != nil {
		return err
	}
	if f.promoted {
		f.busy.release()
		return region.Errorf(region.ErrInvalid, "the follower of %s has been promoted", f.replica.shardDir)
	}
	return nil
}

// CatchUp replays what is new, from a newer image if there is one. It returns [ErrRetired] once
// there will be no more. After any other error it may be called again.
func (f *Follower[R]) CatchUp(ctx context.Context) (Status, error) {
	if err := f.enter(ctx); err != nil {
		return Status{}, err
	}
	defer f.busy.release()
	return f.replica.follow(ctx)
}

func (r *replica[R]) follow(ctx context.Context) (Status, error) {
	files, err := r.list(ctx)
	if err == nil {
		err = r.ended(files)
	}
	if err == nil {
		_, err = r.catchUp(ctx, newJournal(r.shardDir, claim{}), files, r.ended)
	}
	return Status{JournalID: r.at.id, ImageID: r.base.id}, withKind(err)
}

// Promote is [Open] with a head start: it replays only what the state lacks, unless that has strayed
// from the journal. It may be repeated after an error. After success the Follower is of no more use.
func (f *Follower[R]) Promote(ctx context.Context, epoch uint64, checks ...ClaimCheck) (*Shard[R], error) {
	if err := f.enter(ctx); err != nil {
		return nil, err
	}
	defer f.busy.release()
	s, err := f.replica.own(ctx, epoch, checks)
	f.promoted = err == nil
	return s, err
}
