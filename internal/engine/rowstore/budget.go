package rowstore

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/region"
)

const (
	// Past memoryBudgetBytes in a server's memtables, the largest are checkpointed. Past
	// overloadFactor times that, users' writes are refused until the checkpoints have caught up.
	memoryBudgetBytes = 64 << 20
	overloadFactor    = 4
	reliefPause       = 50 * time.Millisecond
)

// charge adds to the memory in use.
func (s *Store) charge(bytes int64) {
	if s.memory.Add(bytes) > s.bounds.memoryBytes {
		select {
		case s.pressure <- struct{}{}:
		default:
		}
	}
}

func (s *Store) checkMemory(table string) error {
	if used, limit := s.memory.Load(), overloadFactor*s.bounds.memoryBytes; used > limit && !region.IsSystem(table) {
		s.charge(0)
		return region.Errorf(region.ErrUnavailable, "the server is overloaded: %d MiB of writes await a checkpoint; the limit is %d MiB", used>>20, limit>>20)
	}
	return nil
}

// relieve checkpoints the regions that hold the most memory, whenever the budget is exceeded.
func (s *Store) relieve() {
	for {
		select {
		case <-s.pressure:
		case <-s.ctx.Done():
			return
		}
		if s.memory.Load() <= s.bounds.memoryBytes {
			continue
		}
		for _, sl := range s.largestFirst() {
			if s.memory.Load() <= s.bounds.memoryBytes*3/4 {
				break
			}
			err := sl.chore(s.ctx, func(ctx context.Context, a *active) error { return a.flush(ctx) })
			if err != nil && sl.chores.Err() == nil {
				s.log.Warn("cannot checkpoint a region to free memory", "table", sl.route.Table, "region", sl.route.Name(), "error", err)
			}
		}
		_ = wait.Sleep(s.ctx, reliefPause) // The select sees the end.
	}
}

func (s *Store) largestFirst() []*slot {
	var slots []*slot
	bytes := map[*slot]int64{}
	s.mu.RLock()
	for _, sl := range s.slots {
		if a := sl.active.Load(); a != nil && a.state.charged.Load() > 0 {
			slots, bytes[sl] = append(slots, sl), a.state.charged.Load()
		}
	}
	s.mu.RUnlock()
	slices.SortFunc(slots, func(a, b *slot) int { return cmp.Compare(bytes[b], bytes[a]) })
	return slots
}

// flush moves the memtable into chunks.
func (a *active) flush(ctx context.Context) error {
	_, _, err := a.shard.Checkpoint(ctx)
	return err
}
