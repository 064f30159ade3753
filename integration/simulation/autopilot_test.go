package simulation

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/app/node"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// staysPut demands that the layout of a table does not change for a good while.
func (s *scene) staysPut(table string) {
	s.t.Helper()
	time.Sleep(30 * time.Second)
	before := s.routes(table)
	time.Sleep(time.Minute)
	if after := s.routes(table); !slices.Equal(before, after) {
		s.t.Errorf("the layout flaps: %v became %v", before, after)
	}
}

func gap(counts map[string]int) int {
	all := []int{counts[serverA], counts[serverB], counts[serverC]}
	return slices.Max(all) - slices.Min(all)
}

func TestLargeRegionsSplitAndEmptiedOnesMergeButNotAcrossAUsersBoundary(t *testing.T) {
	const splitBytes = 16 << 10
	config := node.Config{SplitBytes: splitBytes, MergeAfter: 10 * time.Second, BalanceEvery: time.Second}
	stage(t, config, client.TableSpec{SplitKeys: []string{"a"}}, func(s *scene) {
		s.fill(1000, 100)
		s.staysPut(table)
		for load, err := range s.admin.Loads(s.ctx, table, region.Range{Start: "a"}) {
			if s.must(err); load.Bytes > splitBytes || load.Bytes < splitBytes/4 {
				s.t.Errorf("%v holds %d bytes", load.Route, load.Bytes)
			}
		}
		claimed := s.routes(table)[3].Start
		if change, err := s.admin.Split(s.ctx, table, claimed); err != nil || change.Changed {
			s.t.Fatalf("a split at an automatic boundary: %+v, %v", change, err)
		}
		for i := range 1000 {
			s.must(s.rows.Delete(s.ctx, fmt.Sprintf("row%04d", i)))
		}
		s.until("merges", func() bool { return len(s.routes(table)) <= 3 })
		s.staysPut(table)
		s.expectStarts("", "a", claimed)
	})
}

func TestBoundariesThatAFastClockDatedAreMergedToo(t *testing.T) {
	stage(t, node.Config{SplitBytes: 16 << 10, MergeAfter: time.Minute, BalanceEvery: time.Second}, client.TableSpec{}, func(s *scene) {
		var misdated atomic.Bool
		misdate := func(m message) error {
			write, _ := m.request.(*wire.WriteRequest)
			for _, row := range write.GetMutations() {
				for _, column := range row.GetColumns() {
					if strings.HasPrefix(string(row.GetKey()), "boundary/") && column.GetName() == "time" {
						column.Value = fmt.Append(nil, time.Now().AddDate(1, 0, 0).UnixMilli())
						misdated.Store(true)
					}
				}
			}
			return nil
		}
		s.onMessage.Store(&misdate)
		s.fill(300, 100)
		s.until("a boundary in the catalog", misdated.Load)
		for i := range 300 {
			s.must(s.rows.Delete(s.ctx, fmt.Sprintf("row%04d", i)))
		}
		time.Sleep(5 * time.Minute)
		s.expectStarts("")
	})
}

func TestSustainedLoadSplitsAndSpreadsARangeButNotOneKeyOrABurst(t *testing.T) {
	stage(t, node.Config{SplitRate: 100, BalanceEvery: 2 * time.Second}, client.TableSpec{}, func(s *scene) {
		read := func(keys int, d time.Duration) {
			for i, end := 0, time.Now().Add(d); time.Now().Before(end); i++ {
				if _, err := s.rows.Get(s.ctx, fmt.Sprintf("row%04d", i*7919%keys)); !errors.Is(err, region.ErrNoRow) {
					s.t.Fatal(err)
				}
				time.Sleep(3 * time.Millisecond)
			}
		}
		read(1000, time.Second)
		time.Sleep(5 * time.Second)
		read(1, 8*time.Second)
		s.expectStarts("")
		read(1000, 25*time.Second)
		if spread := s.spread(table); len(s.routes(table)) < 3 || len(s.routes(table)) > 8 || len(spread) < 3 {
			s.t.Errorf("about three times the split rate gave %v", spread)
		}
	})
}

func TestMetaSplitsByRowsAndSpreadsOverTheServers(t *testing.T) {
	stage(t, node.Config{MetaSplitRows: 50, BalanceEvery: time.Second}, client.TableSpec{Regions: 300}, func(s *scene) {
		s.staysPut(region.MetaTable)
		for load, err := range s.admin.Loads(s.ctx, region.MetaTable, region.Range{}) {
			if s.must(err); load.Rows > 50 || load.Rows < 12 {
				s.t.Errorf("%v holds %d rows", load.Route, load.Rows)
			}
		}
		if spread := s.spread(region.MetaTable); gap(spread) > 1 {
			s.t.Errorf(".META. is spread as %v", spread)
		}
		s.expectSound()
	})
}

func TestBalancerFillsANewServerWithFewMovesUnlessPausedEvenAcrossMasters(t *testing.T) {
	stage(t, node.Config{BalanceEvery: time.Second}, client.TableSpec{Regions: 60}, func(s *scene) {
		const newcomer = "server-d:1"
		if spread := s.spread(table); gap(spread) != 0 {
			s.t.Errorf("a new table is spread as %v", spread)
		}
		s.did(s.admin.PauseBalancer(s.ctx))
		s.leader().kill()
		s.start(newcomer)
		time.Sleep(time.Minute)
		if spread := s.spread(table); spread[newcomer] > 0 {
			s.t.Errorf("while paused, the table came to be spread as %v", spread)
		}
		s.did(s.admin.ResumeBalancer(s.ctx))
		s.staysPut(table)
		if got, moves := s.spread(table)[newcomer], s.events(table, "move"); got < 14 || got > 16 || moves != got {
			s.t.Errorf("the newcomer got %d of 60 regions in %d moves", got, moves)
		}
	})
}

