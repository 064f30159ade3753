package simulation

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/integration/harness/storm"
	"github.com/rootmeta/rootmeta/internal/app/ingest"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/meta"
	"github.com/rootmeta/rootmeta/region"
)

// migration returns the work of migrating one entry into each of the table's two regions.
func (s *scene) migration() func() error {
	path := filepath.Join(s.t.TempDir(), "entries.json")
	s.must(os.WriteFile(path, []byte(`{"c": 1, "y": 2}`), 0o600))
	return func() error {
		_, err := ingest.Migrate(s.ctx, s.client, table, path, "", nil)
		return err
	}
}

// holdMigration starts a migration, and returns once it is stuck on some message. That gets through
// after release.
func (s *scene) holdMigration(at func(message) bool) (release, wait func()) {
	var reached, released atomic.Bool
	s.tapMessages(func(m message) error {
		if !released.Load() && at(m) {
			reached.Store(true)
			return errCut
		}
		return nil
	})
	wait = s.meanwhile(s.migration())
	s.until("the migration to be held", reached.Load)
	return func() { released.Store(true) }, wait
}

func copying(m message) bool {
	write, _ := m.request.(*wire.WriteRequest)
	return write.GetSeal() != ""
}

func versioning(m message) bool {
	write, _ := m.request.(*wire.WriteRequest)
	return write.GetTarget().GetTable() == region.CatalogTable && !strings.HasPrefix(string(write.GetTarget().GetKey()), "~audit/")
}

func unsealing(m message) bool {
	seal, ok := m.request.(*wire.SealRequest)
	return ok && seal.GetSeal() == ""
}

func (s *scene) expectMigrated() {
	s.t.Helper()
	for key, want := range map[string]string{"c": "1", "y": "2"} {
		if row, err := s.rows.Get(s.ctx, key); err != nil || row.Columns["json"] != want {
			s.t.Errorf("row %s: got %v, %v; want %s", key, row.Columns, err, want)
		}
	}
}

// soon returns a context that ends before a stall would be waited out.
func (s *scene) soon() context.Context {
	ctx, cancel := context.WithTimeout(s.ctx, 50*time.Second)
	s.t.Cleanup(cancel)
	return ctx
}

func TestRepairOvertakesACreateThatWaitsForAStuckMigration(t *testing.T) {
	stageTwoRegions(t, false, func(s *scene) {
		s.put("b", "doomed")
		s.put("d", "after")
		release, migrated := s.holdMigration(copying)
		s.wreck(table, "", "doomed")
		release()
		refused := s.meanwhile(func() error {
			if err := s.admin.CreateTable(s.ctx, table, client.TableSpec{}); !errors.Is(err, region.ErrExists) {
				return fmt.Errorf("creating the table again gave %w", err)
			}
			return nil
		})
		time.Sleep(time.Second)
		s.did(s.admin.Repair(s.soon(), table, ""))
		refused()
		migrated()
		s.expectMigrated()
	})
}

func TestWaitingDropIsCalledOffOnceItsCallerHasLeft(t *testing.T) {
	stageTwoRegions(t, false, func(s *scene) {
		release, migrated := s.holdMigration(copying)
		if s.admin.DropTable(s.soon(), table) == nil {
			s.t.Fatal("a table was dropped during its migration")
		}
		time.Sleep(2 * time.Minute)
		release()
		migrated()
		time.Sleep(time.Second)
		s.expectMigrated()
	})
}

func TestMigrationCopiesAgainWhatARepairRolledBack(t *testing.T) {
	stageTwoRegions(t, false, func(s *scene) {
		s.put("b", "doomed")
		release, migrated := s.holdMigration(versioning)
		s.wreck(table, "", "doomed")
		s.did(s.admin.Repair(s.ctx, table, ""))
		s.leader().kill()
		release()
		migrated()
		s.expectMigrated()
	})
}

