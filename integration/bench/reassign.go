package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/region"
)

// reassign kills one of three servers, and times the cluster until no route names it.
func reassign(ctx context.Context, t *trial) error {
	zooKeeper, err := t.zooKeeper(ctx)
	if err != nil {
		return err
	}
	regions := sized(t, 1_000_000, 3000)
	small, large, err := grow(regions, func(regions int) (figures, error) {
		took, err := reassignOnce(ctx, t, zooKeeper, regions)
		return figures{"failover": took}, err
	})
	if err != nil {
		return err
	}
	t.report(row{"failover of 1 server in 3: " + counted(regions, "region"), seconds, large["failover"], small["failover"], counted(regions/10, "region"), tenfold})
	return nil
}

func reassignOnce(ctx context.Context, t *trial, zooKeeper string, regions int) (float64, error) {
	defer t.scope()()
	f, err := t.fleet(ctx, zooKeeper)
	if err != nil {
		return 0, err
	}
	if err := f.Admin().CreateTable(ctx, "t", client.TableSpec{Regions: uint64(regions)}); err != nil {
		return 0, err
	}
	if err := f.settle(ctx); err != nil {
		return 0, err
	}
	victim, err := f.metaOwner(ctx)
	if err != nil {
		return 0, err
	}
	took, err := t.profiled(fmt.Sprint(regions), timed(func() error {
		f.servers[victim].kill()
		// The master lists a dead server for as long as a row names it.
		return await(ctx, "the master to forget "+victim, 20*time.Millisecond, func() (bool, error) {
			servers, err := f.Admin().Servers(ctx)
			return !slices.ContainsFunc(servers, func(s client.ServerInfo) bool { return s.Server == victim }), err
		})
	}))()
	if err != nil {
		return 0, err
	}
	for r, err := range f.Table("t").Routes(ctx, region.Range{}) {
		if err != nil {
			return 0, err
		}
		if r.Server == victim || r.Server == "" {
			return 0, fmt.Errorf("the failover left %v", r)
		}
	}
	return took, nil
}
