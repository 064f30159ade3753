package host

import (
	"cmp"
	"slices"
	"sync/atomic"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/region"
)

const (
	// Past its budget, a host checkpoints its largest regions. Past overloadFactor times that, users'
	// writes are refused until the checkpoints have caught up.
	overloadFactor = 4
	reliefPause    = 50 * time.Millisecond
)

// A budget counts the memory of writes that await a checkpoint.
type budget struct {
	limit    int64
	used     atomic.Int64
	pressure chan struct{}
}

func (b *budget) add(bytes int64) {
	if b.used.Add(bytes) > b.limit {
		select {
		case b.pressure <- struct{}{}:
		default:
		}
	}
}

func (r *Region[R, S]) use(bytes int64) { r.host.memory.add(bytes - r.memory.Swap(bytes)) }

// CheckMemory refuses a write to a user's table while checkpoints are far behind.
func (h *Host[R, S]) CheckMemory(table string) error {
	if used, limit := h.memory.used.Load(), overloadFactor*h.memory.limit; used > limit && !region.IsSystem(table) {
		h.memory.add(0)
		return region.Errorf(region.ErrUnavailable, "the server is overloaded: %d MiB of writes await a checkpoint; the limit is %d MiB", used>>20, limit>>20)
	}
	return nil
}

// relieve checkpoints the regions that hold the most memory, whenever the budget is exceeded.
func (h *Host[R, S]) relieve() {
	for {
		select {
		case <-h.memory.pressure:
		case <-h.ctx.Done():
			return
		}
		if h.memory.used.Load() <= h.memory.limit {
			continue
		}
		for _, r := range h.largestFirst() {
			if h.memory.used.Load() <= h.memory.limit*3/4 {
				break
			}
			if _, err := r.Checkpoint(h.ctx); err != nil && r.background.Err() == nil {
				r.warn("cannot checkpoint a region to free memory", err)
			}
		}
		_ = wait.Sleep(h.ctx, reliefPause) // The select sees the end.
	}
}

func (h *Host[R, S]) largestFirst() (regions []*Region[R, S]) {
	bytes := map[*Region[R, S]]int64{}
	h.mu.RLock()
	for _, r := range h.regions {
		if used := r.memory.Load(); used > 0 && r.active.Load() != nil {
			regions, bytes[r] = append(regions, r), used
		}
	}
	h.mu.RUnlock()
	slices.SortFunc(regions, func(a, b *Region[R, S]) int { return cmp.Compare(bytes[b], bytes[a]) })
	return regions
}
