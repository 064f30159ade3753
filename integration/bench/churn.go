package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"time"

	"github.com/rootmeta/rootmeta/locator"
	"github.com/rootmeta/rootmeta/region"
)

const (
	// churnPerSecond is far more changes than a master makes, except in a failover.
	churnPerSecond = 10_000
	churnPageSize  = 4096
)

// churn compares cached lookups while regions move, split and merge with those of a quiet cache.
// It feeds the client's locator directly, as a watch does, since a cluster that made so many changes
// would itself take the cores that are being measured.
func churn(ctx context.Context, t *trial) error {
	for _, regions := range sized(t, []int{1000, 100_000, 1_000_000}, []int{2000}) {
		l, err := binaryKeys.layout(ctx, regions)
		if err != nil {
			return err
		}
		c := newChurner(l)
		for _, a := range accesses {
			probes := t.probes(l, a)
			runtime.GC()
			for _, goroutines := range oneAndAllCores() {
				quiet := c.hits(ctx, t, goroutines, probes)
				rates, err := interleave(t.spinTurns(), t.profiled(fmt.Sprint(regions), c.during(quiet)), quiet)
				if err != nil {
					return err
				}
				work := fmt.Sprintf("cached lookups under %s changes/s: %s, %s, %s", commas(churnPerSecond), counted(regions, "region"), a.name, counted(goroutines, "core"))
				t.report(row{work, perSecond, rates[0], rates[1], "no changes", atLeast(2.0 / 3)})
			}
		}
	}
	return nil
}

// A churner replaces the routes of a full cache. It is also the cache's source, and has no answers.
type churner struct {
	layout  layout
	locator *locator.Locator
	table   *locator.Table
	random  *rand.Rand
	epoch   uint64
	ids     []uint64
	split   int // the region that was last split
}

var errMiss = errors.New("a lookup that was to be a hit was a miss")

func (*churner) Root(context.Context, uint64) (region.Route, string, error) {
	return region.Route{}, "", errMiss
}

func (*churner) Lookup(context.Context, locator.Query) (locator.Answer, error) {
	return locator.Answer{}, errMiss
}

func newChurner(l layout) *churner {
	c := &churner{layout: l, random: seeded(), ids: make([]uint64, len(l.starts))}
	c.locator = locator.New(c, 0)
	c.table = c.locator.Table("t")
	routes := make([]region.Route, len(l.starts))
	for i := range routes {
		routes[i] = c.route(l.starts[i], l.end(i), 0)
	}
	for page := range slices.Chunk(routes, churnPageSize) {
		c.table.Learn(page)
	}
	return c
}

func (c *churner) route(start, end string, id uint64) region.Route {
	c.epoch++
	return region.Route{
		Region: region.Region{Table: "t", UID: "t", Range: region.Range{Start: start, End: end}, ID: id},
		Server: []string{"a:1", "b:1", "c:1"}[c.epoch%3], StartCode: 1, Epoch: c.epoch,
	}
}

// change makes the nth change: by turns it moves a region, splits one, and merges that again.
func (c *churner) change(n int) {
	l, i := c.layout, c.random.IntN(len(c.ids))
	switch n % 3 {
	case 0:
		c.table.Learn([]region.Route{c.route(l.starts[i], l.end(i), c.ids[i])})
	case 1:
		c.split, c.ids[i] = i, c.epoch
		c.table.Learn([]region.Route{c.route(l.starts[i], l.inside[i], c.ids[i]), c.route(l.inside[i], l.end(i), c.ids[i])})
	case 2:
		i, c.ids[c.split] = c.split, c.epoch
		c.table.Learn([]region.Route{c.route(l.starts[i], l.end(i), c.ids[i])})
	}
}

// during keeps up the changes for as long as a side takes.
func (c *churner) during(s side) side {
	return func() (float64, error) {
		stop, stopped := make(chan struct{}), make(chan struct{})
		began := time.Now()
		go func() {
			defer close(stopped)
			for made := 0; ; {
				// With every core spinning it wakes late, and then catches up.
				for due := int(time.Since(began).Seconds() * churnPerSecond); made < due; made++ {
					c.change(made)
				}
				select {
				case <-stop:
					return
				case <-time.After(time.Millisecond):
				}
			}
		}()
		figure, err := s()
		close(stop)
		<-stopped
		return figure, err
	}
}

// hits returns lookups a second.
func (c *churner) hits(ctx context.Context, t *trial, goroutines int, probes []string) side {
	return func() (float64, error) {
		before := c.locator.Stats()
		each, _, err := spin(goroutines, 2*t.spinLength(), probes, func(batch []string) error {
			for _, key := range batch {
				if _, err := c.table.Locate(ctx, key); err != nil {
					return err
				}
			}
			return nil
		})
		if err == nil && c.locator.Stats().Lookups != before.Lookups {
			err = errMiss
		}
		return 1 / each, err
	}
}
