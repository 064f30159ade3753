package soak

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/rootmeta/rootmeta/integration/harness"
	"github.com/rootmeta/rootmeta/integration/harness/bridge"
	"github.com/rootmeta/rootmeta/integration/harness/fixture"
	"github.com/rootmeta/rootmeta/integration/harness/fleet"
)

// A storeKind is the name of a store, and of its subtest.
type storeKind string

const (
	directory storeKind = "directory"
	s3        storeKind = "s3"
	postgres  storeKind = "postgres"
)

var (
	seedFlag   = flag.Uint64("seed", 1, "the seed of the campaign")
	faultsFlag = flag.Int("faults", 0, "how many faults must bite, shared among the stores; 0 runs the short slice")
	storeFlag  = flag.String("store", "", "directory, s3 or postgres; the first two if empty")
	diskFlag   = flag.String("disk", "", "a directory on a real disk to keep the store in; otherwise it is in memory")
	logsFlag   = flag.String("logs", "", "a directory to keep the logs in; otherwise they are kept only after a failure")
)

var program string

func TestMain(m *testing.M) {
	var remove func()
	program, remove = fleet.BuildOnce(buildSkewed)
	defer remove()
	m.Run()
}

func buildSkewed(ctx context.Context, dir string) (string, error) {
	binary := filepath.Join(dir, "rootmeta")
	if out, err := exec.CommandContext(ctx, "go", "build", "-ldflags=-checklinkname=0 -w", "-o", binary, "./testdata/skewed").CombinedOutput(); err != nil {
		return "", fmt.Errorf("building rootmeta: %w\n%s", err, out)
	}
	return binary, nil
}

func TestSoak(t *testing.T) {
	fixture.SkipIfShort(t)
	stores := []storeKind{directory, s3}
	if only := storeKind(*storeFlag); only == directory || only == s3 || only == postgres {
		stores = []storeKind{only}
	} else if only != "" {
		t.Fatalf("-store is %q; give directory, s3 or postgres", only)
	}
	faults := (*faultsFlag + len(stores) - 1) / len(stores)
	for _, kind := range stores {
		t.Run(string(kind), func(t *testing.T) {
			if bridge.Isolated() {
				run(t, kind, *seedFlag, faults)
			} else if err := bridge.Try(t.Context()); err != nil {
				t.Logf("there are no namespaces: %v", err)
				run(t, kind, *seedFlag, faults)
			} else {
				t.Parallel()
				bridge.RunIsolated(t, "-store", string(kind), "-seed", strconv.FormatUint(*seedFlag, 10), "-faults", strconv.Itoa(faults), "-logs", *logsFlag,
					"-disk", *diskFlag)
			}
		})
	}
}

// makeLogDir returns a new directory, which is kept if the test fails or -logs asks for that.
func makeLogDir(t *testing.T, kind storeKind, seed uint64, faults int) string {
	if *logsFlag != "" {
		must(t, os.MkdirAll(*logsFlag, 0o750))
	}
	dir, err := os.MkdirTemp(*logsFlag, fmt.Sprintf("rootmeta-soak-%s-%d-", kind, seed))
	must(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the logs are in %s; to repeat:\n\tgo test ./integration/faults/soak -v -timeout 0 -store %s -seed %d -faults %d -disk=%s", dir, kind, seed, faults, *diskFlag)
		} else if *logsFlag == "" {
			must(t, os.RemoveAll(dir))
		}
	})
	return dir
}

var must = harness.Must
