// Package discover is how a client or a region server finds the nodes of a cluster, starting from
// ZooKeeper or from the addresses of a few of them.
//
// A [Finder] learns the other nodes from each answer, so it outlives ZooKeeper and its first
// addresses, and holds a session only while it has a question. It stays with a node that answers, and
// turns to one that did not only when the others have failed since. It never waits for long and never
// retries for ever: that is up to its caller.
package discover

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/internal/coord"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// A Finder finds the nodes of one cluster. It is safe for concurrent use.
type Finder struct {
	pool      *rpc.Pool
	log       *slog.Logger
	zooKeeper *ensemble // nil if the finder started from nodes

	mu             sync.Mutex
	nodes          roster
	informer       string      // the node that gave the last answer
	doubted        bool        // the last answer did not work
	doubts         int         // since an answer had news
	root           *wire.Route // the newest seen
	overrode       bool        // the last answer's own root was older
	master, leader string      // the one to call, and the last that was named
}

// New returns a finder for HOST:PORT[,…] or zk://HOST:PORT[,…][/PATH]. It does not wait for the
// network. The pool stays the caller's to close. zooKeeperTLS, if not nil, verifies a zks:// ensemble.
func New(cluster string, pool *rpc.Pool, log *slog.Logger, zooKeeperTLS *tls.Config) (*Finder, error) {
	f := &Finder{pool: pool, log: cmp.Or(log, slog.New(slog.DiscardHandler))}
	if !coord.HasScheme(cluster) {
		seeds, err := coord.ParseHosts(cluster)
		if err != nil {
			return nil, region.Errorf(region.ErrInvalid, "bad cluster address: %v; give HOST:PORT[,…] or zk://HOST:PORT[,…]/PATH", err)
		}
		f.nodes = newRoster(seeds)
		return f, nil
	}
	address, err := coord.ParseAddress(cluster)
	if err != nil {
		return nil, err
	}
	settings := coord.Options{Log: f.log}
	if address.Secure {
		settings.TLS = zooKeeperTLS
	}
	f.nodes = newRoster(nil)
	f.zooKeeper = newEnsemble(cluster, address, settings, f.learn)
	return f, nil
}

// Close ends the session with ZooKeeper, if there is one.
func (f *Finder) Close() error {
	if f.zooKeeper != nil {
		f.zooKeeper.close()
	}
	return nil
}

// Cluster returns the root pointer and the nodes, and whom it asked. When all is well that takes
// one call. If nobody answers, the error is [region.ErrUnavailable].
func (f *Finder) Cluster(ctx context.Context) (info *wire.ClusterResponse, asked string, err error) {
	if !f.stranded() {
		return f.askNodes(ctx)
	}
	view, err := f.zooKeeper.ask(ctx)
	if err != nil {
		return nil, f.zooKeeper.address, err
	}
	return f.accept(view.Cluster(), ""), f.zooKeeper.address, nil
}

// stranded reports whether no node is known, which only ZooKeeper can mend.
func (f *Finder) stranded() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.nodes.empty()
}

// learn takes what ZooKeeper has said.
func (f *Finder) learn(view coord.View) {
	f.mu.Lock()
	defer f.mu.Unlock()
	info := view.Cluster()
	f.nodes.learn(info)
	if f.master = info.GetMaster(); info.GetRoot().GetEpoch() > f.root.GetEpoch() {
		f.root = info.GetRoot()
	}
}

// accept learns from an answer, of a node or else of ZooKeeper, and gives it the newest root known.
func (f *Finder) accept(info *wire.ClusterResponse, node string) *wire.ClusterResponse {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.nodes.learn(info)
	if info.GetRoot().GetEpoch() > f.root.GetEpoch() || info.GetMaster() != "" && info.GetMaster() != f.leader {
		f.doubts, f.leader = 0, info.GetMaster()
	}
	f.informer, f.doubted, f.master = node, false, info.GetMaster()
	if f.overrode = info.GetRoot().GetEpoch() < f.root.GetEpoch(); f.overrode {
		info.Root = proto.CloneOf(f.root)
	} else {
		f.root = proto.CloneOf(info.GetRoot())
	}
	return info
}

// Doubt says that the last answer did not work, so that another node is asked next.
func (f *Finder) Doubt() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.doubt()
	if f.overrode { // Epochs start again if a new cluster takes the addresses of an old one.
		f.root, f.overrode = nil, false
	}
}

// doubt needs the lock. If every node has had its turn and none had news, all may be cut off from ZooKeeper.
func (f *Finder) doubt() {
	f.doubted = true
	if f.doubts++; f.zooKeeper != nil && f.doubts > len(f.nodes.all) {
		f.doubts = 0
		f.zooKeeper.consult()
	}
}

// Node makes one attempt on some node. If that one does not answer, or is unavailable, the next
// attempt goes to another.
func (f *Finder) Node(ctx context.Context, attempt func(context.Context, grpc.ClientConnInterface) error) error {
	if f.stranded() {
		if _, err := f.zooKeeper.ask(ctx); err != nil {
			return err
		}
	}
	f.mu.Lock()
	address := f.nodes.favourite()
	f.mu.Unlock()
	if address == "" {
		return region.Errorf(region.ErrUnavailable, "no node is registered in ZooKeeper at %s", f.zooKeeper.address)
	}
	err := attempt(ctx, f.pool.Conn(address))
	f.report(ctx, address, err)
	return err
}

// Master makes one attempt on the master. If there is none, the error is [region.ErrUnavailable].
func (f *Finder) Master(ctx context.Context, attempt func(context.Context, grpc.ClientConnInterface) error) error {
	f.mu.Lock()
	master := f.master
	f.mu.Unlock()
	if master == "" {
		info, asked, err := f.Cluster(ctx)
		if err != nil {
			return err
		}
		if master = info.GetMaster(); master == "" {
			f.Doubt()
			return region.Errorf(region.ErrUnavailable, "the cluster has no master, says %s", asked)
		}
	}
	err := attempt(ctx, f.pool.Conn(master))
	if !unhelpful(err) || errors.Is(ctx.Err(), context.Canceled) {
		return err
	}
	if errors.Is(err, rpc.ErrNoReply) {
		f.report(ctx, master, err)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.master == master {
		f.master = ""
		f.doubt()
	}
	return err
}

// report records how a call to a node ended. A caller that changed its mind proves nothing.
func (f *Finder) report(ctx context.Context, address string, err error) {
	if errors.Is(ctx.Err(), context.Canceled) {
		return
	}
	if unhelpful(err) {
		f.log.Debug("turning away from a node", "server", address, "error", err)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.nodes.record(address, unhelpful(err)); f.zooKeeper != nil && len(f.nodes.failures) >= min(len(f.nodes.all), maxAsked) && unhelpful(err) {
		f.zooKeeper.consult()
	}
}

// unhelpful reports whether another node might do better.
func unhelpful(err error) bool {
	return errors.Is(err, rpc.ErrNoReply) || errors.Is(err, region.ErrUnavailable)
}
