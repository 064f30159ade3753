package soak

import (
	"context"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/integration/harness"
	"github.com/rootmeta/rootmeta/integration/harness/bridge"
	"github.com/rootmeta/rootmeta/integration/harness/fixture"
	"github.com/rootmeta/rootmeta/integration/harness/fleet"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/internal/store/location"
)

const (
	sessionTimeout = 2 * time.Second
	// rowServers are the first of a cluster's servers.
	rowServers = 3
	// port is where every member listens, if each has a network of its own.
	port = "7600"
)

// A party is one end of a link: a member, or one of these.
type party string

const (
	clients   party = "clients"
	zooKeeper party = "zookeeper"
	theStore  party = "store"
)

// A member is a master, a region server or a program on Join, through all its lives.
type member struct {
	name         party
	role         string
	listen, http string
	// An elder is never ended, so that a leak has the whole campaign to show.
	elder bool
	// objects says that it is a region server of those.
	objects bool
	env     []string
	clock   clock
	cache   *disk
	syncs   *syncs

	*fleet.Process // nil while it is meant to be down
	// leaving is a life that has been told to stop.
	leaving *fleet.Process
}

// A cluster is everything that the faults strike.
type cluster struct {
	t                          *testing.T
	kind                       storeKind
	fleet                      *fleet.Fleet
	network                    *bridge.Bridge[party] // nil without namespaces
	zooKeeper                  *fixture.Ensemble
	disk                       *disk
	database                   *database // nil unless the store is PostgreSQL
	storeDir                   string
	files                      store.Store
	fragileDir                 string
	masters, servers, programs []*member
	client                     *client.Client
	// noSeccomp says why the syncs of a directory cannot be intercepted.
	noSeccomp error
}

func startCluster(t *testing.T, kind storeKind, zooKeepers int, logDir string) *cluster {
	c := &cluster{t: t, kind: kind, noSeccomp: trySeccomp()}
	if bridge.Isolated() {
		c.network = bridge.New(t, clients)
	}
	newDisk(t, filepath.Dir(t.TempDir())) // Nothing is to wait for the machine's disk, or be left on it.
	t.Setenv("NO_PROXY", "*")
	c.zooKeeper, c.disk = fixture.ZooKeeperEnsemble(t, zooKeepers), storeDisk(t)
	hosts := c.zooKeeper.Hosts()
	if c.network != nil {
		for i, address := range hosts {
			hosts[i] = c.network.Expose(zooKeeper, address)
		}
	}
	c.storeDir = filepath.Join(c.disk.dir, "soak")
	c.fleet = &fleet.Fleet{
		T: t, ZK: "zk://" + strings.Join(hosts, ",") + "/soak", Store: c.storeDir, LogDir: logDir,
		Flags: []string{"--session-timeout", sessionTimeout.String(), "--checkpoint-entries", "40", "--insecure", "--pprof"},
	}
	var minio string
	if kind == s3 {
		var bucket string
		minio, bucket = fixture.MinIOIn(t, c.disk.dir)
		c.fleet.Store, c.storeDir = "s3://"+bucket+"/soak", filepath.Join(c.disk.dir, bucket, "soak")
	}
	if kind == postgres {
		c.database = startDatabase(t)
		address := c.database.address()
		if c.network != nil {
			address = c.network.Expose(theStore, address)
		}
		c.fleet.Store = databaseURL(address)
	}
	c.masters = []*member{{name: "master1", role: "master", elder: true}, {name: "master2", role: "master"}}
	c.servers = []*member{{name: "server1", role: "regionserver", elder: true}, {name: "server2", role: "regionserver"}, {name: "server3", role: "regionserver"}}
	c.servers = append(c.servers, &member{name: "objects1", role: "regionserver", objects: true}, &member{name: "objects2", role: "regionserver", objects: true})
	c.programs = []*member{{name: "own1", role: own}, {name: "own2", role: own}}
	for _, m := range c.members() {
		c.equip(m, minio)
	}
	c.start(c.members()...)
	c.client = harness.At(c.fleet.T, c.fleet.ZK).Client
	c.files = c.openStore()
	return c
}

func (c *cluster) openStore() store.Store {
	if c.database != nil {
		return c.database.open()
	}
	files, err := location.Open(c.t.Context(), c.fleet.Store)
	must(c.t, err)
	return files
}

// stored returns the store's files as they lie beneath it.
func (c *cluster) stored() fs.FS {
	if c.database != nil {
		return c.database.files()
	}
	return os.DirFS(c.storeDir)
}

func (c *cluster) members() []*member { return slices.Concat(c.masters, c.servers, c.programs) }

