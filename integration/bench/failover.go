package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/region"
	"github.com/rootmeta/rootmeta/regionserver"
)

// A burden is what a server holds when it fails, besides -ROOT- and .META..
type burden struct{ regions, regionKiB int }

func (b burden) String() string {
	return fmt.Sprintf("%s of %s", counted(b.regions, "region"), kibibytes(b.regionKiB))
}

func kibibytes(n int) string {
	if n < 1024 {
		return fmt.Sprintf("%d KiB", n)
	}
	return fmt.Sprintf("%d MiB", n/1024)
}

// A failure is one row of the table.
type failure struct {
	name   string
	signal syscall.Signal
	burden burden
	// batches are written to each region, on a bucket, which then takes storeDelay for each call.
	batches int
	// onDatabase puts PostgreSQL in the place of the bucket, and databaseDelay in that of storeDelay.
	onDatabase bool
	withMaster bool
	limit      float64
}

// failover times a server's failure, from the signal until each of its regions has taken a write.
func failover(ctx context.Context, t *trial) error {
	zooKeeper, err := t.zooKeeper(ctx)
	if err != nil {
		return err
	}
	light, heavy := sized(t, burden{100, 100}, burden{5, 10}), sized(t, burden{4, 64 << 10}, burden{1, 1 << 10})
	measure := func(work string, limit float64, once side) error {
		took, err := interleave(sized(t, 3, 1), once)
		if err == nil {
			t.report(limited("writable after "+work, seconds, took[0], limit))
		}
		return err
	}
	for _, c := range []failure{
		{name: "SIGKILL", signal: syscall.SIGKILL, burden: light, limit: 0.5},
		{name: "SIGKILL, 20 ms a store call, 1,900 batches", signal: syscall.SIGKILL, burden: burden{1, 1}, batches: sized(t, 1900, 10), limit: 1.5},
		{name: "SIGKILL", signal: syscall.SIGKILL, burden: heavy, limit: 1},
		{name: "SIGSTOP", signal: syscall.SIGSTOP, burden: light, limit: 2.5},
		{name: "SIGKILL of the master too", signal: syscall.SIGKILL, burden: light, withMaster: true, limit: 2.5},
	} {
		if err := measure(fmt.Sprintf("%s: %v", c.name, c.burden), c.limit, func() (float64, error) { return c.once(ctx, t, zooKeeper) }); err != nil {
			return err
		}
	}
	return errors.Join(
		measure("SIGKILL of a server of objects", 0.5, func() (float64, error) { return failObjects(ctx, t, zooKeeper) }),
		measure("SIGKILL of a user's own server", 2.5, func() (float64, error) { return failOwn(ctx, t, zooKeeper, 0) }),
		measure("SIGKILL of a user's own server, with a lease of 300 ms", 1, func() (float64, error) { return failOwn(ctx, t, zooKeeper, 300*time.Millisecond) }))
}

func (c failure) once(ctx context.Context, t *trial, zooKeeper string) (_ float64, err error) {
	defer t.scope()()
	b := &bucket{location: t.newPath("store")}
	slow := func() { b.slow(func() time.Duration { return storeDelay }) }
	if c.onDatabase {
		b.location, slow, err = t.farDatabase(ctx)
	} else if c.batches > 0 {
		b, err = t.bucket(ctx)
	}
	if err != nil {
		return 0, err
	}
	f, err := t.fleetOn(ctx, zooKeeper, b.location, 2, b.env...)
	if err != nil {
		return 0, err
	}
	victim, err := c.burden.place(ctx, &f.cluster)
	if err != nil {
		return 0, err
	}
	table, after := f.Table("t"), map[string]string{column: "after"}
	for i := 0; err == nil && i < c.batches*c.burden.regions; i++ {
		_, err = table.Put(ctx, regionStart(i%c.burden.regions), after)
	}
	leader, leaderErr := f.leader(ctx)
	if err := errors.Join(err, leaderErr); err != nil {
		return 0, err
	}
	slow()
	return t.profiled(fmt.Sprint(c.name, " ", c.burden), timed(func() error {
		if f.servers[victim].signal(c.signal); c.withMaster {
			leader.signal(c.signal)
		}
		_, err := callers(c.burden.regions)(c.burden.regions, func(i int) error {
			return awaitHeir(ctx, table, regionStart(i), victim, func() error {
				_, err := table.Put(ctx, regionStart(i), after)
				return err
			})
		})
		return err
	}))()
}

