package keylock

import (
	"slices"
	"testing"
	"testing/synctest"

	"github.com/rootmeta/rootmeta/region"
)

func TestLocksAreGrantedInOrderAndFailoverTakesOnlyWhatIsFree(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var ls Locks
		granted := make(chan string, 4)
		ask := func(name, table, start, end string) (finish func()) {
			done := make(chan struct{})
			go func() {
				release, _ := ls.Acquire(t.Context(), OnRange(table, region.Range{Start: start, End: end}))
				granted <- name
				<-done
				release()
			}()
			synctest.Wait()
			return func() { close(done) }
		}
		expect := func(want ...string) {
			t.Helper()
			synctest.Wait()
			var got []string
			for range len(granted) {
				got = append(got, <-granted)
			}
			if !slices.Equal(got, want) {
				t.Errorf("granted %v, want %v", got, want)
			}
		}
		first, whole, later := ask("first", "t", "b", "d"), ask("whole", "t", "", ""), ask("later", "t", "x", "")
		defer ask("another table", "u", "", "")()
		expect("first", "another table")

		rows := []region.Route{route("", "b"), route("b", "c"), route("d", "")}
		taken, release := ls.TakeFree(rows)
		if !slices.Equal(taken, []region.Route{rows[0], rows[2]}) {
			t.Errorf("failover took %v", taken)
		}
		first()
		expect()
		release()
		expect("whole")
		whole()
		expect("later")
		later()
	})
}

func route(start, end string) region.Route {
	return region.Route{Region: region.Region{Table: "t", Range: region.Range{Start: start, End: end}}}
}

func TestATryTakesAllOfItsLocksOrNone(t *testing.T) {
	var ls Locks
	part := OnRoutes([]region.Route{route("a", "b"), route("x", "")})
	ls.Inherit(part)
	if _, ok := ls.TryAcquire(ToCreateOrDrop("t")...); ok {
		t.Error("took a table, some of whose keys are held")
	}
	release, ok := ls.TryAcquire(OnName("t"), OnRange("t", region.Range{Start: "b", End: "x"}))
	if !ok {
		t.Fatal("could not take the name, which the failed try should have left, and the keys between those held")
	}
	ls.Release(part)
	if _, ok := ls.TryAcquire(OnDatabase("default")); ok {
		t.Error("took a database, one of whose names is held")
	}
	release()
	if _, ok := ls.TryAcquire(OnDatabase("default"), On("t")); !ok {
		t.Error("could not take what had been released")
	}
}

func TestRowsAreUndisturbedOnlyIfNobodyHasHeldThemSince(t *testing.T) {
	keys := region.Range{Start: "b", End: "d"}
	for name, c := range map[string]struct {
		other *Lock
		times int
		want  bool
	}{
		"keys beside":        {OnRange("t", region.Range{Start: "d"}), 256, true},
		"another table":      {On("u"), 1, true},
		"some of the keys":   {OnRoutes([]region.Route{route("", "a"), route("c", "e")}), 1, false},
		"the index":          {On(region.MetaTable), 1, false},
		"too many to recall": {On("u"), 257, false},
	} {
		var ls Locks
		since := ls.Now()
		for range c.times {
			release, _ := ls.TryAcquire(c.other)
			release()
			release()
		}
		if got := ls.Undisturbed(since, "t", keys); got != c.want || !ls.Undisturbed(ls.Now(), "t", keys) {
			t.Errorf("after a lock on %s: got %v", name, got)
		}
	}
}
