package node

import (
	"context"
	"math/rand/v2"
	"strings"
	"sync"
	"time"

	"github.com/rootmeta/rootmeta/internal/app/identity"
	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/coord"
	"github.com/rootmeta/rootmeta/internal/engine/shard"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// refuseIfLive keeps --adopt from taking a store away from a cluster that is running on it. One that runs on
// another copy of the store is no obstacle.
func (n *Node) refuseIfLive(ctx context.Context, files store.Store, options coord.Options) error {
	address, err := identity.Coordinator(ctx, files)
	if own, _ := coord.ParseAddress(n.config.ZK); err != nil || !strings.Contains(address, "://") || address == own.String() {
		return err
	}
	if err := n.refuseIfListed(ctx, files, address, options); err != nil {
		return err
	}
	if alive, err := identity.MasterAlive(ctx, files); !alive {
		return err
	}
	return inUse(files, address, "a master")
}

func inUse(files store.Store, address, by string) error {
	return region.Errorf(region.ErrInvalid, "--adopt is refused: store %s is in use by the cluster at %s, where %s is running; check --zk, or stop that cluster first",
		region.Escape(files.String()), address, region.Escape(by))
}

// refuseIfListed looks in the old ZooKeeper, which also knows of region servers, and of nodes that are frozen.
func (n *Node) refuseIfListed(ctx context.Context, files store.Store, address string, options coord.Options) error {
	const zooKeeperPatience, membersPatience = 3 * time.Second, 15 * time.Second
	brief, cancel := context.WithTimeout(ctx, zooKeeperPatience)
	defer cancel()
	old, err := coord.Dial(brief, address, coord.Options{TLS: options.TLS})
	if err != nil {
		n.config.Logger.Info("the store's last ZooKeeper does not answer; asking through the store whether a master is running", "error", err)
		return ctx.Err()
	}
	defer old.Close()
	for giveUp := time.Now().Add(membersPatience); ; { // Those that were killed are listed until their sessions end.
		view, changed := old.View()
		if len(view.Members) == 0 {
			return nil
		}
		shared, known := n.sharesStore(ctx, files, view.Members)
		if known && !shared {
			return nil
		} else if known || time.Now().After(giveUp) {
			return inUse(files, address, view.Members[0].Server)
		}
		if err := wait.For(ctx, changed, time.Second); err != nil {
			return err
		}
	}
}

// sharesStore leaves a notice of death for a start code that nobody has, and asks the members whether they see it.
func (n *Node) sharesStore(ctx context.Context, files store.Store, members []coord.Member) (shared, known bool) {
	const patience = 2 * time.Second
	nobody := 1<<62 + rand.Uint64N(1<<62)
	if shard.DeclareDead(ctx, files, nobody) != nil {
		return false, false
	}
	defer shard.ForgetDead(ctx, files, nobody)
	pool := rpc.NewPool(n.config.Credentials, n.config.DialOptions...)
	defer pool.Close()
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for _, m := range members {
		if reply, err := wire.NewGatewayClient(pool.Conn(m.Server)).Lease(ctx, &wire.Incarnation{StartCode: nobody}); err == nil {
			return reply.GetDead(), true
		}
	}
	return false, false
}

// answerRollCalls shows whoever would adopt the store that this master is running, until it stops.
func (n *Node) answerRollCalls(files store.Store) {
	ctx, cancel := context.WithCancel(n.over)
	var answering sync.WaitGroup
	answering.Go(func() { identity.AnswerRollCalls(ctx, files) })
	n.cleanups = append(n.cleanups, func() error {
		cancel()
		answering.Wait()
		return nil
	})
}
