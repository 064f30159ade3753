package regionserver

import (
	"context"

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
	in := s.current.Load()
	o := in.regions.find(table, key)
	if o == nil {
		return in.notOwner(table, key)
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
	err := f(ctx, route)
	if !in.lease.Held() {
		if cause := in.confirm(ctx); cause != nil {
			return rpc.Portable(region.Errorf(region.ErrUnknownOutcome, "%s lost its lease during a call to %s: %v", s.config.Endpoint, route.Name(), cause))
		}
	}
	if err == nil {
		return nil
	}
	if kindless := rpc.KindName(nil); rpc.KindName(err) != kindless { // Any other may be a gRPC status of the program's own.
		return rpc.Portable(err)
	}
	return err
}

func (in *incarnation) notOwner(table, key string) error {
	return rpc.Portable(&region.Error{
		Kind:    region.ErrStaleRoute,
		Message: in.server.config.Endpoint + " does not own key " + region.FormatKey(table, key) + " of " + region.Escape(table),
		Newer:   in.successors(table, key),
	})
}
