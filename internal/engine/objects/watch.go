package objects

// A watch is a series of long polls, each of which carries the hash of the last reply.
//
// A write only counts itself, in its turn, and starts its object's refresher if anybody waits. The refresher lets
// the writes that have been counted become durable, and then runs each watched query once, on a view of durable rows.
// It does that outside the turn, so a slow query holds up no write.

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/catalog/audit"
	"github.com/rootmeta/rootmeta/internal/engine/rows"
	"github.com/rootmeta/rootmeta/internal/method"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

const (
	// A poll lasts from this long to twice as long. Renewals are all that idle watchers cost in processor time.
	shortestPoll = 2 * time.Minute

	// After a round, an object's refresher rests for a few times what its runs and answers have cost. The watchers of
	// a busy object then skip states, and leave most of the server to its writers. A few watchers earn no rest.
	restPerAnswer, freeAnswers, longestRest = 300 * time.Microsecond, 16, time.Second
)

// WatchesService returns the Watches service.
func (s *Server) WatchesService() wire.WatchesServer { return watchService{server: s} }

type watchService struct {
	wire.UnimplementedWatchesServer
	server *Server
}

func (s watchService) Poll(ctx context.Context, request *wire.WatchRequest) (*wire.WatchResponse, error) {
	p, w, err := s.server.beginPoll(ctx, request)
	if err != nil {
		return nil, err
	}
	defer p.watches.leave(w)
	renewal := time.NewTimer(shortestPoll + rand.N(shortestPoll))
	defer renewal.Stop()
	select {
	case a := <-w.answered:
		if a.err != nil {
			return nil, a.err
		}
		// The watcher may have seen a later state at a new owner, unless this server still has the region now.
		if err := s.server.Observe(ctx, request.GetTarget(), func(region.Route) error { return nil }); err != nil {
			return nil, err
		}
		return a.response, nil
	case <-renewal.C:
		return &wire.WatchResponse{}, nil
	case <-p.ctx.Done():
		return nil, rows.ErrClosing(p.route.Region)
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (s *Server) beginPoll(ctx context.Context, request *wire.WatchRequest) (*partition, *waiter, error) {
	if err := method.CheckWatch(string(request.GetTarget().GetKey()), request); err != nil {
		return nil, nil, err
	}
	p, err := s.partition(ctx, request.GetTarget())
	if err != nil {
		return nil, nil, err
	}
	h, err := s.config.Handlers.FindQuery(s.config.Server, p.route.Table, request.GetMethod())
	if err != nil {
		return nil, nil, err
	}
	w, idle := p.watches.join(h, audit.User(ctx), request)
	p.startRefresher(idle)
	return p, w, nil
}

// wakeWatchers is called in an object's turn, once a write has been submitted.
func (p *partition) wakeWatchers(key string) { p.startRefresher(p.watches.count(key)) }

// startRefresher does nothing for nil.
func (p *partition) startRefresher(o *watchedObject) {
	if o != nil {
		p.server.start(func() { p.refresh(o) })
	}
}

// refresh runs an object's watched queries until their replies are up to date.
func (p *partition) refresh(o *watchedObject) {
	for p.ctx.Err() == nil {
		due, writes := p.watches.due(o)
		if len(due) == 0 {
			return
		}
		// A turn that decides nothing ends when the writes before it are durable.
		doubt := p.inTurn(p.ctx, o.key, toTidy, func(*turn) (decision, error) { return decision{}, nil })
		work := 0
		for _, q := range due {
			a, again := answer{err: doubt}, p.watches.begin(q)
			if doubt == nil {
				a.response, a.err = p.query(q, again)
			}
			work += 1 + p.watches.finish(q, writes, a)
		}
		if work > freeAnswers {
			_ = wait.Sleep(p.ctx, min(time.Duration(work)*restPerAnswer, longestRest)) // The loop sees the same error.
		}
	}
}

// query runs a watched query on the rows that are durable.
func (p *partition) query(q *watchedQuery, again bool) (*wire.WatchResponse, error) {
	t, err := p.turns.join(q.object.key, toTidy) // The turn is not taken. It counts the runs that never return.
	if err != nil {
		return nil, err
	}
	defer p.turns.leave(t, toTidy)
	basis, err := p.server.Basis(p.ctx, p.route, false)
	if err != nil {
		return nil, basis.Failed(p.ctx, err)
	}
	defer basis.Release()
	txn := method.NewTxn(t.key, time.Now(), basis.Version(), viewRows{basis.View})
	txn.Outside, txn.Origin.User = true, q.user
	a := attempt{turn: t, handler: q.handler, txn: txn, argument: []byte(q.argument), again: again, admission: &admission{}}
	defer a.admission.end()
	response, err := p.run(p.ctx, p.ctx, a)
	if err != nil {
		return nil, basis.Failed(p.ctx, err)
	}
	return method.Watched(response), nil
}
