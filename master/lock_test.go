package master

import (
	"slices"
	"testing"
	"testing/synctest"

	"github.com/rootmeta/rootmeta/region"
)

func TestLocksAreGrantedInOrderAndFailoverTakesOnlyWhatIsFree(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var ls locks
		granted := make(chan string, 4)
		ask := func(name, table, start, end string) (finish func()) {
			done := make(chan struct{})
			go func() {
				release, _ := ls.acquire(t.Context(), rangeLock(table, region.Range{Start: start, End: end}))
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

		rows := []region.Route{route("t", "", "b", 1, "A", 1), route("t", "b", "c", 1, "A", 2), route("t", "d", "", 1, "A", 3)}
		taken, release := ls.takeFree(rows)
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
