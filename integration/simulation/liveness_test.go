package simulation

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/app/gateway"
	"github.com/rootmeta/rootmeta/internal/app/node"
	"github.com/rootmeta/rootmeta/internal/coord"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
	"github.com/rootmeta/rootmeta/regionserver"
)

// Times here are simulated, and work takes none. So a bound counts timeouts, pauses and calls of the store.

const ms = time.Millisecond

// midPoll after its last command, a server has a poll open. A kill that comes while one is on its way
// is not noticed until that ends, since this network loses the reset.
const midPoll = 5250 * ms

// stageVictim has server B hold the table, and the index above it.
func stageVictim(t *testing.T, test func(*scene)) {
	onBothStores(t, node.Config{}, client.TableSpec{}, func(s *scene) {
		s.gather(serverB)
		s.did(s.admin.Move(s.ctx, table, "", serverB))
		s.put("a", "before")
		time.Sleep(midPoll)
		test(s)
	})
}

func (s *scene) within(most time.Duration, what string, work func()) {
	s.t.Helper()
	began := time.Now()
	work()
	if took := time.Since(began); took > most {
		s.t.Errorf("%s took %v, want at most %v", what, took, most)
	} else {
		s.t.Logf("%s took %v", what, took)
	}
}

func (s *scene) putWithin(most time.Duration) {
	s.t.Helper()
	s.within(most, "a put", func() { s.put("a", "after") })
}

// steady fails if a server is declared dead, or another master elected, before the test ends.
func (s *scene) steady() (verify func()) {
	elections := s.log.count("elected master")
	return func() {
		if s.log.said("server is dead") || s.log.count("elected master") != elections {
			s.t.Error("there has been a verdict or an election")
		}
	}
}

func (s *scene) slow(op string, by time.Duration) {
	s.tapStore(func(_ *process, c store.Call) error {
		if c.Op == op && !c.Done {
			time.Sleep(by)
		}
		return nil
	})
}

func TestAKillIsMadeGoodWithinALease(t *testing.T) {
	stageVictim(t, func(s *scene) {
		s.lookup(serverB).kill()
		s.putWithin(700 * ms)
	})
}

func TestAKillBetweenTwoPollsIsNoticedSoon(t *testing.T) {
	stageVictim(t, func(s *scene) {
		victim := s.lookup(serverB)
		s.tapMessages(func(m message) error {
			if reply, _ := m.reply.(*wire.PollResponse); m.from == victim && len(reply.GetCommands()) > 0 {
				victim.kill()
			}
			return nil
		})
		defer s.meanwhile(s.split(table, "m"))()
		<-victim.life.Done()
		if time.Sleep(200 * ms); !s.log.said("server is dead") {
			s.t.Error("200 ms later, there is no verdict")
		}
	})
}

func TestAServerAndTheMasterAreReplacedTogether(t *testing.T) {
	stageVictim(t, func(s *scene) {
		s.leader().kill()
		s.lookup(serverB).kill()
		s.putWithin(1200 * ms)
	})
}

func TestAFrozenMasterIsDeposed(t *testing.T) {
	stageVictim(t, func(s *scene) {
		frozen := s.leader()
		s.freeze(frozen, 5*time.Second)
		s.within(3*time.Second, "the election", func() { s.until("another master", func() bool { return s.leader() != frozen }) })
		s.did(s.admin.Split(s.ctx, table, "m"))
		time.Sleep(10 * time.Second)
		if s.expectStarts("", "m"); s.log.said("server is dead") {
			t.Error("a server was taken for dead")
		}
	})
}

func TestALongJournalOnASlowStoreIsRecoveredSoon(t *testing.T) {
	stageOn(t, true, node.Config{}, client.TableSpec{}, func(s *scene) {
		s.gather(serverB)
		s.did(s.admin.Move(s.ctx, table, "", serverB))
		time.Sleep(5 * time.Second)
		for range 1900 {
			s.put("a", "before")
		}
		s.weather.Store(&weather{storeLatency: 20 * ms})
		s.lookup(serverB).kill()
		s.putWithin(1500 * ms)
	})
}

func TestAProgramThatExitsIsReplaced(t *testing.T) {
	for lease, most := range map[time.Duration]time.Duration{0: 2500 * ms, 300 * ms: time.Second} {
		stage(t, node.Config{}, client.TableSpec{}, func(s *scene) {
			_, kill := s.joinOwn("own-a:1", lease, opensAll)
			s.must(s.admin.CreateTable(s.ctx, "mine", client.TableSpec{Group: "own"}))
			heir, _ := s.joinOwn("own-b:1", lease, opensAll)
			time.Sleep(midPoll)
			kill()
			s.within(most, "the failover", func() {
				for heir.Regions() == 0 {
					time.Sleep(10 * ms)
				}
			})
		})
	}
}

