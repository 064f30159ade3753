package simulation

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/app/node"
	"github.com/rootmeta/rootmeta/internal/app/savepoint"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/internal/store/format"
	"github.com/rootmeta/rootmeta/region"
)

func folderOf(r region.Route) string { return "shards/" + r.UID + "/" + r.Hash() }

// remove deletes all below a directory of the store, and returns the way to put it back.
func (s *scene) remove(dir string) (putBack func()) {
	files := s.files(dir)
	s.must(s.disk.Delete(s.ctx, slices.Sorted(maps.Keys(files))...))
	return func() {
		for _, name := range slices.Sorted(maps.Keys(files)) {
			s.must(store.UnlessExists(s.disk.Create(s.ctx, name, files[name])))
		}
	}
}

func (s *scene) restart() {
	s.killAll()
	s.heal()
}

func (s *scene) expectDamaged(key string) {
	s.t.Helper()
	_, read := s.rows.Get(s.ctx, key)
	_, written := s.rows.Put(s.ctx, key, map[string]string{"v": "refused"})
	if !errors.Is(read, region.ErrDamaged) || !errors.Is(written, region.ErrDamaged) {
		s.t.Fatalf("row %s: a read got %v, and a write %v; want damage", key, read, written)
	}
}

func TestALostFolderIsDamageHoweverTheRegionCameByItsRows(t *testing.T) {
	for name, history := range map[string]func(*scene){
		"a write": func(*scene) {},
		"a split": func(s *scene) { s.did(s.admin.Split(s.ctx, table, "f")) },
		"a merge": func(s *scene) { s.did(s.admin.Merge(s.ctx, table, "m")) },
		"a restore": func(s *scene) {
			saved := (&depot{world: s.world, ctx: s.ctx, c: s.client}).save()
			s.must(s.admin.DropTable(s.ctx, table))
			plan, err := savepoint.Prepare(s.ctx, s.client, saved, savepoint.Options{}, nil)
			s.must(err)
			s.must(plan.Restore(s.ctx, nil))
		},
		"a repair": func(s *scene) {
			dir := folderOf(s.route(table, "a"))
			s.killAll()
			s.remove(dir)
			s.heal()
			s.expectDamaged("a")
			s.did(s.admin.Repair(s.ctx, table, "a"))
			s.put("a", "kept")
		},
	} {
		t.Run(name, func(t *testing.T) {
			onBothStores(t, node.Config{}, client.TableSpec{SplitKeys: []string{"m", "t"}}, func(s *scene) {
				s.put("a", "kept")
				s.put("z", "kept")
				history(s)
				dir := folderOf(s.route(table, "a"))
				s.killAll()
				putBack := s.remove(dir)
				s.heal()
				s.expectFaults(s.admin.Check, map[string]int{"damaged": 1})
				s.expectDamaged("a")
				s.restart() // Those tries must not have left what looks like a new shard.
				s.expectDamaged("a")
				s.expect("z", "kept")

				putBack()
				s.restart()
				s.expect("a", "kept")
				s.expectFaults(s.admin.DeepCheck, nil)
			})
		})
	}
}

func TestATablesLostFolderIsDamageToJustTheRegionsThatWereWritten(t *testing.T) {
	onBothStores(t, node.Config{}, client.TableSpec{SplitKeys: []string{"m", "t"}}, func(s *scene) {
		s.put("a", "lost")
		s.put("z", "lost")
		dir := s.tableDir(table)
		s.killAll()
		s.remove(dir)
		s.heal()
		s.expectFaults(s.admin.Check, map[string]int{"damaged": 2})
		s.expectDamaged("z")
		s.put("n", "new")
		if _, err := s.admin.Split(s.ctx, table, "f"); err == nil {
			t.Error("a lost region was split")
		}
		s.must(s.admin.DropTable(s.ctx, table))
		if left := s.named(strings.Replace(dir, "shards", "written", 1), ""); len(left) > 0 {
			t.Errorf("%v outlive the drop", left)
		}
	})
}

