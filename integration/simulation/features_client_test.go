package simulation

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/integration/harness/storm"
	"github.com/rootmeta/rootmeta/region"
)

// together has several callers at one moment, so that their writes share batches of a journal.
func together(random *rand.Rand, call func(*rand.Rand)) {
	var callers sync.WaitGroup
	for range 8 {
		own := rand.New(rand.NewPCG(random.Uint64(), 0))
		callers.Go(func() { call(own) })
	}
	callers.Wait()
}

func crowd(r *run) func() {
	r.repeat("crowd", time.Second, func(c *client.Client, random *rand.Rand) error {
		together(random, func(random *rand.Rand) { r.traffic.history.Step(r.ctx, c.Table(table), r.keys, random) })
		return nil
	})
	return nil
}

func scans(r *run) func() {
	r.repeat("scanner", time.Second, func(c *client.Client, random *rand.Rand) error {
		r.traffic.history.Scan(r.ctx, c.Table(table), r.keys, []client.ScanOption{client.Reverse()}[:random.IntN(2)]...)
		return nil
	})
	return nil
}

func batchedWrites(r *run) func() {
	r.repeat("batcher", time.Second, func(c *client.Client, random *rand.Rand) error {
		r.traffic.history.Write(r.ctx, c.Table(table), r.keys[random.IntN(len(r.keys)):])
		return nil
	})
	return nil
}

// conditionalWrites has two clients count in one row. A write that took effect and was told of a conflict shows in the total.
func conditionalWrites(r *run) func() {
	key := r.keys[1] + "\x00count"
	r.put(key, "0")
	var counted atomic.Int64
	for _, name := range []string{"counter-a", "counter-b"} {
		r.repeat(name, 300*time.Millisecond, func(c *client.Client, _ *rand.Rand) error {
			row, err := c.Table(table).Get(r.ctx, key)
			if err != nil {
				return err
			}
			n, _ := strconv.Atoi(row.Columns["v"])
			if _, err = put(r.ctx, c.Table(table), key, strconv.Itoa(n+1), client.IfVersion(row.Version)); err == nil {
				counted.Add(1)
			}
			return unless(err, region.ErrConflict)
		})
	}
	return func() { r.expect(key, fmt.Sprint(counted.Load())) }
}

// watch demands that a watcher who keeps the newest route of each key ends with the table's own.
func watch(r *run) func() {
	watcher, err := storm.WatchRoutes(r.ctx, r.dial("watcher").Table(table), r.keys)
	r.t.Cleanup(watcher.Stop)
	r.must(err)
	return func() { r.must(watcher.Verify(r.ctx)) }
}

// parked reports whether a call was refused because a server died while it ran that method again. No server can tell
// that a fault was to blame, so this is the one refusal that a caller of an object may get.
func parked(err error) bool {
	return errors.Is(err, region.ErrUnavailable) && strings.Contains(err.Error(), "it is parked for this object")
}

func objectsAndAlarms(r *run) func() {
	r.runProgram(r.client, objectsA, storm.Handlers()...)
	r.runProgram(r.client, objectsB, storm.Handlers()...)
	r.tables = append(r.tables, storm.Counters)
	r.shape(storm.Counters, storm.Counters)
	history := &storm.Calls{Keyed: true, Excuse: parked}
	for _, name := range []string{"caller-a", "caller-b"} {
		r.repeat(name, 200*time.Millisecond, func(c *client.Client, random *rand.Rand) error {
			history.Step(r.ctx, c, r.keys[:4], random)
			return nil
		})
	}
	r.repeat("callers", 2*time.Second, func(c *client.Client, random *rand.Rand) error {
		together(random, func(random *rand.Rand) { history.Step(r.ctx, c, r.keys[:4], random) })
		return nil
	})
	watcher, err := storm.WatchCounters(r.ctx, r.dial("counter-watcher"), r.keys[:4])
	r.t.Cleanup(watcher.Stop)
	r.must(err)
	return func() { r.must(errors.Join(history.Verify(r.ctx, r.client, r.keys), watcher.Verify(r.ctx))) }
}

// ownServers has every life of two programs on Join try every key. None may serve one once a later owner has.
func ownServers(r *run) func() {
	const name = "own"
	r.joinInGroup("own-a:1", 0)
	r.joinInGroup("own-b:1", time.Duration(r.dice("lease").IntN(2))*500*time.Millisecond)
	time.Sleep(time.Second)
	r.create(name, client.TableSpec{Group: "own"})
	r.shape(name, "own")
	newest := map[string]region.Route{}
	serve := func(key string) (served bool, err error) {
		for _, server := range r.joinedServers() {
			var route region.Route
			if server.Serve(r.ctx, name, key, func(_ context.Context, own region.Route) error { route = own; return nil }) != nil {
				continue
			}
			if route.Epoch < newest[key].Epoch {
				err = errors.Join(err, fmt.Errorf("key %q has two owners: %v served it after %v", key, route, newest[key]))
			}
			served, newest[key] = true, route
		}
		return served, err
	}
	r.repeat("own", 20*time.Millisecond, func(_ *client.Client, random *rand.Rand) error {
		return second(serve(r.keys[random.IntN(len(r.keys))]))
	})
	return func() {
		for _, key := range r.keys {
			r.until("a program to serve each key", func() bool {
				served, err := serve(key)
				r.must(err)
				return served
			})
		}
	}
}
