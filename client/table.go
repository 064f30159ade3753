package client

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/rootmeta/rootmeta/internal/catalog"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/locator"
	"github.com/rootmeta/rootmeta/region"
)

// A Table is a handle on a table or a view. It is cheap to make and safe for concurrent use.
//
// Through a view, a key outside its range is [region.ErrInvalid], and routes name the base table.
type Table struct {
	client *Client
	name   string
	err    error          // what is wrong with the name
	routes *locator.Table // stays empty if the name is a view's
	view   atomic.Pointer[view]
}

// Table returns a handle on "name" or "database:name". It makes no call: a name that is bad, or
// is nobody's, fails each operation.
func (c *Client) Table(name string) *Table {
	name = catalog.Canonical(name)
	return &Table{client: c, name: name, err: region.CheckTable(name), routes: c.locator.Table(name)}
}

// Name returns the name of the table or view.
func (t *Table) Name() string { return t.name }

// check returns what is wrong with the table's name or with a key.
func (t *Table) check(keys ...string) error {
	err := t.err
	for i := 0; err == nil && i < len(keys); i++ {
		err = region.CheckKey(t.name, keys[i])
	}
	return err
}

// Locate returns the route of key. The route may be stale; if so, its server refuses it.
// While the key's region has no server, Locate waits for one.
func (t *Table) Locate(ctx context.Context, key string) (r region.Route, err error) {
	if len(key) <= region.MaxKeyBytes {
		var hit bool
		if r, hit = t.routes.Cached(key); hit {
			return r, nil
		}
	}
	return t.locate(ctx, key)
}

func (t *Table) locate(ctx context.Context, key string) (r region.Route, err error) {
	if err := t.check(key); err != nil {
		return r, err
	}
	if v := t.freshView(); v != nil && v.keys.Contains(key) {
		if r, hit := v.routes.Cached(key); hit && r.UID == v.uid {
			return r, nil
		}
	}
	err = t.attempt(ctx, "locate in ", func(ctx context.Context, s scope) (err error) {
		r, err = s.locate(ctx, key)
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
	const mostHops = 64 // a long outage makes any number
	var hops []Hop
	r, err := t.Locate(locator.Trace(ctx, func(hop locator.Hop) {
		hops = append(hops[max(0, len(hops)+1-mostHops):], Hop(hop))
	}), key)
	return r, hops, err
}

// LocateMany returns the route of each key, in the order given. The keys that are not cached cost
// one call for each region of .META. that they fall in.
func (t *Table) LocateMany(ctx context.Context, keys []string) ([]region.Route, error) {
	if err := t.check(keys...); err != nil {
		return nil, err
	}
	routes := make([]region.Route, len(keys))
	for len(keys) > 0 {
		var progress bool
		err := t.attempt(ctx, "locate in ", func(ctx context.Context, s scope) error {
			found, err := s.locateMissing(ctx, keys, routes)
			if progress = found > 0 && transient(err); progress {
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
	t.routes.Invalidate(r)
	if v := t.knownView(); v != nil {
		v.routes.Invalidate(r)
	}
}

// Do calls f with the route of key, for f to call the server. It looks up again and repeats f after
// [region.ErrStaleRoute], and after [region.ErrUnavailable], which must mean that nothing was done.
// Any other error is returned, and has the route looked up again before its next use.
//
// f runs under ctx itself. Do cannot know that f is safe to repeat, so it never cuts f short.
func (t *Table) Do(ctx context.Context, key string, f func(context.Context, region.Route) error) error {
	if err := t.check(key); err != nil {
		return err
	}
	call := func(routes *locator.Table, r region.Route) error {
		err := rpc.Recover(f(ctx, r))
		if err == nil {
			return nil
		}
		routes.Failed(r, err)
		if errors.Is(err, region.ErrUnknownOutcome) || !transient(err) {
			return final{err}
		}
		return atServer(r, err)
	}
	// A hit whose call succeeds needs no timer.
	var first error
	if r, hit := t.routes.Cached(key); hit && ctx.Err() == nil {
		if first = call(t.routes, r); first == nil {
			return nil
		}
		if f, ok := errors.AsType[final](first); ok {
			return f.error
		}
	}
	return t.attempt(ctx, "call a server of ", func(limited context.Context, s scope) error {
		if err := first; err != nil {
			first = nil
			return err
		}
		r, err := s.locate(limited, key)
		if err != nil {
			return err
		}
		return call(s.routes, r)
	})
}
