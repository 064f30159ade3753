package main

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/rootmeta/rootmeta/client"
)

// bill counts a bucket's requests while 200 writes a second are spread evenly over regions that are all open.
func bill(ctx context.Context, t *trial) error {
	zooKeeper, err := t.zooKeeper(ctx)
	for _, interval := range []time.Duration{0, time.Second} {
		for _, regions := range sized(t, []int{1, 64, 1000}, []int{4}) {
			if err == nil {
				err = billOnce(ctx, t, zooKeeper, regions, interval)
			}
		}
	}
	return err
}

func billOnce(ctx context.Context, t *trial, zooKeeper string, regions int, interval time.Duration) error {
	const rate = 200
	defer t.scope()()
	b, err := t.bucket(ctx)
	if err != nil {
		return err
	}
	f, err := t.fleetOn(ctx, zooKeeper, b.location, 1, append(b.env, fmt.Sprint("ROOTMETA_COMMIT_INTERVAL=", interval))...)
	if err != nil {
		return err
	}
	spec := client.TableSpec{}
	for i := 1; i < regions; i++ {
		spec.SplitKeys = append(spec.SplitKeys, regionStart(i))
	}
	put := func(i int) error {
		return second(f.Table("t").Put(ctx, regionStart(i%regions)+rowKey(i), map[string]string{column: "1"}))
	}
	if err := cmp.Or(f.holdStill(ctx), f.Admin().CreateTable(ctx, "t", spec), second(callers(16)(regions, put))); err != nil {
		return err
	}
	b.slow(func() time.Duration { return 20 * time.Millisecond })
	writes, requests, billed := sized(t, 10*rate, 20), b.requests.Load(), b.billed.Load()
	if _, err := steadily(rate)(writes, put); err != nil {
		return err
	}
	work := fmt.Sprintf("for each write, at %d a second on %s with a commit interval of %v", rate, counted(regions, "region"), interval)
	billed = b.billed.Load() - billed
	t.report(row{"PUTs and listings " + work, digits, float64(billed) / float64(writes), float64(b.requests.Load()-requests-billed) / float64(writes), "other requests", target{}})
	return nil
}
