package host

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/region"
)

// A server scrubs one region at a time, so its calls to the store do not grow with its regions.
const (
	scrubPause          = 10 * time.Second // between two regions
	scrubBytesPerSecond = 1 << 20
	scrubAgainAfter     = time.Minute
	// The regions of system tables never rest. Unless they change they wait longer, so an idle cluster stays cheap.
	scrubUnchangedAfter = time.Hour
)

// A scrubbed is when a region's last scrub ended, and how far its journal had come when that began.
type scrubbed struct {
	when      time.Time
	journalID uint64
}

// keepScrubbing goes round the regions that are in the cache, and takes first the one that has waited longest.
func (h *Host) keepScrubbing() {
	for wait.Sleep(h.ctx, scrubPause) == nil {
		due := slices.DeleteFunc(h.all(), func(r *Region) bool { return !r.dueForScrub() })
		if len(due) == 0 {
			continue
		}
		r := slices.MinFunc(due, func(a, b *Region) int {
			return cmp.Or(a.scrubbed.when.Compare(b.scrubbed.when), cmp.Compare(a.route.Epoch, b.route.Epoch))
		})
		if a := r.ready(); a != nil {
			id := a.Shard.Status().JournalID
			if r.scrub(a, slowly) != nil {
				id = math.MaxUint64 // It counts as changed, and so is soon tried again.
			}
			r.scrubbed = scrubbed{time.Now(), id}
		}
	}
}

func (r *Region) dueForScrub() bool {
	a, after := r.ready(), scrubAgainAfter
	if a == nil {
		return false
	}
	if region.IsSystem(r.route.Table) && a.Shard.Status().JournalID == r.scrubbed.journalID {
		after = scrubUnchangedAfter
	}
	return time.Since(r.scrubbed.when) >= after
}

func slowly(ctx context.Context, bytes int64) error {
	return wait.Sleep(ctx, time.Duration(bytes)*time.Second/scrubBytesPerSecond)
}

func atOnce(context.Context, int64) error { return nil }

// scrub returns nil once the store has a sound copy of the region.
func (r *Region) scrub(a *Active, pace func(context.Context, int64) error) error {
	if err := r.host.owner.Emptied(); err != nil {
		return err
	}
	return r.mendIfDamaged(r.background, a.Shard.Scrub(r.background, pace))
}

// mendIfDamaged takes what has come of reading the region's files.
func (r *Region) mendIfDamaged(ctx context.Context, found error) error {
	if !errors.Is(found, region.ErrDamaged) {
		return found
	}
	if err := r.host.owner.CheckStore(ctx); err != nil {
		return err
	}
	r.warn("a region is damaged in the store; writing it again from this server's copy", found)
	err := r.mend(ctx)
	if err == nil {
		r.noteDamage(nil)
	} else if r.background.Err() == nil {
		r.noteDamage(found)
		r.warn("cannot mend a region", err)
	}
	return err
}

// mend writes all of the region to the store again. It takes two images to be rid of the damaged one.
func (r *Region) mend(ctx context.Context) error {
	r.state.WriteAfresh()
	err := r.rewriteTimes(ctx, 2)
	switch a := r.ready(); {
	case err == nil || a == nil:
	case a.Shard.Stranded():
		return r.reinstate(ctx, a)
	case errors.Is(err, region.ErrDamaged): // Its own copy is not whole either.
		a.Shard.Fail(err)
	}
	return err
}

// reinstate puts back a region whose files have gone, unless the whole store has.
func (r *Region) reinstate(ctx context.Context, a *Active) error {
	if err := r.host.owner.CheckStore(ctx); err != nil {
		return err
	}
	err := a.Shard.Reinstate(ctx, r.alive)
	if errors.Is(err, region.ErrDamaged) || errors.Is(err, region.ErrStaleRoute) { // No later try could succeed.
		a.Shard.Fail(err)
	}
	if err == nil {
		_, err = r.Activate(ctx)
	}
	return err
}