func TestOnlyLiveShardsKeepTheirWitnesses(t *testing.T) {
	onBothStores(t, node.Config{}, client.TableSpec{}, func(s *scene) {
		s.did(s.admin.Split(s.ctx, table, "m"))
		s.did(s.admin.Merge(s.ctx, table, "m"))
		time.Sleep(time.Minute)
		live := s.route(table, "")
		if got := s.named("written/"+live.UID, ""); !slices.Equal(got, []string{"written/" + live.UID + "/" + live.Hash()}) {
			t.Errorf("the witnesses are %v, and the one region is %s", got, live.Hash())
		}
	})
}

func TestARebuiltIndexKeepsARegionWhoseFolderIsLostToo(t *testing.T) {
	stageTwoRegions(t, false, func(s *scene) {
		dirs := []string{folderOf(s.route(table, "a")), folderOf(s.route(region.MetaTable, ""))}
		s.killAll()
		for _, dir := range dirs {
			s.remove(dir)
		}
		s.heal()
		s.until("the repair of the index", func() bool {
			_, err := s.admin.Repair(s.ctx, region.MetaTable, "")
			return err == nil
		})
		s.expect("z", "kept")
		s.expectDamaged("a")
	})
}

func TestAFolderThatIsLostUnderItsServerIsWrittenAgain(t *testing.T) {
	for name, meanwhile := range map[string]func(*scene){
		"idle":    func(*scene) {},
		"written": func(s *scene) { s.put("z", "latest") },
	} {
		t.Run(name, func(t *testing.T) {
			onBothStores(t, node.Config{}, client.TableSpec{}, func(s *scene) {
				s.fill(100, 100)
				s.did(s.admin.Checkpoint(s.ctx, table))
				s.put("z", "latest")
				s.remove(s.tableDir(table))
				meanwhile(s)
				time.Sleep(2 * time.Minute)
				s.expectFaults(s.admin.DeepCheck, nil)
				s.restart()
				if s.expect("z", "latest"); s.countRows() != 101 {
					t.Errorf("%d rows are left of 101", s.countRows())
				}
			})
		})
	}
}

func TestAChunkThatRotsWhileItIsCachedIsMendedFromTheCache(t *testing.T) {
	checkpoints := func(s *scene, n int) {
		for range n {
			s.put("row0000", "again")
			s.did(s.admin.Checkpoint(s.ctx, table))
		}
	}
	for name, c := range map[string]struct {
		before int // checkpoints, after which the journal cannot stand in for the chunk
		then   func(*scene)
	}{
		"by a checkpoint": {0, func(s *scene) { checkpoints(s, 3) }},
		"by a split":      {0, func(s *scene) { s.did(s.admin.Split(s.ctx, table, "row0050")) }},
		"by the scrub":    {3, func(*scene) { time.Sleep(2 * time.Minute) }},
	} {
		t.Run(name, func(t *testing.T) {
			onBothStores(t, node.Config{}, client.TableSpec{}, func(s *scene) {
				s.fill(100, 100)
				s.did(s.admin.Checkpoint(s.ctx, table))
				chunks := s.named(s.tableDir(table), "chunk.")
				checkpoints(s, c.before)
				for _, name := range chunks {
					if _, err := s.disk.Get(s.ctx, name); err == nil { // That of the receipts may have been rewritten.
						s.edit(name, flipMiddle)
					}
				}
				c.then(s)
				s.restart()
				if s.countRows() != 100 {
					t.Errorf("%d rows are left of 100", s.countRows())
				}
			})
		})
	}
}

