package rowstore

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rootmeta/rootmeta/internal/engine/shard"
	"github.com/rootmeta/rootmeta/region"
)

const (
	recoveryTimeout = 10 * time.Minute
	// After a failed recovery, requests get its error for a while before the store is tried again.
	retryFailedAfter  = 100 * time.Millisecond
	retryDamagedAfter = 2 * time.Second
)

// A slot is a region that is served here and has files, or is about to. While it is idle it has no
// goroutine or timer.
type slot struct {
	host  *Store
	route region.Route
	// active is nil during a recovery, and a new pointer after it.
	active atomic.Pointer[active]
	ctx    context.Context
	cancel context.CancelFunc
	// chores ends when a retirement begins, so that writers do not wait for a full checkpoint.
	chores    context.Context
	endChores context.CancelFunc

	closeOnce sync.Once

	mu       sync.Mutex
	recovery *recovery // the latest

	// These belong to the running recovery.
	follower *follower
	state    *state
	shard    *shard.Shard[applied]
}

// An active region is claimed and recovered.
type active struct {
	shard *shard.Shard[applied]
	state *state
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

// slot returns the slot of a route, or nil if it has none.
func (s *Store) slot(route region.Route) *slot {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if sl := s.slots[route.Region]; sl != nil && sl.route.Epoch == route.Epoch {
		return sl
	}
	return nil
}

// ensureSlot must be called within Serve, Open or Close, so that a Close is still to come.
func (s *Store) ensureSlot(route region.Route) (*slot, error) {
	if sl := s.slot(route); sl != nil {
		return sl, nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if sl := s.slots[route.Region]; sl != nil && sl.route.Epoch == route.Epoch {
		return sl, nil
	} else if sl != nil || s.ctx.Err() != nil {
		return nil, errClosed(route.Region)
	}
	sl := &slot{host: s, route: route}
	sl.ctx, sl.cancel = context.WithCancel(s.ctx)
	sl.chores, sl.endChores = context.WithCancel(sl.ctx)
	if sl.follower = s.followers[route.Region]; sl.follower != nil {
		delete(s.followers, route.Region)
		sl.follower.handOver()
	}
	s.slots[route.Region] = sl
	return sl, nil
}

// ready returns the region if it may answer now.
func (sl *slot) ready() *active {
	if a := sl.active.Load(); a != nil && a.shard.Err() == nil {
		return a
	}
	return nil
}

// activate recovers the region unless it may answer. The recovery does not end with ctx, or a large
// region would never open for impatient callers.
func (sl *slot) activate(ctx context.Context) (*active, error) {
	if a := sl.ready(); a != nil {
		return a, nil
	}
	sl.mu.Lock()
	if sl.ctx.Err() != nil {
		sl.mu.Unlock()
		return nil, errClosed(sl.route.Region)
	}
	if sl.recovery == nil || sl.recovery.due() {
		var earlier error
		if sl.recovery != nil {
			earlier = sl.recovery.err
		}
		sl.recovery = &recovery{done: make(chan struct{})}
		go sl.run(sl.recovery, earlier)
	}
	r := sl.recovery
	sl.mu.Unlock()
	select {
	case <-r.done:
		if r.err != nil {
			return nil, r.err
		}
		if a := sl.ready(); a != nil {
			return a, nil
		}
	case <-ctx.Done():
	}
	return nil, sl.errRecovering()
}

func (sl *slot) errRecovering() error {
	return region.Errorf(region.ErrUnavailable, "region %s is being recovered from the store", sl.route.Name())
}

func (sl *slot) run(r *recovery, earlier error) {
	defer close(r.done)
	ctx, cancel := context.WithTimeout(sl.ctx, recoveryTimeout)
	defer cancel()
	r.err, r.ended = refusal(sl.route.Region, sl.recover(ctx)), time.Now()
	if r.err != nil && sl.ctx.Err() == nil && (earlier == nil || earlier.Error() != r.err.Error()) {
		sl.host.log.Warn("cannot serve a region", "table", sl.route.Table, "region", sl.route.Name(), "error", r.err)
	}
}

func (sl *slot) recover(ctx context.Context) (err error) {
	if sl.ready() != nil {
		return nil
	}
	sl.active.Store(nil)
	if !region.IsSystem(sl.route.Table) { // Everything else waits on those, so they wait on nothing.
		if err := sl.host.recoveries.Acquire(ctx); err != nil {
			return err
		}
		defer sl.host.recoveries.Release()
	}
	if sl.shard == nil {
		sl.shard, err = sl.claim(ctx)
	} else if err = sl.shard.Err(); err != nil && !errors.Is(err, shard.ErrFenced) {
		err = sl.shard.Recover(ctx)
	}
	if err != nil {
		return err
	}
	// A successor that found no files claimed nothing, and a drop fences only shards that have files.
	// Either came after this server was declared dead, so asking after the claim closes both gaps.
	if dead, err := shard.IsDead(ctx, sl.host.config.Store, sl.route.StartCode); err != nil {
		return err
	} else if dead {
		return region.Errorf(region.ErrStaleRoute, "%s no longer owns region %s: it has been declared dead", sl.route.Server, sl.route.Name())
	}
	sl.state.own()
	sl.active.Store(&active{sl.shard, sl.state})
	// A retirement adds a layer and merges none, so they would pile up in a region that is seldom written.
	if sl.state.isCluttered() {
		sl.host.tasks.Go(sl.mergeLayers)
	}
	return nil
}

func (sl *slot) mergeLayers() {
	err := sl.chore(sl.ctx, func(ctx context.Context, a *active) error {
		if _, err := a.shard.Append(ctx, opNudge, nil); err != nil {
			return err
		}
		return a.flush(ctx)
	})
	if err != nil && sl.chores.Err() == nil {
		sl.host.log.Warn("cannot merge the layers of a region", "table", sl.route.Table, "region", sl.route.Name(), "error", err)
	}
}

func (sl *slot) claim(ctx context.Context) (*shard.Shard[applied], error) {
	if f := sl.follower; f != nil {
		defer context.AfterFunc(ctx, f.cancel)()
		<-f.done
		f.cancel()
		sl.follower, sl.state = nil, f.state
		if f.shard != nil {
			return f.shard.Promote(ctx, sl.route.Epoch)
		}
	}
	if sl.state == nil {
		sl.state = newState(sl.host, sl.route.Region)
	}
	return shard.Open(ctx, sl.host.shardConfig(sl.route.Region), sl.route.Epoch, sl.state)
}

// refusal gives a kind to an error that kept a request from being carried out.
func refusal(r region.Region, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, shard.ErrFenced), errors.Is(err, shard.ErrRetired):
		return region.Errorf(region.ErrStaleRoute, "region %s is no longer served here: %v", r.Name(), err)
	case errors.Is(err, region.ErrDamaged), errors.Is(err, region.ErrInvalid): // the latter, a newer format
		return region.Errorf(region.ErrDamaged, "region %s: %v", r.Name(), err)
	case errors.Is(err, region.ErrStaleRoute):
		return err
	default:
		return region.Errorf(region.ErrUnavailable, "region %s: %v", r.Name(), err)
	}
}

