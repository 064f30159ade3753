package rows

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"time"

	"github.com/rootmeta/rootmeta/internal/engine/host"
	"github.com/rootmeta/rootmeta/internal/engine/rows/chunk"
	"github.com/rootmeta/rootmeta/internal/engine/shard"
	"github.com/rootmeta/rootmeta/internal/method/objectrow"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// Read calls read with the latest rows of the target's region. If it returns an error, discard
// what was read: the server may have lost the region meanwhile.
func (s *Store) Read(ctx context.Context, t *wire.Target, read func(region.Route, *View) error) error {
	return s.host.Observe(ctx, t, func(route region.Route) error {
		v, err := s.view(ctx, route)
		if err != nil {
			return err
		}
		defer v.release()
		return s.afterRead(ctx, route, v, read(route, v))
	})
}

// afterRead deals with a chunk that had to be fetched again, and was damaged. If the region still rests on
// it, that is recovered, which may find an older image. Otherwise it was deleted from under an old view.
func (s *Store) afterRead(ctx context.Context, route region.Route, v *View, err error) error {
	if err == nil || !errors.Is(err, chunk.ErrLost) {
		return err
	}
	if r, _ := s.host.ForReading(ctx, route); r != nil {
		if a, _ := r.Activate(ctx); a != nil && a.State.restsOn(v.layout) {
			a.Shard.Fail(err)
		}
	}
	return region.Errorf(region.ErrUnavailable, "region %s is being read from the store again: %v", route.Name(), err)
}

// ReadFollowed calls read with this server's copy of the region that holds key, and reports whether
// there was one. The copy may be behind, so what it holds is only a hint.
func (s *Store) ReadFollowed(table, key string, read func(region.Region, *View) error) (followed bool, err error) {
	r, copied, followed := s.host.Copy(table, key)
	if !followed {
		return false, nil
	}
	v := copied.view()
	if v == nil {
		return false, nil
	}
	defer v.release()
	return true, read(r, v)
}

func (s *Store) view(ctx context.Context, route region.Route) (*View, error) {
	r, err := s.host.ForReading(ctx, route)
	if err != nil {
		return nil, err
	}
	return viewOf(ctx, r)
}

// viewOf returns the latest view, which the caller must release. A nil region has no rows.
func viewOf(ctx context.Context, r *hosted) (*View, error) {
	if r == nil {
		return &View{layout: newLayout(), recent: newMemtable().rows}, nil
	}
	a, err := r.Activate(ctx)
	if err != nil {
		return nil, err
	}
	v := a.State.view()
	if v == nil {
		return nil, host.ErrClosing(a.State.region)
	}
	if err := r.Confirm(a); err != nil {
		v.release()
		return nil, err
	}
	return v, nil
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

// journal appends an entry, and returns the outcome of each of its mutations.
func (s *Store) journal(ctx context.Context, t *wire.Target, op shard.Op, h header, batch *Batch) ([]outcome, error) {
	var result applied
	if err := s.host.AwaitMemory(ctx, t.GetTable()); err != nil {
		return nil, err
	}
	err := s.host.Serve(ctx, t, func(route region.Route) error {
		if op == opWrite && h.seal == "" && objectrow.Holds(route.UID) {
			return errObjects(route.Table)
		}
		if err := batch.check(route.Region); err != nil {
			return err
		}
		r, err := s.host.ForWriting(route)
		if err != nil {
			return err
		}
		v, err := viewOf(ctx, r)
		if err != nil {
			return err
		}
		// Apply decides, in journal order. This only keeps what is sure to be refused out of the journal.
		err = v.admit(route.Region, op, h)
		if err == nil {
			h.floor, err = v.nextFloor(h.requestID, s.engine.bounds.requestBytes, time.Now())
		}
		if v.release(); err == nil {
			err = s.outrankEarlierLife(ctx, r, route, v.clock)
		}
		if err == nil {
			s.cuts.beforeWrite(route, func() *View {
				v, _ := viewOf(ctx, r) // Only the cut needs it.
				return v
			})
			result, err = r.Append(ctx, op, h.encode(batch))
			s.host.Charge(route, float64(batch.count-1))
		}
		return cmp.Or(err, result.refused)
	})
	return result.results, err
}

// outrankEarlierLife keeps a table that was restored, or dropped and made again, from repeating a
// version. A region's id is the time of its making, in milliseconds, and none gives out a thousand
// versions in one. So those of an earlier life are all below a thousand times the id.
func (s *Store) outrankEarlierLife(ctx context.Context, r *hosted, route region.Route, clock uint64) error {
	floor := 1000 * route.ID
	if clock >= floor {
		return nil
	}
	a, err := r.Activate(ctx)
	if err != nil || !a.Shard.Reborn() {
		return err
	}
	if _, err = r.Append(ctx, opRaise, binary.AppendUvarint(nil, floor)); errors.Is(err, region.ErrUnknownOutcome) {
		return region.Errorf(region.ErrUnavailable, "%v", err) // The caller's own write was not begun.
	}
	return err
}