func TestAFallbackToAnOlderImageDoesNotTrustTheCache(t *testing.T) {
	onBothStores(t, node.Config{}, client.TableSpec{}, func(s *scene) {
		s.fill(100, 100)
		dir := s.tableDir(table)
		s.did(s.admin.Checkpoint(s.ctx, table))
		oldest := s.named(dir, "chunk.")
		for range 3 {
			s.put("row0000", "again")
			s.did(s.admin.Checkpoint(s.ctx, table))
		}
		for _, name := range append(oldest, slices.Max(s.named(dir, "image."))) {
			if _, err := s.disk.Get(s.ctx, name); err == nil { // That of the receipts may have been rewritten.
				s.edit(name, flipMiddle)
			}
		}
		var failed atomic.Bool
		s.tapStore(func(_ *process, c store.Call) error { // The region recovers, with its cache warm.
			if c.Op == "create" && strings.HasPrefix(c.Name, dir) && failed.CompareAndSwap(false, true) {
				return errors.New("out of order")
			}
			return nil
		})
		s.put("row0000", "latest")
		time.Sleep(time.Second)
		s.restart()
		if s.expect("row0000", "latest"); s.countRows() != 100 || !s.log.said("recovered without the newest image") {
			t.Errorf("%d rows are left of 100, or there was no fallback", s.countRows())
		}
	})
}

func TestAnyFilesThatAreLostUnderTheirServerAreWrittenAgain(t *testing.T) {
	for _, prefix := range []string{"journal.", "image.", "chunk."} {
		t.Run(prefix, func(t *testing.T) {
			onBothStores(t, node.Config{}, client.TableSpec{}, func(s *scene) {
				for range 3 {
					s.fill(100, 100)
					s.did(s.admin.Checkpoint(s.ctx, table))
				}
				s.put("z", "latest")
				s.must(s.disk.Delete(s.ctx, s.named(s.tableDir(table), prefix)...))
				time.Sleep(2 * time.Minute)
				s.restart()
				if s.expect("z", "latest"); s.countRows() != 101 {
					t.Errorf("%d rows are left of 101", s.countRows())
				}
			})
		})
	}
}

func TestARegionIsScrubbedBeforeItsCacheIsLetGo(t *testing.T) {
	const regions = 150 // The slow scrub does not get round them before they rest.
	stage(t, node.Config{}, client.TableSpec{Regions: regions}, func(s *scene) {
		for range 3 {
			for _, r := range s.routes(table) {
				s.put(r.Start+"0", "1")
			}
			s.did(s.admin.Checkpoint(s.ctx, table))
		}
		for _, name := range s.named(s.tableDir(table), "chunk.") {
			s.edit(name, flipMiddle)
		}
		time.Sleep(6 * time.Minute)
		s.expectFaults(s.admin.DeepCheck, nil)
	})
}

// stageWithIdentity is stageOn, on a store that says which cluster it holds.
func stageWithIdentity(t *testing.T, objects bool, test func(*scene)) {
	synctest.Test(t, func(t *testing.T) {
		s := newScene(t, newWorld(t, 1, node.Config{}, objects, func(w *world) {
			if err := format.Found(t.Context(), w.disk); err != nil {
				t.Fatal(err)
			}
		}))
		s.did(s.admin.PauseBalancer(s.ctx))
		s.must(s.admin.CreateTable(s.ctx, table, client.TableSpec{SplitKeys: []string{"m", "zz"}})) // The last is never used.
		s.must(s.admin.CreateTable(s.ctx, "unused", client.TableSpec{Regions: 30}))
		time.Sleep(3 * time.Second)
		test(s)
	})
}

func (s *scene) briefly(d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(s.ctx, d)
	s.t.Cleanup(cancel)
	return ctx
}

func (s *scene) tryPut(key string) error {
	_, err := s.rows.Put(s.briefly(2*time.Second), key, map[string]string{"v": "kept"})
	return err
}

func TestAnEmptiedStoreTakesNoWritesAndASavepointRescuesTheRows(t *testing.T) {
	for name, objects := range map[string]bool{"directory": false, "S3": true} {
		t.Run(name, func(t *testing.T) {
			stageWithIdentity(t, objects, func(s *scene) { s.emptyAndRescue(false, 6*time.Minute) }) // Regions rest after five.
			stageWithIdentity(t, objects, func(s *scene) { s.emptyAndRescue(true, time.Minute) })
		})
	}
}

