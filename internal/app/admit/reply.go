package admit

import (
	"context"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/internal/rpc"
)

const (
	// smallBytes is about what any call in flight takes. A reply of no more is neither counted nor dropped.
	smallBytes = 16 << 10
	// A reply counts until it is released, or for this long.
	sendFor = time.Second
	// So many waiting calls make a budget crowded.
	crowd = 64
)

// crowded reports whether so many wait that reads made on the chance would mostly be dropped, and would take
// the processors from those that have room.
func (b *budget) crowded() bool { return b.queued.Load() >= crowd }

// awaitReply waits before a read is made. A page is likely to be large, so it always does, and is then seldom dropped.
func (t *ticket) awaitReply(ctx context.Context, s size) error {
	switch {
	case s == largePage:
		return t.reserve(ctx, rpc.PageBytes)
	case s != small && t.budget.crowded():
		return t.reserve(ctx, smallBytes)
	}
	return nil
}

// fit returns the reply of read, which must be safe to repeat. If that is large and there is no room, it is
// dropped, since to wait with it would spare no memory, and is read once more when there is.
func (t *ticket) fit(ctx context.Context, of cost, read func() (proto.Message, error)) (proto.Message, error) {
	if err := t.awaitReply(ctx, of.size); err != nil {
		return nil, err
	}
	for again := false; ; again = true {
		reply, err := read()
		if err != nil {
			return nil, err
		}
		bytes := int64(proto.Size(reply))
		if bytes <= smallBytes || of.mayHaveWritten != nil && of.mayHaveWritten(reply) {
			return reply, nil
		}
		if err := t.budget.memory.Check(); err != nil {
			return nil, err
		}
		if t.tryKeep(bytes) {
			return reply, nil
		} else if again {
			return nil, t.budget.refusal()
		}
		if of.drop != nil {
			of.drop(reply)
		}
		if err := t.reserve(ctx, bytes); err != nil {
			return nil, err
		}
	}
}

func (t *ticket) tryKeep(bytes int64) bool {
	b := t.budget
	if t.asked {
		b.mu.Lock()
	} else if !b.mu.TryLock() { // A queue for the lock would be one of replies that nothing counts.
		return false
	}
	defer b.mu.Unlock()
	// A read that has outlasted its guess goes before the guesses of others. Otherwise, when every read is slow,
	// each would find its room taken by the next, and none would be answered.
	t.kept = t.bytes > 0 || b.hasRoom() || t.asked && b.used-b.guessed < b.limit
	if t.kept {
		t.measure(bytes, sendFor)
	}
	return t.kept
}

// holdReply counts a reply that is to be sent, room or no room. It reports whether that is large, and so
// needs a release once it has gone.
func (t *ticket) holdReply(reply proto.Message) (large bool) {
	if t.kept {
		return true
	}
	bytes := int64(proto.Size(reply))
	if large = bytes > smallBytes; !large && !t.asked {
		return false
	}
	t.budget.mu.Lock()
	defer t.budget.mu.Unlock()
	if large {
		t.measure(bytes, sendFor)
	} else {
		t.measure(0, 0)
	}
	return large
}
