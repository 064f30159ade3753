package main

import (
	"cmp"
	"context"
)

// spread shows what many regions cost on a directory. The suite put does so for rows.
func spread(ctx context.Context, t *trial) error {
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
