package simulation

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/integration/harness/storetest"
	"github.com/rootmeta/rootmeta/integration/harness/storm"
	"github.com/rootmeta/rootmeta/internal/app/node"
	"github.com/rootmeta/rootmeta/internal/app/savepoint"
	"github.com/rootmeta/rootmeta/internal/method"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/object"
	"github.com/rootmeta/rootmeta/region"
	"github.com/rootmeta/rootmeta/regionserver"
)

// stageObjects is onBothStores with two servers of counters.
func stageObjects(t *testing.T, config node.Config, test func(*scene)) {
	onBothStores(t, config, client.TableSpec{}, func(s *scene) {
		s.runProgram(s.client, objectsA, storm.Handlers()...)
		s.runProgram(s.client, objectsB, storm.Handlers()...)
		test(s)
	})
}

func (s *scene) arm(key string, after time.Duration) {
	s.t.Helper()
	s.did(storm.Arm.Call(s.ctx, s.client, key, time.Now().Add(after)))
}

// An alarmCount counts the alarms whose handlers have run, in all of a world's servers.
type alarmCount struct{ atomic.Int64 }

func (*alarmCount) Rang(string, time.Duration)                {}
func (*alarmCount) Tried(string, bool, time.Duration, uint32) {}
func (*alarmCount) Pending(string, time.Duration)             {}
func (*alarmCount) Failed(string, int)                        {}

func (c *alarmCount) Ran(_, name, outcome string, _ time.Duration) {
	if name == method.OnAlarm && outcome == "ok" {
		c.Add(1)
	}
}

// expectRung goes by the servers' count first, since a call would wake the region.
func (s *scene) expectRung(keys ...string) {
	s.t.Helper()
	s.until("the alarms", func() bool { return s.alarms.Load() >= int64(len(keys)) })
	for _, key := range keys {
		if got, err := storm.Read.Call(s.ctx, s.client, key, struct{}{}); err != nil || got.Armed == 0 || got.Rung != got.Armed {
			s.t.Fatalf("%q is %+v, %v; want each alarm to have rung once", key, got, err)
		}
	}
	s.alarms.Store(0)
}

// expectNoFlags is not for a successor, which keeps its flag until its purge.
func (s *scene) expectNoFlags() {
	s.t.Helper()
	s.until("the marks to go", func() bool {
		marks := s.files("wakeups")
		return !slices.ContainsFunc(s.routes(storm.Counters), func(r region.Route) bool {
			return slices.ContainsFunc(slices.Collect(maps.Keys(marks)), func(name string) bool { return strings.Contains(name, r.Hash()) })
		})
	})
}

func (s *scene) saveAndRestore(options savepoint.Options, between func()) {
	s.t.Helper()
	files := store.NewMemory()
	contents, err := savepoint.Select(s.ctx, s.client, []string{options.Choices[0].Name})
	s.must(err)
	s.did(savepoint.Create(s.ctx, s.client, contents, files, nil))
	between()
	saved, err := savepoint.Read(s.ctx, files)
	s.must(err)
	plan, err := savepoint.Prepare(s.ctx, s.client, saved, options, nil)
	s.must(err)
	s.must(plan.Restore(s.ctx, nil))
}

func (s *scene) killOwner(table, key string) {
	s.lookup(s.route(table, key).Server).kill()
	time.Sleep(s.session())
	s.heal()
}

func TestAlarmsFireOnceInRegionsThatNobodyTouches(t *testing.T) {
	const counters = storm.Counters
	stageObjects(t, node.Config{}, func(s *scene) {
		for _, change := range []func(){
			func() { s.killOwner(counters, "a") },
			func() { s.did(s.admin.Split(s.ctx, counters, "m")); s.killOwner(counters, "z") },
			func() { s.did(s.admin.Merge(s.ctx, counters, "m")) },
			func() {
				s.did(s.admin.Move(s.ctx, counters, "", objectsA))
				s.did(s.admin.Move(s.ctx, counters, "", objectsB))
			},
			func() { s.killAll(); s.heal() },
			func() {
				s.saveAndRestore(savepoint.Options{Choices: []savepoint.Choice{{Name: counters}}, Regions: 2}, func() { s.must(s.admin.DropTable(s.ctx, counters)) })
			},
		} {
			s.arm("a", 30*time.Second)
			s.arm("z", 40*time.Second)
			change()
			s.expectRung("a", "z")
		}
		s.expectNoFlags()
		s.expectFaults(s.admin.DeepCheck, nil)
		s.arm("a", time.Hour)
		s.must(s.admin.DropTable(s.ctx, counters))
		if left := s.files("wakeups"); len(left) > 0 {
			t.Errorf("marks outlive their table: %v", left)
		}
	})
}

