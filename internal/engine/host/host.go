// Package host keeps the shard and the rows of each region that a server of the row store is given. It is
// that server's [member.Handler].
//
// A region that was never written has no file, and costs nothing here. One that has files is
// recovered by its first request, or ahead of a move or a failover by following its owner. A
// successor's first image is derived from its predecessors' last. A damaged region stops alone.
//
// Three rules keep two servers from both answering for a key.
//
// A request runs between [Host.Enter] and [Call.Leave], and its result counts only if both succeed. Suppose that
// a read is frozen in between, the master gives the region away, and the new owner takes a write. The read then
// wakes with the old row, but Leave finds that the lease has gone, and the row is dropped.
//
// A region is claimed only when it is first used, so a claim may come long after the route was given. Suppose that
// this server is cut off and declared dead. The next owner finds no files, and so claims nothing, and serves the
// region as empty. If this server now claimed the shard and acknowledged a write, the next owner would never see it.
// So after each claim the server checks that it has not been declared dead.
//
// A failed write or sync leaves the state in memory in doubt. The region then answers nothing until it has been
// recovered from the store, and a read that overlapped that recovery is dropped by [Region.Confirm].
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
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/rootmeta/rootmeta/internal/base/workers"
	"github.com/rootmeta/rootmeta/internal/engine/follower"
	"github.com/rootmeta/rootmeta/internal/engine/rows"
	"github.com/rootmeta/rootmeta/internal/engine/rows/chunk"
	"github.com/rootmeta/rootmeta/internal/engine/rows/chunk/disk"
	"github.com/rootmeta/rootmeta/internal/engine/shard"
	"github.com/rootmeta/rootmeta/internal/member"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/region"
)

const (
	// maxResting regions that are not hosted have their size remembered, or that they have no files.
	maxResting = 16_384
	// maxRecoveries regions are recovered at once, besides those of the system tables.
	maxRecoveries  = 32
	maxMemoryBytes = 64 << 20
)

// Config says where a server's regions are kept.
type Config struct {
	Store store.Store
	Owner Owner
	// Cache says where chunks are cached. What an earlier run left there is wiped.
	// With no directory they are cached in memory, without Badger, which suits a simulation.
	Cache disk.Config
	// MemoryBytes is the budget for writes that await a checkpoint; 0 is the default, which is also the most.
	MemoryBytes int64
	// CheckpointEntries is how many entries start a checkpoint; 0 is the shard's default.
	CheckpointEntries int
	Bounds            rows.Bounds
	Log               *slog.Logger
	// Observe, if set, is told how long each "journal" write and each "checkpoint" took.
	Observe func(what string, took time.Duration)
}

// A Host holds the regions of one server.
type Host struct {
	// Workers are for what a request sets going. They close with the host.
	Workers workers.Set

	engine  *rows.Engine
	cache   *chunk.Cache
	shard   shard.Config
	log     *slog.Logger
	owner   Owner
	resting *lru.Cache[assignment, rest]
	orphans *orphans
	memory  budget
	copies  *follower.Set
	parking parking

	rechecks  rechecks
	anyOpened chan struct{}
	opens     atomic.Int64 // since the last round of tidying

	commitMillis atomic.Pointer[map[string]uint32]

	ctx        context.Context // ends at Stop
	cancel     context.CancelFunc
	tasks      sync.WaitGroup
	recoveries *semaphore.Weighted

	mu       sync.RWMutex
	regions  map[region.Region]*Region
	released map[string]bool
	opened   []region.Route // lately, and not yet known to have files or none
}

// An assignment is one spell of a region on this server.
type assignment struct {
	region region.Region
	epoch  uint64
}

// A rest is what is known of a region that is served here, but not hosted.
type rest struct {
	blank bool
	size  member.Size
}