func TestSlowReadsMakeSlowService(t *testing.T) {
	stageVictim(t, func(s *scene) {
		defer s.steady()()
		s.slow("get", slowCall)
		time.Sleep(time.Second)
		for i := range 10 {
			s.putWithin(3 * slowCall)
			s.within(3*slowCall, fmt.Sprint("get ", i), func() { s.expect("a", "after") })
		}
	})
}

func TestSlowListingsDeposeNoMaster(t *testing.T) {
	stageVictim(t, func(s *scene) {
		verify := s.steady()
		s.slow("list", 1200*ms)
		time.Sleep(time.Minute)
		s.must(s.admin.CreateTable(s.soon(), "other", client.TableSpec{}))
		verify()
		s.leader().kill()
		s.must(s.admin.DropTable(s.soon(), "other"))
	})
}

func TestAStoreWithALongTailBringsNoVerdict(t *testing.T) {
	stageOn(t, true, node.Config{}, client.TableSpec{Regions: 6}, func(s *scene) {
		defer s.steady()()
		s.weather.Store(&weather{storeLatency: 20 * ms, storeStall: 0.01})
		for range 600 {
			s.put("a", "1")
			time.Sleep(time.Second)
		}
	})
}

func TestAServerOfNoUseIsReplaced(t *testing.T) {
	for name, cripple := range map[string]func(*scene){
		"it cannot write":     func(s *scene) { s.cut(serverB, storeWrites, time.Hour) },
		"it has no store":     func(s *scene) { s.cut(serverB, theStore, time.Hour) },
		"it cannot be called": func(s *scene) { s.deafen(serverB) },
		"a stranger has its address": func(s *scene) {
			s.leader().kill()
			s.lookup(serverB).kill()
			s.impersonate(serverB)
		},
	} {
		t.Run(name, func(t *testing.T) {
			stageVictim(t, func(s *scene) {
				cripple(s)
				s.putWithin(8 * time.Second)
				s.did(s.admin.Balance(s.ctx))
				time.Sleep(time.Minute)
				if s.spread(table)[serverB]+s.spread(region.RootTable)[serverB] > 0 {
					t.Error("it has been given regions again")
				}
			})
		})
	}
}

// deafen loses the calls to a server, but not the replies to its own.
func (s *scene) deafen(server string) {
	s.tapMessages(func(m message) error {
		if m.to.address == server && m.from != m.to && m.reply == nil {
			return errCut
		}
		return nil
	})
}

// impersonate puts at an address a region server of another incarnation, which never joins.
func (s *scene) impersonate(address string) {
	p := newProcess(address)
	wire.RegisterGatewayServer(p, gateway.New(gateway.Config{Coordinator: s.lookup(serverA).session, Pool: s.pool, Self: func() *wire.ServerInfo {
		return &wire.ServerInfo{Role: coord.RoleRegionServer, Server: address, StartCode: 1}
	}}))
	s.mu.Lock()
	defer s.mu.Unlock()
	s.processes[address] = p
}

func TestAnOutageOfTheStoreIsBlamedOnTheStore(t *testing.T) {
	stageVictim(t, func(s *scene) {
		for _, address := range addresses {
			s.cut(address, theStore, time.Minute)
		}
		for range 2 { // while there is a master, and once it has given up
			time.Sleep(4 * time.Second)
			servers, err := s.admin.Status(s.ctx)
			s.must(err)
			for _, server := range servers {
				if server.State != "up" || server.Role == "regionserver" && !strings.Contains(server.Trouble, "cannot read the store") {
					t.Errorf("the status says %+v", server)
				}
			}
			time.Sleep(20 * time.Second)
		}
		s.putWithin(14 * time.Second)
		if time.Sleep(time.Minute); s.log.said("server is dead") {
			t.Error("a server was taken for dead")
		}
	})
}

func TestTheOneWhoMeetsAStoreThatNobodyCanWriteIsNotBlamed(t *testing.T) {
	stageVictim(t, func(s *scene) {
		for _, address := range addresses[2:] {
			s.cut(address, storeWrites, time.Minute)
		}
		s.putWithin(2 * time.Minute)
		if s.log.said("server is dead") {
			t.Error("a server was taken for dead")
		}
	})
}

func TestAMasterThatIsCutOffDeclaresNobodyDeadAtOnce(t *testing.T) {
	stageVictim(t, func(s *scene) {
		for _, master := range addresses[:2] {
			s.cut(master, everyone, 5*time.Second)
			s.cut(everyone, master, 5*time.Second)
		}
		if time.Sleep(time.Minute); s.log.said("server is dead") {
			t.Error("a server was taken for dead")
		}
	})
}

func TestTheLossOfMostServersStillFailsOver(t *testing.T) {
	stageVictim(t, func(s *scene) {
		s.freeze(s.lookup(serverB), time.Hour)
		s.freeze(s.lookup(serverC), time.Hour)
		s.putWithin(sessionTimeout + 2*time.Second)
	})
}

