package simulation

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/integration/harness/storetest"
	"github.com/rootmeta/rootmeta/internal/app/node"
	"github.com/rootmeta/rootmeta/internal/app/savepoint"
	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/session"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

const serverD = "server-d:1"

var balancing = node.Config{BalanceEvery: 5 * time.Second}

func adminJob[Request any](s *scene, method session.Method[wire.AdminClient, Request, wire.Job], request *Request) error {
	_, err := s.client.Session().RunJob(s.ctx, "test", session.Bind(wire.NewAdminClient, method, request), nil)
	return err
}

func (s *scene) pin(request *wire.PinRequest) error {
	request.RequestId, request.Table = rand.Text(), table
	return adminJob(s, wire.AdminClient.Pin, request)
}

func (s *scene) set(settings *wire.TableSettings) {
	s.must(adminJob(s, wire.AdminClient.Set, &wire.SetRequest{RequestId: rand.Text(), Table: table, Settings: settings}))
}

func (s *scene) plan() []*wire.PlannedStep {
	reply, err := session.CallMaster(s.ctx, s.client.Session(), "plan", wire.AdminClient.Plan, &wire.PlanRequest{})
	s.must(err)
	return reply.GetSteps()
}

// offer repeats some work until the test ends.
func (s *scene) offer(every time.Duration, work func(i int)) {
	ctx, stop := context.WithCancel(s.ctx)
	var running sync.WaitGroup
	running.Go(func() {
		for i := 0; wait.Sleep(ctx, every) == nil; i++ {
			work(i)
		}
	})
	s.t.Cleanup(func() { stop(); running.Wait() })
}

func TestFewCallsOfManyRowsAreALoadThatIsSpread(t *testing.T) {
	stage(t, node.Config{}, client.TableSpec{SplitKeys: []string{"1", "2", "3", "4", "5"}}, func(s *scene) {
		for key := range 6 {
			s.did(s.admin.Move(s.ctx, table, fmt.Sprint(key), serverA))
		}
		for key := range 3 {
			s.did(s.admin.Move(s.ctx, table, fmt.Sprint(3+key), serverB))
		}
		s.offer(100*ms, func(i int) {
			rows := make([]client.Mutation, 60)
			for n := range rows {
				rows[n] = client.Mutation{Key: fmt.Sprint(i%3, "-", n), Columns: map[string]string{"v": "1"}}
			}
			_, _ = s.rows.Write(s.ctx, rows)
		})
		time.Sleep(15 * time.Second)
		servers, err := s.admin.Servers(s.ctx)
		if s.must(err); servers[0].Rate > 20 || servers[0].Load < 450 {
			t.Fatalf("600 rows a second in 10 calls show as %+v", servers[0])
		}
		if steps := s.plan(); len(steps) == 0 || !strings.Contains(steps[0].GetReason(), "server-a:1 has a load of 5") {
			t.Errorf("the plan is %v", steps)
		}
		s.did(s.admin.ResumeBalancer(s.ctx))
		s.staysPut(table)
		if a, b, c := s.route(table, "0").Server, s.route(table, "1").Server, s.route(table, "2").Server; a == b || b == c || a == c {
			t.Errorf("the three busy regions are on %s, %s and %s", a, b, c)
		}
	})
}

