package regionserver

import (
	"context"
	"sync/atomic"

	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/region"
)

// Serve calls f with the route of the region that holds key, if this server owns it, and keeps the
// region from closing until f returns. It makes no network call, waits for no lock and allocates
// nothing. It checks the lease before and after f, and returns f's error or else:
//
//   - [region.ErrStaleRoute] if this server does not own the key. f was not called.
//   - [region.ErrUnavailable] if the lease has lapsed. f was not called.
//   - [region.ErrUnknownOutcome] if the lease ran out while f ran. Discard what f read: another
//     server may own the key by now.
//
// These errors, and any of f's that match a kind of package region, keep their kinds when a gRPC
// handler returns them. For HTTP, see [region.HTTPStatus].
func (s *Server) Serve(ctx context.Context, table, key string, f func(context.Context, region.Route) error) error {
	l := s.current.Load()
	o := l.regions.find(table, key)
	if o == nil {
		return l.notOwner(table, key)
	}
	route := o.route // Read first, so that its cache misses overlap the gate's.
	serial, ok := o.enter()
	if !ok {
		return l.notOwner(table, key)
	}
	defer o.leave()
	if !l.lease.held() {
		if l.lease.revoked.Load() {
			return l.notOwner(table, key)
		}
		return rpc.Portable(region.Errorf(region.ErrUnavailable, "%s cannot serve %s: its lease has lapsed", s.config.Endpoint, o.route.Name()))
	}
	l.meter.count(o, serial, key)

	err := f(ctx, route)
	if !l.lease.held() {
		return rpc.Portable(region.Errorf(region.ErrUnknownOutcome, "%s lost its lease during a call to %s", s.config.Endpoint, o.route.Name()))
	}
	if err == nil {
		return nil
	}
	if kindless := rpc.KindName(nil); rpc.KindName(err) != kindless { // Any other may be a gRPC status of the program's own.
		return rpc.Portable(err)
	}
	return err
}

func (l *life) notOwner(table, key string) error {
	return rpc.Portable(&region.Error{
		Kind:    region.ErrStaleRoute,
		Message: l.server.config.Endpoint + " does not own key " + region.FormatKey(table, key) + " of " + region.Escape(table),
		Newer:   l.successors(table, key),
	})
}

// An owned is an open region.
type owned struct {
	route region.Route
	// gate packs three things, so that one atomic add admits a call and counts it:
	//
	//	63            32   31    30            0
	//	| calls so far | closing | calls running |
	gate atomic.Uint64
	// drained is set only while a close waits for running calls.
	drained atomic.Pointer[chan struct{}]

	// The meter's.
	sampler atomic.Pointer[sampler]
	next    *owned // among those that have just become active
	active  atomic.Bool
	counted uint32 // the calls so far, when the meter last looked
}

const (
	gateClosing = 1 << 31
	gateRunning = gateClosing - 1
	gateCall    = 1 << 32
)

// enter admits a call, and returns its serial number, unless the region is closing.
func (o *owned) enter() (serial uint32, ok bool) {
	gate := o.gate.Add(gateCall + 1)
	if gate&gateClosing != 0 {
		o.leave()
		return 0, false
	}
	return uint32(gate / gateCall), true
}

func (o *owned) leave() {
	if gate := o.gate.Add(^uint64(0)); uint32(gate) != gateClosing {
		return
	}
	if drained := o.drained.Load(); drained != nil {
		select {
		case *drained <- struct{}{}:
		default:
		}
	}
}

// shut refuses all later calls.
func (o *owned) shut() { o.gate.Or(gateClosing) }

func (o *owned) closing() bool { return o.gate.Load()&gateClosing != 0 }

func (o *owned) running() bool { return o.gate.Load()&gateRunning != 0 }

// drain waits for the calls that were admitted before shut.
func (o *owned) drain() {
	if !o.running() {
		return
	}
	drained := make(chan struct{}, 1)
	o.drained.Store(&drained)
	if o.running() {
		<-drained
	}
}
