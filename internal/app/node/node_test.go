package node_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"
	"golang.org/x/sync/errgroup"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/integration/harness/fixture"
	"github.com/rootmeta/rootmeta/internal/app/identity"
	"github.com/rootmeta/rootmeta/internal/app/node"
	"github.com/rootmeta/rootmeta/internal/coord"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/region"
)

const anyPort = "127.0.0.1:0"

type starter func(context.Context, node.Config) (*node.Node, error)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// bounded turns a hang into a failure.
func bounded(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return ctx
}

// startAll starts nodes side by side, since a region server waits for a master.
func startAll(t *testing.T, config node.Config, starters ...starter) []*node.Node {
	t.Helper()
	nodes := make([]*node.Node, len(starters))
	starts, ctx := errgroup.WithContext(bounded(t))
	for i, start := range starters {
		starts.Go(func() (err error) {
			if nodes[i], err = start(ctx, config); err == nil {
				t.Cleanup(nodes[i].Crash)
			}
			return err
		})
	}
	must(t, starts.Wait())
	return nodes
}

func dial(t *testing.T, cluster string) *client.Client {
	t.Helper()
	c, err := client.Dial(t.Context(), cluster)
	must(t, err)
	t.Cleanup(func() { must(t, c.Close()) })
	return c
}

var keys = []string{"a", "h", "p", "x"} // one in each region

func fill(t *testing.T, c *client.Client) {
	t.Helper()
	must(t, c.Admin().CreateTable(bounded(t), "t", client.TableSpec{SplitKeys: keys[1:]}))
	for _, key := range keys {
		_, err := c.Table("t").Put(bounded(t), key, map[string]string{"c": key})
		must(t, err)
	}
}

func expectRows(t *testing.T, c *client.Client) {
	t.Helper()
	for _, key := range keys {
		if row, err := c.Table("t").Get(bounded(t), key); err != nil || row.Columns["c"] != key {
			t.Fatalf("row %s: got %v, %v", key, row, err)
		}
	}
}

// expectServedBy checks the routes as they are now, without waiting for a failover.
func expectServedBy(t *testing.T, cluster string, servers ...string) {
	t.Helper()
	for route, err := range dial(t, cluster).Table("t").Routes(bounded(t), region.Range{}) {
		must(t, err)
		if !slices.Contains(servers, route.Server) {
			t.Errorf("%v is on none of %v", route, servers)
		}
	}
}

func TestStandaloneIsReadyWithCurrentRoutesAfterACrash(t *testing.T) {
	config := node.Config{Listen: anyPort, Data: t.TempDir(), Servers: 2}
	first := startAll(t, config, node.StartStandalone)[0]
	fill(t, dial(t, first.Address()))
	if _, err := node.StartStandalone(bounded(t), config); err == nil || !strings.Contains(err.Error(), "in use") {
		t.Fatalf("a second process on the directory got %v, want a refusal", err)
	}
	expectRows(t, dial(t, first.Address()))
	first.Crash()

	must(t, os.RemoveAll(filepath.Join(config.Data, "cache")))
	second := startAll(t, config, node.StartStandalone)[0]
	expectServedBy(t, second.Address(), second.Addresses()[1:]...)
	must(t, second.CrashServer(second.Addresses()[1]))
	expectRows(t, dial(t, second.Address()))
	expectServedBy(t, second.Address(), second.Addresses()[2])
}

func TestStandalonePutsItsServersOnThePortsGiven(t *testing.T) {
	for port := uint16(21000); port < 21100; port += 2 { // The kernel hands out none of these, but a program may have them.
		n, err := node.StartStandalone(bounded(t), node.Config{Listen: anyPort, Data: t.TempDir(), Servers: 2, ServerPort: port})
		if errors.Is(err, syscall.EADDRINUSE) {
			continue
		}
		must(t, err)
		t.Cleanup(n.Crash)
		if got, want := n.Addresses()[1:], []string{fmt.Sprint("127.0.0.1:", port), fmt.Sprint("127.0.0.1:", port+1)}; !slices.Equal(got, want) {
			t.Errorf("the servers are at %v, want %v", got, want)
		}
		fill(t, dial(t, n.Address()))
		return
	}
	t.Fatal("no two ports were free")
}

func TestTheOtherServerFollowsEachRegionOfTheIndex(t *testing.T) {
	t.Parallel()
	n := startAll(t, node.Config{Listen: anyPort, Data: t.TempDir(), Servers: 2}, node.StartStandalone)[0]
	c, ctx := dial(t, n.Address()), bounded(t)
	for _, table := range []string{region.RootTable, region.MetaTable} {
		for caughtUp := false; !caughtUp; <-time.After(20 * time.Millisecond) {
			seen, err := c.Admin().Inspect(ctx, table, "")
			must(t, err)
			caughtUp = len(seen.Followers) == 1 && seen.Followers[0].JournalID == seen.JournalID
		}
	}
}

func TestShutdownLeavesNoGoroutine(t *testing.T) {
	before := goleak.IgnoreCurrent()
	n := startAll(t, node.Config{Listen: anyPort, Data: t.TempDir(), Servers: 1}, node.StartStandalone)[0]
	must(t, n.Shutdown(bounded(t)))
	<-n.Done()
	must(t, n.Err())
	goleak.VerifyNone(t, before)
}

