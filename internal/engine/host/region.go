package host

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rootmeta/rootmeta/internal/engine/follower"
	"github.com/rootmeta/rootmeta/internal/engine/rows"
	"github.com/rootmeta/rootmeta/internal/engine/shard"
	"github.com/rootmeta/rootmeta/region"
)

const (
	recoveryTimeout = 10 * time.Minute
	// After a failed recovery, requests get its error for a while before the store is tried again.
	retryFailedAfter  = 100 * time.Millisecond
	retryDamagedAfter = 2 * time.Second
)

// A Region is served here and has files, or is about to. While it is idle it has no goroutine or timer.
type Region struct {
	host  *Host
	route region.Route
	state *rows.State
	// active is nil during a recovery, and a new pointer after it.
	active atomic.Pointer[Active]
	memory atomic.Int64 // bytes that a checkpoint would free
	ctx    context.Context
	cancel context.CancelFunc
	// background ends when a retirement begins, so that writers do not wait for a full checkpoint.
	background    context.Context
	endBackground context.CancelFunc

	touched  atomic.Bool // by a request, since the last round of tidying
	upkeep   upkeep
	scrubbed scrubbed     // belongs to keepScrubbing
	charged  atomic.Int64 // thousandths of a unit of work

	damagedAt atomic.Int64 // when it was last found damaged, in Unix nanoseconds; 0 if it is sound

	closeOnce sync.Once

	mu       sync.Mutex
	recovery *recovery // the latest

	// These belong to the running recovery.
	copied *follower.Copy
	shard  *shard.Shard[rows.Result]
}

// An Active region is claimed and recovered.
type Active struct {
	Shard *shard.Shard[rows.Result]
	State *rows.State
}

type recovery struct {
	done  chan struct{}
	err   error
	ended time.Time
}

// due reports whether another recovery should follow this one.
func (r *recovery) due() bool {
	select {
	case <-r.done:
	default:
		return false
	}
	switch {
	case r.err == nil:
		return true
	case errors.Is(r.err, region.ErrStaleRoute):
		return false
	case errors.Is(r.err, region.ErrDamaged):
		return time.Since(r.ended) >= retryDamagedAfter
	default:
		return time.Since(r.ended) >= retryFailedAfter
	}
}

// Region says which keys it has.
func (r *Region) Region() region.Region { return r.route.Region }

// State returns its rows, which may be read only while it is [Active].
func (r *Region) State() *rows.State { return r.state }

func (r *Region) touch() *Region {
	if !r.touched.Load() { // A store by every request would have the cores fight over the line.
		r.touched.Store(true)
	}
	return r
}

// ready returns the region if it may answer now.
func (r *Region) ready() *Active {
	if a := r.active.Load(); a != nil && a.Shard.Err() == nil {
		return a
	}
	return nil
}

// Activate recovers the region unless it may answer. The recovery does not end with ctx, or a large
// region would never open for impatient callers.
func (r *Region) Activate(ctx context.Context) (*Active, error) {
	if a := r.ready(); a != nil {
		return a, nil
	}
	latest := r.beginRecovery()
	if latest == nil {
		return nil, rows.ErrClosing(r.route.Region)
	}
	select {
	case <-latest.done:
		if latest.err != nil {
			return nil, latest.err
		}
		if a := r.ready(); a != nil {
			return a, nil
		}
	case <-ctx.Done():
		r.host.owner.Suspect()
	}
	return nil, r.errRecovering()
}

// beginRecovery returns the latest recovery, and begins another if that is due. It returns nil once the region is closing.
func (r *Region) beginRecovery() *recovery {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ctx.Err() != nil {
		return nil
	}
	if r.recovery == nil || r.recovery.due() {
		var earlier error
		if r.recovery != nil {
			earlier = r.recovery.err
		}
		r.recovery = &recovery{done: make(chan struct{})}
		go r.run(r.recovery, earlier)
	}
	return r.recovery
}

// Confirm fails if a recovery has begun since a was returned. What was read of its state meanwhile
// may then be from the middle of a replay.
func (r *Region) Confirm(a *Active) error {
	if r.active.Load() != a {
		return r.errRecovering()
	}
	return nil
}

func (r *Region) errRecovering() error {
	return region.Errorf(region.ErrUnavailable, "region %s is being recovered from the store", r.route.Name())
}

func (r *Region) warn(message string, err error) {
	r.host.log.Warn(message, "table", r.route.Table, "region", r.route.Name(), "error", err)
}

func (r *Region) run(this *recovery, earlier error) {
	defer close(this.done)
	ctx, cancel := context.WithTimeout(r.ctx, recoveryTimeout)
	defer cancel()
	this.err, this.ended = refusal(r.route.Region, r.recover(ctx, earlier)), time.Now()
	r.noteDamage(this.err)
	if errors.Is(this.err, region.ErrUnavailable) && r.ctx.Err() == nil {
		r.host.owner.Suspect()
	}
	if this.err != nil && r.ctx.Err() == nil && (earlier == nil || earlier.Error() != this.err.Error()) {
		r.warn("cannot serve a region", this.err)
	}
}

