package session

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"google.golang.org/grpc"

	"github.com/rootmeta/rootmeta/internal/base/lazy"
	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/locator"
	"github.com/rootmeta/rootmeta/region"
)

// While a call has no reply, its route is looked up again this often.
const (
	slowCallCheckEvery = 150 * time.Millisecond
	LongPollCheckEvery = time.Second
)

// A call is one request to a region's owner. It must be safe to send twice.
type call func(context.Context, grpc.ClientConnInterface) error

// Send makes a call to r's server, and tells the cache if the route was to blame.
//
// A frozen server says nothing, and its regions are given to others. So the call is abandoned as
// soon as the index has a newer route, rather than at its deadline.
func (s *Session) Send(ctx context.Context, routes *locator.Table, r region.Route, checkEvery time.Duration, f call) error {
	w := &routeWatch{routes: routes, route: r, every: checkEvery, began: time.Now()}
	watched := lazy.WithCancel(ctx, w.start)
	err := f(watched, s.pool.Batching(r.Server))
	watched.Release()
	w.stop()
	if !Transient(rpc.Repeatable(err)) {
		return err
	}
	if !errors.Is(ctx.Err(), context.Canceled) {
		routes.Failed(r, err)
	}
	return AtServer(r, err)
}

// A routeWatch cancels a call whose route has been replaced.
type routeWatch struct {
	routes   *locator.Table
	route    region.Route
	every    time.Duration
	began    time.Time
	timer    *time.Timer // nil unless the call has had to wait
	checking sync.WaitGroup
}

func (w *routeWatch) start(ctx context.Context, cancel context.CancelFunc) {
	w.checking.Add(1)
	w.timer = time.AfterFunc(w.every-time.Since(w.began), func() {
		defer w.checking.Done()
		for !Replaced(ctx, w.routes, w.route) && wait.Sleep(ctx, w.every) == nil {
		}
		cancel()
	})
}

// stop is for once the call's context has been released.
func (w *routeWatch) stop() {
	if w.timer != nil && !w.timer.Stop() {
		w.checking.Wait()
	}
}

// Replaced reports whether the index has a newer route for r's first key.
func Replaced(ctx context.Context, routes *locator.Table, r region.Route) bool {
	const lookupWait = 200 * time.Millisecond // The index may be frozen too.
	ctx, cancel := context.WithTimeout(ctx, lookupWait)
	defer cancel()
	now, err := routes.Current(ctx, r.Start)
	return err == nil && now.Epoch > r.Epoch
}

// Rows makes a call to the row store that owns r.
func (s *Session) Rows(ctx context.Context, in Scope, r region.Route, f func(context.Context, wire.RowsClient) error) error {
	return s.Send(ctx, in.Routes, r, slowCallCheckEvery, func(ctx context.Context, conn grpc.ClientConnInterface) error {
		return f(ctx, wire.NewRowsClient(conn))
	})
}

// AtServer adds where a call went to an error that will be retried, for the message of a timeout.
func AtServer(r region.Route, err error) error {
	return fmt.Errorf("calling %s at %s: %w", r.Table, region.Escape(r.Server), err)
}
