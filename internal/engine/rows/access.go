package rows

import (
	"cmp"
	"context"

	"github.com/rootmeta/rootmeta/internal/engine/host"
	"github.com/rootmeta/rootmeta/internal/engine/shard"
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
		return read(route, v)
	})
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
	err := s.host.Serve(ctx, t, func(route region.Route) error {
		if err := cmp.Or(batch.check(route.Region), s.host.CheckMemory(route.Table)); err != nil {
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
		if v.layout.floor > v.floor {
			h.floor = v.layout.floor
		}
		if v.release(); err == nil {
			result, err = r.Append(ctx, op, h.encode(batch))
		}
		return cmp.Or(err, result.refused)
	})
	return result.results, err
}
