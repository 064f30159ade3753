package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/engine/host"
	"github.com/rootmeta/rootmeta/internal/engine/host/hosttest"
	"github.com/rootmeta/rootmeta/internal/engine/objects"
	"github.com/rootmeta/rootmeta/internal/engine/rowstore"
	"github.com/rootmeta/rootmeta/internal/method"
	"github.com/rootmeta/rootmeta/internal/method/objectrow"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// largeObjects runs three servers of objects beside a fleet.
func largeObjects(ctx context.Context, t *trial) error {
	if err := hotObject(ctx, t); err != nil {
		return err
	}
	zooKeeper, err := t.zooKeeper(ctx)
	if err != nil {
		return err
	}
	f, programs, err := t.objectFleet(ctx, zooKeeper, t.newPath("store"), regionServers)
	if err != nil {
		return err
	}
	for _, measure := range []func(context.Context, *trial, *fleet, []program) error{objectPauses, largeObject, rollingRestart} {
		if err := measure(ctx, t, f, programs); err != nil {
			return err
		}
	}
	return nil
}

// objectFleet is a fleet that holds still, with some servers of objects.
func (t *trial) objectFleet(ctx context.Context, zooKeeper, store string, servers int, env ...string) (*fleet, []program, error) {
	f, err := t.fleetOn(ctx, zooKeeper, store, 1, env...)
	if err == nil {
		err = f.holdStill(ctx)
	}
	programs := make([]program, servers)
	for i := 0; err == nil && i < servers; i++ {
		programs[i], err = f.program(ctx, t, "127.0.0.1:0")
	}
	return f, programs, err
}

// A program is a server of objects.
type program struct {
	*process
	listen string
}

func (f *fleet) program(ctx context.Context, t *trial, listen string) (p program, err error) {
	p.process, err = t.rootmeta(ctx, append([]string{withObjects}, f.env...), "regionserver",
		"--zk", f.address, "--store", f.store, "--listen", listen, "--cache", t.newPath("cache"))
	if err == nil {
		p.listen, err = p.address(ctx)
	}
	return p, err
}

func largeObject(ctx context.Context, t *trial, f *fleet, _ []program) error {
	sizes := []int{sized(t, 1_000_000, 1000), 10}
	var sides []side
	for _, entries := range sizes {
		key := fmt.Sprint("z", entries)
		if err := f.fillObject(ctx, key, entries); err != nil {
			return err
		}
		sides = append(sides, func() (float64, error) {
			return oneCaller(sized(t, 1000, 20), func(int) error { return f.add(ctx, key, rand.IntN(entries)) })
		})
	}
	took, err := interleave(sized(t, 5, 1), sides...)
	if err == nil {
		t.report(row{"a call on any entry of an object of " + commas(sizes[0]), seconds, took[0], took[1], "of 10", atMost(2)})
	}
	return err
}

// objectPauses finds the longest call on an object while its region is split or moved.
func objectPauses(ctx context.Context, t *trial, f *fleet, programs []program) error {
	const key = "m"
	entries := sized(t, 600_000, 1000)
	if err := f.fillObject(ctx, key, entries); err != nil {
		return err
	}
	call := func(int) error { return f.add(ctx, key, rand.IntN(entries)) }
	usual, err := oneCaller(sized(t, 1000, 10), call)
	if err != nil {
		return err
	}
	during := func(change func() (client.Change, error)) side {
		return func() (float64, error) {
			longest, _, err := longestDuring(t, f, call, change)
			return longest, err
		}
	}
	splits, moves := 0, 0
	took, err := interleave(sized(t, 5, 1),
		during(func() (client.Change, error) {
			splits++
			return f.Admin().Split(ctx, counters, fmt.Sprint("a", splits))
		}),
		during(func() (change client.Change, err error) {
			for ; err == nil && !change.Changed; moves++ {
				change, err = f.Admin().Move(ctx, counters, key, programs[moves%len(programs)].listen)
			}
			return change, err
		}))
	for i := range took {
		work := fmt.Sprintf("longest call in a %s: an object of %s entries", reshapings[i].name, commas(entries))
		t.report(row{work, seconds, took[i], maxPauseWrites * usual, counted(maxPauseWrites, "durable write"), atMost(1)})
	}
	return err
}

// rollingRestart also demands that each call was counted once.
func rollingRestart(ctx context.Context, t *trial, f *fleet, programs []program) error {
	const objects = 16
	key := func(i int) string { return fmt.Sprintf("b%02d", i) }
	for i := 0; i < objects; i += 2 {
		if _, err := f.Admin().Split(ctx, counters, key(i)); err != nil {
			return err
		}
	}
	if _, err := f.Admin().Balance(ctx); err != nil {
		return err
	}
	var over atomic.Bool
	var made, failed atomic.Int64
	var group errgroup.Group
	for i := range objects {
		group.Go(func() error {
			for last := int64(0); !over.Load(); made.Add(1) {
				total, err := add.Call(ctx, f.Client, key(i), 0)
				if err != nil {
					failed.Add(1)
				} else if total != last+1 && failed.Load() == 0 {
					return fmt.Errorf("%s went from %d to %d", key(i), last, total)
				}
				last = total
			}
			return nil
		})
	}
	var err error
	for i := 0; err == nil && i < len(programs); i++ {
		if err = errors.Join(sleep(ctx, time.Second), programs[i].stop(ctx)); err == nil {
			programs[i], err = f.program(ctx, t, programs[i].listen)
		}
	}
	over.Store(true)
	err = errors.Join(err, group.Wait())
	t.report(limited("failed calls, of "+commas(int(made.Load()))+" in a rolling restart of three servers", digits, float64(failed.Load()), 0))
	return err
}

// hotObject calls a server of objects in this process, whose store is like S3.
func hotObject(ctx context.Context, t *trial) error {
	far := farStore(ctx)
	handlers, _ := method.NewSet(counterHandlers) // Their names are sound.
	owner := &hosttest.Owner{}
	stored, err := rowstore.Open(host.Config{Store: far, Owner: owner})
	if err != nil {
		return err
	}
	s := objects.New(objects.Config{Store: far, Rows: stored, Handlers: handlers, Log: slog.Default()})
	defer func() { _ = s.Stop() }() // Its cache is in memory.
	route := region.Route{Region: region.Region{Table: counters, UID: objectrow.UIDPrefix, ID: 1}, Epoch: 1}
	owner.Handler = s
	if err := owner.Open(ctx, route); err != nil {
		return err
	}
	calling := func(n int) side {
		return func() (float64, error) {
			return callers(n)(n*sized(t, 40, 3), func(int) error {
				response, err := s.ObjectsService().Call(ctx, &wire.CallRequest{Target: rpc.Target(route, "hot"), Method: add.Name, Argument: []byte("0"), RequestId: rpc.NewRequestID()})
				return cmp.Or(err, rpc.Error(response.GetError()))
			})
		}
	}
	rates, err := interleave(sized(t, 3, 1), calling(manyCallers), calling(1))
	if err == nil {
		t.report(row{fmt.Sprintf("calls at %v a store call: 1 object, 64 callers", storeDelay), perSecond, rates[0], rates[1], "1 caller", atLeast(25)})
	}
	return err
}
