package savepoint

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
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
	maxCuts       = 5
	renewCutEvery = 3 * time.Second
)

// A cut has the servers keep some tables as they were at one instant. See package rows for why it holds.
type cut struct {
	id       uint64
	session  *session.Session
	servers  []string
	stop     context.CancelFunc
	renewing sync.WaitGroup
}

// beginCut returns once writes go on again. The cut must be ended, even after an error.
func beginCut(ctx context.Context, c *client.Client, entries []client.TableInfo) (*cut, error) {
	k := &cut{id: 1 + rand.Uint64N(1<<53), session: c.Session(), stop: func() {}}
	if err := k.holdLayout(ctx); err != nil {
		return k, err
	}
	var uids []string
	groups := map[string]bool{}
	for _, info := range entries {
		if info.View == nil && info.Kind != "own" {
			uids, groups[info.Group] = append(uids, info.UID), true
		}
	}
	servers, err := c.Admin().Servers(ctx)
	for _, s := range servers {
		if s.Role == "regionserver" && s.State != "dead" && groups[s.Group] {
			k.servers = append(k.servers, s.Server)
		}
	}
	if err != nil {
		return k, err
	}
	_ = k.step(ctx, wire.CutRequest_STEP_END, nil) // It has nothing to end, and makes the connections before writes wait.
	for _, step := range []wire.CutRequest_Step{wire.CutRequest_STEP_GATE, wire.CutRequest_STEP_OPEN} {
		if err := k.step(ctx, step, uids); errors.Is(err, rpc.ErrNoReply) {
			return k, region.Errorf(region.ErrConflict, "a server takes no part in the cut: %v", err)
		} else if err != nil {
			return k, err
		}
	}
	ctx, k.stop = context.WithCancel(ctx)
	for _, renew := range []func(context.Context) error{k.holdLayout, func(ctx context.Context) error { return k.step(ctx, wire.CutRequest_STEP_RENEW, nil) }} {
		k.renewing.Go(func() {
			for wait.Sleep(ctx, renewCutEvery) == nil {
				_ = renew(ctx) // If it matters, a scan finds the cut lost.
			}
		})
	}
	return k, nil
}

func (k *cut) holdLayout(ctx context.Context) error {
	request := &wire.BalanceRequest{RequestId: fmt.Sprint("cut-", rand.Uint64()), Mode: wire.BalanceRequest_MODE_HOLD}
	_, err := k.session.RunJob(ctx, "hold the layout still", session.Bind(wire.NewAdminClient, wire.AdminClient.Balance, request), nil)
	return err
}

func (k *cut) step(ctx context.Context, step wire.CutRequest_Step, uids []string) error {
	const patience = time.Second
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var all errgroup.Group
	for _, server := range k.servers {
		all.Go(func() error {
			_, err := wire.NewRowsClient(k.session.Conn(server)).Cut(ctx, &wire.CutRequest{Id: k.id, Step: step, TableUids: uids})
			return err
		})
	}
	return all.Wait()
}

func (k *cut) end(ctx context.Context) {
	k.stop()
	k.renewing.Wait()
	_ = k.step(context.WithoutCancel(ctx), wire.CutRequest_STEP_END, nil) // It ends by itself, a little later.
}
