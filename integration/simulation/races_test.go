package simulation

import (
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/app/node"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/meta"
	"github.com/rootmeta/rootmeta/region"
)

func TestNoReaderSeesAHoleBetweenTheRowWritesOfASplitOrMerge(t *testing.T) {
	stage(t, node.Config{}, client.TableSpec{}, func(s *scene) {
		s.did(s.admin.Split(s.ctx, region.MetaTable, meta.Boundary(table, "m"))) // The two rows are written apart.
		looks := 0
		s.tapMessages(func(m message) error {
			if _, ok := m.request.(*wire.EditRequest); !ok || m.reply == nil {
				return nil
			}
			looks++
			for _, key := range []string{"a", "z"} {
				if _, hops, err := s.dial("reader").Table(table).Explain(s.ctx, key); err != nil || len(hops) > 5 {
					s.t.Errorf("after edit %d, looking up %s took %v: %v", looks, key, hops, err)
				}
			}
			return nil
		})
		s.did(s.admin.Split(s.ctx, table, "m"))
		s.did(s.admin.Merge(s.ctx, table, "m"))
		if looks != 4 {
			s.t.Errorf("a split and a merge made %d edits, want 4", looks)
		}
	})
}

func TestSplitRollsForwardWhenARowWriteIsAppliedButItsReplyIsLost(t *testing.T) {
	stage(t, node.Config{}, client.TableSpec{}, func(s *scene) {
		s.put("z", "kept")
		s.atEdit(true, func(message) error { return errCut })
		s.did(s.admin.Split(s.ctx, table, "m"))
		s.expectStarts("", "m")
		s.expect("z", "kept")
	})
}

func TestLateEditCannotBringBackARowEvenAfterMetaHasSplit(t *testing.T) {
	stage(t, node.Config{}, client.TableSpec{}, func(s *scene) {
		var late *wire.EditRequest
		s.atEdit(false, func(m message) error {
			late = proto.CloneOf(m.request.(*wire.EditRequest))
			return nil
		})
		s.did(s.admin.Split(s.ctx, table, "m"))
		s.leader().kill()
		s.did(s.admin.Merge(s.ctx, table, "m"))
		s.did(s.admin.Split(s.ctx, region.MetaTable, meta.Boundary("a", "")))

		owner := s.route(region.MetaTable, string(late.GetTarget().GetKey()))
		late.Target.Epoch = owner.Epoch // as a deposed master that retries would find it
		if _, err := wire.NewIndexClient(s.pool.Conn(owner.Server)).Edit(s.ctx, late); !errors.Is(err, region.ErrConflict) {
			s.t.Errorf("the late edit: got %v, want a conflict", err)
		}
		s.expectStarts("")
	})
}

func TestFailoverLeavesAloneAParentThatIsSplitting(t *testing.T) {
	stage(t, node.Config{}, client.TableSpec{}, func(s *scene) {
		s.gather(serverA)
		s.did(s.admin.Move(s.ctx, table, "", serverB))
		s.put("z", "kept")
		parent := s.route(table, "")
		// The daughters are open on B, and the row still names the parent, for the whole of B's failover.
		s.atEdit(false, func(message) error {
			s.lookup(serverB).kill()
			time.Sleep(sessionTimeout)
			return nil
		})
		s.did(s.admin.Split(s.ctx, table, "m"))
		s.expect("z", "kept") // The rows that then named B have been failed over too.
		s.expectStarts("", "m")
		for _, route := range s.owners.routesOf(table, "z") {
			if route.Region == parent.Region && route.Epoch > parent.Epoch {
				s.t.Errorf("the parent was assigned again: %v", route)
			}
		}
	})
}

func TestRecoveryOfAllThreeLevelsMidSplitOutlivesTheMaster(t *testing.T) {
	stage(t, node.Config{}, client.TableSpec{}, func(s *scene) {
		s.gather(serverA)
		s.did(s.admin.Move(s.ctx, table, "", serverA))
		s.put("z", "kept")
		master := s.leader()
		s.atEdit(false, func(message) error {
			s.lookup(serverA).kill()
			s.tapMessages(func(m message) error {
				if _, ok := m.request.(*wire.EditRequest); ok { // -ROOT- is back, and .META. not yet.
					master.kill()
				}
				return nil
			})
			return errCut
		})
		s.did(s.admin.Split(s.ctx, table, "m"))
		if master.life.Err() == nil {
			s.t.Error("the master was not killed")
		}
		s.expectStarts("", "m")
		s.expect("z", "kept")
	})
}

func TestRestartOnTheSameAddressIsANewIncarnationAtOnce(t *testing.T) {
	stage(t, node.Config{}, client.TableSpec{}, func(s *scene) {
		s.put("k", "kept")
		before, began := s.route(table, "k"), time.Now()
		s.start(before.Server)
		s.expect("k", "kept")
		if after := s.route(table, "k"); after.StartCode == before.StartCode || time.Since(began) >= sessionTimeout {
			s.t.Errorf("%v became %v after %v, not before the old session ended", before, after, time.Since(began))
		}
	})
}

func TestMasterWaitsOutTheLeaseThatTheServerItselfHolds(t *testing.T) {
	stage(t, node.Config{}, client.TableSpec{}, func(s *scene) {
		const patient = "server-d:1"
		s.config.SessionTimeout, s.config.Lease = 10*sessionTimeout, 2*sessionTimeout
		s.start(patient)
		s.until("it to join", func() bool { _, err := s.admin.Move(s.ctx, table, "", patient); return err == nil })
		s.put("k", "old")
		old := s.route(table, "k")
		s.cutOff(s.lookup(patient))
		s.until("a failover", func() bool { return s.route(table, "k").Server != patient })
		if err := s.readAt(old, "k"); err == nil {
			s.t.Error("the old owner still answers")
		}
	})
}