func TestRegionTooDamagedToUnsealIsUnsealedOnceItsFileIsBack(t *testing.T) {
	stageTwoRegions(t, false, func(s *scene) {
		s.put("b", "doomed")
		release, migrated := s.holdMigration(unsealing)
		s.wreck(table, "", "doomed")
		release()
		migrated()
		s.leader().kill()
		victim := s.route(table, "")
		s.ruin(victim, "eoomed") // The same bit again.
		s.start(victim.Server)
		s.expectMigrated()
	})
}

// tapOpens calls fails for each region that a server is told to open. If it returns true, the master
// hears that the region did not open, for damage.
func (s *scene) tapOpens(fails func(route region.Route, predecessors []region.Route) bool) {
	s.failOpens(region.ErrDamaged, fails)
}

func (s *scene) failOpens(kind error, fails func(route region.Route, predecessors []region.Route) bool) {
	var failures sync.Map // by the sequence number of a command
	s.tapMessages(func(m message) error {
		poll, _ := m.reply.(*wire.PollResponse)
		for _, command := range poll.GetCommands() {
			routes, _ := rpc.Unpack(command.GetOpen().GetRoutes())
			predecessors, _ := rpc.Unpack(command.GetOpen().GetPredecessors())
			failed := map[uint32]*wire.Error{}
			for i, route := range routes {
				if fails(route, predecessors) {
					failed[uint32(i)] = rpc.WireError(region.Errorf(kind, "a simulated fault"))
					failures.Store(command.GetMark().GetSequence(), failed)
				}
			}
		}
		if finish, ok := m.request.(*wire.FinishRequest); ok && m.reply == nil {
			if failed, ok := failures.Load(finish.GetMark().GetSequence()); ok {
				finish.Failures = failed.(map[uint32]*wire.Error)
			}
		}
		return nil
	})
}

func (s *scene) expectFailure(_ any, err error) {
	s.t.Helper()
	if !storm.IsPlacedElsewhere(err) {
		s.t.Fatalf("got %v, want to hear that the region goes elsewhere", err)
	}
}

func TestVacantRegionIsNotGivenItsNeighboursPredecessor(t *testing.T) {
	stageTwoRegions(t, false, func(s *scene) {
		s.did(s.admin.Move(s.ctx, table, "a", serverA))
		s.tapOpens(func(route region.Route, _ []region.Route) bool { return route.Start == "f" })
		s.expectFailure(s.admin.Split(s.ctx, table, "f"))
		s.put("a", "newer")
		var tries atomic.Int32
		s.tapOpens(func(route region.Route, predecessors []region.Route) bool {
			if route.End == "f" && tries.Add(1) > 0 && len(predecessors) > 0 {
				s.t.Errorf("%v, which has opened before, is to inherit from %v", route, predecessors)
			}
			return tries.Load() < 4
		})
		s.expectFailure(s.admin.Move(s.ctx, table, "a", serverB))
		s.expect("a", "newer")
		s.expectStarts("", "f", "k")
	})
}

func TestFailoverGoesOnPastAnIndexRegionThatCannotOpen(t *testing.T) {
	for _, kind := range []error{region.ErrDamaged, region.ErrUnavailable} {
		stageTwoRegions(t, false, func(s *scene) {
			s.gather(serverA)
			s.did(s.admin.Move(s.ctx, table, "z", serverB))
			stuck := meta.Boundary(table, "")
			s.did(s.admin.Split(s.ctx, region.MetaTable, stuck))
			s.did(s.admin.Split(s.ctx, region.MetaTable, meta.Boundary(table, "k")))
			var recovered atomic.Bool
			s.failOpens(kind, func(route region.Route, _ []region.Route) bool {
				if route.Table == table && route.Start == "k" {
					recovered.Store(true)
				}
				return route.Table == region.MetaTable && route.Start == stuck
			})
			s.expectFailure(s.admin.Move(s.ctx, region.MetaTable, stuck, serverC))
			s.lookup(serverB).kill()
			s.until("a failover that no client has asked for", recovered.Load)
		})
	}
}

