package session

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"

	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

const (
	maxViews = 4096
	// One caller rechecks a view when it is no longer fresh. The others wait only once it is stale.
	viewFreshFor   = 2 * time.Second
	viewStaleAfter = 3 * time.Second
)

// A view is what the catalog said of a name at one time.
type view struct {
	Scope
	checked    time.Time
	rechecking atomic.Bool
	superseded atomic.Bool // tells the handles that hold it to look in the client again
}

// knownView returns nil unless the name was a view's when last seen.
func (t *Table) knownView() *view {
	if v := t.view.Load(); v != nil && !v.superseded.Load() {
		return v
	}
	v, _ := t.Session.views.Get(t.Name)
	t.view.Store(v)
	return v
}

// CachedInView returns the route of key if that takes no call, and the name is a view's.
func (t *Table) CachedInView(key string) (r region.Route, hit bool) {
	if v := t.knownView(); v != nil && time.Since(v.checked) < viewFreshFor && v.Keys.Contains(key) {
		r, hit = v.Routes.Cached(key)
		hit = hit && r.UID == v.UID
	}
	return r, hit
}

// rememberView replaces what is known of the name. A nil view says that it is none.
func (t *Table) rememberView(v *view) {
	old := t.knownView()
	if v == nil {
		t.Session.views.Remove(t.Name)
	} else {
		t.Session.views.Add(t.Name, v)
	}
	if old != nil {
		old.superseded.Store(true)
	}
}

// Scope returns what the name stands for if it is a table's.
func (t *Table) Scope() Scope { return Scope{Name: t.Name, Routes: t.Routes, session: t.Session} }

// resolve takes a name for a table's until the index says otherwise, so tables never pay for views.
func (t *Table) resolve(ctx context.Context) (Scope, error) {
	v := t.knownView()
	if v == nil {
		return t.Scope(), nil
	}
	if age := time.Since(v.checked); age < viewFreshFor || v.rechecking.Swap(true) && age < viewStaleAfter {
		return v.Scope, nil
	}
	brief, cancel := half(ctx)
	defer cancel()
	s, err := t.describe(brief)
	if Transient(err) && ctx.Err() == nil { // A catalog that is down does not take the views with it.
		t.rememberView(&view{Scope: v.Scope, checked: time.Now()})
		return v.Scope, nil
	}
	return s, err
}

// describe asks the catalog what the name stands for.
func (t *Table) describe(ctx context.Context) (Scope, error) {
	table := t.Scope()
	if region.IsSystem(t.Name) {
		return table, nil
	}
	began := time.Now()
	info, err := t.Session.describe(ctx, t.Name)
	described := info.GetView()
	if reason := described.GetInactive(); reason != "" {
		err = region.Errorf(region.ErrNoTable, "view %s is inactive: %s", t.Name, reason)
	}
	switch {
	case Transient(rpc.Repeatable(err)):
		return Scope{}, region.Errorf(region.ErrUnavailable, "asking %s about it: %v", region.CatalogTable, err)
	case errors.Is(err, region.ErrNoTable):
		t.Routes.Forget()
		fallthrough
	case err != nil, described == nil:
		t.rememberView(nil)
		return table, err
	}
	t.Routes.Forget() // Any routes are of a dropped table that had this name.
	v := &view{checked: began, Scope: Scope{
		Name: t.Name, Routes: t.Session.locator.Table(described.GetTable()),
		Keys: rpc.Range(described.GetTableRange()), UID: described.GetTableUid(), session: t.Session,
	}}
	t.rememberView(v)
	return v.Scope, nil
}

func (s *Session) describe(ctx context.Context, name string) (info *wire.TableInfo, err error) {
	err = s.finder.Node(ctx, func(ctx context.Context, node grpc.ClientConnInterface) (err error) {
		info, err = wire.NewGatewayClient(node).Describe(ctx, &wire.DescribeRequest{Table: name})
		return err
	})
	return info, err
}
