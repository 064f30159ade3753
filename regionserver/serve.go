package regionserver

import (
	"context"
	"errors"

	"github.com/rootmeta/rootmeta/internal/member"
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
			return &region.Error{Kind: region.ErrStaleRoute, Message: "the region holds only some of those keys", Newer: []region.Route{route}}
		}
		return f(ctx, route)
	})
}

var errLapsed = errors.New("its lease has lapsed")

// A refusal is an error from before the program's function was called.
type refusal struct{ error }

func (r refusal) Unwrap() error { return r.error }

// Refused is what [region.HTTPStatus] looks for.
func (refusal) Refused() {}

// refuse sets the server's own [region.ErrUnavailable] apart from any that the program meets in its work.
func refuse(err error) error {
	if errors.Is(err, region.ErrUnavailable) {
		return rpc.Portable(refusal{err})
	}
	return err
}

func (s *Server) serve(ctx context.Context, table, key string, stream bool, f func(context.Context, region.Route) error) error {
	var call member.Call
	if err := s.member.Enter(ctx, table, key, &call); err != nil {
		return refuse(err)
	}
	defer call.Leave()
	if !call.Lease().Held() {
		return refuse(call.Refusal(key, errLapsed))
	}
	call.Count(key)
	err := f(call.Context(ctx, stream), call.Route)
	switch {
	case !call.Lease().Held():
		return call.Doubt(errLapsed)
	case err == nil:
		return nil
	case rpc.HasKind(err):
		return rpc.Portable(err)
	case call.Canceled():
		return rpc.Portable(region.Errorf(region.ErrUnknownOutcome, "%s closed the key's region during a call: %v", call.Route.Server, err))
	}
	return err // It may be a gRPC status of the program's own.
}
