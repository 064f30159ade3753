// Package rowstore is the built-in [regionserver.Handler]: it holds the rows of the regions that a
// server is given, the system tables' like any other, and answers the Rows service.
//
// It promises that operations on a row are linearizable, that each (request id, row) takes effect
// once, and that a row's version never repeats, across restarts, moves, splits and merges. A region
// that was never written has no file, and costs nothing here. A damaged one stops alone.
//
// A region's rows are the layers of immutable chunks in its last image, read a page at a time from
// a local cache, under a copy-on-write B-tree of the writes since. So a reader never waits for a
// writer, a checkpoint mostly writes just what is new, and a split, a merge or a move copies no rows.
package rowstore

import (
	"cmp"
	"context"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/engine/rowstore/chunk"
	"github.com/rootmeta/rootmeta/internal/engine/shard"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/region"
)

const (
	// checkpointBytes of journal start a checkpoint, however few entries they are.
	checkpointBytes = 32 << 20
	// mostBlanks regions are remembered to have no files, which spares their readers a listing.
	mostBlanks  = 16_384
	mostOrphans = 1024
	// mostRecoveries regions are recovered at once, besides those of the system tables.
	mostRecoveries = 32
	expireEvery    = time.Second
)

// Config says where a server's rows are kept.
type Config struct {
	Store store.Store
	// CacheDir is where chunks are cached. What an earlier run left there is wiped.
	// If it is empty they are cached in memory, without Badger, which suits a simulation.
	CacheDir string
	// CheckpointEntries is how many entries start a checkpoint; 0 is the shard's default.
	CheckpointEntries int
	// Flat makes every checkpoint merge all of a region's layers. A repair needs that: a layer that
	// has lost a chunk from under it counts its rows wrongly.
	Flat bool
	Log  *slog.Logger
	// Observe, if set, is told how long each "journal" write and each "checkpoint" took.
	Observe func(what string, took time.Duration)
}

// bounds are the sizes that a small test has to shrink in order to reach.
type bounds struct {
	chunkBytes   int64
	layers       int   // in a region of a user's table
	requestBytes int64 // of request memory, in each region's chunks
	memoryBytes  int64 // of memtables, in the whole server
}

// An Owner knows which regions a server owns. A *regionserver.Server is one.
type Owner interface {
	Serve(ctx context.Context, table, key string, f func(context.Context, region.Route) error) error
	Rate(region.Route) float64
}

// A Store holds the regions of one server.
type Store struct {
	config Config
	bounds bounds
	log    *slog.Logger
	cache  *chunk.Cache
	owner  atomic.Pointer[Owner]
	blanks *lru.Cache[assignment, struct{}]
	// orphans holds the highest epoch at which this server has tried to retire a predecessor.
	orphans *lru.Cache[region.Region, uint64]
	holds   holds
	// claimant lets a claim that failed part-way be made again at the same epoch.
	claimant uint64

	ctx        context.Context // ends at Stop
	cancel     context.CancelFunc
	tasks      sync.WaitGroup
	stop       func() error
	recoveries wait.Semaphore

	memory   atomic.Int64 // bytes, in the memtables of regions served here
	pressure chan struct{}

	mu        sync.RWMutex
	slots     map[region.Region]*slot
	followers map[region.Region]*follower
	retiring  map[region.Region]chan struct{} // predecessors being retired here; closed at the end
	parked    []parked

	indexChanged wait.Signal
}

// An assignment is one spell of a region on this server.
type assignment struct {
	region region.Region
	epoch  uint64
}

// Open returns a store with no regions. It serves nothing until [Store.Attach].
func Open(config Config) (*Store, error) {
	return open(config, bounds{chunkBytes: 1 << 20, layers: mostLayers, requestBytes: requestMemoryBytes, memoryBytes: memoryBudgetBytes})
}

func open(config Config, b bounds) (*Store, error) {
	s := &Store{
		config: config, bounds: b, log: cmp.Or(config.Log, slog.New(slog.DiscardHandler)),
		claimant: rand.Uint64() | 1, recoveries: make(wait.Semaphore, mostRecoveries), pressure: make(chan struct{}, 1),
		slots: map[region.Region]*slot{}, followers: map[region.Region]*follower{}, retiring: map[region.Region]chan struct{}{},
	}
	var err error
	if s.orphans, err = lru.New[region.Region, uint64](mostOrphans); err != nil {
		return nil, err
	}
	if s.blanks, err = lru.New[assignment, struct{}](mostBlanks); err != nil {
		return nil, err
	}
	if s.cache, err = chunk.Open(config.CacheDir, s.log); err != nil {
		return nil, err
	}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	s.stop = sync.OnceValue(s.shutDown)
	s.tasks.Go(s.relieve)
	s.tasks.Go(s.expire)
	return s, nil
}

// Attach tells the store who knows what it owns.
func (s *Store) Attach(owner Owner) { s.owner.Store(&owner) }

// Stop closes every region and discards the cache. It writes nothing to the store.
func (s *Store) Stop() error { return s.stop() }

func (s *Store) shutDown() error {
	s.mu.Lock()
	s.cancel() // Under the lock, so that no slot or follower is added after it.
	slots := s.slots
	s.slots = nil
	s.mu.Unlock()
	for _, sl := range slots {
		sl.close().release()
	}
	s.tasks.Wait()
	s.announce(region.MetaTable)
	return s.cache.Close()
}

func (s *Store) shardConfig(r region.Region) shard.Config {
	return shard.Config{
		Store: s.config.Store, Region: r, CheckpointEntries: s.config.CheckpointEntries,
		CheckpointBytes: checkpointBytes, Log: s.log, Observe: s.config.Observe, Claimant: s.claimant,
	}
}

func (s *Store) expire() {
	ticker := time.NewTicker(expireEvery)
	defer ticker.Stop()
	for {
		select {
		case now := <-ticker.C:
			s.holds.drop(func(h *hold) bool { return now.After(h.expires) })
			s.unpark(now)
		case <-s.ctx.Done():
			return
		}
	}
}

func errClosed(r region.Region) error {
	return region.Errorf(region.ErrUnavailable, "region %s is closing", r.Name())
}
