package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rootmeta/rootmeta/region"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func is(t *testing.T, err, kind error, mentions ...string) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Fatalf("got error %v, want %q", err, kind)
	}
	for _, mention := range mentions {
		if !strings.Contains(err.Error(), mention) {
			t.Fatalf("%q does not mention %q", err, mention)
		}
	}
}

func open(t *testing.T, location string) Store {
	t.Helper()
	s, err := Open(t.Context(), location)
	must(t, err)
	return s
}

func holds(t *testing.T, s Store, name, want string) {
	t.Helper()
	if data, err := s.Get(t.Context(), name); err != nil || string(data) != want {
		t.Fatalf("%s holds %q, %v; want %q", name, data, err, want)
	}
}

func lists(t *testing.T, s Store, dir, want string) {
	t.Helper()
	if names, err := s.List(t.Context(), dir); err != nil || strings.Join(names, " ") != want {
		t.Fatalf("%q lists %q, %v; want %q", dir, names, err, want)
	}
}

func create(t *testing.T, s Store, names ...string) {
	t.Helper()
	for _, name := range names {
		must(t, s.Create(t.Context(), name, []byte(name)))
	}
}

// promises is what every back end must do.
var promises = map[string]func(*testing.T, Store){
	"AFileIsCreatedOnce": func(t *testing.T, s Store) {
		_, err := s.Get(t.Context(), "a/b")
		is(t, err, fs.ErrNotExist)
		create(t, s, "a/b")
		is(t, s.Create(t.Context(), "a/b", []byte("a/b")), fs.ErrExist)
		is(t, s.Create(t.Context(), "a/b", []byte("other")), fs.ErrExist)
		holds(t, s, "a/b", "a/b")
		must(t, s.Create(t.Context(), "empty", nil))
		holds(t, s, "empty", "")
	},
	"ARaceHasOneWinner": func(t *testing.T, s Store) {
		for round := range 5 {
			var winners atomic.Int64
			var group sync.WaitGroup
			for range 8 {
				group.Go(func() {
					if err := s.Create(t.Context(), fmt.Sprint("race/", round), nil); err == nil {
						winners.Add(1)
					} else if !errors.Is(err, fs.ErrExist) {
						t.Error(err)
					}
				})
			}
			if group.Wait(); winners.Load() != 1 {
				t.Fatalf("%d winners", winners.Load())
			}
		}
	},
	"AListingIsTheSortedChildren": func(t *testing.T, s Store) {
		lists(t, s, "", "")
		create(t, s, "d/b/deep/x", "d/b/y", "d/b.1", "d/a", "d/é +%", "d2/x")
		lists(t, s, "d", "a b.1 b/ é +%")
		lists(t, s, "d/b/", "deep/ y")
		lists(t, s, "", "d/ d2/")
		lists(t, s, "missing", "")
	},
	"DeletingFreesANameAndAnEmptyDirectory": func(t *testing.T, s Store) {
		create(t, s, "d/e/a", "b")
		must(t, s.Delete(t.Context(), "d/e/a", "absent"))
		lists(t, s, "", "b")
		create(t, s, "d/e/a")
	},
	"NoNameLeadsOutOfTheStore": func(t *testing.T, s Store) {
		for _, name := range []string{"../a", "/a", "a//b", "a/../b"} {
			_, getErr := s.Get(t.Context(), name)
			_, listErr := s.List(t.Context(), name)
			for _, err := range []error{s.Create(t.Context(), name, nil), s.Delete(t.Context(), name), getErr, listErr} {
				is(t, err, region.ErrInvalid)
			}
		}
	},
	"AnEndedContextChangesNothing": func(t *testing.T, s Store) {
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		is(t, s.Create(ctx, "a", nil), context.Canceled)
		lists(t, s, "", "")
	},
}

func keepsPromises(t *testing.T, fresh func(*testing.T) Store) {
	for name, promise := range promises {
		t.Run(name, func(t *testing.T) { promise(t, fresh(t)) })
	}
}