func TestAPinHoldsThroughNewMastersAndGivesWayToADeath(t *testing.T) {
	stage(t, balancing, client.TableSpec{Regions: 12}, func(s *scene) {
		s.must(s.pin(&wire.PinRequest{Range: rpc.WireRange(region.Range{Start: "4a", End: "4b"}), Server: serverC, Alone: true}))
		alone := func() bool {
			return s.route(table, "4a").Server == serverC && s.spread(table)[serverC] == 1 && s.spread(region.CatalogTable)[serverC] == 0
		}
		if !alone() || s.route(table, "4a").End != "4b" {
			t.Fatalf("the routes are %v", s.routes(table))
		}
		_, err := s.admin.Move(s.ctx, table, "4a", serverA)
		storetest.Is(t, err, region.ErrInvalid, "pinned to server-c:1")
		_, err = s.admin.Move(s.ctx, table, "0", serverC)
		storetest.Is(t, err, region.ErrInvalid, "kept for t alone")
		storetest.Is(t, s.pin(&wire.PinRequest{Server: serverA}), region.ErrConflict, "unpin")
		storetest.Is(t, s.pin(&wire.PinRequest{Zone: "nowhere"}), region.ErrInvalid, "no live server")

		s.leader().kill()
		s.lookup(serverC).kill()
		s.put("4a", "served elsewhere")
		s.heal()
		s.until("the pin to be kept again", alone)
		if s.staysPut(table); len(s.plan()) > 0 {
			t.Errorf("the plan is %v", s.plan())
		}
		s.must(adminJob(s, wire.AdminClient.Unpin, &wire.PinRequest{RequestId: rand.Text(), Table: table}))
		s.until("company", func() bool { return s.spread(table)[serverC] > 2 })
	})
}

func TestAMergeDoesNotBreakAPin(t *testing.T) {
	stage(t, node.Config{}, client.TableSpec{SplitKeys: []string{"d"}}, func(s *scene) {
		s.must(s.admin.CreateTable(s.ctx, "other", client.TableSpec{SplitKeys: []string{"c"}}))
		s.must(s.pin(&wire.PinRequest{Range: rpc.WireRange(region.Range{Start: "c", End: "f"}), Server: serverC}))
		for _, edge := range []string{"c", "f"} {
			_, err := s.admin.Merge(s.ctx, table, edge)
			storetest.Is(t, err, region.ErrInvalid, "unpin")
		}
		s.did(s.admin.Merge(s.ctx, table, "d"))
		s.did(s.admin.Merge(s.ctx, "other", "c"))
		s.expectStarts("", "c", "f")

		s.must(adminJob(s, wire.AdminClient.Unpin, &wire.PinRequest{RequestId: rand.Text(), Table: table}))
		s.did(s.admin.Merge(s.ctx, table, "c"))
		s.expectStarts("", "f")
	})
}

func TestADrainIsKeptAfterAFailoverAndByTheNextMasterEvenInAPause(t *testing.T) {
	stage(t, node.Config{}, client.TableSpec{Regions: 8}, func(s *scene) {
		s.did(s.admin.Drain(s.ctx, serverA))
		s.lookup(serverB).kill()
		s.lookup(serverC).kill()
		s.until("the drained server to have all", func() bool { return s.spread(table)[serverA] == 8 })
		s.leader().kill()
		s.start(serverD)
		s.until("it to be emptied again", func() bool { return s.spread(table)[serverD] == 8 })
	})
}

func TestARollingRestartMovesARegionAtMostTwice(t *testing.T) {
	for _, between := range []time.Duration{2 * time.Second, 2 * time.Minute} {
		stage(t, balancing, client.TableSpec{Regions: 60}, func(s *scene) {
			for _, server := range []string{serverA, serverB, serverC} {
				old := s.lookup(server)
				old.stopping.Store(true)
				s.must(old.role.Shutdown(s.ctx))
				s.start(server)
				time.Sleep(between)
			}
			s.staysPut(table)
			moves := s.events(table, "move")
			if t.Logf("%v apart: %d moves", between, moves); moves > 2*60 || gap(s.spread(table)) > 3 {
				t.Errorf("%d moves have left %v", moves, s.spread(table))
			}
		})
	}
}

