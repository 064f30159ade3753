package locator

import (
	"context"
	"errors"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/tracing"
	"github.com/rootmeta/rootmeta/region"
)

// recheckWait bounds the second look at a doubted route, for a caller with no deadline.
const recheckWait = 500 * time.Millisecond

// A flight is a lookup that other callers may wait for. The first caller runs it, under its own
// context; if that context ends, one of the others starts again.
type flight struct {
	at   place
	done chan struct{}

	route     region.Route
	err       error
	abandoned bool
}

type flightKey struct {
	table *Table
	at    place
}

// find returns the route of a place from the cache, or else from a shared lookup.
func (t *Table) find(ctx context.Context, at place) (region.Route, error) {
	// An index has few regions, so misses at different keys most likely want the same row.
	key := flightKey{table: t}
	if !region.IsIndex(t.name) {
		key.at = at
	}
	for {
		if r, standing := t.cache.peek(t, at); standing == trusted {
			return r, nil
		}
		f, first := t.locator.join(key, at)
		if first {
			return t.lead(ctx, key, f)
		}
		_, span := tracing.Start(ctx, tracing.Step{Name: "share a lookup"})
		select {
		case <-f.done:
			span.End(tracing.OK)
		case <-ctx.Done():
			span.End("unavailable")
			return region.Route{}, region.Errorf(region.ErrUnavailable, "waiting for %s: %v", t.awaited(at), ctx.Err())
		}
		switch {
		case f.abandoned:
		case f.err == nil && at.within(f.route.Range), f.err != nil && f.at == at:
			return f.route, f.err
		case f.err != nil && t.above == nil:
			return region.Route{}, f.err
		}
	}
}

func (l *Locator) join(key flightKey, at place) (f *flight, first bool) {
	l.flightsMu.Lock()
	defer l.flightsMu.Unlock()
	if f := l.flights[key]; f != nil {
		return f, false
	}
	f = &flight{at: at, done: make(chan struct{}), abandoned: true}
	l.flights[key] = f
	return f, true
}

func (t *Table) lead(ctx context.Context, key flightKey, f *flight) (region.Route, error) {
	defer func() {
		t.locator.flightsMu.Lock()
		delete(t.locator.flights, key)
		t.locator.flightsMu.Unlock()
		close(f.done)
	}()
	// A flight may have landed between the caller's miss and the start of this one.
	switch held, standing := t.cache.peek(t, f.at); standing {
	case trusted:
		f.route = held
	case doubted:
		f.route, f.err = t.recheck(ctx, f.at, held)
	case absent, refused:
		f.route, f.err = t.lookUpOne(ctx, f.at, Query{Refused: held.Epoch})
	}
	f.abandoned = f.err != nil && ended(ctx)
	return f.route, f.err
}

// ended also sees a deadline that the other end of a call noticed first.
func ended(ctx context.Context) bool {
	deadline, ok := ctx.Deadline()
	return ctx.Err() != nil || ok && !time.Now().Before(deadline)
}

// recheck looks a doubted route up again. The index may be what is down, so this takes only a part
// of the caller's time, and falls back on the route that is held.
func (t *Table) recheck(ctx context.Context, at place, held region.Route) (region.Route, error) {
	wait := recheckWait
	if deadline, ok := ctx.Deadline(); ok {
		wait = time.Until(deadline) / 3
	}
	brief, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	r, err := t.lookUpOne(brief, at, Query{Refused: held.Epoch})
	if errors.Is(err, region.ErrStaleRoute) { // The index has moved too, and the cache now knows it.
		r, err = t.lookUpOne(brief, at, Query{Refused: held.Epoch})
	}
	switch {
	case err == nil && r.Epoch == held.Epoch:
		return r, nil
	case err == nil, errors.Is(err, ErrNotCovered):
		t.Invalidate(held)
		return r, err
	case errors.Is(ctx.Err(), context.Canceled):
		return region.Route{}, err
	default:
		t.cache.setStanding(t, held.Start, held.Epoch, trusted)
		return held, nil
	}
}

// awaited names the hop that a lookup of a place is at, going by what is cached above it.
func (t *Table) awaited(at place) string {
	if t.above == nil {
		return "the " + coordinator
	}
	above := place{key: at.probe(t.name), below: true}
	if index, standing := t.above.cache.peek(t.above, above); standing >= doubted {
		return index.Table + " at " + region.Escape(index.Server)
	}
	return t.above.awaited(above)
}
