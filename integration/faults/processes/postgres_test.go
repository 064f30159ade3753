package processes

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/integration/harness"
	"github.com/rootmeta/rootmeta/integration/harness/fixture"
	"github.com/rootmeta/rootmeta/integration/harness/fleet"
	"github.com/rootmeta/rootmeta/internal/app/node"
	"github.com/rootmeta/rootmeta/object"
	"github.com/rootmeta/rootmeta/region"
	"github.com/rootmeta/rootmeta/server"
)

var add = object.NewMethod[int, int]("counters", "add")

// onPostgres returns a fleet that has yet to start, and its database.
func onPostgres(t *testing.T) (*fleet.Fleet, *fixture.PostgresServer) {
	t.Parallel()
	p, f := fixture.Postgres(t), newFleet(t, fixture.ZooKeeper(t))
	f.Store = p.URL()
	return f, p
}

// serveCounters starts a server of objects in this process.
func serveCounters(t *testing.T, f *fleet.Fleet) *server.Node {
	t.Helper()
	handler := add.Handle(func(_ context.Context, o *object.Object, n int) (int, error) {
		count := object.Value[int](o, "count")
		count.Set(count.Get() + n)
		return count.Get(), nil
	})
	n, err := server.StartRegionServer(t.Context(), server.Config{
		Handlers: []object.Handler{handler}, Listen: "127.0.0.1:0", ZK: f.ZK, Store: f.Store, Cache: t.TempDir(), SessionTimeout: 2 * time.Second,
	})
	must(t, err)
	t.Cleanup(func() {
		ctx, cancel := context.WithCancel(context.Background())
		cancel() // There is nobody to hand over to.
		_ = n.Shutdown(ctx)
	})
	return n
}

func expectCount(t *testing.T, c *client.Client, key string, want int) {
	t.Helper()
	if got, err := add.Call(t.Context(), c, key, 1); err != nil || got != want {
		t.Fatalf("the count is %d, %v; want %d", got, err, want)
	}
}

func command(t *testing.T, cluster string, args ...string) string {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), binary, append(args, "--cluster", cluster)...).CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %v\n%s", args, err, out)
	}
	return string(out)
}

