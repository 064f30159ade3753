package simulation

import (
	"strings"
	"testing"
	"time"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/integration/harness/storetest"
	"github.com/rootmeta/rootmeta/integration/harness/storm"
	"github.com/rootmeta/rootmeta/internal/app/node"
	"github.com/rootmeta/rootmeta/internal/app/savepoint"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

func TestARestoreTakesThePlaceOfAProgramsTableOnlyWhileThatIsEmpty(t *testing.T) {
	stageObjects(t, node.Config{}, func(s *scene) {
		s.arm("saved", time.Hour)
		files := store.NewMemory()
		contents, err := savepoint.Select(s.ctx, s.client, []string{storm.Counters})
		s.must(err)
		s.did(savepoint.Create(s.ctx, s.client, contents, files, nil))
		saved, err := savepoint.Read(s.ctx, files)
		s.must(err)
		prepareAfterAnEarlyStart := func() *savepoint.Plan {
			s.must(s.admin.DropTable(s.ctx, storm.Counters))
			s.must(node.CreateTables(s.ctx, s.client, s.programs[objectsA]))
			plan, err := savepoint.Prepare(s.ctx, s.client, saved, savepoint.Options{}, nil)
			s.must(err)
			return plan
		}
		expectArmed := func(key string) {
			if got, err := storm.Read.Call(s.ctx, s.client, key, struct{}{}); err != nil || got.Armed != 1 {
				t.Errorf("%s is %+v, %v", key, got, err)
			}
		}

		plan := prepareAfterAnEarlyStart()
		s.arm("meanwhile", time.Hour)
		storetest.Is(t, plan.Restore(s.ctx, nil), region.ErrExists, "never overwritten")
		expectArmed("meanwhile")

		s.must(prepareAfterAnEarlyStart().Restore(s.ctx, nil))
		expectArmed("saved")
		s.expectFaults(s.admin.DeepCheck, nil)
	})
}

func TestPinsOutlastARestore(t *testing.T) {
	stage(t, node.Config{}, client.TableSpec{}, func(s *scene) {
		s.must(s.pin(&wire.PinRequest{Range: rpc.WireRange(region.Range{Start: "m"}), Server: serverC}))
		s.saveAndRestore(savepoint.Options{Choices: []savepoint.Choice{{Name: table}}}, func() { s.must(s.admin.DropTable(s.ctx, table)) })
		_, err := s.admin.Move(s.ctx, table, "m", serverA)
		storetest.Is(t, err, region.ErrInvalid, "pinned to "+serverC)
	})
}

func TestAConsistentSavepointNeedsNoMasterAndOutlastsAutomaticSplits(t *testing.T) {
	stage(t, node.Config{BalanceEvery: time.Second}, client.TableSpec{}, func(s *scene) {
		save := func() *savepoint.Metadata {
			contents, err := savepoint.Select(s.ctx, s.client, nil)
			s.must(err)
			contents.Consistent = true
			slow := store.NewMemory().View(func(store.Call) error { time.Sleep(3 * time.Second); return nil })
			m, err := savepoint.Create(s.ctx, s.client, contents, slow, nil)
			if s.must(err); m.Tables[0].Size().Rows != 1000 {
				t.Errorf("saved %+v", m.Tables[0].Size())
			}
			return m
		}
		s.fill(1000, 100)
		s.set(&wire.TableSettings{SplitBytes: new(uint64(4 << 10))})
		s.until("splits to begin", func() bool { return len(s.routes(table)) > 8 })
		save()
		s.until("splits to go on", func() bool { return len(s.routes(table)) > 24 })
		time.Sleep(time.Minute)
		for _, p := range s.all() {
			if !strings.HasPrefix(p.address, "server-") {
				p.kill()
			}
		}
		if save().Cluster != "" {
			t.Error("a master answered, so this test shows nothing")
		}
	})
}
