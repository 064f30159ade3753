package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/region"
)

// followerPatience is how long a cluster that should have no followers is given to show one.
const followerPatience = 2 * time.Second

// followers kills the server of a nearly full region of .META. under a stream of uncached lookups.
func followers(ctx context.Context, t *trial) error {
	zooKeeper, err := t.zooKeeper(ctx)
	if err != nil {
		return err
	}
	rows := sized(t, 45_000, 500)
	kill := func(followed bool) func() (figures, error) {
		return func() (figures, error) { return killMetaOwner(ctx, t, zooKeeper, rows, followed) }
	}
	with, without, err := compare(sized(t, 3, 1), kill(true), kill(false))
	if err != nil {
		return err
	}
	for _, what := range []string{"longest lookup", "a new owner answers"} {
		t.report(row{fmt.Sprintf("SIGKILL of .META.'s server, %s: %s", what, counted(rows, "row")), seconds, with[what], without[what], "no followers", target{}})
	}
	return nil
}

func killMetaOwner(ctx context.Context, t *trial, zooKeeper string, rows int, followed bool) (figures, error) {
	defer t.scope()()
	f, err := t.fleet(ctx, zooKeeper, fmt.Sprint("ROOTMETA_FOLLOWERS=", followed))
	if err != nil {
		return nil, err
	}
	tables := [4]string{"a", "b", "y", "z"}
	if err := errors.Join(f.holdStill(ctx), f.createPlain(ctx, tables[:]...)); err != nil {
		return nil, err
	}
	if err := f.Admin().CreateTable(ctx, "t", client.TableSpec{Regions: uint64(rows)}); err != nil {
		return nil, err
	}
	victim, err := awaitFollowers(ctx, f, followed)
	if err != nil {
		return nil, err
	}
	round, err := f.carousel(ctx, t, tables)
	if err != nil {
		return nil, err
	}
	for range warmUpCalls {
		if _, err := round.next(ctx); err != nil {
			return nil, err
		}
	}
	var longest float64
	failover, err := t.profiled(fmt.Sprint(followed), func() (took float64, err error) {
		var lookups errgroup.Group
		over := make(chan struct{})
		began := time.Now()
		f.servers[victim].kill()
		lookups.Go(func() error {
			for {
				one, err := round.next(ctx)
				if err != nil {
					return err
				}
				longest = max(longest, one)
				select {
				case <-over:
					return nil
				case <-time.After(pollEvery):
				}
			}
		})
		for _, err = range f.Table(region.MetaTable).Scan(ctx, region.Range{}, client.Limit(1)) { // Only an owner scans.
			took = time.Since(began).Seconds()
		}
		close(over)
		return took, errors.Join(err, lookups.Wait())
	})()
	return figures{"longest lookup": longest, "a new owner answers": failover}, err
}

// awaitFollowers sees that .META. has a follower that has caught up, or none, and returns its owner.
func awaitFollowers(ctx context.Context, f *fleet, followed bool) (owner string, err error) {
	began := time.Now()
	err = await(ctx, "the followers of .META.", 20*time.Millisecond, func() (bool, error) {
		meta, err := f.Admin().Inspect(ctx, region.MetaTable, "")
		switch owner = meta.Route.Server; {
		case err != nil:
			return false, err
		case followed:
			return len(meta.Followers) > 0 && meta.Followers[0].JournalID >= meta.JournalID, nil
		case len(meta.Followers) > 0:
			return false, errors.New("there is one, though they are turned off")
		}
		return time.Since(began) > followerPatience, nil
	})
	return owner, err
}
