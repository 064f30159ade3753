package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"time"
)

// level keeps a store in PostgreSQL under full load, to see that it neither grows nor slows.
// It reports twenty periods, which by default are minutes.
func level(ctx context.Context, t *trial) error {
	const periods, quarter = 20, 5
	zooKeeper, err := t.zooKeeper(ctx)
	if err != nil {
		return err
	}
	d, err := t.database(ctx)
	if err != nil {
		return err
	}
	f, _, err := t.objectFleet(ctx, zooKeeper, d.url(), 1)
	if err != nil {
		return err
	}
	h, err := f.fullHerd(ctx, t.herdSize(), t.manyRegions())
	if err != nil {
		return err
	}
	length, beside := sized(t, t.length, time.Second), ""
	if t.longTransaction {
		// While it is open, vacuum can remove no row that has died since it began.
		other, err := d.connect(ctx, t, "app", "app")
		if err == nil {
			_, err = other.Exec(ctx, "begin isolation level repeatable read; select pg_current_xact_id()")
		}
		if err != nil {
			return err
		}
		beside = ", beside a long transaction"
	}
	cpuBefore, err := d.cpuSeconds()
	if err != nil {
		return err
	}
	var rates, sizes []float64
	total, step := 0, sized(t, 10_000, 256)
	for period := range periods {
		began, calls := time.Now(), 0
		for ; calls == 0 || time.Since(began) < length/periods; calls += step {
			if _, err := h.turn(callers(manyCallers), step)(); err != nil {
				return err
			}
		}
		rate := float64(calls) / time.Since(began).Seconds()
		size, err := d.bytes(ctx)
		if err != nil {
			return err
		}
		rates, sizes, total = append(rates, rate), append(sizes, size), total+calls
		at := length / periods * time.Duration(period+1)
		fmt.Fprintf(os.Stderr, "level at %v: %s, %s\n", at, perSecond(rate), byteSize(size))
		t.report(row{work: fmt.Sprintf("calls on PostgreSQL up to %v", at), unit: perSecond, ours: rate})
		t.report(row{work: fmt.Sprintf("the database's size at %v", at), unit: byteSize, ours: size})
	}
	cpuAfter, err := d.cpuSeconds()
	if err := cmp.Or(err, prove(h)); err != nil {
		return err
	}
	// The first quarter is left out, as the journals and autovacuum have yet to find their pace.
	early, late := func(f []float64) []float64 { return f[quarter:][:quarter] }, func(f []float64) []float64 { return f[periods-quarter:] }
	work := fmt.Sprintf("in the last quarter of %v of load%s", length, beside)
	t.report(row{"calls " + work, perSecond, median(late(rates)), median(early(rates)), "the second", atLeast(0.9)})
	t.report(row{"the database's greatest size " + work, byteSize, slices.Max(late(sizes)), slices.Max(early(sizes)), "the second", atMost(1.25)})
	t.report(row{work: fmt.Sprintf("the database's processor time for a call, over %v%s", length, beside), unit: seconds, ours: (cpuAfter - cpuBefore) / float64(total)})
	return nil
}
