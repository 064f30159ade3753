package rowstore

import (
	"cmp"
	"context"
	"errors"

	"github.com/rootmeta/rootmeta/internal/engine/host"
	"github.com/rootmeta/rootmeta/internal/engine/rows"
	"github.com/rootmeta/rootmeta/internal/engine/rows/chunk"
	"github.com/rootmeta/rootmeta/internal/engine/shard"
	"github.com/rootmeta/rootmeta/region"
)

// A Basis is what a call builds on: a view of a region, and the run of its journal that the view is from.
type Basis struct {
	*rows.View
	store  *Store
	route  region.Route
	active *host.Active // nil if the region has no files
	run    shard.Run
}

// Basis returns the latest, which the caller must release. Unless it is for writing, it makes no file. It
// does not keep the region from closing, so what is read of it counts only after a later [host.Call].
func (s *Store) Basis(ctx context.Context, route region.Route, forWriting bool) (_ Basis, err error) {
	b := Basis{store: s, route: route}
	if forWriting {
		if err := s.AwaitMemory(ctx, route.Table); err != nil {
			return b, err
		}
	}
	r, err := s.Borrow(ctx, route, forWriting)
	if err == nil && r != nil {
		if b.active, err = r.Activate(ctx); err == nil {
			b.run = b.active.Shard.Run()
		}
	}
	if err == nil {
		b.View, err = viewOf(ctx, r)
	}
	if err == nil {
		if err = b.Unlock(route.Region, ""); err != nil {
			b.Release()
		}
	}
	return b, err
}

// Continues reports whether all that was submitted on an earlier basis is in this one's view, or on its way.
func (b Basis) Continues(earlier Basis) bool {
	return b.active == earlier.active && b.run == earlier.run
}

// Failed deals with an error from a read of the view, and returns what to tell the caller.
func (b Basis) Failed(ctx context.Context, err error) error {
	if errors.Is(err, chunk.ErrLost) && b.active.State.RestsOn(b.View) {
		b.active.Shard.Fail(err)
	}
	if errors.Is(err, chunk.ErrLost) || ctx.Err() != nil {
		return region.Errorf(region.ErrUnavailable, "region %s is being read from the store again: %v", b.route.Name(), err)
	}
	return err
}

// DroppedAt is [shard.Shard.DroppedAt], for a basis that is for writing.
func (b Basis) DroppedAt() uint64 { return b.active.Shard.DroppedAt() }

// Recall is [rows.State.Recall].
func (b Basis) Recall(id, object string) (response string, found bool, err error) {
	if b.active == nil {
		return "", false, nil
	}
	return b.active.State.Recall(id, object)
}

// Submit queues what a call wrote and, if it has an id, its response. It must be called within
// a [host.Call]. The entry becomes durable only if all that were submitted before it, on any basis that
// this one continues, do.
func (b Basis) Submit(id, object, response string, batch *rows.Batch) (*shard.Ticket, error) {
	entry := rows.CallEntry(id, object, response, batch)
	data, err := b.active.State.Encode(entry, b.View)
	if err = cmp.Or(err, entry.Check(b.route.Region)); err != nil {
		return nil, err
	}
	b.store.cuts.beforeWrite(b.route, b.active.State.View)
	ticket, err := b.active.Shard.Submit(b.run, entry.Op, data)
	if err != nil {
		return nil, region.Errorf(region.ErrUnavailable, "region %s: %v", b.route.Name(), err)
	}
	return ticket, nil
}

// Raise queues an entry after which every version is above this one. It is otherwise like [Basis.Submit].
func (b Basis) Raise(version uint64) error {
	op, data := rows.Raise(version)
	if _, err := b.active.Shard.Submit(b.run, op, data); err != nil {
		return region.Errorf(region.ErrUnavailable, "region %s: %v", b.route.Name(), err)
	}
	return nil
}
