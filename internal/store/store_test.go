package store_test

import (
	"errors"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rootmeta/rootmeta/integration/harness/storetest"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/internal/store/location"
	"github.com/rootmeta/rootmeta/region"
)

func appends(t *testing.T, s store.Appender) {
	ctx := t.Context()
	storetest.Is(t, s.WriteAt(ctx, "d/a", 0, []byte("x"), 0), fs.ErrNotExist)
	storetest.Must(t, s.CreateUnsynced(ctx, "d/a", []byte("abc")))
	storetest.Is(t, s.CreateUnsynced(ctx, "d/a", nil), fs.ErrExist)
	storetest.Must(t, s.WriteAt(ctx, "d/a", 2, []byte("CD"), 0))
	storetest.Holds(t, s, "d/a", "abCD")
	for offset, want := range map[int64]string{1: "bC", 3: "D", 9: ""} {
		if data, err := s.ReadAt(ctx, "d/a", offset, 2); err != nil || string(data) != want {
			t.Errorf("read %q, %v at %d", data, err, offset)
		}
	}
	for name, want := range map[string]bool{"d/a": true, "d/b": false} {
		if has, err := s.Has(ctx, name); err != nil || has != want {
			t.Errorf("Has(%s) = %v, %v", name, has, err)
		}
	}
}

func TestDirectory(t *testing.T) {
	fresh := func(t *testing.T) store.Store { return open(t, filepath.Join(t.TempDir(), "not", "there")) }
	storetest.KeepsPromises(t, fresh)
	appends(t, fresh(t).(store.Appender))
}

func TestMemory(t *testing.T) {
	storetest.KeepsPromises(t, func(*testing.T) store.Store { return store.NewMemory() })
	appends(t, store.NewMemory())
}

func TestABadLocationIsRefusedByName(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	storetest.Must(t, os.WriteFile(file, nil, 0o600))
	for _, where := range []string{"", file, file + "/below", "s3://", "s3://a b/c", "s3://bucket/../c"} {
		_, err := location.Open(t.Context(), where)
		storetest.Is(t, err, region.ErrInvalid, where)
	}
	// The rest of an unknown kind of URL may hold a password.
	_, err := location.Open(t.Context(), "gs://user:hunter2@bucket")
	if storetest.Is(t, err, region.ErrInvalid, "gs://"); strings.Contains(err.Error(), "hunter2") {
		t.Errorf("the password is in %q", err)
	}
}

func TestWhatACrashedCreateLeftIsHiddenAndLaterRemoved(t *testing.T) {
	dir := t.TempDir()
	young, old := filepath.Join(dir, store.TemporaryPrefix+"young"), filepath.Join(dir, store.TemporaryPrefix+"old")
	storetest.Must(t, errors.Join(os.WriteFile(young, nil, 0o600), os.WriteFile(old, nil, 0o600)))
	storetest.Must(t, os.Chtimes(old, time.Time{}, time.Now().Add(-2*time.Hour)))
	storetest.Lists(t, open(t, dir), "", "")
	_, err := os.Stat(old)
	storetest.Is(t, err, fs.ErrNotExist)
	_, err = os.Stat(young)
	storetest.Must(t, err)
}

func TestAnExclusiveLockKeepsOutEveryOther(t *testing.T) {
	s := open(t, t.TempDir())
	for _, c := range []struct{ first, second, refused bool }{{true, true, true}, {true, false, true}, {false, true, true}, {false, false, false}} {
		unlock, err := store.Lock(s, c.first)
		storetest.Must(t, err)
		if unlockSecond, err := store.Lock(s, c.second); c.refused {
			storetest.Is(t, err, region.ErrUnavailable, s.String())
		} else {
			storetest.Must(t, err)
			unlockSecond()
		}
		unlock()
	}
}

// withFailedSync returns a store whose "log" is "kept", then bytes whose sync failed, then "synced".
func withFailedSync(t *testing.T, unsynced string) *store.Memory {
	m, failure := store.NewMemory(), errors.New("the disk failed")
	storetest.Must(t, m.Create(t.Context(), "log", []byte("kept")))
	storetest.Is(t, m.View(func(c store.Call) error {
		if c.Op == "sync" {
			return failure
		}
		return nil
	}).WriteAt(t.Context(), "log", 4, []byte(unsynced), 0), failure)
	storetest.Must(t, m.WriteAt(t.Context(), "log", int64(4+len(unsynced)), []byte("synced"), 0))
	return m
}

func TestMemoryForgetsWhatWasNotSynced(t *testing.T) {
	m := withFailedSync(t, "xx")
	storetest.Must(t, m.CreateUnsynced(t.Context(), "mark", nil))
	storetest.Holds(t, m, "log", "keptxxsynced")
	m.Crash()
	storetest.Holds(t, m, "log", "kept\x00\x00synced")
	storetest.Lists(t, m, "", "log")
}

func TestMemoryTearsAWrite(t *testing.T) {
	m := withFailedSync(t, strings.Repeat("x", 1000))
	m.Tear(rand.New(rand.NewPCG(1, 2)))
	data, err := m.Get(t.Context(), "log")
	storetest.Must(t, err)
	text := string(data)
	if left := strings.Count(text, "x"); left == 0 || left == 1000 || !strings.HasPrefix(text, "kept") || !strings.HasSuffix(text, "synced") {
		t.Fatalf("the file is %q", text)
	}
}

func TestAViewThatIsCutChangesNothing(t *testing.T) {
	m := store.NewMemory()
	view, cut := m.Attach()
	storetest.Create(t, view, "a")
	cut()
	if view.Create(t.Context(), "b", nil) == nil || view.(store.Appender).WriteAt(t.Context(), "a", 0, []byte("x"), 0) == nil {
		t.Fatal("a call succeeded")
	}
	storetest.Lists(t, m, "", "a")
	storetest.Holds(t, m, "a", "a")
}

func open(t *testing.T, dir string) store.Store {
	t.Helper()
	s, err := store.OpenDirectory(dir)
	storetest.Must(t, err)
	return s
}

func TestALockIsHeldByOneUntilItIsFreed(t *testing.T) {
	for _, disk := range []store.Disk{store.NewMemory(), open(t, t.TempDir()).(store.Disk)} {
		storetest.Create(t, disk, "d/a")
		for _, name := range []string{"d", "d/a", "d"} {
			unlock, err := disk.TryLock(name)
			storetest.Must(t, err)
			_, err = disk.TryLock(name)
			storetest.Is(t, err, store.ErrLocked, name)
			unlock()
		}
	}
}

func TestMemoryLosesLocksAndUnsyncedWritesWithThePower(t *testing.T) {
	m := store.NewMemory()
	storetest.Create(t, m, "a")
	storetest.Must(t, m.WriteUnsynced(t.Context(), "a", 1, []byte("b"), 1))
	storetest.Holds(t, m, "a", "ab\x00")
	unlockOld, err := m.TryLock("a")
	storetest.Must(t, err)
	m.Crash()
	storetest.Holds(t, m, "a", "a")
	_, err = m.TryLock("a")
	storetest.Must(t, err)
	unlockOld()
	_, err = m.TryLock("a")
	storetest.Is(t, err, store.ErrLocked)
}
