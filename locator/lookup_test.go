package locator_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rootmeta/rootmeta/locator"
	"github.com/rootmeta/rootmeta/meta"
	"github.com/rootmeta/rootmeta/region"
)

const (
	coordinator = "coordinator"
	rootTable   = region.RootTable
	metaTable   = region.MetaTable
)

func numbered(n int) (keys []string) {
	for i := 1; i <= n; i++ {
		keys = append(keys, fmt.Sprintf("k%05d", i))
	}
	return keys
}

func TestColdLookupIsThreeCallsAndCachedIsNone(t *testing.T) {
	x := newIndex()
	routes := x.cut("t", numbered(100)...)
	l := locator.New(x, 0)
	var hops []string
	ctx := locator.Trace(t.Context(), func(h locator.Hop) { hops = append(hops, h.Asked+" "+h.Server) })
	if _, err := l.Table("t").Locate(ctx, "a"); err != nil {
		t.Fatal(err)
	}
	if want := []string{"coordinator zk:1", "-ROOT- root:1", ".META. server:1"}; !slices.Equal(hops, want) {
		t.Errorf("hops = %q, want %q", hops, want)
	}
	x.wantCalls(t, coordinator, rootTable, metaTable)

	wantRoute(t, l.Table("t"), "a", routes[0])
	wantRoute(t, l.Table("t"), "k00005", routes[5]) // prefetched
	x.wantCalls(t)
	wantRoute(t, l.Table("t"), "z", routes[100])
	x.wantCalls(t, metaTable)
	if got, want := l.Stats(), (locator.Stats{Hits: 2, Misses: 2, Lookups: 4, Routes: 33}); got != want {
		t.Errorf("stats = %+v, want %+v", got, want)
	}
}

func TestScatteredMissesSoonStopReadingAhead(t *testing.T) {
	for name, c := range map[string]struct {
		step, keys, lookups, routes int
	}{
		"in order":  {step: 1, keys: 320, lookups: 10, routes: 320},
		"scattered": {step: -50, keys: 20, lookups: 20, routes: 16*32 + 4},
	} {
		x, keys := newIndex(), numbered(2000)
		x.cut("t", keys...)
		l := locator.New(x, 0)
		for i := range c.keys {
			if _, err := l.Table("t").Locate(t.Context(), keys[1000+i*c.step]); err != nil {
				t.Fatal(err)
			}
		}
		if got := l.Stats(); int(got.Misses) != c.lookups || got.Routes != c.routes {
			t.Errorf("%s: got %+v, want %d misses and %d routes", name, got, c.lookups, c.routes)
		}
	}
}

func TestASmallTableIsCachedWholeInFewLookups(t *testing.T) {
	x, keys := newIndex(), numbered(1000)
	x.cut("t", keys...)
	l := locator.New(x, 0)
	for _, i := range rand.New(rand.NewPCG(1, 2)).Perm(len(keys)) {
		if _, err := l.Table("t").Locate(t.Context(), keys[i]); err != nil {
			t.Fatal(err)
		}
	}
	if got := l.Stats(); got.Misses > 150 {
		t.Errorf("got %+v", got)
	}
}

func TestLookupStepsBackOverEmptyRegions(t *testing.T) {
	x := newIndex()
	routes := x.cut("t", "b", "x")
	x.cut(metaTable, meta.Boundary("t", "d"), meta.Boundary("t", "f"), meta.Boundary("t", "h"))
	wantRoute(t, locator.New(x, 0).Table("t"), "m", routes[1])
	asked := slices.DeleteFunc(x.calls, func(table string) bool { return table != metaTable })
	if len(asked) != 4 {
		t.Errorf("%d calls to .META., want one for each of its 4 regions", len(asked))
	}
}

