package chunk

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rootmeta/rootmeta/region"
)

func openCache(t *testing.T) *Cache {
	t.Helper()
	cache := NewCache(InMemory(), slog.New(slog.DiscardHandler))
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
		b.Add(Record{Key: fmt.Sprintf("key%05d", i), Value: value, Hides: int64(i % 3 * 100)})
	}
	return b.Finish()
}

// checkReads compares every way of reading a chunk with a walk through its file.
func checkReads(t *testing.T, cache *Cache, data []byte) {
	t.Helper()
	c, err := cache.Acquire(t.Context(), "c", nil, Source{Whole: func(context.Context) ([]byte, error) { return data, nil }})
	pages, parseErr := parse(data)
	if parseErr != nil && (errors.Is(err, region.ErrDamaged) || errors.Is(err, region.ErrInvalid) && data[0] > format) {
		return
	} else if err != nil {
		t.Fatal(err)
	}
	defer c.Release()
	var tally Tally
	var previous string
	forward := c.Seek("")
	for _, p := range pages {
		for i := range p.count() {
			r := p.record(i)
			got, found, getErr := c.Get(r.Key)
			below, belowErr := c.Below(r.Key)
			next, _ := forward.Next()
			back := c.Seek(r.Key)
			before, _ := back.Prev()
			if err := errors.Join(getErr, belowErr); err != nil || !found || got != r.Value || below != tally || next != r || before.Key != previous {
				t.Fatalf("at %q: value %.20q, tally %v, next %q, previous %q, %v", r.Key, got, below, next.Key, before.Key, err)
			}
			tally, previous = tally.Plus(r.Tally()), r.Key
		}
	}
	if _, more := forward.Next(); more || tally != c.Total || previous != c.Last {
		t.Fatalf("more: %v; %v records up to %q", more, c.Total, c.Last)
	}
}

func TestAFilterSparesMostReadsForAbsentKeys(t *testing.T) {
	const keys = 5000
	f, passed := newFilter(keys), 0
	for i := range keys {
		f.add(fmt.Sprint("present", i))
	}
	for i := range keys {
		if f.mayHold(fmt.Sprint("absent", i)) {
			passed++
		}
	}
	if passed > keys/40 {
		t.Errorf("%d of %d absent keys passed", passed, keys)
	}
}

func TestRecordsOfEverySizeComeBack(t *testing.T) {
	var values []string
	for i := range 300 {
		values = append(values, strings.Repeat("v", i))
	}
	values[7], values[8], values[299] = strings.Repeat("a", 1<<20+9), strings.Repeat("b", 1<<20), strings.Repeat("c", PageBytes)
	data := build(values...)
	if _, err := parse(data); err != nil {
		t.Fatal(err)
	}
	checkReads(t, openCache(t), data)
}

func FuzzAChunkIsReadConsistentlyOrCalledDamaged(f *testing.F) {
	f.Add(build("a", "", "ccc"))
	f.Add(build(strings.Repeat("a", PageBytes), "b"))
	f.Add(build("a", "b")[:12])
	f.Fuzz(func(t *testing.T, data []byte) { checkReads(t, openCache(t), data) })
}

func TestAChunkIsFetchedOnceAndDeletedAfterItsLastReference(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cache, fetches := openCache(t), 0
		got := make(chan *Chunk)
		for range 2 {
			go func() {
				c, err := cache.Acquire(t.Context(), "c", nil, Source{Whole: func(context.Context) ([]byte, error) {
					fetches++
					time.Sleep(time.Second)
					return build("v"), nil
				}})
				if err != nil {
					t.Error(err)
				}
				got <- c
			}()
		}
		(<-got).Release()
		c := <-got
		time.Sleep(time.Second)
		if value, _, err := c.Get("key00000"); value != "v" || fetches != 1 {
			t.Errorf("got %q, %v after %d fetches", value, err, fetches)
		}
		c.Release()
		time.Sleep(time.Second)
		if _, kept := cache.stored(c, 0); kept {
			t.Error("its page is still there")
		}
	})
}

// faultyPages passes each page that is read through harm.
type faultyPages struct {
	Pages
	harm func(Page) (Page, error)
}

func (f *faultyPages) Get(key PageKey, length int) (Page, error) {
	p, err := f.Pages.Get(key, length)
	if err != nil {
		return p, err
	}
	return f.harm(p)
}

