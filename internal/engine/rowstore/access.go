package rowstore

import (
	"context"
	"errors"

	"github.com/rootmeta/rootmeta/internal/engine/shard"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// serve calls f while this server owns key at just that epoch.
func (s *Store) serve(ctx context.Context, table, key string, epoch uint64, f func(region.Route) error) error {
	owner := s.owner.Load()
	if owner == nil {
		return region.Errorf(region.ErrUnavailable, "the server has not yet joined the cluster")
	}
	return (*owner).Serve(ctx, table, key, func(_ context.Context, route region.Route) error {
		if route.Epoch == epoch {
			return f(route)
		}
		stale := &region.Error{Kind: region.ErrStaleRoute, Message: "the route is out of date: the key is in " + route.String()}
		if route.Epoch > epoch {
			stale.Newer = []region.Route{route}
		}
		return stale
	})
}

// observe is serve for a request that changes no row, and so is always safe to try again.
func (s *Store) observe(ctx context.Context, t *wire.Target, f func(region.Route) error) error {
	err := s.serve(ctx, t.GetTable(), string(t.GetKey()), t.GetEpoch(), f)
	if err != nil && errors.Is(err, region.ErrUnknownOutcome) {
		return region.Errorf(region.ErrUnavailable, "%v", err)
	}
	return err
}

// Read calls read with the latest rows of the target's region. If it returns an error, discard
// what was read: the server may have lost the region meanwhile.
func (s *Store) Read(ctx context.Context, t *wire.Target, read func(region.Route, *View) error) error {
	return s.observe(ctx, t, func(route region.Route) error {
		v, err := s.view(ctx, route)
		if err != nil {
			return err
		}
		defer v.release()
		return read(route, v)
	})
}

func (s *Store) view(ctx context.Context, route region.Route) (*View, error) {
	sl, err := s.written(ctx, route)
	if err != nil {
		return nil, err
	} else if sl == nil {
		return blankView(), nil
	}
	return sl.view(ctx)
}

// written returns the slot of a region, or nil if it has no files. It must be called within Serve.
func (s *Store) written(ctx context.Context, route region.Route) (*slot, error) {
	if sl := s.slot(route); sl != nil {
		return sl, nil
	}
	if blank, err := s.blank(ctx, route); err != nil || blank {
		return nil, err
	}
	return s.ensureSlot(route)
}

// blank reports whether a region that has no slot has no files. The answer holds until the region
// gets a slot: an earlier owner that claims it later finds itself dead before it writes.
func (s *Store) blank(ctx context.Context, route region.Route) (bool, error) {
	key := assignment{route.Region, route.Epoch}
	if _, blank := s.blanks.Get(key); blank {
		return true, nil
	}
	exists, err := shard.Exists(ctx, s.config.Store, route.Region)
	if err != nil || exists {
		return false, refusal(route.Region, err)
	}
	s.blanks.Add(key, struct{}{})
	return true, nil
}

// Write carries out a master's batch on the target's region, atomically. A mark below the highest
// that the region has applied is [region.ErrConflict].
func (s *Store) Write(ctx context.Context, t *wire.Target, m *wire.Mark, batch *Batch) error {
	if err := checkMarked(t.GetTable(), markOf(m) != mark{}); err != nil {
		return err
	}
	_, err := s.journal(ctx, t, opWrite, header{mark: markOf(m)}, batch)
	return err
}

func (s *Store) journal(ctx context.Context, t *wire.Target, op shard.Op, h header, batch *Batch) (results []outcome, err error) {
	err = s.serve(ctx, t.GetTable(), string(t.GetKey()), t.GetEpoch(), func(route region.Route) error {
		if err := batch.check(route.Region); err != nil {
			return err
		}
		if err := s.checkMemory(route.Table); err != nil {
			return err
		}
		sl, err := s.ensureSlot(route)
		if err != nil {
			return err
		}
		results, err = sl.append(ctx, op, h, batch.data)
		return err
	})
	return results, err
}

// Followed tells the target's region how far a follower has come, so that it keeps the journal for it.
// It reports whether the follower has all that there is.
func (s *Store) Followed(ctx context.Context, t *wire.Target, f *wire.Follower) (latest bool, err error) {
	err = s.observe(ctx, t, func(route region.Route) error {
		sl, err := s.written(ctx, route)
		if latest = sl == nil; latest {
			return err
		}
		a, err := sl.activate(ctx)
		if err == nil {
			a.shard.Followed(shard.FollowerStatus{Server: f.GetServer(), JournalID: f.GetJournalId(), ImageID: f.GetImageId()})
			own := a.shard.Status()
			latest = f.GetJournalId() == own.JournalID && f.GetImageId() == own.ImageID
		}
		return err
	})
	return latest && err == nil, err
}
