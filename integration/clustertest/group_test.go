package clustertest_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	health "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/integration/clustertest"
	"github.com/rootmeta/rootmeta/region"
	"github.com/rootmeta/rootmeta/regionserver"
)

func TestATableWaitsForItsGroupAndSaysSo(t *testing.T) {
	g := newGroup(t, clustertest.Config{})
	g.create("m")
	g.awaitInspection("unassigned", "group rooms has no servers")
	impatient, err := client.Dial(t.Context(), g.Address(), client.WithTimeout(time.Second))
	g.must(err)
	defer impatient.Close()
	err = impatient.Table(rooms).Do(t.Context(), "k", func(context.Context, region.Route) error { return nil })
	if !errors.Is(err, region.ErrUnavailable) || !strings.Contains(err.Error(), "group rooms") {
		t.Errorf("a call with no servers: %v", err)
	}

	// The layout can change while nobody serves it, and the last server to leave makes it wait again.
	g.must(g.Split(rooms, "t"))
	for _, endpoint := range []string{"a:1", "b:1"} {
		server := g.join(regionserver.Config{Endpoint: endpoint})
		if got := [...]string{g.owner("k"), g.owner("p"), g.owner("z")}; got != [...]string{endpoint, endpoint, endpoint} {
			t.Errorf("the owners are %v, want %s", got, endpoint)
		}
		g.check()
		g.must(server.Shutdown(t.Context()))
		g.awaitInspection("unassigned", "group rooms has no servers")
	}
}

func TestTablesStayInTheirGroups(t *testing.T) {
	g := newGroup(t, clustertest.Config{}, "a:1")
	g.create()
	g.must(g.admin.CreateTable(t.Context(), "plain", client.TableSpec{Regions: 4}))
	for _, table := range []string{region.RootTable, region.MetaTable, region.CatalogTable, "plain"} {
		if err := g.Move(table, "", "a:1"); !errors.Is(err, region.ErrInvalid) || !strings.Contains(err.Error(), "group") {
			t.Errorf("moving %s into the group: %v", table, err)
		}
	}
	if err := g.Move(rooms, "k", g.Servers()[0]); !errors.Is(err, region.ErrInvalid) {
		t.Errorf("moving a table out of its group: %v", err)
	}
	// Not even when the group's server is the only one left. Its Open would fail the test.
	g.must(g.Kill(g.Servers()[0]))
	g.await("the death of the built-in server", func() bool {
		servers, err := g.admin.Servers(t.Context())
		g.must(err)
		return !strings.Contains(fmt.Sprint(servers), g.Servers()[0]+" up")
	})
	g.must(g.Restart(g.Servers()[0]))
	_, err := g.admin.Balance(t.Context())
	g.must(err)
	g.check()
}

func TestRowCommandsOnAGroupsTableAreRefusedWithTheReason(t *testing.T) {
	g := newGroup(t, clustertest.Config{})
	g.create()
	refused := func() {
		ctx, columns := t.Context(), map[string]string{"c": "v"}
		errs := map[string]error{"delete": g.table.Delete(ctx, "k"), "scan": nil}
		_, errs["get"] = g.table.Get(ctx, "k")
		_, errs["put"] = g.table.Put(ctx, "k", columns)
		_, errs["write"] = g.table.Write(ctx, []client.Mutation{{Key: "k", Columns: columns}})
		_, errs["checkpoint"] = g.admin.Checkpoint(ctx, rooms)
		for _, err := range g.table.Scan(ctx, region.Range{}) {
			errs["scan"] = err
		}
		for command, err := range errs {
			if !errors.Is(err, region.ErrInvalid) || !strings.Contains(err.Error(), "group rooms") {
				t.Errorf("%s: %v", command, err)
			}
		}
	}
	refused()
	g.join(regionserver.Config{Endpoint: "a:1"})
	g.owner("k")
	refused()
}

func TestEachChangeOfLayoutReachesTheHandlerWithItsReason(t *testing.T) {
	g := newGroup(t, clustertest.Config{}, "a:1", "b:1")
	want := func(calls string, errs ...error) {
		t.Helper()
		g.must(errs...)
		if got := g.takeCalls(); got != calls {
			t.Errorf("got %q, want %q", got, calls)
		}
	}
	g.create()
	other := map[string]string{"a:1": "b:1", "b:1": "a:1"}[g.owner("k")]
	want("open - after 0")
	want("close - retiring, open -m after 1, open m- after 1", g.Split(rooms, "m"))
	want("close -m retiring, close m- retiring, open - after 2", g.Merge(rooms, "m"))
	if g.owner("k") == other {
		other = map[string]string{"a:1": "b:1", "b:1": "a:1"}[other]
	}
	want("close - moving, open - after 0", g.Move(rooms, "k", other))
	route, err := g.table.Locate(t.Context(), "k")
	if g.must(err); g.owner("k") != other || route.Group != rooms {
		t.Errorf("after a move to %s, the route is %+v", other, route)
	}
	want("close - dropped", g.admin.DropTable(t.Context(), rooms))
}