func TestSplitBetweenTwoReadsIsNoWrongAnswer(t *testing.T) {
	x := newIndex()
	x.cut("t")
	x.cut(metaTable, meta.Boundary("t", "d"))
	var right region.Route
	x.intercept = func(_ context.Context, q locator.Query, _ *locator.Answer) error {
		if q.Index.Table == metaTable && right.Epoch == 0 {
			right = x.cut("t", "k")[1]
		}
		return nil
	}
	table := locator.New(x, 0).Table("t")
	if r, err := table.Locate(t.Context(), "m"); !errors.Is(err, locator.ErrNotCovered) {
		t.Fatalf("got %v, %v; want ErrNotCovered", r, err)
	}
	wantRoute(t, table, "m", right)
}

func TestAwkwardKeysAndNamesFindTheirOwnRows(t *testing.T) {
	starts := []string{"\x00", "\x00\x00", "\x00\x01", "\x00\xff", "!", ",", ",,", "a", "a\x00", "a!", "a,1", "\xff", "\xff\xff"}
	x, tables := newIndex(), map[string][]region.Route{}
	for _, name := range []string{"t", "t-1", "t.a", "t1"} {
		tables[name] = x.cut(name, starts...)
	}
	x.cut(metaTable, meta.Boundary("t", "\x00\x00"), meta.Boundary("t-1", ""), meta.Boundary("t.a", ","))
	for name, routes := range tables {
		for _, r := range routes {
			wantRoute(t, locator.New(x, 0).Table(name), r.Start, r)
			if got, err := locator.New(x, 0).Table(name).Before(t.Context(), r.End); err != nil || got != r {
				t.Errorf("Before(%q) = %v, %v; want %v", r.End, got, err, r)
			}
		}
	}
}

func TestAnotherTablesRowCoversNothing(t *testing.T) {
	x := newIndex()
	x.cut("s", "m")
	x.cut(metaTable, meta.Boundary("s", "m"), meta.Boundary("t", "c"))
	if r, err := locator.New(x, 0).Table("t").Locate(t.Context(), "k"); !errors.Is(err, locator.ErrNotCovered) {
		t.Fatalf("got %v, %v; want ErrNotCovered", r, err)
	}
	if last := x.queries[len(x.queries)-1]; last.Index.Start != meta.Boundary("s", "m") {
		t.Errorf("the lookup stepped back to %v, which can have no row of the table", last.Index)
	}
}

func TestGapInRootIsUnavailableNotUncovered(t *testing.T) {
	x := newIndex()
	x.remove(metaTable, region.Range{})
	_, err := locator.New(x, 0).Table("t").Locate(t.Context(), "k")
	if !errors.Is(err, region.ErrUnavailable) || errors.Is(err, locator.ErrNotCovered) {
		t.Fatalf("got %v, want only ErrUnavailable", err)
	}
}

func TestLocateManyMakesOneCallForEachIndexRegion(t *testing.T) {
	x := newIndex()
	keys := numbered(300)
	routes := x.cut("t", keys...)
	// The key just after the second boundary has its row before it.
	x.cut(metaTable, meta.Boundary("t", "k00100"), meta.Boundary("t", "k00200a"))
	l := locator.New(x, 0)
	if _, err := l.Table(metaTable).Locate(t.Context(), ""); err != nil {
		t.Fatal(err)
	}
	x.wantCalls(t, coordinator, rootTable)
	slices.Reverse(keys)
	keys = append(keys, "k00200b", "k00007", "")
	got, err := l.Table("t").LocateMany(t.Context(), keys)
	if err != nil {
		t.Fatal(err)
	}
	for i, key := range keys {
		if !got[i].Contains(key) || !slices.Contains(routes, got[i]) {
			t.Fatalf("route of %q = %v", key, got[i])
		}
	}
	x.wantCalls(t, metaTable, metaTable, metaTable)
}

