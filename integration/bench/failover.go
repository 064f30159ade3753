package main

import (
	"context"
	"fmt"
	"syscall"
	"time"

	"github.com/rootmeta/rootmeta/client"
)

// The servers' defaults.
const (
	sessionTimeout = 6 * time.Second
	lease          = sessionTimeout / 4
)

// A burden is what a server holds when it fails, besides .META..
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

// failover times a server's failure, from the signal until each of its regions has taken a write.
func failover(ctx context.Context, t *trial) error {
	zooKeeper, err := t.zooKeeper(ctx)
	if err != nil {
		return err
	}
	light, heavy := sized(t, burden{100, 100}, burden{5, 10}), sized(t, burden{4, 64 << 10}, burden{1, 1 << 10})
	for _, c := range []struct {
		name   string
		signal syscall.Signal
		limit  time.Duration
	}{
		{"SIGKILL", syscall.SIGKILL, lease + time.Second},
		{"SIGSTOP", syscall.SIGSTOP, sessionTimeout + lease + time.Second},
	} {
		outage := func(b burden) side {
			return func() (float64, error) { return failOnce(ctx, t, zooKeeper, b, c.signal) }
		}
		took, err := interleave(sized(t, 3, 1), outage(light))
		if err != nil {
			return err
		}
		t.report(limited(fmt.Sprintf("writable after %s: %v", c.name, light), seconds, took[0], c.limit.Seconds()))
		if t.quick && c.signal == syscall.SIGSTOP {
			break // No size makes the session timeout shorter.
		}
		once, err := outage(heavy)()
		if err != nil {
			return err
		}
		t.report(row{fmt.Sprintf("writable after %s: %v", c.name, heavy), seconds, once, took[0], light.String(), target{}})
	}
	return nil
}

func failOnce(ctx context.Context, t *trial, zooKeeper string, b burden, signal syscall.Signal) (float64, error) {
	defer t.scope()()
	f, err := t.fleet(ctx, zooKeeper)
	if err != nil {
		return 0, err
	}
	victim, err := b.place(ctx, &f.cluster)
	if err != nil {
		return 0, err
	}
	table := f.Table("t")
	return t.profiled(fmt.Sprint(signal, " ", b), timed(func() error {
		f.servers[victim].signal(signal)
		_, err := callers(b.regions)(b.regions, func(i int) error {
			// A write may just get in before the signal takes effect.
			return await(ctx, "a write to the new owner", pollEvery, func() (bool, error) {
				if _, err := table.Put(ctx, regionStart(i), map[string]string{column: "after"}); err != nil {
					return false, err
				}
				r, err := table.Locate(ctx, regionStart(i))
				return r.Server != victim, err
			})
		})
		return err
	}))()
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
	_, err = callers(8)(b.regions, func(i int) error {
		if _, err := c.Admin().Move(ctx, "t", regionStart(i), server); err != nil {
			return err
		}
		return fill(ctx, c.Table("t"), b.regionKiB, fillValueBytes, func(row int) string { return regionStart(i) + rowKey(row) }, nil)
	})
	return server, err
}
