package partition

import (
	"context"
	"log"
	"os"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/rootmeta/rootmeta/integration/internal/fleet"
)

// programVariable spares a test that runs itself again a second build.
const programVariable = "ROOTMETA_TEST_BINARY"

var program = os.Getenv(programVariable)

func TestMain(m *testing.M) {
	if program == "" {
		dir, err := os.MkdirTemp("", "rootmeta-test-")
		if err == nil {
			program, err = fleet.Build(context.Background(), dir)
		}
		if err != nil {
			log.Fatal(err)
		}
		defer func() { _ = os.RemoveAll(dir) }()
	}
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
	if isolated() || unix.Statfs(memory, &fs) != nil || fs.Bavail*uint64(fs.Bsize) < roomBytes {
		return "", false
	}
	dir, err := os.MkdirTemp(memory, "rootmeta-test-")
	return dir, err == nil
}

func TestPromisesHoldAsEachLinkIsCut(t *testing.T) {
	if isolated() {
		run(t, newBridge(t), scenarios)
	} else if err := tryNamespaces(t.Context()); err != nil {
		t.Logf("using proxies, for want of network namespaces: %v", err)
		run(t, newProxies(t), scenarios)
	} else {
		runIsolated(t)
	}
}

// This keeps the proxies working on machines that have no need of them.
func TestProxiesStandInForNamespaces(t *testing.T) {
	run(t, newProxies(t), slices.DeleteFunc(slices.Clone(scenarios), func(s scenario) bool { return !s.sample }))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
