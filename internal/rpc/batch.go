package rpc

// A gRPC call costs more than a get, a write or a lookup does. So a busy client sends those over a stream, on which all
// that wait at one moment are one message. Each keeps its own request id, rights, limits and outcome: a server puts it
// through the same interceptors and handler as one that came alone, and answers it as soon as it ends.
//
// A stream is only ever a short cut. No call waits for one to open, and a call goes alone if it finds none, or no room.

import (
	"context"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/internal/base/tracing"
	"github.com/rootmeta/rootmeta/internal/wire"
)

// The limits of a stream of batches.
const (
	MaxBatchedCalls        = 1024 // that are unanswered
	MaxBatchedRequestBytes = 8 << 10
	// maxBatchedBytes is for the requests that are unanswered. A stream's window is small, so more would queue behind it.
	maxBatchedBytes = 256 << 10
)

const (
	// A stream takes calls for this long, so it carries no token that was replaced much earlier, and an idle client has none.
	streamLife = time.Second
	// It is opened by the last of so many calls within that time.
	busyCalls = 8
)

// Batchable has the methods that can go in a batch. All are safe to send twice.
var Batchable = map[string]wire.CallBatch_Method{
	wire.Rows_Get_FullMethodName:        wire.CallBatch_METHOD_ROWS_GET,
	wire.Rows_Write_FullMethodName:      wire.CallBatch_METHOD_ROWS_WRITE,
	wire.Objects_Call_FullMethodName:    wire.CallBatch_METHOD_OBJECTS_CALL,
	wire.Objects_Deliver_FullMethodName: wire.CallBatch_METHOD_OBJECTS_DELIVER,
	wire.Index_Lookup_FullMethodName:    wire.CallBatch_METHOD_INDEX_LOOKUP,
}

// Harmless is a dial option which says that the others need not see each call, and take nothing from its context but
// what [Relayed] does. Unless that is known, a pool that has any does not batch.
type Harmless struct{ grpc.EmptyDialOption }

// Near is a dial option which names the servers that are quicker to call alone: those of the caller's own process.
type Near struct {
	grpc.EmptyDialOption
	Has func(address string) bool
}

// Batching is [Pool.Conn] for calls that may share a stream.
func (p *Pool) Batching(address string) grpc.ClientConnInterface {
	if !p.batches || p.Alive != nil || p.near != nil && p.near(address) {
		return p.Conn(address)
	}
	return batchingConn{conn{p, address}}
}

type batchingConn struct{ conn }

// Invoke has gRPC's signature, which is why its messages are of any type.
func (c batchingConn) Invoke(ctx context.Context, method string, request, reply any, options ...grpc.CallOption) error {
	in, _ := request.(proto.Message)
	out, _ := reply.(proto.Message)
	if stream, call := c.prepare(ctx, method, in); stream != nil {
		traced, span := StartCall(ctx, method, c.address)
		span.Set("rootmeta.sent", "in a batch")
		call.trace = tracing.Save(traced)
		encoded, taken, err := stream.invoke(ctx, call)
		span.End(Outcome(err))
		if err != nil {
			return err
		} else if taken {
			return proto.Unmarshal(encoded, out)
		}
	}
	return c.conn.Invoke(ctx, method, request, reply, options...)
}

// prepare returns no stream if the call has to go alone.
func (c batchingConn) prepare(ctx context.Context, method string, request proto.Message) (*batchStream, *batchedCall) {
	kind, batchable := Batchable[method]
	deadline, bounded := ctx.Deadline()
	if _, own := metadata.FromOutgoingContext(ctx); own || !bounded || !batchable || ctx.Err() != nil {
		return nil, nil
	}
	if proto.Size(request) > MaxBatchedRequestBytes {
		return nil, nil
	}
	to := caller{address: c.address}
	to.token, to.relayed = Relayed(ctx, method)
	stream := c.pool.stream(to)
	if stream == nil {
		return nil, nil
	}
	encoded, err := proto.MarshalOptions{UseCachedSize: true}.Marshal(request)
	if err != nil {
		return nil, nil
	}
	return stream, &batchedCall{method: kind, request: encoded, deadline: deadline, done: make(chan struct{})}
}

// A caller is whoever may share a stream: a pool's own calls to one server, or those that it makes there for one token.
type caller struct {
	address, token string
	relayed        bool
}

// A period is a caller's calls within one streamLife.
type period struct {
	calls  int
	end    *time.Timer
	stream *batchStream // nil until they are many
}

// stream counts a call, and returns the stream that it may use, if any.
func (p *Pool) stream(of caller) *batchStream {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := p.periods[of]
	if now == nil {
		if p.conns == nil || len(p.periods) == maxPeriods {
			return nil
		}
		now = &period{end: time.AfterFunc(streamLife, func() { p.endPeriod(of) })}
		p.periods[of] = now
	}
	if now.calls++; now.calls == busyCalls {
		now.stream = newBatchStream(of)
		p.streams.Go(func() { now.stream.run(p) })
	}
	if now.stream == nil || !now.stream.open.Load() {
		return nil
	}
	return now.stream
}

// maxPeriods bounds what callers with made-up tokens can have a gateway remember.
const maxPeriods = 4096

func (p *Pool) endPeriod(of caller) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if ended := p.periods[of]; ended != nil && ended.stream != nil {
		ended.stream.retire()
	}
	delete(p.periods, of)
}
