package simulation

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/integration/harness/storm"
	"github.com/rootmeta/rootmeta/internal/app/node"
	"github.com/rootmeta/rootmeta/region"
)

var (
	firstSeed  = flag.Uint64("seed", 0, "run this seed alone or, with -seeds, start from it")
	seedCount  = flag.Uint64("seeds", 0, "how many seeds to run")
	seedFaults = flag.Int("faults", 0, "how many faults each seed has; with 0 it draws the number")
	seedWith   = flag.String("with", "", "a feature that every seed is to have, such as messages")
)

const (
	table      = "t"
	usualSeeds = 16
	// Most seeds have one fault, and each fault has one chance in anotherFault of being followed by another.
	anotherFault = 3
	maxFaults    = 12
	// One seed in longEvery has them all.
	longEvery = 16
	// Each fault strikes the recovery from the last, until with one chance in burst everything is healed.
	burst = 8
	// recoveryBound is how soon after the healing every key must be writable. The longest wait is for
	// a message that was lost just before: its call takes ten seconds to time out.
	recoveryBound = 20 * time.Second
)

// A tally says how much the seeds did.
type tally struct {
	faults              map[string]int
	changes, operations int
	recoveries          int
	slowest             time.Duration
	shared              sharingCounts
}

// TestSeeds reshapes a cluster under clients while processes crash, freeze and are cut off, and messages
// are delayed, dropped and repeated. Then it heals everything, and demands that all be well.
func TestSeeds(t *testing.T) {
	first, count := max(*firstSeed, 1), max(*seedCount, 1)
	if *seedCount == 0 && *firstSeed == 0 {
		count = usualSeeds
	}
	sum := tally{faults: map[string]int{}}
	for seed := first; seed < first+count; seed++ {
		trySeed(t, seed, *seedWith, &sum)
	}
	if *seedCount > 0 {
		fmt.Printf("seeds %d to %d: %d changes of layout, %d operations, %d recoveries in at most %v, faults %v\n",
			first, first+count-1, sum.changes, sum.operations, sum.recoveries, sum.slowest.Round(time.Millisecond), sum.faults)
		fmt.Println(&sum.shared)
	}
}

// TestLateDeliveries runs a few seeds that are sure to have messages.
func TestLateDeliveries(t *testing.T) {
	for seed := range uint64(5) {
		trySeed(t, seed+1, "messages", &tally{faults: map[string]int{}})
	}
}

func trySeed(t *testing.T, seed uint64, with string, sum *tally) {
	var w *world
	if !t.Run(fmt.Sprint(seed), func(t *testing.T) {
		replayable(t, seed, func() { synctest.Test(t, func(t *testing.T) { w = runSeed(t, seed, with, sum) }) })
	}) {
		t.Logf("replay with: %s -seed %d -faults %d -with=%q", replayCommand(), seed, *seedFaults, with)
	} else if *showDigest && w != nil {
		fmt.Printf("seed %d: trace %x\n", seed, w.trace.sum)
	}
}