func appends(t *testing.T, s Appender) {
	ctx := t.Context()
	is(t, s.WriteAt(ctx, "d/a", 0, []byte("x")), fs.ErrNotExist)
	must(t, s.Mark(ctx, "d/a", []byte("abc")))
	is(t, s.Mark(ctx, "d/a", nil), fs.ErrExist)
	must(t, s.WriteAt(ctx, "d/a", 2, []byte("CD")))
	holds(t, s, "d/a", "abCD")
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
	fresh := func(t *testing.T) Store { return open(t, filepath.Join(t.TempDir(), "not", "there")) }
	keepsPromises(t, fresh)
	appends(t, fresh(t).(Appender))
}

func TestMemory(t *testing.T) {
	keepsPromises(t, func(*testing.T) Store { return NewMemory() })
	appends(t, NewMemory())
}

func TestABadLocationIsRefusedByName(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(file, nil, 0o600))
	for _, location := range []string{"", file, file + "/below", "gs://bucket", "s3://", "s3://a b/c", "s3://bucket/../c"} {
		_, err := Open(t.Context(), location)
		is(t, err, region.ErrInvalid, location)
	}
}

func TestWhatACrashedCreateLeftIsHiddenAndLaterRemoved(t *testing.T) {
	dir := t.TempDir()
	young, old := filepath.Join(dir, temporaryPrefix+"young"), filepath.Join(dir, temporaryPrefix+"old")
	must(t, errors.Join(os.WriteFile(young, nil, 0o600), os.WriteFile(old, nil, 0o600)))
	must(t, os.Chtimes(old, time.Time{}, time.Now().Add(-2*abandonedAfter)))
	lists(t, open(t, dir), "", "")
	_, err := os.Stat(old)
	is(t, err, fs.ErrNotExist)
	_, err = os.Stat(young)
	must(t, err)
}

func TestAnExclusiveLockKeepsOutEveryOther(t *testing.T) {
	s := open(t, t.TempDir())
	for _, c := range []struct{ first, second, refused bool }{{true, true, true}, {true, false, true}, {false, true, true}, {false, false, false}} {
		unlock, err := Lock(s, c.first)
		must(t, err)
		if unlockSecond, err := Lock(s, c.second); c.refused {
			is(t, err, region.ErrUnavailable, s.String())
		} else {
			must(t, err)
			unlockSecond()
		}
		unlock()
	}
}

// withFailedSync returns a store whose "log" is "kept", then bytes whose sync failed, then "synced".
func withFailedSync(t *testing.T, unsynced string) *Memory {
	m, failure := NewMemory(), errors.New("the disk failed")
	must(t, m.Create(t.Context(), "log", []byte("kept")))
	is(t, m.View(func(c Call) error {
		if c.Op == "sync" {
			return failure
		}
		return nil
	}).WriteAt(t.Context(), "log", 4, []byte(unsynced)), failure)
	must(t, m.WriteAt(t.Context(), "log", int64(4+len(unsynced)), []byte("synced")))
	return m
}

func TestMemoryForgetsWhatWasNotSynced(t *testing.T) {
	m := withFailedSync(t, "xx")
	must(t, m.Mark(t.Context(), "mark", nil))
	holds(t, m, "log", "keptxxsynced")
	m.Crash()
	holds(t, m, "log", "kept\x00\x00synced")
	lists(t, m, "", "log")
}

func TestMemoryTearsAWrite(t *testing.T) {
	m := withFailedSync(t, strings.Repeat("x", 1000))
	m.Tear(rand.New(rand.NewPCG(1, 2)))
	data, err := m.Get(t.Context(), "log")
	must(t, err)
	text := string(data)
	if left := strings.Count(text, "x"); left == 0 || left == 1000 || !strings.HasPrefix(text, "kept") || !strings.HasSuffix(text, "synced") {
		t.Fatalf("the file is %q", text)
	}
}

func TestAViewThatIsCutChangesNothing(t *testing.T) {
	m := NewMemory()
	view, cut := m.Attach()
	create(t, view, "a")
	cut()
	if view.Create(t.Context(), "b", nil) == nil || view.(Appender).WriteAt(t.Context(), "a", 0, []byte("x")) == nil {
		t.Fatal("a call succeeded")
	}
	lists(t, m, "", "a")
	holds(t, m, "a", "a")
}
