package contract

import (
	"context"
	"net"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"google.golang.org/grpc"

	"github.com/rootmeta/rootmeta/integration/harness"
	"github.com/rootmeta/rootmeta/integration/harness/storm"
	"github.com/rootmeta/rootmeta/internal/app/identity"
	"github.com/rootmeta/rootmeta/internal/app/node"
	"github.com/rootmeta/rootmeta/internal/method"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/store"
)

// The two layouts of a store. That of S3 is what a shard writes on any store that cannot append.
const directoryLayout, s3Layout = "directory", "s3"

type cluster = *harness.Cluster

// startStandalone starts what `rootmeta standalone` does, with authentication.
func startStandalone(t *testing.T, data string) cluster {
	t.Helper()
	onlyOwn := grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) {
		if !strings.HasPrefix(address, "127.0.0.1:") { // a server that wrote the fixture
			return nil, syscall.ECONNREFUSED
		}
		return new(net.Dialer).DialContext(ctx, "tcp", address)
	})
	return harness.Standalone(t, node.Config{
		Data: data, Handlers: counters(t), Servers: 1,
		Credentials: rpc.Credentials{Token: "the cluster's own secret"}, DialOptions: []grpc.DialOption{onlyOwn},
	})
}

// startRoles starts a master, two region servers and a server of objects on either layout.
func startRoles(t *testing.T, data, layout string, config node.Config) cluster {
	t.Helper()
	var files store.Store
	files, err := store.OpenDirectory(filepath.Join(data, "store"))
	must(t, err)
	if layout == s3Layout {
		files = store.WithoutAppend(files)
	}
	return startRolesOn(t, files, config)
}

func startRolesOn(t *testing.T, files store.Store, config node.Config) cluster {
	t.Helper()
	must(t, identity.Standalone(t.Context(), files, true))
	config.Handlers = counters(t)
	return harness.Roles{Store: files, Config: config, Servers: 2, Alone: true}.Start(t)
}

func counters(t *testing.T) method.Set {
	set, err := method.NewSet(append(storm.Handlers(), mailHandlers()...))
	must(t, err)
	return set
}
