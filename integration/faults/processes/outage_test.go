package processes

import (
	"strings"
	"syscall"
	"testing"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/integration/harness"
	"github.com/rootmeta/rootmeta/integration/harness/fixture"
	"github.com/rootmeta/rootmeta/region"
)

func TestDataPathNeedsNoMasterAndNoZooKeeperAndTheStoreIsAllToKeep(t *testing.T) {
	t.Parallel()
	zk := fixture.ZooKeeper(t)
	f := newFleet(t, zk)
	f.Start(1, 3)
	warm := harness.At(f.T, f.ZK).Client
	fill(t, warm)

	f.Running("master")[0].Kill()
	zk.Stop(0)
	cold := harness.At(f.T, f.Running("regionserver")[0].Address).Client
	write(t, cold, "second")
	expectRows(t, warm, "second")

	for _, p := range f.Running("") {
		p.Kill()
	}
	zk.Wipe()
	f.Start(1, 2)
	c := harness.At(f.T, f.ZK).Client
	expectRows(t, c, "second")
	expectSound(t, c)
}

func TestRunningClusterOutlivesAWipeOfZooKeeper(t *testing.T) {
	t.Parallel()
	zk := fixture.ZooKeeper(t)
	f := newFleet(t, zk)
	f.Start(2, 2)
	fill(t, harness.At(f.T, f.ZK).Client)
	zk.Wipe()
	c := harness.At(f.T, f.ZK).Client
	_, err := c.Admin().Split(t.Context(), "t", "2a")
	must(t, err)
	expectRows(t, c, "first")
	expectSound(t, c)
}

func TestTerminatedServerHandsItsRegionsOver(t *testing.T) {
	t.Parallel()
	f := newFleet(t, fixture.ZooKeeper(t))
	f.Start(1, 2)
	c := harness.At(f.T, f.ZK).Client
	fill(t, c)
	root, err := c.Table(region.RootTable).Locate(t.Context(), "")
	must(t, err)
	leaving := f.At(root.Server)
	if leaving.Signal(syscall.SIGTERM); leaving.Wait() != 0 {
		t.Fatal("the server did not exit 0")
	}
	expectRows(t, c, "first")
	for _, table := range []string{"t", region.RootTable} {
		history, err := c.Admin().History(t.Context(), table)
		must(t, err)
		if last := history[len(history)-1]; last.Event != "move" {
			t.Errorf("the last change to %s: got %+v, want a move", table, last)
		}
	}
	// The last server has nobody to hand over to, and then no master either.
	for _, p := range append(f.Running("master"), f.Running("regionserver")...) {
		if p.Signal(syscall.SIGTERM); p.Wait() != 0 {
			t.Errorf("the last %s did not exit 0", p.Role)
		}
	}
}

func TestOnlyAdoptMovesAStoreToAnotherZooKeeper(t *testing.T) {
	t.Parallel()
	zk := fixture.ZooKeeper(t)
	f := newFleet(t, zk)
	f.Start(1, 1)
	fill(t, harness.At(f.T, f.ZK).Client)
	refused := func(what, says string, flags ...string) {
		t.Helper()
		if p := f.Launch("master", flags...); p.Wait() <= 0 || !strings.Contains(p.Log(), says) {
			t.Errorf("a master with %s was not refused with %q: %s", what, says, p.Log())
		}
	}
	refused("a mistyped --zk", "--adopt", "--zk", zk.Address()+"/typo")
	refused("a mistyped --zk and --adopt", "is in use", "--zk", zk.Address()+"/typo", "--adopt")
	refused("a mistyped --store", "store", "--store", t.TempDir())
	must(t, harness.At(f.T, f.ZK).Client.Admin().CreateTable(t.Context(), "undisturbed", client.TableSpec{}))

	for _, p := range f.Running("") {
		p.Kill()
	}
	old := f.ZK
	f.ZK = zk.Address() + "/moved"
	f.Await(f.Launch("master", "--adopt"))
	f.Start(0, 1)
	c := harness.At(f.T, f.ZK).Client
	expectRows(t, c, "first")
	refused("the abandoned --zk", "ZooKeeper", "--zk", old)
	harness.Eventually(t, "one master", func() bool { return len(inRole(t, c, "master")) == 1 })
}
