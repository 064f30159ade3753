package main

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// overload writes large rows to a standalone cluster under the cap that docs/limits.md names.
// A writer that is refused tries again, as the client does. Any other error fails the suite.
func overload(ctx context.Context, t *trial) error {
	return errors.Join(overloadOn(ctx, t, 1), overloadOn(ctx, t, t.manyRegions()))
}

func overloadOn(ctx context.Context, t *trial, regions int) error {
	const fewWriters, capKiB = 16, 768 << 10
	program, err := t.build(ctx, "rootmeta", "github.com/rootmeta/rootmeta/cmd/rootmeta")
	if err != nil {
		return err
	}
	value := map[string]string{column: rowValue(1_000_000)}
	writing := func(writers int) side {
		return func() (float64, error) {
			defer t.scope()()
			script := fmt.Sprintf(`ulimit -s 1024 && ulimit -d %d && exec "$0" "$@"`, capKiB)
			p, err := t.start("standalone", exec.Command("sh", "-c", script, program, "standalone", "--data", t.newPath("data"), "--listen", "127.0.0.1:0"))
			if err != nil {
				return 0, err
			}
			c := &cluster{}
			if c.address, err = p.address(ctx); err == nil {
				err = c.connect(ctx, t)
			}
			if err == nil && regions > 1 { // One region splits as it fills, which is part of that load.
				err = c.holdStill(ctx)
			}
			if err == nil {
				err = c.createOpen(ctx, "t", regions)
			}
			if err != nil {
				return 0, err
			}
			length := sized(t, 10*time.Second, 300*time.Millisecond)
			writing, stop := context.WithTimeout(ctx, length)
			defer stop()
			var written atomic.Int64
			var group errgroup.Group
			for w := range writers {
				group.Go(func() error {
					for i := 0; ; i++ {
						if _, err := c.Table("t").Put(writing, rowKey(i*writers+w), value); errors.Is(err, context.DeadlineExceeded) {
							return nil
						} else if err != nil {
							return err
						}
						written.Add(1)
					}
				})
			}
			if err = group.Wait(); p.ended() {
				err = p.failure()
			}
			return float64(written.Load()) / length.Seconds(), err
		}
	}
	crowds := sized(t, []int{10 * fewWriters, 600}, []int{2 * fewWriters})
	sides := []side{writing(fewWriters)}
	for _, writers := range crowds {
		sides = append(sides, writing(writers))
	}
	rates, err := interleave(sized(t, 3, 1), sides...)
	if err != nil {
		return err
	}
	for i, writers := range crowds {
		work := fmt.Sprintf("rows of 1 MB under a cap of 768 MiB: %s, %d writers", counted(regions, "region"), writers)
		t.report(row{work, perSecond, rates[i+1], rates[0], "16 writers", atLeast(0.8)})
	}
	return nil
}