func (s *scene) emptyAndRescue(replaced bool, after time.Duration) {
	s.put("a", "kept")
	s.put("z", "kept")
	s.did(s.admin.Checkpoint(s.ctx, table))
	putBack := s.remove("")
	if replaced {
		s.must(format.Found(s.ctx, s.disk))
	}
	// These come before anybody knows.
	early := s.meanwhile(func() error {
		_ = s.tryPut("a")
		return nil
	})
	if err := s.admin.CreateTable(s.briefly(time.Second), "other", client.TableSpec{}); err == nil || !strings.Contains(err.Error(), "emptied") {
		s.t.Errorf("a new table got %v", err)
	}
	early()
	time.Sleep(2 * time.Second)
	for _, key := range []string{"a", "z"} {
		if err := s.tryPut(key); err == nil || !strings.Contains(err.Error(), "emptied or replaced") {
			s.t.Errorf("a write of %s got %v", key, err)
		}
	}
	if problems, err := s.client.Session().Problems(s.ctx); err != nil || !strings.Contains(strings.Join(problems, ""), "emptied") {
		s.t.Errorf("the cluster's problems are %q, %v", problems, err)
	}
	if _, err := s.admin.Split(s.briefly(5*time.Second), table, "f"); err == nil {
		s.t.Error("a region was split")
	}
	for _, err := range s.client.Table("unused").Scan(s.ctx, region.Range{}) {
		s.t.Errorf("a scan of a table that was never written got %v", err)
	}
	time.Sleep(after)
	saved := (&depot{world: s.world, ctx: s.ctx, c: s.client}).save()

	s.must(s.disk.Delete(s.ctx, format.File))
	putBack()
	if time.Sleep(5 * time.Second); s.tryPut("b") == nil {
		s.t.Error("a write was taken, though nobody can tell that every file is back")
	}
	s.restart()
	s.put("b", "kept")
	s.expect("b", "kept")
	s.must(s.admin.DropTable(s.ctx, table))
	plan, err := savepoint.Prepare(s.ctx, s.client, saved, savepoint.Options{}, nil)
	s.must(err)
	s.must(plan.Restore(s.ctx, nil))
	s.expect("a", "kept")
	s.expect("z", "kept")
}

func TestAnEmptiedStoreShowsNoRegionAsEmptyAndGetsNoNewCluster(t *testing.T) {
	for _, objects := range []bool{false, true} {
		stageWithIdentity(t, objects, func(s *scene) {
			s.put("a", "kept")
			s.put("z", "kept")
			s.restart()
			s.expect("z", "kept")                 // The other region has not been read in this life.
			s.did(s.admin.Describe(s.ctx, table)) // A savepoint needs the catalog to have been.
			unread := s.route(table, "a")
			s.remove("")
			if err := s.readAt(unread, "a"); err == nil || !strings.Contains(err.Error(), "emptied") {
				t.Errorf("a read got %v", err)
			}
			s.expectSalvage()
			s.leader().kill()
			time.Sleep(time.Minute)
			if made := s.named("shards", "claim."); len(made) > 0 {
				t.Errorf("the standby has made %v", made)
			}
			s.expect("z", "kept")
		})
	}
}

// expectSalvage is for a table of which one region is lost, and another has one row.
func (s *scene) expectSalvage() {
	time.Sleep(2 * time.Second)
	contents, err := savepoint.Select(s.ctx, s.client, []string{table})
	s.must(err)
	if _, err := savepoint.Create(s.ctx, s.client, contents, store.NewMemory(), nil); !errors.Is(err, region.ErrDamaged) {
		s.t.Fatalf("a plain savepoint got %v", err)
	}
	contents.Salvage = true
	m, err := savepoint.Create(s.ctx, s.client, contents, store.NewMemory(), nil)
	s.must(err)
	if saved := m.Tables[0]; !saved.Partial || saved.Size().Rows != 1 || m.Cluster == "" || !strings.Contains(fmt.Sprint(m.Omitted), `from "" to "m"`) {
		s.t.Errorf("the salvage is %+v", m)
	}
}
