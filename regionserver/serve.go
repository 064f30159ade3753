package regionserver

import (
	"context"
	"slices"

	"github.com/rootmeta/rootmeta/internal/catalog"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/region"
)

// Serve calls f with the route of the region that holds key, if this server owns it, and keeps the
// region from closing until f returns. It makes no network call and waits for no lock. It checks the
// lease before and after f, and returns f's error or else:
//
//   - [region.ErrStaleRoute] if this server does not own the key. f was not called.
//   - [region.ErrUnavailable] if the lease has lapsed, or the table is at its --max-rate. f was not called.
//   - [region.ErrUnknownOutcome] if the lease ran out while f ran. Discard what f read: another
//     server may own the key by now.
//
// If the region is closed, f's context is cancelled after [Config.Grace]. An error of no kind that f
// then returns becomes [region.ErrUnknownOutcome].
//
// These errors, and any of f's that match a kind of package region, keep their kinds when a gRPC
// handler returns them. For HTTP, see [region.HTTPStatus].
func (s *Server) Serve(ctx context.Context, table, key string, f func(context.Context, region.Route) error) error {
	return s.serve(ctx, table, key, false, f)
}

// ServeStream is [Server.Serve] for a stream or a long poll, which does not end by itself: f's context is
// cancelled as soon as the region begins to close.
func (s *Server) ServeStream(ctx context.Context, table, key string, f func(context.Context, region.Route) error) error {
	return s.serve(ctx, table, key, true, f)
}

// ServeRange is [Server.Serve] for the keys that client.Table.DoRange asks for. Unless one region that
// is open here holds them all, it is [region.ErrStaleRoute].
func (s *Server) ServeRange(ctx context.Context, table string, keys region.Range, f func(context.Context, region.Route) error) error {
	if keys.Empty() {
		return rpc.Portable(region.Errorf(region.ErrInvalid, "the range to serve has no keys"))
	}
	return s.Serve(ctx, table, keys.Start, func(ctx context.Context, route region.Route) error {
		if route.Intersect(keys) != keys {
			return &region.Error{Kind: region.ErrStaleRoute, Message: route.Name() + " holds only some of those keys", Newer: []region.Route{route}}
		}
		return f(ctx, route)
	})
}

func (s *Server) serve(ctx context.Context, table, key string, stream bool, f func(context.Context, region.Route) error) error {
	in := s.current.Load()
	o := in.regions.find(table, key)
	if o == nil {
		table = catalog.Canonical(table)
		if o = in.regions.find(table, key); o == nil {
			return in.notOwner(table, key)
		}
	}
	if err := s.caps.await(ctx, table); err != nil {
		return err
	}
	var route region.Route
	o.read(&route) // First, so that its cache miss overlaps what follows.
	seat, serial := in.running.enter(o)
	defer in.running.leave(o, seat)
	if o.closing() {
		return in.notOwner(table, key)
	}
	if !in.lease.Held() {
		if cause := in.mayBegin(ctx); in.lease.Revoked() {
			return in.notOwner(table, key)
		} else if cause != nil {
			return rpc.Portable(region.Errorf(region.ErrUnavailable, "%s cannot serve %s: %v", s.config.Endpoint, route.Name(), cause))
		}
	}
	in.meter.count(o, serial, key)
	var call *callContext
	inner := ctx
	if s.vitals == nil { // The row store ends its own long calls.
		call = seat.newCallContext()
		call.Context, call.cutoffs, call.region, call.stream, inner = ctx, &in.running.cutoffs, o, stream, call
	}
	err := f(inner, route)
	if !in.lease.Held() {
		if cause := in.confirm(ctx); cause != nil {
			return rpc.Portable(region.Errorf(region.ErrUnknownOutcome, "%s lost its lease during a call to %s: %v", s.config.Endpoint, route.Name(), cause))
		}
	}
	switch {
	case err == nil:
		return nil
	case rpc.HasKind(err):
		return rpc.Portable(err)
	case call != nil && call.cut():
		return rpc.Portable(region.Errorf(region.ErrUnknownOutcome, "%s closed %s during a call: %v", s.config.Endpoint, route.Name(), err))
	}
	return err // It may be a gRPC status of the program's own.
}

func (in *incarnation) notOwner(table, key string) error {
	refusal := &region.Error{
		Kind:    region.ErrStaleRoute,
		Message: in.server.config.Endpoint + " does not own key " + region.FormatKey(table, key) + " of " + region.Escape(table),
		Newer:   in.successors(table, key),
	}
	if r, known := latest(&in.handedOn, table, key); known && r.Server != in.server.config.Endpoint {
		refusal.Message += "; it went to " + r.Server
		refusal.Newer = slices.Insert(refusal.Newer, 0, r)
	}
	return rpc.Portable(refusal)
}
