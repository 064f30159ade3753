package main

import (
	"context"
	"slices"

	"github.com/rootmeta/rootmeta/object"
)

// With this in its environment, a server of rootmeta runs allHandlers.
const (
	objectsVariable = "BENCH_OBJECTS"
	withObjects     = objectsVariable + "=1"
)

var allHandlers = slices.Concat(counterHandlers, drainHandlers, accountHandlers, watchHandlers, doorHandlers, rangeHandlers)

// The same objects have two tables, so that one cluster can have them in one region and in many.
const counters, spreadCounters = "counters", "spread"

var (
	// add adds one to an entry of an object.
	add = object.NewMethod[int, int64](counters, "add")
	// addSpread is add in the other table.
	addSpread = object.NewMethod[int, int64](spreadCounters, "add")
	// addEntries makes the entries from one number up to another.
	addEntries = object.NewMethod[[2]int, struct{}](counters, "fill")
)

var counterHandlers = []object.Handler{
	add.Handle(addOne),
	addSpread.Handle(addOne),
	spendingHandler,
	addEntries.Handle(func(_ context.Context, o *object.Object, span [2]int) (struct{}, error) {
		for i := span[0]; i < span[1]; i++ {
			object.Value[int64](o, rowKey(i)).Set(0)
		}
		return struct{}{}, nil
	}),
}

func addOne(_ context.Context, o *object.Object, entry int) (int64, error) {
	count := object.Value[int64](o, rowKey(entry))
	total := count.Get() + 1
	count.Set(total)
	return total, nil
}

func (c *cluster) add(ctx context.Context, key string, entry int) error {
	_, err := add.Call(ctx, c.Client, key, entry)
	return err
}

func (c *cluster) fillObject(ctx context.Context, key string, entries int) (err error) {
	const atOnce = 20_000
	for from := 0; from < entries && err == nil; from += atOnce {
		_, err = addEntries.Call(ctx, c.Client, key, [2]int{from, min(from+atOnce, entries)})
	}
	return err
}
