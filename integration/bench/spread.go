package main

import (
	"cmp"
	"context"
	"fmt"
)

// spread shows what many regions cost on a directory.
func spread(ctx context.Context, t *trial) error {
	if err := spreadCalls(ctx, t); err != nil {
		return err
	}
	return spreadPuts(ctx, t)
}

func spreadCalls(ctx context.Context, t *trial) error {
	defer t.scope()()
	s, err := t.steadyStandalone(ctx, withObjects)
	if err != nil {
		return err
	}
	one, many, err := s.herds(ctx, t)
	if err != nil {
		return err
	}
	crowd, calls := callers(manyCallers), sized(t, 25_000, 256)
	rates, err := interleave(sized(t, 5, 1), t.profiled("calls", many.turn(crowd, calls)), t.profiled("calls on one", one.turn(crowd, calls)))
	if err := cmp.Or(err, prove(one, many)); err != nil {
		return err
	}
	t.report(row{"calls on a directory: " + t.spreadWork(), perSecond, rates[0], rates[1], "1 region", atLeast(0.7)})
	return nil
}

// herds returns the same objects in one region, and in many.
func (c *cluster) herds(ctx context.Context, t *trial) (one, many *herd, err error) {
	if one, err = c.fullHerd(ctx, t.herdSize(), 1); err == nil {
		many, err = c.fullHerd(ctx, t.herdSize(), t.manyRegions())
	}
	return one, many, err
}

func spreadPuts(ctx context.Context, t *trial) error {
	ours, err := t.ourRows(ctx, t.manyRegions())
	if err != nil {
		return err
	}
	theirs, err := t.etcdRows(ctx)
	if err != nil {
		return err
	}
	crowd, calls := callers(manyCallers), sized(t, 20_000, 256)
	rates, err := interleave(sized(t, 5, 1), t.profiled("puts", ours.puts(crowd, calls, 1)), theirs.puts(crowd, calls, 1))
	if err := cmp.Or(err, ours.intact()); err != nil {
		return err
	}
	work := fmt.Sprintf("puts on a directory: %d callers on %s", manyCallers, counted(t.manyRegions(), "region"))
	t.report(row{work, perSecond, rates[0], rates[1], "etcd", atLeast(1.5)})
	return nil
}