func TestDrainBalanceAndShutdownHandRegionsOver(t *testing.T) {
	g := newGroup(t, clustertest.Config{}, "a:1")
	g.create("c", "f", "i", "l", "o")
	g.owner("k")
	b := g.join(regionserver.Config{Endpoint: "b:1"})
	want := func(holdings map[string]int) {
		t.Helper()
		if got := g.holdings(); !maps.Equal(got, holdings) {
			t.Errorf("got %v, want %v", got, holdings)
		}
	}
	done := func(_ bool, err error) { t.Helper(); g.must(err) }
	done(g.admin.Balance(t.Context()))
	want(map[string]int{"a:1": 3, "b:1": 3})
	done(g.admin.Drain(t.Context(), "a:1"))
	want(map[string]int{"b:1": 6})
	done(g.admin.Undrain(t.Context(), "a:1"))
	g.must(b.Shutdown(t.Context()))
	want(map[string]int{"a:1": 6})
	if calls := g.takeCalls(); strings.Contains(calls, "lost") {
		t.Errorf("a region was lost rather than handed over: %s", calls)
	}
	g.check()
}

func TestRegionsFailOverFromAServerThatDiesOrIsCutOff(t *testing.T) {
	g := newGroup(t, clustertest.Config{}, "a:1", "b:1", "c:1")
	g.create("h", "p")
	killed := g.owner("k")
	g.must(g.Kill(killed))
	cutOff := g.owner("k")
	g.must(g.Pause(cutOff))
	g.await("the second failover", func() bool { return g.holdings()[cutOff] == 0 })
	if last := g.owner("k"); last == killed || last == cutOff {
		t.Errorf("%s still serves", last)
	}
	g.must(g.Resume(cutOff))
	g.await("the server to join again", func() bool { return g.Move(rooms, "k", cutOff) == nil })
	if got := g.owner("k"); got != cutOff {
		t.Errorf("the owner is %s, want %s", got, cutOff)
	}
	g.check()
}

func TestAServerJoinsThroughAnyNodeAndOutlivesTheMaster(t *testing.T) {
	g := newGroup(t, clustertest.Config{})
	g.create("m")
	g.join(regionserver.Config{Endpoint: "a:1", Cluster: g.Master()})
	g.join(regionserver.Config{Endpoint: "b:1", Cluster: g.Servers()[0]})
	g.owner("k")
	g.owner("z")
	g.must(g.Move(rooms, "k", "a:1"), g.Move(rooms, "z", "b:1"), g.Kill(g.Master()))
	const twoLeases = time.Second
	for poll, began := time.Tick(10*time.Millisecond), time.Now(); time.Since(began) < twoLeases; <-poll {
		if got := g.owner("k") + " " + g.owner("z"); got != "a:1 b:1" {
			t.Fatalf("with no master, the owners are %s", got)
		}
	}
	g.must(g.Restart(g.Master()), g.Merge(rooms, "m"))
	g.check()
}

func TestAHotRangeSplitsAndSpreadsByItself(t *testing.T) {
	g := newGroup(t, clustertest.Config{SplitRate: 200, BalanceEvery: 200 * time.Millisecond}, "a:1", "b:1")
	g.create()
	_, err := g.admin.ResumeBalancer(t.Context())
	g.must(err)
	g.await("both servers to share the load", func() bool {
		owners := map[string]bool{}
		for i := range 100 {
			owners[g.owner(fmt.Sprint("room-", i))] = true
		}
		return len(owners) == 2
	})
}

// A roomService is a program's own gRPC service. It borrows the health service, whose name is the key.
type roomService struct {
	health.UnimplementedHealthServer
	server  *regionserver.Server
	refused *atomic.Int32
}

func (s roomService) Check(ctx context.Context, request *health.HealthCheckRequest) (*health.HealthCheckResponse, error) {
	err := s.server.Serve(ctx, rooms, request.GetService(), func(_ context.Context, r region.Route) error {
		return fmt.Errorf("%w: the room is full on %s", region.ErrConflict, r.Endpoint)
	})
	if errors.Is(err, region.ErrStaleRoute) {
		s.refused.Add(1)
	}
	return nil, err
}

