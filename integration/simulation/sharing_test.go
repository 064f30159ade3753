package simulation

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/app/node"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/internal/store/wal"
)

// stageSharing runs a test in a world that is sharing, with a region for each key.
func stageSharing(t *testing.T, objects bool, test func(s *scene, keys []string)) {
	synctest.Test(t, func(t *testing.T) {
		keys := strings.Split("bcdefghijklmnopq", "")
		s := newScene(t, newWorld(t, 1, node.Config{}, objects, func(w *world) { w.sharing = true }))
		s.did(s.admin.PauseBalancer(s.ctx))
		s.must(s.admin.CreateTable(s.ctx, table, client.TableSpec{SplitKeys: keys}))
		test(s, keys)
	})
}

// putAtOnce writes each key for the nth time. The condition fails if an earlier write was lost, or made twice.
func (s *scene) putAtOnce(keys []string, versions []uint64, n int) {
	var writers sync.WaitGroup
	for i, key := range keys {
		writers.Go(func() {
			var err error
			if versions[i], err = put(s.ctx, s.rows, key, fmt.Sprint(n), client.IfVersion(versions[i])); err != nil {
				s.t.Errorf("write %d of %s: %v", n, key, err)
			}
		})
	}
	writers.Wait()
}

func TestRowsThatOnlyALogHasOutlastALossOfPower(t *testing.T) {
	stageSharing(t, false, func(s *scene, keys []string) {
		versions, random := make([]uint64, len(keys)), s.dice("tear")
		for round, strike := range []func(){
			func() { s.losePower(random) },
			func() { s.killOwner(table, "b"); s.losePower(random) },
			func() { s.losePower(random); s.damageLogs(random) },
		} {
			for n := range 4 {
				s.putAtOnce(keys, versions, 4*round+n)
			}
			strike()
			time.Sleep(time.Second)
			s.heal()
			for _, key := range keys {
				s.expect(key, fmt.Sprint(4*round+3))
			}
		}
		if s.shared.replays.Load() == 0 || s.shared.damagedLogs.Load() == 0 {
			t.Errorf("only %v", &s.shared)
		}
		s.expectFaults(s.admin.DeepCheck, nil)
		s.until("the logs to go", func() bool { return len(s.files(wal.Dir)) == 0 })
	})
}

func TestWritesWhoseSharedCommitFailsAreEachMadeOnce(t *testing.T) {
	stageSharing(t, true, func(s *scene, keys []string) {
		versions, dir := make([]uint64, len(keys)), s.tableDir(table)
		s.putAtOnce(keys, versions, 0)
		for round, replyIsLost := range []bool{false, true} {
			var calls atomic.Int64
			before := s.shared.failedCommits.Load()
			s.tapStore(func(_ *process, c store.Call) error {
				if c.Op == "create" && c.Done == replyIsLost && strings.HasPrefix(c.Name, dir) && calls.Add(1) <= 12 {
					time.Sleep(commitTakes)
					return errors.New("the connection broke")
				}
				return nil
			})
			s.putAtOnce(keys, versions, 1+round)
			if s.shared.failedCommits.Load() == before {
				t.Errorf("only %v", &s.shared)
			}
		}
		s.onStore.Store(nil)
		s.killAll()
		s.heal()
		s.putAtOnce(keys, versions, 3)
	})
}
