package main

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/object"
	"github.com/rootmeta/rootmeta/region"
)

// readCount returns what add has counted in an object's first entry, and readSpread is the same in the other table.
var (
	readCount  = object.NewQuery[struct{}, int64](counters, "count")
	readSpread = object.NewQuery[struct{}, int64](spreadCounters, "count")
)

var rangeHandlers = []object.Handler{readCount.Handle(firstCount), readSpread.Handle(firstCount)}

func firstCount(_ context.Context, o *object.Object, _ struct{}) (int64, error) {
	return object.Value[int64](o, firstEntry).Get(), nil
}

var firstEntry = rowKey(0)

// ranges times the work that goes over a whole table.
func ranges(ctx context.Context, t *trial) error {
	if err := queryRanges(ctx, t); err != nil {
		return err
	}
	// A server keeps 64 MiB of writes in memory, so of a million rows most are checkpointed as they are written.
	if err := scanRanges(ctx, t, sized(t, 200_000, 1000), "in memory"); err != nil {
		return err
	}
	return scanRanges(ctx, t, sized(t, 1_000_000, 2000), "as written", "checkpointed")
}

func queryRanges(ctx context.Context, t *trial) error {
	defer t.scope()()
	s, err := t.steadyStandalone(ctx, withObjects)
	if err != nil {
		return err
	}
	if _, _, err := s.herds(ctx, t); err != nil {
		return err
	}
	objects := t.herdSize()
	for i, query := range []object.Method[struct{}, int64]{readCount, readSpread} {
		regions := t.oneAndManyRegions()[i]
		ranged := rateOf(objects+regions, func() (n int, _ error) { // A herd has one more object in each region.
			for reply, err := range query.CallRange(ctx, s.Client, region.Range{}, struct{}{}) {
				if err != nil {
					return 0, err
				}
				n += int(reply.Value) // Each has counted to one.
			}
			return n, nil
		})
		plain := func() (float64, error) {
			return callers(manyCallers)(objects/4, func(int) error {
				return second(query.Call(ctx, s.Client, rowKey(rand.IntN(objects)), struct{}{}))
			})
		}
		work := fmt.Sprintf("CallRange with a query: %s in %s", counted(objects, "object"), counted(regions, "region"))
		f, err := interleave(sized(t, 5, 1), t.profiled(fmt.Sprint("query ", regions), ranged), plain)
		if err != nil {
			return err
		}
		t.report(row{work, perSecond, f[0], f[1], "64 callers' queries", atLeast(3)})
	}
	return nil
}

// scanRanges reads the rows once for each state that is named, with a checkpoint after each.
func scanRanges(ctx context.Context, t *trial, rows int, states ...string) error {
	defer t.scope()()
	e, err := t.etcd(ctx)
	if err == nil {
		err = e.fill(ctx, rows)
	}
	if err != nil {
		return err
	}
	theirs := rateOf(rows, func() (int, error) { return e.page(ctx) })
	for _, regions := range t.oneAndManyRegions() {
		if err := scanOn(ctx, t, rows, regions, states, theirs); err != nil {
			return err
		}
	}
	return nil
}

func scanOn(ctx context.Context, t *trial, rows, regions int, states []string, theirs side) error {
	defer t.scope()()
	s, err := t.steadyStandalone(ctx)
	if err != nil {
		return err
	}
	if err := s.Admin().CreateTable(ctx, "t", client.TableSpec{Regions: uint64(regions)}); err != nil {
		return err
	}
	table := s.Table("t")
	if err := fill(ctx, table, rows, putValueBytes, inOrder(rows), nil); err != nil {
		return err
	}
	ours := rateOf(rows, func() (n int, _ error) {
		for row, err := range table.Scan(ctx, region.Range{}) {
			if err != nil || len(row.Columns[column]) != putValueBytes {
				return 0, cmp.Or(err, fmt.Errorf("row %s has the wrong value", row.Key))
			}
			n++
		}
		return n, nil
	})
	for _, state := range states {
		f, err := interleave(sized(t, 3, 1), t.profiled(fmt.Sprint("scan ", regions, " ", state), ours), theirs)
		if err = cmp.Or(err, second(s.Admin().Checkpoint(ctx, "t"))); err != nil {
			return err
		}
		work := fmt.Sprintf("a scan: %s in %s, %s", counted(rows, "row"), counted(regions, "region"), state)
		t.report(row{work, perSecond, f[0], f[1], "etcd", atLeast(3)})
	}
	return second(s.routes(ctx, "t", regions))
}

// inOrder returns keys that rise, and spread over the regions as rowKey's do. A batch of them is for few regions.
func inOrder(keys int) func(i int) string {
	return func(i int) string { return fmt.Sprintf("%016x", uint64(i)*(math.MaxUint64/uint64(keys))) }
}

// rateOf returns the side that gives the items a second of a read, which must find just so many.
func rateOf(want int, read func() (int, error)) side {
	return func() (float64, error) {
		took, err := timed(func() error {
			got, err := read()
			if err == nil && got != want {
				err = fmt.Errorf("a range had %d items, not %d", got, want)
			}
			return err
		})()
		return float64(want) / took, err
	}
}

// fill stores the rows that rootmeta is given, where [etcd.page] finds them.
func (e *etcd) fill(ctx context.Context, rows int) error {
	key := inOrder(rows)
	return second(callers(32)((rows+etcdTxnPuts-1)/etcdTxnPuts, func(txn int) error {
		var puts []clientv3.Op
		for i := txn * etcdTxnPuts; i < min((txn+1)*etcdTxnPuts, rows); i++ {
			puts = append(puts, clientv3.OpPut(routePrefix+key(i), rowValue(putValueBytes)))
		}
		return second(e.Txn(ctx).Then(puts...).Commit())
	}))
}
