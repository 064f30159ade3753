package main

import (
	"context"
	"math/rand/v2"
)

// calls adds to counters. Every side syncs to the same disk before it answers.
func calls(ctx context.Context, t *trial) error {
	const objects = 10_000
	s, err := t.steadyStandalone(ctx, withObjects)
	if err == nil {
		err = s.createPlain(ctx, "t")
	}
	if err != nil {
		return err
	}
	restate, err := t.restate(ctx)
	if err != nil {
		return err
	}
	dragonboat, err := t.dragonboat(ctx)
	if err != nil {
		return err
	}
	table, columns := s.Table("t"), map[string]string{column: "1"}
	for _, c := range []struct {
		name          string
		load          load
		unit          unit
		calls         int
		puts, restate target
	}{
		{"1 caller", oneCaller, seconds, sized(t, 1500, 20), atMost(1.25), atMost(0.2)},
		{"64 callers on 10,000 objects", callers(manyCallers), perSecond, sized(t, 25_000, 256), atLeast(0.7), atLeast(15)},
	} {
		counting := func(calls int, add counter) side {
			return func() (float64, error) {
				return c.load(calls, func(int) error { return add(rowKey(rand.IntN(objects))) })
			}
		}
		f, err := interleave(sized(t, 5, 1),
			t.profiled(c.name, counting(c.calls, func(key string) error { return s.add(ctx, key, 0) })),
			counting(c.calls, func(key string) error {
				_, err := table.Put(ctx, key, columns)
				return err
			}),
			counting(c.calls/8, restate), counting(c.calls, dragonboat))
		if err != nil {
			return err
		}
		work := "a writing call: " + c.name
		t.report(row{work, c.unit, f[0], f[1], "puts", c.puts})
		t.report(row{work, c.unit, f[0], f[2], "Restate", c.restate})
		t.report(row{work, c.unit, f[0], f[3], "Dragonboat", target{}})
	}
	return nil
}