// equip gives a member its addresses, and whatever a fault acts through.
func (c *cluster) equip(m *member, minio string) {
	if c.network != nil {
		ip := c.network.Host(m.name).IP
		m.listen, m.http = net.JoinHostPort(ip, port), net.JoinHostPort(ip, "7601")
	} else {
		m.listen, m.http = fixture.FreeAddress(c.t), fixture.FreeAddress(c.t)
	}
	m.clock, m.cache, m.syncs = newClock(c.t), newDisk(c.t, c.t.TempDir()), &syncs{}
	m.env = []string{"ROOTMETA_TEST_CLOCK=" + m.clock.file.Name()}
	if m.objects {
		m.env = append(m.env, "ROOTMETA_TEST_OBJECTS=1")
	}
	if c.kind == s3 {
		m.env = append(m.env, "AWS_ENDPOINT_URL="+m.syncs.proxy(c.t, c.listenAsStore(), minio))
	}
}

func (c *cluster) listenAsStore() net.Listener {
	if c.network != nil {
		return c.network.Listen(theStore)
	}
	listener, err := new(net.ListenConfig).Listen(c.t.Context(), "tcp", "127.0.0.1:0")
	must(c.t, err)
	return listener
}

// start starts members side by side, and waits until they are ready.
func (c *cluster) start(members ...*member) {
	for _, m := range members {
		flags := []string{"--listen", m.listen, "--http", m.http}
		if m.role == "regionserver" {
			flags = append(flags, "--cache", m.cache.dir)
		}
		c.fleet.Env, c.fleet.Binary = m.env, program
		m.Process = c.fleet.LaunchIn(func() error { return c.enter(m) }, m.role, flags...)
	}
	for _, m := range members {
		c.fleet.Await(m.Process)
	}
}

// enter prepares the thread that a member is started from.
func (c *cluster) enter(m *member) error {
	if c.network != nil {
		if err := c.network.Host(m.name).Enter(); err != nil {
			return err
		}
	}
	if c.kind == directory && c.noSeccomp == nil {
		return m.syncs.intercept()
	}
	return nil
}

// whole returns the master if every member is at work, and otherwise nil.
func (c *cluster) whole() (leader *member) {
	ctx, cancel := context.WithTimeout(c.t.Context(), 2*sessionTimeout)
	defer cancel()
	servers, _ := c.client.Admin().Status(ctx)
	for _, m := range c.members() {
		i := slices.IndexFunc(servers, func(s client.ServerInfo) bool { return s.Server == m.listen && s.State == "up" })
		if i < 0 {
			return nil
		}
		if servers[i].Role == "master" {
			leader = m
		}
	}
	return leader
}

func (c *cluster) zooKeeperLeader() (leader int) {
	harness.Eventually(c.t, "ZooKeeper to have a leader", func() (found bool) {
		leader, found = c.zooKeeper.Leader()
		return found
	})
	return leader
}

// get fetches a page from a member, on a connection that leaves no descriptor behind.
func (m *member) get(ctx context.Context, path string) (body string, header http.Header, err error) {
	ctx, cancel := context.WithTimeout(ctx, harness.Patience)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+m.http+path, nil)
	if err != nil {
		return "", nil, err
	}
	request.Close = true
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", nil, err
	}
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	return string(text), reply.Header, err
}

// logs returns a function that reports whether any of the members has logged some words since.
func logs(t *testing.T, words string, members ...*member) func() bool {
	from := map[*fleet.Process]int64{}
	for _, m := range members {
		if m.Process != nil {
			info, err := os.Stat(m.LogFile)
			must(t, err)
			from[m.Process] = info.Size()
		}
	}
	return func() bool {
		for p, offset := range from {
			if strings.Contains(p.Log()[offset:], words) {
				return true
			}
		}
		return false
	}
}

// keepEvidence saves what the logs do not have: each member's goroutines, and the store.
func (c *cluster) keepEvidence() {
	ctx, cancel := context.WithTimeout(context.Background(), 5*sessionTimeout)
	defer cancel()
	for _, m := range c.members() {
		if stacks, _, err := m.get(ctx, "/debug/pprof/goroutine?debug=2"); err == nil {
			must(c.t, os.WriteFile(filepath.Join(c.fleet.LogDir, string(m.name)+".goroutines"), []byte(stacks), 0o600))
		}
	}
	for _, p := range c.fleet.Running("") {
		p.Kill()
	}
	must(c.t, os.CopyFS(filepath.Join(c.fleet.LogDir, "store"), c.stored()))
}
