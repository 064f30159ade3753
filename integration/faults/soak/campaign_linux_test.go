package soak

import (
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/rootmeta/rootmeta/integration/harness"
)

const (
	// windowFaults is how many faults pass between two checks.
	windowFaults = 20
	// A fault that has not bitten after maxWaitForBite is healed, and does not count. The slice, which
	// needs every one of its own, plays it again.
	maxWaitForBite = 2 * sessionTimeout
	maxReplays     = 20
	pollEvery      = 50 * time.Millisecond
)

// slice is what runs without flags: rounds of kinds that strike together. It leaves cut links to
// package partition, and to package processes signals on a directory and whatever restarts Java.
var slice = map[storeKind][][]string{
	directory: {{"failed syncs", "clock forward"}, {"full store", "clock back"}, {"slow syncs", "ZooKeeper leader frozen"}, {"full cache", "flipped bit"}},
	s3:        {{"failed syncs", "clock back"}, {"freeze", "slow syncs"}, {"full store", "kill"}, {"deaf", "own server frozen"}},
	postgres:  {{"database crash", "kill"}, {"promotion", "freeze"}, {"cut from the store", "flipped bit"}},
}

// A campaign strikes one cluster.
type campaign struct {
	*cluster
	work   *workload
	random *rand.Rand
	diary  *log.Logger
	kinds  []kind // those that apply
	deck   []kind
	leader *member
	began  time.Time

	bitten, missed map[string]int
	total, pairs   int
	samples        []sample
}

// run plays a campaign until a number of faults have bitten, or with 0 the slice.
func run(t *testing.T, store storeKind, seed uint64, faults int) {
	dir := makeLogDir(t, store, seed, faults)
	diary, err := os.Create(filepath.Join(dir, "campaign.log"))
	must(t, err)
	defer diary.Close()
	zooKeepers := 3
	if faults == 0 && store != directory { // Those have no election, and Java is most of what the slice costs.
		zooKeepers = 1
	}
	c := &campaign{
		cluster: startCluster(t, store, zooKeepers, dir), diary: log.New(diary, "", log.Ltime|log.Lmicroseconds),
		random: rand.New(rand.NewPCG(seed, uint64(len(store)))), began: time.Now(), bitten: map[string]int{}, missed: map[string]int{},
	}
	defer func() {
		if t.Failed() {
			c.keepEvidence()
		}
	}()
	c.chooseKinds(faults > 0)
	c.work = newWorkload(c.cluster, seed, c.diary)
	defer c.work.abort()
	c.work.start()
	c.awaitRecovery()
	if faults == 0 {
		c.playSlice()
	} else {
		c.playCampaign(faults)
	}
	c.await("a savepoint and a migration", func() bool { return c.work.restores.Load() > 0 && c.work.migrations.Load() > 0 })
	c.check()
	c.summarize(seed)
	c.expectLevel()
	if faults > 0 {
		c.expectBoundedFences()
		c.work.start()
		c.check()
	}
}

func (c *campaign) chooseKinds(all bool) {
	for _, k := range kinds {
		var lack error
		if k.lacks != nil {
			lack = k.lacks(c.cluster)
		}
		switch {
		case onlyOn[k.name] != nil && !slices.Contains(onlyOn[k.name], c.kind):
		case k.name == "full store" && *diskFlag != "":
		case lack == nil:
			c.kinds = append(c.kinds, k)
		case all:
			c.t.Fatalf("this machine does not allow the fault %q: %v", k.name, lack)
		default:
			c.t.Logf("leaving out the fault %q: %v", k.name, lack)
		}
	}
}

func (c *campaign) playSlice() {
	for _, names := range slice[c.kind] {
		round := slices.DeleteFunc(slices.Clone(c.kinds), func(k kind) bool { return !slices.Contains(names, k.name) })
		for replays := 0; len(round) > 0; replays++ {
			if replays == maxReplays {
				c.t.Fatalf("the fault %q never bit", round[0].name)
			}
			c.play(round, 0)
			round = slices.DeleteFunc(round, func(k kind) bool { return c.bitten[k.name] > 0 })
		}
	}
}

func (c *campaign) playCampaign(faults int) {
	for checked := 0; c.total < faults; {
		round := []kind{c.draw()}
		if c.random.IntN(2) == 0 {
			round = append(round, c.draw())
		}
		// Some end within a lease, and some outlast a session.
		c.play(round, oneOf(c.random, sessionTimeout/10, sessionTimeout/3, sessionTimeout*3/4, sessionTimeout*5/4, sessionTimeout*9/4))
		if c.total >= checked+windowFaults && c.total < faults {
			checked = c.total
			c.check()
			c.work.start()
		}
	}
	for _, k := range c.kinds {
		if c.bitten[k.name] == 0 && c.missed[k.name] > 1 {
			c.t.Errorf("the fault %q never bit", k.name)
		}
	}
}

