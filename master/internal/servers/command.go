package servers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/master/internal/change"
	"github.com/rootmeta/rootmeta/master/internal/wording"
	"github.com/rootmeta/rootmeta/region"
)

// ErrDead ends a command whose server has been declared dead, which is before its lease has run out.
var ErrDead = errors.New("the server is dead")

const maxDamaged = 1024

// Commands has what the master tells servers to do. Each waits for the result, or for the server's death.
type Commands struct{ roster *Roster }

// send has a server run a command. If the server refuses all of it, there is both a result and an error.
func (c Commands) send(ctx context.Context, startCode uint64, command *wire.Command) (*wire.FinishRequest, error) {
	s := c.roster.Get(startCode)
	if s == nil || s.Dead() {
		return nil, ErrDead
	}
	pending := s.mailbox.post(command, c.roster.state.Mark)
	defer s.mailbox.take(command.GetMark())
	select {
	case result := <-pending.result:
		return result, rpc.Error(result.GetRefusal())
	case <-s.alive.Done():
		return nil, ErrDead
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Each runs f side by side for each server that the routes name, with the indexes of its routes.
func Each(routes []region.Route, f func(startCode uint64, indexes []int) error) error {
	byServer := map[uint64][]int{}
	for i, r := range routes {
		if r.Server != "" {
			byServer[r.StartCode] = append(byServer[r.StartCode], i)
		}
	}
	var group errgroup.Group
	for startCode, indexes := range byServer {
		group.Go(func() error { return f(startCode, indexes) })
	}
	return group.Wait()
}

func pack(routes []region.Route, indexes []int) *wire.Routes {
	packer := rpc.Packer{Expected: len(indexes)}
	for _, i := range indexes {
		packer.Add(routes[i])
	}
	return packer.Routes()
}

// Close returns once no server can serve the routes: each has confirmed, or is gone.
func (c Commands) Close(ctx context.Context, routes []region.Route, reason wire.Close_Reason) error {
	return Each(routes, func(startCode uint64, indexes []int) error {
		s := c.roster.Get(startCode)
		if s == nil {
			return nil
		} else if s.Dead() { // A failover would pack all its routes for nobody.
			return s.AwaitGone(ctx)
		}
		result, err := c.send(ctx, startCode, &wire.Command{Command: &wire.Command_Close{Close: &wire.Close{Routes: pack(routes, indexes), Reason: reason}}})
		if err == nil && len(result.GetFailures()) == 0 {
			if reason == wire.Close_REASON_MOVING {
				c.roster.update(s, func(status *Status) { status.reshuffled = time.Now() })
			}
			return nil
		}
		if result != nil {
			c.roster.declareDead(s, "it could not close a region", true)
		}
		return s.AwaitGone(ctx)
	})
}

// Open returns, by index, why each route that did not open failed: nothing, if its server died.
func (c Commands) Open(ctx context.Context, routes, predecessors []region.Route, kind change.Kind) (map[int]string, error) {
	var mu sync.Mutex
	failures, packed := map[int]string{}, rpc.Pack(predecessors)
	return failures, Each(routes, func(startCode uint64, indexes []int) error {
		open := &wire.Open{Routes: pack(routes, indexes), Predecessors: packed, First: kind.Retires(), Failover: kind == change.Failover}
		result, err := c.send(ctx, startCode, &wire.Command{Command: &wire.Command_Open{Open: open}})
		died := errors.Is(err, ErrDead)
		if result == nil && !died {
			return err
		}
		if s := c.roster.Get(startCode); s != nil {
			c.roster.update(s, func(status *Status) {
				status.noteOpen(len(result.GetFailures()) > 0 || result.GetRefusal() != nil, kind == change.Move)
			})
		}
		mu.Lock()
		defer mu.Unlock()
		for n, i := range indexes {
			failure := cmp.Or(result.GetRefusal(), result.GetFailures()[uint32(n)])
			if !died && region.IsIndex(routes[i].Table) {
				c.noteDamage(routes[i].Region, rpc.Error(failure))
			}
			if failure != nil {
				failures[i] = wording.Printable(fmt.Sprintf("%s: %s", region.Escape(routes[i].Server), failure.GetMessage()))
			} else if died {
				failures[i] = ""
			}
		}
		return nil
	})
}

func (c Commands) noteDamage(r region.Region, outcome error) {
	if errors.Is(outcome, region.ErrDamaged) {
		c.roster.damaged.Add(r, struct{}{})
	} else {
		c.roster.damaged.Remove(r)
	}
}

// MetDamage reports whether the last open of a region of an index did. A new master learns that at its first try.
func (c Commands) MetDamage(r region.Region) bool { return c.roster.damaged.Contains(r) }

// TellSuccessors lets users' own servers that have closed some routes say, in their refusals, where the keys
// went. It is only a hint, so a server that is slow to take it is not waited for.
func (c Commands) TellSuccessors(ctx context.Context, from, to []region.Route) {
	const patience, most = 250 * time.Millisecond, 64
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	to = slices.DeleteFunc(slices.Clone(to[:min(len(to), most)]), func(r region.Route) bool { return r.Server == "" })
	_ = Each(from, func(startCode uint64, _ []int) (err error) {
		if s := c.roster.Get(startCode); s != nil && len(to) > 0 && !s.RowStore {
			_, err = c.send(ctx, startCode, &wire.Command{Command: &wire.Command_Successors{Successors: rpc.Pack(to)}})
		}
		return err
	})
}

func (s *Status) noteOpen(failed, moving bool) {
	now := time.Now()
	if failed {
		s.failedOpen = now
	}
	if moving {
		s.reshuffled = now
	}
	if failed && moving {
		s.failedMove = now
	}
}

// Prepare has a server do the slow part of a change while the regions still serve. Nothing is
// journalled or closed yet, so this is the last point at which a change can be called off.
// A server that dies is no reason to: the change copes with that.
func (c Commands) Prepare(ctx context.Context, startCode uint64, routes []region.Route, retiring bool) error {
	command := &wire.Command_Prepare{Prepare: &wire.Prepare{Routes: rpc.Pack(routes), Retiring: retiring}}
	result, err := c.send(ctx, startCode, &wire.Command{Command: command})
	if errors.Is(err, ErrDead) {
		return nil
	}
	for i := range routes {
		if failure := rpc.Error(result.GetFailures()[uint32(i)]); failure != nil {
			return rpc.Repeatable(failure) // Whatever came of it, the change was not made.
		}
	}
	return err
}

// Measure asks the owners how large and busy the routes are. A route whose owner cannot say has an error in its load.
func (c Commands) Measure(ctx context.Context, routes ...region.Route) ([]*wire.Load, error) {
	loads := make([]*wire.Load, len(routes))
	err := Each(routes, func(startCode uint64, indexes []int) error {
		result, err := c.send(ctx, startCode, &wire.Command{Command: &wire.Command_Measure{Measure: pack(routes, indexes)}})
		if len(result.GetLoads()) == len(indexes) {
			for n, i := range indexes {
				loads[i] = result.GetLoads()[n]
			}
		}
		if errors.Is(err, ErrDead) {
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

// Verify asks servers of the row store why each of the routes cannot be read, written or recovered, if it cannot.
func (c Commands) Verify(ctx context.Context, mode wire.Verify_Mode, routes ...region.Route) ([]error, error) {
	faults := make([]error, len(routes))
	return faults, Each(routes, func(startCode uint64, indexes []int) error {
		verify := &wire.Verify{Routes: pack(routes, indexes), Mode: mode}
		result, err := c.send(ctx, startCode, &wire.Command{Command: &wire.Command_Verify{Verify: verify}})
		for n, i := range indexes {
			faults[i] = rpc.Error(result.GetFailures()[uint32(n)])
		}
		return err
	})
}

// Owned asks a server for the first regions of a table that it serves within a range.
func (c Commands) Owned(ctx context.Context, startCode uint64, table string, keys region.Range, limit int) ([]region.Route, error) {
	command := &wire.Command_Owned{Owned: &wire.Owned{Table: table, Range: rpc.WireRange(keys), Limit: uint32(limit)}}
	result, err := c.send(ctx, startCode, &wire.Command{Command: command})
	if err != nil {
		return nil, err
	}
	return rpc.Unpack(result.GetRoutes())
}

// Survey returns many more of a server's loads than it reports, or just those if it does not answer in time.
func (c Commands) Survey(ctx context.Context, s Snapshot) []*wire.Load {
	ctx, cancel := context.WithTimeout(ctx, surveyTimeout)
	defer cancel()
	result, err := c.send(ctx, s.StartCode, &wire.Command{Command: &wire.Command_Survey{Survey: &wire.Survey{}}})
	if err != nil {
		return s.Load.Loads
	}
	return s.credibleLoads(result.GetLoads(), maxSurveyedLoads)
}
