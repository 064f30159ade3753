package locator_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/rootmeta/rootmeta/locator"
	"github.com/rootmeta/rootmeta/region"
)

var errSilence = region.Errorf(region.ErrUnavailable, "no reply")

// warmed returns a locator that has looked up the start of table t.
func warmed(t *testing.T, boundaries ...string) (*index, *locator.Table, []region.Route) {
	t.Helper()
	x := newIndex()
	routes := x.cut("t", boundaries...)
	table := locator.New(x, 0).Table("t")
	wantRoute(t, table, "", routes[0])
	x.wantCalls(t, coordinator, rootTable, metaTable)
	return x, table, routes
}

func TestMergedRouteEvictsTheSmallOnes(t *testing.T) {
	x, table, routes := warmed(t, "b", "c")
	merged := x.cut("t")[0]
	table.Invalidate(routes[0])
	wantRoute(t, table, "a", merged)
	wantRoute(t, table, "c", merged)
	x.wantCalls(t, metaTable)
}

func TestSlowReplyDoesNotOverwriteANewerRoute(t *testing.T) {
	x, table, routes := warmed(t)
	table.Invalidate(routes[0])
	var newer []region.Route
	x.intercept = func(context.Context, locator.Query, *locator.Answer) error {
		newer = x.cut("t", "m")
		table.Learn(newer)
		return nil
	}
	if got, err := table.Locate(t.Context(), "z"); err != nil || got != newer[1] {
		t.Fatalf("got %v, %v; want %v", got, err, newer[1])
	}
	wantRoute(t, table, "a", newer[0])
	x.wantCalls(t, metaTable)
}

func TestAReplyWithBothSidesOfAChangeLeavesOnlyTheNewer(t *testing.T) {
	route := func(start, end string, epoch uint64) region.Route {
		r := tile(nil)[0]
		r.Start, r.End, r.ID, r.Epoch = start, end, epoch, epoch
		return r
	}
	for name, c := range map[string]struct{ left, right region.Route }{
		"a merge has yet to delete its right row": {route("", "", 9), route("m", "", 2)},
		"a split has written only its right row":  {route("", "", 2), route("m", "", 9)},
	} {
		table := locator.New(nil, 0).Table("t")
		table.Learn([]region.Route{c.left, c.right})
		if got, _ := table.Cached("z"); got.Epoch != 9 {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestLateRefusalDoesNotEvictANewerRoute(t *testing.T) {
	x, table, routes := warmed(t)
	newer := x.cut("t")
	refusal := &region.Error{Kind: region.ErrStaleRoute, Newer: newer}
	table.Failed(routes[0], refusal)
	table.Failed(routes[0], region.ErrStaleRoute)
	table.Failed(routes[0], errSilence)
	wantRoute(t, table, "k", newer[0])
	x.wantCalls(t)
}

func TestTimeoutEvictsNothingButPromptsOneLookup(t *testing.T) {
	x, table, routes := warmed(t, "m")
	table.Failed(routes[0], errSilence)
	wantRoute(t, table, "z", routes[1])
	x.wantCalls(t)
	wantRoute(t, table, "a", routes[0])
	wantRoute(t, table, "a", routes[0])
	x.wantCalls(t, metaTable)
	if got := x.queries[len(x.queries)-1].Refused; got != routes[0].Epoch {
		t.Errorf("the lookup carried epoch %d, want %d", got, routes[0].Epoch)
	}
}

func TestDoubtedRouteServesWhileTheIndexIsFrozen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		x, table, routes := warmed(t)
		x.intercept = delay
		table.Failed(routes[0], errSilence)
		wantRoute(t, table, "k", routes[0])
		wantRoute(t, table, "k", routes[0])
		x.wantCalls(t, metaTable)
	})
}

func TestDoubtedRouteOfADroppedTableIsEvicted(t *testing.T) {
	x, table, routes := warmed(t)
	x.remove("t", region.Range{})
	table.Failed(routes[0], errSilence)
	if r, err := table.Locate(t.Context(), "k"); !errors.Is(err, locator.ErrNotCovered) {
		t.Fatalf("got %v, %v; want ErrNotCovered", r, err)
	}
}

func TestRouteOfARecreatedTableEvictsAllOfTheOld(t *testing.T) {
	_, table, routes := warmed(t, "m")
	again := routes[0]
	again.UID, again.Epoch = "second", 100
	table.Learn([]region.Route{again})
	if r, ok := table.Cached("z"); ok {
		t.Errorf("%v of the dropped table is still cached", r)
	}
	wantRoute(t, table, "a", again)
}

