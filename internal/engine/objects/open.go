package objects

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/engine/wakeup"
	"github.com/rootmeta/rootmeta/internal/member"
	"github.com/rootmeta/rootmeta/internal/method/objectrow"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// Open takes up a region, and sees to it that its alarms fire though nobody calls it.
func (s *Server) Open(ctx context.Context, a member.Assignment) error {
	if err := s.Store.Open(ctx, a); err != nil || !objectrow.Holds(a.Route.UID) {
		return err
	}
	if a.FailedOver {
		s.docket.FailedOver()
	}
	if len(a.Predecessors) == 0 {
		s.expect(a.Route)
		return nil
	}
	err := s.inherit(ctx, a)
	if err != nil { // No Close follows an Open that has failed.
		_ = s.Close(ctx, member.Release{Route: a.Route, Reason: member.Lost}) // Only a retirement can fail.
		return err
	}
	s.purgeLater(ctx, a.Route)
	return nil
}

// inherit flags a successor if a predecessor is flagged. Those have retired by now, so their flags are all there.
func (s *Server) inherit(ctx context.Context, a member.Assignment) error {
	for _, r := range a.Predecessors {
		flags, err := wakeup.Of(ctx, s.config.Store, r)
		if err != nil {
			return err
		} else if len(flags) == 0 {
			continue
		}
		s.mu.Lock()
		p := s.adopt(a.Route)
		s.mu.Unlock()
		done, err := p.schedule.begin(ctx)
		done(false)
		return err
	}
	s.expect(a.Route) // An earlier owner may have opened it too, and died before the master heard.
	return nil
}

// expect has a region's flags looked for. One listing does for all of a table's that open together.
func (s *Server) expect(route region.Route) {
	s.mu.Lock()
	first := s.opened[route.UID] == nil
	if first {
		s.opened[route.UID] = map[uint64]region.Route{}
	}
	s.opened[route.UID][route.Epoch] = route
	s.mu.Unlock()
	if first {
		s.start(func() { s.wakeMarked(route.UID) })
	}
}

func (s *Server) wakeMarked(uid string) {
	for backoff := (wait.Backoff{First: 50 * time.Millisecond, Longest: 5 * time.Second}); backoff.Sleep(s.ctx) == nil; {
		routes := s.awaitingMarks(uid)
		if len(routes) == 0 {
			return
		}
		flagged, err := wakeup.Flagged(s.ctx, s.config.Store, uid)
		if err != nil {
			s.config.Log.Warn("cannot tell which regions have alarms", "table", routes[0].Table, "error", err)
			continue
		}
		backoff.Reset()
		for _, route := range routes {
			if p := s.looked(route, len(flagged) > 0 && flagged[route.Hash()]); p != nil {
				p.schedule.look()
			}
		}
	}
}

// awaitingMarks ends a table's wait if no region is left in it.
func (s *Server) awaitingMarks(uid string) []region.Route {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.opened[uid]) == 0 {
		delete(s.opened, uid)
	}
	return slices.Collect(maps.Values(s.opened[uid]))
}

// looked ends a region's wait, and returns its partition if it is flagged and still open.
func (s *Server) looked(route region.Route, flagged bool) *partition {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, open := s.opened[route.UID][route.Epoch]
	if delete(s.opened[route.UID], route.Epoch); !open || !flagged {
		return nil
	}
	return s.adopt(route)
}

// RowsService returns the row store's service, but for one thing: a restore writes alarms as plain rows,
// so a region is flagged and searched as it is unsealed.
func (s *Server) RowsService() wire.RowsServer { return rowsService{s.Service(), s} }

type rowsService struct {
	wire.RowsServer
	server *Server
}

func (r rowsService) Seal(ctx context.Context, request *wire.SealRequest) (*wire.SealResponse, error) {
	if request.GetSeal() != "" {
		return r.RowsServer.Seal(ctx, request)
	}
	p, err := r.server.partition(ctx, request.GetTarget())
	if err == nil {
		var done func(bool)
		done, err = p.schedule.begin(ctx)
		defer done(false)
	}
	if _, plain := errors.AsType[plainError](err); err != nil && !plain {
		return nil, err
	}
	return r.RowsServer.Seal(ctx, request)
}
