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
	// A region of a user's table that has had no request for so long is checkpointed, and let go.
	restAfter = 5 * time.Minute
	// Fewer bytes than this are not worth a checkpoint.
	minWasteBytes = 256 << 10
	// A region that nobody writes is checkpointed if a successor would have more than this to replay.
	maxIdleBatches, maxIdleBytes = 64, 1 << 20
	maxReleased                  = 1024
)

// upkeep is what the rounds of tidying remember of a region.
type upkeep struct {
	journalID uint64
	unused    time.Duration
}

// keepTidy gives back the store's room and the server's memory that regions no longer need.
func (h *Host) keepTidy() {
	for wait.Sleep(h.ctx, tidyEvery) == nil {
		each(h.all(), func(r *Region) {
			switch a := r.ready(); {
			case a == nil || h.owner.Emptied() != nil: // The cache then has the only copy of each region.
			case a.Shard.Stranded():
				if err := r.reinstate(r.background, a); err != nil && r.background.Err() == nil {
					r.warn("cannot write a region to the store again", err)
				}
			default:
				r.reclaim(a)
				r.restIfUnused(a)
			}
		})
	}
}

// reclaim rewrites a region that is largely dead rows, or has far more in the store than it holds.
// While it is being written that waits until it frees as much as it writes.
func (r *Region) reclaim(a *Active) {
	id := a.Shard.Status().JournalID
	quiet := id == r.upkeep.journalID
	r.upkeep.journalID = id
	live, dead := a.State.Waste()
	if before, stale := a.State.Overfull(time.Now()); quiet && stale > minWasteBytes {
		_ = r.forget(r.ctx, before) // The next round tries again.
	} else if dead > minWasteBytes+live || quiet && dead > minWasteBytes+live/4 {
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
