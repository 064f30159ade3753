package wal_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/rootmeta/rootmeta/integration/harness/storetest"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/internal/store/wal"
)

var errInjected = errors.New("an injected fault")

// A process writes through a log until it is killed, or the test ends.
type process struct {
	*storetest.Crowded
	t    *testing.T
	dead atomic.Bool
}

func start(t *testing.T, disk store.Disk) *process {
	t.Helper()
	p := &process{t: t}
	var err error
	p.Crowded, err = storetest.OpenCrowded(t.Context(), mortalDisk{disk, &p.dead})
	storetest.Must(t, err)
	t.Cleanup(p.kill)
	return p
}

// kill frees the process's locks, and leaves its logs as they are.
func (p *process) kill() {
	p.dead.Store(true)
	storetest.Must(p.t, p.Close())
}

func (p *process) try(name string, offset int64, text string) error {
	const padBytes = 64
	return p.WriteAt(p.t.Context(), name, offset, []byte(text), padBytes)
}

func (p *process) write(name string, offset int64, text string) {
	p.t.Helper()
	storetest.Must(p.t, p.try(name, offset, text))
}

// A mortalDisk refuses the calls that would retire the logs of a dead process.
type mortalDisk struct {
	store.Disk
	dead *atomic.Bool
}

func (d mortalDisk) WriteAt(ctx context.Context, name string, offset int64, data []byte, padBytes int) error {
	if d.dead.Load() {
		return errInjected
	}
	return d.Disk.WriteAt(ctx, name, offset, data, padBytes)
}

func (d mortalDisk) Delete(ctx context.Context, names ...string) error {
	if d.dead.Load() {
		return errInjected
	}
	return d.Disk.Delete(ctx, names...)
}

// inMemory runs a test with a fake clock, on a disk that has the empty files a and b.
func inMemory(t *testing.T, test func(*testing.T, *store.Memory)) {
	synctest.Test(t, func(t *testing.T) {
		m := store.NewMemory()
		createEmpty(t, m, "a", "b")
		test(t, m)
	})
}

// onBothDisks is inMemory, and then the same on a real directory.
func onBothDisks(t *testing.T, test func(*testing.T, store.Disk)) {
	t.Run("memory", func(t *testing.T) { inMemory(t, func(t *testing.T, m *store.Memory) { test(t, m) }) })
	t.Run("directory", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			disk := directory(t)
			createEmpty(t, disk, "a", "b")
			test(t, disk)
		})
	})
}

func directory(t *testing.T) store.Disk {
	disk, err := store.OpenDirectory(t.TempDir())
	storetest.Must(t, err)
	return disk
}

func createEmpty(t *testing.T, disk store.Disk, names ...string) {
	for _, name := range names {
		storetest.Must(t, disk.Create(t.Context(), name, nil))
	}
}

// reopen is a process that opens the store and closes it.
func reopen(ctx context.Context, disk store.Disk) error {
	s, err := wal.Open(ctx, disk)
	if err != nil {
		return err
	}
	return s.Close()
}

func logs(t *testing.T, disk store.Disk, want int) []string {
	t.Helper()
	names, err := disk.List(t.Context(), wal.Dir)
	if err != nil || len(names) != want {
		t.Fatalf("the logs are %v, %v; want %d", names, err, want)
	}
	for i := range names {
		names[i] = wal.Dir + "/" + names[i]
	}
	return names
}

func isLog(name string) bool { return strings.HasPrefix(name, wal.Dir+"/") }

func read(t *testing.T, disk store.Disk, name string) []byte {
	t.Helper()
	data, err := disk.Get(t.Context(), name)
	storetest.Must(t, err)
	return data
}

// holds fails unless a file has just that text, but for padding.
func holds(t *testing.T, disk store.Disk, name, want string) {
	t.Helper()
	if got := strings.TrimRight(string(read(t, disk, name)), "\x00"); got != want {
		t.Fatalf("%s holds %.80q, want %.80q", name, got, want)
	}
}

// failingSyncs returns a view in which the syncs of some files fail, for as long as failing is set.
func failingSyncs(m *store.Memory, of func(name string) bool) (view *store.Memory, failing *atomic.Bool) {
	failing = new(atomic.Bool)
	return m.View(func(c store.Call) error {
		if c.Op == "sync" && failing.Load() && of(c.Name) {
			return errInjected
		}
		return nil
	}), failing
}
