package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rootmeta/rootmeta/client"
)

const (
	maxPauseWrites = 50
	// writesAround is how many writes come before a change, and after it: the first to reach a new
	// region may be the slow one.
	writesAround = 200

	// The write that meets the closed region waits for the change itself. Any other may wait for a
	// disk and cores that are busy preparing it.
	atHandOver   = "the write at the hand-over"
	longestWrite = "longest write"
)

// A reshaping changes the layout of a table of one region.
type reshaping struct {
	name  string
	apply func(ctx context.Context, f *fleet, table string) (client.Change, error)
}

var reshapings = []reshaping{
	{"split", func(ctx context.Context, f *fleet, table string) (client.Change, error) {
		return f.Admin().Split(ctx, table, "8")
	}},
	{"move", func(ctx context.Context, f *fleet, table string) (client.Change, error) {
		r, err := f.Table(table).Locate(ctx, "")
		for server := range f.servers {
			if err == nil && server != r.Server {
				return f.Admin().Move(ctx, table, "", server)
			}
		}
		return client.Change{}, err
	}},
}

// pause finds the longest write of one writer, who overwrites rows all over a newly filled region
// while that is split or moved.
func pause(ctx context.Context, t *trial) error {
	zooKeeper, err := t.zooKeeper(ctx)
	if err != nil {
		return err
	}
	smallKiB, largeKiB := sized(t, 1<<10, 16), sized(t, 64<<10, 1<<10)
	for _, r := range reshapings {
		end := t.scope()
		f, err := t.fleet(ctx, zooKeeper)
		if err != nil {
			return err
		}
		if err := f.holdStill(ctx); err != nil {
			return err
		}
		tables := 0
		at := func(kib int) func() (figures, error) {
			return func() (figures, error) {
				tables++
				return r.pause(ctx, t, f, fmt.Sprint("t", tables), kib)
			}
		}
		small, large, err := compare(sized(t, 3, 1), at(smallKiB), at(largeKiB))
		if err != nil {
			return fmt.Errorf("%s: %w", r.name, err)
		}
		for _, what := range []string{atHandOver, longestWrite} {
			work := fmt.Sprintf("%s in a %s: %s", what, r.name, kibibytes(largeKiB))
			t.report(row{work, seconds, large[what], small[what], kibibytes(smallKiB), atMost(2)})
			// The small region's are the writes that no checkpoint of the filling slows.
			t.report(row{work, seconds, large[what], maxPauseWrites * small["write"], counted(maxPauseWrites, "durable write"), atMost(1)})
		}
		end()
	}
	return nil
}

func (r reshaping) pause(ctx context.Context, t *trial, f *fleet, name string, kib int) (figures, error) {
	if err := f.createPlain(ctx, name); err != nil {
		return nil, err
	}
	table, columns := f.Table(name), map[string]string{column: rowValue(fillValueBytes)}
	if err := fill(ctx, table, kib, fillValueBytes, rowKey, nil); err != nil {
		return nil, err
	}
	write := func(i int) error {
		_, err := table.Put(ctx, rowKey(i%kib), columns)
		return err
	}
	around := sized(t, writesAround, 10)
	usual, err := oneCaller(around, write)
	if err != nil {
		return nil, err
	}
	var handOver float64
	longest, err := t.profiled(r.name+" "+kibibytes(kib), func() (longest float64, err error) {
		longest, handOver, err = longestDuring(t, f, write, func() (client.Change, error) { return r.apply(ctx, f, name) })
		return longest, err
	})()
	return figures{"write": usual, atHandOver: handOver, longestWrite: longest}, err
}

// longestDuring writes during a change, and a while after. It returns the seconds of the longest write,
// and of the longest that was retried.
func longestDuring(t *trial, f *fleet, write func(i int) error, change func() (client.Change, error)) (longest, handOver float64, err error) {
	done := make(chan error, 1)
	go func() {
		made, err := change()
		if err == nil && !made.Changed {
			err = errors.New("the layout did not change")
		}
		done <- err
	}()
	for i, left := 0, sized(t, writesAround, 10); left > 0; i++ {
		began, retries := time.Now(), f.Stats().Retries
		if err := write(i); err != nil {
			return 0, 0, err
		}
		took := time.Since(began).Seconds()
		if longest = max(longest, took); f.Stats().Retries > retries {
			handOver = max(handOver, took)
		}
		left -= len(done)
	}
	if err = <-done; err == nil && handOver == 0 {
		err = errors.New("no write met the change")
	}
	return longest, handOver, err
}
