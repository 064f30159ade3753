// Package rows keeps the rows of the regions that a server is given, the system tables' like any
// other, and answers the Rows service. Package host opens, follows and closes them.
//
// It promises that operations on a row are linearizable, that each (request id, row) takes effect
// once, and that a row's version never repeats, across restarts, moves, splits and merges.
//
// A region's rows are the layers of immutable chunks in its last image, read a page at a time from
// a local cache, under a copy-on-write B-tree of the writes since. So a reader never waits for a
// writer, a checkpoint mostly writes just what is new, and a split, a merge or a move copies no rows.
package rows

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rootmeta/rootmeta/internal/capability"
	"github.com/rootmeta/rootmeta/internal/engine/host"
	"github.com/rootmeta/rootmeta/internal/engine/rows/chunk"
	"github.com/rootmeta/rootmeta/internal/engine/rows/chunk/disk"
	"github.com/rootmeta/rootmeta/internal/engine/shard"
	"github.com/rootmeta/rootmeta/internal/engine/standby"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
	"github.com/rootmeta/rootmeta/regionserver"
)

// Config says where a server's rows are kept.
type Config struct {
	Store store.Store
	// Cache says where chunks are cached. What an earlier run left there is wiped.
	// With no directory they are cached in memory, without Badger, which suits a simulation.
	Cache disk.Config
	// MemoryBytes is the budget for writes that await a checkpoint; 0 is the default, which is also the most.
	MemoryBytes int64
	// CheckpointEntries is how many entries start a checkpoint; 0 is the shard's default.
	CheckpointEntries int
	Log               *slog.Logger
	// Observe, if set, is told how long each "journal" write and each "checkpoint" took.
	Observe func(what string, took time.Duration)
}

// A Store holds the rows of one server.
type Store struct {
	engine       *engine
	host         *host.Host[applied, *state]
	holds        holds
	cuts         cuts
	commitMillis atomic.Pointer[map[string]uint32]
	stop         func() error
}

// A hosted region is one of a store's that has files, or is about to.
type hosted = host.Region[applied, *state]

var _ interface {
	regionserver.Handler
	regionserver.Preparer
	regionserver.Measurer
	capability.Builtin
} = (*Store)(nil)

// Open returns a store with no regions. It serves nothing until [Store.Attach].
func Open(config Config) (*Store, error) {
	b := defaultBounds
	b.memoryBytes = min(b.memoryBytes, cmp.Or(config.MemoryBytes, b.memoryBytes))
	return open(config, b)
}

func open(config Config, b bounds) (_ *Store, err error) {
	log, pages := cmp.Or(config.Log, slog.New(slog.DiscardHandler)), chunk.InMemory()
	if config.Cache.Dir != "" {
		if pages, err = disk.Open(config.Cache); err != nil {
			return nil, err
		}
	}
	s := &Store{engine: newEngine(config.Store, chunk.NewCache(pages, log), b)}
	s.engine.cache.Defer(2 * b.memoryBytes)
	s.host = host.New[applied](host.Config{
		Shard:       shard.Config{Store: config.Store, CheckpointEntries: config.CheckpointEntries, Log: log, Observe: config.Observe, CommitInterval: s.commitInterval},
		MemoryBytes: b.memoryBytes,
	}, s.engine)
	s.stop = sync.OnceValue(func() error {
		s.host.Stop()
		s.engine.announce(region.MetaTable)
		return s.engine.cache.Close()
	})
	return s, nil
}

// Attach tells the store who knows what it owns.
func (s *Store) Attach(owner host.Owner) { s.host.Attach(owner) }

// Stop closes every region and discards the cache.
func (s *Store) Stop() error { return s.stop() }

// Open is [host.Host.Open].
func (s *Store) Open(ctx context.Context, a regionserver.Assignment) error {
	s.cuts.exclude(a.Route)
	return s.host.Open(ctx, a)
}

// Prepare is [host.Host.Prepare].
func (s *Store) Prepare(ctx context.Context, current region.Route, retiring bool) error {
	return s.host.Prepare(ctx, current, retiring)
}

// Close is [host.Host.Close]. It also ends the region's watches, and its scans' snapshots.
func (s *Store) Close(ctx context.Context, r regionserver.Release) error {
	s.engine.announce(r.Route.Table)
	defer s.holds.dropAll(r.Route)
	return s.host.Close(ctx, r)
}

// Measure is [host.Host.Measure].
func (s *Store) Measure(ctx context.Context, route region.Route) (regionserver.Size, error) {
	return s.host.Measure(ctx, route)
}

// Verify is [host.Host.Verify].
func (s *Store) Verify(ctx context.Context, route region.Route, mode wire.Verify_Mode) error {
	return s.host.Verify(ctx, route, mode)
}

// Released is [host.Host.Released].
func (s *Store) Released() []string { return s.host.Released() }

// Charge is [host.Host.Charge].
func (s *Store) Charge(route region.Route, units float64) { s.host.Charge(route, units) }

// Charged is [host.Host.Charged].
func (s *Store) Charged(route region.Route) float64 { return s.host.Charged(route) }

// Vitals is [host.Host.Vitals].
func (s *Store) Vitals() capability.Vitals { return s.host.Vitals() }

// UseCommitIntervals takes milliseconds by table. The empty name stands for the other tables of users.
func (s *Store) UseCommitIntervals(millis map[string]uint32) { s.commitMillis.Store(&millis) }

func (s *Store) commitInterval(table string) time.Duration {
	millis := s.commitMillis.Load()
	if millis == nil || region.IsSystem(table) {
		return 0
	}
	return time.Duration(cmp.Or((*millis)[table], (*millis)[""])) * time.Millisecond
}

// Follow is [host.Host.Follow].
func (s *Store) Follow(routes []region.Route, report standby.Reporter) { s.host.Follow(routes, report) }

// Followed is [host.Host.Followed].
func (s *Store) Followed(ctx context.Context, t *wire.Target, f *wire.Follower) (latest bool, err error) {
	return s.host.Followed(ctx, t, f)
}
