package access

import (
	"sync"
	"time"
)

const readsPerSecond = 200

// A budget allows readsPerSecond reads of the catalog, and a second's worth at once.
type budget struct {
	mu sync.Mutex
	// paidOff is when the reads so far will have been paid for.
	paidOff time.Time
}

func (b *budget) spend() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	debt := max(0, b.paidOff.Sub(now))
	if debt >= time.Second {
		return false
	}
	b.paidOff = now.Add(debt + time.Second/readsPerSecond)
	return true
}
