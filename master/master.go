// Package master reshapes a cluster: it creates, splits, merges, moves and recovers regions by
// rewriting their rows in .META. and -ROOT-. No lookup, read or write passes through it.
//
// The rows are the truth about the layout; the master keeps no copy. Its own state (servers,
// counters, procedures in flight, the route of -ROOT-) is one more shard, and a master's term is
// its claim on that shard, so a deposed master can journal nothing and acts on nothing unjournalled.
//
// Every change of layout is one state machine, run under a lock on its keys. It is journalled
// before each step that could give a key an owner, and only ever rolls forward.
//
// This package holds the election, the wiring of a term and the gRPC services. Each job is a package below it.
//
// A master is run by the rootmeta command, which supplies its store and its coordinator.
package master

import (
	"cmp"
	"context"
	"crypto/tls"
	"log/slog"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/catalog"
	"github.com/rootmeta/rootmeta/internal/coord"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/internal/store/format"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// Config is a master's settings. A zero value takes the default.
type Config struct {
	// Address is the advertised address of this master's node, through which it reaches the cluster.
	Address     string
	Token       string
	TLS         *tls.Config
	DialOptions []grpc.DialOption
	// SessionTimeout is for how long a master goes on without reaching the store. The default is 6 s.
	SessionTimeout time.Duration
	// CheckpointEntries is for the master's own shard. The default is 50,000.
	CheckpointEntries int
	// SplitBytes is the size past which a region splits. The default is 64 MiB.
	SplitBytes uint64
	// MetaSplitRows is the number of rows past which a region of .META. splits. The default is 50,000.
	MetaSplitRows uint64
	// SplitRate is the requests a second past which a region splits, once they have lasted for two
	// rounds of the balancer. The default is 2,500.
	SplitRate float64
	// MergeAfter is for how long an automatic split stands, and its daughters must have been quiet,
	// before they may be merged again. The default is 10 minutes.
	MergeAfter time.Duration
	// BalanceEvery is the time between rounds of the balancer. The default is 5 s.
	BalanceEvery time.Duration
	// CommitInterval is the least time between two writes of the journal of a region of a user's table. It is at most a second.
	CommitInterval time.Duration
	// Alone says that no other process can be using the store, so that the built-in servers which
	// it remembers are gone, and their leases need not be waited out.
	Alone bool
	// Repair lets a master whose own state is damaged, missing or an older copy make it again from the store.
	Repair bool
	Logger *slog.Logger
}

func (c Config) withDefaults() Config {
	c.SessionTimeout = cmp.Or(c.SessionTimeout, 6*time.Second)
	c.SplitBytes = cmp.Or(c.SplitBytes, 64<<20)
	c.MetaSplitRows = cmp.Or(c.MetaSplitRows, 50_000)
	c.SplitRate = cmp.Or(c.SplitRate, 2_500)
	c.MergeAfter = cmp.Or(c.MergeAfter, 10*time.Minute)
	c.BalanceEvery = cmp.Or(c.BalanceEvery, 5*time.Second)
	c.Logger = cmp.Or(c.Logger, slog.New(slog.DiscardHandler))
	return c
}

// A Master is a standby until it is elected, and again once it is deposed.
type Master struct {
	config      Config
	store       store.Store
	cluster     *format.Watch
	coordinator coord.Coordinator
	leading     atomic.Pointer[term]
}

// New returns a master that does nothing until [Master.Run].
func New(config Config, s store.Store, coordinator coord.Coordinator) (*Master, error) {
	if err := catalog.CheckCommitInterval(config.CommitInterval); err != nil {
		return nil, err
	}
	if config.SplitRate < 0 || config.MergeAfter < 0 || config.BalanceEvery < 0 || config.SessionTimeout < 0 {
		return nil, region.Errorf(region.ErrInvalid, "a master's rates and times cannot be negative")
	}
	return &Master{config: config.withDefaults(), store: s, cluster: format.NewWatch(s), coordinator: coordinator}, nil
}

// Register adds the master's services to a gRPC server.
func (m *Master) Register(server grpc.ServiceRegistrar) {
	wire.RegisterAdminServer(server, service{master: m})
	wire.RegisterBulkServer(server, service{master: m})
	wire.RegisterMembershipServer(server, service{master: m})
	wire.RegisterRepairServer(server, service{master: m})
}

// Leading reports whether this master leads.
func (m *Master) Leading() bool { return m.leading.Load() != nil }

// Settled returns once this master leads, the system tables exist, and no row that can be read
// names a built-in server that is gone.
func (m *Master) Settled(ctx context.Context) error {
	for {
		if t := m.leading.Load(); t != nil && t.settled() {
			return nil
		}
		if err := wait.Sleep(ctx, 5*time.Millisecond); err != nil {
			return err
		}
	}
}
