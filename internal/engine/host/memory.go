package host

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/region"
)

const (
	// Past its budget, a host checkpoints its largest regions. Past overloadFactor times that, users'
	// writes wait for the checkpoints to catch up, and after overloadPatience they are refused.
	overloadFactor   = 4
	overloadPatience = 500 * time.Millisecond
	// After a round of checkpoints in which none succeeded, the pause doubles up to maxReliefPause.
	minReliefPause = 5 * time.Millisecond
	maxReliefPause = time.Second
)

// A budget counts the memory of writes that await a checkpoint.
type budget struct {
	limit    int64
	used     atomic.Int64
	pressure chan struct{}
	freed    wait.Signal
	failing  atomic.Bool // The last round of checkpoints freed nothing.
}

func (b *budget) add(bytes int64) {
	if bytes < 0 {
		defer b.freed.Notify()
	}
	if b.used.Add(bytes) > b.limit {
		wait.Wake(b.pressure)
	}
}

func (r *Region) use(bytes int64) { r.host.memory.add(bytes - r.memory.Swap(bytes)) }

func (b *budget) check(table string) error {
	if used, limit := b.used.Load(), overloadFactor*b.limit; used > limit && !region.IsSystem(table) {
		return region.Errorf(region.ErrUnavailable, "the server is overloaded: %d MiB of writes await a checkpoint; the limit is %d MiB", used>>20, limit>>20)
	}
	return nil
}

// stalled is check, if that is not about to pass.
func (b *budget) stalled(table string) error {
	if !b.failing.Load() {
		return nil
	}
	return b.check(table)
}

// AwaitMemory holds up a write to a user's table while checkpoints are far behind, and at last refuses it.
func (h *Host) AwaitMemory(ctx context.Context, table string) error {
	if h.memory.check(table) == nil {
		return nil
	}
	h.memory.add(0)
	for deadline := time.Now().Add(overloadPatience); ; {
		freed := h.memory.freed.Next()
		err := h.memory.check(table)
		if err == nil || time.Until(deadline) <= 0 || wait.For(ctx, freed, time.Until(deadline)) != nil {
			return err
		}
	}
}

// relieve checkpoints the regions that hold the most memory, whenever the budget is exceeded.
func (h *Host) relieve() {
	m := &h.memory
	for pause := (wait.Backoff{First: minReliefPause, Longest: maxReliefPause}); pause.Sleep(h.ctx) == nil; {
		for m.used.Load() <= m.limit {
			select {
			case <-m.pressure:
			case <-h.ctx.Done():
				return
			}
		}
		var relieved atomic.Bool
		each(h.largestFirst(), func(r *Region) {
			if m.used.Load() <= m.limit*3/4 {
				return
			}
			if written, err := r.Checkpoint(h.ctx); written {
				relieved.Store(true)
			} else if err != nil && r.background.Err() == nil {
				r.warn("cannot checkpoint a region to free memory", err)
			}
		})
		if m.failing.Store(!relieved.Load()); relieved.Load() {
			pause.Reset()
		}
	}
}

// largestFirst returns the regions whose checkpoints would free enough, or after a failure all that would free any.
func (h *Host) largestFirst() []*Region {
	regions, bytes := h.all(), map[*Region]int64{}
	for _, r := range regions {
		bytes[r] = r.memory.Load()
	}
	slices.SortFunc(regions, func(a, b *Region) int { return cmp.Compare(bytes[b], bytes[a]) })
	n := 0
	for excess := h.memory.used.Load() - h.memory.limit*3/4; n < len(regions) && bytes[regions[n]] > 0 && (excess > 0 || h.memory.failing.Load()); n++ {
		excess -= bytes[regions[n]]
	}
	return regions[:n]
}
