// Package shard keeps one region's state durable in a store, as a journal and images of it.
//
// It promises that an entry whose Append returned nil is seen by every later owner, whatever is
// killed, paused or cut off; that an owner with a lower epoch can commit nothing once a higher one
// has opened; and that damage is an error that names a file, never a state with less in it.
// None of this depends on a clock.
//
// The caller owes it epochs that rise from one owner to the next, and a lease for reads: an owner
// that does not write does not learn that it was deposed.
//
// docs/storage.md is an overview. The arguments for fencing are in segments.go and object_journal.go,
// and those for deleting files are in trim.go and sweep.go.
package shard

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/workers"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/region"
)

// Config says where a shard is, and when it checkpoints.
type Config struct {
	Store  store.Store
	Region region.Region
	// Claimant is a random number that tells this process from others. With the same one, an Open may
	// be repeated at the same epoch, once the earlier has failed or been closed. Zero draws a new one.
	Claimant uint64
	// A checkpoint begins after so many entries (50,000 if zero) or bytes of them (32 MiB).
	CheckpointEntries int
	CheckpointBytes   int64
	// CommitInterval, if set, returns the least time between the starts of two batches that are not full.
	CommitInterval func(table string) time.Duration
	// Writable, if set, returns why nothing may be written to the store just now. It must not block.
	Writable func() error
	// Workers write the batches. They may be nil, and so may Log.
	Workers *workers.Set
	Log     *slog.Logger
	// Observe, if set, is told how long each "journal" write and each "checkpoint" took.
	Observe func(what string, took time.Duration)
	// Released, if set, is given the directory of each predecessor that a checkpoint or a retirement has freed chunks of.
	Released func(uid, hash string)
}

func newReplica[R any](c Config, state State[R]) replica[R] {
	c.Claimant = cmp.Or(c.Claimant, rand.Uint64()|1)
	c.CheckpointEntries = cmp.Or(c.CheckpointEntries, defaultCheckpointEntries)
	c.CheckpointBytes = cmp.Or(c.CheckpointBytes, defaultCheckpointBytes)
	c.Log = cmp.Or(c.Log, slog.New(slog.DiscardHandler)).With("table", c.Region.Table, "region", c.Region.Name())
	if c.Observe == nil {
		c.Observe = func(string, time.Duration) {}
	}
	if c.CommitInterval == nil {
		c.CommitInterval = func(string) time.Duration { return 0 }
	}
	if c.Writable == nil {
		c.Writable = func() error { return nil }
	}
	if c.Released == nil {
		c.Released = func(_, _ string) {}
	}
	return replica[R]{shardDir: dirOf(c.Store, c.Region), config: c, state: state}
}

// A lock is a mutex that may be held across a wait for the store. Its errors have a kind.
type lock chan struct{}

func newLock() lock { return make(lock, 1) }

func (l lock) acquire(ctx context.Context) error {
	select {
	case l <- struct{}{}:
		return nil
	case <-ctx.Done():
		return withKind(ctx.Err())
	}
}

func (l lock) release() { <-l }

// A Shard is an owner's handle. It is safe for concurrent use, and while idle it has no goroutine,
// timer or open file.
type Shard[R any] struct {
	owner    claim
	past     past
	untidy   atomic.Bool
	stranded atomic.Pointer[error]
	ctx      context.Context // ends at Close
	end      context.CancelFunc
	running  sync.WaitGroup // added to under mu, while ctx lasts
	failure  atomic.Pointer[error]
	breaks   atomic.Uint64 // of runs; added to under mu

	// Locks are taken in the order in which they stand here.

	imaging   lock     // held for a checkpoint, a retirement or a recovery
	history   []uint64 // the ids of the last few bases
	leftovers leftovers

	writing lock // held to use the journal or the state, or to change the replica
	replica replica[R]
	journal journal

	mu         sync.Mutex
	queue      queue[R]
	committed  time.Time // when the last batch was taken
	retiring   bool      // by Retire
	background background
	journalID  uint64
	imageID    uint64
	notes      notes
	followers  map[string]followerReport
}

// A ClaimCheck runs as soon as a claim is visible in the store, while the claim goes on. Its error
// fails the claim. An owner that is to serve uses one to ask [IsDead] about itself.
type ClaimCheck func(context.Context) error

// Open claims a shard at epoch, which is at least 1, and recovers it into state.
//
// It fails with [ErrFenced] if there is a higher claim, or another claimant's at the same epoch;
// with [ErrRetired]; or with [region.ErrDamaged].
func Open[R any](ctx context.Context, c Config, epoch uint64, state State[R], checks ...ClaimCheck) (*Shard[R], error) {
	r := newReplica(c, state)
	return r.own(ctx, epoch, checks)
}