func TestAPageThatIsDamagedOrGoneIsFetchedAgainAndNeverServed(t *testing.T) {
	data := build("SUM=1", strings.Repeat("x", PageBytes), "SUM=2")
	harms := map[string]func(Page) (Page, error){
		"gone":       func(Page) (Page, error) { return "", fs.ErrNotExist },
		"unreadable": func(Page) (Page, error) { return "", errors.New("input/output error") },
	}
	for bit := range 8 * 20 {
		harms[fmt.Sprint("bit ", bit)] = func(p Page) (Page, error) {
			flipped := []byte(p)
			flipped[bit/8%len(p)] ^= 1 << (bit % 8)
			return Page(flipped), nil
		}
	}
	for name, harm := range harms {
		t.Run(name, func(t *testing.T) {
			checkReads(t, NewCache(&faultyPages{InMemory(), harm}, slog.New(slog.DiscardHandler)), data)
		})
	}
}

func TestAChunkThatIsLostInBothPlacesIsLostToTheNextRecoveryToo(t *testing.T) {
	cache := openCache(t)
	missing := Source{Whole: func(context.Context) ([]byte, error) { return nil, region.ErrDamaged }}
	c, err := cache.Acquire(t.Context(), "c", build("v"), missing)
	if err != nil {
		t.Fatal(err)
	}
	cache.pages.Remove(c.id)
	if _, _, err := c.Get("key00000"); !errors.Is(err, ErrLost) || !errors.Is(err, region.ErrDamaged) {
		t.Errorf("a read: %v", err)
	}
	if _, err := cache.Acquire(t.Context(), "c", nil, missing); !errors.Is(err, region.ErrDamaged) {
		t.Errorf("a recovery: %v", err)
	}
}

// A watchedChunk has three pages, none of which stays hot, and counts its reads of the store.
type watchedChunk struct {
	*Chunk
	values        []string
	wholes, parts int
}

func newWatchedChunk(t *testing.T, harm func([]byte) ([]byte, error)) *watchedChunk {
	t.Helper()
	e := &watchedChunk{}
	for _, letter := range []string{"a", "b", "c"} {
		e.values = append(e.values, strings.Repeat(letter, maxHotPageBytes))
	}
	data := build(e.values...)
	var err error
	e.Chunk, err = openCache(t).Acquire(t.Context(), "c", data, Source{
		Whole: func(context.Context) ([]byte, error) {
			e.wholes++
			return data, nil
		},
		Part: func(_ context.Context, offset, bytes int64) ([]byte, error) {
			e.parts++
			return harm(slices.Clone(data[offset:][:bytes]))
		},
	})
	if err != nil {
		t.Fatal(err)
	}
	return e
}

func (e *watchedChunk) read(t *testing.T, times, wantParts, wantWholes int) {
	t.Helper()
	for i := range times {
		n := i % len(e.values)
		if p, err := e.cache.page(e.Chunk, n); err != nil || p.record(0).Value != e.values[n] {
			t.Fatalf("page %d is %.20q, %v", n, p, err)
		}
	}
	if e.parts != wantParts || e.wholes != wantWholes {
		t.Fatalf("%d pages and %d chunks were fetched, not %d and %d", e.parts, e.wholes, wantParts, wantWholes)
	}
}

func TestAnEvictedChunkIsReadByPagesUntilItIsMissedOften(t *testing.T) {
	e := newWatchedChunk(t, func(page []byte) ([]byte, error) { return page, nil })
	misses := missesForAPage * len(e.values)
	for round := range 2 {
		e.cache.pages.Remove(e.id)
		e.read(t, misses, (round+1)*misses, round)
		e.read(t, misses, (round+1)*misses, round+1)
	}
}

func TestAPageThatTheStoreGivesWronglyIsNeverServed(t *testing.T) {
	for name, harm := range map[string]func([]byte) ([]byte, error){
		"unreadable": func([]byte) ([]byte, error) { return nil, errors.New("input/output error") },
		"cut short":  func(page []byte) ([]byte, error) { return page[:len(page)-1], nil },
		"changed": func(page []byte) ([]byte, error) {
			page[len(page)/2]++
			return page, nil
		},
	} {
		t.Run(name, func(t *testing.T) {
			e := newWatchedChunk(t, harm)
			e.cache.pages.Remove(e.id)
			e.read(t, len(e.values), 1, 1)
		})
	}
}
