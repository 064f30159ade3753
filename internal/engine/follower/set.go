// Package follower keeps warm copies of regions that are served elsewhere, so that opening them here is quick.
// A copy claims nothing, and may be behind: what it holds is a hint until it has been promoted.
package follower

import (
	"context"
	"sync"
	"time"

	"github.com/rootmeta/rootmeta/internal/engine/rows"
	"github.com/rootmeta/rootmeta/internal/engine/shard"
	"github.com/rootmeta/rootmeta/region"
)

const (
	// A region that was loaded for a change which has not come is let go after preloadedFor.
	preloadedFor = 2 * time.Minute
	maxPreloaded = 128
	maxFollowed  = 1024
)

// A Position says how far the copy of a region has come.
type Position struct {
	Route              region.Route // as last given to Follow
	JournalID, ImageID uint64
}

// A Reporter passes a position on to the region's owner, and returns whether the owner says that it
// is the latest. It may block until its context ends.
type Reporter func(context.Context, Position) (latest bool)

// A Set is the copies of one server. Its caller sees to it that none is begun of a region that is served here.
type Set struct {
	ctx      context.Context
	shard    shard.Config
	newState func(region.Region) *rows.State
	discard  func(*rows.State)
	running  sync.WaitGroup

	mu     sync.RWMutex
	copies map[region.Region]*Copy
}

// NewSet returns a set whose copies last until ctx ends. The state of one that ends without having been taken goes to discard.
func NewSet(ctx context.Context, config shard.Config, newState func(region.Region) *rows.State, discard func(*rows.State)) *Set {
	return &Set{ctx: ctx, shard: config, newState: newState, discard: discard, copies: map[region.Region]*Copy{}}
}

// Wait returns once every copy has stopped.
func (s *Set) Wait() { s.running.Wait() }

// Len returns the number of copies.
func (s *Set) Len() int {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return len(s.copies)
}

// Follow makes routes the regions to keep a copy of, in place of the last call's. It does not wait. A few
// times a second each copy calls report, and catches up unless it is the latest, so that following an
// idle region costs the store nothing. A copy of a retired region ends by itself.
func (s *Set) Follow(routes []region.Route, report Reporter) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.copies {
		c.report = nil
	}
	for _, route := range routes[:min(len(routes), maxFollowed)] {
		c := s.begin(route.Region)
		c.route, c.report = route, report
	}
}

// Preload keeps a copy of a region for a while.
func (s *Set) Preload(r region.Region) (*Copy, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	others := 0
	for theirs, c := range s.copies {
		if c.report == nil && theirs != r {
			others++
		}
	}
	if others >= maxPreloaded {
		return nil, region.Errorf(region.ErrUnavailable, "cannot load region %s ahead: the limit is %d regions at a time", r.Name(), maxPreloaded)
	}
	c := s.begin(r)
	c.until = time.Now().Add(preloadedFor)
	return c, nil
}

// begin returns the copy of a region, and starts one if there is none. It needs mu.
func (s *Set) begin(r region.Region) *Copy {
	if c := s.copies[r]; c != nil {
		return c
	}
	c := &Copy{State: s.newState(r), set: s, config: s.shard, tried: make(chan struct{}), done: make(chan struct{})}
	c.config.Region = r
	var working, wanted context.Context
	working, c.cancel = context.WithCancel(s.ctx)
	wanted, c.handOver = context.WithCancel(working)
	s.copies[r] = c
	s.running.Go(func() {
		defer close(c.done)
		c.run(working, wanted)
	})
	return c
}

// Promotable reports whether there is a copy of a region that is worth promoting. A copy of one with
// no files is not: a claim would make its first.
func (s *Set) Promotable(r region.Region) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	c := s.copies[r]
	return c != nil && (!c.until.IsZero() || !c.State.Blank())
}

// Take returns the copy of a region, if there is one, and has it stop after its present step. Its state is then the caller's to close.
func (s *Set) Take(r region.Region) *Copy {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.copies[r]
	if c != nil {
		delete(s.copies, r)
		c.handOver()
	}
	return c
}

// Holding returns the state of the newest copy that holds key, if any is loaded.
func (s *Set) Holding(table, key string) (of region.Region, state *rows.State, found bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for r, c := range s.copies {
		if r.Table == table && r.Contains(key) && c.loaded.Load() && (!found || r.ID > of.ID) {
			of, state, found = r, c.State, true
		}
	}
	return of, state, found
}
