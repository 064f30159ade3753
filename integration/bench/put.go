package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rootmeta/rootmeta/client"
)

const putValueBytes = 100

// A keyValues is either side's rows, through some clients. Writes are of new keys, and reads of those written.
type keyValues struct {
	written  int
	put, get func(client int, key string) error
	// intact, which only rootmeta's side has, fails if a row is missing or the layout has changed.
	intact func() error
}

func (kv *keyValues) puts(l load, calls, clients int) side {
	return func() (float64, error) {
		first := kv.written
		kv.written += calls
		return l(calls, func(i int) error { return kv.put(i%clients, rowKey(first+i)) })
	}
}

func (kv *keyValues) gets(l load, calls, clients int) side {
	return func() (float64, error) {
		return l(calls, func(i int) error { return kv.get(i%clients, rowKey(rand.IntN(kv.written))) })
	}
}

// put compares durable writes, and reads. Both servers sync to the same disk.
func put(ctx context.Context, t *trial) error {
	for _, regions := range t.oneAndManyRegions() {
		if err := putOn(ctx, t, regions); err != nil {
			return err
		}
	}
	return nil
}

func putOn(ctx context.Context, t *trial, regions int) error {
	defer t.scope()()
	ours, err := t.ourRows(ctx, regions)
	if err != nil {
		return err
	}
	theirs, err := t.etcdRows(ctx)
	if err != nil {
		return err
	}
	on := counted(regions, "region")
	crowded := atLeast(3)
	if regions > 1 {
		crowded = atLeast(2)
	}
	many, top := sized(t, 25_000, 256), [2]float64{}
	for _, c := range []struct {
		name           string
		of             func(*keyValues, load, int, int) side
		load           load
		unit           unit
		calls, clients int
		target         target
	}{
		{"durable put: " + on + ", 1 caller", (*keyValues).puts, oneCaller, seconds, sized(t, 1500, 20), 1, onlyOnOne(regions, atMost(0.85))},
		{"durable put: " + on + ", 64 callers", (*keyValues).puts, callers(manyCallers), perSecond, many, 1, crowded},
		{"durable put: " + on + ", 64 clients", (*keyValues).puts, callers(manyCallers), perSecond, many, manyCallers, atLeast(2)},
		{"get: " + on + ", 64 callers", (*keyValues).gets, callers(manyCallers), perSecond, many, 1, atLeast(4)},
		{"get: " + on + ", 64 clients", (*keyValues).gets, callers(manyCallers), perSecond, many, manyCallers, atLeast(2)},
	} {
		f, err := interleave(sized(t, 5, 1), t.profiled(c.name, c.of(ours, c.load, c.calls, c.clients)), c.of(theirs, c.load, c.calls, c.clients))
		if err != nil {
			return err
		}
		if t.report(row{c.name, c.unit, f[0], f[1], "etcd", c.target}); top[0] == 0 && c.calls == many {
			top = [2]float64(f)
		}
	}
	f, err := interleave(sized(t, 3, 1), ours.puts(steadily(top[0]/2), many, 1), theirs.puts(steadily(top[1]/2), many/2, 1))
	if err != nil {
		return err
	}
	t.report(row{"durable put: " + on + ", p99, each side at half of its top rate", seconds, f[0], f[1], "etcd", onlyOnOne(regions, atMost(1))})
	return ours.intact()
}

// steadily returns the load that starts calls at a rate, however long they take. Its figure is their 99th percentile, from when each was due.
func steadily(rate float64) load {
	return func(calls int, call func(i int) error) (float64, error) {
		took, errs, began := make([]float64, calls), make([]error, calls), time.Now()
		var all sync.WaitGroup
		for i := range calls {
			due := began.Add(time.Duration(float64(i) / rate * float64(time.Second)))
			time.Sleep(time.Until(due))
			all.Go(func() { errs[i], took[i] = call(i), time.Since(due).Seconds() })
		}
		all.Wait()
		slices.Sort(took)
		return took[calls*99/100], errors.Join(errs...)
	}
}

func (t *trial) ourRows(ctx context.Context, regions int) (*keyValues, error) {
	s, err := t.steadyStandalone(ctx) // The load would change the layout.
	if err == nil {
		err = s.createOpen(ctx, "t", regions)
	}
	var tables []*client.Table
	if err == nil {
		tables, err = s.clientsOf(ctx, t, "t", manyCallers)
	}
	columns := map[string]string{column: rowValue(putValueBytes)}
	kv := &keyValues{
		put: func(c int, key string) error { return second(tables[c].Put(ctx, key, columns)) },
		get: func(c int, key string) error { return second(tables[c].Get(ctx, key)) },
	}
	kv.intact = func() error {
		return errors.Join(second(s.routes(ctx, "t", regions)), holds(ctx, s, "t", regions+kv.written))
	}
	return kv, err
}

func (t *trial) etcdRows(ctx context.Context) (*keyValues, error) {
	e, err := t.etcd(ctx)
	var clients []*clientv3.Client
	if err == nil {
		clients, err = e.clients(t, manyCallers)
	}
	value := rowValue(putValueBytes)
	return &keyValues{
		put: func(c int, key string) error { return second(clients[c].Put(ctx, key, value)) },
		get: func(c int, key string) error { return second(clients[c].Get(ctx, key)) },
	}, err
}

func second[T any](_ T, err error) error { return err }
