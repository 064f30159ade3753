package main

import "context"

const putValueBytes = 100

// put compares durable writes of new keys. Both servers sync to the same disk.
func put(ctx context.Context, t *trial) error {
	s, err := t.steadyStandalone(ctx) // The load would split the one region.
	if err != nil {
		return err
	}
	if err := s.createPlain(ctx, "t"); err != nil {
		return err
	}
	e, err := t.etcd(ctx)
	if err != nil {
		return err
	}
	table, value := s.Table("t"), rowValue(putValueBytes)
	columns := map[string]string{column: value}
	var ourKeys, theirKeys int
	puts := func(l load, calls int, written *int, write func(key string) error) side {
		return func() (float64, error) {
			first := *written
			*written += calls
			return l(calls, func(i int) error { return write(rowKey(first + i)) })
		}
	}
	for _, c := range []struct {
		name   string
		load   load
		unit   unit
		calls  int
		target target
	}{
		{"1 caller", oneCaller, seconds, sized(t, 1500, 20), atMost(1.25)},
		{"64 callers", callers(manyCallers), perSecond, sized(t, 25_000, 256), atLeast(1.2)},
	} {
		f, err := interleave(sized(t, 5, 1),
			t.profiled(c.name, puts(c.load, c.calls, &ourKeys, func(key string) error {
				_, err := table.Put(ctx, key, columns)
				return err
			})),
			puts(c.load, c.calls, &theirKeys, func(key string) error {
				_, err := e.Put(ctx, key, value)
				return err
			}))
		if err != nil {
			return err
		}
		t.report(row{"durable put: 1 region, " + c.name, c.unit, f[0], f[1], "etcd", c.target})
	}
	return nil
}
