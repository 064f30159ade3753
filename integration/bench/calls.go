package main

import (
	"cmp"
	"context"
	"math/rand/v2"
)

// calls adds to counters. Every side syncs to the same disk before it answers.
func calls(ctx context.Context, t *trial) error {
	const objects = 10_000
	s, err := t.steadyStandalone(ctx, withObjects)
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
	regions, columns := t.manyRegions(), map[string]string{column: "1"}
	if err := cmp.Or(s.createOpen(ctx, "one", 1), s.createOpen(ctx, "many", regions)); err != nil {
		return err
	}
	one, oneErr := s.herd(ctx, objects, 1)
	many, manyErr := s.herd(ctx, objects, regions)
	if err := cmp.Or(oneErr, manyErr); err != nil {
		return err
	}
	putting := func(name string) counter {
		table := s.Table(name)
		return func(key string) error { return second(table.Put(ctx, key, columns)) }
	}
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
			t.profiled(c.name, one.turn(c.load, c.calls)), counting(c.calls, putting("one")),
			t.profiled(c.name+" spread", many.turn(c.load, c.calls)), counting(c.calls, putting("many")),
			counting(c.calls/8, restate), counting(c.calls, dragonboat))
		if err != nil {
			return err
		}
		for i, regions := range t.oneAndManyRegions() {
			work, ours, puts := "a writing call: "+counted(regions, "region")+", "+c.name, f[2*i], f[2*i+1]
			t.report(row{work, c.unit, ours, puts, "puts", onlyOnOne(regions, c.puts)})
			t.report(row{work, c.unit, ours, f[4], "Restate", onlyOnOne(regions, c.restate)})
			t.report(row{work, c.unit, ours, f[5], "Dragonboat", target{}})
		}
	}
	return cmp.Or(prove(one, many), second(s.routes(ctx, "many", regions)))
}