// New returns a host with no regions.
func New(config Config) (_ *Host, err error) {
	log, pages := cmp.Or(config.Log, slog.New(slog.DiscardHandler)), chunk.InMemory()
	if config.Cache.Dir != "" {
		if pages, err = disk.Open(config.Cache); err != nil {
			return nil, err
		}
	}
	h := &Host{
		owner: config.Owner, log: log, anyOpened: make(chan struct{}, 1), cache: chunk.NewCache(pages, log),
		memory:     budget{limit: min(maxMemoryBytes, cmp.Or(config.MemoryBytes, maxMemoryBytes)), pressure: make(chan struct{}, 1)},
		recoveries: semaphore.NewWeighted(maxRecoveries), regions: map[region.Region]*Region{}, released: map[string]bool{},
	}
	h.cache.Defer(2 * h.memory.limit)
	h.engine = rows.NewEngine(config.Store, h.cache, config.Bounds)
	h.shard = shard.Config{
		Store: config.Store, Workers: &h.Workers, CheckpointEntries: config.CheckpointEntries, Log: log, Observe: config.Observe,
		CommitInterval: h.commitInterval, Released: h.noteReleased, Writable: func() error { return h.owner.Emptied() },
		Claimant: rand.Uint64() | 1, // So a claim that failed part-way can be made again at the same epoch.
	}
	h.resting, _ = lru.New[assignment, rest](maxResting) // It refuses only a size below 1.
	h.orphans = newOrphans(config.Store, h.retireOrphan)
	h.ctx, h.cancel = context.WithCancel(context.Background())
	h.copies = follower.NewSet(h.ctx, h.shard, h.engine.NewState, func(state *rows.State) { h.parking.add(state.Close()) })
	h.tasks.Go(h.relieve)
	h.tasks.Go(func() { h.parking.run(h.ctx) })
	h.tasks.Go(h.keepTidy)
	h.tasks.Go(h.keepScrubbing)
	h.tasks.Go(h.keepFindingBlanks)
	return h, nil
}

// Stop closes every region that is left, and discards the cache. The server must have stopped serving.
func (h *Host) Stop() error {
	h.mu.Lock()
	h.cancel() // Under the lock, so that no region or follower is added after it.
	regions := h.regions
	h.regions = nil
	h.mu.Unlock()
	if regions == nil {
		return nil // It has been stopped already.
	}
	each(slices.Collect(maps.Values(regions)), func(r *Region) { r.close(false) })
	h.copies.Wait()
	h.tasks.Wait()
	h.Workers.Close()
	h.engine.Announce(region.MetaTable)
	return h.cache.Close()
}

// Changed is [rows.Engine.Changed].
func (h *Host) Changed() <-chan struct{} { return h.engine.Changed() }

// UseCommitIntervals takes milliseconds by table. The empty name stands for the other tables of users.
func (h *Host) UseCommitIntervals(millis map[string]uint32) { h.commitMillis.Store(&millis) }

func (h *Host) commitInterval(table string) time.Duration {
	millis := h.commitMillis.Load()
	if millis == nil || region.IsSystem(table) {
		return 0
	}
	return time.Duration(cmp.Or((*millis)[table], (*millis)[""])) * time.Millisecond
}

// Usage is what a host holds.
type Usage struct {
	Regions, Followers, Chunks int
	MemoryBytes                int64
}

// Usage returns what the host holds now. Regions that nobody has asked for do not count.
func (h *Host) Usage() Usage {
	h.mu.RLock()
	defer h.mu.RUnlock()
	return Usage{len(h.regions), h.copies.Len(), h.cache.Len(), h.memory.used.Load()}
}

func (h *Host) shardConfig(r region.Region) shard.Config {
	config := h.shard
	config.Region = r
	return config
}

// each works on some regions side by side, since the work is mostly a wait for the store.
func each(regions []*Region, work func(*Region)) {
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
func (h *Host) all() (regions []*Region) {
	h.mu.RLock()
	defer h.mu.RUnlock()
	for _, r := range h.regions {
		if r.ready() != nil {
			regions = append(regions, r)
		}
	}
	return regions
}
