package client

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
	mostViews = 4096
	// One caller rechecks a view when it is no longer fresh. The others wait only once it is stale.
	viewFreshFor   = 2 * time.Second
	viewStaleAfter = 3 * time.Second
)

// A view is what the catalog said of a name at one time.
type view struct {
	scope
	checked    time.Time
	rechecking atomic.Bool
	superseded atomic.Bool // tells the handles that hold it to look in the client again
}

// knownView returns nil unless the name was a view's when last seen.
func (t *Table) knownView() *view {
	if v := t.view.Load(); v != nil && !v.superseded.Load() {
		return v
	}
	v, _ := t.client.views.Get(t.name)
	t.view.Store(v)
	return v
}

// freshView is knownView, and nil too if the view is due for a recheck.
func (t *Table) freshView() *view {
	if v := t.knownView(); v != nil && time.Since(v.checked) < viewFreshFor {
		return v
	}
	return nil
}

// rememberView replaces what is known of the name. A nil view says that it is none.
func (t *Table) rememberView(v *view) {
	old := t.knownView()
	if v == nil {
		t.client.views.Remove(t.name)
	} else {
		t.client.views.Add(t.name, v)
	}
	if old != nil {
		old.superseded.Store(true)
	}
}

// scope takes a name for a table's until the index says otherwise, so tables never pay for views.
func (t *Table) scope(ctx context.Context) (scope, error) {
	v := t.knownView()
	if v == nil {
		return scope{name: t.name, routes: t.routes}, nil
	}
	if age := time.Since(v.checked); age < viewFreshFor || v.rechecking.Swap(true) && age < viewStaleAfter {
		return v.scope, nil
	}
	brief, cancel := half(ctx)
	defer cancel()
	s, err := t.describe(brief)
	if transient(err) && ctx.Err() == nil { // A catalog that is down does not take the views with it.
		t.rememberView(&view{scope: v.scope, checked: time.Now()})
		return v.scope, nil
	}
	return s, err
}

// describe asks the catalog what the name stands for.
func (t *Table) describe(ctx context.Context) (scope, error) {
	table := scope{name: t.name, routes: t.routes}
	if region.IsSystem(t.name) {
		return table, nil
	}
	began := time.Now()
	var info *wire.TableInfo
	err := t.client.finder.Node(ctx, func(ctx context.Context, node grpc.ClientConnInterface) (err error) {
		info, err = wire.NewGatewayClient(node).Describe(ctx, &wire.DescribeRequest{Table: t.name})
		return err
	})
	described := info.GetView()
	if reason := described.GetInactive(); reason != "" {
		err = region.Errorf(region.ErrNoTable, "view %s is inactive: %s", t.name, reason)
	}
	switch {
	case transient(repeatable(err)):
		return scope{}, region.Errorf(region.ErrUnavailable, "asking %s about it: %v", region.CatalogTable, err)
	case errors.Is(err, region.ErrNoTable):
		t.routes.Forget()
		fallthrough
	case err != nil, described == nil:
		t.rememberView(nil)
		return table, err
	}
	t.routes.Forget() // Any routes are of a dropped table that had this name.
	v := &view{checked: began, scope: scope{
		name: t.name, routes: t.client.locator.Table(described.GetTable()),
		keys: rpc.Range(described.GetTableRange()), uid: described.GetTableUid(),
	}}
	t.rememberView(v)
	return v.scope, nil
}
