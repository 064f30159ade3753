package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// The suites of doors time every feature through every interface. Each varies one thing of the base case: the Go
// client, 64 callers, values of 100 bytes, and 1,000 regions on a directory. A row is a ratio to the case without that
// thing, so a gap stands out. They have no targets, which belong to the suites that go into one subject.
const (
	smallBytes = 100
	largeBytes = 100_000
	briefTurn  = 100 * time.Millisecond
	// A longTurn is for work whose calls are slow, or whose cost comes later, with a checkpoint.
	longTurn = 250 * time.Millisecond
)

// A cell is one feature through one door of one site.
type cell struct {
	site    *site
	door    string
	feature feature
	callers int
}

func (c cell) exists() bool { return c.feature.offered(c.site.doors[c.door]) }

// turn returns the side whose figure is rows or calls a second.
func (c cell) turn(ctx context.Context, t *trial) side {
	length := sized(t, c.site.turn, 10*time.Millisecond)
	name := strings.Join([]string{c.site.name, c.feature.name, c.door, fmt.Sprint(c.callers)}, " ")
	return t.profiled(name, func() (float64, error) {
		var done atomic.Int64
		var group errgroup.Group
		began := time.Now()
		for number := range c.callers {
			first := true
			more := func() bool {
				if !first && time.Since(began) > length {
					return false
				}
				first = false
				done.Add(1)
				return true
			}
			group.Go(func() error { return c.feature.run(ctx, caller{c.site, c.site.doors[c.door], number, more}) })
		}
		if err := cmp.Or(group.Wait(), c.site.awaitMessages(ctx)); err != nil {
			return 0, fmt.Errorf("%s: %w", name, err)
		}
		return float64(done.Load()) * float64(max(1, c.feature.rows)) / time.Since(began).Seconds(), nil
	})
}

// A variant is a cell that differs from another in what its label says.
type variant struct {
	label string
	cell
}

// vary lets a cell and those of its variants that exist take turns, and reports each beside it.
func (t *trial) vary(ctx context.Context, base variant, variants ...variant) error {
	variants = slices.DeleteFunc(variants, func(v variant) bool { return !v.exists() })
	if len(variants) == 0 {
		return nil
	}
	sides := []side{base.turn(ctx, t)}
	for _, v := range variants {
		sides = append(sides, v.turn(ctx, t))
	}
	rates, err := interleave(sized(t, 3, 1), sides...)
	if err != nil {
		return err
	}
	for i, v := range variants {
		work := fmt.Sprintf("%s: %s", v.feature.name, v.door)
		if v.label != "" {
			work += ", " + v.label
		}
		t.report(row{work, perSecond, rates[i+1], rates[0], base.label, target{}})
	}
	return nil
}

// varySite reports some features of other sites, through one door, beside those of a base.
func (t *trial) varySite(ctx context.Context, door string, chosen []feature, base *site, others ...*site) error {
	for _, f := range chosen {
		var variants []variant
		for _, s := range others {
			variants = append(variants, variant{s.name, cell{s, door, f, manyCallers}})
		}
		if err := t.vary(ctx, variant{base.name, cell{base, door, f, manyCallers}}, variants...); err != nil {
			return err
		}
	}
	return nil
}

// doors times each feature beside the plain one that it builds on, and then through the other interfaces.
func doors(ctx context.Context, t *trial) error {
	s, err := t.site(ctx, t.basePlan("the base"))
	if err != nil {
		return err
	}
	inGo := func(label string, f feature) variant { return variant{label, cell{s, goDoor, f, manyCallers}} }
	for _, family := range [][]feature{
		{getting, scanning, querying},
		{putting, swapping, batchingRows, calling},
		{calling, callingOnce, sending, hearing},
	} {
		var variants []variant
		for _, f := range family[1:] {
			variants = append(variants, inGo("", f))
		}
		if err := t.vary(ctx, inGo(family[0].name, family[0]), variants...); err != nil {
			return err
		}
	}
	for _, f := range features {
		var variants []variant
		for _, door := range []string{httpDoor, gatewayDoor, ownerDoor} {
			variants = append(variants, variant{"", cell{s, door, f, manyCallers}})
		}
		if err := t.vary(ctx, inGo(goDoor, f), variants...); err != nil {
			return err
		}
	}
	return nil
}

// doorShapes has one region in place of many, and one caller.
func doorShapes(ctx context.Context, t *trial) error {
	lone := t.basePlan("1 region")
	lone.regions = 1
	sites, err := t.sites(ctx, t.basePlan("the base"), lone)
	if err != nil {
		return err
	}
	for _, f := range features {
		err := t.vary(ctx, variant{sites[0].name, cell{sites[0], goDoor, f, manyCallers}},
			variant{lone.name, cell{sites[1], goDoor, f, manyCallers}}, variant{"1 caller", cell{sites[0], goDoor, f, 1}})
		if err != nil {
			return err
		}
	}
	return nil
}

