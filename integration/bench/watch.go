package main

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/object"
)

var (
	// getCount returns the entry that add counts in, and getRuns how often its server has run that.
	getCount = object.NewQuery[struct{}, int64](counters, "get")
	getRuns  = object.NewQuery[struct{}, int64](counters, "runs")
	runs     atomic.Int64
)

var watchHandlers = []object.Handler{
	getCount.Handle(func(_ context.Context, o *object.Object, _ struct{}) (int64, error) {
		runs.Add(1)
		return object.Value[int64](o, rowKey(0)).Get(), nil
	}),
	getRuns.Handle(func(context.Context, *object.Object, struct{}) (int64, error) { return runs.Load(), nil }),
}

// watching measures one server of objects. The idle watchers come first, while its peak memory is still that of its start.
func watching(ctx context.Context, t *trial) error {
	zooKeeper, err := t.zooKeeper(ctx)
	if err != nil {
		return err
	}
	f, programs, err := t.objectFleet(ctx, zooKeeper, t.newPath("store"), 1)
	if err != nil {
		return err
	}
	c, err := f.dial(ctx)
	if err != nil {
		return err
	}
	defer c.Close()
	if err := idleWatchers(ctx, t, f, c, programs[0]); err != nil {
		return err
	}
	return cmp.Or(oneWatcher(ctx, t, f, c), manyWatchers(ctx, t, f, c))
}

// An audience is a number of watches, and the latest count that each has seen.
type audience struct {
	seen    []atomic.Int64
	failure atomic.Pointer[error]
	leave   func()
}

// newAudience returns once each watch has had its first reply. They begin a few at a time, as a service's users do.
func newAudience(ctx context.Context, c *client.Client, watchers int, key func(i int) string) (*audience, error) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	a := &audience{seen: make([]atomic.Int64, watchers), leave: func() { cancel(); running.Wait() }}
	_, err := callers(min(watchers, manyCallers))(watchers, func(i int) error {
		first := make(chan error, 1)
		running.Go(func() {
			var once sync.Once
			for count, err := range getCount.Watch(ctx, c, key(i), struct{}{}) {
				a.seen[i].Store(count)
				once.Do(func() { first <- err })
				if err != nil {
					a.failure.Store(&err)
				}
			}
		})
		return <-first
	})
	return a, err
}

func (a *audience) await(ctx context.Context, count int64) error {
	return await(ctx, "the watchers", time.Millisecond, func() (bool, error) {
		if err := a.failure.Load(); err != nil {
			return false, *err
		}
		for i := range a.seen {
			if a.seen[i].Load() < count {
				return false, nil
			}
		}
		return true, nil
	})
}

// idleWatchers waits for long enough to see each poll renewed, and each watches an object of its own.
func idleWatchers(ctx context.Context, t *trial, f *fleet, c *client.Client, server program) error {
	watchers, length := sized(t, 10_000, 200), sized(t, 4*time.Minute, time.Second)
	if err := f.add(ctx, "warm", 0); err != nil {
		return err
	}
	before, err := server.peakBytes()
	if err != nil {
		return err
	}
	a, err := newAudience(ctx, c, watchers, rowKey)
	defer a.leave()
	if err != nil {
		return err
	}
	used, err := server.cpuDuring(func() error { return sleep(ctx, length) })
	after, peakErr := server.peakBytes()
	if err := cmp.Or(err, peakErr, a.await(ctx, 0)); err != nil {
		return err
	}
	what := counted(watchers, "idle watcher")
	t.report(limited("a server's memory for each of "+what, byteSize, (after-before)/float64(watchers), 20<<10))
	t.report(limited("its processor time in a second, with "+what, seconds, used/length.Seconds(), 0.02))
	return nil
}

func oneWatcher(ctx context.Context, t *trial, f *fleet, c *client.Client) error {
	const key = "one"
	var calls, lags []float64
	writes := int64(sized(t, 2000, 50))
	type written struct {
		began, ended time.Time
		err          error
	}
	replied := make(chan written, 1)
	for count, err := range getCount.Watch(ctx, c, key, struct{}{}) {
		arrived := time.Now()
		if err != nil {
			return err
		}
		if count > 0 {
			w := <-replied
			if w.err != nil {
				return w.err
			}
			calls, lags = append(calls, w.ended.Sub(w.began).Seconds()), append(lags, max(0, arrived.Sub(w.ended).Seconds()))
		}
		if count == writes {
			break
		}
		time.AfterFunc(time.Millisecond, func() { // By then the watcher waits again.
			began := time.Now()
			err := f.add(ctx, key, 0)
			replied <- written{began, time.Now(), err}
		})
	}
	t.report(row{"from a write's reply until its one watcher has it", seconds, median(lags), median(calls), "the call", atMost(1)})
	return nil
}

func manyWatchers(ctx context.Context, t *trial, f *fleet, c *client.Client) error {
	const key = "many"
	watchers, changes := sized(t, 1000, 50), int64(sized(t, 20, 3))
	a, err := newAudience(ctx, c, watchers, func(int) string { return key })
	defer a.leave()
	if err != nil {
		return err
	}
	before, err := getRuns.Call(ctx, c, key, struct{}{})
	for count := int64(1); err == nil && count <= changes; count++ {
		if err = f.add(ctx, key, 0); err == nil {
			err = a.await(ctx, count)
		}
	}
	after, runsErr := getRuns.Call(ctx, c, key, struct{}{})
	if err := cmp.Or(err, runsErr); err != nil {
		return err
	}
	what := counted(watchers, "watcher")
	t.report(limited("runs of the query for each change, with "+what, digits, float64(after-before)/float64(changes), 1))
	writing := func(key string) side {
		return func() (float64, error) {
			return callers(1)(sized(t, 5000, 50), func(int) error { return f.add(ctx, key, 0) })
		}
	}
	rates, err := interleave(sized(t, 5, 1), writing(key), writing("unwatched"))
	if err == nil {
		t.report(row{fmt.Sprintf("one writer's calls of an object with %s", what), perSecond, rates[0], rates[1], "none", atLeast(0.5)})
	}
	return err
}
