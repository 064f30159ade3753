package partition

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/integration/harness"
	"github.com/rootmeta/rootmeta/integration/harness/fixture"
	"github.com/rootmeta/rootmeta/integration/harness/fleet"
	"github.com/rootmeta/rootmeta/integration/harness/storm"
	"github.com/rootmeta/rootmeta/internal/coord"
	"github.com/rootmeta/rootmeta/internal/rpc"
)

const (
	sessionTimeout = 2 * time.Second
	stormSeed      = 1
	stormPause     = 40 * time.Millisecond
	// A starved server may be given up with all its links whole, which spoils a scenario that expects it to stay.
	maxTries = 3
)

// A party is one end of a link: a process, or one of these.
type party string

const (
	clients   party = "clients"
	zooKeeper party = "zookeeper"
	store     party = "store"
)

var (
	masters = []party{"master1", "master2"}
	servers = []party{"server1", "server2", "server3"}
)

// A network joins parties, and can part them.
type network interface {
	// expose returns the address at which all reach a program that listens on the test's loopback.
	expose(name party, address string) string
	launch(f *fleet.Fleet, name party, role string) *fleet.Process
	// cut silences, in both directions, the links between one party and some others. One cut is in force at a time.
	cut(t *testing.T, one party, others ...party) (heal func())
}

// A cluster is what the scenarios share.
type cluster struct {
	network   network
	processes map[party]*fleet.Process
	dial      func() *client.Client
	client    *client.Client
	zooKeeper *coord.ZooKeeper
	pool      *rpc.Pool
	storm     *storm.Storm // nil until a scenario wants it
	writes    int
}

func startCluster(t *testing.T, n network) *cluster {
	var hosts []string
	for _, address := range fixture.ZooKeeperEnsemble(t, 3).Hosts() {
		hosts = append(hosts, n.expose(zooKeeper, address))
	}
	endpoint, bucket := fixture.MinIO(t)
	t.Setenv("AWS_ENDPOINT_URL", "http://"+n.expose(store, strings.TrimPrefix(endpoint, "http://")))
	t.Setenv("NO_PROXY", "*")
	f := &fleet.Fleet{
		T: t, Binary: program, ZK: "zk://" + strings.Join(hosts, ",") + "/test", Store: "s3://" + bucket + "/test",
		Flags: []string{"--session-timeout", sessionTimeout.String(), "--checkpoint-entries", "40"},
	}
	c := &cluster{network: n, processes: map[party]*fleet.Process{}, dial: func() *client.Client { return harness.At(f.T, f.ZK).Client }}
	for role, names := range map[string][]party{"master": masters, "regionserver": servers} {
		for _, name := range names {
			c.processes[name] = n.launch(f, name, role)
		}
	}
	for _, p := range c.processes {
		f.Await(p)
	}

	var err error
	c.zooKeeper, err = coord.Dial(t.Context(), f.ZK, coord.Options{})
	must(t, err)
	c.client, c.pool = c.dial(), rpc.NewPool(rpc.Credentials{})
	t.Cleanup(func() {
		_ = c.zooKeeper.Close()
		_ = c.pool.Close()
	})
	(&scene{cluster: c, t: t}).awaitWhole()
	// Only a failover may then move a marker.
	_, err = c.client.Admin().PauseBalancer(t.Context())
	must(t, err)
	must(t, c.client.Admin().CreateTable(t.Context(), markerTable, client.TableSpec{SplitKeys: []string{otherKey}}))
	return c
}

// run plays scenarios one after another on one cluster, and then checks all that its clients saw.
func run(t *testing.T, n network, scenarios []scenario) {
	c := startCluster(t, n)
	for _, s := range scenarios {
		if !s.calm && c.storm == nil {
			var err error
			c.storm, err = storm.Start(t.Context(), c.dial, "storm", stormSeed, stormPause)
			must(t, err)
		}
		if !t.Run(s.name, func(t *testing.T) { c.play(t, s) }) {
			break
		}
	}
	must(t, c.storm.Stop(t.Context()))
	t.Logf("checked %d operations, among %d changes of layout", c.storm.Operations(), c.storm.Changes())
}

func (c *cluster) play(t *testing.T, scenario scenario) {
	for try := 1; ; try++ {
		s := &scene{cluster: c, t: t}
		err := scenario.play(s)
		s.heal()
		s.awaitWhole()
		if err == nil {
			return
		}
		if t.Logf("try %d: %v", try, err); try == maxTries {
			t.FailNow()
		}
	}
}

// at returns the party at an address, or "" if there is none.
func (c *cluster) at(address string) party {
	for name, p := range c.processes {
		if p.Address == address {
			return name
		}
	}
	return ""
}

func (c *cluster) registered(name party) bool {
	view, _ := c.zooKeeper.View()
	return slices.ContainsFunc(view.Members, func(m coord.Member) bool { return c.at(m.Server) == name })
}

func without(parties []party, name party) []party {
	return slices.DeleteFunc(slices.Clone(parties), func(p party) bool { return p == name })
}
