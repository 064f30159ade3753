package host

import (
	"errors"
	"sync"
	"time"

	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// recheckEvery is the rest between two looks at a damaged region, each of which may read all of it.
const recheckEvery = 5 * time.Second

// rechecks takes a host's damaged regions one at a time, so that one whose file is put back stops being
// reported though nobody asks for it.
type rechecks struct {
	mu      sync.Mutex
	running bool
	ended   time.Time
}

// noteDamage takes what came of reading all of the region from the store. Any other failure says nothing about damage.
func (r *Region) noteDamage(outcome error) {
	if outcome == nil {
		r.damagedAt.Store(0)
	} else if errors.Is(outcome, region.ErrDamaged) {
		r.damagedAt.Store(time.Now().UnixNano())
	}
}

// Damaged counts, by table, the regions that are known to be damaged. It does not wait for the store.
func (h *Host) Damaged() map[string]uint32 {
	var counts map[string]uint32
	var oldest *Region
	h.mu.RLock()
	defer h.mu.RUnlock()
	for _, r := range h.regions {
		if a := r.active.Load(); a != nil && errors.Is(a.Shard.Err(), region.ErrDamaged) {
			r.damagedAt.CompareAndSwap(0, time.Now().UnixNano())
		}
		at := r.damagedAt.Load()
		if at == 0 {
			continue
		}
		if counts == nil {
			counts = map[string]uint32{}
		}
		counts[r.route.Table]++
		if oldest == nil || at < oldest.damagedAt.Load() {
			oldest = r
		}
	}
	if oldest != nil && time.Since(time.Unix(0, oldest.damagedAt.Load())) >= recheckEvery {
		h.recheck(oldest)
	}
	return counts
}

// recheck needs the host's lock, so that no task is added once it has stopped.
func (h *Host) recheck(r *Region) {
	c := &h.rechecks
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.running || time.Since(c.ended) < recheckEvery {
		return
	}
	c.running = true
	h.tasks.Go(func() {
		r.noteDamage(r.verify(r.ctx, wire.Verify_MODE_DEEP))
		c.mu.Lock()
		defer c.mu.Unlock()
		c.running, c.ended = false, time.Now()
	})
}
