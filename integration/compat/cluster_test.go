package compat

import (
	"context"
	"fmt"
	"net"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/test/bufconn"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/integration/internal/storm"
	"github.com/rootmeta/rootmeta/internal/app/identity"
	"github.com/rootmeta/rootmeta/internal/app/node"
	"github.com/rootmeta/rootmeta/internal/coord"
	"github.com/rootmeta/rootmeta/internal/method"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/store"
)

// The two layouts of a store. That of S3 is what a shard writes on any store that cannot append.
const directoryLayout, s3Layout = "directory", "s3"

// A cluster runs on data/store.
type cluster struct {
	*client.Client
	// as returns a client with a user's token. It is nil if the cluster has no authentication.
	as    func(token string) *client.Client
	crash func()
}

// startStandalone starts what `rootmeta standalone` does, with authentication.
func startStandalone(t *testing.T, data string) cluster {
	t.Helper()
	onlyOwn := grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) {
		if !strings.HasPrefix(address, "127.0.0.1:") { // a server that wrote the fixture
			return nil, syscall.ECONNREFUSED
		}
		return new(net.Dialer).DialContext(ctx, "tcp", address)
	})
	n, err := node.StartStandalone(t.Context(), node.Config{
		Data: data, Handlers: counters(t), Servers: 1, Listen: "127.0.0.1:0", Credentials: rpc.Credentials{Token: "the cluster's own secret"}, DialOptions: []grpc.DialOption{onlyOwn},
	})
	must(t, err)
	t.Cleanup(n.Crash)
	as := func(token string) *client.Client {
		c, err := client.Dial(t.Context(), n.Address(), client.WithToken(token), client.WithDialOptions(onlyOwn))
		must(t, err)
		t.Cleanup(func() { _ = c.Close() })
		return c
	}
	return cluster{n.Client(), as, n.Crash}
}

// startRoles starts a master, two region servers and a server of objects on either layout. They have no ports, so their
// addresses, which the store keeps, are no machine's.
func startRoles(t *testing.T, data, layout string, config node.Config) cluster {
	t.Helper()
	files, err := store.OpenDirectory(filepath.Join(data, "store"))
	must(t, err)
	if layout == s3Layout {
		files = store.WithoutAppend(files)
	}
	must(t, identity.Standalone(t.Context(), files))
	addresses, listeners := make([]string, 4), map[string]*bufconn.Listener{}
	for i := range addresses {
		addresses[i] = fmt.Sprintf("node%d.invalid:7600", i)
		listeners[addresses[i]] = bufconn.Listen(64 << 10)
	}
	config.DialOptions = []grpc.DialOption{grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) {
		if listeners[address] == nil {
			return nil, syscall.ECONNREFUSED
		}
		return listeners[address].DialContext(ctx)
	})}
	var roles []*node.Role
	var stops []func()
	crash := sync.OnceFunc(func() {
		for _, stop := range stops {
			stop()
		}
	})
	t.Cleanup(crash)
	hub, newRole := coord.NewEmbedded(), node.NewMaster
	for _, address := range addresses {
		if address == addresses[3] {
			config.Handlers = counters(t)
		}
		server, session := rpc.NewServer(grpc.WaitForHandlers(true)), hub.Session()
		role, err := newRole(config, node.Parts{Address: address, Services: server, Store: files, Coordinator: session, Alone: true})
		must(t, err)
		go func() { _ = server.Serve(listeners[address]) }()
		stops = append(stops, server.Stop, role.Crash, func() { _ = session.Close() })
		must(t, role.Register(t.Context()))
		roles, newRole = append(roles, role), node.NewRegionServer
	}
	var joins errgroup.Group
	for _, role := range roles {
		joins.Go(func() error { return role.Start(t.Context()) })
	}
	must(t, joins.Wait())
	must(t, roles[0].Settled(t.Context()))
	c, err := client.Dial(t.Context(), addresses[0], client.WithDialOptions(config.DialOptions...))
	must(t, err)
	t.Cleanup(func() { _ = c.Close() })
	return cluster{Client: c, crash: crash}
}

func counters(t *testing.T) method.Set {
	set, err := method.NewSet(storm.Handlers())
	must(t, err)
	return set
}