// awaitHeir writes until another server takes that. A write may just get in before a signal takes effect.
func awaitHeir(ctx context.Context, table *client.Table, key, victim string, write func() error) error {
	return await(ctx, "a write to the new owner", pollEvery, func() (bool, error) {
		if err := write(); err != nil {
			return false, err
		}
		r, err := table.Locate(ctx, key)
		return r.Server != victim, err
	})
}

func failObjects(ctx context.Context, t *trial, zooKeeper string) (float64, error) {
	defer t.scope()()
	f, err := t.fleet(ctx, zooKeeper)
	if err != nil {
		return 0, err
	}
	victim, err := f.program(ctx, t, "127.0.0.1:0")
	if err == nil {
		_, err = f.program(ctx, t, "127.0.0.1:0")
	}
	if err := cmp.Or(err, f.add(ctx, "k", 0)); err != nil {
		return 0, err
	}
	return timed(func() error {
		victim.signal(syscall.SIGKILL)
		return awaitHeir(ctx, f.Table(counters), "k", victim.listen, func() error { return f.add(ctx, "k", 0) })
	})()
}

// serveOwn is a user's own server, with the cluster and the lease as its arguments.
func serveOwn() error {
	lease, err := time.ParseDuration(os.Args[2])
	if err == nil {
		_, err = regionserver.Join(context.Background(), regionserver.Config{Cluster: os.Args[1], Group: "own", Endpoint: "victim", Lease: lease}, idle{})
	}
	if err != nil {
		return err
	}
	fmt.Println("ready")
	select {}
}

func failOwn(ctx context.Context, t *trial, zooKeeper string, lease time.Duration) (float64, error) {
	defer t.scope()()
	f, err := t.fleet(ctx, zooKeeper)
	if err != nil {
		return 0, err
	}
	cmd, err := self(roleOwn, f.address, lease.String())
	if err != nil {
		return 0, err
	}
	victim, err := t.start("own", cmd)
	if err == nil {
		_, err = victim.address(ctx)
	}
	if err := cmp.Or(err, f.Admin().CreateTable(ctx, "t", client.TableSpec{Group: "own"})); err != nil {
		return 0, err
	}
	heir, err := regionserver.Join(ctx, regionserver.Config{Cluster: f.address, Group: "own", Endpoint: "heir"}, idle{})
	if err != nil {
		return 0, err
	}
	defer func() { _ = heir.Shutdown(ctx) }() // The cluster is about to go.
	return timed(func() error {
		victim.signal(syscall.SIGKILL)
		return f.Table("t").Do(ctx, "k", func(ctx context.Context, r region.Route) error {
			if r.Endpoint != "heir" {
				return region.ErrUnavailable
			}
			return heir.Serve(ctx, "t", "k", func(context.Context, region.Route) error { return nil })
		})
	})()
}

func regionStart(i int) string { return fmt.Sprintf("%04d", i) }

// place makes the table "t", with all its regions on the server of .META., and returns that server.
func (b burden) place(ctx context.Context, c *cluster) (server string, err error) {
	if err := c.holdStill(ctx); err != nil {
		return "", err
	}
	var spec client.TableSpec
	for i := 1; i < b.regions; i++ {
		spec.SplitKeys = append(spec.SplitKeys, regionStart(i))
	}
	if err := c.Admin().CreateTable(ctx, "t", spec); err != nil {
		return "", err
	}
	if server, err = c.metaOwner(ctx); err != nil {
		return "", err
	}
	if _, err := c.Admin().Move(ctx, region.RootTable, "", server); err != nil {
		return "", err
	}
	_, err = callers(8)(b.regions, func(i int) error {
		if _, err := c.Admin().Move(ctx, "t", regionStart(i), server); err != nil {
			return err
		}
		return fill(ctx, c.Table("t"), b.regionKiB, fillValueBytes, func(row int) string { return regionStart(i) + rowKey(row) }, nil)
	})
	return server, err
}
