package soak

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/rootmeta/rootmeta/integration/harness/bridge"
)

// A kind is one way to hurt a cluster.
type kind struct {
	name string
	// weight is how often it comes in each pass through the kinds.
	weight int
	target target
	// lacks, if set, returns why this machine does not allow it.
	lacks func(*cluster) error
	// The member is nil if the target is none.
	strike func(*cluster, *member, *rand.Rand) fault
}

// A target is whom a kind strikes. Two faults at once never have the same victim.
type target int

const (
	aMember target = iota
	aMortal        // a member that is no elder
	aServer
	aProgram // on Join
	theZooKeeper
	theStoreDisk
)

// A fault is in force until it is healed.
type fault struct {
	detail string
	// bit reports whether the cluster has been seen to run into it.
	bit  func() bool
	heal func()
	// sure says that it bites whatever the clients do, and so is waited for.
	sure bool
	// sustain, if set, is called again and again until it is healed.
	sustain func()
}

var kinds = []kind{
	{"kill", 10, aMortal, nil, kill},
	{"terminate", 4, aMortal, nil, terminate},
	{"freeze", 10, aMember, nil, freeze},
	{"stutter", 4, aMember, nil, stutter},
	{"deaf", 3, aMember, lacksNamespaces, oneWay((*bridge.Bridge[party]).Deafen)},
	{"mute", 3, aMember, lacksNamespaces, oneWay((*bridge.Bridge[party]).Mute)},
	{"own server frozen", 2, aProgram, nil, freeze},
	{"own server cut off", 2, aProgram, lacksNamespaces, cutFromAll},
	{"cut from ZooKeeper", 4, aMember, lacksNamespaces, cutFrom(zooKeeper)},
	{"cut from the master", 4, aServer, lacksNamespaces, cutFrom("master1", "master2")},
	{"cut from the store", 4, aMember, lacksNamespaces, cutFrom(theStore)},
	{"cut from clients", 4, aMember, lacksNamespaces, cutFrom(clients)},
	{"cut from all", 4, aMember, lacksNamespaces, cutFromAll},
	{"ZooKeeper leader frozen", 2, theZooKeeper, nil, freezeZooKeeperLeader},
	{"ZooKeeper leader killed", 1, theZooKeeper, nil, killZooKeeperLeader},
	{"ZooKeeper wipe", 1, theZooKeeper, nil, wipeZooKeeper},
	{"clock forward", 4, aMember, lacksClocks, jump(1)},
	{"clock back", 4, aMember, lacksClocks, jump(-1)},
	{"failed syncs", 8, aMember, lacksSeccomp, failSyncs},
	{"slow syncs", 6, aMember, lacksSeccomp, slowSyncs},
	{"full store", 4, theStoreDisk, lacksNamespaces, fillStore},
	{"flipped bit", 4, theStoreDisk, nil, flipBit},
	{"full cache", 4, aServer, lacksNamespaces, fillCache},
	{"database crash", 12, theStoreDisk, nil, crashDatabase},
	{"promotion", 6, theStoreDisk, nil, promoteStandby},
}

// onlyOn has the stores of the kinds that not every store can have.
var onlyOn = map[string][]storeKind{
	"cut from the store": {s3, postgres},
	"failed syncs":       {directory, s3},
	"slow syncs":         {directory, s3},
	"full store":         {directory, s3},
	"database crash":     {postgres},
	"promotion":          {postgres},
}

func lacksNamespaces(c *cluster) error {
	if c.network == nil {
		return errors.New("it needs namespaces")
	}
	return nil
}

func lacksClocks(*cluster) error {
	if runtime.GOARCH != "amd64" {
		return errors.New("it needs amd64")
	}
	return nil
}

func lacksSeccomp(c *cluster) error {
	if c.kind == directory {
		return c.noSeccomp
	}
	return nil
}

