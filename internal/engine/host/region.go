package host

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/rootmeta/rootmeta/internal/engine/follower"
	"github.com/rootmeta/rootmeta/internal/engine/rows"
	"github.com/rootmeta/rootmeta/internal/engine/shard"
	"github.com/rootmeta/rootmeta/region"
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

func (r *Region) warn(message string, err error) {
	r.host.log.Warn(message, "table", r.route.Table, "region", r.route.Name(), "error", err)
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
