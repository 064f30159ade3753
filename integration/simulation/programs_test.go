package simulation

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/integration/internal/storm"
	"github.com/rootmeta/rootmeta/internal/app/node"
	"github.com/rootmeta/rootmeta/internal/method"
	"github.com/rootmeta/rootmeta/object"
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
