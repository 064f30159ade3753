package rowstore

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/engine/shard"
	"github.com/rootmeta/rootmeta/region"
)

const (
	catchUpEvery = 250 * time.Millisecond
	// A region that was loaded for a change which has not come is let go after preloadedFor.
	preloadedFor  = 2 * time.Minute
	mostPreloaded = 128
	mostFollowed  = 1024
	reportTimeout = 2 * time.Second
	// The owner goes on while a copy loads, and the longer that takes, the more there is for the pause
	// of a move. So a new copy catches up until a round finds at most fewEntries, or mostRounds times.
	fewEntries = 16
	mostRounds = 8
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
// Whoever removes it from the store's map closes its state.
type follower struct {
	state  *state
	shard  *shard.Follower[applied] // nil until loaded; the goroutine's until done
	loaded atomic.Bool
	tried  chan struct{} // closed after the first attempt to load it, which sets err
	err    error
	done   chan struct{}

	cancel   context.CancelFunc // stops it at once
	handOver context.CancelFunc // stops it between two steps, fit to be promoted

	// It runs for as long as either reason holds. Both are guarded by the store's mu.
	until  time.Time
	route  region.Route
	report Reporter
}

// Follow makes routes the set of regions that this server keeps a warm copy of, in place of the
// last call's. It does not wait. A few times a second each copy calls report, and catches up unless
// it is the latest, so that following an idle region costs the store nothing.
//
// Open promotes the copy of its region. Routes of regions that are active here are ignored, a copy
// of a retired region ends by itself, and at most 1,024 are followed.
func (s *Store) Follow(routes []region.Route, report Reporter) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, f := range s.followers {
		f.report = nil
	}
	for _, route := range routes[:min(len(routes), mostFollowed)] {
		if f := s.follower(route.Region); f != nil {
			f.route, f.report = route, report
		}
	}
}

// preload follows a region for a while, and returns once the copy has caught up.
func (s *Store) preload(ctx context.Context, route region.Route) error {
	if exists, err := shard.Exists(ctx, s.config.Store, route.Region); err != nil || !exists {
		return err
	}
	f, err := s.keepPreloaded(route.Region)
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

func (s *Store) keepPreloaded(r region.Region) (*follower, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	others := 0
	for theirs, f := range s.followers {
		if f.report == nil && theirs != r {
			others++
		}
	}
	if others >= mostPreloaded {
		return nil, region.Errorf(region.ErrUnavailable, "cannot load region %s ahead: the limit is %d regions at a time", r.Name(), mostPreloaded)
	}
	f := s.follower(r)
	if f != nil {
		f.until = time.Now().Add(preloadedFor)
	}
	return f, nil
}

// preloaded reports whether there is a copy of a region that is worth promoting. A copy of one with
// no files is not: a claim would make its first.
func (s *Store) preloaded(r region.Region) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	f := s.followers[r]
	return f != nil && (!f.until.IsZero() || f.state.current.Load().clock > 0)
}

// follower returns the follower of a region, starting one unless the region is active here.
// The caller holds mu.
func (s *Store) follower(r region.Region) *follower {
	if f := s.followers[r]; f != nil || s.slots[r] != nil || s.ctx.Err() != nil {
		return f
	}
	f := &follower{state: newState(s, r), tried: make(chan struct{}), done: make(chan struct{})}
	var working, wanted context.Context
	working, f.cancel = context.WithCancel(s.ctx)
	wanted, f.handOver = context.WithCancel(working)
	s.followers[r] = f
	s.tasks.Go(func() {
		defer close(f.done)
		s.follow(working, wanted, f)
	})
	return f
}

func (s *Store) follow(working, wanted context.Context, f *follower) {
	r := f.state.region
	var failing, latest bool
	var status shard.Status
	for first := true; ; first = false {
		var err error
		if !latest {
			status, err = f.catchUp(working, s.shardConfig(r))
		}
		if first {
			f.err = err
			close(f.tried)
		}
		retired := errors.Is(err, shard.ErrRetired)
		if err != nil && !failing && !retired && wanted.Err() == nil {
			s.log.Warn("cannot follow a region", "table", r.Table, "region", r.Name(), "error", err)
		}
		failing = err != nil
		route, report, goOn := s.review(f, retired)
		if !goOn {
			return
		}
		delay := catchUpEvery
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

func (f *follower) catchUp(ctx context.Context, config shard.Config) (status shard.Status, err error) {
	ctx, cancel := context.WithTimeout(ctx, recoveryTimeout)
	defer cancel()
	if f.shard == nil {
		if f.shard, err = shard.Follow(ctx, config, f.state); err != nil {
			return status, err
		}
	}
	if f.loaded.Load() {
		return f.shard.CatchUp(ctx)
	}
	for round := range mostRounds {
		before := status
		if status, err = f.shard.CatchUp(ctx); err != nil {
			return status, err
		}
		if round == 0 || status.ImageID != before.ImageID {
			if err := f.state.host.cache.Settle(ctx); err != nil {
				return status, err
			}
		} else if status.JournalID <= before.JournalID+fewEntries {
			break
		}
	}
	f.loaded.Store(true)
	return status, nil
}

// review ends a follower that nobody wants, or else says whom it reports to.
func (s *Store) review(f *follower, retired bool) (route region.Route, report Reporter, goOn bool) {
	s.mu.Lock()
	route, report = f.route, f.report
	mine := s.followers[f.state.region] == f
	goOn = mine && !retired && (report != nil || time.Now().Before(f.until))
	if mine && !goOn {
		delete(s.followers, f.state.region)
	}
	s.mu.Unlock()
	if mine && !goOn {
		f.cancel()
		s.park(f.state.close())
	}
	return route, report, goOn
}

// ReadFollowed calls read with this server's copy of the region that holds key, and reports whether
// there was one. The copy may be behind, so what it holds is only a hint.
func (s *Store) ReadFollowed(table, key string, read func(region.Region, *View) error) (followed bool, err error) {
	var newest *follower
	s.mu.RLock()
	for r, f := range s.followers {
		if r.Table == table && r.Contains(key) && f.loaded.Load() && (newest == nil || r.ID > newest.state.region.ID) {
			newest = f
		}
	}
	s.mu.RUnlock()
	if newest == nil {
		return false, nil
	}
	v := newest.state.view()
	if v == nil {
		return false, nil
	}
	defer v.release()
	return true, read(newest.state.region, v)
}
