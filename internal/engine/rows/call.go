package rows

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/rootmeta/rootmeta/internal/engine/host"
	"github.com/rootmeta/rootmeta/internal/engine/rows/chunk"
	"github.com/rootmeta/rootmeta/internal/engine/shard"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// A call of an object is decided before it is journalled, by whoever holds the object's turn, and the
// next call builds on it at once. So its entry is what it wrote, and applying that refuses nothing.

// A Basis is what a call builds on: a view of a region, and the run of its journal that the view is from.
type Basis struct {
	*View
	store  *Store
	route  region.Route
	active *host.Active[applied, *state] // nil if the region has no files
	run    shard.Run
}

// Basis returns the latest, which the caller must release. Unless it is for writing, it makes no file. It
// does not keep the region from closing, so what is read of it counts only after a later [Store.Serve].
func (s *Store) Basis(ctx context.Context, route region.Route, forWriting bool) (_ Basis, err error) {
	b := Basis{store: s, route: route}
	if forWriting {
		if err := s.host.AwaitMemory(ctx, route.Table); err != nil {
			return b, err
		}
	}
	r, err := s.host.Borrow(ctx, route, forWriting)
	if err == nil && r != nil {
		if b.active, err = r.Activate(ctx); err == nil {
			b.run = b.active.Shard.Run()
		}
	}
	if err == nil {
		b.View, err = viewOf(ctx, r)
	}
	if err == nil {
		if err = b.unlock(route.Region, ""); err != nil {
			b.Release()
		}
	}
	return b, err
}

// Serve is [host.Host.Serve].
func (s *Store) Serve(ctx context.Context, t *wire.Target, f func(region.Route) error) error {
	return s.host.Serve(ctx, t, f)
}

// Observe is [host.Host.Observe].
func (s *Store) Observe(ctx context.Context, t *wire.Target, f func(region.Route) error) error {
	return s.host.Observe(ctx, t, f)
}

// Release ends the use of the view.
func (b Basis) Release() { b.release() }

// Continues reports whether all that was submitted on an earlier basis is in this one's view, or on its way.
func (b Basis) Continues(earlier Basis) bool {
	return b.active == earlier.active && b.run == earlier.run
}

// Failed deals with an error from a read of the view, and returns what to tell the caller.
func (b Basis) Failed(ctx context.Context, err error) error {
	if errors.Is(err, chunk.ErrLost) && b.active.State.restsOn(b.layout) {
		b.active.Shard.Fail(err)
	}
	if errors.Is(err, chunk.ErrLost) || ctx.Err() != nil {
		return region.Errorf(region.ErrUnavailable, "region %s is being read from the store again: %v", b.route.Name(), err)
	}
	return err
}

// Recall returns the response that an object has durably given to a request id, if it has.
// An id that the region may have forgotten is [region.ErrUnknownOutcome].
func (b Basis) Recall(id, object string) (response string, found bool, err error) {
	if b.active == nil {
		return "", false, nil
	}
	s := b.active.State
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current.Load() == nil {
		return "", false, host.ErrClosing(s.region)
	}
	r, err := s.recall(id)
	if r.forgotten {
		return "", false, region.Errorf(region.ErrUnknownOutcome, "the call is older than its region remembers; check this machine's clock")
	}
	known, found := r.known[r.hash(object)]
	if found && s.unpublished { // Whoever is given the response must then be able to read what it wrote.
		s.publish()
	}
	return known.response, found, err
}

// Submit queues what a call wrote and, if it has an id, its response. It must be called within
// [Store.Serve]. The entry becomes durable only if all that were submitted before it, on any basis that
// this one continues, do.
func (b Basis) Submit(id, object, response string, batch *Batch) (*shard.Ticket, error) {
	floor, err := b.nextFloor(id, b.store.engine.bounds.requestBytes, time.Now())
	if err = cmp.Or(err, batch.check(b.route.Region)); err != nil {
		return nil, err
	}
	data := appendString(appendString(header{requestID: id, floor: floor}.encode(&Batch{}), object), response)
	b.store.cuts.beforeWrite(b.route, b.active.State.view)
	ticket, err := b.active.Shard.Submit(b.run, opCall, append(data, batch.data...))
	if err != nil {
		return nil, region.Errorf(region.ErrUnavailable, "region %s: %v", b.route.Name(), err)
	}
	return ticket, nil
}

// call applies an opCall.
func (s *state) call(entry fields) error {
	h, object, response := entry.header(), entry.text(), entry.text()
	s.mu.Lock()
	defer s.mu.Unlock()
	for entry.rest != "" && !entry.bad {
		if m := entry.mutation(); !entry.bad {
			if _, err := s.mutate(m); err != nil {
				return err
			}
		}
	}
	if entry.bad {
		return s.unreadable(opCall)
	}
	if h.floor > s.floor {
		s.floor = strings.Clone(h.floor)
	}
	r := request{id: strings.Clone(h.requestID)}
	r.note(object, receipt{newOutcome(responded, uint64(len(response))), response})
	s.remember(r)
	s.entered()
	return nil
}