func (r *replica[R]) own(ctx context.Context, epoch uint64, checks []ClaimCheck) (*Shard[R], error) {
	if epoch == 0 {
		return nil, region.Errorf(region.ErrInvalid, "%s cannot be claimed at epoch 0", r.shardDir)
	}
	owner := claim{epoch: epoch, claimant: r.config.Claimant}
	j, err := r.takeOver(ctx, owner, checks)
	if err != nil {
		return nil, withKind(err)
	}
	open, end := context.WithCancel(context.Background()) //nolint:gosec // Close calls end.
	s := &Shard[R]{
		owner: owner, past: r.past,
		ctx: open, end: end, imaging: newLock(), writing: newLock(),
		replica: *r, journal: j, journalID: r.at.id, imageID: r.base.id,
		notes: notes{writing: newLock(), stored: r.ends},
	}
	s.untidy.Store(r.untidy())
	return s, nil
}

// Floor returns a number above every version that the shard's table gave out before it was dropped, or before it
// lost writes with its store. If neither has happened, that is 0.
func (s *Shard[R]) Floor() uint64 { return s.past.floor(s.replica.region) }

// DroppedAt returns the epoch at which the shard's table was last dropped, or 0.
func (s *Shard[R]) DroppedAt() uint64 { return s.past.dropped }

// Err returns an error once the shard is fenced, failed or closed. The state may then lack entries
// that are durable, so nothing may be answered from it until [Shard.Recover] succeeds.
func (s *Shard[R]) Err() error {
	if s.ctx.Err() != nil {
		return s.replica.refusal("is closed")
	}
	if failure := s.failure.Load(); failure != nil {
		return *failure
	}
	return nil
}

// Held fails with [ErrFenced] if another has claimed the shard. It is for an owner that has nothing to write, and lists nothing while all is well.
func (s *Shard[R]) Held(ctx context.Context) error {
	if err := s.writing.acquire(ctx); err != nil {
		return err
	}
	held := s.journal.watch()
	s.writing.release()
	if err := held(ctx); !s.vanished(ctx, err) {
		return withKind(err)
	}
	return nil
}

// Fail stops the shard until it is recovered, for a fault that its state has found.
func (s *Shard[R]) Fail(err error) {
	err = recast(region.ErrUnavailable, err)
	if s.failure.Swap(&err) == nil && s.ctx.Err() == nil {
		s.replica.config.Log.Warn("the shard has stopped", "epoch", s.owner.epoch, "error", err)
	}
}

// Recover reads a failed shard from the store again, at the same epoch, and so settles the writes
// whose outcome was unknown. It fails as [Open] does. On a sound shard it does nothing.
func (s *Shard[R]) Recover(ctx context.Context, checks ...ClaimCheck) error {
	if s.Err() == nil {
		return nil
	}
	ctx, done, err := s.exclusively(ctx, true)
	if err != nil {
		return err
	}
	defer done()
	if err := s.writing.acquire(ctx); err != nil {
		return err
	}
	defer s.writing.release()
	if s.Err() == nil {
		return nil
	}
	s.replica.loaded = false
	if s.replica.foundDamage { // Each claim leaves a fence, so none is made while it would be in vain.
		if _, err := s.replica.follow(ctx); errors.Is(err, region.ErrDamaged) {
			return err
		}
	}
	j, err := s.replica.takeOver(ctx, s.owner, checks)
	s.replica.foundDamage = errors.Is(err, region.ErrDamaged)
	if err != nil {
		s.Fail(err)
		return withKind(err)
	}
	s.journal = j
	s.mu.Lock()
	defer s.mu.Unlock()
	s.journalID, s.imageID, s.retiring = s.replica.at.id, s.replica.base.id, false
	s.breakRun(s.replica.refusal("has had a write fail meanwhile"))
	s.untidy.Store(s.replica.untidy())
	s.stranded.Store(nil)
	s.failure.Store(nil)
	return nil
}

// exclusively takes the imaging lock; if urgent, it first abandons a background checkpoint.
// Close ends the context that it returns, and waits for done.
func (s *Shard[R]) exclusively(ctx context.Context, urgent bool) (_ context.Context, done func(), err error) {
	s.mu.Lock()
	if s.ctx.Err() != nil {
		s.mu.Unlock()
		return nil, nil, s.Err()
	}
	s.running.Add(1)
	if urgent && s.background.abandon != nil {
		s.background.abandon()
	}
	s.mu.Unlock()

	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(s.ctx, cancel)
	leave := func() {
		stop()
		cancel()
		s.running.Done()
	}
	if err := s.imaging.acquire(ctx); err != nil {
		leave()
		return nil, nil, err
	}
	return ctx, func() {
		s.imaging.release()
		leave()
	}, nil
}

// Close abandons whatever is running, and returns when the state will not be called again.
// It writes nothing, so a close and a crash leave the same files.
func (s *Shard[R]) Close() {
	s.mu.Lock()
	s.end()
	if s.notes.timer != nil && s.notes.timer.Stop() {
		s.running.Done()
	}
	s.mu.Unlock()
	s.running.Wait()
}
