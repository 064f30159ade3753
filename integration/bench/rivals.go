package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rootmeta/rootmeta/client"
)

const (
	rivalWriters = 128
	benchSecret  = "the secret of this run"
)

// rivals times one user's writes on a bucket that takes 20 ms a call: alone, beside another user's, and under a consistent savepoint.
func rivals(ctx context.Context, t *trial) error {
	zooKeeper, err := t.zooKeeper(ctx)
	if err != nil {
		return err
	}
	const fewRegions = 2 * regionServers
	return errors.Join(rivalsOn(ctx, t, zooKeeper, fewRegions), rivalsOn(ctx, t, zooKeeper, t.manyRegions()))
}

// rivalsOn gives each user a table of so many regions.
func rivalsOn(ctx context.Context, t *trial, zooKeeper string, regions int) error {
	defer t.scope()()
	b, err := t.bucket(ctx)
	if err != nil {
		return err
	}
	secret := t.newPath("secret")
	if err := os.WriteFile(secret, []byte(benchSecret), 0o600); err != nil {
		return err
	}
	f, err := t.fleetOn(ctx, zooKeeper, b.location, 1, append(b.env, "ROOTMETA_TOKEN_FILE="+secret)...)
	if err == nil {
		err = f.holdStill(ctx)
	}
	if err != nil {
		return err
	}
	light, lightErr := f.tenant(ctx, t, "light", regions)
	heavy, heavyErr := f.tenant(ctx, t, "heavy", regions)
	if err := errors.Join(lightErr, heavyErr); err != nil {
		return err
	}
	b.slow(func() time.Duration { return 20 * time.Millisecond })
	put := func(ctx context.Context, table *client.Table, i int) error {
		_, err := table.Put(ctx, rowKey(i), map[string]string{column: rowValue(putValueBytes)})
		return err
	}
	alone := func() (float64, error) {
		return oneCaller(sized(t, 100, 5), func(i int) error { return put(ctx, light, i) })
	}
	crowded := func() (float64, error) {
		writing, stop := context.WithCancel(ctx)
		var crowd errgroup.Group
		for w := range rivalWriters {
			crowd.Go(func() (err error) {
				for i := w; err == nil && writing.Err() == nil; i += rivalWriters {
					err = put(ctx, heavy, i)
				}
				return err
			})
		}
		took, err := alone()
		stop()
		return took, errors.Join(err, crowd.Wait())
	}
	saving := func() (longest float64, err error) {
		done := make(chan error, 1)
		go func() {
			_, err := t.command(ctx, "savepoint", "create", t.newPath("savepoint"), "--consistent", "--cluster", f.address, "--token-file", secret)
			done <- err
		}()
		for i := 0; err == nil && len(done) == 0; i++ {
			var took float64
			took, err = timed(func() error { return put(ctx, light, i) })()
			longest = max(longest, took)
		}
		return longest, errors.Join(err, <-done)
	}
	each, err := interleave(sized(t, 3, 1), alone, crowded, saving)
	if err != nil {
		return err
	}
	on := counted(regions, "region")
	t.report(row{fmt.Sprintf("a light user's put beside %d rival writers: %s", rivalWriters, on), seconds, each[1], each[0], "alone", atMost(2)})
	t.report(row{"the longest put during a consistent savepoint: " + on, seconds, each[2], each[0], "a usual put", atMost(20)})
	return nil
}

// tenant makes a user, and a table that the user may write.
func (c *cluster) tenant(ctx context.Context, t *trial, name string, regions int) (*client.Table, error) {
	token, err := c.Admin().CreateUser(ctx, name)
	if err = errors.Join(err, c.createOpen(ctx, name, regions)); err == nil {
		_, err = c.Admin().Grant(ctx, name, client.Grant{Right: "write", Scope: name})
	}
	if err != nil {
		return nil, err
	}
	own, err := c.dial(ctx, client.WithToken(token))
	if err != nil {
		return nil, err
	}
	t.cleanup(func() { _ = own.Close() }) // Nothing is in flight.
	return own.Table(name), nil
}
