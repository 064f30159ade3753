package rowstore

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/engine/shard"
	"github.com/rootmeta/rootmeta/region"
	"github.com/rootmeta/rootmeta/regionserver"
)

const (
	// The chunks of a retired region stay in the cache for a while, for its successors. So do those of
	// one that moves, as deleting them takes work, in proportion to the region, just when writers wait.
	parkedFor  = 30 * time.Second
	mostParked = 256
	// A sister that is retiring the parent on another server is waited for, up to sisterPolls times.
	sisterPause = 20 * time.Millisecond
	sisterPolls = 500
	// Before a retirement, checkpoints are taken while more than smallMemtableBytes are left in memory.
	mostPreparations   = 2
	smallMemtableBytes = 512 << 10
)

var _ interface {
	regionserver.Handler
	regionserver.Preparer
	regionserver.Measurer
} = (*Store)(nil)

// Open takes up a region. Unless it has predecessors or was being followed, that takes no I/O and
// no memory: the first request does the rest.
func (s *Store) Open(ctx context.Context, a regionserver.Assignment) error {
	if len(a.Predecessors) > 0 {
		if err := s.derive(ctx, a); err != nil {
			return err
		}
	} else if !s.preloaded(a.Route.Region) {
		return nil
	}
	sl, err := s.ensureSlot(a.Route)
	if err != nil {
		return err
	}
	// Another server would find the same store, so a failure is for the region's requests to report.
	_, _ = sl.activate(ctx)
	return nil
}

// derive makes a successor's first image, unless an earlier attempt did: by now the successor may
// have been written to, and its predecessors swept away.
func (s *Store) derive(ctx context.Context, a regionserver.Assignment) error {
	if claim, err := shard.HighestClaim(ctx, s.config.Store, a.Route.Region); err != nil || claim > 0 {
		return err // A successor is claimed only once its image is durable.
	}
	var images []shard.Image
	for _, r := range a.Predecessors {
		image, err := s.finalImage(ctx, r, a.Route.Epoch)
		if errors.Is(err, region.ErrDamaged) { // as a swept predecessor looks
			if derived, _ := shard.Exists(ctx, s.config.Store, a.Route.Region); derived {
				return nil
			}
		}
		if err != nil {
			return err
		}
		images = append(images, image)
	}
	contents, err := inherit(a.Route.Range, images)
	if err != nil {
		return err
	}
	return shard.Derive(ctx, s.config.Store, a.Route.Region, contents)
}

// finalImage returns the image that a predecessor retired with, and retires it if its owner did not.
func (s *Store) finalImage(ctx context.Context, r region.Region, epoch uint64) (shard.Image, error) {
	var lost error // why retiring it is now somebody else's job
	for polls := 0; polls < sisterPolls; {
		image, retired, err := shard.Retired(ctx, s.config.Store, r)
		if err != nil || retired {
			return image, err
		}
		if lost != nil {
			if polls++; wait.Sleep(ctx, sisterPause) != nil {
				break
			}
			continue
		}
		release, busy := s.takeTurn(r)
		if busy != nil {
			select {
			case <-busy:
				continue
			case <-ctx.Done():
				return shard.Image{}, ctx.Err()
			}
		}
		image, lost = s.retireOrphan(ctx, r, epoch)
		release()
		if !errors.Is(lost, shard.ErrFenced) && !errors.Is(lost, shard.ErrRetired) {
			return image, lost
		}
	}
	return shard.Image{}, region.Errorf(region.ErrUnavailable, "region %s is being retired by another server: %v", r.Name(), lost)
}

// takeTurn keeps two daughters on this server from fencing each other off their parent.
func (s *Store) takeTurn(r region.Region) (release func(), busy <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if other := s.retiring[r]; other != nil {
		return nil, other
	}
	turn := make(chan struct{})
	s.retiring[r] = turn
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.retiring, r)
		close(turn)
	}, nil
}

func (s *Store) retireOrphan(ctx context.Context, r region.Region, epoch uint64) (shard.Image, error) {
	// A sister who failed here may have left a higher claim. It is this server's own, and nobody to wait for.
	tried, _ := s.orphans.Get(r)
	epoch = max(epoch, tried)
	s.orphans.Add(r, epoch)
	st := newState(s, r)
	defer func() { s.park(st.close()) }()
	sh, err := shard.Open(ctx, s.shardConfig(r), epoch, st)
	if err != nil {
		return shard.Image{}, err
	}
	image, err := sh.Retire(ctx)
	return image, errors.Join(err, sh.Close())
}

// Close lets go of a region. If retiring it fails, its successors' Open does that.
func (s *Store) Close(ctx context.Context, r regionserver.Release) (err error) {
	s.announce(r.Route.Table)
	if r.Reason == regionserver.Retiring {
		err = s.retire(ctx, r.Route)
	}
	s.blanks.Remove(assignment{r.Route.Region, r.Route.Epoch})
	sl := s.slot(r.Route)
	if sl == nil {
		return err
	}
	if last := sl.close(); r.Reason == regionserver.Retiring || r.Reason == regionserver.Moving {
		s.park(last)
	} else {
		last.release()
	}
	s.holds.drop(func(h *hold) bool { return h.of == assignment{r.Route.Region, r.Route.Epoch} })
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.slots, r.Route.Region)
	return err
}

func (s *Store) retire(ctx context.Context, route region.Route) error {
	sl, err := s.ensureSlot(route)
	if err != nil {
		return err
	}
	sl.endChores()
	a, err := sl.activate(ctx)
	if err != nil {
		return err
	}
	_, err = a.shard.Retire(ctx)
	return err
}

// Prepare does what would otherwise lengthen the pause of a change. It checkpoints a region that is
// served here and is to retire, and loads and follows one that is served elsewhere.
func (s *Store) Prepare(ctx context.Context, current region.Route, retiring bool) error {
	var sl *slot
	err := s.serve(ctx, current.Table, current.Start, current.Epoch, func(route region.Route) (err error) {
		if retiring {
			sl, err = s.ensureSlot(route)
		}
		return err
	})
	if errors.Is(err, region.ErrStaleRoute) {
		return s.preload(ctx, current)
	} else if err != nil || !retiring {
		return err
	}
	return sl.chore(ctx, func(ctx context.Context, a *active) error {
		for range mostPreparations {
			before := a.state.charged.Load()
			if before <= smallMemtableBytes {
				break
			}
			if err := a.flush(ctx); err != nil {
				return err
			}
			if err := s.cache.Settle(ctx); err != nil {
				return err
			}
			if a.state.charged.Load() > before/2 { // Writers keep pace, so another would gain nothing.
				break
			}
		}
		return nil
	})
}

type parked struct {
	layout *layout
	until  time.Time
}

// park takes over a reference to a layout, and releases it after a while.
func (s *Store) park(l *layout) {
	if len(l.layers)+len(l.requests) == 0 {
		return
	}
	s.mu.Lock()
	s.parked = append(s.parked, parked{l, time.Now().Add(parkedFor)})
	s.mu.Unlock()
	s.unpark(time.Now())
}

func (s *Store) unpark(now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.parked) > mostParked || len(s.parked) > 0 && now.After(s.parked[0].until) {
		s.parked[0].layout.release()
		s.parked = slices.Delete(s.parked, 0, 1)
	}
}
