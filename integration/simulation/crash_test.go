package simulation

import (
	"context"
	"errors"
	"flag"
	"hash/crc32"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/integration/harness/storm"
	"github.com/rootmeta/rootmeta/internal/app/node"
	"github.com/rootmeta/rootmeta/meta"
	"github.com/rootmeta/rootmeta/region"
)

// Most tests sample the steps. `make test` takes all those of a change, and `make soak` those of a repair too.
var stride = flag.Int("stride", 11, "crash at every `n`th step; 1 is all")

// firstStep spreads the steps that different tests sample.
func firstStep(t *testing.T) int { return int(crc32.ChecksumIEEE([]byte(t.Name()))) % *stride }

// atStep has a fault strike at the nth step from now, counting from 0, and returns a channel that closes then.
func (w *world) atStep(n int, fault func()) <-chan struct{} {
	struck := make(chan struct{})
	var steps atomic.Int64
	hook := func() {
		if steps.Add(1) == int64(n)+1 {
			fault()
			close(struck)
		}
	}
	w.onStep.Store(&hook)
	return struck
}

// A trial is a change to crash in the middle of, and the way back to where it began.
type trial struct {
	table, key string
	do, undo   func(ctx context.Context, c *client.Client) error
}

func trials() map[string]trial {
	type step = func(context.Context, *client.Client) error
	reshape := func(verb func(*client.Admin, context.Context, string, string) (client.Change, error), table, key string) step {
		return func(ctx context.Context, c *client.Client) error {
			change, err := verb(c.Admin(), ctx, table, key)
			if err == nil && !change.Changed {
				return errors.New("it reported that there was nothing to do")
			}
			return err
		}
	}
	move := func(table, key string) step {
		return func(ctx context.Context, c *client.Client) error {
			route, err := freshRoute(ctx, c, table, key)
			if err != nil {
				return err
			}
			target := addresses[2]
			if route.Server == target {
				target = addresses[3]
			}
			_, err = c.Admin().Move(ctx, table, key, target)
			return err
		}
	}
	create := func(ctx context.Context, c *client.Client) error {
		return c.Admin().CreateTable(ctx, "other", client.TableSpec{Regions: 3})
	}
	fill := func(ctx context.Context, c *client.Client) error {
		err := create(ctx, c)
		if err == nil {
			_, err = c.Table("other").Put(ctx, "k", map[string]string{"v": "1"}, client.IfVersion(0))
		}
		return err
	}
	drop := func(ctx context.Context, c *client.Client) error { return c.Admin().DropTable(ctx, "other") }
	split, merge, inMeta := (*client.Admin).Split, (*client.Admin).Merge, meta.Boundary(table, "b")
	return map[string]trial{
		"create":       {region.MetaTable, inMeta, create, drop},
		"drop":         {region.MetaTable, inMeta, drop, fill},
		"split":        {table, "b", reshape(split, table, "b"), reshape(merge, table, "b")},
		"merge":        {table, "b", reshape(merge, table, "b"), reshape(split, table, "b")},
		"move":         {table, "b", move(table, "b"), move(table, "b")},
		"split .META.": {region.MetaTable, inMeta, reshape(split, region.MetaTable, inMeta), reshape(merge, region.MetaTable, inMeta)},
		"merge .META.": {region.MetaTable, inMeta, reshape(merge, region.MetaTable, inMeta), reshape(split, region.MetaTable, inMeta)},
		"move -ROOT-":  {region.RootTable, "", move(region.RootTable, ""), move(region.RootTable, "")},
	}
}

func freshRoute(ctx context.Context, c *client.Client, table, key string) (region.Route, error) {
	inspection, err := c.Admin().Inspect(ctx, table, key)
	return inspection.Route, err
}

// TestEveryChangeRollsForwardAfterACrashAtAnyStep kills the master, the region's server, or both,
// before and after each durable write, command and row edit of each kind of change.
func TestEveryChangeRollsForwardAfterACrashAtAnyStep(t *testing.T) {
	for name, trial := range trials() {
		for _, victims := range []string{"master", "server", "master and server"} {
			t.Run(name+"/"+victims, func(t *testing.T) {
				t.Parallel()
				synctest.Test(t, func(t *testing.T) { crashAtEveryStep(t, name, trial, victims) })
			})
		}
	}
}

func crashAtEveryStep(t *testing.T, name string, trial trial, victims string) {
	ctx, keys := context.Background(), storm.Keys(5)
	w := newWorld(t, 1, node.Config{}, false)
	c, random := w.dial("admin"), w.dice("client")
	must := func(what string, err error) {
		t.Helper()
		if err != nil {
			t.Fatalf("%s: %v", what, err)
		}
	}
	_, err := c.Admin().PauseBalancer(ctx)
	must("pause", errors.Join(err, c.Admin().CreateTable(ctx, table, client.TableSpec{SplitKeys: []string{"k"}})))
	if strings.HasPrefix(name, "merge") || name == "drop" {
		must("setting up", trial.undo(ctx, c))
	}
	var history storm.History
	for step := firstStep(t); ; step += *stride {
		for range 4 {
			history.Step(ctx, c.Table(table), keys, random)
		}
		owner, err := freshRoute(ctx, c, trial.table, trial.key)
		must("finding the owner", err)
		master, server := w.leader(), w.lookup(owner.Server)
		struck := w.atStep(step, func() {
			if strings.Contains(victims, "master") {
				master.kill()
			}
			if strings.Contains(victims, "server") {
				server.kill()
			}
			w.background.Go(w.heal)
		})
		must("the change", trial.do(ctx, c))
		w.onStep.Store(nil)
		time.Sleep(time.Millisecond)

		must("the layout", storm.VerifyLayout(ctx, &storm.Shaper{Client: c, Table: table}))
		for _, key := range keys {
			history.Get(ctx, c.Table(table), key)
		}
		must("the history", history.Verify())
		select {
		case <-struck:
			time.Sleep(time.Second) // for the restarted processes to join
			must("the way back", trial.undo(ctx, c))
		default:
			if step < 8 {
				t.Fatalf("the change had at most %d steps", step)
			}
			return
		}
	}
}