// view returns the latest view, which the caller must release.
func (sl *slot) view(ctx context.Context) (*View, error) {
	a, err := sl.activate(ctx)
	if err != nil {
		return nil, err
	}
	v := a.state.view()
	if v == nil {
		return nil, errClosed(sl.route.Region)
	}
	if sl.active.Load() != a { // A recovery began, so the view may be from the middle of its replay.
		v.release()
		return nil, sl.errRecovering()
	}
	return v, nil
}

// chore runs slow work outside Serve, where a close would wait for it. The claim fences what it writes.
func (sl *slot) chore(ctx context.Context, work func(context.Context, *active) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(sl.chores, cancel)()
	a, err := sl.activate(ctx)
	if err != nil {
		return err
	}
	return refusal(sl.route.Region, work(ctx, a))
}

// append journals an entry, and returns the outcome of each of its mutations.
func (sl *slot) append(ctx context.Context, op shard.Op, h header, mutations []byte) ([]outcome, error) {
	v, err := sl.view(ctx)
	if err != nil {
		return nil, err
	}
	// Apply decides, in journal order. This only keeps what is sure to be refused out of the journal.
	err = v.admit(sl.route.Region, op, h)
	if v.layout.floor > v.floor {
		h.floor = v.layout.floor
	}
	v.release()
	if err != nil {
		return nil, err
	}
	a := sl.active.Load()
	if a == nil {
		return nil, sl.errRecovering()
	}
	const headerBytes = 64
	result, err := a.shard.Append(ctx, op, append(h.append(make([]byte, 0, headerBytes+len(mutations))), mutations...))
	switch {
	case err == nil:
		return result.results, result.refused
	case errors.Is(err, region.ErrUnknownOutcome), errors.Is(err, region.ErrInvalid):
		return nil, err
	default:
		return nil, refusal(sl.route.Region, err)
	}
}

// close stops the region. The caller must release the layout; a second caller gets an empty one.
func (sl *slot) close() *layout {
	last := newLayout()
	sl.closeOnce.Do(func() {
		sl.mu.Lock()
		sl.cancel()
		r := sl.recovery
		sl.mu.Unlock()
		if r != nil {
			<-r.done
		}
		sl.active.Store(nil)
		if f := sl.follower; f != nil {
			f.cancel()
			<-f.done
			sl.state = f.state
		}
		if sl.shard != nil {
			if err := sl.shard.Close(); err != nil {
				sl.host.log.Warn("cannot close a shard", "table", sl.route.Table, "region", sl.route.Name(), "error", err)
			}
		}
		if sl.state != nil {
			last = sl.state.close()
		}
	})
	return last
}
