package simulation

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/integration/harness/storm"
	"github.com/rootmeta/rootmeta/internal/app/node"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// A scene is a calm world with a table, in which a test stages one particular race.
type scene struct {
	*world
	ctx    context.Context
	client *client.Client
	admin  *client.Admin
	rows   *client.Table
	pool   *rpc.Pool
}

// stage runs a test in a scene. Unless the config sets the balancer's period, the autopilot is paused.
func stage(t *testing.T, config node.Config, spec client.TableSpec, test func(*scene)) {
	stageOn(t, false, config, spec, test)
}

// onBothStores is stage on a directory, and then on S3.
func onBothStores(t *testing.T, config node.Config, spec client.TableSpec, test func(*scene)) {
	t.Run("directory", func(t *testing.T) { stageOn(t, false, config, spec, test) })
	t.Run("S3", func(t *testing.T) { stageOn(t, true, config, spec, test) })
}

func stageOn(t *testing.T, objects bool, config node.Config, spec client.TableSpec, test func(*scene)) {
	synctest.Test(t, func(t *testing.T) {
		s := newScene(t, newWorld(t, 1, config, objects))
		if config.BalanceEvery == 0 {
			s.did(s.admin.PauseBalancer(s.ctx))
		}
		s.must(s.admin.CreateTable(s.ctx, table, spec))
		test(s)
	})
}

func newScene(t *testing.T, w *world) *scene {
	c := w.dial("admin")
	s := &scene{w, context.Background(), c, c.Admin(), c.Table(table), rpc.NewPool(rpc.Credentials{}, w.dialOptions(newProcess("probe"))...)}
	t.Cleanup(func() { _ = s.pool.Close() })
	return s
}

func (s *scene) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *scene) did(_ any, err error) {
	s.t.Helper()
	s.must(err)
}

func (s *scene) put(key, value string) {
	s.t.Helper()
	s.did(s.rows.Put(s.ctx, key, map[string]string{"v": value}))
}

func (s *scene) expect(key, value string) {
	s.t.Helper()
	if row, err := s.rows.Get(s.ctx, key); err != nil || row.Columns["v"] != value {
		s.t.Fatalf("row %s: got %v, %v; want %s", key, row.Columns, err, value)
	}
}

// routes lists a table as its index has it now.
func (s *scene) routes(table string) (routes []region.Route) {
	s.t.Helper()
	for route, err := range s.client.Table(table).Routes(s.ctx, region.Range{}) {
		s.must(err)
		routes = append(routes, route)
	}
	return routes
}

func (s *scene) route(table, key string) region.Route {
	s.t.Helper()
	routes := s.routes(table)
	return routes[slices.IndexFunc(routes, func(r region.Route) bool { return r.Contains(key) })]
}

func (s *scene) expectStarts(want ...string) {
	s.t.Helper()
	var got []string
	for _, route := range s.routes(table) {
		got = append(got, route.Start)
	}
	if !slices.Equal(got, want) {
		s.t.Fatalf("the regions start at %q, want %q", got, want)
	}
	s.expectSound()
}

func (s *scene) expectSound() {
	s.t.Helper()
	s.must(storm.VerifyLayout(s.ctx, &storm.Shaper{Client: s.client, Table: table}))
}

// spread counts a table's regions on each server.
func (s *scene) spread(table string) map[string]int {
	counts := map[string]int{}
	for _, route := range s.routes(table) {
		counts[route.Server]++
	}
	return counts
}

func (s *scene) events(table, kind string) (n int) {
	s.t.Helper()
	history, err := s.admin.History(s.ctx, table)
	s.must(err)
	for _, e := range history {
		if e.Event == kind {
			n++
		}
	}
	return n
}

// gather puts -ROOT-, the first region of .META. and the catalog on one server.
func (s *scene) gather(server string) {
	for _, system := range []string{region.RootTable, region.MetaTable, region.CatalogTable, region.HistoryTable} {
		s.did(s.admin.Move(s.ctx, system, "", server))
	}
}

// readAt reads a row from the server of one route, however stale.
func (s *scene) readAt(route region.Route, key string) error {
	_, err := wire.NewRowsClient(s.pool.Conn(route.Server)).Get(s.ctx, &wire.GetRequest{Target: rpc.Target(route, key)})
	return err
}

func (s *scene) tapMessages(hook func(message) error) { s.onMessage.Store(&hook) }

// atEdit runs a fault once, at the first edit of the table's rows: before it is sent, or once it has been applied.
func (s *scene) atEdit(applied bool, fault func(message) error) {
	var once sync.Once
	s.tapMessages(func(m message) (err error) {
		edit, ok := m.request.(*wire.EditRequest)
		if owners := edit.GetPut().GetOwners(); ok && (m.reply != nil) == applied && len(owners) > 0 && owners[0].GetTable() == table {
			first := false
			once.Do(func() { first = true })
			if first {
				err = fault(m)
			}
		}
		return err
	})
}

// meanwhile starts work, and returns the way to wait for it.
func (s *scene) meanwhile(work func() error) (wait func()) {
	result := make(chan error, 1)
	go func() { result <- work() }()
	return func() {
		s.t.Helper()
		s.must(<-result)
	}
}

func (s *scene) split(table, key string) func() error {
	return func() error {
		_, err := s.admin.Split(s.ctx, table, key)
		return err
	}
}

// until waits, in simulated time, for a condition.
func (s *scene) until(what string, holds func() bool) {
	s.t.Helper()
	for deadline := time.Now().Add(10 * time.Minute); !holds(); time.Sleep(200 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.t.Fatalf("waited ten minutes for %s", what)
		}
	}
}

func (s *scene) fill(rows, valueBytes int) {
	s.t.Helper()
	mutations := make([]client.Mutation, rows)
	for i := range mutations {
		mutations[i] = client.Mutation{Key: fmt.Sprintf("row%04d", i), Columns: map[string]string{"v": fmt.Sprintf("%0*d", valueBytes, i)}}
	}
	s.did(s.rows.Write(s.ctx, mutations))
}

const serverA, serverB, serverC = "server-a:1", "server-b:1", "server-c:1"
