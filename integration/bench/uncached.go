package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/rootmeta/rootmeta/region"
)

const (
	// missSpacing keeps the regions of one turn so far apart that no reply brings another's route along.
	missSpacing = 32
	// warmUpCalls open a new client's connections before a turn is timed.
	warmUpCalls = 50
)

// An index is the same routes in rootmeta and in etcd.
type index struct {
	layout   layout
	rootmeta *standalone
	etcd     *etcd
	empty    func(int) error
}

func uncached(ctx context.Context, t *trial) (err error) {
	var x index
	if x.layout, err = binaryKeys.layout(ctx, sized(t, 1_000_000, 10_000)); err != nil {
		return err
	}
	if x.rootmeta, err = t.standalone(ctx); err != nil {
		return err
	}
	if err := x.rootmeta.create(ctx, "t", x.layout); err != nil {
		return err
	}
	if x.etcd, err = t.etcd(ctx); err != nil {
		return err
	}
	if err := x.etcd.load(ctx, x.layout); err != nil {
		return err
	}
	if err := x.rootmeta.settle(ctx); err != nil {
		return err
	}
	if x.empty, err = t.emptyCall(ctx); err != nil {
		return err
	}
	// Warming comes first, so that both servers have read all their keys before lookups are timed.
	for _, measure := range []func(context.Context, *trial) error{x.warm, x.lookups, x.fromManyClients, x.restart} {
		if err := measure(ctx, t); err != nil {
			return err
		}
	}
	return nil
}

func (x *index) work(what string) string {
	return what + ": " + counted(len(x.layout.starts), "region")
}

func (x *index) lookups(ctx context.Context, t *trial) error {
	for _, c := range []struct {
		name             string
		load             load
		unit             unit
		calls, slowCalls int
		best, empty      target
	}{
		{"1 caller", oneCaller, seconds, sized(t, 3000, 100), sized(t, 10, 3), atMost(1), atMost(1.4)},
		{"64 callers", callers(manyCallers), perSecond, sized(t, 30_000, 200), manyCallers, atLeast(3), target{}},
	} {
		ofEtcd := func(calls int, locate func(context.Context, layout, int) error) side {
			return func() (float64, error) {
				regions := x.spread()
				return c.load(calls, func(i int) error { return locate(ctx, x.layout, regions[i]) })
			}
		}
		f, err := interleave(sized(t, 5, 1),
			x.misses(ctx, t, c.name, c.load, c.calls),
			ofEtcd(c.calls, x.etcd.locateNear),
			func() (float64, error) { return c.load(c.calls, x.empty) })
		if err != nil {
			return err
		}
		// Once, and last: it is slow, and the garbage that it leaves would slow etcd's best case.
		slow, err := ofEtcd(c.slowCalls, x.etcd.locate)()
		if err != nil {
			return err
		}
		work := x.work("uncached lookup") + ", " + c.name
		t.report(row{work, c.unit, f[0], f[1], "etcd, best case", c.best})
		t.report(row{work, c.unit, f[0], slow, "etcd, first key after", target{}})
		t.report(row{work, c.unit, f[0], f[2], "empty gRPC call", c.empty})
	}
	return nil
}

// fromManyClients gives each turn new clients, which have their connections and the routes of .META..
func (x *index) fromManyClients(ctx context.Context, t *trial) error {
	calls := sized(t, 25_000, 200)
	turn := func(connect func() (locate func(client, region int) error, _ error)) side {
		return func() (float64, error) {
			defer t.scope()()
			locate, err := connect()
			regions := x.spread()
			for i := 0; err == nil && i < min(len(regions)-calls, 10*manyCallers); i++ {
				err = locate(i%manyCallers, regions[calls+i])
			}
			if err != nil {
				return 0, err
			}
			return callers(manyCallers)(calls, func(i int) error { return locate(i%manyCallers, regions[i]) })
		}
	}
	f, err := interleave(sized(t, 3, 1), turn(func() (func(int, int) error, error) {
		tables, err := x.rootmeta.clientsOf(ctx, t, "t", manyCallers)
		return func(c, r int) error { return second(tables[c].Locate(ctx, x.layout.inside[r])) }, err
	}), turn(func() (func(int, int) error, error) {
		clients, err := x.etcd.clients(t, manyCallers)
		return func(c, r int) error { return (&etcd{Client: clients[c]}).locateNear(ctx, x.layout, r) }, err
	}))
	if err != nil {
		return err
	}
	t.report(row{x.work("uncached lookup") + ", 64 clients", perSecond, f[0], f[1], "etcd, best case", atLeast(1.5)})
	return nil
}