func TestDrainEmptiesAServerAndBadRequestsChangeNothing(t *testing.T) {
	stage(t, node.Config{}, client.TableSpec{Regions: 9}, func(s *scene) {
		s.put("k", "kept")
		s.did(s.admin.Drain(s.ctx, serverA))
		s.did(s.admin.Drain(s.ctx, serverB))
		for _, name := range []string{table, region.RootTable, region.MetaTable, region.CatalogTable} {
			if on := slices.Collect(maps.Keys(s.spread(name))); !slices.Equal(on, []string{serverC}) {
				s.t.Errorf("%s is on %v", name, on)
			}
		}
		before := slices.Concat(s.routes(table), s.routes(region.RootTable))
		refused := func(says string) func(any, error) {
			return func(_ any, err error) {
				s.t.Helper()
				if !errors.Is(err, region.ErrInvalid) || !strings.Contains(err.Error(), says) {
					s.t.Errorf("got %v, want a refusal that says %q", err, says)
				}
			}
		}
		refused("last server")(s.admin.Drain(s.ctx, serverC))
		refused("draining")(s.admin.Move(s.ctx, table, "k", serverA))
		refused("no live region server")(s.admin.Move(s.ctx, table, "k", "nobody:1"))
		refused("one region")(s.admin.Split(s.ctx, region.RootTable, "k"))
		refused("one region")(s.admin.Merge(s.ctx, region.RootTable, "k"))
		if after := slices.Concat(s.routes(table), s.routes(region.RootTable)); !slices.Equal(before, after) {
			s.t.Errorf("refused requests turned %v into %v", before, after)
		}
		s.did(s.admin.Undrain(s.ctx, serverA))
		s.start(serverB) // A drain lasts for one incarnation.
		time.Sleep(sessionTimeout)
		s.did(s.admin.Balance(s.ctx))
		if spread := s.spread(table); len(spread) != 3 || gap(spread) > 3 {
			s.t.Errorf("after a balance the table is spread as %v", spread)
		}
		s.expect("k", "kept")
	})
}

// chunks returns the names of the chunk files under a directory, and the bytes of all its files.
func (s *scene) chunks(files store.Store, dir string) (names []string, bytes int) {
	children, err := files.List(s.ctx, dir)
	s.must(err)
	for _, child := range children {
		if strings.HasSuffix(child, "/") {
			below, n := s.chunks(files, dir+child)
			names, bytes = append(names, below...), bytes+n
			continue
		}
		data, _ := files.Get(s.ctx, dir+child) // It may be swept meanwhile.
		if bytes += len(data); strings.HasPrefix(child, "chunk") {
			names = append(names, dir+child)
		}
	}
	return names, bytes
}

func TestSplitCopiesNoRowsAndOnlyFencesAreLeftOfRetiredShards(t *testing.T) {
	stage(t, node.Config{}, client.TableSpec{}, func(s *scene) {
		s.fill(1000, 1000)
		s.did(s.admin.Checkpoint(s.ctx, table))
		parent := s.route(table, "")
		dir := "shards/" + parent.UID + "/"
		before, _ := s.chunks(s.disk, dir)
		s.did(s.admin.Split(s.ctx, table, "row0500"))
		time.Sleep(time.Minute)
		if after, _ := s.chunks(s.disk, dir); !slices.Equal(before, after) {
			s.t.Errorf("a split turned the chunks %v into %v", before, after)
		}
		for range 3 { // until no image that the daughters keep names the parent's chunks
			s.fill(1000, 1000)
			s.did(s.admin.Checkpoint(s.ctx, table))
		}
		onlyFences := func(dir string) func() bool {
			return func() bool { names, bytes := s.chunks(s.disk, dir); return len(names) == 0 && bytes < 4<<10 }
		}
		s.until("the parent to be swept", onlyFences(dir+parent.Hash()+"/"))
		s.expectStarts("", "row0500")
		s.must(s.admin.DropTable(s.ctx, table))
		if !onlyFences(dir)() {
			s.t.Error("a dropped table keeps more than fences")
		}
	})
}

func TestIdleClustersStoreCallsDoNotGrowWithItsRegions(t *testing.T) {
	idleCalls := func(regions uint64) (calls int64) {
		stage(t, node.Config{MetaSplitRows: 50, BalanceEvery: 5 * time.Second, MergeAfter: time.Hour}, client.TableSpec{Regions: regions}, func(s *scene) {
			s.fill(100, 10)
			time.Sleep(4 * time.Minute)
			before := s.storeCalls.Load()
			time.Sleep(5 * time.Minute)
			calls = s.storeCalls.Load() - before
		})
		return calls
	}
	if few, many := idleCalls(3), idleCalls(400); many > few+few/200 {
		t.Errorf("in five idle minutes, 3 regions made %d calls, and 400 made %d", few, many)
	}
}