func runSeed(t *testing.T, seed uint64, with string, sum *tally) *world {
	drawn := drawFeatures(rand.New(rand.NewPCG(seed, 0)), with)
	// A short session is outlasted by more of the delays.
	session := []time.Duration{time.Second, 2 * time.Second, sessionTimeout, sessionTimeout}[seed/2%4]
	// No table that the shapers count on is busy enough to be split unasked.
	config := node.Config{CheckpointEntries: 2 + int(seed%11), SessionTimeout: session, SplitRate: 100_000, BalanceEvery: time.Duration(1+seed%5) * time.Second}
	w := newWorld(t, seed, config, seed%3 == 0, func(w *world) { w.sharing = seed%5 < 3 })
	r := &run{scene: newScene(t, w), keys: storm.Keys(6)}
	r.create(table, client.TableSpec{})
	// Two shapers share the regions, so that their requests conflict, but not the boundaries.
	r.shapers = []*storm.Shaper{
		{Client: r.client, Table: table, Keys: r.keys[:3], Random: w.dice("shaper")},
		{Client: r.client, Table: table, Keys: r.keys[3:], Random: w.dice("shaper")},
	}
	r.traffic = w.startTraffic(table, r.keys, 150*time.Millisecond)
	var verifiers []func()
	for _, f := range drawn {
		t.Log("with", f.name)
		if verify := f.start(r); verify != nil {
			verifiers = append(verifiers, verify)
		}
	}
	random := w.dice("faults")
	sky, stopShaping := drawWeather(random), startShaping(t, r.shapers)
	for left := faultCount(seed, random); left > 0; left-- {
		if t.Failed() {
			left = 1 // The clients stop only after a healing.
		}
		w.weather.Store(sky)
		if kind := w.injectFault(random); kind != "" {
			sum.faults[kind]++
		}
		if left == 1 || random.IntN(burst) == 0 {
			w.weather.Store(&weather{})
			w.healForGood()
			sum.recoveries++
			sum.slowest = max(sum.slowest, w.expectWritable(r.keys))
		}
	}
	sum.changes += stopShaping()
	r.stop()

	w.verify(r.traffic, table, r.keys)
	sum.operations += r.traffic.history.Len() + int(r.operations.Load())
	r.did(r.admin.PauseBalancer(r.ctx))
	awaitServers(r.client, r.tables)
	for _, verify := range verifiers {
		verify()
	}
	if err := storm.VerifyLayout(r.ctx, r.shapers...); err != nil {
		t.Error(err)
	}
	sum.shared.add(&w.shared)
	return w
}

func faultCount(seed uint64, random *rand.Rand) int {
	if *seedFaults > 0 {
		return *seedFaults
	}
	if seed%longEvery == longEvery-1 {
		return maxFaults
	}
	n := 1
	for n < maxFaults && random.IntN(anotherFault) == 0 {
		n++
	}
	return n
}

// expectWritable writes a row beside each key, which is in the same region, and returns how long that took.
func (w *world) expectWritable(keys []string) time.Duration {
	began := time.Now()
	ctx, cancel := context.WithTimeout(context.Background(), recoveryBound)
	defer cancel()
	rows := w.dial("newcomer").Table(table)
	var writers sync.WaitGroup
	for _, key := range keys {
		writers.Go(func() {
			if _, err := rows.Put(ctx, key+"\x00beside", map[string]string{"v": "1"}); err != nil {
				w.t.Errorf("after the healing: %v", err)
			}
		})
	}
	writers.Wait()
	return time.Since(began)
}

// awaitServers gives the master time for its next try at a region that failed to open just before the
// healing. No client has waited for that region if it holds none of their keys.
func awaitServers(c *client.Client, tables []string) {
	const maxWait = 10 * time.Second // twice the longest pause between tries
	deadline := time.Now().Add(maxWait)
	for _, name := range append([]string{region.MetaTable, region.CatalogTable, region.HistoryTable}, tables...) {
		for waiting := true; waiting && time.Now().Before(deadline); {
			waiting = false
			for route, err := range c.Table(name).Routes(context.Background(), region.Range{}) {
				if waiting = err != nil || route.Server == ""; waiting {
					time.Sleep(100 * time.Millisecond)
					break
				}
			}
		}
	}
}

// startShaping sets shapers to work. Stop waits for the changes in flight, and returns how many were made.
func startShaping(t *testing.T, shapers []*storm.Shaper) (stop func() int) {
	var stopped atomic.Bool
	var changes atomic.Int64
	var shaping sync.WaitGroup
	for _, shaper := range shapers {
		shaping.Go(func() {
			for !stopped.Load() {
				if err := shaper.Step(context.Background()); err != nil {
					t.Errorf("reshaping: %v", err)
					return
				}
				changes.Add(1)
				time.Sleep(time.Duration(shaper.Random.IntN(800)) * time.Millisecond)
			}
		})
	}
	return func() int {
		stopped.Store(true)
		shaping.Wait()
		return int(changes.Load())
	}
}
