package session

import (
	"context"
	"errors"
	"time"

	"google.golang.org/grpc"

	"github.com/rootmeta/rootmeta/internal/base/recent"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

const maxViews = 4096

// A copy of a view is never used once it is stale, even if the catalog is down: the view may have been replaced.
// The master frees a dropped view's name only after that long.
var viewPolicy = recent.Policy{
	Keys: maxViews, RefreshAfter: 2 * time.Second, StaleAfter: 3 * time.Second, ReadTimeout: patientAttempt,
}

// A view is what the catalog said of a name at one time. If that was no view's, the scope is zero.
type view struct {
	Scope
	asOf    time.Time
	refusal error
}

func (v *view) isView() bool { return v != nil && v.UID != "" }

// freshView takes no lock. It returns nil unless this handle has lately seen that the name is a view's.
func (t *Table) freshView() *view {
	if v := t.view.Load(); v.isView() && time.Since(v.asOf) < viewPolicy.RefreshAfter {
		return v
	}
	return nil
}

// CachedInView returns the route of key if that takes no call, and the name is a view's.
func (t *Table) CachedInView(key string) (r region.Route, hit bool) {
	if v := t.freshView(); v != nil && v.Keys.Contains(key) {
		r, hit = v.Routes.Cached(key)
		hit = hit && r.UID == v.UID
	}
	return r, hit
}

// Scope returns what the name stands for if it is a table's.
func (t *Table) Scope() Scope { return Scope{Name: t.Name, Routes: t.Routes, session: t.Session} }

// resolve takes a name for a table's until the index says otherwise, so tables never pay for views.
func (t *Table) resolve(ctx context.Context) (Scope, error) {
	if !t.Session.views.Peek(t.Name).isView() {
		return t.Scope(), nil
	}
	return t.describe(ctx, time.Time{})
}

// describe says what the name stands for, as the catalog has had it since a time.
func (t *Table) describe(ctx context.Context, since time.Time) (Scope, error) {
	if region.IsSystem(t.Name) {
		return t.Scope(), nil
	}
	v, err := t.Session.views.Since(ctx, t.Name, since)
	if err != nil {
		return Scope{}, region.Errorf(region.ErrUnavailable, "asking %s about it: %v", region.CatalogTable, err)
	}
	t.view.Store(v)
	if !v.isView() {
		t.Session.views.Forget(t.Name)
		return t.Scope(), v.refusal
	}
	return v.Scope, nil
}

func (s *Session) readView(ctx context.Context, name string) (*view, error) {
	v := &view{asOf: time.Now()}
	info, err := s.describe(ctx, name)
	described := info.GetView()
	switch reason := described.GetInactive(); {
	case Transient(rpc.Repeatable(err)):
		return nil, err
	case err != nil:
		v.refusal = err
	case reason != "":
		v.refusal = region.Errorf(region.ErrNoTable, "view %s is inactive: %s", name, reason)
	case described != nil:
		v.Scope = Scope{
			Name: name, Routes: s.locator.Table(described.GetTable()),
			Keys: rpc.Range(described.GetTableRange()), UID: described.GetTableUid(), session: s,
		}
	}
	if v.isView() || errors.Is(v.refusal, region.ErrNoTable) {
		s.locator.Table(name).Forget() // Any routes are of a dropped table that had this name.
	}
	return v, nil
}

func (s *Session) describe(ctx context.Context, name string) (info *wire.TableInfo, err error) {
	err = s.finder.Node(ctx, func(ctx context.Context, node grpc.ClientConnInterface) (err error) {
		info, err = wire.NewGatewayClient(node).Describe(ctx, &wire.DescribeRequest{Table: name})
		return err
	})
	return info, err
}