func TestACheckGivesWayToAFailover(t *testing.T) {
	stageOn(t, true, node.Config{}, client.TableSpec{}, func(s *scene) {
		s.gather(serverA)
		s.did(s.admin.Move(s.ctx, table, "", serverB))
		s.put("a", "before")
		for range 30 {
			s.did(s.admin.Split(s.ctx, table, "m"))
			s.did(s.admin.Merge(s.ctx, table, "m"))
		}
		s.put("a", "before")
		var reads atomic.Int64
		dir := s.tableDir(table)
		s.tapStore(func(p *process, c store.Call) error {
			if p.isMaster() && !c.Done && strings.HasPrefix(c.Name, dir) {
				reads.Add(1)
				time.Sleep(200 * ms)
			}
			return nil
		})
		checked := s.meanwhile(func() error { _, err := s.admin.Check(s.ctx); return err })
		s.until("the check to reach the retired shards", func() bool { return reads.Load() > 10 })
		s.lookup(serverB).kill()
		s.putWithin(time.Second)
		checked()
	})
}

func TestAHungOpenHoldsUpNoOtherRegion(t *testing.T) {
	stage(t, node.Config{}, client.TableSpec{}, func(s *scene) {
		_, kill := s.joinOwn("own-a:1", 100*ms, opensAll)
		s.must(s.admin.CreateTable(s.ctx, "mine", client.TableSpec{Group: "own", Regions: 100}))
		for _, endpoint := range []string{"own-b:1", "own-c:1"} {
			s.joinOwn(endpoint, 0, func(ctx context.Context, a regionserver.Assignment) error {
				if a.Route.Start == "" {
					<-ctx.Done()
				}
				return ctx.Err()
			})
		}
		time.Sleep(2 * time.Second)
		kill()
		s.within(1500*ms, "the failover of the other 99", func() {
			s.until("the routes", func() bool { return s.spread("mine")["own-a:1"] <= 1 })
		})
	})
}

func TestAMoveOnASlowStorePausesLittle(t *testing.T) {
	for _, regions := range []uint64{3, 3 * 128} {
		stageOn(t, true, node.Config{}, client.TableSpec{Regions: regions}, func(s *scene) {
			s.gather(serverA)
			var key string
			for _, r := range s.routes(table) {
				if r.Server == serverB {
					key = r.Start + "0"
					s.put(key, "1")
				}
			}
			s.weather.Store(&weather{storeLatency: 20 * ms})
			var drained atomic.Bool
			wait := s.meanwhile(func() error { defer drained.Store(true); _, err := s.admin.Drain(s.ctx, serverB); return err })
			var longest time.Duration
			for !drained.Load() {
				began := time.Now()
				s.put(key, "2")
				longest = max(longest, time.Since(began))
			}
			wait()
			const ownWrite = 20 * ms
			if t.Log("the longest put took", longest); longest-ownWrite > 150*ms {
				t.Errorf("with %d regions, the pause was %v", regions, longest-ownWrite)
			}
		})
	}
}

func TestAnIdleClusterListsNothing(t *testing.T) {
	stageOn(t, true, node.Config{BalanceEvery: 5 * time.Second}, client.TableSpec{Regions: 6}, func(s *scene) {
		s.fill(100, 10)
		s.did(s.admin.Split(s.ctx, table, "row0050"))
		time.Sleep(15 * time.Minute) // The master forgets the outcomes of jobs after ten.
		var mu sync.Mutex
		gets := map[string]int{}
		s.tapStore(func(p *process, c store.Call) error {
			mu.Lock()
			defer mu.Unlock()
			if c.Op != "get" {
				t.Errorf("%s makes a %s of %s", p.address, c.Op, c.Name)
			} else if !c.Done {
				gets[p.address]++
			}
			return nil
		})
		const seconds = 300
		time.Sleep(seconds * time.Second)
		s.onStore.Store(nil)
		mu.Lock()
		defer mu.Unlock()
		for node, n := range gets {
			if t.Logf("%s: %.1f a second", node, float64(n)/seconds); n > 10*seconds {
				t.Errorf("%s made %d reads in %d seconds", node, n, seconds)
			}
		}
	})
}

// The lease has lapsed throughout, so only a confirmation stands between the old owner and a stale answer.
func TestAServerOnASlowStoreAnswersNothingOnceItIsReplaced(t *testing.T) {
	stageVictim(t, func(s *scene) {
		old := s.route(table, "a")
		s.gather(serverA)
		s.cut(serverB, storeAtSpeed, time.Hour)
		time.Sleep(5 * time.Second)
		s.must(s.readAt(old, "a"))
		s.cutFromMasters(serverB)
		s.expire(s.lookup(serverB))
		s.until("another owner", func() bool { return s.route(table, "a").Server != serverB })
		if s.readAt(old, "a") == nil {
			t.Error("the old owner has answered")
		}
	})
}