func TestLocateManyAsksAgainForWhatDidNotFit(t *testing.T) {
	x := newIndex()
	routes := x.cut("t", "b", "c")
	x.intercept = func(_ context.Context, _ locator.Query, a *locator.Answer) error {
		a.Answered, a.Routes = 1, a.Routes[:1]
		return nil
	}
	got, err := locator.New(x, 0).Table("t").LocateMany(t.Context(), []string{"a", "b", "c"})
	if err != nil || !slices.Equal(got, routes) {
		t.Fatalf("got %v, %v; want %v", got, err, routes)
	}
}

func TestOnlyTheOwnerIsBelievedThatThereIsNoRow(t *testing.T) {
	x := newIndex()
	routes := x.cut("t")
	x.intercept = func(_ context.Context, q locator.Query, a *locator.Answer) error {
		if q.Index.Table == metaTable && !q.OwnerOnly {
			a.Routes, a.Follower = nil, "follower:1"
		}
		return nil
	}
	wantRoute(t, locator.New(x, 0).Table("t"), "k", routes[0])
	x.wantCalls(t, coordinator, rootTable, metaTable, metaTable)
}

func TestRefusedIndexRouteIsLookedUpAgain(t *testing.T) {
	x := newIndex()
	routes := x.cut("t")
	l := locator.New(x, 0)
	old, _ := l.Table(metaTable).Locate(t.Context(), "")
	x.cut(metaTable)
	if _, err := l.Table("t").Locate(t.Context(), "k"); !errors.Is(err, region.ErrStaleRoute) || !strings.Contains(err.Error(), ".META. at server:1") {
		t.Fatalf("got %v, want a refusal that names the hop", err)
	}
	wantRoute(t, l.Table("t"), "k", routes[0])
	x.wantCalls(t, coordinator, rootTable, metaTable, rootTable, metaTable)
	if got := x.queries[2].Refused; got != old.Epoch {
		t.Errorf("the second query of -ROOT- carried epoch %d, want %d", got, old.Epoch)
	}
}

// delay makes each lookup take a second, unless its caller gives up.
func delay(ctx context.Context, _ locator.Query, _ *locator.Answer) error {
	select {
	case <-time.After(time.Second):
		return nil
	case <-ctx.Done():
		return region.Errorf(region.ErrUnavailable, "%v", ctx.Err())
	}
}

func TestConcurrentMissesShareALookupAtEachLevel(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		x := newIndex()
		x.cut("t", "m")
		x.intercept = delay
		table := locator.New(x, 0).Table("t")
		var callers sync.WaitGroup
		for i := range 50 {
			callers.Go(func() {
				key := []string{"a", "z"}[i%2]
				if r, err := table.Locate(t.Context(), key); err != nil || !r.Contains(key) {
					t.Errorf("Locate(%q) = %v, %v", key, r, err)
				}
			})
		}
		callers.Wait()
		x.wantCalls(t, coordinator, rootTable, metaTable, metaTable)
	})
}

func TestOneCallersCancellationFailsNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		x := newIndex()
		routes := x.cut("t")
		x.intercept = delay
		table := locator.New(x, 0).Table("t")
		ctx, cancel := context.WithCancel(t.Context())
		go func() {
			if _, err := table.Locate(ctx, "k"); err == nil {
				t.Error("the canceled caller got a route")
			}
		}()
		synctest.Wait()
		time.AfterFunc(time.Millisecond, cancel)
		wantRoute(t, table, "k", routes[0])
	})
}

func TestWaiterThatTimesOutNamesTheHop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		x := newIndex()
		routes := x.cut("t")
		x.intercept = delay
		table := locator.New(x, 0).Table("t")
		go func() {
			time.Sleep(time.Millisecond)
			ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
			defer cancel()
			if _, err := table.Locate(ctx, "k"); err == nil || !strings.Contains(err.Error(), "-ROOT- at root:1") {
				t.Errorf("got %v, want an error that names -ROOT- and its server", err)
			}
		}()
		wantRoute(t, table, "k", routes[0])
	})
}
