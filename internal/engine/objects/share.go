package objects

import (
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/rootmeta/rootmeta/internal/base/pool"
	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// The bounds of one table on one server.
const (
	maxFiring = 4096 // timers that have not failed
	// Those that have failed have room of their own, so that they hold up no others.
	maxFailed, maxRetrying = 8192, 1024
	// Waking a region is mostly a wait for the store, and leaves room for the regions that callers ask for.
	maxWaking, maxScans = 24, 2
	// maxStuck methods may have ignored their context, and still be running.
	maxStuck = 4096
	// A table whose calls have been refused for so many objects, with no method returning meanwhile, is stuck as a whole.
	maxRefusing = 8
	// stuckAfter gives a method that heeds its context time to return.
	stuckAfter = time.Second
	// Deliveries wait for other objects, so no one of those may take all the room. Past maxPosted, work is left in its
	// rows, and found by a later search.
	maxDelivering, maxDeliveringToOne, maxPosted = 4096, 256, 1 << 18
)

// A share is one table's room in a server. No table can use another's.
type share struct {
	firing, failed, retrying, waking, scans *semaphore.Weighted
	stuck                                   atomic.Int32
	// Deliveries that have failed before have room of their own, as do the objects whose timers are due.
	deliveries, redeliveries, timers pool.Pool

	mu sync.Mutex
	// refused are the objects that have had no room for another method since one last returned, and refusing is their number.
	refused  map[string]bool
	refusing atomic.Int32
}

func (s *share) refuse(key string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.refused) < maxRefusing {
		s.refused[key] = true
		s.refusing.Store(int32(len(s.refused)))
	}
}

func (s *share) returned() {
	if s.refusing.Load() > 0 {
		s.mu.Lock()
		defer s.mu.Unlock()
		clear(s.refused)
		s.refusing.Store(0)
	}
}

func newShare(start func(func())) *share {
	room := semaphore.NewWeighted
	workers := func(limit int) pool.Pool {
		return pool.Pool{Limit: limit, LimitPerKey: maxDeliveringToOne, MaxHeld: maxPosted, Go: start}
	}
	return &share{
		firing: room(maxFiring), failed: room(maxFailed), retrying: room(maxRetrying), waking: room(maxWaking), scans: room(maxScans),
		deliveries: workers(maxDelivering), redeliveries: workers(maxRetrying), timers: workers(maxFiring),
		refused: map[string]bool{},
	}
}

// abandon counts a method until it returns.
func (p *partition) abandon(t *turn, isAlarm bool, returned <-chan struct{}) {
	count := func(n int32) {
		if t.abandoned.Add(n); isAlarm {
			t.abandonedAlarms.Add(n)
		}
	}
	count(1)
	p.turns.keep(t)
	go func() {
		defer p.turns.leave(t, toTidy)
		defer count(-1)
		if wait.For(p.server.ctx, returned, stuckAfter) != nil || wait.Closed(returned) {
			return
		}
		p.share.stuck.Add(1)
		defer p.share.stuck.Add(-1)
		select {
		case <-returned:
		case <-p.server.ctx.Done():
		}
	}()
}

// Unfit says why the server refuses every method of some table, if it does. Only a restart is likely to mend that.
func (s *Server) Unfit() error {
	tables := s.config.Handlers.Tables()
	for _, table := range tables {
		share := s.shares[table]
		if stuck := share.stuck.Load(); stuck >= maxStuck || stuck >= maxRefusing && share.refusing.Load() == maxRefusing {
			return region.Errorf(region.ErrUnavailable, "refuses every method of %s, as %d have never returned", table, stuck)
		}
	}
	if len(tables) == 0 || s.config.Exhausted == nil {
		return nil
	}
	return s.config.Exhausted()
}

// Parked returns the first few of the methods that the server does not run.
func (s *Server) Parked() (parked []*wire.Parked) {
	const most = 16
	for _, run := range s.docket.Parked() {
		if s.config.Handlers.Find(run.Table, run.Method) != nil && len(parked) < most {
			parked = append(parked, &wire.Parked{Table: run.Table, Key: run.Key, Method: run.Method})
		}
	}
	return parked
}
