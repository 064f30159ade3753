package main

import (
	"cmp"
	"context"
	"math/rand/v2"
	"runtime/metrics"
	"strconv"
	"syscall"

	"github.com/rootmeta/rootmeta/object"
)

// A spending is what a process has used so far.
type spending struct{ Seconds, Allocations, HandOffs, ReadsAndWrites float64 }

var (
	getSpending     = object.NewQuery[struct{}, spending](counters, "spending")
	spendingHandler = getSpending.Handle(func(context.Context, *object.Object, struct{}) (spending, error) { return spent() })
)

func spent() (s spending, _ error) {
	const sampledOneIn = 8 // of the times that Go's scheduler starts to run a goroutine
	samples := []metrics.Sample{{Name: "/gc/heap/allocs:objects"}, {Name: "/gc/heap/tiny/allocs:objects"}, {Name: "/sched/latencies:seconds"}}
	metrics.Read(samples)
	s.Allocations = float64(samples[0].Value.Uint64() + samples[1].Value.Uint64())
	for _, n := range samples[2].Value.Float64Histogram().Counts {
		s.HandOffs += sampledOneIn * float64(n)
	}
	reads, readsErr := strconv.ParseFloat(procField("/proc/self/io", "syscr"), 64)
	writes, writesErr := strconv.ParseFloat(procField("/proc/self/io", "syscw"), 64)
	var usage syscall.Rusage
	err := cmp.Or(readsErr, writesErr, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	s.Seconds, s.ReadsAndWrites = float64(usage.Utime.Nano()+usage.Stime.Nano())/1e9, reads+writes
	return s, err
}

// costs counts what a call takes of the client and the server together.
func costs(ctx context.Context, t *trial) error {
	s, err := t.steadyStandalone(ctx, withObjects)
	if err != nil {
		return err
	}
	regions, calls := t.manyRegions(), sized(t, 60_000, 256)
	if err := s.createOpen(ctx, "t", regions); err != nil {
		return err
	}
	objects, err := s.fullHerd(ctx, calls/3, regions)
	if err != nil {
		return err
	}
	tables, err := s.clientsOf(ctx, t, "t", manyCallers)
	if err != nil {
		return err
	}
	columns := map[string]string{column: rowValue(putValueBytes)}
	for _, c := range []struct {
		name string
		call func(i int) error
	}{
		{"a put", func(i int) error { return second(tables[0].Put(ctx, rowKey(i), columns)) }},
		{"a get", func(i int) error { return second(tables[0].Get(ctx, rowKey(i))) }},
		{"a call", func(int) error { return objects.call(rand.IntN(len(objects.calls))) }},
		{"a get from 64 clients", func(i int) error { return second(tables[i%manyCallers].Get(ctx, rowKey(i))) }},
	} {
		before, err := s.spentInAll(ctx)
		if err != nil {
			return err
		}
		_, loadErr := callers(manyCallers)(calls, c.call)
		after, err := s.spentInAll(ctx)
		if err := cmp.Or(loadErr, err); err != nil {
			return err
		}
		report := func(what string, u unit, all float64) {
			t.report(row{work: c.name + " on " + counted(regions, "region") + ": " + what, unit: u, ours: all / float64(calls)})
		}
		report("processor time", seconds, after.Seconds-before.Seconds)
		report("allocations", digits, after.Allocations-before.Allocations)
		report("hand-offs between goroutines", digits, after.HandOffs-before.HandOffs)
		report("system calls that read or write", digits, after.ReadsAndWrites-before.ReadsAndWrites)
	}
	return prove(objects)
}

func (c *cluster) spentInAll(ctx context.Context) (spending, error) {
	a, serverErr := getSpending.Call(ctx, c.Client, "any", struct{}{})
	b, err := spent()
	return spending{a.Seconds + b.Seconds, a.Allocations + b.Allocations, a.HandOffs + b.HandOffs, a.ReadsAndWrites + b.ReadsAndWrites}, cmp.Or(serverErr, err)
}
