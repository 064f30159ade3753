package limits

import (
	"context"
	endian "encoding/binary"
	"flag"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/test/bufconn"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/app/access"
	"github.com/rootmeta/rootmeta/internal/app/node"
	"github.com/rootmeta/rootmeta/internal/coord"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

const (
	masterAddress, serverAddress = "master:1", "server:1"
	sessionTimeout               = 2 * time.Second
)

// A cluster is a master and a region server inside a synctest bubble, on real gRPC over memory.
type cluster struct {
	*client.Client
	pool *rpc.Pool
	// syncTime is how long the store takes over each sync.
	syncTime atomic.Int64
}

func startCluster(t *testing.T, limits access.Limits) *cluster {
	const bufferBytes = 64 << 10
	c, hub := &cluster{}, coord.NewEmbedded()
	listeners := map[string]*bufconn.Listener{masterAddress: bufconn.Listen(bufferBytes), serverAddress: bufconn.Listen(bufferBytes)}
	network := grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) {
		return listeners[address].DialContext(ctx)
	})
	disk := store.NewMemory().View(func(call store.Call) error {
		if call.Op == "sync" && !call.Done {
			time.Sleep(time.Duration(c.syncTime.Load()))
		}
		return nil
	})
	start := func(address string, newRole func(node.Config, node.Parts) (*node.Role, error)) {
		services, session := rpc.NewServer(grpc.ChainUnaryInterceptor(access.NewLimiter(limits, nil).Unary)), hub.Session()
		config := node.Config{SessionTimeout: sessionTimeout, DialOptions: []grpc.DialOption{network, access.AsNode(nil)}}
		role, err := newRole(config, node.Parts{Address: address, Services: services, Store: disk, Coordinator: session})
		must(t, err)
		go func() { _ = services.Serve(listeners[address]) }() // It ends when it is stopped.
		t.Cleanup(func() {
			services.Stop()
			role.Crash()
			_ = session.Close()
		})
		must(t, role.Start(t.Context()))
	}
	start(masterAddress, node.NewMaster)
	start(serverAddress, node.NewRegionServer)
	var err error
	c.Client, err = client.Dial(t.Context(), masterAddress, client.WithDialOptions(network))
	must(t, err)
	c.pool = rpc.NewPool(rpc.Credentials{}, network)
	t.Cleanup(func() { _, _ = c.Close(), c.pool.Close() })
	return c
}

var slow = flag.Bool("slow", false, "also pass the limits that take seconds to reach")

func skipUnlessSlow(t *testing.T) {
	if !*slow {
		t.Skip("give -slow")
	}
}

func targetOf(r region.Route) *wire.Target {
	return &wire.Target{Table: r.Table, Key: []byte(r.Start), Epoch: r.Epoch}
}

func requestID(at time.Time, serial uint64) []byte {
	return endian.BigEndian.AppendUint64(endian.BigEndian.AppendUint64(nil, uint64(at.UnixMicro())), serial)
}

func errOf[T any](_ T, err error) error { return err }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantRefusal(t *testing.T, err error, text string) {
	t.Helper()
	if rpc.KindName(err) != rpc.KindName(region.ErrUnavailable) || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v; want unavailable, and %q", err, text)
	}
}
