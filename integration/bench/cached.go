package main

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"testing"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/region"
)

// The targets guard the slowest case that docs/performance.md shows for each size, less a quarter for noise.
var cachedSpeedups = []float64{3, 5, 4}

const (
	maxShareOfSearch = 0.9
	maxRouteBytes    = 52
)

// cached compares Table.Locate with client-go's LocateKey. The client is warmed from a real
// cluster, which is then killed: no lookup can be anything but a hit, and the machine is quiet.
func cached(ctx context.Context, t *trial) error {
	sizes := sized(t, []int{1000, 100_000, 1_000_000}, []int{100, 2000})
	var allocations, peerAllocations float64
	var memory []row
	for i, regions := range sizes {
		goal := asFast(cachedSpeedups[i])
		for _, s := range shapes {
			end := t.scope()
			c, err := newCaches(ctx, t, s, regions)
			if err == nil {
				err = c.race(ctx, t, goal)
			}
			if err != nil {
				return fmt.Errorf("%s of %s keys: %w", counted(regions, "region"), s.name, err)
			}
			ours, theirs := c.allocations(ctx)
			allocations, peerAllocations = max(allocations, ours), max(peerAllocations, theirs)
			if regions == sizes[len(sizes)-1] {
				memory = append(memory, c.memory()...)
			}
			end()
		}
	}
	t.report(limited("cached lookup: allocations", digits, allocations, 0))
	t.report(row{"cached lookup: allocations", digits, allocations, peerAllocations, "client-go", target{}})
	t.rows = append(t.rows, memory...)
	return nil
}

// caches are the two sides, holding the same routes.
type caches struct {
	shape                 shape
	layout                layout
	client                *client.Client
	table                 *client.Table
	peer                  *tikvCache
	routeBytes, peerBytes float64
}

func newCaches(ctx context.Context, t *trial, s shape, regions int) (*caches, error) {
	l, err := s.layout(ctx, regions)
	if err != nil {
		return nil, err
	}
	server, err := t.standalone(ctx)
	if err != nil {
		return nil, err
	}
	if err := server.create(ctx, "t", l); err != nil {
		return nil, err
	}
	c := &caches{shape: s, layout: l, client: server.Client, table: server.Table("t")}
	empty := liveHeap()
	if _, err := c.table.Warm(ctx, region.Range{}); err != nil {
		return nil, err
	}
	for i, key := range l.inside {
		if r, err := c.table.Locate(ctx, key); err != nil {
			return nil, err
		} else if r.Start != l.starts[i] {
			return nil, fmt.Errorf("rootmeta gave the wrong route for region %d", i)
		}
	}
	server.process.kill()
	warm := liveHeap()
	if c.peer, err = t.tikvCache(ctx, l); err != nil {
		return nil, err
	}
	c.routeBytes, c.peerBytes = (warm-empty)/float64(regions), (liveHeap()-warm)/float64(regions)
	return c, nil
}

func (c *caches) race(ctx context.Context, t *trial, goal target) error {
	regions := len(c.layout.starts)
	for _, a := range accesses {
		probes := t.probes(c.layout, a)
		runtime.GC() // so that neither side pays for the setting up
		for _, goroutines := range oneAndAllCores() {
			ours := t.profiled(fmt.Sprint(regions, " ", c.shape.name), hits(ctx, t, c.client, c.table, goroutines, probes))
			each, err := interleave(t.spinTurns(), ours, c.peer.hits(ctx, t, goroutines, probes), c.searches(t, goroutines, probes))
			if err != nil {
				return err
			}
			work := fmt.Sprintf("cached lookup: %s, %s, %s, %s", counted(regions, "region"), c.shape.name, a.name, counted(goroutines, "core"))
			t.report(row{work, seconds, each[0], each[1], "client-go", goal})
			if regions >= 1_000_000 {
				t.report(row{work, seconds, each[0], each[2], "binary search", atMost(maxShareOfSearch)})
			}
		}
	}
	return nil
}

// searches times a binary search over the same start keys.
func (c *caches) searches(t *trial, goroutines int, probes []string) side {
	return func() (float64, error) {
		each, _, err := spin(goroutines, t.spinLength(), probes, func(batch []string) error {
			for _, key := range batch {
				if i, found := slices.BinarySearch(c.layout.starts, key); i == 0 && !found {
					return errors.New("a key is before the first region")
				}
			}
			return nil
		})
		return each, err
	}
}

// hits times the cached lookups of a table of c.
func hits(ctx context.Context, t *trial, c *client.Client, table *client.Table, goroutines int, probes []string) side {
	return func() (float64, error) {
		before := c.Stats()
		each, done, err := spin(goroutines, t.spinLength(), probes, func(batch []string) error {
			for _, key := range batch {
				if _, err := table.Locate(ctx, key); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return 0, err
		}
		return each, allHits(before, c.Stats(), done)
	}
}

// allocations counts those of one lookup. The race has shown that these lookups succeed.
func (c *caches) allocations(ctx context.Context) (ours, theirs float64) {
	const runs = 1000
	key := c.layout.inside[len(c.layout.inside)/2]
	return testing.AllocsPerRun(runs, func() { _, _ = c.table.Locate(ctx, key) }), testing.AllocsPerRun(runs, c.peer.lookup(ctx, key))
}

func (c *caches) memory() []row {
	work := fmt.Sprintf("client memory a route: %s, %s", counted(len(c.layout.starts), "region"), c.shape.name)
	rows := []row{{work, byteSize, c.routeBytes, c.peerBytes, "client-go", target{}}}
	if c.shape.name == binaryKeys.name {
		rows = append(rows, limited(work+" (16 bytes)", byteSize, c.routeBytes, maxRouteBytes))
	}
	return rows
}
