package client_test

import (
	"context"
	"fmt"
	"net"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"google.golang.org/grpc"
	"google.golang.org/grpc/test/bufconn"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/rpc/rpcserver"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/meta"
	"github.com/rootmeta/rootmeta/region"
)

// The nodes of a fake cluster, by what they serve at first.
const (
	gatewayNode = iota // and -ROOT-
	metaNode
	dataNode
	spareNode
	nodeCount
)

// A fault stands between the network and a handler, which it may run or not.
type fault func(ctx context.Context, node int, method string, handle func() error) error

// A fakeCluster is a few gRPC servers over one state in memory.
type fakeCluster struct {
	tb       testing.TB
	nodes    []string
	servers  []*grpc.Server
	dialWith []grpc.DialOption

	mu       sync.Mutex
	fault    fault
	calls    []string
	routes   []region.Route // of all tables but -ROOT-, in the order of their rows
	log      []fakeChange   // the version of the index is its length
	trimmed  uint64
	changed  chan struct{}
	epoch    uint64
	tables   map[string]*wire.TableInfo
	rows     map[string]*wire.Row // of every table
	receipts map[string]*wire.WriteResponse_Result
	applied  uint64
	holding  bool // a scan's snapshot
	lagging  bool // followers have no rows
	queries  []*wire.Query
}

type fakeChange struct {
	route   region.Route
	deleted bool
}

// onLoopback starts a cluster on real ports.
func onLoopback(tb testing.TB) *fakeCluster {
	tb.Helper()
	return startFake(tb, func(int) (net.Listener, string) {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			tb.Fatal(err)
		}
		return listener, listener.Addr().String()
	})
}

// inBubble runs a test that depends on time, over pipes and a fake clock.
func inBubble(t *testing.T, test func(*testing.T, *fakeCluster)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		pipes := map[string]*bufconn.Listener{}
		f := startFake(t, func(node int) (net.Listener, string) {
			address := fmt.Sprintf("127.0.0.1:%d", node+1)
			pipes[address] = bufconn.Listen(1 << 16)
			return pipes[address], address
		})
		f.dialWith = []grpc.DialOption{grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) {
			return pipes[address].DialContext(ctx)
		})}
		test(t, f)
	})
}

func startFake(tb testing.TB, listen func(node int) (net.Listener, string)) *fakeCluster {
	tb.Helper()
	f := &fakeCluster{
		tb: tb, epoch: 1, changed: make(chan struct{}), tables: map[string]*wire.TableInfo{},
		rows: map[string]*wire.Row{}, receipts: map[string]*wire.WriteResponse_Result{},
	}
	for node := range nodeCount {
		listener, address := listen(node)
		server := rpcserver.New(grpc.ChainUnaryInterceptor(f.intercept(node)))
		n := &fakeNode{fakeCluster: f, address: address}
		wire.RegisterGatewayServer(server, n)
		wire.RegisterIndexServer(server, n)
		wire.RegisterRowsServer(server, n)
		go func() { _ = server.Serve(listener) }()
		tb.Cleanup(server.Stop)
		f.nodes, f.servers = append(f.nodes, address), append(f.servers, server)
	}
	f.create(region.MetaTable)
	f.reshape(region.MetaTable, metaNode, "", "")
	return f
}

func (f *fakeCluster) intercept(node int) grpc.UnaryServerInterceptor {
	return func(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (reply any, err error) {
		method := path.Base(info.FullMethod)
		f.mu.Lock()
		f.calls = append(f.calls, method)
		inject := f.fault
		f.mu.Unlock()
		if inject == nil {
			return handler(ctx, request)
		}
		err = inject(ctx, node, method, func() (err error) {
			reply, err = handler(ctx, request)
			return err
		})
		return reply, err
	}
}

func (f *fakeCluster) dial(options ...client.Option) *client.Client {
	f.tb.Helper()
	c, err := client.Dial(f.tb.Context(), f.nodes[gatewayNode], append(options, client.WithDialOptions(f.dialWith...))...)
	if err != nil {
		f.tb.Fatal(err)
	}
	f.tb.Cleanup(func() { _ = c.Close() })
	return c
}

// edit runs a change of the state, and wakes the polls.
func (f *fakeCluster) edit(change func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change()
	close(f.changed)
	f.changed = make(chan struct{})
}

func (f *fakeCluster) inject(with fault) { f.edit(func() { f.fault = with }) }

// freeze makes a node accept calls and never answer.
func (f *fakeCluster) freeze(frozen int) {
	f.inject(func(ctx context.Context, node int, _ string, handle func() error) error {
		if node != frozen {
			return handle()
		}
		<-ctx.Done()
		return ctx.Err()
	})
}

func (f *fakeCluster) create(table string, boundaries ...string) []region.Route {
	f.edit(func() { f.tables[table] = &wire.TableInfo{Name: table, Uid: fmt.Sprint("uid", f.epoch)} })
	return f.reshape(table, dataNode, slices.Concat([]string{""}, boundaries, []string{""})...)
}

func (f *fakeCluster) createView(name, base string, keys region.Range) {
	f.edit(func() {
		f.tables[name] = &wire.TableInfo{Name: name, View: &wire.ViewInfo{Table: base, TableUid: f.tables[base].GetUid(), TableRange: rpc.WireRange(keys)}}
	})
}

func (f *fakeCluster) drop(table string) {
	f.edit(func() {
		delete(f.tables, table)
		f.deleteRows(table, region.Range{})
	})
}

// reshape puts new regions, between each bound and the next, in the place of those that start there.
func (f *fakeCluster) reshape(table string, node int, bounds ...string) (routes []region.Route) {
	f.edit(func() {
		f.deleteRows(table, region.Range{Start: bounds[0], End: bounds[len(bounds)-1]})
		for i, end := range bounds[1:] {
			routes = append(routes, f.putRow(table, node, region.Range{Start: bounds[i], End: end}))
		}
	})
	return routes
}

func (f *fakeCluster) putRow(table string, node int, keys region.Range) region.Route {
	f.epoch++
	r := region.Route{Region: region.Region{Table: table, UID: f.tables[table].GetUid(), Range: keys, ID: f.epoch}, Server: f.nodes[node], Epoch: f.epoch}
	f.routes, f.log = slices.Insert(f.routes, f.search(meta.Key(r.Region)), r), append(f.log, fakeChange{route: r})
	return r
}

func (f *fakeCluster) deleteRows(table string, starts region.Range) {
	f.routes = slices.DeleteFunc(f.routes, func(r region.Route) bool {
		doomed := r.Table == table && starts.Contains(r.Start)
		if doomed {
			f.log = append(f.log, fakeChange{route: r, deleted: true})
		}
		return doomed
	})
}

// alter changes every route of a table in place.
func (f *fakeCluster) alter(table string, change func(*region.Route)) {
	f.edit(func() {
		for i := range f.routes {
			if f.routes[i].Table == table {
				change(&f.routes[i])
			}
		}
	})
}

func (f *fakeCluster) search(key string) int {
	i, _ := slices.BinarySearchFunc(f.routes, key, func(r region.Route, key string) int { return strings.Compare(meta.Key(r.Region), key) })
	return i
}

// takeCalls returns the methods that were called since it last ran.
func (f *fakeCluster) takeCalls() (calls []string) {
	f.edit(func() { calls, f.calls = f.calls, nil })
	return calls
}

func (f *fakeCluster) wantCalls(want ...string) {
	f.tb.Helper()
	if got := f.takeCalls(); !slices.Equal(got, want) {
		f.tb.Fatalf("calls = %q, want %q", got, want)
	}
}