// doorSizes has values that are a thousand times as large. So at a ratio of 0.01, ten times the bytes pass.
func doorSizes(ctx context.Context, t *trial) error {
	large := t.basePlan("100 kB")
	large.valueBytes, large.keys, large.turn = largeBytes, sized(t, 1024, 128), longTurn
	sites, err := t.sites(ctx, t.basePlan("100 B"), large)
	if err != nil {
		return err
	}
	for _, door := range []string{goDoor, httpDoor, ownerDoor} {
		if err := t.varySite(ctx, door, []feature{getting, querying, putting, calling}, sites[0], sites[1]); err != nil {
			return err
		}
	}
	return nil
}

// doorCache has rows that are in chunks and not in the memtable: with room for all in the cache, and for a quarter.
func doorCache(ctx context.Context, t *trial) error {
	cached := t.basePlan("in the cache")
	cached.regions, cached.valueBytes, cached.keys, cached.checkpointed = 16, 1000, sized(t, 128_000, 2000), true
	recent, beyond := cached, cached
	recent.name, recent.keys, recent.checkpointed = "in the memtable", cached.keys/10, false
	beyond.name, beyond.turn = "4 times the cache", longTurn
	beyond.env = []string{fmt.Sprint("ROOTMETA_CACHE_SIZE=", max(cached.keys*cached.valueBytes/4, 1<<20))}
	d, err := t.database(ctx)
	if err != nil {
		return err
	}
	remote := beyond
	remote.name, remote.store = "4 times the cache, on PostgreSQL", d.url()
	if remote.zooKeeper, err = t.zooKeeper(ctx); err != nil {
		return err
	}
	sites, err := t.sites(ctx, cached, recent, beyond, remote)
	if err != nil {
		return err
	}
	return t.varySite(ctx, goDoor, []feature{getting, scanning, putting}, sites[0], sites[1:]...)
}

// doorTLS calls with a user's token, whose grants are checked.
func doorTLS(ctx context.Context, t *trial) error {
	secured := t.basePlan("TLS and a token")
	secured.secured = true
	sites, err := t.sites(ctx, t.basePlan("neither"), secured)
	if err != nil {
		return err
	}
	if err := t.varySite(ctx, goDoor, features, sites[0], sites[1]); err != nil {
		return err
	}
	for _, door := range []string{httpDoor, gatewayDoor, ownerDoor} {
		if err := t.varySite(ctx, door, []feature{getting, calling}, sites[0], sites[1]); err != nil {
			return err
		}
	}
	return nil
}

// doorPostgres and doorBucket have the same processes on each side, since standalone takes only a directory.
func doorPostgres(ctx context.Context, t *trial) error {
	d, err := t.database(ctx)
	if err != nil {
		return err
	}
	p := t.basePlan("PostgreSQL")
	p.store = d.url()
	return t.besideDirectory(ctx, p, features)
}

func doorBucket(ctx context.Context, t *trial) error {
	b, err := t.bucket(ctx)
	if err != nil {
		return err
	}
	p := t.basePlan("MinIO")
	p.store, p.env, p.keys = b.location, b.env, sized(t, 1000, 256)
	// On so many regions, each row of a batch is a request to the bucket, and one turn of batches takes many seconds.
	return t.besideDirectory(ctx, p, slices.DeleteFunc(slices.Clone(features), func(f feature) bool { return f.name == batchingRows.name }))
}

func (t *trial) besideDirectory(ctx context.Context, p plan, chosen []feature) (err error) {
	if p.zooKeeper, err = t.zooKeeper(ctx); err != nil {
		return err
	}
	base := p
	base.name, base.store, base.env = "a directory", t.newPath("store"), nil
	sites, err := t.sites(ctx, base, p)
	if err != nil {
		return err
	}
	return t.varySite(ctx, goDoor, chosen, sites[0], sites[1])
}

// doorCommands runs one command at a time, beside one that only starts the program.
func doorCommands(ctx context.Context, t *trial) error {
	s, err := t.site(ctx, t.basePlan("the base"))
	if err != nil {
		return err
	}
	path, err := t.build(ctx, "rootmeta", "github.com/rootmeta/rootmeta/cmd/rootmeta")
	if err != nil {
		return err
	}
	s.doors[commandDoor] = s.commandDoor(path)
	running := func(name, program string, args ...string) variant {
		f := feature{name: name, offered: always, run: repeated(func(ctx context.Context, _ caller) error {
			return second(output(ctx, program, args...))
		})}
		return variant{"", cell{s, commandDoor, f, 1}}
	}
	empty, version := running("true", "true"), running("version", path, "version")
	empty.label = "true"
	if err := t.vary(ctx, empty, version); err != nil {
		return err
	}
	var variants []variant
	for _, f := range features {
		f.rows = 1 // The figure is commands a second.
		variants = append(variants, variant{"", cell{s, commandDoor, f, 1}})
	}
	version.label = "version"
	return t.vary(ctx, version, variants...)
}