func page(t *testing.T, url string) string {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	must(t, err)
	response, err := http.DefaultClient.Do(request)
	must(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	must(t, err)
	return string(body)
}

func routesOf(t *testing.T, c *client.Client, tables ...string) (routes []region.Route) {
	t.Helper()
	for _, table := range tables {
		for r, err := range c.Table(table).Routes(t.Context(), region.Range{}) {
			must(t, err)
			routes = append(routes, r)
		}
	}
	return routes
}

func expectNoPassword(t *testing.T, f *fleet.Fleet, texts ...string) {
	t.Helper()
	for _, p := range f.Processes {
		texts = append(texts, p.Log())
	}
	for _, text := range texts {
		if at := strings.Index(text, fixture.PostgresPassword); at >= 0 {
			t.Errorf("the password follows %q", text[max(0, at-200):at])
		}
	}
}

func TestAClusterLivesOnPostgres(t *testing.T) {
	f, p := onPostgres(t)
	web := fixture.FreeAddress(t)
	f.Await(f.Launch("master", "--http", web), f.Launch("regionserver"), f.Launch("regionserver"))
	serveCounters(t, f)
	cluster := harness.At(t, f.ZK)
	c := cluster.Client
	fill(t, c)
	expectCount(t, c, "a", 1)
	_, err := c.Admin().PauseBalancer(t.Context())
	must(t, err)

	before := routesOf(t, cluster.Dial(), "t", "counters")
	p.Crash()
	paused := make(chan error)
	go func() {
		_, err := c.Table("t").Put(t.Context(), "0", map[string]string{"v": "paused"})
		paused <- err
	}()
	time.Sleep(3 * time.Second) // The outage outlasts every lease and every session.
	p.Restart()
	must(t, <-paused)
	write(t, c, "second")
	expectCount(t, c, "a", 2)
	expectSound(t, c)
	if after := routesOf(t, cluster.Dial(), "t", "counters"); !slices.Equal(before, after) {
		t.Errorf("a restart of the database changed the routes from %v to %v", before, after)
	}
	for _, process := range f.Processes {
		for line := range strings.Lines(process.Log()) {
			if strings.Contains(line, "server is dead") || strings.Contains(line, "WARN") && strings.Contains(line, " region=") {
				t.Errorf("after a restart of the database, a %s says %s", process.Role, line)
			}
		}
	}
	shown := []string{command(t, f.ZK, "status"), page(t, "http://"+web), page(t, "http://"+web+"/metrics"), page(t, "http://"+web+"/debug/pprof/cmdline")}

	f.At(before[0].Server).Kill()
	expectRows(t, c, "second")
	_, err = c.Admin().Split(t.Context(), "t", "2a")
	must(t, err)

	there, back := filepath.Join(t.TempDir(), "there"), filepath.Join(t.TempDir(), "back")
	directory := harness.Standalone(t, node.Config{})
	command(t, f.ZK, "savepoint", "create", there, "--table", "t")
	command(t, directory.Address, "savepoint", "restore", there)
	expectRows(t, directory.Client, "second")
	write(t, directory.Client, "third")
	command(t, directory.Address, "savepoint", "create", back, "--table", "t")
	must(t, c.Admin().DropTable(t.Context(), "t"))
	command(t, f.ZK, "savepoint", "restore", back)
	write(t, c, "fourth")
	_, err = c.Admin().Checkpoint(t.Context(), "counters")
	must(t, err)
	expectRows(t, c, "fourth")
	if faults, err := c.Admin().DeepCheck(t.Context()); err != nil || len(faults) > 0 {
		t.Errorf("check: %v, %+v", err, faults)
	}
	stored := p.SQL("SELECT string_agg(dir || base || coalesce(encode(data, 'escape'), ''), ' ') FROM rootmeta_files")
	expectNoPassword(t, f, append(shown, stored)...)
}

func TestARegionIsRepairedOnPostgres(t *testing.T) {
	f, p := onPostgres(t)
	f.Start(1, 1)
	c := harness.At(t, f.ZK).Client
	fill(t, c)
	_, err := c.Admin().Checkpoint(t.Context(), "t")
	must(t, err)
	first := routesOf(t, c, "t")[0]
	// This is a large file whose bytes have gone.
	p.SQL(fmt.Sprintf("UPDATE rootmeta_files SET data = NULL WHERE dir LIKE '%%/%s/' AND base LIKE 'chunk.%%'", first.Hash()))
	faults, err := c.Admin().DeepCheck(t.Context())
	if err != nil || len(faults) != 1 || faults[0].Kind != "damaged" {
		t.Fatalf("check: %v, %+v", err, faults)
	}
	_, err = c.Admin().Repair(t.Context(), "t", "0")
	must(t, err)
	write(t, c, "second")
	expectRows(t, c, "second")
	if faults, err := c.Admin().DeepCheck(t.Context()); err != nil || len(faults) > 0 {
		t.Errorf("check: %v, %+v", err, faults)
	}
}

// versions writes a row in each region and an object, and returns their versions and the epochs of their regions.
func versions(t *testing.T, c *client.Client) (numbers []uint64) {
	t.Helper()
	for i := range 7 {
		version, err := c.Table("t").Put(t.Context(), fmt.Sprint(i), map[string]string{"v": "versioned"})
		must(t, err)
		numbers = append(numbers, version)
	}
	_, err := add.Call(t.Context(), c, "a", 1)
	must(t, err)
	var version uint64
	for row, err := range c.Table("counters").Scan(t.Context(), region.Range{}) {
		must(t, err)
		version = max(version, row.Version)
	}
	numbers = append(numbers, version)
	for _, r := range routesOf(t, c, "t", "counters") {
		numbers = append(numbers, r.Epoch)
	}
	return numbers
}

func TestADatabaseThatGoesBackInTimeStopsTheClusterUntilItIsRepaired(t *testing.T) {
	f, p := onPostgres(t)
	f.Start(1, 2)
	counters := serveCounters(t, f)
	c := harness.At(t, f.ZK).Client
	// The last region has no files until after the backup.
	must(t, c.Admin().CreateTable(t.Context(), "t", client.TableSpec{SplitKeys: []string{"1", "2", "3", "4", "5", "6"}}))
	write(t, c, "first")
	expectCount(t, c, "kept", 1)
	says := func(process *fleet.Process) {
		t.Helper()
		if process.Wait() <= 0 || !strings.Contains(process.Log(), "gone back in time") || !strings.Contains(process.Log(), "--repair") {
			t.Fatalf("a %s has not stopped and said why", process.Role)
		}
	}

	for _, restore := range []func(){p.Backup(), p.Backup()} { // The second loses the first repair too.
		versions(t, c)
		lost, running := versions(t, c), f.Running("")
		restore()
		for _, process := range running {
			says(process)
		}
		if <-counters.Done(); !errors.Is(counters.Err(), region.ErrDamaged) {
			t.Fatalf("the server of objects has stopped with %v", counters.Err())
		}
		_ = counters.Shutdown(t.Context())
		says(f.Launch("master"))
		says(f.Launch("regionserver"))

		f.Await(f.Launch("master", "--repair"))
		p.Await("SELECT count(*) = 0 FROM rootmeta_files WHERE base = 'rewound'")
		f.Start(0, 1)
		counters, c = serveCounters(t, f), harness.At(t, f.ZK).Client
		expectRows(t, c, "first")
		expectCount(t, c, "kept", 2)
		for i, number := range versions(t, c) {
			if number <= lost[i] {
				t.Errorf("version or epoch %d is %d, and was %d", i, number, lost[i])
			}
		}
		expectSound(t, c)
	}
	expectNoPassword(t, f)
}
