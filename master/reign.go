package master

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/coord"
	"github.com/rootmeta/rootmeta/internal/engine/shard"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// operationTimeout bounds one try at a system row. It is also how soon a job says what holds it up.
const operationTimeout = 15 * time.Second

// A reign is one term of one master. Nothing in it outlives the term: the next begins from the journal.
type reign struct {
	// ctx ends with the term. Journalled work runs under it, and never under a caller's.
	ctx    context.Context
	resign context.CancelCauseFunc
	term   uint64
	began  time.Time
	clock  steadyClock

	config      Config
	log         *slog.Logger
	store       store.Store
	coordinator coord.Coordinator
	pool        *rpc.Pool
	client      *client.Client

	state    *state
	journal  *shard.Shard[struct{}]
	counters counters
	sequence atomic.Uint64

	locks   locks
	roster  roster
	placing sync.Mutex
	jobs    jobs
	writing turns
	asked   chan region.Route // regions that clients wait for
	auto    autopilot
	history history

	spawning sync.Mutex // orders spawn against stop
	workers  sync.WaitGroup
}

func newReign(ctx context.Context, m *Master, pool *rpc.Pool, term uint64, state *state, journal *shard.Shard[struct{}]) (*reign, error) {
	r := &reign{
		term: term, began: time.Now(), clock: resumeClock(state), config: m.config, log: m.config.Logger.With("term", term),
		store: m.store, coordinator: m.coordinator, pool: pool, state: state, journal: journal,
		writing: newTurns(), asked: make(chan region.Route, mostAsked), history: newHistory(),
	}
	var err error
	r.client, err = client.Dial(ctx, m.config.Address, client.WithToken(m.config.Token), client.WithTLS(m.config.TLS), client.WithTimeout(operationTimeout),
		client.WithDialOptions(append([]grpc.DialOption{grpc.WithChainUnaryInterceptor(r.skipDead)}, m.config.DialOptions...)...))
	if err != nil {
		return nil, err
	}
	r.ctx, r.resign = context.WithCancelCause(ctx)
	r.counters.raise(state.counters())
	view, _ := m.coordinator.View()
	r.counters.raise(&wire.Counters{Epoch: view.Root.Epoch, MetaId: 1})
	return r, nil
}

// begin takes up what earlier masters left. Procedures get their locks back before anything else runs.
func (r *reign) begin(alone bool) error {
	isNew := !r.state.has(keyBootstrapped)
	if isNew {
		if err := r.bootstrap(); err != nil {
			return err
		}
	}
	if err := r.recallServers(alone); err != nil {
		return err
	}
	if err := r.resumeProcedures(isNew); err != nil {
		return err
	}
	for level := range levels {
		r.spawn(func() { r.recoverLevel(level) })
	}
	for _, loop := range []func(){
		r.watchServers, r.keepRootPointer, r.fillVacancies, r.expedite,
		r.splitAutomatically, r.tidyAutomatically, r.writeHistory,
		r.sweep, r.reapRestores, r.sweepStaging, r.unsealLeftovers,
	} {
		r.spawn(loop)
	}
	return nil
}

// spawn runs work until the reign ends. After that it runs nothing.
func (r *reign) spawn(work func()) bool {
	r.spawning.Lock()
	defer r.spawning.Unlock()
	if r.ctx.Err() != nil {
		return false
	}
	r.workers.Go(work)
	return true
}

func (r *reign) stop() {
	r.spawning.Lock()
	r.resign(nil)
	r.spawning.Unlock()
	r.workers.Wait()
	_ = r.client.Close() // Nothing waits on its connections any more.
}

// mark returns a mark above every one that this or an earlier master has sent.
func (r *reign) mark() *wire.Mark {
	return &wire.Mark{Term: r.term, Sequence: r.sequence.Add(1)}
}