func (r *Region) recover(ctx context.Context, earlier error) (err error) {
	if r.ready() != nil {
		return nil
	}
	r.active.Store(nil)
	if err := r.host.owner.Emptied(); err != nil {
		return lostWithStore(r.route, err)
	}
	// Everything else waits on the system tables, so they wait on nothing. Nor does a copy, which is loaded already.
	if !region.IsSystem(r.route.Table) && r.copied == nil {
		if err := r.host.recoveries.Acquire(ctx, 1); err != nil {
			return err
		}
		defer r.host.recoveries.Release(1)
	}
	if r.shard == nil {
		r.shard, err = r.claim(ctx, earlier)
	} else if err = r.shard.Err(); err != nil && !errors.Is(err, shard.ErrFenced) {
		err = r.shard.Recover(ctx, r.alive, r.host.owner.CheckStore)
	}
	if err != nil {
		return err
	}
	r.state.Own(r.use)
	if err := r.outrankEarlierLife(ctx); err != nil {
		return err
	}
	r.active.Store(&Active{r.shard, r.state})
	// A retirement rewrites nothing, so what it adds would pile up in a region that is seldom written.
	if r.state.Untidy() || r.shard.Untidy() {
		r.host.tasks.Go(func() { r.rewrite("cannot tidy a region", 1) })
	}
	return nil
}

// outrankEarlierLife keeps a table that was restored, made again, or has lost writes with its store from repeating a version.
func (r *Region) outrankEarlierLife(ctx context.Context) error {
	floor := r.shard.Floor()
	if floor == 0 {
		return nil
	}
	v := r.state.View()
	if v == nil {
		return rows.ErrClosing(r.route.Region)
	}
	defer v.Release()
	if v.Version() >= floor {
		return nil
	}
	op, data := rows.Raise(floor)
	_, err := r.shard.Append(ctx, op, data)
	return err
}

// alive checks, after a claim, that this server has not been declared dead. A successor that found no files has
// claimed nothing, and a drop fences only shards that have files, so neither would stop this claim. But both
// come after the notice of death. If there is no notice yet, whoever comes later will find the claim.
func (r *Region) alive(ctx context.Context) error {
	dead, err := shard.IsDead(ctx, r.host.shard.Store, r.route.StartCode)
	if dead {
		return region.Errorf(region.ErrStaleRoute, "%s no longer owns region %s: it has been declared dead", r.route.Server, r.route.Name())
	}
	return err
}

func (r *Region) claim(ctx context.Context, earlier error) (*shard.Shard[rows.Result], error) {
	if c := r.copied; c != nil {
		r.copied = nil
		if follower := c.Finish(ctx); follower != nil {
			return follower.Promote(ctx, r.route.Epoch, r.alive, r.host.owner.CheckStore)
		}
	}
	config := r.host.shardConfig(r.route.Region)
	if !errors.Is(earlier, region.ErrDamaged) {
		return shard.Open(ctx, config, r.route.Epoch, r.state, r.alive, r.host.owner.CheckStore)
	}
	copied, err := shard.Follow(ctx, config, r.state) // Each claim leaves a fence, so none is made in vain.
	if err != nil {
		return nil, err
	}
	return copied.Promote(ctx, r.route.Epoch, r.alive, r.host.owner.CheckStore)
}

// inBackground runs slow work outside a [Call], where a close would wait for it. The claim fences what it writes.
func (r *Region) inBackground(ctx context.Context, work func(context.Context, *Active) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(r.background, cancel)()
	a, err := r.Activate(ctx)
	if err != nil {
		return err
	}
	return refusal(r.route.Region, work(ctx, a))
}

// Checkpoint writes an image, unless nothing is new. It is for outside a [Call].
func (r *Region) Checkpoint(ctx context.Context) (written bool, err error) {
	err = r.inBackground(ctx, func(ctx context.Context, a *Active) (err error) {
		_, written, err = a.Shard.Checkpoint(ctx)
		return err
	})
	return written, err
}

// Append journals an entry in a region that has been activated, and returns what came of it.
func (r *Region) Append(ctx context.Context, op shard.Op, data []byte) (result rows.Result, err error) {
	a := r.active.Load()
	if a == nil {
		return result, r.errRecovering()
	}
	result, err = a.Shard.Append(ctx, op, data)
	if err == nil || errors.Is(err, region.ErrUnknownOutcome) || errors.Is(err, region.ErrInvalid) {
		return result, err
	}
	return result, refusal(r.route.Region, err)
}

// close stops the region. If it lives on elsewhere, what it has cached is parked.
func (r *Region) close(livesOn bool) {
	r.closeOnce.Do(func() {
		r.mu.Lock()
		r.cancel()
		latest := r.recovery
		r.mu.Unlock()
		if latest != nil {
			<-latest.done
		}
		r.active.Store(nil)
		if r.copied != nil {
			r.copied.Finish(r.ctx)
		}
		if r.shard != nil {
			r.shard.Release(context.WithoutCancel(r.ctx))
		}
		if release := r.state.Close(); livesOn {
			r.host.parking.add(release)
		} else if release != nil {
			release()
		}
		r.use(0)
	})
}
