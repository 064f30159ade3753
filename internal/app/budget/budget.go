// Package budget bounds the bytes of the requests, or of the replies, that a server has in memory.
//
// A message's size is known only once it is there. So a call waits for room for a guess, which it then
// corrects, and the last that was let in may overdraw the budget. What waits on a slow peer or a slow region soon stops
// counting, or that would keep everybody else out. Memory then grows slowly enough for a [memlimit.Gauge] to see it.
package budget

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rootmeta/rootmeta/internal/app/memlimit"
	"github.com/rootmeta/rootmeta/region"
)

const (
	maxWaiting = 1024
	// A call waits this long for room, or half the time that it has left.
	patience = time.Second
	// A guess counts for this long.
	guessFor = 250 * time.Millisecond
)

// A Budget is shared by the claims of many calls.
type Budget struct {
	limit  int64
	what   string
	memory *memlimit.Gauge

	// queued is len(waiting), for those who have no other need of mu.
	queued atomic.Int64

	mu      sync.Mutex
	used    int64
	guessed int64    // the part of used that stands for no message yet
	recent  int64    // the largest message of late
	waiting []waiter // oldest first
}

type waiter struct {
	claim   *Claim
	least   int64
	granted chan struct{}
}

// New returns a budget, whose refusals say what it is for.
func New(limitBytes int64, what string, memory *memlimit.Gauge) *Budget {
	return &Budget{limit: limitBytes, what: what, memory: memory}
}

// hasRoom needs mu.
func (b *Budget) hasRoom() bool { return b.used < b.limit && len(b.waiting) == 0 }

// setWaiting needs mu.
func (b *Budget) setWaiting(waiting []waiter) {
	b.waiting = waiting
	b.queued.Store(int64(len(waiting)))
}

// admit needs mu.
func (b *Budget) admit() {
	for len(b.waiting) > 0 && b.used < b.limit {
		first := b.waiting[0]
		b.setWaiting(b.waiting[1:])
		first.claim.guess(first.least)
		close(first.granted)
	}
}

func (b *Budget) refusal() error {
	return region.Errorf(region.ErrUnavailable, "the server is overloaded: it has its limit of %d MiB of %s in flight", b.limit>>20, b.what)
}

// A Claim is one call's part of a budget.
type Claim struct {
	budget *Budget
	// These say that it has asked for room, and that it has been for a large reply. Only the call's own goroutine uses them.
	asked, kept bool

	// These are under the budget's mu.
	bytes, guessed int64
	lapse          *time.Timer
}

// Claim returns a claim to nothing yet.
func (b *Budget) Claim() *Claim { return &Claim{budget: b} }

// set needs mu. If life is 0, the bytes count until they are released.
func (c *Claim) set(bytes int64, life time.Duration) {
	b := c.budget
	b.used, c.bytes = b.used+bytes-c.bytes, bytes
	b.guessed, c.guessed = b.guessed-c.guessed, 0
	if c.lapse != nil {
		c.lapse.Stop()
		c.lapse = nil
	}
	if life == 0 {
		return
	}
	var lapse *time.Timer
	lapse = time.AfterFunc(life, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		if c.lapse == lapse {
			c.set(0, 0)
			b.admit()
		}
	})
	c.lapse = lapse
}

// guess needs mu.
func (c *Claim) guess(least int64) {
	b := c.budget
	c.set(max(least, b.recent), guessFor)
	b.guessed, c.guessed = b.guessed+c.bytes, c.bytes
}

// measure needs mu. It puts a message's size in place of the guess.
func (c *Claim) measure(bytes int64, life time.Duration) {
	b := c.budget
	b.recent = max(bytes, b.recent-b.recent/8)
	c.set(bytes, life)
	b.admit()
}

// reserve waits for room for a message of at least so many bytes.
func (c *Claim) reserve(ctx context.Context, least int64) error {
	b := c.budget
	c.asked = true
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.hasRoom() {
		c.guess(least)
		return nil
	} else if len(b.waiting) == maxWaiting {
		return b.refusal()
	}
	turn := waiter{c, least, make(chan struct{})}
	b.setWaiting(append(b.waiting, turn))
	b.mu.Unlock()
	turn.wait(ctx)
	b.mu.Lock()
	if i := slices.Index(b.waiting, turn); i >= 0 {
		b.setWaiting(slices.Delete(b.waiting, i, i+1))
		return b.refusal()
	}
	return nil
}

func (w waiter) wait(ctx context.Context) {
	most := patience
	if deadline, ok := ctx.Deadline(); ok {
		most = min(most, time.Until(deadline)/2)
	}
	timer := time.NewTimer(most)
	defer timer.Stop()
	select {
	case <-w.granted:
	case <-timer.C:
	case <-ctx.Done():
	}
}

// Release gives back what the claim has, if anything.
func (c *Claim) Release() {
	c.budget.mu.Lock()
	defer c.budget.mu.Unlock()
	c.set(0, 0)
	c.budget.admit()
}
