package session

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/rpc/rpcserver"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// A rig is a client and a server with no network between them. A get's key says what it does.
type rig struct {
	wire.UnimplementedRowsServer
	methods     map[string]method
	rows        wire.RowsClient
	calls, gets atomic.Int64
	intercepted atomic.Int64
	losing      bool // It cannot be reached with a ticket.
}

func (r *rig) RegisterService(desc *grpc.ServiceDesc, service any) {
	for _, m := range desc.Methods {
		r.methods["/"+desc.ServiceName+"/"+m.MethodName] = method{service, m.Handler}
	}
}

func (r *rig) Get(ctx context.Context, request *wire.GetRequest) (*wire.Row, error) {
	r.gets.Add(1)
	key, took := request.GetTarget().GetKey(), time.Millisecond/10
	if strings.HasPrefix(string(key), "slow") {
		took = time.Second
	}
	select {
	case <-time.After(took):
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if string(key) == "large" {
		return &wire.Row{Key: key, Columns: []*wire.Column{{Value: make([]byte, 256<<10)}}}, nil
	}
	return &wire.Row{Key: key}, nil
}

func (r *rig) guard(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	if get, ok := request.(*wire.GetRequest); ok {
		if r.intercepted.Add(1); string(get.GetTarget().GetKey()) == "forbidden" {
			return nil, rpc.Portable(region.Errorf(region.ErrDenied, "no"))
		}
	}
	return handler(ctx, request)
}

func (r *rig) carry(ctx context.Context, name string, request, reply any, _ *grpc.ClientConn, _ grpc.UnaryInvoker, options ...grpc.CallOption) error {
	r.calls.Add(1)
	if batch, _ := request.(*wire.BatchRequest); batch.GetTicket() != "" && r.losing {
		return status.Error(codes.Unavailable, "connection refused")
	}
	for _, o := range options {
		if reached, ok := o.(grpc.PeerCallOption); ok {
			*reached.PeerAddr = peer.Peer{Addr: &net.TCPAddr{}}
		}
	}
	m := r.methods[name]
	out, err := m.handler(m.service, ctx, func(into any) error {
		proto.Merge(into.(proto.Message), request.(proto.Message))
		return nil
	}, r.guard)
	if err == nil {
		proto.Merge(reply.(proto.Message), out.(proto.Message))
	}
	return err
}

func onRig(t *testing.T, harmless bool, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{methods: map[string]method{}}
		server := rpcserver.NewBatches(r)
		defer server.Close()
		wire.RegisterRowsServer(server, r)
		options := []grpc.DialOption{grpc.WithChainUnaryInterceptor(r.carry)}
		if harmless {
			options = append(options, rpc.Harmless{})
		}
		pool := rpc.NewPool(rpc.Credentials{}, options...)
		c := newBatches(pool, options)
		defer c.close()
		defer pool.Close()
		r.rows = wire.NewRowsClient(c.conn("server:1"))
		test(t, r)
	})
}

type result struct {
	took time.Duration
	err  error
}

// getAll starts a get of each key, in order and at one instant.
func (r *rig) getAll(keys ...string) map[string]result {
	var all sync.WaitGroup
	var mu sync.Mutex
	results := map[string]result{}
	for _, key := range keys {
		all.Go(func() {
			ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
			defer cancel()
			began := time.Now()
			row, err := r.rows.Get(ctx, &wire.GetRequest{Target: &wire.Target{Key: []byte(key)}})
			if err == nil && string(row.GetKey()) != key {
				err = fmt.Errorf("it got the row %s", row.GetKey())
			}
			mu.Lock()
			defer mu.Unlock()
			results[key] = result{time.Since(began), err}
		})
		synctest.Wait()
	}
	all.Wait()
	return results
}

func numbered(n int) (keys []string) {
	for i := range n {
		keys = append(keys, fmt.Sprint(i))
	}
	return keys
}

func TestCallersShareCallsAndKeepTheirOwnOutcomes(t *testing.T) {
	onRig(t, true, func(t *testing.T, r *rig) {
		for key, got := range r.getAll(append(numbered(200), "forbidden", "large")...) {
			if errors.Is(got.err, region.ErrDenied) != (key == "forbidden") || key != "forbidden" && got.err != nil {
				t.Errorf("%s: %v", key, got.err)
			}
		}
		// Two go alone, the rest fill two batches, and the large one is sent again.
		if r.calls.Load() != 5 || r.intercepted.Load() != 203 {
			t.Errorf("there were %d calls, and the interceptor saw %d gets", r.calls.Load(), r.intercepted.Load())
		}
	})
}

func TestSlowCallsHoldUpNoOtherAndAreNotRepeated(t *testing.T) {
	onRig(t, true, func(t *testing.T, r *rig) {
		got := r.getAll("slow 1", "slow 2", "slow 3", "quick")
		if quick := got["quick"]; quick.err != nil || quick.took > 2*rpc.BatchPatience+time.Millisecond || got["slow 3"].err != nil || r.gets.Load() != 4 {
			t.Errorf("%d gets gave %v", r.gets.Load(), got)
		}
	})
}

func TestACallWhoseOutcomeIsLostIsNotSaidToBeUndone(t *testing.T) {
	onRig(t, true, func(t *testing.T, r *rig) {
		r.losing = true
		got := r.getAll("1", "2", "slow", "quick")
		if !errors.Is(got["slow"].err, region.ErrUnknownOutcome) || errors.Is(got["slow"].err, region.ErrUnavailable) || got["quick"].err != nil {
			t.Errorf("got %v", got)
		}
	})
}

func TestCallsGoAloneThroughAUsersDialOptions(t *testing.T) {
	onRig(t, false, func(t *testing.T, r *rig) {
		for key, got := range r.getAll(numbered(10)...) {
			if got.err != nil {
				t.Errorf("%s: %v", key, got.err)
			}
		}
		if r.calls.Load() != 10 {
			t.Errorf("10 gets took %d calls", r.calls.Load())
		}
	})
}

type method struct {
	service any
	handler grpc.MethodHandler
}