// spread returns regions from all over the table, in random order, missSpacing apart.
func (x *index) spread() []int {
	regions, offset := rand.Perm(len(x.layout.starts)/missSpacing), rand.IntN(missSpacing)
	for i := range regions {
		regions[i] = regions[i]*missSpacing + offset
	}
	return regions
}

// misses gives each turn a new client that knows the routes of .META. and no others.
func (x *index) misses(ctx context.Context, t *trial, name string, l load, calls int) side {
	return func() (float64, error) {
		c, err := x.rootmeta.dial(ctx)
		if err != nil {
			return 0, err
		}
		defer c.Close()
		table, regions := c.Table("t"), x.spread()
		locate := func(i int) error {
			r, err := table.Locate(ctx, x.layout.inside[regions[i]])
			if err == nil && r.Start != x.layout.starts[regions[i]] {
				err = fmt.Errorf("rootmeta gave the wrong route for region %d", regions[i])
			}
			return err
		}
		if _, err := c.Table(region.MetaTable).Warm(ctx, region.Range{}); err != nil {
			return 0, err
		}
		if _, err := oneCaller(warmUpCalls, func(i int) error { return locate(calls + i) }); err != nil {
			return 0, err
		}
		before := c.Stats()
		figure, err := t.profiled(name, func() (float64, error) { return l(calls, locate) })()
		if err != nil {
			return 0, err
		}
		return figure, allMisses(before, c.Stats(), uint64(calls))
	}
}

func (x *index) warm(ctx context.Context, t *trial) error {
	whole := func(who string, routes int, err error) error {
		if err == nil && routes != len(x.layout.starts) {
			err = fmt.Errorf("%s gave %d routes of %d", who, routes, len(x.layout.starts))
		}
		return err
	}
	took, err := interleave(sized(t, 3, 1),
		t.profiled("warm", timed(func() error {
			c, err := x.rootmeta.dial(ctx)
			if err != nil {
				return err
			}
			defer c.Close()
			_, err = c.Table("t").Warm(ctx, region.Range{})
			return whole("rootmeta", c.Stats().Routes, err)
		})),
		timed(func() error {
			routes, err := x.etcd.page(ctx)
			return whole("etcd", routes, err)
		}))
	if err != nil {
		return err
	}
	t.report(row{x.work("warming the cache"), seconds, took[0], took[1], "etcd, paging", atMost(1)})
	return nil
}

// restart stops each server cleanly, and times it from its next start to its first right answer.
func (x *index) restart(ctx context.Context, t *trial) error {
	var ready []float64
	took, err := interleave(sized(t, 3, 1),
		func() (float64, error) {
			first, err := x.restartRootmeta(ctx, t)
			if err != nil {
				return 0, err
			}
			ready = append(ready, x.rootmeta.process.readyAt.Sub(x.rootmeta.process.began).Seconds())
			return first, nil
		},
		func() (float64, error) {
			if err := errors.Join(x.etcd.Close(), x.etcd.process.stop(ctx)); err != nil {
				return 0, err
			}
			if err := x.etcd.launch(ctx, t); err != nil {
				return 0, err
			}
			err := x.etcd.locateNear(ctx, x.layout, rand.IntN(len(x.layout.starts)))
			return time.Since(x.etcd.process.began).Seconds(), err
		})
	if err != nil {
		return err
	}
	t.report(row{x.work("restart, to the first right route"), seconds, took[0], took[1], "etcd", atMost(2)})
	t.report(row{x.work("restart, to ready"), seconds, median(ready), took[1], "etcd", atMost(2)})
	return nil
}

// restartRootmeta does not wait for "ready" to ask. A route is known to be right when the owner that
// it names returns a row from before the restart.
func (x *index) restartRootmeta(ctx context.Context, t *trial) (float64, error) {
	s := x.rootmeta
	key, value := x.layout.inside[rand.IntN(len(x.layout.inside))], rowValue(16)
	if _, err := s.Table("t").Put(ctx, key, map[string]string{column: value}); err != nil {
		return 0, err
	}
	if err := errors.Join(s.Close(), s.process.stop(ctx)); err != nil {
		return 0, err
	}
	return t.profiled("restart", func() (float64, error) {
		if err := s.launch(ctx, t); err != nil {
			return 0, err
		}
		if err := errors.Join(s.process.listening(ctx, s.address), s.connect(ctx, t)); err != nil {
			return 0, err
		}
		got, err := s.Table("t").Get(ctx, key)
		first := time.Since(s.process.began)
		if err != nil {
			return 0, err
		}
		if got.Columns[column] != value {
			return 0, errors.New("a row has changed in the restart")
		}
		_, err = s.process.address(ctx)
		return first.Seconds(), err
	})()
}
