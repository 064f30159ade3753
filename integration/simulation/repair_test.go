package simulation

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/app/node"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/meta"
	"github.com/rootmeta/rootmeta/region"
)

// ruin flips a bit of some text, in each file of a region that has it.
func (s *scene) ruin(r region.Route, text string) {
	dir := "shards/" + r.UID + "/" + r.Hash()
	names, err := s.disk.List(s.ctx, dir)
	s.must(err)
	for _, name := range names {
		data, err := s.disk.Get(s.ctx, dir+"/"+name)
		if at := bytes.Index(data, []byte(text)); err == nil && at >= 0 && !strings.HasPrefix(name, "claim") {
			data[at] ^= 1
			s.must(unless(s.disk.WriteAt(s.ctx, dir+"/"+name, int64(at), data[at:at+1], 0), fs.ErrNotExist))
		}
	}
}

// wreck ruins a region and restarts its server. It returns once the next one has found the damage.
func (s *scene) wreck(table, key, text string) {
	s.t.Helper()
	victim := s.route(table, key)
	s.ruin(victim, text)
	s.start(victim.Server)
	s.until("the damage to be found", func() bool {
		_, err := s.admin.PlanRepair(s.ctx, table, key)
		return err == nil
	})
}

func stageTwoRegions(t *testing.T, objects bool, test func(*scene)) {
	stageOn(t, objects, node.Config{NoFollowers: true}, client.TableSpec{SplitKeys: []string{"k"}}, func(s *scene) {
		s.put("a", "kept")
		s.put("z", "kept")
		test(s)
	})
}

// The magic of a journal file's header, without which none of it can be read.
const everyJournal = "RMjh"

// Each crash needs a world of its own, so by default only some of the steps are tried.
var repairStride = flag.Int("repair-stride", 23, "crash a repair at every `n`th step")

func TestARepairRollsForwardAfterACrashAtAnyStep(t *testing.T) {
	for i, damaged := range []string{table, region.MetaTable, region.RootTable} {
		for j, objects := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s/objects=%t", damaged, objects), func(t *testing.T) {
				step := (4*i + 2*j) % *repairStride
				for struck := true; struck && !t.Failed(); step += *repairStride {
					stageTwoRegions(t, objects, func(s *scene) { struck = s.crashInRepair(damaged, step) })
				}
				if step -= *repairStride; step < 12 {
					t.Errorf("the repair had only %d steps", step)
				}
			})
		}
	}
}

// crashInRepair kills the master at one step, and at three steps in four a region server too.
func (s *scene) crashInRepair(damaged string, step int) (struck bool) {
	s.put("b", "doomed")
	s.put("c", "after")
	last, err := s.rows.Get(s.ctx, "c")
	s.must(err)
	if damaged == table {
		s.wreck(table, "", "doomed")
	} else {
		s.wreck(damaged, "", everyJournal)
	}
	master := s.leader()
	fault := s.atStep(step, func() {
		if master.kill(); step%4 > 0 {
			s.lookup(addresses[1+step%4]).kill()
		}
		s.background.Go(s.heal)
	})
	done, err := s.admin.Repair(s.ctx, damaged, "")
	s.onStep.Store(nil)
	if s.must(err); !strings.Contains(fmt.Sprint(done.Findings), "kept") {
		s.t.Errorf("step %d: the findings are %v", step, done.Findings)
	}
	s.expect("a", "kept")
	s.expect("z", "kept")
	s.expect("c", "after")
	if _, err := s.rows.Get(s.ctx, "b"); errors.Is(err, region.ErrNoRow) != (damaged == table) {
		s.t.Errorf("step %d: the damaged row: %v", step, err)
	}
	if version, err := s.rows.Put(s.ctx, "c", map[string]string{"v": "again"}); err != nil || version <= last.Version {
		s.t.Errorf("step %d: got version %d, %v after version %d", step, version, err, last.Version)
	}
	s.expectStarts("", "k")
	select {
	case <-fault:
		return true
	default:
		return false
	}
}

// strandDaughters splits the first region at "f", and loses its server and part of its journal as it closes.
func (s *scene) strandDaughters() {
	s.put("g", "kept")
	s.put("b", "doomed")
	s.put("c", "after")
	s.strand(s.route(table, "a"), "doomed", s.split(table, "f"))
	if left := s.route(table, "a"); left.Server != "" {
		s.t.Fatalf("%v opened without its parent", left)
	}
}

// strand ruins a region, and restarts its server, just as a split or a merge closes it.
func (s *scene) strand(parent region.Route, text string, reshape func() error) {
	var once sync.Once
	s.tapMessages(func(m message) error {
		poll, _ := m.reply.(*wire.PollResponse)
		for _, command := range poll.GetCommands() {
			if command.GetClose().GetReason() == wire.Close_REASON_RETIRING {
				once.Do(func() {
					s.start(parent.Server)
					s.ruin(parent, text)
				})
			}
		}
		return nil
	})
	if err := reshape(); err != nil && !strings.Contains(err.Error(), "did not open") {
		s.t.Fatal(err)
	}
	time.Sleep(2 * sessionTimeout)
}

