package session

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/internal/base/tracing"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// batches lets concurrent gets, writes and calls for one server share a call.
type batches struct {
	lanes[batched, wire.BatchResponse_Outcome]
	pool *rpc.Pool
	off  bool
}

// A batched call is an encoded request, and the trace that it is in, if any.
type batched struct {
	encoded []byte
	trace   string
}

// newBatches takes the options that the pool was made with.
func newBatches(pool *rpc.Pool, options []grpc.DialOption) *batches {
	harmless := slices.Contains(options, grpc.DialOption(rpc.Harmless{}))
	b := &batches{pool: pool, off: len(options) > 0 && !harmless}
	// A second call in flight keeps both ends busy while the first is synced.
	b.places, b.most, b.overtakeAfter, b.send = 2, rpc.MaxBatchItems, rpc.BatchPatience, b.sendAll
	return b
}

func (b *batches) conn(server string) grpc.ClientConnInterface {
	if b.off {
		return b.pool.Conn(server)
	}
	return batchConn{b.pool.Conn(server), b, server}
}

type batchConn struct {
	grpc.ClientConnInterface
	batches *batches
	server  string
}

// Invoke has gRPC's signature, which is why its messages are of any type.
func (c batchConn) Invoke(ctx context.Context, method string, request, reply any, options ...grpc.CallOption) error {
	alone := func() error { return c.ClientConnInterface.Invoke(ctx, method, request, reply, options...) }
	in, _ := request.(proto.Message)
	out, _ := reply.(proto.Message)
	_, bounded := ctx.Deadline()
	if _, own := metadata.FromOutgoingContext(ctx); own || !bounded || !rpc.Batchable(method) || proto.Size(in) > rpc.MaxBatchItemBytes {
		return alone()
	}
	to := destination{c.server, method}
	if l, free := c.batches.enter(to); free {
		defer c.batches.leave(to, l)
		return alone()
	}
	encoded, err := proto.Marshal(in)
	if err != nil {
		return alone()
	}
	traced, span := rpc.StartCall(ctx, method, c.server)
	outcome, err := c.batches.await(ctx, to, batched{encoded, tracing.Save(traced)}, func(sent bool) error { return rpc.Abandoned(ctx, c.server, sent) })
	span.Set("rootmeta.sent", "in a batch")
	span.End(cmp.Or(outcome.GetError().GetKind(), rpc.Outcome(err)))
	switch {
	case err != nil:
		return err
	case outcome == nil:
		return alone()
	case outcome.GetTooLarge():
		return afterStart(alone())
	case outcome.GetError() != nil:
		return rpc.Error(outcome.GetError())
	}
	return proto.Unmarshal(outcome.GetReply(), out)
}

// afterStart keeps an error from saying that nothing was done.
func afterStart(err error) error {
	if errors.Is(err, region.ErrUnavailable) || errors.Is(err, region.ErrStaleRoute) {
		return region.Errorf(region.ErrUnknownOutcome, "%v", err)
	}
	return err
}

var errNoOutcome = region.Errorf(region.ErrUnknownOutcome, "the server has left a call of a batch unanswered")

func (b *batches) sendAll(ctx context.Context, to destination, items []*item[batched, wire.BatchResponse_Outcome], free func()) {
	request := &wire.BatchRequest{Method: to.method, Requests: make([][]byte, len(items))}
	for i, it := range items {
		if request.Requests[i] = it.request.encoded; it.request.trace != "" {
			if request.Traces == nil {
				request.Traces = make([]string, len(items))
			}
			request.Traces[i] = it.request.trace
		}
	}
	run := func(request *wire.BatchRequest) (ticket string, _ error) {
		reply, err := wire.NewBatchesClient(b.pool.Conn(to.server)).Run(ctx, request)
		for _, o := range reply.GetOutcomes() {
			if i := int(o.GetIndex()); i < len(items) && items[i] != nil {
				items[i].finish(o, nil)
				items[i] = nil
			}
		}
		return reply.GetTicket(), err
	}
	ticket, err := run(request)
	free()
	for ticket != "" {
		if ticket, err = run(&wire.BatchRequest{Ticket: ticket}); err != nil {
			err = region.Errorf(region.ErrUnknownOutcome, "%v", err)
		}
	}
	if err = cmp.Or(err, errNoOutcome); errors.Is(err, region.ErrDenied) {
		err = nil // Alone, each is told what it lacks.
	}
	for _, it := range items {
		if it != nil {
			it.finish(nil, err)
		}
	}
}
