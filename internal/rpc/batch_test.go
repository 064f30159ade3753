package rpc_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/test/bufconn"

	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/rpc/rpcserver"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// A rig is a client and a server with a pipe between them. A get's key says what it does.
type rig struct {
	wire.UnimplementedRowsServer
	server  *grpc.Server
	batches *rpcserver.Batches
	pool    *rpc.Pool

	intercepted, batched, running atomic.Int64
}

const slowGet = 10 * time.Second

func (r *rig) Get(ctx context.Context, request *wire.GetRequest) (*wire.Row, error) {
	r.running.Add(1)
	defer r.running.Add(-1)
	key, took := string(request.GetTarget().GetKey()), time.Microsecond
	if strings.HasPrefix(key, "slow") {
		took = slowGet
	}
	select {
	case <-time.After(took):
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	row := &wire.Row{Key: []byte(key), Columns: []*wire.Column{{Name: rpc.TokenOf(ctx)}}}
	if key == "large" {
		row.Columns[0].Value = make([]byte, 2*rpc.PageBytes)
	}
	return row, nil
}

func (r *rig) guard(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	if r.intercepted.Add(1); rpcserver.Batched(ctx) {
		r.batched.Add(1)
	}
	if string(request.(*wire.GetRequest).GetTarget().GetKey()) == "forbidden" {
		return nil, region.Errorf(region.ErrDenied, "no")
	}
	return handler(ctx, request)
}

// nodeTokens are like a gateway's.
type nodeTokens struct{}

func (nodeTokens) RequireTransportSecurity() bool { return false }

func (nodeTokens) GetRequestMetadata(ctx context.Context, _ ...string) (map[string]string, error) {
	call, _ := credentials.RequestInfoFromContext(ctx)
	token, relayed := rpc.Relayed(ctx, call.Method)
	if !relayed {
		token = "secret"
	}
	return map[string]string{"authorization": "Bearer " + token}, nil
}

func onRig(t *testing.T, test func(*testing.T, *rig), options ...grpc.DialOption) {
	synctest.Test(t, func(t *testing.T) {
		r, listener := &rig{}, bufconn.Listen(1<<20)
		r.server = rpcserver.New(grpc.ChainUnaryInterceptor(r.guard), grpc.WaitForHandlers(true))
		r.batches = rpcserver.NewBatches(r.server, r.guard)
		wire.RegisterRowsServer(r.batches, r)
		go func() { _ = r.server.Serve(listener) }()
		defer r.batches.Close()
		defer r.server.Stop()
		dial := func(ctx context.Context, _ string) (net.Conn, error) { return listener.DialContext(ctx) }
		r.pool = rpc.NewPool(rpc.Credentials{}, append(options, grpc.WithContextDialer(dial), grpc.WithPerRPCCredentials(nodeTokens{}))...)
		defer r.pool.Close()
		r.getBusy(t, t.Context())
		test(t, r)
	})
}

// getBusy makes enough calls to open a stream.
func (r *rig) getBusy(t *testing.T, ctx context.Context) {
	for range 10 {
		if _, err := r.get(ctx, "warm"); err != nil {
			t.Fatal(err)
		}
	}
	r.intercepted.Store(0)
	r.batched.Store(0)
}

func (r *rig) get(ctx context.Context, key string) (token string, _ error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	row, err := wire.NewRowsClient(r.pool.Batching("server:1")).Get(ctx, &wire.GetRequest{Target: &wire.Target{Key: []byte(key)}})
	if err != nil {
		return "", err
	} else if string(row.GetKey()) != key {
		return "", fmt.Errorf("it got the row %s", row.GetKey())
	}
	return row.GetColumns()[0].GetName(), nil
}

type result struct {
	took time.Duration
	err  error
}

// start begins a get of each key at one instant, and returns once they all wait.
func (r *rig) start(ctx context.Context, keys ...string) (wait func() map[string]result) {
	var all sync.WaitGroup
	var mu sync.Mutex
	results, began := map[string]result{}, time.Now()
	for _, key := range keys {
		all.Go(func() {
			_, err := r.get(ctx, key)
			mu.Lock()
			defer mu.Unlock()
			results[key] = result{time.Since(began), err}
		})
	}
	synctest.Wait()
	return func() map[string]result {
		all.Wait()
		return results
	}
}

func numbered(n int) (keys []string) {
	for i := range n {
		keys = append(keys, fmt.Sprint(i))
	}
	return keys
}

func TestCallersShareAStreamAndKeepTheirOwnOutcomes(t *testing.T) {
	onRig(t, func(t *testing.T, r *rig) {
		for key, got := range r.start(t.Context(), append(numbered(200), "forbidden", "large")...)() {
			if errors.Is(got.err, region.ErrDenied) != (key == "forbidden") || key != "forbidden" && got.err != nil {
				t.Errorf("%s: %v", key, got.err)
			}
		}
		if r.intercepted.Load() != 202 || r.batched.Load() != 202 {
			t.Errorf("the interceptor saw %d gets, and %d of them in batches", r.intercepted.Load(), r.batched.Load())
		}
	}, rpc.Harmless{})
}

func TestCallsThatAStreamHasNoRoomForGoAlone(t *testing.T) {
	onRig(t, func(t *testing.T, r *rig) {
		for key, got := range r.start(t.Context(), append(numbered(rpc.MaxBatchedCalls+50), strings.Repeat("k", rpc.MaxBatchedRequestBytes))...)() {
			if got.err != nil {
				t.Errorf("%.10s: %v", key, got.err)
			}
		}
		if alone := r.intercepted.Load() - r.batched.Load(); alone != 51 {
			t.Errorf("%d went alone", alone)
		}
	}, rpc.Harmless{})
}

func TestSlowCallsHoldUpNoOtherAndOutliveTheirStreamsTurn(t *testing.T) {
	onRig(t, func(t *testing.T, r *rig) {
		got := r.start(t.Context(), "slow 1", "slow 2", "quick")()
		if quick := got["quick"]; quick.err != nil || quick.took > time.Millisecond || got["slow 2"] != (result{slowGet, nil}) || r.batched.Load() != 3 {
			t.Errorf("%d batched gets gave %v", r.batched.Load(), got)
		}
	}, rpc.Harmless{})
}

func TestACallerThatLeavesCancelsItsCallAndNoOther(t *testing.T) {
	onRig(t, func(t *testing.T, r *rig) {
		ctx, leave := context.WithCancel(t.Context())
		staying, leaving := r.start(t.Context(), "slow 1"), r.start(ctx, "slow 2")
		leave()
		synctest.Wait()
		if got := leaving()["slow 2"]; !errors.Is(got.err, region.ErrUnknownOutcome) || got.took != 0 || r.running.Load() != 1 {
			t.Errorf("the one that left got %v, and %d run", got, r.running.Load())
		}
		if got := staying()["slow 1"]; got.err != nil || r.batched.Load() != 2 {
			t.Errorf("the other got %v; %d were batched", got, r.batched.Load())
		}
	}, rpc.Harmless{})
}

func TestACallWhoseOutcomeIsLostIsNotSaidToBeUndone(t *testing.T) {
	onRig(t, func(t *testing.T, r *rig) {
		wait := r.start(t.Context(), "slow")
		r.server.Stop()
		if err := wait()["slow"].err; !errors.Is(err, region.ErrUnknownOutcome) || errors.Is(err, region.ErrUnavailable) || r.batched.Load() != 1 {
			t.Errorf("got %v; %d were batched", err, r.batched.Load())
		}
	}, rpc.Harmless{})
}

func TestAServerThatClosesAnswersWhatItWasSentAndThenEndsItsStreams(t *testing.T) {
	onRig(t, func(t *testing.T, r *rig) {
		wait, began := r.start(t.Context(), "quick"), time.Now()
		r.batches.Close()
		r.server.GracefulStop()
		if got := wait()["quick"]; got.err != nil || r.batched.Load() != 1 || time.Since(began) > time.Millisecond {
			t.Errorf("got %v, and the server stopped after %v", got, time.Since(began))
		}
	}, rpc.Harmless{})
}

func TestACallThatIsPassedOnKeepsItsCallersToken(t *testing.T) {
	onRig(t, func(t *testing.T, r *rig) {
		ann, bob, nobody := rpc.Relaying(t.Context(), "ann"), rpc.Relaying(t.Context(), "bob"), rpc.Relaying(t.Context(), "")
		for _, ctx := range []context.Context{ann, bob, nobody} {
			r.getBusy(t, ctx)
		}
		callers := map[string]context.Context{"secret": t.Context(), "ann": ann, "bob": bob, "": nobody}
		for want, ctx := range callers {
			if token, err := r.get(ctx, "k"); token != want || err != nil {
				t.Errorf("a call for %q came with the token %q: %v", want, token, err)
			}
		}
		if r.batched.Load() != 4 {
			t.Errorf("%d of 4 were batched", r.batched.Load())
		}
	}, rpc.Harmless{})
}

func TestCallsGoAloneThroughAUsersDialOptions(t *testing.T) {
	onRig(t, func(t *testing.T, r *rig) {
		r.start(t.Context(), numbered(10)...)()
		if r.intercepted.Load() != 10 || r.batched.Load() != 0 {
			t.Errorf("%d of %d gets were batched", r.batched.Load(), r.intercepted.Load())
		}
	})
}

func TestABatchThatBreaksALimitEndsItsStream(t *testing.T) {
	gets := func(n int) []wire.CallBatch_Method {
		return slices.Repeat([]wire.CallBatch_Method{wire.CallBatch_METHOD_ROWS_GET}, n)
	}
	onRig(t, func(t *testing.T, r *rig) {
		for want, batch := range map[string]*wire.CallBatch{
			"a method for each": {Requests: make([][]byte, 2), Methods: gets(1)},
			"a trace for each":  {Requests: make([][]byte, 2), Methods: gets(2), Traces: []string{""}},
			"the limit is 8192": {Requests: [][]byte{make([]byte, rpc.MaxBatchedRequestBytes+1)}, Methods: gets(1)},
			"the limit is 1024": {Requests: make([][]byte, rpc.MaxBatchedCalls+1), Methods: gets(rpc.MaxBatchedCalls + 1)},
		} {
			stream, err := wire.NewBatchesClient(r.pool.Conn("server:1")).Carry(t.Context())
			if err == nil {
				err = stream.Send(batch)
			}
			for err == nil {
				_, err = stream.Recv()
			}
			if err = rpc.Recover(err); !errors.Is(err, region.ErrInvalid) || !strings.Contains(err.Error(), want) || r.intercepted.Load() != 0 {
				t.Errorf("got %v after %d calls; want %q", err, r.intercepted.Load(), want)
			}
		}
	})
}
