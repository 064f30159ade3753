package simulation

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/app/node"
	"github.com/rootmeta/rootmeta/region"
)

const masterDir = "shards/master"

// putBack stops the cluster, and leaves the master's shard with just some files.
func (s *scene) putBack(files map[string][]byte) {
	s.killAll()
	s.must(s.disk.Delete(s.ctx, s.named(masterDir, "")...))
	for name, data := range files {
		s.must(s.disk.Create(s.ctx, name, data))
	}
}

func (s *scene) healWithRepair() {
	s.config.Repair = true
	s.heal()
}

func TestAMastersShardThatIsOldLostOrDamagedIsRefusedUntilItIsRepaired(t *testing.T) {
	for name, harm := range map[string]func(old, latest map[string][]byte) map[string][]byte{
		"an older copy": func(old, _ map[string][]byte) map[string][]byte { return old },
		"deleted":       func(_, _ map[string][]byte) map[string][]byte { return nil },
		"damaged": func(_, latest map[string][]byte) map[string][]byte {
			for name, data := range latest {
				latest[name] = bytes.ReplaceAll(data, []byte("RMj"), []byte("RMk"))
			}
			return latest
		},
	} {
		t.Run(name, func(t *testing.T) {
			onBothStores(t, node.Config{}, client.TableSpec{SplitKeys: []string{"x"}}, func(s *scene) {
				s.must(s.admin.CreateTable(s.ctx, "rooms", client.TableSpec{Group: "nobody"}))
				s.put("a", "1")
				old := s.files(masterDir)
				for i := range 6 {
					s.did(s.admin.Move(s.ctx, table, "", addresses[2+i%3]))
					s.put("a", fmt.Sprint(i))
				}
				s.did(s.admin.Split(s.ctx, table, "m"))
				before := s.route(table, "a")
				time.Sleep(time.Millisecond)
				s.putBack(harm(old, s.files(masterDir)))

				var refusal atomic.Pointer[error]
				s.onGiveUp.Store(new(func(err error) { refusal.Store(&err) }))
				s.heal()
				time.Sleep(time.Minute)
				if err := refusal.Load(); err == nil || !errors.Is(*err, region.ErrDamaged) || !strings.Contains((*err).Error(), "--repair") {
					s.t.Fatalf("a master did not refuse it: %v", err)
				}
				s.onGiveUp.Store(nil)

				s.healWithRepair()
				s.expect("a", "5")
				if s.put("z", "1"); s.route(table, "a").Epoch <= before.Epoch {
					s.t.Errorf("%v does not outrank %v", s.route(table, "a"), before)
				}
				s.did(s.admin.Merge(s.ctx, table, "m"))
				s.expectFaults(s.admin.DeepCheck, map[string]int{"unassigned": 1}) // The group has no servers.
			})
		})
	}
}

func TestARepairOfTheMasterFinishesAChangeThatWasInFlightAtAnyStep(t *testing.T) {
	for _, name := range []string{"create", "drop", "split", "merge", "move", "split .META.", "merge .META."} {
		t.Run(name, func(t *testing.T) {
			for step, struck := firstStep(t), true; struck; step += *stride {
				stageOn(t, step%2 == 0, node.Config{}, client.TableSpec{}, func(s *scene) { struck = s.loseMasterAt(trials()[name], name, step) })
			}
		})
	}
}

func (s *scene) loseMasterAt(trial trial, name string, step int) (struck bool) {
	s.put("a", "kept")
	s.put("z", "kept")
	if name == "drop" || strings.HasPrefix(name, "merge") {
		s.must(trial.undo(s.ctx, s.client))
	}
	ctx, cancel := context.WithCancel(s.ctx)
	defer cancel()
	s.atStep(step, func() {
		for _, p := range s.all() {
			p.kill()
		}
		cancel()
	})
	_ = trial.do(ctx, s.client)
	if s.onStep.Store(nil); ctx.Err() == nil {
		return false
	}
	s.putBack(nil)
	s.healWithRepair()
	s.expect("a", "kept")
	s.expect("z", "kept")
	s.put("b", "new")
	s.until("the procedures to end", func() bool {
		procedures, err := s.admin.Procedures(s.ctx)
		return err == nil && len(procedures) == 0
	})
	s.expectFaults(s.admin.DeepCheck, nil)
	return true
}
