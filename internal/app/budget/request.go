package budget

import (
	"context"

	"google.golang.org/protobuf/proto"
)

// No more requests than this are read at once, since any of them may be the whole budget.
const maxUnread = 8

// AwaitRequest waits for room for a request that has not been read.
func (c *Claim) AwaitRequest(ctx context.Context) error {
	return c.reserve(ctx, c.budget.limit/maxUnread)
}

// HoldRequest counts a request that has been read, until [Claim.Release].
func (c *Claim) HoldRequest(request proto.Message) {
	bytes := int64(proto.Size(request))
	c.budget.mu.Lock()
	defer c.budget.mu.Unlock()
	c.measure(bytes, 0)
}
