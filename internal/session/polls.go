package session

import (
	"context"
	"sync"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/locator"
	"github.com/rootmeta/rootmeta/region"
)

// openPolls does for the polls of watches what [Session.Send] does for one call: it abandons those whose server has
// frozen and lost their regions. Such a server loses all of them, so it is enough to look up one route of each server
// each second, however many polls wait there. The zero value is ready.
type openPolls struct {
	mu       sync.Mutex
	byServer map[string]map[uint64]*polledRegion // and then by epoch
	stop     map[string]context.CancelFunc       // ends a server's checks
}

type polledRegion struct {
	routes *locator.Table
	route  region.Route
	polls  map[*context.CancelFunc]struct{}
}

// add has abandon called if r is replaced before remove is called.
func (o *openPolls) add(routes *locator.Table, r region.Route, abandon context.CancelFunc) (remove func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.byServer == nil {
		o.byServer, o.stop = map[string]map[uint64]*polledRegion{}, map[string]context.CancelFunc{}
	}
	if o.byServer[r.Server] == nil {
		ctx, stop := context.WithCancel(context.Background()) //nolint:gosec // It is kept, and called with the last poll.
		o.byServer[r.Server], o.stop[r.Server] = map[uint64]*polledRegion{}, stop
		go o.check(ctx, r.Server)
	}
	polled := o.byServer[r.Server][r.Epoch]
	if polled == nil {
		polled = &polledRegion{routes, r, map[*context.CancelFunc]struct{}{}}
		o.byServer[r.Server][r.Epoch] = polled
	}
	polled.polls[&abandon] = struct{}{}
	return func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		delete(polled.polls, &abandon)
		if len(polled.polls) == 0 {
			o.forget(polled)
		}
	}
}

// forget needs mu.
func (o *openPolls) forget(polled *polledRegion) {
	server, epoch := polled.route.Server, polled.route.Epoch
	if o.byServer[server][epoch] != polled {
		return
	}
	delete(o.byServer[server], epoch)
	if len(o.byServer[server]) == 0 {
		o.stop[server]()
		delete(o.stop, server)
		delete(o.byServer, server)
	}
}

// check goes straight on to another region whenever it finds one that has been replaced.
func (o *openPolls) check(ctx context.Context, server string) {
	for wait.Sleep(ctx, LongPollCheckEvery) == nil {
		for polled := o.pick(server); polled != nil && Replaced(ctx, polled.routes, polled.route); polled = o.pick(server) {
			o.abandon(polled)
		}
	}
}

// pick returns one of a server's regions at random, or nil.
func (o *openPolls) pick(server string) *polledRegion {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, polled := range o.byServer[server] {
		return polled
	}
	return nil
}

func (o *openPolls) abandon(polled *polledRegion) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.forget(polled)
	for abandon := range polled.polls {
		(*abandon)()
	}
}