func TestARegionWithNoAlarmIsNotReadAfterAFailover(t *testing.T) {
	stageObjects(t, node.Config{}, func(s *scene) {
		s.did(storm.Add.Call(s.ctx, s.client, "a", false))
		time.Sleep(time.Minute)
		dir := s.tableDir(storm.Counters)
		calls := s.countCalls(func(p *process, c store.Call) bool { return p.life.Err() == nil && strings.HasPrefix(c.Name, dir) })
		s.killOwner(storm.Counters, "a")
		if time.Sleep(time.Minute); calls.Load() > 0 {
			t.Errorf("%d calls were made to its shard", calls.Load())
		}
	})
}

func TestARepairBringsAlarmsBack(t *testing.T) {
	stage(t, node.Config{}, client.TableSpec{}, func(s *scene) {
		s.runProgram(s.client, objectsA, storm.Handlers()...)
		s.arm("a\x00", time.Second)
		s.did(storm.Add.Call(s.ctx, s.client, "damaged", false))
		s.expectRung("a\x00")
		s.wreck(storm.Counters, "", "damaged")
		s.did(s.admin.Repair(s.ctx, storm.Counters, ""))
		s.expectRung("a\x00")
	})
}

func TestOldCodeRefusesANewMethodKeepsItsAlarmsAndHonoursItsReceipts(t *testing.T) {
	stage(t, node.Config{}, client.TableSpec{}, func(s *scene) {
		s.runProgram(s.client, objectsA, storm.Handlers()...)
		s.runProgram(s.client, objectsB, storm.Handlers()[2])
		s.arm("a", 5*time.Second)
		var once sync.Once
		s.tapMessages(func(m message) (err error) {
			if _, replied := m.reply.(*wire.CallResponse); replied {
				once.Do(func() {
					s.did(s.admin.Move(s.ctx, storm.Counters, "", objectsB))
					err = errCut
				})
			}
			return err
		})
		if total, err := storm.Add.Call(s.ctx, s.client, "a", false); total != 1 || err != nil {
			t.Fatalf("a retry at the old code got %d, %v", total, err)
		}
		_, err := storm.Add.Call(s.ctx, s.client, "a", false)
		storetest.Is(t, err, region.ErrInvalid, "no method add at "+objectsB, "nothing was done", "it has read")
		time.Sleep(5 * time.Minute)
		s.did(s.admin.Move(s.ctx, storm.Counters, "", objectsA))
		s.expectRung("a")
		s.expectNoFlags()
	})
}

