package release

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/integration/fixture"
	"github.com/rootmeta/rootmeta/integration/internal/fleet"
	"github.com/rootmeta/rootmeta/region"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func run(ctx context.Context, argv ...string) (string, error) {
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	out, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%s: %w: %s", strings.Join(argv, " "), err, out)
	}
	return string(out), err
}

// startExample starts a server of the released example's group, and returns its endpoint.
func startExample(t *testing.T, example, cluster string) string {
	cmd := exec.CommandContext(t.Context(), example, "-cluster", cluster, "-listen", "127.0.0.1:0")
	out, err := cmd.StdoutPipe()
	must(t, errors.Join(err, cmd.Start()))
	t.Cleanup(func() { _ = cmd.Wait() }) // The end of the test's context has killed it.
	line, err := bufio.NewReader(out).ReadString('\n')
	must(t, err)
	return strings.TrimSpace(strings.TrimPrefix(line, "ready "))
}

// keepWriting has the released command put new rows, and returns the way to stop it and learn how many.
func keepWriting(t *testing.T, command, cluster string) (stop func() int) {
	stopping, written := make(chan struct{}), make(chan int, 1)
	go func() {
		for n := 0; ; n++ {
			select {
			case <-stopping:
				written <- n
				return
			case <-time.After(20 * time.Millisecond):
			}
			if _, err := run(t.Context(), command, "put", "t", fmt.Sprint(n%10, "-", n), "v=1", "--if-version=0", "--timeout=2m", "--cluster", cluster); err != nil && t.Context().Err() == nil {
				t.Error(err)
			}
		}
	}()
	stop = sync.OnceValue(func() int {
		close(stopping)
		return <-written
	})
	t.Cleanup(func() { stop() })
	return stop
}

// roll replaces each process of a role by one of another program, one at a time.
func roll(t *testing.T, f *fleet.Fleet, role, program string) {
	f.Binary = program
	for _, p := range f.Running(role) {
		f.Await(f.Launch(role))
		if p.Signal(syscall.SIGTERM); p.Wait() != 0 {
			t.Fatalf("a %s did not exit 0: %s", role, p.Log())
		}
	}
}

func TestARollingUpgradeGoesForwardBackAndForwardUnderTheReleasedPrograms(t *testing.T) {
	zk := fixture.ZooKeeper(t)
	old, example := fleet.BuildRelease(t)
	current, err := fleet.Build(t.Context(), t.TempDir())
	must(t, err)
	f := &fleet.Fleet{T: t, Binary: old, ZK: zk.Address() + "/test", Store: t.TempDir(), Flags: []string{"--checkpoint-entries", "20"}}
	f.Start(1, 2)
	ctx, cluster := t.Context(), f.ZK
	c := f.Dial(cluster)
	must(t, c.Admin().CreateTable(ctx, "t", client.TableSpec{}))
	endpoint := startExample(t, example, cluster)
	stop := keepWriting(t, old, cluster)

	expectSound := func(boundary string) {
		t.Helper()
		_, err := c.Admin().Split(ctx, "t", boundary)
		must(t, err)
		_, err = run(ctx, old, "check", "--cluster", cluster)
		must(t, err)
		route, err := c.Table("counters").Locate(ctx, "pears")
		if must(t, err); route.Endpoint != endpoint {
			t.Fatalf("the released example has lost its keys: %v", route)
		}
	}
	roll(t, f, "regionserver", current)
	expectSound("1")
	roll(t, f, "master", current)
	f.Binary = old
	straggler := f.Start(0, 1)[0]
	expectSound("2")
	if _, _, err := c.Admin().Upgrade(ctx); !errors.Is(err, region.ErrConflict) || !strings.Contains(err.Error(), straggler.Address) {
		t.Fatalf("an upgrade beside a released server: %v", err)
	}

	roll(t, f, "master", old)
	roll(t, f, "regionserver", old)
	expectSound("3")

	roll(t, f, "regionserver", current)
	roll(t, f, "master", current)
	if format, changed, err := c.Admin().Upgrade(ctx); format != 2 || !changed || err != nil {
		t.Fatalf("the upgrade: %d, %v, %v", format, changed, err)
	}
	f.Binary = old
	for _, role := range []string{"master", "regionserver"} {
		if p := f.Launch(role); p.Wait() <= 0 || !strings.Contains(p.Log(), "has format 2") {
			t.Errorf("a released %s was not refused: %s", role, p.Log())
		}
	}
	expectSound("4")

	written := stop()
	listed, err := run(ctx, old, "scan", "t", "--json", "--cluster", cluster)
	if must(t, err); written == 0 || strings.Count(listed, "\n") != written {
		t.Errorf("%d rows were acknowledged, and %d are there", written, strings.Count(listed, "\n"))
	}
}
