package chunk

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rootmeta/rootmeta/region"
)

func openCache(t *testing.T, dir string) *Cache {
	t.Helper()
	cache, err := Open(dir, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := cache.Close(); err != nil {
			t.Error(err)
		}
	})
	return cache
}

func build(values ...string) []byte {
	var b Builder
	for i, value := range values {
		b.Add(fmt.Sprintf("key%05d", i), value)
	}
	return b.Finish()
}

// checkReads compares every way of reading a chunk with a walk through its file.
func checkReads(t *testing.T, cache *Cache, data []byte) {
	t.Helper()
	c, err := cache.Acquire(t.Context(), "c", func() ([]byte, error) { return data, nil })
	if errors.Is(err, region.ErrDamaged) && Walk(data, nil) != nil {
		return
	} else if err != nil {
		t.Fatal(err)
	}
	defer c.Release()
	var tally Tally
	var previous string
	forward := c.Seek("")
	err = Walk(data, func(key, value string) error {
		got, getErr := c.Get(key)
		below, belowErr := c.Below(key)
		next, _, _ := forward.Next()
		back := c.Seek(key)
		before, _, _ := back.Prev()
		if got != value || below != tally || next != key || before != previous {
			return fmt.Errorf("at %q: value %.20q, tally %v, next %q, previous %q", key, got, below, next, before)
		}
		tally.add(key, value)
		previous = key
		return errors.Join(getErr, belowErr)
	})
	if _, _, more := forward.Next(); err != nil || more || tally != c.Total || previous != c.Last {
		t.Fatalf("%v; more: %v; %v records up to %q", err, more, c.Total, c.Last)
	}
}

func TestRecordsOfEverySizeComeBackFromBadger(t *testing.T) {
	var values []string
	for i := range 300 {
		values = append(values, strings.Repeat("v", i))
	}
	values[7], values[8], values[299] = strings.Repeat("a", 1<<20+9), strings.Repeat("b", 1<<20), strings.Repeat("c", pageBytes)
	data := build(values...)
	if err := Walk(data, func(_, _ string) error { return nil }); err != nil {
		t.Fatal(err)
	}
	checkReads(t, openCache(t, t.TempDir()), data)
}

func FuzzAChunkIsReadConsistentlyOrCalledDamaged(f *testing.F) {
	f.Add(build("a", "", "ccc"))
	f.Add(build(strings.Repeat("a", pageBytes), "b"))
	f.Add(build("a", "b")[:12])
	f.Fuzz(func(t *testing.T, data []byte) { checkReads(t, openCache(t, ""), data) })
}

func TestAChunkIsFetchedOnceAndDeletedAfterItsLastReference(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cache, fetches := openCache(t, ""), 0
		got := make(chan *Chunk)
		for range 2 {
			go func() {
				c, err := cache.Acquire(t.Context(), "c", func() ([]byte, error) {
					fetches++
					time.Sleep(time.Second)
					return build("v"), nil
				})
				if err != nil {
					t.Error(err)
				}
				got <- c
			}()
		}
		(<-got).Release()
		c := <-got
		time.Sleep(time.Second)
		if value, err := c.Get("key00000"); value != "v" || fetches != 1 {
			t.Errorf("got %q, %v after %d fetches", value, err, fetches)
		}
		c.Release()
		time.Sleep(time.Second)
		if _, err := cache.page(c, 0); err == nil {
			t.Error("its page is still there")
		}
	})
}

func TestACacheWipesOnlyItsOwnFilesAndIsNotShared(t *testing.T) {
	dir := t.TempDir()
	theirs, stale := filepath.Join(dir, "notes.txt"), filepath.Join(dir, pagesDir, "MANIFEST")
	if err := errors.Join(os.Mkdir(filepath.Dir(stale), 0o700), os.WriteFile(theirs, nil, 0o600), os.WriteFile(stale, []byte("junk"), 0o600)); err != nil {
		t.Fatal(err)
	}
	openCache(t, dir)
	if _, err := os.Stat(theirs); err != nil {
		t.Error(err)
	}
	if _, err := Open(dir, slog.New(slog.DiscardHandler)); !errors.Is(err, region.ErrInvalid) {
		t.Errorf("a second cache in the directory: %v", err)
	}
}
