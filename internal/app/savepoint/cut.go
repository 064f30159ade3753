package savepoint

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/session"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

const (
	// maxCuts bounds how often a savepoint starts again, because a region was moved before it had been read.
	maxCuts       = 8
	renewCutEvery = 3 * time.Second
	// holdPatience is how long a cut waits for automatic changes to end. It can do without a master.
	holdPatience = 2 * time.Second
)

// A cut has the servers keep some tables as they were at one instant. See package rowstore for why it holds.
type cut struct {
	id       uint64
	client   *client.Client
	tables   []string
	servers  []string
	stop     context.CancelFunc
	renewing sync.WaitGroup
}

// beginCut returns once writes go on again. The cut must be ended, even after an error.
func beginCut(ctx context.Context, c *client.Client, entries []client.TableInfo) (*cut, error) {
	k := &cut{client: c}
	for _, info := range entries {
		if info.View == nil && info.Kind != "own" {
			k.tables = append(k.tables, info.Name)
		}
	}
	if ctx, k.stop = context.WithCancel(ctx); len(k.tables) == 0 {
		return k, nil
	}
	k.holdLayout(ctx)
	k.keep(ctx, k.holdLayout)
	for pause, began := 10*time.Millisecond, time.Now(); ; pause = min(2*pause, time.Second) {
		err := k.take(ctx)
		if err == nil {
			k.keep(ctx, func(ctx context.Context) { _ = k.step(ctx, wire.CutRequest_STEP_RENEW, nil) }) // A scan finds it if it is lost.
			return k, nil
		}
		k.release(ctx)
		if !errors.Is(err, region.ErrConflict) && !errors.Is(err, rpc.ErrNoReply) && !session.Transient(err) {
			return k, err
		}
		// The pause is random, or two savepoints of one user could keep each other out in turn.
		if time.Since(began) > c.Session().Timeout() || wait.Sleep(ctx, pause+rand.N(pause)) != nil {
			return k, session.GiveUp(ctx, "take the tables as of one instant", time.Since(began), err)
		}
	}
}

func (k *cut) keep(ctx context.Context, renew func(context.Context)) {
	k.renewing.Go(func() {
		for wait.Sleep(ctx, renewCutEvery) == nil {
			renew(ctx)
		}
	})
}

// take makes one try, under a new id, so that a late step of an earlier one is not mistaken for its own.
func (k *cut) take(ctx context.Context) error {
	k.id = 1 + rand.Uint64N(1<<53)
	if err := k.findServers(ctx); err != nil {
		return err
	}
	// This has nothing to end. It makes the connections, and finds a dead server, before any write waits.
	if err := k.step(ctx, wire.CutRequest_STEP_END, nil); err != nil {
		return err
	}
	if err := k.step(ctx, wire.CutRequest_STEP_GATE, k.tables); err != nil {
		return err
	}
	return k.step(ctx, wire.CutRequest_STEP_OPEN, nil)
}

// findServers asks the index, which any reader may. A server that it misses refuses to read at the cut.
func (k *cut) findServers(ctx context.Context) error {
	servers := map[string]bool{}
	for _, table := range k.tables {
		for route, err := range k.client.Table(table).Routes(ctx, region.Range{}) {
			if err != nil && !errors.Is(err, region.ErrNoTable) && !errors.Is(err, region.ErrDamaged) { // Reading the table meets those again.
				return err
			}
			servers[route.Server] = true
		}
	}
	delete(servers, "")
	k.servers = slices.Collect(maps.Keys(servers))
	return nil
}

// holdLayout only makes it unlikely that the cut is lost, so a failure is of no account.
func (k *cut) holdLayout(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, holdPatience)
	defer cancel()
	request := &wire.HoldLayoutRequest{RequestId: fmt.Sprint("cut-", rand.Uint64()), Tables: k.tables}
	_, _ = k.client.Session().RunJob(ctx, "hold the layout still", session.Bind(wire.NewBulkClient, wire.BulkClient.HoldLayout, request), nil)
}

func (k *cut) step(ctx context.Context, step wire.CutRequest_Step, tables []string) error {
	const patience = time.Second
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var all errgroup.Group
	for _, server := range k.servers {
		all.Go(func() error {
			_, err := wire.NewRowsClient(k.client.Session().Conn(server)).Cut(ctx, &wire.CutRequest{Id: k.id, Step: step, Tables: tables})
			if step == wire.CutRequest_STEP_END && errors.Is(err, region.ErrConflict) {
				return nil
			}
			return err
		})
	}
	return all.Wait()
}

func (k *cut) release(ctx context.Context) {
	_ = k.step(context.WithoutCancel(ctx), wire.CutRequest_STEP_END, nil) // It ends by itself, a little later.
	k.servers = nil
}

func (k *cut) end(ctx context.Context) {
	k.stop()
	k.renewing.Wait()
	k.release(ctx)
}
