// Package discover is how a client or a region server finds the nodes of a cluster, starting from
// ZooKeeper or from the addresses of a few of them.
//
// A [Finder] learns the other nodes from each answer, so it outlives ZooKeeper and its first
// addresses. It stays with a node that answers, and turns to one that did not only when the others
// have failed since. It never waits for long and never retries for ever: that is up to its caller.
package discover

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/internal/coord"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

const (
	zooKeeperWait = 2 * time.Second
	maxAsked      = 4 // nodes, in one call of Cluster
)

// A Finder finds the nodes of one cluster. It is safe for concurrent use.
type Finder struct {
	pool      *rpc.Pool
	log       *slog.Logger
	zooKeeper *coord.ZooKeeper // nil if the finder started from nodes
	tls       *tls.Config

	mu       sync.Mutex
	nodes    roster
	learned  <-chan struct{} // identifies the view of ZooKeeper that the roster has
	informer string          // the node that gave the last answer
	doubted  bool            // the last answer did not work
	root     *wire.Route     // the newest seen
	overrode bool            // the last answer's own root was older
	master   string
}

// An Option adjusts a [Finder].
type Option func(*Finder)

// WithTLS sets how to verify ZooKeeper when the address begins with zks://.
func WithTLS(config *tls.Config) Option {
	return func(f *Finder) { f.tls = config }
}

// New returns a finder for HOST:PORT[,…] or zk://HOST:PORT[,…][/PATH]. It does not wait for the
// network. The pool stays the caller's to close.
func New(cluster string, pool *rpc.Pool, log *slog.Logger, options ...Option) (*Finder, error) {
	f := &Finder{pool: pool, log: cmp.Or(log, slog.New(slog.DiscardHandler))}
	for _, option := range options {
		option(f)
	}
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
		settings.TLS = f.tls
	}
	f.nodes = newRoster(nil)
	if f.zooKeeper, err = coord.Open(cluster, settings); err != nil {
		return nil, err
	}
	return f, nil
}

// Close ends the session with ZooKeeper, if there is one.
func (f *Finder) Close() error {
	if f.zooKeeper == nil {
		return nil
	}
	return f.zooKeeper.Close()
}

// Cluster returns the root pointer and the nodes, and whom it asked. When all is well that takes
// one call, or none with ZooKeeper. If nobody answers, the error is [region.ErrUnavailable].
func (f *Finder) Cluster(ctx context.Context) (info *wire.ClusterResponse, asked string, err error) {
	if f.zooKeeper == nil {
		return f.askNodes(ctx)
	}
	view, err := f.view(ctx)
	asked = f.zooKeeper.Address().String()
	if err != nil {
		return nil, asked, err
	}
	f.mu.Lock()
	// The view of a lost session serves until it fails. One with no root may follow a wipe.
	good := view.Root.Server != "" && (view.Connected || !f.doubted && f.informer == "") || f.nodes.empty()
	f.mu.Unlock()
	if !good {
		if info, node, err := f.askNodes(ctx); err == nil || !view.Connected {
			return info, node, err
		}
	}
	return f.accept(view.Cluster(), ""), asked, nil
}

// view returns ZooKeeper's view. It waits for one only while no node is known.
func (f *Finder) view(ctx context.Context) (coord.View, error) {
	if view, stranded := f.peek(); !stranded {
		return view, nil
	}
	ctx, cancel := context.WithTimeout(ctx, zooKeeperWait)
	defer cancel()
	err := f.zooKeeper.Sync(ctx)
	view, _ := f.peek()
	return view, err
}

func (f *Finder) peek() (view coord.View, stranded bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	view, version := f.zooKeeper.View()
	if version != f.learned && (view.Connected || f.informer == "") {
		f.learned = version
		f.nodes.learn(view.Cluster())
	}
	return view, !view.Connected && f.nodes.empty()
}

func (f *Finder) askNodes(ctx context.Context) (*wire.ClusterResponse, string, error) {
	var tried, failures []string
	for len(tried) < maxAsked {
		f.mu.Lock()
		address, patience := f.nodes.informer(f.informer, f.doubted, tried)
		f.mu.Unlock()
		if address == "" {
			break
		}
		attempt, cancel := context.WithTimeout(ctx, patience)
		info, err := wire.NewGatewayClient(f.pool.Conn(address)).Cluster(attempt, &wire.ClusterRequest{})
		cancel()
		f.report(ctx, address, err)
		if err == nil {
			return f.accept(info, address), address, nil
		}
		if !unhelpful(err) {
			return nil, address, err
		}
		tried, failures = append(tried, address), append(failures, err.Error())
		if ctx.Err() != nil {
			break
		}
	}
	return nil, strings.Join(tried, ","), region.Errorf(region.ErrUnavailable, "%s", strings.Join(failures, "; "))
}

// accept learns from an answer, of a node or else of ZooKeeper, and gives it the newest root known.
func (f *Finder) accept(info *wire.ClusterResponse, node string) *wire.ClusterResponse {
	f.mu.Lock()
	defer f.mu.Unlock()
	if node != "" {
		f.nodes.learn(info)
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
	f.doubted = true
	if f.overrode { // Epochs start again if a new cluster takes the addresses of an old one.
		f.root, f.overrode = nil, false
	}
}

// Node makes one attempt on some node. If that one does not answer, or is unavailable, the next
// attempt goes to another.
func (f *Finder) Node(ctx context.Context, attempt func(context.Context, grpc.ClientConnInterface) error) error {
	if f.zooKeeper != nil {
		if _, err := f.view(ctx); err != nil {
			return err
		}
	}
	f.mu.Lock()
	address := f.nodes.favourite()
	f.mu.Unlock()
	if address == "" {
		return region.Errorf(region.ErrUnavailable, "no node is registered in ZooKeeper at %s", f.zooKeeper.Address())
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
	if master == "" || f.connected() {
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
		f.master, f.doubted = "", true
	}
	return err
}

// connected reports whether ZooKeeper keeps the view current, so that asking costs nothing.
func (f *Finder) connected() bool {
	if f.zooKeeper == nil {
		return false
	}
	view, _ := f.zooKeeper.View()
	return view.Connected && view.Root.Server != ""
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
	f.nodes.record(address, unhelpful(err))
}

// unhelpful reports whether another node might do better.
func unhelpful(err error) bool {
	return errors.Is(err, rpc.ErrNoReply) || errors.Is(err, region.ErrUnavailable)
}
