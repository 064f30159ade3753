// Package storetest is the one suite that every kind of store passes.
package storetest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/region"
)

// Must fails on an error.
func Must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Is fails unless an error is of a kind, and mentions some things.
func Is(t *testing.T, err, kind error, mentions ...string) {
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

// Holds fails unless a file has those bytes.
func Holds(t *testing.T, s store.Store, name, want string) {
	t.Helper()
	if data, err := s.Get(t.Context(), name); err != nil || string(data) != want {
		t.Fatalf("%s holds %q, %v; want %q", name, data, err, want)
	}
}

// Lists fails unless a directory has just those names, with spaces between.
func Lists(t *testing.T, s store.Store, dir, want string) {
	t.Helper()
	if names, err := s.List(t.Context(), dir); err != nil || strings.Join(names, " ") != want {
		t.Fatalf("%q lists %q, %v; want %q", dir, names, err, want)
	}
}

// Create makes files that hold their own names.
func Create(t *testing.T, s store.Store, names ...string) {
	t.Helper()
	for _, name := range names {
		Must(t, s.Create(t.Context(), name, []byte(name)))
	}
}

// promises is what every back end must do.
var promises = map[string]func(*testing.T, store.Store){
	"AFileIsCreatedOnce": func(t *testing.T, s store.Store) {
		_, err := s.Get(t.Context(), "a/b")
		Is(t, err, fs.ErrNotExist)
		Create(t, s, "a/b")
		Is(t, s.Create(t.Context(), "a/b", []byte("a/b")), fs.ErrExist)
		Is(t, s.Create(t.Context(), "a/b", []byte("other")), fs.ErrExist)
		Holds(t, s, "a/b", "a/b")
		Must(t, s.Create(t.Context(), "empty", nil))
		Holds(t, s, "empty", "")
	},
	"ALargeFileIsLikeAnyOther": func(t *testing.T, s store.Store) {
		for _, fill := range []string{"first life", "second one"} {
			large := []byte(strings.Repeat(fill, 100_000))
			Must(t, s.Create(t.Context(), "d/large", large))
			Is(t, s.Create(t.Context(), "d/large", large[1:]), fs.ErrExist)
			Is(t, s.Create(t.Context(), "d/large", nil), fs.ErrExist)
			if data, err := s.Get(t.Context(), "d/large"); err != nil || !bytes.Equal(data, large) {
				t.Fatalf("it holds %d bytes, beginning %.10q: %v", len(data), data, err)
			}
			Lists(t, s, "d", "large")
			Must(t, s.Delete(t.Context(), "d/large"))
			_, err := s.Get(t.Context(), "d/large")
			Is(t, err, fs.ErrNotExist)
			Lists(t, s, "", "")
		}
	},
	"ARaceHasOneWinner": func(t *testing.T, s store.Store) {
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
	"AListingIsTheSortedChildren": func(t *testing.T, s store.Store) {
		Lists(t, s, "", "")
		Create(t, s, "d/b/deep/x", "d/b/y", "d/b.1", "d/a", "d/é +%", "d2/x")
		Lists(t, s, "d", "a b.1 b/ é +%")
		Lists(t, s, "d/b/", "deep/ y")
		Lists(t, s, "", "d/ d2/")
		Lists(t, s, "missing", "")
	},
	"DeletingFreesANameAndAnEmptyDirectory": func(t *testing.T, s store.Store) {
		Create(t, s, "d/e/a", "b")
		Must(t, s.Delete(t.Context(), "d/e/a", "absent"))
		Lists(t, s, "", "b")
		Create(t, s, "d/e/a")
	},
	"NoNameLeadsOutOfTheStore": func(t *testing.T, s store.Store) {
		for _, name := range []string{"../a", "/a", "a//b", "a/../b"} {
			_, getErr := s.Get(t.Context(), name)
			_, listErr := s.List(t.Context(), name)
			for _, err := range []error{s.Create(t.Context(), name, nil), s.Delete(t.Context(), name), getErr, listErr} {
				Is(t, err, region.ErrInvalid)
			}
		}
	},
	"AnEndedContextChangesNothing": func(t *testing.T, s store.Store) {
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		Is(t, s.Create(ctx, "a", nil), context.Canceled)
		Lists(t, s, "", "")
	},
}

// KeepsPromises tries each promise of a store on a fresh one.
func KeepsPromises(t *testing.T, fresh func(*testing.T) store.Store) {
	for name, promise := range promises {
		t.Run(name, func(t *testing.T) { promise(t, fresh(t)) })
	}
}
