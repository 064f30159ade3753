package host

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/region"
)

const (
	tidyEvery = 10 * time.Second
	// shortenTimeout is how long a stop may be put off to make the next start quicker.
	shortenTimeout = 3 * time.Second
	// A region of a user's table that has had no request for so long is checkpointed, and let go.
	restAfter = 5 * time.Minute
	// Fewer bytes than this are not worth a checkpoint.
	minWasteBytes = 256 << 10
	// A region that nobody writes is checkpointed if a successor would have more than this to replay.
	maxIdleBatches, maxIdleBytes = 64, 1 << 20
	maxReleased                  = 1024
	// A server that has opened floodRegions since the last round is in the middle of a mass change.
	floodRegions = 1000
)

// upkeep is what the rounds of tidying remember of a region.
type upkeep struct {
	journalID uint64
	unused    time.Duration
}

// keepTidy gives back the store's room and the server's memory that regions no longer need.
func (h *Host) keepTidy() {
	for wait.Sleep(h.ctx, tidyEvery) == nil {
		flooded := h.opens.Swap(0) >= floodRegions
		each(h.all(), func(r *Region) {
			switch a := r.ready(); {
			case a == nil || h.owner.Emptied() != nil: // The cache then has the only copy of each region.
			case a.Shard.Stranded():
				if err := r.reinstate(r.background, a); err != nil && r.background.Err() == nil {
					r.warn("cannot write a region to the store again", err)
				}
			case flooded && region.IsIndex(r.route.Table): // The mass change needs the processors more.
			default:
				r.reclaim(a)
				r.restIfUnused(a)
			}
		})
	}
}

// ShortenJournals checkpoints the regions that would take long to replay. It is for a server that is about to stop
// and has nobody to hand them to.
func (h *Host) ShortenJournals(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, shortenTimeout)
	defer cancel()
	each(h.all(), func(r *Region) {
		if ctx.Err() == nil && r.memory.Load() > maxIdleBytes {
			if region.IsIndex(r.route.Table) {
				r.state.Compact() // Otherwise the next start might have to.
			}
			_, _ = r.Checkpoint(ctx) // The journal has it all.
		}
	})
}

// reclaim rewrites a region that is largely dead rows, or has far more in the store than it holds.
// While it is being written that waits until it frees as much as it writes.
func (r *Region) reclaim(a *Active) {
	id := a.Shard.Status().JournalID
	quiet := id == r.upkeep.journalID
	r.upkeep.journalID = id
	live, dead := a.State.Waste()
	mergeDue := region.IsIndex(r.route.Table) && a.State.Untidy() // A checkpoint in a failover has put it off.
	if before, stale := a.State.Overfull(time.Now()); quiet && stale > minWasteBytes {
		_ = r.forget(r.ctx, before) // The next round tries again.
	} else if dead > minWasteBytes+live || quiet && (dead > minWasteBytes+live/4 || mergeDue) {
		a.State.Compact()
	} else if surplus, err := a.Shard.Surplus(r.background); err != nil || surplus <= minWasteBytes+2*live {
		// A region that has just been filled has as much again in its journal, which stands in for a damaged chunk.
		if batches, bytes := a.Shard.Backlog(r.background); quiet && (batches > maxIdleBatches || bytes > maxIdleBytes) {
			_, _ = r.Checkpoint(r.ctx) // The next round tries again.
		}
		return
	}
	r.rewrite("cannot give back the room of deleted rows", 2) // The first image keeps the one before it.
}

func (r *Region) rewrite(failure string, times int) {
	if err := r.rewriteTimes(r.ctx, times); err != nil && r.background.Err() == nil {
		r.warn(failure, err)
	}
}

func (r *Region) rewriteTimes(ctx context.Context, times int) error {
	return r.inBackground(ctx, func(ctx context.Context, a *Active) (err error) {
		for ; err == nil && times > 0; times-- {
			err = a.Shard.Rewrite(ctx)
		}
		return err
	})
}

// restIfUnused lets go of a region until its next request. One that comes just then is refused, and retried.
func (r *Region) restIfUnused(a *Active) {
	if r.upkeep.unused += tidyEvery; r.touched.Swap(false) {
		r.upkeep.unused = 0
	}
	if r.upkeep.unused < restAfter || region.IsSystem(r.route.Table) {
		return
	}
	if _, err := r.Checkpoint(r.ctx); err != nil {
		return // The next round tries again.
	}
	if r.scrub(a, atOnce) != nil { // After this there is no cache to mend it from.
		return
	}
	id := a.Shard.Status().JournalID
	size, err := a.State.Measure()
	if err != nil || r.touched.Load() {
		return
	}
	r.close(false)
	key := assignment{r.route.Region, r.route.Epoch}
	if r.host.resting.Remove(key); a.Shard.Status().JournalID == id {
		r.host.resting.Add(key, rest{size: size})
	}
	r.host.forget(r)
}

func (h *Host) noteReleased(uid, hash string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.released) < maxReleased { // The sweep finds the others by itself, later.
		h.released[uid+"/"+hash] = true
	}
}

// Released returns, once each, the retired shards of which a region here has ceased to need some chunks.
func (h *Host) Released() []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	defer clear(h.released)
	return slices.Collect(maps.Keys(h.released))
}
