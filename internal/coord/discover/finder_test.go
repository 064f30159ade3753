package discover_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/integration/harness/fixture"
	"github.com/rootmeta/rootmeta/internal/coord"
	"github.com/rootmeta/rootmeta/internal/coord/discover"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
	"github.com/rootmeta/rootmeta/root"
)

// A network stands in for nodes a:1, b:1 and c:1. Any other address refuses connections.
type network struct {
	mu     sync.Mutex
	nodes  map[string]*node
	called []string
}

type node struct {
	epoch  uint64
	master string
	delay  time.Duration
	err    error
}

const frozen = time.Hour

func newFinder(t *testing.T, cluster string) (*discover.Finder, *network) {
	t.Helper()
	n := &network{nodes: map[string]*node{}}
	for _, address := range []string{"a:1", "b:1", "c:1"} {
		n.nodes[address] = &node{epoch: 1, master: "c:1"}
	}
	pool := rpc.NewPool(rpc.Credentials{}, grpc.WithUnaryInterceptor(n.intercept))
	f, err := discover.New(cluster, pool, nil, nil)
	must(t, err)
	t.Cleanup(func() { must(t, errors.Join(f.Close(), pool.Close())) })
	return f, n
}

func (n *network) intercept(ctx context.Context, _ string, _, reply any, cc *grpc.ClientConn, _ grpc.UnaryInvoker, _ ...grpc.CallOption) error {
	address := strings.TrimPrefix(cc.Target(), "passthrough:///")
	n.mu.Lock()
	n.called = append(n.called, address)
	node := n.nodes[address]
	n.mu.Unlock()
	if node == nil {
		return status.Error(codes.Unavailable, "connection refused")
	}
	select {
	case <-time.After(node.delay):
	case <-ctx.Done():
		return status.FromContextError(ctx.Err()).Err()
	}
	proto.Merge(reply.(proto.Message), &wire.ClusterResponse{
		Root: &wire.Route{Server: "a:1", Epoch: node.epoch}, Master: node.master,
		RegionServers: []string{"a:1", "b:1"}, Masters: []string{"c:1"},
	})
	return rpc.Portable(node.err)
}

// expect checks the calls since it was last called.
func (n *network) expect(t *testing.T, want ...string) {
	t.Helper()
	if !slices.Equal(n.called, want) {
		t.Errorf("called %v, want %v", n.called, want)
	}
	n.called = nil
}

func ping(ctx context.Context, conn grpc.ClientConnInterface) error {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	_, err := wire.NewGatewayClient(conn).Cluster(ctx, &wire.ClusterRequest{})
	return err
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func rootEpoch(t *testing.T, f *discover.Finder) uint64 {
	t.Helper()
	info, _, err := f.Cluster(t.Context())
	must(t, err)
	return info.GetRoot().GetEpoch()
}

func TestLearnedNodesOutliveTheSeed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, n := newFinder(t, "b:1")
		rootEpoch(t, f)
		n.expect(t, "b:1")
		delete(n.nodes, "b:1")
		rootEpoch(t, f)
		rootEpoch(t, f)
		n.expect(t, "b:1", "a:1", "a:1")
	})
}

func TestAFrozenNodeIsNotAskedAgainAndAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, n := newFinder(t, "a:1,b:1")
		n.nodes["a:1"].delay = frozen
		for range 4 {
			rootEpoch(t, f)
			f.Doubt()
		}
		must(t, f.Node(t.Context(), ping))
		n.expect(t, "a:1", "b:1", "c:1", "b:1", "c:1", "b:1")
	})
}

func TestASilentNodeDoesNotHoldUpTheAnswer(t *testing.T) {
	const ms = time.Millisecond
	denied := region.Errorf(region.ErrDenied, "no token")
	for name, c := range map[string]struct {
		a, b   node
		from   string
		after  time.Duration
		called []string
	}{
		"prompt":              {a: node{delay: 150 * ms}, from: "a:1", after: 150 * ms, called: []string{"a:1"}},
		"frozen":              {a: node{delay: frozen}, from: "b:1", after: 200 * ms, called: []string{"a:1", "b:1"}},
		"two frozen":          {a: node{delay: frozen}, b: node{delay: frozen}, from: "c:1", after: 400 * ms, called: []string{"a:1", "b:1", "c:1"}},
		"both slow":           {a: node{delay: 300 * ms}, b: node{delay: 300 * ms}, from: "a:1", after: 300 * ms, called: []string{"a:1", "b:1"}},
		"slow, then a denial": {a: node{delay: 900 * ms}, b: node{err: denied}, from: "a:1", after: 900 * ms, called: []string{"a:1", "b:1"}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f, n := newFinder(t, "a:1,b:1,c:1")
				n.nodes["a:1"], n.nodes["b:1"] = &c.a, &c.b
				began := time.Now()
				_, from, err := f.Cluster(t.Context())
				if took := time.Since(began); err != nil || from != c.from || took != c.after {
					t.Errorf("got %v from %s after %v, want an answer from %s after %v", err, from, took, c.from, c.after)
				}
				n.expect(t, c.called...)
			})
		})
	}
}

func TestASlowNodeIsHeardInTheEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, n := newFinder(t, "a:1")
		n.nodes["a:1"].delay = 1500 * time.Millisecond
		if _, _, err := f.Cluster(t.Context()); !errors.Is(err, region.ErrUnavailable) {
			t.Fatalf("got %v, want ErrUnavailable", err)
		}
		rootEpoch(t, f)
	})
}

func TestTheHigherRootWinsUntilItIsDoubted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, n := newFinder(t, "a:1")
		n.nodes["a:1"].epoch = 9
		var epochs []uint64
		for range 3 {
			epochs = append(epochs, rootEpoch(t, f))
			f.Doubt()
		}
		if want := []uint64{9, 9, 1}; !slices.Equal(epochs, want) {
			t.Errorf("the epochs were %v, want %v", epochs, want)
		}
		n.expect(t, "a:1", "b:1", "c:1")
	})
}

func TestAnUnreachableClusterIsReportedByAddress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, _ := newFinder(t, "x:1,y:1")
		_, _, err := f.Cluster(t.Context())
		if !errors.Is(err, region.ErrUnavailable) || !strings.Contains(err.Error(), "x:1") || !strings.Contains(err.Error(), "y:1") {
			t.Errorf("got %v, want ErrUnavailable that names both", err)
		}
	})
}

func TestADenialIsNotTakenForAFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, n := newFinder(t, "a:1,b:1")
		n.nodes["a:1"].err = region.Errorf(region.ErrDenied, "no token")
		if _, _, err := f.Cluster(t.Context()); !errors.Is(err, region.ErrDenied) {
			t.Errorf("got %v, want ErrDenied", err)
		}
		n.expect(t, "a:1")
	})
}

func TestNodeStaysWithTheOneThatAnswers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, n := newFinder(t, "a:1,b:1")
		n.nodes["a:1"].delay = frozen
		if err := f.Node(t.Context(), ping); !errors.Is(err, rpc.ErrNoReply) {
			t.Fatalf("got %v, want ErrNoReply", err)
		}
		must(t, f.Node(t.Context(), ping))
		time.Sleep(frozen / 2)
		must(t, f.Node(t.Context(), ping))
		n.expect(t, "a:1", "b:1", "b:1")
	})
}

func TestTheMasterIsRememberedUntilItFails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, n := newFinder(t, "a:1")
		must(t, f.Master(t.Context(), ping))
		must(t, f.Master(t.Context(), ping))
		n.expect(t, "a:1", "c:1", "c:1")

		delete(n.nodes, "c:1")
		n.nodes["a:1"].master, n.nodes["b:1"].master = "b:1", ""
		for range 2 {
			if err := f.Master(t.Context(), ping); !errors.Is(err, region.ErrUnavailable) {
				t.Fatalf("got %v, want ErrUnavailable", err)
			}
		}
		must(t, f.Master(t.Context(), ping))
		n.expect(t, "c:1", "b:1", "a:1", "b:1")
	})
}

func TestBadAddressesAreRefusedAtOnce(t *testing.T) {
	for _, cluster := range []string{"", "host", "a:1,,b:1", "http://a:1", "a:1/path", "zk://", "zk://a"} {
		if _, err := discover.New(cluster, nil, nil, nil); !errors.Is(err, region.ErrInvalid) {
			t.Errorf("%q: got %v, want ErrInvalid", cluster, err)
		}
	}
}

func TestAClientOfZooKeeperTurnsToTheNodesWhileItIsDown(t *testing.T) {
	ensemble := fixture.ZooKeeper(t)
	member, err := coord.Dial(t.Context(), ensemble.Address(), coord.Options{})
	must(t, err)
	defer member.Close()
	must(t, member.Register(t.Context(), coord.Member{Role: coord.RoleRegionServer, Server: "a:1"}))
	must(t, member.SetRoot(t.Context(), root.Pointer{Server: "a:1", Epoch: 3}))

	f, n := newFinder(t, ensemble.Address())
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	awaitEpoch := func(epoch uint64, from string) {
		t.Helper()
		for ; ctx.Err() == nil; <-time.After(5 * time.Millisecond) {
			if info, asked, _ := f.Cluster(ctx); info.GetRoot().GetEpoch() == epoch && asked == from {
				return
			}
			f.Doubt()
		}
		t.Fatalf("%s never gave epoch %d", from, epoch)
	}
	awaitEpoch(3, ensemble.Address()+"/rootmeta")
	n.expect(t)
	for range 70 { // more than ZooKeeper takes from one address
		another, _ := newFinder(t, ensemble.Address())
		must(t, another.Node(ctx, ping))
	}

	n.nodes["a:1"].epoch = 4
	ensemble.Stop()
	awaitEpoch(4, "a:1")
	must(t, f.Node(ctx, ping))
	must(t, f.Master(ctx, ping))

	newcomer, _ := newFinder(t, ensemble.Address())
	brief, cancel := context.WithTimeout(ctx, 50*time.Millisecond)
	defer cancel()
	if _, _, err := newcomer.Cluster(brief); !errors.Is(err, region.ErrUnavailable) || !strings.Contains(err.Error(), ensemble.Address()) {
		t.Errorf("got %v, want ErrUnavailable that names ZooKeeper", err)
	}
}