func oneOf[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// kill and terminate leave the member down. It is started again when every fault has been healed.
func kill(_ *cluster, m *member, _ *rand.Rand) fault {
	p := m.Process
	m.Process = nil
	p.Kill()
	return fault{bit: p.Exited, heal: func() {}}
}

func terminate(c *cluster, m *member, _ *rand.Rand) fault {
	stopping := logs(c.t, "stopping", m)
	m.leaving, m.Process = m.Process, nil
	m.leaving.Signal(syscall.SIGTERM)
	return fault{sure: true, bit: stopping, heal: func() {}}
}

func freeze(_ *cluster, m *member, _ *rand.Rand) fault {
	m.Signal(syscall.SIGSTOP)
	return fault{
		bit: func() bool {
			status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", m.PID()))
			return strings.Contains(string(status), "T (stopped)")
		},
		heal: func() { m.Signal(syscall.SIGCONT) },
	}
}

// stutter lets a member run for a quarter of the time.
func stutter(_ *cluster, m *member, _ *rand.Rand) fault {
	ticks := 0
	return fault{bit: func() bool { return ticks > 4 }, heal: func() { m.Signal(syscall.SIGCONT) }, sustain: func() {
		if ticks++; ticks%4 == 0 {
			m.Signal(syscall.SIGCONT)
		} else {
			m.Signal(syscall.SIGSTOP)
		}
	}}
}

// oneWay stops the calls to a member, or from it, and not the others.
func oneWay(block func(*bridge.Bridge[party], party, string) (heal func())) func(*cluster, *member, *rand.Rand) fault {
	return func(c *cluster, m *member, _ *rand.Rand) fault {
		others := append(c.peersOf(m), clients)
		return fault{bit: func() bool { return c.network.Retransmitting(m.name, others...) }, heal: block(c.network, m.name, port)}
	}
}

func (c *cluster) peersOf(m *member) (peers []party) {
	for _, other := range c.members() {
		if other != m {
			peers = append(peers, other.name)
		}
	}
	return peers
}

func cutFrom(others ...party) func(*cluster, *member, *rand.Rand) fault {
	return func(c *cluster, m *member, _ *rand.Rand) fault {
		return fault{bit: func() bool { return c.network.Retransmitting(m.name, others...) }, heal: c.network.Cut(c.t, m.name, others...)}
	}
}

// cutFromAll spares the clients, who can then be misled.
func cutFromAll(c *cluster, m *member, random *rand.Rand) fault {
	others := append(c.peersOf(m), zooKeeper)
	if c.kind != directory {
		others = append(others, theStore)
	}
	return cutFrom(others...)(c, m, random)
}

func killZooKeeperLeader(c *cluster, _ *member, _ *rand.Rand) fault {
	old := c.zooKeeperLeader()
	c.zooKeeper.Stop(old)
	return election(c, old, func() { c.zooKeeper.Start(old) })
}

func freezeZooKeeperLeader(c *cluster, _ *member, _ *rand.Rand) fault {
	old := c.zooKeeperLeader()
	c.zooKeeper.Signal(syscall.SIGSTOP, old)
	return election(c, old, func() { c.zooKeeper.Signal(syscall.SIGCONT, old) })
}

func election(c *cluster, old int, heal func()) fault {
	return fault{sure: true, heal: heal, bit: func() bool {
		leader, elected := c.zooKeeper.Leader()
		return elected && leader != old
	}}
}

// wipeZooKeeper has bitten once it returns, since the nodes serve again from empty directories.
func wipeZooKeeper(c *cluster, _ *member, _ *rand.Rand) fault {
	c.zooKeeper.Wipe()
	return fault{bit: func() bool { return true }, heal: func() {}}
}

// jump sets a wall clock wrong, and healing is a jump the other way. The Date of a reply shows what the member believes.
func jump(sign int) func(*cluster, *member, *rand.Rand) fault {
	return func(c *cluster, m *member, random *rand.Rand) fault {
		offset := time.Duration(sign) * oneOf(random, 5*time.Second, 5*time.Minute, 2*time.Hour, 400*24*time.Hour)
		m.clock.set(offset)
		return fault{
			detail: offset.String(),
			bit: func() bool {
				earliest := time.Now().Add(offset).Truncate(time.Second)
				_, header, _ := m.get(c.t.Context(), "/healthz")
				believed, err := http.ParseTime(header.Get("Date"))
				return err == nil && !believed.Before(earliest) && !believed.After(time.Now().Add(offset))
			},
			heal: func() { m.clock.set(0) },
		}
	}
}

func failSyncs(_ *cluster, m *member, random *rand.Rand) fault {
	return spoilSyncs(m, ailment{every: oneOf[int64](random, 1, 1, 2, 5)})
}

func slowSyncs(_ *cluster, m *member, random *rand.Rand) fault {
	return spoilSyncs(m, ailment{every: oneOf[int64](random, 1, 3), delay: oneOf(random, sessionTimeout/20, sessionTimeout/3, sessionTimeout*3/2)})
}

func spoilSyncs(m *member, a ailment) fault {
	before := m.syncs.spoiled.Load()
	m.syncs.ailment.Store(&a)
	return fault{
		detail: fmt.Sprintf("1 in %d, delay %v", a.every, a.delay),
		bit:    func() bool { return m.syncs.spoiled.Load() > before },
		heal:   func() { m.syncs.ailment.Store(nil) },
	}
}

func fillStore(c *cluster, _ *member, _ *rand.Rand) fault {
	refusals := func() (n int64) {
		for _, m := range c.members() {
			n += m.syncs.full.Load()
		}
		return n
	}
	before, logged := refusals(), logs(c.t, "no space left", c.members()...)
	c.disk.shrink()
	return fault{bit: func() bool { return refusals() > before || logged() }, sustain: c.disk.topUp, heal: c.disk.free}
}

// fillCache takes the last bytes only after a moment, since Badger dies if they go in the midst of a write.
func fillCache(c *cluster, m *member, _ *rand.Rand) fault {
	refused, began := logs(c.t, "MiB free", c.members()...), time.Now()
	m.cache.shrink()
	return fault{bit: refused, heal: m.cache.free, sustain: func() {
		if time.Since(began) > sessionTimeout/2 {
			m.cache.topUp()
		}
	}}
}
