// Package objects runs users' methods on the rows of a server's regions, and answers the Objects service.
//
// Calls on one object take turns, and everything is decided in the turn: whether the call is a repeat,
// what it writes, and its response. Those are one entry of the journal. The next call need not wait for
// that to be durable: it sees the writes at once, and its own answer is held until all that it saw is.
//
// A method runs outside a [host.Call], so a slow one holds up no close. It is the commit that is
// inside, and that is where ownership and the lease are checked.
package objects

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/base/pool"
	"github.com/rootmeta/rootmeta/internal/engine/rows"
	"github.com/rootmeta/rootmeta/internal/engine/rowstore"
	"github.com/rootmeta/rootmeta/internal/engine/suspects"
	"github.com/rootmeta/rootmeta/internal/engine/ticket"
	"github.com/rootmeta/rootmeta/internal/member"
	"github.com/rootmeta/rootmeta/internal/method"
	"github.com/rootmeta/rootmeta/internal/method/ambient"
	"github.com/rootmeta/rootmeta/internal/method/objectrow"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// Config is what a server's objects need.
type Config struct {
	// Server is the server's name, for messages.
	Server   string
	Store    store.Store
	Rows     *rowstore.Store
	Handlers method.Set
	Log      *slog.Logger
	// Client is for deliveries, and for the handlers.
	Client *client.Client
	// Confirm returns nil if the server had not been declared dead when it was called.
	Confirm func(context.Context) error
	// Build tells this program from others, as a parking holds only for the build that earned it.
	Build string
	// Observer and Exhausted may be nil. The second says whether the process has run out of memory for good.
	Observer  Observer
	Exhausted func() error
}

// A Server is a row store that also runs methods. It is the store's [member.Handler].
type Server struct {
	*rowstore.Store
	config Config

	ctx           context.Context // ends at Stop
	cancel        context.CancelFunc
	tasks         sync.WaitGroup    // added to under mu, while ctx lasts
	shares        map[string]*share // by table; those without handlers have the empty name
	purging       *semaphore.Weighted
	docket        *suspects.Docket
	clock         *clock
	steady        func() time.Time // the clock's, made once
	alarmFailures rate.Sometimes

	inTurn, inTask ambient.Scope
	gate           *ticket.Gate
	wallet         ticket.Wallet
	spent          spentMarks
	runs           map[*method.Handler]*pool.Pool // of each task

	mu         sync.RWMutex
	partitions map[uint64]*partition // by epoch: those that have been called, or may have alarms
	// opened holds, by uid and epoch, the regions whose flags have not been looked for yet.
	opened map[string]map[uint64]region.Route
}

// A partition is the objects of one open region.
type partition struct {
	server   *Server
	route    region.Route
	ctx      context.Context // ends at the close
	close    context.CancelCauseFunc
	share    *share
	opened   time.Time
	reviewed <-chan struct{} // closes once it is known which of its methods are parked
	turns    turns
	watches  watches
	schedule schedule
	begun    atomic.Uint64 // see [ticket.Gate.Begin]; 0 until the first delivery
}

// New returns a server with no regions.
func New(config Config) *Server {
	config.Observer = cmp.Or[Observer](config.Observer, unobserved{})
	s := &Server{
		Store: config.Rows, config: config, purging: semaphore.NewWeighted(maxPurges),
		docket: suspects.New(config.Store, config.Build, config.Log), clock: newClock(),
		alarmFailures: rate.Sometimes{Interval: time.Second},
		partitions:    map[uint64]*partition{}, opened: map[string]map[uint64]region.Route{},
		inTurn: ambient.Scope{Client: config.Client, InTurn: true}, inTask: ambient.Scope{Client: config.Client},
		gate: ticket.NewGate(), wallet: ticket.Wallet{Confirm: config.Confirm}, runs: map[*method.Handler]*pool.Pool{},
	}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	s.steady, s.shares = s.clock.steady, map[string]*share{"": newShare(s.start)}
	for _, table := range config.Handlers.Tables() {
		s.shares[table] = newShare(s.start)
		for _, name := range config.Handlers.Names(table) {
			if h := config.Handlers.Find(table, name); h.AtOnce() > 0 {
				s.runs[h] = &pool.Pool{Limit: h.AtOnce(), LimitPerKey: h.AtOnce(), MaxHeld: maxPosted, Go: s.start}
			}
		}
	}
	s.start(func() { s.docket.Keep(s.ctx) })
	return s
}

// Stop calls off every method, and stops the row store.
func (s *Server) Stop() error {
	s.mu.Lock()
	s.cancel()
	s.mu.Unlock()
	defer s.tasks.Wait()
	return s.Store.Stop()
}

// start runs a task that ends with ctx, unless that has ended.
func (s *Server) start(task func()) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.ctx.Err() == nil {
		s.tasks.Go(task)
	}
}

// Close lets go of a region. Its methods are called off, and not waited for.
func (s *Server) Close(ctx context.Context, r member.Release) error {
	if objectrow.Holds(r.Route.UID) {
		s.forget(r.Route)
	}
	return s.Store.Close(ctx, r)
}

func (s *Server) forget(route region.Route) {
	s.mu.Lock()
	p := s.partitions[route.Epoch]
	delete(s.partitions, route.Epoch)
	delete(s.opened[route.UID], route.Epoch)
	s.mu.Unlock()
	if p != nil {
		p.close(rows.ErrClosing(route.Region))
		p.schedule.countFailed(0)
	}
}

// partition returns that of the target's region, which this server may be about to lose.
func (s *Server) partition(ctx context.Context, t *wire.Target) (p *partition, err error) {
	s.mu.RLock()
	p = s.partitions[t.GetEpoch()]
	s.mu.RUnlock()
	if p != nil && p.route.Table == t.GetTable() && p.route.Contains(string(t.GetKey())) {
		return p, nil
	}
	err = s.Observe(ctx, t, func(route region.Route) error {
		if !objectrow.Holds(route.UID) {
			return plainError{route.Table}
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		p = s.adopt(route)
		return nil
	})
	return p, err
}

type plainError struct{ table string }

func (e plainError) Error() string {
	return "table " + e.table + " holds plain rows, which have no methods"
}
func (plainError) Unwrap() error { return region.ErrInvalid }

// adopt needs mu, and a Close of the route that is still to come.
func (s *Server) adopt(route region.Route) *partition {
	p := s.partitions[route.Epoch]
	if p == nil {
		p = &partition{server: s, route: route, share: cmp.Or(s.shares[route.Table], s.shares[""]), opened: time.Now(), reviewed: s.docket.Review()}
		p.ctx, p.close = context.WithCancelCause(ambient.With(s.ctx, &s.inTurn))
		p.schedule.init(p)
		s.partitions[route.Epoch] = p
	}
	return p
}

func (p *partition) warn(message, key string, attributes ...any) {
	p.server.config.Log.Warn(message, append([]any{"table", p.route.Table, "key", region.Escape(key)}, attributes...)...)
}
