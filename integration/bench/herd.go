package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
)

// A herd is many counters, ours or a peer's. It keeps what they answer, to prove that each call counted once.
type herd struct {
	add         func(key string) (total int64, err error)
	calls, sums []atomic.Int64 // by counter: how many calls, and the sum of their answers
	intact      func() error   // nil, or whatever else must still hold at the end
}

func (t *trial) herdSize() int { return sized(t, 100_000, 256) }

func newHerd(size int, add func(key string) (int64, error)) *herd {
	return &herd{add: add, calls: make([]atomic.Int64, size), sums: make([]atomic.Int64, size)}
}

// herd returns objects that have not been called yet, in regions that are all open. The cluster must be holding still.
// It has room for one herd on one region, and one on more.
func (c *cluster) herd(ctx context.Context, size, regions int) (*herd, error) {
	method := add
	if regions > 1 {
		method = addSpread
		if err := c.recut(ctx, method.Table, regions); err != nil {
			return nil, err
		}
	}
	h := newHerd(size, func(key string) (int64, error) { return method.Call(ctx, c.Client, key, 0) })
	h.intact = func() error { return second(c.routes(ctx, method.Table, regions)) }
	return h, c.inEachRegion(ctx, method.Table, regions, func(key string) error { return second(h.add(key)) })
}

// fullHerd is herd, with every object called once, so that no turn pays for making them.
func (c *cluster) fullHerd(ctx context.Context, size, regions int) (*herd, error) {
	h, err := c.herd(ctx, size, regions)
	if err != nil {
		return nil, err
	}
	return h, second(callers(manyCallers)(size, h.call))
}

func (h *herd) call(i int) error {
	total, err := h.add(rowKey(i))
	h.calls[i].Add(1)
	h.sums[i].Add(total)
	return err
}

// turn calls counters at random.
func (h *herd) turn(l load, calls int) side {
	return func() (float64, error) {
		return l(calls, func(int) error { return h.call(rand.IntN(len(h.calls))) })
	}
}

// prove fails unless the answers of each counter add up as 1, 2, 3 and so on do.
func prove(herds ...*herd) error {
	for _, h := range herds {
		for i := range h.calls {
			if n, sum := h.calls[i].Load(), h.sums[i].Load(); sum != n*(n+1)/2 {
				return fmt.Errorf("the answers to %d calls of %s add up to %d, not %d", n, rowKey(i), sum, n*(n+1)/2)
			}
		}
		if h.intact != nil {
			if err := h.intact(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (t *trial) spreadWork() string {
	return fmt.Sprintf("%d callers on %s in %s", manyCallers, counted(t.herdSize(), "object"), counted(t.manyRegions(), "region"))
}
