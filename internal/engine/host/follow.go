package host

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/engine/shard"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

const (
	catchUpEvery = 250 * time.Millisecond
	// A region that was loaded for a change which has not come is let go after preloadedFor.
	preloadedFor  = 2 * time.Minute
	maxPreloaded  = 128
	maxFollowed   = 1024
	reportTimeout = 2 * time.Second
	// The owner goes on while a copy loads, and the longer that takes, the more there is for the pause
	// of a move. So a new copy catches up until a round finds at most fewEntries, or maxRounds times.
	fewEntries = 16
	maxRounds  = 8
)

// A Position says how far the follower of a region has come.
type Position struct {
	Route              region.Route // as last given to Follow
	JournalID, ImageID uint64
}

// A Reporter passes a position on to the region's owner, and returns whether the owner says that it
// is the latest. It may block until its context ends.
type Reporter func(context.Context, Position) (latest bool)

// A follower keeps a copy of a region that is served elsewhere, so that opening it here is quick.
// Whoever removes it from the host's map closes its state.
type follower[R any, S State[R]] struct {
	region region.Region
	state  S
	shard  *shard.Follower[R] // nil until loaded; the goroutine's until done
	loaded atomic.Bool
	tried  chan struct{} // closed after the first attempt to load it, which sets err
	err    error
	done   chan struct{}

	cancel   context.CancelFunc // stops it at once
	handOver context.CancelFunc // stops it between two steps, fit to be promoted

	// It runs for as long as either reason holds. Both are guarded by the host's mu.
	until  time.Time
	route  region.Route
	report Reporter
}

// Follow makes routes the set of regions that this server keeps a warm copy of, in place of the
// last call'h. It does not wait. A few times a second each copy calls report, and catches up unless
// it is the latest, so that following an idle region costs the store nothing.
//
// Open promotes the copy of its region. Routes of regions that are active here are ignored, a copy
// of a retired region ends by itself, and at most 1,024 are followed.
func (h *Host[R, S]) Follow(routes []region.Route, report Reporter) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, f := range h.followers {
		f.report = nil
	}
	for _, route := range routes[:min(len(routes), maxFollowed)] {
		if f := h.follower(route.Region); f != nil {
			f.route, f.report = route, report
		}
	}
}

