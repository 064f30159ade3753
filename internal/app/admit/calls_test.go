package admit

import (
	"context"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/internal/wire"
)

// slowTable answers at once, but for the calls of table "slow".
type slowTable struct {
	wire.UnimplementedObjectsServer
	heldBytes atomic.Int64
}

func (s *slowTable) Call(ctx context.Context, call *wire.CallRequest) (*wire.CallResponse, error) {
	if call.GetTarget().GetTable() == "slow" {
		s.heldBytes.Add(int64(len(call.GetArgument())))
		<-ctx.Done()
	}
	return &wire.CallResponse{}, nil
}

func (s *slowTable) Deliver(ctx context.Context, delivery *wire.DeliverRequest) (*wire.DeliverResponse, error) {
	_, err := s.Call(ctx, &wire.CallRequest{Target: delivery.GetTarget(), Argument: delivery.GetMessages()[0].GetArgument()})
	return &wire.DeliverResponse{}, err
}

func TestDeliveriesToASlowTableAreBoundedThoughNodesSendThem(t *testing.T) {
	for name, c := range map[string]struct{ senders, bytes, mostHeld int }{
		"large": {128, MiB, DefaultRequestBytes},
		"small": {DefaultRequests, 1, DefaultRequests / 2},
	} {
		synctest.Test(t, func(t *testing.T) {
			l, service, argument := NewLimiter(Limits{}, nil), &slowTable{}, make([]byte, c.bytes)
			handle := registrar{limiter: l, refused: func(string, error) {}}.admit(wire.Objects_Deliver_FullMethodName, wire.Objects_ServiceDesc.Methods[1].Handler)
			deliver := func(table string) error {
				_, err := handle(service, metadata.NewIncomingContext(t.Context(), metadata.Pairs(nodeHeader, "1")), func(into any) error {
					delivery := into.(*wire.DeliverRequest)
					delivery.Target, delivery.Messages = &wire.Target{Table: table}, []*wire.Message{{Argument: argument}}
					return nil
				}, grpc.UnaryServerInterceptor(l.Unary))
				return err
			}
			for range c.senders {
				go deliver("slow") //nolint:errcheck // Some are refused.
				synctest.Wait()
			}
			time.Sleep(2 * time.Second)
			if err, held := deliver("other"), service.heldBytes.Load(); err != nil || held == 0 || held > int64(c.mostHeld) {
				t.Errorf("%s: another table's delivery: %v; the slow table holds %d bytes", name, err, held)
			}
			if err := l.calls[classRequests].Take(DefaultRequests); err != nil {
				t.Errorf("%s: deliveries have taken the room of callers: %v", name, err)
			}
		})
	}
}

func TestTheCallersOfASlowTableShutOutNoOther(t *testing.T) {
	for name, c := range map[string]struct{ callers, objects, bytes, mostHeld int }{
		"large calls of one object": {128, 1, MiB, DefaultRequestBytes},
		"large calls of many":       {128, 128, MiB, 2 * DefaultRequestBytes},
		"small calls of many":       {DefaultRequests, 8, 1, DefaultRequests / 2},
	} {
		synctest.Test(t, func(t *testing.T) {
			l, service, argument := NewLimiter(Limits{}, nil), &slowTable{}, make([]byte, c.bytes)
			handle := registrar{limiter: l, refused: func(string, error) {}}.admit(wire.Objects_Call_FullMethodName, wire.Objects_ServiceDesc.Methods[0].Handler)
			call := func(table, key string) error {
				_, err := handle(service, t.Context(), func(into any) error {
					proto.Merge(asMessage(into), &wire.CallRequest{Target: &wire.Target{Table: table, Key: []byte(key)}})
					into.(*wire.CallRequest).Argument = argument
					return nil
				}, grpc.UnaryServerInterceptor(l.Unary))
				return err
			}
			for i := range c.callers {
				go call("slow", strconv.Itoa(i%c.objects)) //nolint:errcheck // Some are refused.
				synctest.Wait()
			}
			time.Sleep(2 * time.Second)
			began := time.Now()
			if err := call("other", "k"); err != nil || time.Since(began) > 0 || service.heldBytes.Load() != int64(c.mostHeld) {
				t.Errorf("%s: after %v: %v; the slow table holds %d bytes", name, time.Since(began), err, service.heldBytes.Load())
			}
		})
	}
}

func TestAQueryOfManyObjectsCountsInItsTablesShare(t *testing.T) {
	const requests = 8
	l, info := NewLimiter(Limits{Requests: requests}, nil), &grpc.UnaryServerInfo{FullMethod: wire.Objects_Query_FullMethodName}
	inFlight := 0
	var another grpc.UnaryHandler
	another = func(ctx context.Context, request any) (any, error) {
		inFlight++
		return l.Unary(ctx, request, info, another)
	}
	if _, err := l.Unary(t.Context(), &wire.QueryRequest{Target: &wire.Target{Table: "t"}}, info, another); err == nil || inFlight != requests/2 {
		t.Errorf("%d were let in: %v", inFlight, err)
	}
}
