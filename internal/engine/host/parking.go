package host

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/wait"
)

// The chunks of a retired region stay in the cache for a while, for its successors. So do those of
// one that moves, as deleting them takes work, in proportion to the region, just when writers wait.
const (
	parkedFor = 30 * time.Second
	maxParked = 256
)

// parking puts off the release of what closed states have cached.
type parking struct {
	mu     sync.Mutex
	parked []parked // oldest first
}

type parked struct {
	release func()
	until   time.Time
}

// add takes what [State.Close] has returned.
func (p *parking) add(release func()) {
	if release != nil {
		p.mu.Lock()
		p.parked = append(p.parked, parked{release, time.Now().Add(parkedFor)})
		p.mu.Unlock()
		p.expire()
	}
}

func (p *parking) run(ctx context.Context) {
	for wait.Sleep(ctx, time.Second) == nil {
		p.expire()
	}
}

func (p *parking) expire() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.parked) > maxParked || len(p.parked) > 0 && time.Now().After(p.parked[0].until) {
		p.parked[0].release()
		p.parked = slices.Delete(p.parked, 0, 1)
	}
}
