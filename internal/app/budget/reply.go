package budget

import (
	"context"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/internal/method"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
)

const (
	// smallBytes is about what any call in flight takes. A reply of no more is neither counted nor dropped.
	smallBytes = 16 << 10
	// A reply counts until it is released, or for this long.
	sendFor = time.Second
	// So many waiting calls make a budget crowded.
	crowd = 64
)

// AwaitPage waits for room for a reply that is likely to be large, so that [Fit] seldom has to drop it.
func (c *Claim) AwaitPage(ctx context.Context) error { return c.reserve(ctx, rpc.PageBytes) }

// Crowded reports whether so many wait that reads made on the chance would mostly be dropped, and would take
// the processors from those that have room.
func (b *Budget) Crowded() bool { return b.queued.Load() >= crowd }

// AwaitCrowd waits its turn if the budget is crowded.
func (c *Claim) AwaitCrowd(ctx context.Context) error {
	if !c.budget.Crowded() {
		return nil
	}
	return c.reserve(ctx, smallBytes)
}

// Fit returns the reply of read, which must be safe to repeat. If that is large and there is no room, it is
// dropped, since to wait with it would spare no memory, and is read once more when there is.
func Fit[Reply proto.Message](ctx context.Context, c *Claim, read func() (Reply, error)) (none Reply, _ error) {
	for again := false; ; again = true {
		reply, err := read()
		if err != nil {
			return none, err
		}
		bytes := int64(proto.Size(reply))
		if bytes <= smallBytes || mayHaveWritten(reply) {
			return reply, nil
		}
		if err := c.budget.memory.Check(); err != nil {
			return none, err
		}
		if c.tryKeep(bytes) {
			return reply, nil
		} else if again {
			return none, c.budget.refusal()
		}
		if err := c.reserve(ctx, bytes); err != nil {
			return none, err
		}
	}
}

// mayHaveWritten tells the replies that no refusal may replace, since a refusal says that nothing was done.
func mayHaveWritten(reply proto.Message) bool {
	call, ok := reply.(*wire.CallResponse)
	return ok && len(call.GetReply()) <= method.MaxReplyBytes
}

func (c *Claim) tryKeep(bytes int64) bool {
	b := c.budget
	if c.asked {
		b.mu.Lock()
	} else if !b.mu.TryLock() { // A queue for the lock would be one of replies that nothing counts.
		return false
	}
	defer b.mu.Unlock()
	// One whose guess has lapsed goes before the guesses of others, or none would be answered when all are slow.
	if c.kept = c.bytes > 0 || b.hasRoom() || c.asked && b.used-b.guessed < b.limit; c.kept {
		c.measure(bytes, sendFor)
	}
	return c.kept
}

// HoldReply counts a reply that is to be sent, room or no room. It reports whether that is large, and so
// needs a [Claim.Release] once it has gone.
func (c *Claim) HoldReply(reply proto.Message) (large bool) {
	if c.kept {
		return true
	}
	bytes := int64(proto.Size(reply))
	if large = bytes > smallBytes; !large && !c.asked {
		return false
	}
	c.budget.mu.Lock()
	defer c.budget.mu.Unlock()
	if large {
		c.measure(bytes, sendFor)
	} else {
		c.measure(0, 0)
	}
	return large
}
