package simulation

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/integration/harness/storm"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// owners watches the network for a key with two owners, and for an epoch that does not rise.
type owners struct {
	t  *testing.T
	mu sync.Mutex
	// assigned is the last routes that a master has told a server to open, oldest first.
	assigned []region.Route
	term     uint64
}

func newOwners(t *testing.T) *owners { return &owners{t: t} }

func (o *owners) observe(reply proto.Message) {
	poll, ok := reply.(*wire.PollResponse)
	if !ok {
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, command := range poll.GetCommands() {
		// A deposed master may still send what it had journalled.
		o.term = max(o.term, command.GetMark().GetTerm())
		routes, _ := rpc.Unpack(command.GetOpen().GetRoutes())
		for _, route := range routes {
			if !slices.Contains(o.assigned, route) && command.GetMark().GetTerm() == o.term {
				o.assign(route)
			}
		}
	}
}

func (o *owners) assign(route region.Route) {
	for _, earlier := range o.assigned {
		sameKeys := earlier.Table == route.Table && earlier.Overlaps(route.Range)
		if earlier.Epoch == route.Epoch || (sameKeys && (earlier.Epoch > route.Epoch || earlier.ID > route.ID)) {
			o.t.Errorf("%v was assigned after %v", route, earlier)
		}
	}
	const maxKept = 4096
	o.assigned = append(o.assigned[max(0, len(o.assigned)-maxKept):], route)
}

// routesOf returns every route that has ever covered a key, oldest first.
func (o *owners) routesOf(table, key string) []region.Route {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(o.assigned), func(r region.Route) bool { return r.Table != table || !r.Contains(key) })
}

// haunt reads a key through its last few routes, newest first, as a client with a stale cache
// would. Once one has answered, no older one may. What they answer goes into the history.
func (w *world) haunt(pool *rpc.Pool, history *storm.History, table string, keys []string, random *rand.Rand) {
	key := keys[random.IntN(len(keys))]
	routes := w.owners.routesOf(table, key)
	var answered region.Route
	for _, route := range slices.Backward(routes[max(0, len(routes)-3):]) {
		err := history.Read(key, func() (map[string]string, error) {
			ctx, cancel := context.WithTimeout(context.Background(), 2*sessionTimeout)
			defer cancel()
			row, err := wire.NewRowsClient(pool.Conn(route.Server)).Get(ctx, &wire.GetRequest{Target: rpc.Target(route, key)})
			columns := map[string]string{}
			for _, c := range row.GetColumns() {
				columns[c.GetName()] = string(c.GetValue())
			}
			return columns, err
		})
		if err == nil && answered.Epoch != 0 {
			w.t.Errorf("key %q has two owners: %v answered after %v", key, route, answered)
		} else if err == nil {
			answered = route
		}
	}
}

// traffic is clients, honest and stale, at work on a table.
type traffic struct {
	history storm.History
	stop    chan struct{}
	running sync.WaitGroup
}

func (w *world) startTraffic(table string, keys []string, pause time.Duration) *traffic {
	tr := &traffic{stop: make(chan struct{})}
	for _, name := range []string{"client-a", "client-b", "client-c"} {
		rows, random := w.dial(name).Table(table), w.dice(name)
		tr.running.Go(func() { tr.history.Run(context.Background(), tr.stop, rows, keys, random, pause) })
	}
	pool, random := rpc.NewPool(rpc.Credentials{}, w.dialOptions(newProcess("ghost"))...), w.dice("ghost")
	tr.running.Go(func() {
		defer pool.Close()
		for {
			select {
			case <-tr.stop:
				return
			case <-time.After(2 * pause):
				w.haunt(pool, &tr.history, table, keys, random)
			}
		}
	})
	w.t.Cleanup(tr.halt)
	return tr
}

func (tr *traffic) halt() {
	select {
	case <-tr.stop:
	default:
		close(tr.stop)
	}
	tr.running.Wait()
}

// verify stops the traffic, reads every key afresh, and demands that the history be linearizable.
func (w *world) verify(tr *traffic, table string, keys []string) {
	tr.halt()
	rows := w.dial("auditor").Table(table)
	for _, key := range keys {
		tr.history.Get(context.Background(), rows, key)
	}
	if err := tr.history.Verify(); err != nil {
		w.t.Error(err)
	}
}