func TestARegionCanBeRepairedTwiceInARow(t *testing.T) {
	stageTwoRegions(t, false, func(s *scene) {
		for range 2 {
			s.put("b", "doomed")
			s.put("c", "after")
			s.wreck(table, "", "doomed")
			s.did(s.admin.Repair(s.ctx, table, ""))
			s.expect("a", "kept")
		}
	})
}

func TestAMergedIndexRegionThatNeverOpenedIsRebuiltWhole(t *testing.T) {
	stageTwoRegions(t, false, func(s *scene) {
		cut := meta.Boundary(table, "f")
		s.did(s.admin.Split(s.ctx, region.MetaTable, cut))
		s.strand(s.route(region.MetaTable, cut), "RMim", func() error {
			_, err := s.admin.Merge(s.ctx, region.MetaTable, cut)
			return err
		})
		s.did(s.admin.Repair(s.ctx, region.MetaTable, cut))
		s.expect("a", "kept")
		s.expect("z", "kept")
		s.expectStarts("", "k")
	})
}

func TestRepairOfARegionThatNeverOpenedMendsItsPredecessor(t *testing.T) {
	for _, indexToo := range []bool{false, true} {
		stageTwoRegions(t, false, func(s *scene) {
			s.strandDaughters()
			if indexToo {
				s.wreck(region.MetaTable, "", everyJournal)
				s.did(s.admin.Repair(s.ctx, region.MetaTable, ""))
			}
			s.did(s.admin.Repair(s.ctx, table, "a"))
			s.expect("a", "kept")
			s.expect("g", "kept")
			s.expectSound()
		})
	}
}

func TestASplitThatIsStuckOnADamagedIndexFinishesAfterItsRepair(t *testing.T) {
	stageTwoRegions(t, false, func(s *scene) {
		s.gather(serverA)
		s.did(s.admin.Move(s.ctx, table, "a", serverB))
		s.put("g", "kept")
		index, stuck := s.route(region.MetaTable, ""), make(chan struct{})
		s.atEdit(false, func(message) error {
			s.start(serverA)
			s.ruin(index, everyJournal)
			close(stuck)
			return region.Errorf(region.ErrUnavailable, "the server has died")
		})
		split := s.meanwhile(s.split(table, "f"))
		<-stuck
		time.Sleep(2 * sessionTimeout)
		s.start(serverB)
		s.did(s.admin.Repair(s.ctx, region.MetaTable, ""))
		split()
		s.expect("g", "kept")
		s.expectStarts("", "f", "k")
	})
}

func TestARebuiltIndexGivesNoKeyTwoOwners(t *testing.T) {
	stageTwoRegions(t, false, func(s *scene) {
		s.gather(serverA)
		s.did(s.admin.Move(s.ctx, table, "a", serverB))
		s.did(s.admin.Move(s.ctx, table, "z", serverC))
		frozen, live := s.route(table, "a"), s.route(table, "z")
		s.wreck(region.MetaTable, "", everyJournal)
		s.freeze(s.lookup(serverB), time.Minute)
		s.did(s.admin.Repair(s.ctx, region.MetaTable, ""))

		s.put("a", "newer")
		if now := s.route(table, "z"); now != live {
			s.t.Errorf("%v became %v, though its server lives", live, now)
		}
		time.Sleep(time.Minute)
		if err := s.readAt(frozen, "a"); err == nil {
			s.t.Errorf("%v still answers", frozen)
		}
		s.heal()
		s.expectStarts("", "k")
	})
}

func TestARebuiltIndexRefusesWhatWasSentBeforeItsRepair(t *testing.T) {
	stageTwoRegions(t, false, func(s *scene) {
		before := s.route(table, "a")
		s.wreck(region.MetaTable, "", everyJournal)
		s.tapMessages(func(m message) error { // No later edit may raise the mark.
			if edit, ok := m.request.(*wire.EditRequest); ok && edit.GetTarget().GetTable() == region.MetaTable && edit.GetMark().GetSequence() > 1 {
				return region.Errorf(region.ErrUnavailable, "held back")
			}
			return nil
		})
		s.did(s.admin.Repair(s.ctx, region.MetaTable, ""))
		index := s.route(region.MetaTable, "")
		_, err := wire.NewIndexClient(s.pool.Conn(index.Server)).Edit(s.ctx, &wire.EditRequest{
			Target: rpc.Target(index, ""), Mark: &wire.Mark{Term: 1, Sequence: 1}, Put: rpc.Pack([]region.Route{before}),
		})
		if !errors.Is(err, region.ErrConflict) {
			s.t.Errorf("a late edit: got %v, want a conflict", err)
		}
	})
}
