package harness

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/test/bufconn"

	"github.com/rootmeta/rootmeta/internal/app/admit"
	"github.com/rootmeta/rootmeta/internal/app/node"
	"github.com/rootmeta/rootmeta/internal/coord"
	"github.com/rootmeta/rootmeta/internal/method"
	"github.com/rootmeta/rootmeta/internal/rpc/rpcserver"
	"github.com/rootmeta/rootmeta/internal/store"
)

// Roles are a master and region servers on any store, which speak real gRPC over memory. So they run
// under synctest, and their addresses, which the store keeps, are no machine's.
type Roles struct {
	Store  store.Store
	Config node.Config
	// Servers is the number in no group. If the config has handlers, one more runs those.
	Servers int
	// Alone is as in [node.Parts].
	Alone bool
	// Hub is their coordinator. By default they have a new one.
	Hub *coord.Embedded
}

// Start returns once the master leads, and every route is current.
func (r Roles) Start(t testing.TB) *Cluster {
	t.Helper()
	c, started := r.Launch(t)
	Must(t, <-started)
	return c
}

// Launch is Start without the wait. A crash ends that too.
func (r Roles) Launch(t testing.TB) (_ *Cluster, started <-chan error) {
	t.Helper()
	addresses, network := r.listen()
	r.Config.DialOptions = append(r.Config.DialOptions, network.dialOption(), admit.AsNode(nil, false))
	ctx, cancel := context.WithCancel(t.Context())
	var starting sync.WaitGroup
	stops := []func(){cancel, starting.Wait}
	crash := sync.OnceFunc(func() {
		for _, stop := range stops {
			stop()
		}
	})
	t.Cleanup(crash)

	var roles []*node.Role
	hub, newRole := cmp.Or(r.Hub, coord.NewEmbedded()), node.NewMaster
	for i, address := range addresses {
		config := r.Config
		if i <= r.Servers {
			config.Handlers = method.Set{}
		}
		limiter, session := admit.NewLimiter(config.Limits, nil), hub.Session()
		server := rpcserver.New(grpc.WaitForHandlers(true), grpc.ChainUnaryInterceptor(limiter.Unary))
		role, err := newRole(config, node.Parts{Address: address, Services: server, Store: r.Store, Coordinator: session, Alone: r.Alone})
		Must(t, err)
		go func() { _ = server.Serve(network[address]) }() // It ends when it is stopped.
		stops = append(stops, server.Stop, role.Crash, func() { _ = session.Close() })
		Must(t, role.Register(ctx))
		roles, newRole = append(roles, role), node.NewRegionServer
	}
	result := make(chan error, 1)
	starting.Go(func() { result <- startAll(ctx, roles) })
	c := connect(t, addresses[0], node.Config{DialOptions: []grpc.DialOption{network.dialOption()}})
	c.crash = crash
	return c, result
}

func startAll(ctx context.Context, roles []*node.Role) error {
	var joins errgroup.Group
	for _, role := range roles {
		joins.Go(func() error { return role.Start(ctx) })
	}
	if err := joins.Wait(); err != nil {
		return err
	}
	return roles[0].Settled(ctx)
}

// A network has the listener at each address.
type network map[string]*bufconn.Listener

func (r Roles) listen() (addresses []string, _ network) {
	const bufferBytes = 64 << 10
	n := network{}
	for i := range 1 + r.Servers + min(1, len(r.Config.Handlers.Tables())) {
		addresses = append(addresses, fmt.Sprintf("node%d.invalid:7600", i))
		n[addresses[i]] = bufconn.Listen(bufferBytes)
	}
	return addresses, n
}

func (n network) dialOption() grpc.DialOption {
	return grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) {
		if n[address] == nil {
			return nil, syscall.ECONNREFUSED
		}
		return n[address].DialContext(ctx)
	})
}
