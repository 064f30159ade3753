package admit

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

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

// A budget bounds the bytes of the requests, or of the replies, that a server has in memory.
//
// A message's size is known only once it is there. If calls were let in until the known sizes filled the budget, a
// thousand that came together would all find it empty. So each call reserves a guess, the largest size seen of late,
// and corrects that when it has its message. Only the last call to be let in can overdraw the budget.
//
// A guess or a reply counts only for a while. Otherwise a few calls that wait for a frozen region, or whose callers
// take no replies, would keep everybody else out. What has stopped counting grows slowly enough for the gauge of
// memory to see it.
type budget struct {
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
	ticket  *ticket
	least   int64
	granted chan struct{}
}

// newBudget returns a budget, whose refusals say what it is for.
func newBudget(limitBytes int64, what string, memory *memlimit.Gauge) *budget {
	return &budget{limit: limitBytes, what: what, memory: memory}
}

// hasRoom needs mu.
func (b *budget) hasRoom() bool { return b.used < b.limit && len(b.waiting) == 0 }

// setWaiting needs mu.
func (b *budget) setWaiting(waiting []waiter) {
	b.waiting = waiting
	b.queued.Store(int64(len(waiting)))
}

// admit needs mu.
func (b *budget) admit() {
	for len(b.waiting) > 0 && b.used < b.limit {
		first := b.waiting[0]
		b.setWaiting(b.waiting[1:])
		first.ticket.guess(first.least)
		close(first.granted)
	}
}

func (b *budget) refusal() error {
	return region.Errorf(region.ErrUnavailable, "the server is overloaded: it has its limit of %d MiB of %s in flight", b.limit>>20, b.what)
}

// A ticket is one call's part of a budget.
type ticket struct {
	budget *budget
	// These say that it has asked for room, and that it has been for a large reply. Only the call's own goroutine uses them.
	asked, kept bool

	// These are under the budget's mu.
	bytes, guessed int64
	lapse          *time.Timer
}

// newTicket returns a ticket for nothing yet.
func (b *budget) newTicket() *ticket { return &ticket{budget: b} }

// set needs mu. If life is 0, the bytes count until they are released.
func (t *ticket) set(bytes int64, life time.Duration) {
	b := t.budget
	b.used, t.bytes = b.used+bytes-t.bytes, bytes
	b.guessed, t.guessed = b.guessed-t.guessed, 0
	if t.lapse != nil {
		t.lapse.Stop()
		t.lapse = nil
	}
	if life == 0 {
		return
	}
	var lapse *time.Timer
	lapse = time.AfterFunc(life, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		if t.lapse == lapse {
			t.set(0, 0)
			b.admit()
		}
	})
	t.lapse = lapse
}

// guess needs mu.
func (t *ticket) guess(least int64) {
	b := t.budget
	t.set(max(least, b.recent), guessFor)
	b.guessed, t.guessed = b.guessed+t.bytes, t.bytes
}

// measure needs mu. It puts a message's size in place of the guess.
func (t *ticket) measure(bytes int64, life time.Duration) {
	b := t.budget
	b.recent = max(bytes, b.recent-b.recent/8)
	t.set(bytes, life)
	b.admit()
}

// reserve waits for room for a message of at least so many bytes.
func (t *ticket) reserve(ctx context.Context, least int64) error {
	b := t.budget
	t.asked = true
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.hasRoom() {
		t.guess(least)
		return nil
	} else if len(b.waiting) == maxWaiting {
		return b.refusal()
	}
	turn := waiter{t, least, make(chan struct{})}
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

// release gives back what the ticket has, if anything.
func (t *ticket) release() {
	t.budget.mu.Lock()
	defer t.budget.mu.Unlock()
	t.set(0, 0)
	t.budget.admit()
}

// No more requests than this are read at once, since any of them may be the whole budget.
const maxUnread = 8

// awaitRequest waits for room for a request that has not been read.
func (t *ticket) awaitRequest(ctx context.Context) error {
	return t.reserve(ctx, t.budget.limit/maxUnread)
}

// holdRequest counts a request that has been read, until its release.
func (t *ticket) holdRequest(request proto.Message) {
	t.hold(int64(proto.Size(request)), 0)
}

func (t *ticket) hold(bytes int64, life time.Duration) {
	t.budget.mu.Lock()
	defer t.budget.mu.Unlock()
	t.measure(bytes, life)
}