func TestRouteWithNoServerIsNeverAHit(t *testing.T) {
	x, table, routes := warmed(t)
	waiting := routes[0]
	waiting.Server, waiting.Epoch = "", 100
	x.rows[len(x.rows)-1] = waiting
	table.Learn([]region.Route{waiting})
	wantRoute(t, table, "k", waiting)
	wantRoute(t, table, "k", waiting)
	x.wantCalls(t, metaTable, metaTable)
}

// tile returns routes that cover table t, with boundaries that are in order.
func tile(boundaries []string) []region.Route {
	routes := make([]region.Route, len(boundaries)+1)
	for i := range routes {
		r := &routes[i]
		r.Table, r.UID, r.ID, r.Server, r.Epoch = "t", "uid", 1, "server:"+strconv.Itoa(i%10), uint64(i+1)
		if i > 0 {
			r.Start = boundaries[i-1]
		}
		if i < len(boundaries) {
			r.End = boundaries[i]
		}
	}
	return routes
}

func TestFullCacheKeepsTheRoutesInUse(t *testing.T) {
	const capacity = 1000
	l := locator.New(nil, capacity)
	table, routes := l.Table("t"), tile(numbered(20*capacity))
	for page := range slices.Chunk(routes, 50) {
		table.Learn(page)
		if _, ok := table.Cached(""); !ok {
			t.Fatal("the route in use was evicted")
		}
	}
	if _, ok := table.Cached(routes[capacity].Start); ok {
		t.Error("an unused route outlived 19 times the capacity")
	}
	if s := l.Stats(); s.Routes > capacity || s.Routes < capacity*9/10 || int(s.Evictions) != len(routes)-s.Routes {
		t.Errorf("stats = %+v for a capacity of %d", s, capacity)
	}
}

func TestIndexRoutesSurviveATinyCache(t *testing.T) {
	x := newIndex()
	routes := x.cut("t", numbered(100)...)
	table := locator.New(x, 1).Table("t")
	wantRoute(t, table, "", routes[0])
	wantRoute(t, table, "k00050", routes[50])
	x.wantCalls(t, coordinator, rootTable, metaTable, metaTable)
}

func TestCachedRoutesOutliveTheirHandle(t *testing.T) {
	l := locator.New(nil, 0)
	l.Table("t").Learn(tile(nil))
	for i := range 5000 {
		if l.Table(strconv.Itoa(i)); i%1000 == 0 {
			runtime.GC()
		}
	}
	if _, ok := l.Table("t").Cached("k"); !ok {
		t.Error("the route was lost")
	}
}

func TestHitAndMoveAllocateNothing(t *testing.T) {
	table, routes := locator.New(nil, 0).Table("t"), tile(numbered(5000))
	table.Learn(routes)
	ctx, moved := t.Context(), routes[77:78]
	if n := testing.AllocsPerRun(100, func() {
		moved[0].Epoch += 10_000
		table.Learn(moved)
		if r, err := table.Locate(ctx, "k00077 and more"); err != nil || r != moved[0] {
			t.Fatalf("got %v, %v", r, err)
		}
	}); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestRouteTakesAtMostAHundredBytes(t *testing.T) {
	const n = 10_000
	boundaries := make([]string, n)
	for i := range boundaries {
		boundaries[i] = fmt.Sprintf("%016d", i)
	}
	routes := tile(boundaries)
	heap := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	for _, page := range []int{1, n} { // One at a time leaves each run half full.
		before := heap()
		table := locator.New(nil, 0).Table("t")
		for part := range slices.Chunk(routes, page) {
			table.Learn(part)
		}
		each := (heap() - before) / n
		if t.Logf("pages of %d: %d bytes a route", page, each); each > 100 {
			t.Fail()
		}
		runtime.KeepAlive(table)
	}
	runtime.KeepAlive(routes)
}

func TestReadersNeverSeeAMixtureOfTwoRoutes(t *testing.T) {
	keys := numbered(200)
	table := locator.New(nil, 0).Table("t")
	var stop atomic.Bool
	var readers sync.WaitGroup
	for range 2 {
		readers.Go(func() {
			for i := 0; !stop.Load(); i++ {
				key := keys[i%len(keys)]
				if r, ok := table.Cached(key); ok && (r.StartCode != r.Epoch || !r.Contains(key)) {
					t.Errorf("Cached(%q) = %+v", key, r)
					return
				}
			}
		})
	}
	for round := range uint64(120) {
		routes := tile(keys[round/3%50:])
		for i := range routes {
			routes[i].Epoch, routes[i].StartCode = round+1, round+1
		}
		table.Learn(routes)
	}
	stop.Store(true)
	readers.Wait()
}