func TestANodeThatCannotListenLeavesNoStore(t *testing.T) {
	taken, err := net.Listen("tcp", anyPort)
	must(t, err)
	defer taken.Close()
	data := filepath.Join(t.TempDir(), "data")
	_, err = node.StartStandalone(bounded(t), node.Config{Listen: taken.Addr().String(), Data: data})
	if err == nil || !strings.Contains(err.Error(), taken.Addr().String()) {
		t.Errorf("got %v, want an error that names the address", err)
	}
	expectAbsent(t, data)
}

func expectAbsent(t *testing.T, path string) {
	t.Helper()
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("%s was left behind: %v", path, err)
	}
}

func TestBadSettingsAreRefusedBeforeAnythingIsMade(t *testing.T) {
	data := filepath.Join(t.TempDir(), "data")
	for mention, config := range map[string]node.Config{
		"--servers":            {Servers: -1},
		"--session-timeout":    {SessionTimeout: time.Millisecond},
		"--checkpoint-entries": {CheckpointEntries: -1},
		"--advertise":          {Advertise: "0.0.0.0:7600"},
		"--zk":                 {},
		"HOST:PORT":            {ZK: "localhost"},
	} {
		config.Listen, config.Store = anyPort, data
		if _, err := node.StartMaster(bounded(t), config); !errors.Is(err, region.ErrInvalid) || !strings.Contains(err.Error(), mention) {
			t.Errorf("got %v, want ErrInvalid that mentions %s", err, mention)
		}
	}
	expectAbsent(t, data)
}

func TestAClusterOnZooKeeper(t *testing.T) {
	t.Setenv("TMPDIR", t.TempDir())
	ensemble := fixture.ZooKeeper(t)
	config := node.Config{Listen: anyPort, ZK: ensemble.Address(), Store: t.TempDir(), SessionTimeout: 2 * time.Second}
	nodes := startAll(t, config, node.StartRegionServer, node.StartRegionServer, node.StartMaster)
	leaving, staying, master := nodes[0], nodes[1], nodes[2]
	fill(t, dial(t, config.ZK))

	t.Run("a mistyped store is refused and not created", func(t *testing.T) {
		mistyped := config
		mistyped.Store = filepath.Join(config.Store, "typo")
		if _, err := node.StartRegionServer(bounded(t), mistyped); !errors.Is(err, region.ErrInvalid) {
			t.Errorf("got %v, want ErrInvalid", err)
		}
		expectAbsent(t, mistyped.Store)
	})

	t.Run("a region server hands over and removes its temporary cache", func(t *testing.T) {
		ctx := bounded(t)
		must(t, errors.Join(leaving.Shutdown(ctx), ctx.Err()))
		expectServedBy(t, config.ZK, staying.Address())
		if caches, _ := filepath.Glob(filepath.Join(os.TempDir(), "rootmeta-cache-*")); len(caches) != 1 {
			t.Errorf("the caches are %v, want the other server's alone", caches)
		}
	})

	t.Run("a master shows through the store that it is running", func(t *testing.T) {
		files, err := store.OpenDirectory(config.Store)
		must(t, err)
		if alive, err := identity.MasterAlive(bounded(t), files); !alive {
			t.Errorf("nobody answered: %v", err)
		}
	})

	t.Run("a store with a live master is not adopted though its ZooKeeper lists nobody", func(t *testing.T) {
		other := config
		other.Store, other.ZK = t.TempDir(), ensemble.Address()+"/other"
		must(t, startAll(t, other, node.StartMaster)[0].Shutdown(bounded(t)))
		files, err := store.OpenDirectory(other.Store)
		must(t, err)
		var master sync.WaitGroup
		t.Cleanup(master.Wait)
		master.Go(func() { identity.AnswerRollCalls(t.Context(), files) })
		other.ZK, other.Adopt = ensemble.Address()+"/elsewhere", true
		expectRefusal(t, node.StartMaster, other, "a master is running")
	})

	t.Run("adopting ends the master of the abandoned ZooKeeper", func(t *testing.T) {
		moved := config
		moved.ZK, moved.Adopt = ensemble.Address()+"/moved", true
		if _, err := node.StartMaster(bounded(t), moved); !errors.Is(err, region.ErrInvalid) || !strings.Contains(err.Error(), "is in use") {
			t.Fatalf("adopting a live cluster gave %v", err)
		}
		files, err := store.OpenDirectory(config.Store)
		must(t, err)
		// This is what a master does if the old one is frozen, and its ZooKeeper out of reach.
		guard := identity.NewGuard(files, true)
		adopter, err := coord.Dial(bounded(t), moved.ZK, coord.Options{Admit: func(ctx context.Context, stamp coord.Stamp) error { return guard.Admit(ctx, stamp) }})
		must(t, err)
		defer adopter.Close()
		startAll(t, moved, node.StartMaster, node.StartRegionServer)
		select {
		case <-master.Done():
		case <-bounded(t).Done():
		}
		if err := master.Err(); !errors.Is(err, region.ErrInvalid) || !strings.Contains(err.Error(), "/moved") {
			t.Errorf("the old master's error is %v, want one that names the new ZooKeeper", err)
		}
		expectRows(t, dial(t, moved.ZK))
	})
}
