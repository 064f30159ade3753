package master

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// A parcel is the routes of a batch that are on one server, and where each was in the batch.
type parcel struct {
	startCode uint64
	routes    *wire.Routes
	indexes   []int
}

// eachServer runs send, side by side, for each server that the routes name.
func eachServer(routes []region.Route, send func(parcel) error) error {
	indexes := map[uint64][]int{}
	for i, r := range routes {
		if r.Server != "" {
			indexes[r.StartCode] = append(indexes[r.StartCode], i)
		}
	}
	var group errgroup.Group
	for startCode, own := range indexes {
		group.Go(func() error {
			var packer rpc.Packer
			for _, i := range own {
				packer.Add(routes[i])
			}
			return send(parcel{startCode, packer.Routes(), own})
		})
	}
	return group.Wait()
}

// closeRegions returns once no server can serve the routes: each has confirmed, or is gone.
func (r *reign) closeRegions(ctx context.Context, a closeRegions) error {
	return eachServer(a.routes, func(p parcel) error {
		s := r.roster.get(p.startCode)
		if s == nil {
			return nil
		}
		result, err := r.call(ctx, p.startCode, &wire.Command{Command: &wire.Command_Close{Close: &wire.Close{Routes: p.routes, Reason: a.reason}}})
		if err == nil && len(result.GetFailures()) == 0 {
			return nil
		}
		if err == nil {
			r.declareDead(s, "it could not close a region", true)
		}
		select {
		case <-s.gone:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	})
}

// openRegions returns why each route that did not open failed: nothing, if its server died.
func (r *reign) openRegions(ctx context.Context, a openRegions, k kind) (map[int]string, error) {
	var mu sync.Mutex
	failures := map[int]string{}
	predecessors := rpc.Pack(a.predecessors)
	return failures, eachServer(a.routes, func(p parcel) error {
		result, err := r.call(ctx, p.startCode, &wire.Command{Command: &wire.Command_Open{Open: &wire.Open{Routes: p.routes, Predecessors: predecessors}}})
		died := errors.Is(err, errServerDead)
		if err != nil && !died {
			return err
		}
		if len(result.GetFailures()) > 0 {
			r.noteFailedOpen(p.startCode, k)
		}
		mu.Lock()
		defer mu.Unlock()
		for n, i := range p.indexes {
			if failure, failed := result.GetFailures()[uint32(n)]; failed {
				failures[i] = printable(fmt.Sprintf("%s: %s", region.Escape(a.routes[i].Server), failure.GetMessage()))
			} else if died {
				failures[i] = ""
			}
		}
		return nil
	})
}

func (r *reign) noteFailedOpen(startCode uint64, k kind) {
	if s := r.roster.get(startCode); s != nil {
		r.roster.update(s, func(v *vitals) {
			v.failedOpen = time.Now()
			if k == kindMove {
				v.failedMove = v.failedOpen
			}
		})
	}
}

// prepare has a server do the slow part of a change while the regions still serve. Nothing is
// journalled or closed yet, so this is the last point at which a change can be called off.
// A server that dies is no reason to: the change copes with that.
func (r *reign) prepare(ctx context.Context, startCode uint64, routes []region.Route, retiring bool) error {
	command := &wire.Command_Prepare{Prepare: &wire.Prepare{Routes: rpc.Pack(routes), Retiring: retiring}}
	result, err := r.call(ctx, startCode, &wire.Command{Command: command})
	if errors.Is(err, errServerDead) {
		return nil
	}
	for i := range routes {
		if failure, failed := result.GetFailures()[uint32(i)]; failed {
			return rpc.Error(failure)
		}
	}
	return err
}

// measure asks the owners how large and busy the routes are. A route whose owner cannot say has an error in its load.
func (r *reign) measure(ctx context.Context, routes []region.Route) ([]*wire.Load, error) {
	loads := make([]*wire.Load, len(routes))
	err := eachServer(routes, func(p parcel) error {
		result, err := r.call(ctx, p.startCode, &wire.Command{Command: &wire.Command_Measure{Measure: p.routes}})
		if len(result.GetLoads()) == len(p.indexes) {
			for n, i := range p.indexes {
				loads[i] = result.GetLoads()[n]
			}
		}
		if errors.Is(err, errServerDead) {
			return nil
		}
		return err
	})
	for i, route := range routes {
		if loads[i] == nil {
			loads[i] = &wire.Load{Error: rpc.WireError(region.Errorf(region.ErrUnavailable, "%s has no live server", route.Name()))}
		}
		loads[i].Route = rpc.WireRoute(route)
	}
	return loads, err
}

// owned asks a server for the first regions of a table that it serves within a range.
func (r *reign) owned(ctx context.Context, startCode uint64, table string, keys region.Range, limit int) ([]region.Route, error) {
	command := &wire.Command_Owned{Owned: &wire.Owned{Table: table, Range: rpc.WireRange(keys), Limit: uint32(limit)}}
	result, err := r.call(ctx, startCode, &wire.Command{Command: command})
	if err != nil {
		return nil, err
	}
	return rpc.Unpack(result.GetRoutes())
}
