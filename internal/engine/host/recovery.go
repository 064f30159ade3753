package host

import (
	"context"
	"errors"
	"time"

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
