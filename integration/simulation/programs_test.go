package simulation

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/integration/internal/storm"
	"github.com/rootmeta/rootmeta/internal/app/node"
	"github.com/rootmeta/rootmeta/internal/method"
	"github.com/rootmeta/rootmeta/object"
	"github.com/rootmeta/rootmeta/regionserver"
)

const objectsA, objectsB = "objects-a:1", "objects-b:1"

// runProgram starts a server of objects, or starts it again with other code, and returns once it has its tables.
func (w *world) runProgram(c *client.Client, address string, handlers ...object.Handler) {
	w.t.Helper()
	set, err := method.NewSet(handlers)
	if err != nil {
		w.t.Fatal(err)
	}
	w.runInGroup(c, address, node.Config{Handlers: set})
}

func (w *world) runInGroup(c *client.Client, address string, config node.Config) {
	w.t.Helper()
	w.programs[address] = config
	w.start(address)
	time.Sleep(2 * time.Second)
	if err := node.CreateTables(context.Background(), c, config); err != nil {
		w.t.Fatal(err)
	}
}

// callers are clients at work on objects.
type callers struct {
	verify func() (calls int)
}

func (w *world) startCallers(admin *client.Client, keys []string) *callers {
	w.runProgram(admin, objectsA, storm.Handlers()...)
	w.runProgram(admin, objectsB, storm.Handlers()...)
	history := &storm.Calls{Keyed: true}
	var stopped atomic.Bool
	var running sync.WaitGroup
	for _, name := range []string{"caller-a", "caller-b", "caller-c"} {
		c, random := w.dial(name), w.dice(name)
		running.Go(func() {
			for ; !stopped.Load(); time.Sleep(100 * time.Millisecond) {
				history.Step(context.Background(), c, keys[:4], random)
			}
		})
	}
	halt := func() {
		stopped.Store(true)
		running.Wait()
	}
	w.t.Cleanup(halt)
	return &callers{func() int {
		halt()
		if err := history.Verify(context.Background(), admin, keys); err != nil {
			w.t.Error(err)
		}
		return history.Len()
	}}
}

// An opener is a user's own server that keeps no state.
type opener func(context.Context, regionserver.Assignment) error

func (o opener) Open(ctx context.Context, a regionserver.Assignment) error { return o(ctx, a) }
func (opener) Close(context.Context, regionserver.Release) error           { return nil }

func opensAll(context.Context, regionserver.Assignment) error { return nil }

// joinOwn starts a user's own server in the group "own", and returns the way to kill it.
func (s *scene) joinOwn(endpoint string, lease time.Duration, open opener) (server *regionserver.Server, kill func()) {
	p := newProcess(endpoint)
	server, err := regionserver.Join(s.ctx, regionserver.Config{
		Cluster: strings.Join(addresses, ","), Group: "own", Endpoint: endpoint, Lease: lease, DialOptions: s.dialOptions(p), Logger: s.log.of(endpoint),
	}, open)
	s.must(err)
	kill = func() {
		p.kill()
		_ = server.Shutdown(p.life)
	}
	s.t.Cleanup(kill)
	return server, kill
}