// draw deals from a shuffled deck, so that no kind is rare by chance.
func (c *campaign) draw() kind {
	if len(c.deck) == 0 {
		for _, k := range c.kinds {
			c.deck = append(c.deck, slices.Repeat([]kind{k}, k.weight)...)
		}
		c.random.Shuffle(len(c.deck), func(i, j int) { c.deck[i], c.deck[j] = c.deck[j], c.deck[i] })
	}
	k := c.deck[0]
	c.deck = c.deck[1:]
	return k
}

// victim picks whom a kind strikes. A standby is worth striking only to end it.
func (c *campaign) victim(k kind, random *rand.Rand, taken []party) (party, *member) {
	var m *member
	switch k.target {
	case theZooKeeper:
		return zooKeeper, nil
	case theStoreDisk:
		return theStore, nil
	case aMortal:
		m = oneOf(random, slices.DeleteFunc(c.members(), func(m *member) bool { return m.elder || slices.Contains(taken, m.name) })...)
	case aProgram:
		m = oneOf(random, slices.DeleteFunc(slices.Clone(c.programs), func(m *member) bool { return slices.Contains(taken, m.name) })...)
	default:
		choices := slices.Clone(c.servers)
		if k.target == aMember {
			choices = append(choices, c.leader, c.leader)
		}
		m = oneOf(random, slices.DeleteFunc(choices, func(m *member) bool { return slices.Contains(taken, m.name) })...)
	}
	return m.name, m
}

// play strikes, holds the faults for a time and until they bite, heals them, and waits for the cluster to recover.
func (c *campaign) play(round []kind, hold time.Duration) {
	type blow struct {
		fault
		kind   string
		bitten bool
	}
	var blows []*blow
	var victims []party
	random := rand.New(rand.NewPCG(c.random.Uint64(), 0)) // What is drawn here depends on who leads.
	for _, k := range round {
		if name, m := c.victim(k, random, victims); !slices.Contains(victims, name) {
			c.diary.Printf("fault %d: %s: %s, for %v; %s leads", c.total+len(blows)+1, k.name, name, hold, c.leader.name)
			b := &blow{fault: k.strike(c.cluster, m, random), kind: k.name}
			if b.detail != "" {
				c.diary.Print("  ", b.detail)
			}
			blows, victims = append(blows, b), append(victims, name)
		}
	}
	struck := time.Now()
	c.await("the faults to run their course", func() bool {
		over := time.Since(struck) >= hold
		for _, b := range blows {
			if b.sustain != nil {
				b.sustain()
			}
			b.bitten = b.bitten || b.bit()
			over = over && (b.bitten || !b.sure && time.Since(struck) >= maxWaitForBite)
		}
		return over
	})
	before := c.total
	for _, b := range blows {
		if b.heal(); b.bitten {
			c.bitten[b.kind]++
			c.total++
		} else {
			c.missed[b.kind]++
			c.diary.Printf("%s did not bite", b.kind)
		}
	}
	if c.total == before+2 {
		c.pairs++
	}
	c.diary.Print("healed")
	c.restart()
	c.awaitRecovery()
	c.diary.Print("recovered")
}

// restart starts the members that faults have ended.
func (c *campaign) restart() {
	var down []*member
	for _, m := range c.members() {
		if m.leaving != nil {
			if status := m.leaving.Wait(); status != 0 {
				c.t.Fatalf("after SIGTERM %s has the exit status %d; see %s", m.name, status, m.leaving.LogFile)
			}
			m.leaving = nil
		}
		if m.Process == nil {
			down = append(down, m)
		}
	}
	c.start(down...)
	for _, m := range down {
		c.diary.Printf("%s now logs to %s", m.name, filepath.Base(m.LogFile))
	}
}

func (c *campaign) awaitRecovery() {
	ahead := c.work.further()
	c.await("the clients to go on", ahead)
	c.await("every member to be at work", func() bool {
		c.leader = c.whole()
		return c.leader != nil
	})
}

// await waits for a condition, and fails as soon as a client has or a member has died.
func (c *campaign) await(what string, holds func() bool) {
	c.t.Helper()
	for deadline := time.Now().Add(harness.Patience); !holds(); time.Sleep(pollEvery) {
		c.expectNoFailure()
		if time.Now().After(deadline) {
			c.t.Fatalf("after %d faults: waited %v for %s", c.total, harness.Patience, what)
		}
	}
}

func (c *campaign) expectNoFailure() {
	c.t.Helper()
	for _, m := range c.members() {
		if m.Process != nil && m.Exited() {
			c.t.Fatalf("after %d faults: %s ended by itself; see %s", c.total, m.name, m.LogFile)
		}
	}
	if err := c.work.failure(); err != nil {
		c.t.Fatalf("after %d faults: %v", c.total, err)
	}
}

// check stops the clients, verifies what they saw and what is stored, and measures the cluster at rest.
func (c *campaign) check() {
	c.await("the clients to pause", c.work.pause())
	c.work.verify()
	c.expectNoFailure()
	s := c.measure()
	c.samples = append(c.samples, s)
	line := fmt.Sprintf("%s: %d faults in %v, %d operations, %d calls; %v", c.kind, c.total, time.Since(c.began).Round(time.Second), c.work.history.Len(), c.work.calls.Len(), s)
	c.diary.Print(line)
	c.t.Log(line)
}
