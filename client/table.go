package client

import (
	"context"
	"errors"
	"time"

	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/session"
	"github.com/rootmeta/rootmeta/locator"
	"github.com/rootmeta/rootmeta/region"
)

// A Table is a handle on a table or a view. It is cheap to make and safe for concurrent use.
//
// Through a view, a key outside its range is [region.ErrInvalid], and routes name the base table.
// A write that is under way while its view is replaced goes to the old base or the new, never both.
type Table struct{ of *session.Table }

// Table returns a handle on "name" or "database:name". It makes no call: a name that is bad, or
// is nobody's, fails each operation.
func (c *Client) Table(name string) *Table {
	return &Table{c.session.Table(name)}
}

// Name returns the name of the table or view.
func (t *Table) Name() string { return t.of.Name }

// Locate returns the route of key. The route may be stale; if so, its server refuses it.
// While the key's region has no server, Locate waits for one.
func (t *Table) Locate(ctx context.Context, key string) (r region.Route, err error) {
	if len(key) <= region.MaxKeyBytes {
		var hit bool
		if r, hit = t.of.Routes.Cached(key); hit {
			return r, nil
		}
	}
	return t.locate(ctx, key)
}

func (t *Table) locate(ctx context.Context, key string) (r region.Route, err error) {
	if err := t.of.Check(key); err != nil {
		return r, err
	}
	if r, hit := t.of.CachedInView(key); hit {
		return r, nil
	}
	err = t.of.Attempt(ctx, "locate in ", func(ctx context.Context, s session.Scope) (err error) {
		r, err = s.Locate(ctx, key)
		return err
	})
	return r, err
}

// A Hop is one call made for a lookup.
type Hop struct {
	// Asked is "coordinator", "-ROOT-" or ".META.".
	Asked  string
	Server string
	Took   time.Duration
}

// Explain is [Table.Locate], and also returns the calls that it made: three on a new client,
// none for a cached route.
func (t *Table) Explain(ctx context.Context, key string) (region.Route, []Hop, error) {
	const maxHops = 64 // a long outage makes any number
	var hops []Hop
	r, err := t.Locate(locator.Trace(ctx, func(hop locator.Hop) {
		hops = append(hops[max(0, len(hops)+1-maxHops):], Hop(hop))
	}), key)
	return r, hops, err
}

// LocateMany returns the route of each key, in the order given. The keys that are not cached cost
// one call for each region of .META. that they fall in.
func (t *Table) LocateMany(ctx context.Context, keys []string) ([]region.Route, error) {
	if err := t.of.Check(keys...); err != nil {
		return nil, err
	}
	routes := make([]region.Route, len(keys))
	for len(keys) > 0 {
		var progress bool
		err := t.of.Attempt(ctx, "locate in ", func(ctx context.Context, s session.Scope) error {
			found, err := s.LocateMissing(ctx, keys, routes)
			if progress = found > 0 && session.Transient(err); progress {
				return nil // The timeout starts again.
			}
			return err
		})
		if err != nil {
			return nil, err
		}
		if !progress {
			break
		}
	}
	return routes, nil
}

// Invalidate evicts a route that its server has refused, unless the cache has moved on to another
// epoch. Only the route's Epoch and Start count, and Start may be any key of the region.
func (t *Table) Invalidate(r region.Route) {
	t.of.Invalidate(r)
}

// Do calls f with the route of key, for f to call the server. It looks up again and repeats f after
// [region.ErrStaleRoute], and after [region.ErrUnavailable], which must mean that nothing was done.
// Any other error is returned, and has the route looked up again before its next use.
//
// An error that f got over gRPC has its kind once Do has returned it, and keeps its status. To match it
// inside f, call through package regionserver/grpckit, or pass it to that package's Kind.
//
// f runs under ctx itself. Do cannot know that f is safe to repeat, so it never cuts f short.
func (t *Table) Do(ctx context.Context, key string, f func(context.Context, region.Route) error) error {
	if err := t.of.Check(key); err != nil {
		return err
	}
	call := func(routes *locator.Table, r region.Route) error {
		err := rpc.Restore(f(ctx, r))
		if err == nil {
			return nil
		}
		routes.Failed(r, err)
		if errors.Is(err, region.ErrUnknownOutcome) || !session.Transient(err) {
			return session.FinalError{Err: err}
		}
		return session.AtServer(r, err)
	}
	// A hit whose call succeeds needs no timer.
	var first error
	if r, hit := t.of.Routes.Cached(key); hit && ctx.Err() == nil {
		if first = call(t.of.Routes, r); first == nil {
			return nil
		}
		if f, ok := errors.AsType[session.FinalError](first); ok {
			return f.Err
		}
	}
	return t.of.Attempt(ctx, "call a server of ", func(limited context.Context, s session.Scope) error {
		if err := first; err != nil {
			first = nil
			return err
		}
		r, err := s.Locate(limited, key)
		if err != nil {
			return err
		}
		return call(s.Routes, r)
	})
}