func TestServesErrorsSurviveAProgramsOwnGRPCService(t *testing.T) {
	g := newGroup(t, clustertest.Config{})
	clients := map[string]health.HealthClient{}
	var refused atomic.Int32
	for range 2 {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		g.must(err)
		endpoint, port := listener.Addr().String(), grpc.NewServer()
		health.RegisterHealthServer(port, roomService{server: g.join(regionserver.Config{Endpoint: endpoint}), refused: &refused})
		go func() { _ = port.Serve(listener) }()
		defer port.Stop()
		conn, err := grpc.NewClient("passthrough:///"+endpoint, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
		g.must(err)
		defer conn.Close()
		clients[endpoint] = health.NewHealthClient(conn)
	}
	g.create()
	g.owner("k")
	for endpoint := range clients {
		bystander, err := client.Dial(t.Context(), g.Address()) // Its cache hears nothing of the move.
		g.must(err)
		defer bystander.Close()
		_, err = bystander.Table(rooms).Locate(t.Context(), "k")
		g.must(err, g.Move(rooms, "k", endpoint))
		err = bystander.Table(rooms).Do(t.Context(), "k", func(ctx context.Context, r region.Route) error {
			_, err := clients[r.Endpoint].Check(ctx, &health.HealthCheckRequest{Service: "k"})
			return err
		})
		if !errors.Is(err, region.ErrConflict) || err.Error() != "conflict: the room is full on "+endpoint {
			t.Errorf("after a move to %s: %v", endpoint, err)
		}
	}
	if refused.Load() == 0 {
		t.Error("no call met a stale route")
	}
}

// misbehaviours are what a Handler can do wrong. One that hangs does so until released is closed.
func misbehaviours() map[string]func(released <-chan struct{}) error {
	return map[string]func(<-chan struct{}) error{
		"fails":  func(<-chan struct{}) error { return errors.New("the disk is full") },
		"panics": func(<-chan struct{}) error { panic("the disk is full") },
		"hangs":  func(released <-chan struct{}) error { <-released; return nil },
	}
}

// inject has call misbehave on the endpoints that are chosen, and returns what ends a hang.
func (g *group) inject(call string, misbehave func(<-chan struct{}) error, chosen func(endpoint string) bool) (release func()) {
	released := make(chan struct{})
	g.fault.Store(new(func(now, endpoint string) error {
		if now == call && chosen(endpoint) {
			return misbehave(released)
		}
		return nil
	}))
	release = sync.OnceFunc(func() {
		g.fault.Store(nil)
		close(released)
	})
	g.t.Cleanup(release)
	return release
}

func TestARegionThatCannotOpenSaysWhyAndIsTriedElsewhere(t *testing.T) {
	for name, misbehave := range misbehaviours() {
		t.Run(name, func(t *testing.T) {
			g := newGroup(t, clustertest.Config{}, "bad:1")
			release := g.inject("Open", misbehave, func(endpoint string) bool { return endpoint == "bad:1" })
			g.create()
			if name == "hangs" {
				g.awaitInspection("unassigned", "bad:1")
			} else {
				g.awaitInspection("unassigned", "the disk is full")
			}
			g.must(g.admin.CreateTable(t.Context(), "unaffected", client.TableSpec{}))
			g.join(regionserver.Config{Endpoint: "good:1"})
			if got := g.owner("k"); got != "good:1" {
				t.Fatalf("the owner is %s", got)
			}
			if err := g.Move(rooms, "k", "bad:1"); err == nil || !strings.Contains(err.Error(), "bad:1") {
				t.Errorf("a move to a server that cannot open the region: %v", err)
			}
			if got := g.owner("k"); got != "good:1" {
				t.Errorf("after the failed move, the owner is %s", got)
			}
			release()
			g.await("a move to the healed server", func() bool { return g.Move(rooms, "k", "bad:1") == nil })
			g.check()
		})
	}
}

func TestARegionThatCannotCloseStillGetsOneNewOwner(t *testing.T) {
	for name, misbehave := range misbehaviours() {
		t.Run(name, func(t *testing.T) {
			g := newGroup(t, clustertest.Config{}, "bad:1")
			g.create()
			g.owner("k")
			g.join(regionserver.Config{Endpoint: "good:1"})
			release := g.inject("Close", misbehave, func(endpoint string) bool { return endpoint == "bad:1" })
			g.must(g.Move(rooms, "k", "good:1"))
			if got := g.owner("k"); got != "good:1" {
				t.Errorf("the owner is %s", got)
			}
			release()
			g.await("a move back", func() bool { return g.Move(rooms, "k", "bad:1") == nil })
			g.must(g.Split(rooms, "m"))
			g.check()
		})
	}
}

func TestAProgramThatForgetsItsGroupIsNotTakenForARowStore(t *testing.T) {
	g := newGroup(t, clustertest.Config{})
	_, err := regionserver.Join(t.Context(), regionserver.Config{Cluster: g.Master(), Endpoint: g.Servers()[0]}, &program{group: g})
	if !errors.Is(err, region.ErrInvalid) || !strings.Contains(err.Error(), "needs a Group") {
		t.Errorf("joining with no group: %v", err)
	}
}