// cutOff leaves a server to its clients alone. It hears nothing, not even that it is dead.
func (s *scene) cutOff(p *process) {
	s.tapMessages(func(m message) error {
		if m.from == p || (m.to == p && m.from.address != "probe") {
			return errCut
		}
		return nil
	})
	s.expire(p)
}

func TestNextMasterDoesNotOpenElsewhereWhatItsPredecessorOpened(t *testing.T) {
	stage(t, node.Config{}, client.TableSpec{}, func(s *scene) {
		s.gather(serverA)
		s.did(s.admin.Move(s.ctx, table, "", serverA))
		s.put("k", "old")
		s.atEdit(false, func(m message) error {
			m.from.kill()
			s.cutOff(s.lookup(serverB))
			return errCut
		})
		_, _ = s.admin.Move(s.ctx, table, "", serverB) // It reports that B died.
		s.put("k", "new")
		for _, route := range s.owners.routesOf(table, "k") {
			if route.Server == serverB && s.readAt(route, "k") == nil {
				s.t.Errorf("%v still answers", route)
			}
		}
		s.expectSound()
	})
}

func TestMergedRouteOutranksAMoveThatItWaitedFor(t *testing.T) {
	stage(t, node.Config{}, client.TableSpec{SplitKeys: []string{"m"}}, func(s *scene) {
		s.did(s.admin.Move(s.ctx, table, "z", serverA))
		var held atomic.Bool
		var merged func()
		s.tapMessages(func(m message) error { // The move has its lock, and no epoch yet.
			if _, ok := m.request.(*wire.FinishRequest); ok && !held.Swap(true) {
				merged = s.meanwhile(func() error { _, err := s.admin.Merge(s.ctx, table, "m"); return err })
				time.Sleep(time.Second)
			}
			return nil
		})
		moved, err := s.admin.Move(s.ctx, table, "z", serverB)
		s.must(err)
		merged()
		if now := s.route(table, "z"); now.Start != "" || now.Epoch <= moved.Routes[0].Epoch {
			s.t.Errorf("%v does not outrank %v", now, moved.Routes[0])
		}
	})
}

func TestConflictingRequestsWaitTheirTurn(t *testing.T) {
	stage(t, node.Config{}, client.TableSpec{}, func(s *scene) {
		var waits []func()
		for _, key := range []string{"d", "b", "c", "b", "a"} {
			waits = append(waits, s.meanwhile(s.split(table, key)))
		}
		for _, wait := range waits {
			wait()
		}
		s.expectStarts("", "a", "b", "c", "d")
	})
}

func TestMasterThatIsCutFromTheCoordinatorIsFencedByItsSuccessor(t *testing.T) {
	stage(t, node.Config{}, client.TableSpec{}, func(s *scene) {
		old := s.leader()
		s.freeze(old, 2*sessionTimeout)
		s.did(s.admin.Split(s.ctx, table, "m"))
		s.until("the old master to stand down", func() bool { return !old.role.Leading() })
		s.expectStarts("", "m")
	})
}

func TestLookupsGoOnThroughAFollowerWhileMetaFailsOver(t *testing.T) {
	stage(t, node.Config{}, client.TableSpec{}, func(s *scene) {
		s.gather(serverA)
		s.did(s.admin.Move(s.ctx, table, "", serverB))
		var follower string
		s.until("followers to catch up", func() bool {
			for _, index := range []string{region.RootTable, region.MetaTable} {
				at, err := s.admin.Inspect(s.ctx, index, "")
				if err != nil || len(at.Followers) == 0 || at.Followers[0].JournalID != at.JournalID {
					return false
				}
				follower = at.Followers[0].Server
			}
			return true
		})
		s.lookup(serverA).kill()
		began := time.Now()
		route, err := s.dial("cold").Table(table).Locate(s.ctx, "k")
		if s.must(err); route.Server != serverB || time.Since(began) > sessionTimeout/8 {
			s.t.Errorf("a cold lookup gave %v after %v, not well within the dead server's lease", route, time.Since(began))
		}
		s.until("the follower to take over", func() bool { return s.route(region.MetaTable, "").Server == follower })
	})
}

func TestASplitIsTriedAgainIfItsServerLosesItsLeaseWhileItPrepares(t *testing.T) {
	stage(t, node.Config{}, client.TableSpec{}, func(s *scene) {
		var prepare atomic.Pointer[wire.Mark]
		var lost atomic.Bool
		s.tapMessages(func(m message) error {
			poll, _ := m.reply.(*wire.PollResponse)
			for _, command := range poll.GetCommands() {
				if command.GetPrepare() != nil {
					prepare.CompareAndSwap(nil, command.GetMark())
				}
			}
			if finish, ok := m.request.(*wire.FinishRequest); ok && m.reply == nil && proto.Equal(finish.GetMark(), prepare.Load()) {
				finish.Failures = map[uint32]*wire.Error{0: rpc.WireError(region.Errorf(region.ErrUnknownOutcome, "it lost its lease"))}
				lost.Store(true)
			}
			return nil
		})
		s.did(s.admin.Split(s.ctx, table, "m"))
		if s.expectStarts("", "m"); !lost.Load() {
			s.t.Error("nothing was prepared")
		}
	})
}
