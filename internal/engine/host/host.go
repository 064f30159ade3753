// Package host keeps a [shard.State] for each region that a server is given. It is the
// [regionserver.Handler] of the built-in servers, and knows nothing of what a state holds.
//
// A region that was never written has no file, and costs nothing here. One that has files is
// recovered by its first request, or ahead of a move or a failover by following its owner. A
// successor's first image is derived from its predecessors' last. A damaged region stops alone.
package host

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/rootmeta/rootmeta/internal/engine/shard"
	"github.com/rootmeta/rootmeta/internal/engine/standby"
	"github.com/rootmeta/rootmeta/internal/engine/vitals"
	"github.com/rootmeta/rootmeta/region"
	"github.com/rootmeta/rootmeta/regionserver"
)

const (
	// maxResting regions that are not hosted have their size remembered, or that they have no files.
	maxResting = 16_384
	// maxRecoveries regions are recovered at once, besides those of the system tables.
	maxRecoveries = 32
)

// A State is a region's contents, and R the result of one entry of its journal.
type State[R any] interface {
	standby.State[R]
	// Own says that the region is served here. From then on the state tells use how many bytes of
	// memory a checkpoint would free.
	Own(use func(bytes int64))
	// Measure returns the region's size, and the key that halves it.
	Measure() (regionserver.Size, error)
	// Untidy reports whether an image would be worth writing though nothing is new.
	Untidy() bool
	// Waste returns the bytes of what shows, and of what has been overwritten or deleted but is still kept.
	Waste() (live, dead int64)
	// Compact has the next checkpoint keep nothing dead; or with afresh, no chunk that is in the store.
	Compact(afresh bool)
	// Close ends the state. What it has cached stays until release is called, if that is not nil.
	Close() (release func())
}

// An Engine makes states of one kind.
type Engine[S any] interface {
	NewState(region.Region) S
	// Inherit returns the first image of a successor, given its predecessors' last.
	Inherit(successor region.Range, predecessors []shard.Image) (shard.Contents, error)
}

// Config says how a server's shards are kept.
type Config struct {
	// Shard is for every region. Its Region and Claimant are the host's to fill in.
	Shard shard.Config
	// MemoryBytes is the budget for writes that await a checkpoint, in all regions together.
	MemoryBytes int64
}

// A Host holds the regions of one server.
type Host[R any, S State[R]] struct {
	engine  Engine[S]
	shard   shard.Config
	log     *slog.Logger
	owner   atomic.Pointer[Owner]
	resting *lru.Cache[assignment, rest]
	orphans *orphans
	memory  budget
	vitals  *vitals.Vitals
	copies  *standby.Set[R, S]
	parking parking

	ctx        context.Context // ends at Stop
	cancel     context.CancelFunc
	tasks      sync.WaitGroup
	recoveries *semaphore.Weighted

	mu       sync.RWMutex
	regions  map[region.Region]*Region[R, S]
	released map[string]bool
}

// An assignment is one spell of a region on this server.
type assignment struct {
	region region.Region
	epoch  uint64
}

// A rest is what is known of a region that is served here, but not hosted.
type rest struct {
	blank bool
	size  regionserver.Size
}

// New returns a host with no regions. It serves nothing until [Host.Attach].
func New[R any, S State[R]](config Config, engine Engine[S]) *Host[R, S] {
	h := &Host[R, S]{
		engine: engine, shard: config.Shard, log: cmp.Or(config.Shard.Log, slog.New(slog.DiscardHandler)),
		memory: budget{limit: config.MemoryBytes, pressure: make(chan struct{}, 1)}, recoveries: semaphore.NewWeighted(maxRecoveries),
		regions: map[region.Region]*Region[R, S]{},
	}
	h.shard.Claimant = rand.Uint64() | 1                 // So a claim that failed part-way can be made again at the same epoch.
	h.resting, _ = lru.New[assignment, rest](maxResting) // It refuses only a size below 1.
	h.orphans = newOrphans(h.shard.Store, h.retireOrphan)
	h.shard.Released = h.noteReleased
	h.ctx, h.cancel = context.WithCancel(context.Background()) //nolint:gosec // It is kept, and called at the close.
	h.shard.Log = h.log
	h.copies = standby.NewSet(h.ctx, h.shard, engine.NewState, func(state S) { h.parking.add(state.Close()) })
	h.vitals = vitals.New(h.shard.Store, h.log)
	h.tasks.Go(func() { h.vitals.Run(h.ctx) })
	h.tasks.Go(h.relieve)
	h.tasks.Go(func() { h.parking.run(h.ctx) })
	h.tasks.Go(h.keepTidy)
	return h
}

// Vitals returns the server's standing with the store.
func (h *Host[R, S]) Vitals() *vitals.Vitals { return h.vitals }

// Stop closes every region that is left. The server must have stopped serving.
func (h *Host[R, S]) Stop() {
	h.mu.Lock()
	h.cancel() // Under the lock, so that no region or follower is added after it.
	regions := h.regions
	h.regions = nil
	h.mu.Unlock()
	each(slices.Collect(maps.Values(regions)), func(r *Region[R, S]) { r.close(false) })
	h.copies.Wait()
	h.tasks.Wait()
}

// Usage is what a host holds.
type Usage struct {
	Regions, Followers int
	MemoryBytes        int64
}

// Usage returns what the host holds now. Regions that nobody has asked for do not count.
func (h *Host[R, S]) Usage() Usage {
	h.mu.RLock()
	defer h.mu.RUnlock()
	return Usage{len(h.regions), h.copies.Len(), h.memory.used.Load()}
}

func (h *Host[R, S]) shardConfig(r region.Region) shard.Config {
	config := h.shard
	config.Region = r
	return config
}

// each works on some regions side by side, since the work is mostly a wait for the store.
func each[R any, S State[R]](regions []*Region[R, S], work func(*Region[R, S])) {
	const atOnce = 16
	var group errgroup.Group
	group.SetLimit(atOnce)
	for _, r := range regions {
		group.Go(func() error {
			work(r)
			return nil
		})
	}
	_ = group.Wait() // No work fails.
}

// all returns the regions that are recovered.
func (h *Host[R, S]) all() (regions []*Region[R, S]) {
	h.mu.RLock()
	defer h.mu.RUnlock()
	for _, r := range h.regions {
		if r.ready() != nil {
			regions = append(regions, r)
		}
	}
	return regions
}
