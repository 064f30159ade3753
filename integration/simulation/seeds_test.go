package simulation

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/integration/internal/storm"
	"github.com/rootmeta/rootmeta/internal/node"
)

var (
	firstSeed = flag.Uint64("seed", 0, "run this seed alone or, with -seeds, start from it")
	seedCount = flag.Uint64("seeds", 0, "how many seeds to run")
)

const (
	table        = "t"
	usualSeeds   = 6
	faultsInSeed = 6
)

// TestSeeds reshapes a cluster under clients while processes crash and freeze and messages are
// delayed, dropped and repeated. Then it heals everything, and demands that all be well.
func TestSeeds(t *testing.T) {
	first, count := max(*firstSeed, 1), *seedCount
	if count == 0 && *firstSeed == 0 {
		count = usualSeeds
	}
	for seed := first; seed < first+max(count, 1); seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Cleanup(func() {
				if t.Failed() {
					t.Logf("replay with: go test ./integration/simulation -run Seeds -seed %d -count 20 -log", seed)
				}
			})
			synctest.Test(t, func(t *testing.T) { runSeed(t, seed) })
		})
	}
}

func runSeed(t *testing.T, seed uint64) {
	ctx, keys := context.Background(), storm.Keys(6)
	w := newWorld(t, seed, node.Config{CheckpointEntries: 5 + int(seed%40)}, seed%3 == 0)
	admin := w.dial("admin")
	if err := admin.Admin().CreateTable(ctx, table, client.TableSpec{}); err != nil {
		t.Fatal(err)
	}
	random := w.dice("faults")
	w.weather.Store(&weather{drop: random.Float64() / 50, repeat: random.Float64() / 10, delay: random.Float64() / 30, storeFault: float64(seed%2) * random.Float64() / 100})
	traffic := w.startTraffic(table, keys, 150*time.Millisecond)

	// Two shapers share the regions, so that their requests conflict, but not the boundaries.
	shapers := []*storm.Shaper{
		{Client: admin, Table: table, Keys: keys[:3], Random: w.dice("shaper")},
		{Client: admin, Table: table, Keys: keys[3:], Random: w.dice("shaper")},
	}
	calm, healed := context.WithCancel(ctx)
	var shaping sync.WaitGroup
	for _, shaper := range shapers {
		shaping.Go(func() {
			for ; calm.Err() == nil; time.Sleep(time.Duration(shaper.Random.IntN(400)) * time.Millisecond) {
				if err := shaper.Step(ctx); err != nil && !isStoreFault(err) {
					t.Errorf("reshaping: %v", err)
					return
				}
			}
		})
	}
	for range faultsInSeed {
		w.injectFault(random)
	}
	w.weather.Store(&weather{})
	time.Sleep(sessionTimeout) // A frozen process may yet lose its session.
	w.heal()
	healed()
	shaping.Wait()

	w.verify(traffic, table, keys)
	if _, err := admin.Admin().PauseBalancer(ctx); err != nil {
		t.Error(err)
	}
	for _, shaper := range shapers {
		if err := shaper.Verify(ctx); err != nil {
			t.Error(err)
		}
	}
}

// injectFault strikes within a few steps of whatever the cluster does next, and later restarts what is dead.
func (w *world) injectFault(random *rand.Rand) {
	all := w.all()
	victim, pause := all[random.IntN(len(all))], time.Duration(random.Int64N(int64(2*sessionTimeout)))
	if random.IntN(3) == 0 {
		victim = w.leader()
	}
	faults := []func(){
		victim.kill, victim.kill, victim.kill,
		func() { w.freeze(victim, pause) },
		func() { w.freeze(victim, pause) },
		func() { w.expire(victim) },
		func() { // A loss of power.
			for _, p := range all {
				p.kill()
			}
			w.disk.Crash()
		},
	}
	struck := w.atStep(random.IntN(40), faults[random.IntN(len(faults))])
	select {
	case <-struck:
	case <-time.After(sessionTimeout):
	}
	w.onStep.Store(nil)
	time.Sleep(time.Duration(random.Int64N(int64(sessionTimeout))))
	if random.IntN(4) > 0 {
		w.heal()
	}
}