func TestAnIndexRegionThatCannotOpenIsDamagedOnlyIfItsServerSaysSo(t *testing.T) {
	for kind, fault := range map[error]string{region.ErrDamaged: "damaged", region.ErrUnavailable: "unassigned"} {
		stageTwoRegions(t, false, func(s *scene) {
			s.gather(serverA)
			stuck := meta.Boundary(table, "")
			s.did(s.admin.Split(s.ctx, region.MetaTable, stuck))
			s.did(s.admin.Move(s.ctx, region.MetaTable, stuck, serverA))
			var mended atomic.Bool
			s.failOpens(kind, func(route region.Route, _ []region.Route) bool { return route.Start == stuck && !mended.Load() })
			s.expectFailure(s.admin.Move(s.ctx, region.MetaTable, stuck, serverC))
			faults, err := s.admin.Check(s.ctx)
			if err != nil || !slices.ContainsFunc(faults, func(f client.Fault) bool { return f.Table == table && f.Kind == fault }) {
				t.Errorf("check found %+v, %v; want the table %s", faults, err, fault)
			}
			time.AfterFunc(45*time.Second, func() { mended.Store(true) })
			if err := s.split(table, "f")(); errors.Is(kind, region.ErrDamaged) != errors.Is(err, region.ErrDamaged) || unless(err, region.ErrDamaged) != nil {
				t.Errorf("a split below a region that is %v: %v", kind, err)
			}
		})
	}
}

// cutFromMasters leaves a server everything else.
func (s *scene) cutFromMasters(server string) {
	p := s.lookup(server)
	s.tapMessages(func(m message) error {
		if m.from == p && m.to.isMaster() || m.from.isMaster() && m.to == p {
			return errCut
		}
		return nil
	})
}

func TestServerCutFromTheMasterServesUntilSomethingWaitsForIt(t *testing.T) {
	for name, test := range map[string]func(*scene){
		"nothing but the sweeper": func(s *scene) {
			s.did(s.admin.Split(s.ctx, table, "f"))
			before := s.route(region.MetaTable, "")
			s.cutFromMasters(serverA)
			time.Sleep(10 * sessionTimeout)
			if now := s.route(region.MetaTable, ""); now != before {
				s.t.Errorf("%v became %v", before, now)
			}
		},
		"a failover": func(s *scene) {
			s.cutFromMasters(serverA)
			s.lookup(serverB).kill()
			s.expect("a", "kept")
		},
		"a change under the next master": func(s *scene) {
			s.did(s.admin.Move(s.ctx, region.CatalogTable, "", serverC))
			s.cutFromMasters(serverC)
			s.leader().kill()
			s.must(s.admin.DropTable(s.soon(), table))
		},
		"a migration": func(s *scene) {
			s.cutFromMasters(serverB)
			migrate, ended := s.migration(), atomic.Bool{}
			migrated := s.meanwhile(func() error { defer ended.Store(true); return migrate() })
			s.until("the migration to end", ended.Load)
			migrated()
			s.expectMigrated()
		},
	} {
		t.Run(name, func(t *testing.T) {
			stageTwoRegions(t, false, func(s *scene) {
				s.gather(serverA)
				s.did(s.admin.Move(s.ctx, table, "a", serverB))
				s.did(s.admin.Move(s.ctx, table, "z", serverB))
				test(s)
			})
		})
	}
}

func TestMoveSaysSoIfItsTargetDiesWhileItPrepares(t *testing.T) {
	stageTwoRegions(t, false, func(s *scene) {
		s.gather(serverA)
		s.did(s.admin.Move(s.ctx, table, "a", serverA))
		s.tapMessages(func(m message) error {
			poll, _ := m.reply.(*wire.PollResponse)
			for _, command := range poll.GetCommands() {
				if command.GetPrepare() != nil {
					s.lookup(serverB).kill()
				}
			}
			return nil
		})
		s.expectFailure(s.admin.Move(s.ctx, table, "a", serverB))
		s.expect("a", "kept")
	})
}