// preload follows a region for a while, and returns once the copy has caught up.
func (h *Host[R, S]) preload(ctx context.Context, route region.Route) error {
	if exists, err := shard.Exists(ctx, h.shard.Store, route.Region); err != nil || !exists {
		return err
	}
	f, err := h.keepPreloaded(route.Region)
	if f == nil {
		return err
	}
	select {
	case <-f.tried:
		if f.loaded.Load() {
			return nil
		}
		return f.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (h *Host[R, S]) keepPreloaded(r region.Region) (*follower[R, S], error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	others := 0
	for theirs, f := range h.followers {
		if f.report == nil && theirs != r {
			others++
		}
	}
	if others >= maxPreloaded {
		return nil, region.Errorf(region.ErrUnavailable, "cannot load region %s ahead: the limit is %d regions at a time", r.Name(), maxPreloaded)
	}
	f := h.follower(r)
	if f != nil {
		f.until = time.Now().Add(preloadedFor)
	}
	return f, nil
}

// preloaded reports whether there is a copy of a region that is worth promoting. A copy of one with
// no files is not: a claim would make its first.
func (h *Host[R, S]) preloaded(r region.Region) bool {
	h.mu.RLock()
	defer h.mu.RUnlock()
	f := h.followers[r]
	return f != nil && (!f.until.IsZero() || !f.state.Blank())
}

// follower returns the follower of a region, starting one unless the region is active here.
// The caller holds mu.
func (h *Host[R, S]) follower(r region.Region) *follower[R, S] {
	if f := h.followers[r]; f != nil || h.regions[r] != nil || h.ctx.Err() != nil {
		return f
	}
	f := &follower[R, S]{region: r, state: h.engine.NewState(r), tried: make(chan struct{}), done: make(chan struct{})}
	var working, wanted context.Context
	working, f.cancel = context.WithCancel(h.ctx)    //nolint:gosec // It is kept, and called at the close.
	wanted, f.handOver = context.WithCancel(working) //nolint:gosec // It is kept, and called at the close.
	h.followers[r] = f
	h.tasks.Go(func() {
		defer close(f.done)
		h.follow(working, wanted, f)
	})
	return f
}

func (h *Host[R, S]) follow(working, wanted context.Context, f *follower[R, S]) {
	r := f.region
	var failing, latest bool
	var status shard.Status
	for first := true; ; first = false {
		var err error
		began := time.Now()
		if !latest {
			status, err = h.catchUp(working, f)
		}
		if first {
			f.err = err
			close(f.tried)
		}
		retired := errors.Is(err, shard.ErrRetired)
		if err != nil && !failing && !retired && wanted.Err() == nil {
			h.log.Warn("cannot follow a region", "table", r.Table, "region", r.Name(), "error", err)
		}
		failing = err != nil
		route, report, goOn := h.review(f, retired)
		if !goOn {
			return
		}
		delay := catchUpEvery
		if report == nil { // A hand-over has to wait for a round that is under way, so on a slow store they are few.
			delay = min(max(delay, 8*time.Since(began)), 4*catchUpEvery)
		}
		if latest = false; err != nil {
			delay = retryDamagedAfter
		} else if report != nil {
			ctx, cancel := context.WithTimeout(wanted, reportTimeout)
			latest = report(ctx, Position{route, status.JournalID, status.ImageID})
			cancel()
		}
		if wait.Sleep(wanted, delay) != nil {
			return
		}
	}
}

func (h *Host[R, S]) catchUp(ctx context.Context, f *follower[R, S]) (status shard.Status, err error) {
	ctx, cancel := context.WithTimeout(ctx, recoveryTimeout)
	defer cancel()
	if f.shard == nil {
		if f.shard, err = shard.Follow(ctx, h.shardConfig(f.region), f.state); err != nil {
			return status, err
		}
	}
	if f.loaded.Load() {
		return f.shard.CatchUp(ctx)
	}
	for round := range maxRounds {
		before := status
		if status, err = f.shard.CatchUp(ctx); err != nil {
			return status, err
		}
		if round > 0 && status.ImageID == before.ImageID && status.JournalID <= before.JournalID+fewEntries {
			break
		}
	}
	f.loaded.Store(true)
	return status, nil
}

// review ends a follower that nobody wants, or else says whom it reports to.
func (h *Host[R, S]) review(f *follower[R, S], retired bool) (route region.Route, report Reporter, goOn bool) {
	h.mu.Lock()
	route, report = f.route, f.report
	mine := h.followers[f.region] == f
	goOn = mine && !retired && (report != nil || time.Now().Before(f.until))
	if mine && !goOn {
		delete(h.followers, f.region)
	}
	h.mu.Unlock()
	if mine && !goOn {
		f.cancel()
		h.park(f.state)
	}
	return route, report, goOn
}

// Copy returns this server's copy of the region that holds key, if it follows one. It may be behind.
func (h *Host[R, S]) Copy(table, key string) (of region.Region, state S, followed bool) {
	h.mu.RLock()
	defer h.mu.RUnlock()
	for r, f := range h.followers {
		if r.Table == table && r.Contains(key) && f.loaded.Load() && (!followed || r.ID > of.ID) {
			of, state, followed = r, f.state, true
		}
	}
	return of, state, followed
}

// Followed tells the target's region how far a follower has come, so that it keeps the journal for it.
// It reports whether the follower has all that there is.
func (h *Host[R, S]) Followed(ctx context.Context, t *wire.Target, f *wire.Follower) (latest bool, err error) {
	err = h.Observe(ctx, t, func(route region.Route) error {
		r, err := h.ForReading(ctx, route)
		if latest = r == nil; latest {
			return err
		}
		a, err := r.Activate(ctx)
		if err == nil {
			a.Shard.Followed(shard.FollowerStatus{Server: f.GetServer(), JournalID: f.GetJournalId(), ImageID: f.GetImageId()})
			own := a.Shard.Status()
			latest = f.GetJournalId() == own.JournalID && f.GetImageId() == own.ImageID
		}
		return err
	})
	return latest && err == nil, err
}
