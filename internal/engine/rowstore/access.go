package rowstore

import (
	"cmp"
	"context"
	"errors"

	"github.com/rootmeta/rootmeta/internal/base/tracing"
	"github.com/rootmeta/rootmeta/internal/engine/host"
	"github.com/rootmeta/rootmeta/internal/engine/rows"
	"github.com/rootmeta/rootmeta/internal/engine/rows/chunk"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// Read calls read with the latest rows of the target's region. If it returns an error, discard
// what was read: the server may have lost the region meanwhile.
func (s *Store) Read(ctx context.Context, t *wire.Target, read func(region.Route, *rows.View) error) error {
	return s.Observe(ctx, t, func(route region.Route) error {
		v, err := s.view(ctx, route)
		if err != nil {
			return err
		}
		defer v.Release()
		return s.afterRead(ctx, route, v, read(route, v))
	})
}

// afterRead deals with a chunk that had to be fetched again, and was damaged. If the region still rests on
// it, that is recovered, which may find an older image. Otherwise it was deleted from under an old view.
func (s *Store) afterRead(ctx context.Context, route region.Route, v *rows.View, err error) error {
	if err == nil || !errors.Is(err, chunk.ErrLost) {
		return err
	}
	if r, _ := s.ForReading(ctx, route); r != nil {
		if a, _ := r.Activate(ctx); a != nil && a.State.RestsOn(v) {
			a.Shard.Fail(err)
		}
	}
	return region.Errorf(region.ErrUnavailable, "region %s is being read from the store again: %v", route.Name(), err)
}

// ReadFollowed calls read with this server's copy of the region that holds key, and reports whether
// there was one. The copy may be behind, so what it holds is only a hint.
func (s *Store) ReadFollowed(table, key string, read func(region.Region, *rows.View) error) (followed bool, err error) {
	r, copied, followed := s.Copy(table, key)
	if !followed {
		return false, nil
	}
	v := copied.View()
	if v == nil {
		return false, nil
	}
	defer v.Release()
	return true, read(r, v)
}

func (s *Store) view(ctx context.Context, route region.Route) (*rows.View, error) {
	r, err := s.ForReading(ctx, route)
	if err != nil {
		return nil, err
	}
	return viewOf(ctx, r)
}

// viewOf returns the latest view, which the caller must release. A nil region has no rows.
func viewOf(ctx context.Context, r *host.Region) (*rows.View, error) {
	if r == nil {
		return rows.Blank(), nil
	}
	a, err := r.Activate(ctx)
	if err != nil {
		return nil, err
	}
	v := a.State.View()
	if v == nil {
		return nil, rows.ErrClosing(r.Region())
	}
	if err := r.Confirm(a); err != nil {
		v.Release()
		return nil, err
	}
	return v, nil
}

// Write carries out a master's batch on the target's region, atomically. A mark below the highest
// that the region has applied is [region.ErrConflict].
func (s *Store) Write(ctx context.Context, t *wire.Target, m *wire.Mark, batch *rows.Batch) error {
	entry, err := rows.EditEntry(t.GetTable(), m, batch)
	if err == nil {
		_, err = s.journal(ctx, t, entry)
	}
	return err
}

// journal appends an entry, and returns the outcome of each of its mutations.
func (s *Store) journal(ctx context.Context, t *wire.Target, entry rows.Entry) ([]rows.Outcome, error) {
	if err := s.AwaitMemory(ctx, t.GetTable()); err != nil {
		return nil, err
	}
	call, err := s.Enter(ctx, t)
	if err != nil {
		return nil, err
	}
	_, span := tracing.Start(ctx, tracing.Step{Name: "commit"})
	result, err := s.append(ctx, call.Route, entry)
	span.End(rpc.Outcome(err))
	return result.Outcomes, call.Leave(ctx, cmp.Or(err, result.Refused))
}

func (s *Store) append(ctx context.Context, route region.Route, entry rows.Entry) (none rows.Result, _ error) {
	if err := entry.Check(route.Region); err != nil {
		return none, err
	}
	r, err := s.ForWriting(route)
	if err != nil {
		return none, err
	}
	v, err := viewOf(ctx, r)
	if err != nil {
		return none, err
	}
	data, err := r.State().Encode(entry, v)
	v.Release()
	if err != nil {
		return none, err
	}
	s.cuts.beforeWrite(route, func() *rows.View {
		v, _ := viewOf(ctx, r) // Only the cut needs it.
		return v
	})
	s.Charge(route, float64(entry.Rows()-1))
	return r.Append(ctx, entry.Op, data)
}
