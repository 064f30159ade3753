package session

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/tracing"
	"github.com/rootmeta/rootmeta/internal/catalog"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/locator"
	"github.com/rootmeta/rootmeta/region"
)

// A Table is a name, which may turn out to be a table's or a view's.
type Table struct {
	Session *Session
	Name    string
	Routes  *locator.Table // stays empty if the name is a view's
	err     error          // what is wrong with the name
	view    atomic.Pointer[view]
}

// Table makes no call: a name that is bad, or is nobody's, fails each operation.
func (s *Session) Table(name string) *Table {
	name = catalog.Canonical(name)
	return &Table{Session: s, Name: name, err: region.CheckTable(name), Routes: s.locator.Table(name)}
}

// Check returns what is wrong with the table's name or with a key.
func (t *Table) Check(keys ...string) error {
	err := t.err
	for i := 0; err == nil && i < len(keys); i++ {
		err = region.CheckKey(t.Name, keys[i])
	}
	return err
}

// Attempt runs f in the retry loop, and asks the catalog why whenever the index has no route.
// The verb and the table's name say what was being done. They name a span too, so the verb must hold no key.
func (t *Table) Attempt(ctx context.Context, verb string, f func(context.Context, Scope) error) error {
	return t.attempt(ctx, verb, !region.IsSystem(t.Name), f)
}

// attempt begins a trace only for a user's own operation.
func (t *Table) attempt(ctx context.Context, verb string, users bool, f func(context.Context, Scope) error) (err error) {
	if t.err == nil { // What is no table's name may be a key in the wrong place.
		var span tracing.Span
		ctx, span = tracing.Start(ctx, tracing.Step{Name: verb, Of: t.Name, Root: users})
		defer func() { span.End(rpc.Outcome(err)) }()
	}
	return t.Session.Retry(ctx, verb+t.Name, func(ctx context.Context) error {
		s, err := t.resolve(ctx)
		if err != nil {
			return err
		}
		err = f(ctx, s)
		if !errors.Is(err, locator.ErrNotCovered) && !errors.Is(err, errOtherBase) {
			return err
		}
		now, describeErr := t.describe(ctx, time.Now())
		if describeErr != nil {
			return describeErr
		}
		if now != s {
			if err = f(ctx, now); !errors.Is(err, locator.ErrNotCovered) && !errors.Is(err, errOtherBase) {
				return err
			}
		}
		return region.Errorf(region.ErrUnavailable, "%v: its layout is changing", err)
	})
}

// CallRows makes a call, which must be safe to repeat, to the row store that owns key.
func (t *Table) CallRows(ctx context.Context, verb, key string, call func(context.Context, region.Route, wire.RowsClient) error) error {
	if err := t.Check(key); err != nil {
		return err
	}
	return t.Attempt(ctx, verb, func(ctx context.Context, s Scope) error {
		r, err := s.LocateRow(ctx, key)
		if err != nil {
			return err
		}
		return rpc.Repeatable(t.Session.Rows(ctx, s, r, func(ctx context.Context, rows wire.RowsClient) error { return call(ctx, r, rows) }))
	})
}

// Invalidate evicts a route that its server has refused.
func (t *Table) Invalidate(r region.Route) {
	t.Routes.Invalidate(r)
	if v := t.Session.views.Peek(t.Name); v.isView() {
		v.Routes.Invalidate(r)
	}
}
