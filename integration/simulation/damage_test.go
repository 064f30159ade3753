package simulation

import (
	"bytes"
	"context"
	"errors"
	"testing"
	"time"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/app/node"
	"github.com/rootmeta/rootmeta/internal/app/savepoint"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/region"
)

func TestCheckFindsDamageUnderAServedRegionAndRepairLosesNothing(t *testing.T) {
	for name, harm := range map[string]struct {
		prefix   string
		change   func([]byte) []byte
		onlyDeep bool
	}{
		"lost chunks":       {"chunk.", deleted, false},
		"a lost image":      {"image.", flipMiddle, false},
		"flipped chunks":    {"chunk.", flipMiddle, true},
		"a flipped journal": {"journal.", func(b []byte) []byte { return bytes.ReplaceAll(b, []byte("latest"), []byte("lateSt")) }, false},
	} {
		t.Run(name, func(t *testing.T) {
			onBothStores(t, node.Config{}, client.TableSpec{}, func(s *scene) {
				s.fill(100, 100)
				s.did(s.admin.Checkpoint(s.ctx, table))
				s.put("z", "latest")
				time.Sleep(15 * time.Second)
				for _, name := range s.named(s.tableDir(table), harm.prefix) {
					s.edit(name, harm.change)
				}
				if !harm.onlyDeep {
					s.expectFaults(s.admin.Check, map[string]int{"damaged": 1})
				}
				s.expectFaults(s.admin.DeepCheck, map[string]int{"damaged": 1})
				s.did(s.admin.PlanRepair(s.ctx, table, ""))
				s.expectFaults(s.admin.DeepCheck, map[string]int{"damaged": 1})

				s.did(s.admin.Repair(s.ctx, table, ""))
				s.expectFaults(s.admin.DeepCheck, nil)
				s.killAll()
				s.heal()
				if s.expect("z", "latest"); s.countRows() != 101 {
					t.Errorf("%d rows are left of 101", s.countRows())
				}
			})
		})
	}
}

func TestCheckListsEachRegionThatAFullStoreKeepsFromBeingReadOrWritten(t *testing.T) {
	onBothStores(t, node.Config{}, client.TableSpec{SplitKeys: []string{"m", "t"}}, func(s *scene) {
		s.put("a", "1")
		s.put("n", "1")
		s.expectFaults(s.admin.Check, nil)
		s.tapStore(func(_ *process, c store.Call) error {
			if !c.Done && (c.Op == "create" || c.Op == "write" || c.Op == "create-unsynced") {
				return errors.New("no space left on device")
			}
			return nil
		})
		brief, cancel := context.WithTimeout(s.ctx, time.Second)
		defer cancel()
		if _, err := s.rows.Put(brief, "a", map[string]string{"v": "2"}); err == nil {
			t.Fatal("a write succeeded")
		}
		// The region that was written to has to recover, which takes a write. Two more of the table are served, and four of the system.
		s.expectFaults(s.admin.Check, map[string]int{"unreadable": 1, "unwritable": 6})
		s.onStore.Store(nil)
		s.expectFaults(s.admin.Check, nil)
	})
}

func TestAVersionOfATableThatWasDroppedMatchesNoRowOfItsNextLife(t *testing.T) {
	restore := func(options savepoint.Options) func(*scene, *savepoint.Savepoint) {
		return func(s *scene, saved *savepoint.Savepoint) {
			plan, err := savepoint.Prepare(s.ctx, s.client, saved, options, nil)
			s.must(err)
			s.must(plan.Restore(s.ctx, nil))
		}
	}
	for name, bringBack := range map[string]func(*scene, *savepoint.Savepoint){
		"restored":               restore(savepoint.Options{}),
		"restored in one region": restore(savepoint.Options{Regions: 1}),
		"restored as a copy":     restore(savepoint.Options{Choices: []savepoint.Choice{{Name: table, As: table}}}),
		"created again":          func(s *scene, _ *savepoint.Savepoint) { s.must(s.admin.CreateTable(s.ctx, table, client.TableSpec{})) },
	} {
		t.Run(name, func(t *testing.T) {
			stage(t, node.Config{}, client.TableSpec{SplitKeys: []string{"m"}}, func(s *scene) {
				s.put("a", "saved")
				saved := (&depot{world: s.world, ctx: s.ctx, c: s.client}).save()
				highest := map[string]uint64{}
				for range 3 {
					for _, key := range []string{"a", "z"} { // The second region is empty in the savepoint.
						version, err := s.rows.Put(s.ctx, key, map[string]string{"v": "lost"})
						if s.must(err); version <= highest[key] {
							t.Fatalf("%s is at version %d, and has been at %d", key, version, highest[key])
						}
						highest[key] = version
					}
					s.must(s.admin.DropTable(s.ctx, table))
					bringBack(s, saved)
				}
			})
		})
	}
}

func TestNoWriteReachesTheOldBaseOnceAViewHasBeenDropped(t *testing.T) {
	stage(t, node.Config{}, client.TableSpec{}, func(s *scene) {
		s.must(s.admin.CreateTable(s.ctx, "green", client.TableSpec{}))
		s.must(s.admin.CreateView(s.ctx, "live", table, region.Range{}))
		s.must(s.admin.CreateView(s.ctx, "upper", "live", region.Range{}))
		writer := s.dial("writer")
		for _, view := range []string{"live", "upper"} {
			s.did(writer.Table(view).Put(s.ctx, "before", map[string]string{"v": "1"}))
		}
		dropped := s.meanwhile(func() error { return s.admin.DropView(s.ctx, "live") })
		time.Sleep(100 * time.Millisecond)
		s.start(s.leader().address) // The next master waits too.
		dropped()
		s.must(s.admin.CreateView(s.ctx, "live", "green", region.Range{}))
		s.did(writer.Table("live").Put(s.ctx, "after", map[string]string{"v": "1"}))
		if _, err := writer.Table("upper").Put(s.ctx, "after", map[string]string{"v": "1"}); !errors.Is(err, region.ErrNoTable) {
			t.Errorf("a write through a view of the dropped one: %v", err)
		}
		if s.did(s.client.Table("green").Get(s.ctx, "after")); s.countRows() != 1 {
			t.Error("a write went to the old base")
		}
	})
}
