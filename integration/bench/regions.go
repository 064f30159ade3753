package main

import (
	"context"
	"crypto/rand"
	"fmt"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/session"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// manyRegions is how many regions each benchmark of writes runs on, besides on one.
func (t *trial) manyRegions() int { return sized(t, 1000, 8) }

// oneAndManyRegions returns the numbers of regions to write to.
func (t *trial) oneAndManyRegions() []int { return []int{1, t.manyRegions()} }

// onlyOnOne is for a target that was set for one region. On more, the ratio is only shown.
func onlyOnOne(regions int, bound target) target {
	if regions > 1 {
		return target{}
	}
	return bound
}

// createOpen makes a table over which the keys of rowKey spread evenly, and opens each region with a write.
func (c *cluster) createOpen(ctx context.Context, table string, regions int) error {
	if err := c.Admin().CreateTable(ctx, table, client.TableSpec{Regions: uint64(regions)}); err != nil {
		return err
	}
	return c.inEachRegion(ctx, table, regions, func(key string) error {
		return second(c.Table(table).Put(ctx, key, map[string]string{column: "1"}))
	})
}

// recut replaces a table of objects, which its program made with one region, by an empty one of so many.
func (c *cluster) recut(ctx context.Context, table string, regions int) error {
	old, err := c.Table(table).Locate(ctx, "")
	if err == nil {
		err = c.Admin().DropTable(ctx, table)
	}
	if err != nil {
		return err
	}
	request := &wire.CreateTableRequest{RequestId: rand.Text(), Table: table, Group: old.Group, Objects: true, Regions: uint64(regions)}
	return second(c.Session().RunJob(ctx, "create "+table, session.Bind(wire.NewAdminClient, wire.AdminClient.CreateTable, request), nil))
}

// routes fails unless the table has just so many regions, which proves that none was split or merged.
func (c *cluster) routes(ctx context.Context, table string, regions int) (routes []region.Route, _ error) {
	for r, err := range c.Table(table).Routes(ctx, region.Range{}) {
		if err != nil {
			return nil, err
		}
		routes = append(routes, r)
	}
	if len(routes) != regions {
		return nil, fmt.Errorf("table %s has %d regions, not %d", table, len(routes), regions)
	}
	return routes, nil
}

// inEachRegion calls write with a key of each region. It is none of rowKey's.
func (c *cluster) inEachRegion(ctx context.Context, table string, regions int, write func(key string) error) error {
	routes, err := c.routes(ctx, table, regions)
	if err != nil {
		return err
	}
	return second(callers(manyCallers)(regions, func(i int) error { return write(keyIn(routes[i])) }))
}

func keyIn(r region.Route) string { return r.Start + "-" }
