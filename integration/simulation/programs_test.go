package simulation

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/rootmeta/rootmeta/client"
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

// joinInGroup starts a user's own server in the group "own", which faults may strike and healing restarts.
func (w *world) joinInGroup(endpoint string, lease time.Duration) {
	w.programs[endpoint] = node.Config{Group: ownGroup, Lease: lease}
	w.start(endpoint)
}

const ownGroup = "own"

func (w *world) runOwn(p *process, lease time.Duration) {
	config := regionserver.Config{
		Cluster: strings.Join(addresses, ","), Group: ownGroup, Endpoint: p.address, Lease: lease, DialOptions: w.dialOptions(p), Logger: w.log.of(p.address),
	}
	server, err := regionserver.Join(p.life, config, opener(opensAll))
	for ; err != nil; server, err = regionserver.Join(p.life, config, opener(opensAll)) {
		if time.Sleep(time.Second); p.life.Err() != nil {
			return
		}
	}
	w.mu.Lock()
	w.joined = append(w.joined, server)
	w.mu.Unlock()
	<-p.life.Done()
	w.mu.Lock()
	w.joined = slices.DeleteFunc(w.joined, func(other *regionserver.Server) bool { return other == server })
	w.mu.Unlock()
	_ = server.Shutdown(p.life)
}

func (w *world) joinedServers() []*regionserver.Server {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.joined)
}
