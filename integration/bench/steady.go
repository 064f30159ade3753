package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"runtime"
	"time"

	"github.com/rootmeta/rootmeta/client"
)

// steady gives a cluster every reason to take slow for dead, and counts how often it does.
func steady(ctx context.Context, t *trial) error {
	const oversubscription, slowCall = 4, 2 * time.Second
	zooKeeper, err := t.zooKeeper(ctx)
	if err != nil {
		return err
	}
	b, err := t.bucket(ctx)
	if err != nil {
		return err
	}
	f, err := t.fleetOn(ctx, zooKeeper, b.location, 2, b.env...)
	if err == nil {
		err = f.Admin().CreateTable(ctx, "t", client.TableSpec{Regions: 12})
	}
	for i := 0; err == nil && i < oversubscription*runtime.NumCPU(); i++ {
		_, err = t.start("hog", exec.Command("sh", "-c", "while :; do :; done"))
	}
	if err != nil {
		return err
	}
	b.slow(func() time.Duration { return slowCall * time.Duration(rand.IntN(100)/99) })
	length, writes := sized(t, 10*time.Minute, time.Second), 0
	for began := time.Now(); time.Since(began) < length; writes++ {
		if _, err := f.Table("t").Put(ctx, rowKey(writes), map[string]string{column: "1"}); err != nil {
			return err
		}
	}
	verdicts, err := f.logged(verdictMessage)
	elections, electionsErr := f.logged("elected master")
	if err := errors.Join(err, electionsErr); err != nil {
		return err
	}
	during := fmt.Sprintf("in %v and %s writes, with busy cores and a slow store", length, commas(writes))
	t.report(limited("verdicts "+during, digits, float64(verdicts), 0))
	t.report(limited("changes of master "+during, digits, float64(elections-1), 0))
	return nil
}