func TestLookupsAreAnsweredThroughTheLossOfAZoneWithNoMaster(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		zones := map[string]string{serverA: "x", serverB: "x", serverC: "x", serverD: "y"}
		s := newScene(t, newWorld(t, 1, node.Config{}, false, func(w *world) {
			for server, zone := range zones {
				w.programs[server] = node.Config{Zone: zone}
			}
		}))
		s.did(s.admin.PauseBalancer(s.ctx))
		s.must(s.admin.CreateTable(s.ctx, table, client.TableSpec{Regions: 8}))
		for _, owner := range []string{serverA, serverB, serverC} {
			s.gather(owner)
			time.Sleep(10 * time.Second)
			for _, index := range []string{region.RootTable, region.MetaTable} {
				found, err := s.admin.Inspect(s.ctx, index, "")
				if s.must(err); !slices.ContainsFunc(found.Followers, func(f client.Follower) bool { return f.Server == serverD }) {
					t.Errorf("%s on %s is followed by %v", index, owner, found.Followers)
				}
			}
		}
		for _, p := range s.all() {
			if p.address != serverD {
				p.kill()
			}
		}
		c, err := client.Dial(s.ctx, serverD, client.WithDialOptions(s.dialOptions(newProcess("late"))...))
		s.must(err)
		defer c.Close()
		s.did(c.Table(table).Locate(s.ctx, "k"))
	})
}

func TestATablesOwnLimitsAndItsAutomaticBoundariesOutlastARestore(t *testing.T) {
	stage(t, node.Config{MergeAfter: time.Minute, BalanceEvery: time.Second}, client.TableSpec{SplitKeys: []string{"a"}}, func(s *scene) {
		s.set(&wire.TableSettings{SplitBytes: new(uint64(16 << 10)), Protect: new(true)})
		s.leader().kill()
		s.fill(1000, 100)
		s.until("splits", func() bool { return len(s.routes(table)) > 8 })
		storetest.Is(t, s.admin.DropTable(s.ctx, table), region.ErrConflict, "protected")
		time.Sleep(10 * time.Second)
		s.saveAndRestore(savepoint.Options{Choices: []savepoint.Choice{{Name: table}}}, func() {
			s.set(&wire.TableSettings{Protect: new(false)})
			s.must(s.admin.DropTable(s.ctx, table))
			for row, err := range s.client.Table(region.CatalogTable).Scan(s.ctx, region.Range{}) {
				if !strings.HasPrefix(row.Key, "~audit/") {
					t.Errorf("the drop has left %q, %v", row.Key, err)
				}
			}
		})
		storetest.Is(t, s.admin.DropTable(s.ctx, table), region.ErrConflict, "protected")
		if time.Sleep(3 * time.Minute); len(s.routes(table)) <= 8 {
			t.Fatal("regions were merged by the cluster's limit, not the table's")
		}
		for i := range 1000 {
			s.must(s.rows.Delete(s.ctx, fmt.Sprintf("row%04d", i)))
		}
		s.until("merges", func() bool { return len(s.routes(table)) <= 2 })
		s.expectStarts("", "a")
	})
}

func TestACommitIntervalBoundsATablesWritesToTheStoreAndACapItsRequests(t *testing.T) {
	stageOn(t, false, node.Config{}, client.TableSpec{}, func(s *scene) {
		// during runs 20 writers for ten seconds, and returns their writes and the batches that those took.
		during := func(settings *wire.TableSettings) (writes, batches int) {
			s.set(settings)
			time.Sleep(5 * time.Second)
			var mu sync.Mutex
			var writers sync.WaitGroup
			answered, end := map[time.Time]bool{}, time.Now().Add(10*time.Second)
			for i := range 20 {
				writers.Go(func() {
					for time.Sleep(time.Duration(i) * 7 * time.Millisecond); time.Now().Before(end); time.Sleep(time.Duration(50+i) * time.Millisecond) {
						s.put(fmt.Sprint(i), "v")
						mu.Lock()
						writes, answered[time.Now().Truncate(20*time.Millisecond)] = writes+1, true
						mu.Unlock()
					}
				})
			}
			writers.Wait()
			return writes, len(answered)
		}
		if writes, batches := during(&wire.TableSettings{CommitIntervalMillis: new(uint32(500))}); batches > 2*22 || writes < 20*19 {
			t.Errorf("%d writes were answered in %d bursts", writes, batches)
		}
		if writes, _ := during(&wire.TableSettings{CommitIntervalMillis: new(uint32(0)), MaxRate: new(100.0)}); writes < 900 || writes > 1100 {
			t.Errorf("at 100 a second there were %d writes", writes)
		}
	})
}
