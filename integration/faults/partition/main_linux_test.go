package partition

import (
	"log"
	"os"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/rootmeta/rootmeta/integration/harness"
	"github.com/rootmeta/rootmeta/integration/harness/bridge"
	"github.com/rootmeta/rootmeta/integration/harness/fixture"
	"github.com/rootmeta/rootmeta/integration/harness/fleet"
)

var program string

func TestMain(m *testing.M) {
	var remove func()
	program, remove = fleet.BuildOnce(fleet.Build)
	defer remove()
	if dir, ok := memoryDir(); ok {
		defer func() { _ = os.RemoveAll(dir) }()
		if err := os.Setenv("TMPDIR", dir); err != nil {
			log.Print(err)
		}
	}
	m.Run()
}

// memoryDir makes a directory in memory, if there is room and none was inherited. MinIO syncs every
// object, and on a busy disk that takes longer than a lease.
func memoryDir() (string, bool) {
	const memory, roomBytes = "/dev/shm", 2 << 30
	var fs unix.Statfs_t
	if bridge.Isolated() || unix.Statfs(memory, &fs) != nil || fs.Bavail*uint64(fs.Bsize) < roomBytes {
		return "", false
	}
	dir, err := os.MkdirTemp(memory, "rootmeta-test-")
	return dir, err == nil
}

func TestPromisesHoldAsEachLinkIsCut(t *testing.T) {
	fixture.SkipIfShort(t)
	if bridge.Isolated() {
		run(t, namespaces{bridge.New[party](t, clients)}, scenarios)
	} else if err := bridge.Try(t.Context()); err != nil {
		t.Logf("using proxies, for want of network namespaces: %v", err)
		run(t, newProxies(t), scenarios)
	} else {
		bridge.RunIsolated(t)
	}
}

// This keeps the proxies working on machines that have no need of them.
func TestProxiesStandInForNamespaces(t *testing.T) {
	run(t, newProxies(t), slices.DeleteFunc(slices.Clone(scenarios), func(s scenario) bool { return !s.sample }))
}

var must = harness.Must