func TestNoSplitCutsAnObjectWhateverItsKey(t *testing.T) {
	fill := object.NewMethod[int, struct{}]("bags", "fill")
	handler := fill.Handle(func(_ context.Context, o *object.Object, n int) (struct{}, error) {
		for i := range n {
			o.Set(fmt.Sprintf("\x00%04d", i), make([]byte, 1000))
		}
		o.SetAlarm(o.Now().Add(time.Hour))
		return struct{}{}, nil
	})
	sizes := map[string]int{"\x00": 3, "\x00\x00": 3, "a": 3, "a\x00": 2500, "a\x00\x00": 3, "a\x00\xff": 3, "a\x01": 3, "\xff": 3}
	stage(t, node.Config{SplitBytes: 100 << 10, BalanceEvery: time.Second}, client.TableSpec{}, func(s *scene) {
		s.runProgram(s.client, objectsA, handler)
		var want []string
		for _, key := range slices.Sorted(maps.Keys(sizes)) {
			s.did(fill.Call(s.ctx, s.client, key, sizes[key], object.IdempotencyKey("once")))
			for i := range sizes[key] {
				want = append(want, fmt.Sprintf("%s/\x00%04d", key, i))
			}
		}
		expectEntries := func(table string, options ...client.ScanOption) {
			t.Helper()
			var got []string
			for row, err := range s.client.Table(table).Scan(s.ctx, region.Range{}, options...) {
				s.must(err)
				got = append(got, row.Key+"/"+row.Columns["entry"])
			}
			if len(options) > 0 {
				slices.Reverse(got)
			}
			if !slices.Equal(got, want) {
				t.Fatalf("%s has %d entries, want %d", table, len(got), len(want))
			}
		}
		time.Sleep(time.Minute)
		if got := s.routes("bags"); len(got) != 3 || got[1].Range != (region.Range{Start: "a\x00", End: "a\x00\x00"}) {
			t.Fatalf("the large object has no region to itself: %v", got)
		}
		expectEntries("bags")
		expectEntries("bags", client.Reverse())
		var called []string
		for reply, err := range fill.CallRange(s.ctx, s.client, region.Range{Start: "\x00\x00", End: "a\x00\xff"}, 0) {
			s.must(err)
			called = append(called, reply.Key)
		}
		if want := []string{"\x00\x00", "a", "a\x00", "a\x00\x00"}; !slices.Equal(called, want) {
			t.Errorf("a fan-out called %q, want %q", called, want)
		}
		s.did(s.admin.PauseBalancer(s.ctx))
		s.saveAndRestore(savepoint.Options{Choices: []savepoint.Choice{{Name: "bags", As: "copy"}}, Regions: 50}, func() {})
		expectEntries("copy")
		for _, r := range s.routes("copy")[1:] {
			if sizes[r.Start] == 0 {
				t.Errorf("the copy is cut at %q, which is no object", r.Start)
			}
		}
		_, err := s.client.Table("bags").Put(s.ctx, "a", map[string]string{"v": "1"})
		storetest.Is(t, err, region.ErrInvalid, "holds objects")
		_, err = fill.Call(s.ctx, s.client, strings.Repeat("k", 1025), 0)
		storetest.Is(t, err, region.ErrInvalid, "the limit is 1024")
	})
}

func TestObjectsSplitByLoadAndSpread(t *testing.T) {
	stage(t, node.Config{SplitRate: 50, BalanceEvery: time.Second}, client.TableSpec{}, func(s *scene) {
		s.runProgram(s.client, objectsA, storm.Handlers()...)
		s.runProgram(s.client, objectsB, storm.Handlers()...)
		random := s.dice("keys")
		s.until("both servers to have a share", func() bool {
			for range 40 {
				s.did(storm.Read.Call(s.ctx, s.client, fmt.Sprint(random.IntN(1000)), struct{}{}))
			}
			return len(s.spread(storm.Counters)) == 2
		})
	})
}

func TestATableCanHaveRowStoreServersOfItsOwn(t *testing.T) {
	onBothStores(t, node.Config{}, client.TableSpec{Group: "tenant"}, func(s *scene) {
		s.runInGroup(s.client, objectsA, node.Config{Group: "tenant"})
		s.runInGroup(s.client, objectsB, node.Config{Group: "tenant"})
		s.fill(100, 100)
		s.did(s.admin.Split(s.ctx, table, "row0050"))
		s.killOwner(table, "")
		s.did(s.admin.Checkpoint(s.ctx, table))
		s.saveAndRestore(savepoint.Options{Choices: []savepoint.Choice{{Name: table}}}, func() { s.must(s.admin.DropTable(s.ctx, table)) })
		if n, spread := s.countRows(), s.spread(table); n != 100 || spread[objectsA]+spread[objectsB] != 2 {
			t.Fatalf("%d rows are on %v", n, spread)
		}
		s.expectFaults(s.admin.DeepCheck, nil)

		config := regionserver.Config{Cluster: addresses[0], Group: "tenant", Endpoint: "own:1", DialOptions: s.dialOptions(newProcess("own:1"))}
		_, err := regionserver.Join(s.ctx, config, opener(opensAll))
		storetest.Is(t, err, region.ErrInvalid, "group tenant has servers or tables of the row store")

		s.must(s.admin.DropTable(s.ctx, table))
		s.lookup(objectsA).kill()
		s.lookup(objectsB).kill()
		time.Sleep(time.Minute)
		own, err := regionserver.Join(s.ctx, config, opener(opensAll))
		s.must(err)
		s.must(own.Shutdown(s.ctx))
	})
}
