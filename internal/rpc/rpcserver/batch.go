package rpcserver

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/internal/base/tracing"
	"github.com/rootmeta/rootmeta/internal/base/workers"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// Batches is a registrar that also answers batches of the methods that are registered through it.
type Batches struct {
	wire.UnimplementedBatchesServer
	next        grpc.ServiceRegistrar
	interceptor grpc.UnaryServerInterceptor
	methods     map[wire.CallBatch_Method]method
	workers     workers.Set
	closing     context.Context
	close       context.CancelFunc
}

// A method has gRPC's types, whose services and messages are of any.
type method struct {
	service any
	handler grpc.MethodHandler
}

// NewBatches registers the service Batches. The interceptors must be those that the server has for a call that comes alone.
func NewBatches(next grpc.ServiceRegistrar, interceptors ...grpc.UnaryServerInterceptor) *Batches {
	s := &Batches{next: next, interceptor: chain(keepKinds, interceptors), methods: map[wire.CallBatch_Method]method{}}
	s.closing, s.close = context.WithCancel(context.Background())
	wire.RegisterBatchesServer(next, s)
	return s
}

// chain has gRPC's signatures, which is why its messages are of any type.
func chain(first grpc.UnaryServerInterceptor, others []grpc.UnaryServerInterceptor) grpc.UnaryServerInterceptor {
	if len(others) == 0 {
		return first
	}
	rest := chain(others[0], others[1:])
	return func(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
		return first(ctx, request, info, func(ctx context.Context, request any) (any, error) { return rest(ctx, request, info, handler) })
	}
}

// RegisterService is for before the first call.
func (s *Batches) RegisterService(desc *grpc.ServiceDesc, service any) {
	for _, m := range desc.Methods {
		if kind, ok := rpc.Batchable["/"+desc.ServiceName+"/"+m.MethodName]; ok {
			s.methods[kind] = method{service, m.Handler}
		}
	}
	s.next.RegisterService(desc, service)
}

// Close asks the clients to end their streams. What they have sent is still answered, until the server stops.
func (s *Batches) Close() {
	s.close()
	s.workers.Close()
}

type batchedKey struct{}

// Batched reports whether a call came in a batch. Its request is then small, and has been read already.
func Batched(ctx context.Context) bool { return ctx.Value(batchedKey{}) != nil }

// AsBatched marks the context of calls whose requests are as small as a batch's, and are in memory already.
func AsBatched(ctx context.Context) context.Context {
	return context.WithValue(ctx, batchedKey{}, true)
}

// Carry implements [wire.BatchesServer]. It returns only when its calls have.
func (s *Batches) Carry(stream wire.Batches_CarryServer) error {
	ctx, cancel := context.WithCancel(AsBatched(stream.Context()))
	defer cancel()
	c := &carrier{Batches: s, stream: stream, batches: map[uint64]*batch{}}
	if err := stream.Send(&wire.ReplyBatch{Closing: s.closing.Err() != nil}); err != nil {
		return err
	}
	defer c.running.Wait()
	c.running.Add(1)
	stop := context.AfterFunc(s.closing, c.sayClosing)
	defer func() {
		if stop() {
			c.running.Done()
		}
	}()
	for {
		calls, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err == nil {
			err = c.start(ctx, calls)
		}
		if err != nil {
			cancel()
			return err
		}
	}
}

// A carrier is the server's end of one stream.
type carrier struct {
	*Batches
	stream  wire.Batches_CarryServer
	running sync.WaitGroup // whoever may still send

	mu         sync.Mutex
	next       uint64
	unanswered int
	batches    map[uint64]*batch // those with a call that runs, by the number of their first
	outcomes   []outcome         // to be sent
	sending    bool
	toClose    bool
}

type batch struct {
	calls   *wire.CallBatch
	first   uint64
	running int
	ctx     context.Context
	cancel  context.CancelFunc
}

type outcome struct {
	number uint64
	reply  []byte
	err    *wire.Error
	sent   func() // nil unless the reply is [Tracked]
}

func (c *carrier) start(ctx context.Context, calls *wire.CallBatch) error {
	n := len(calls.GetRequests())
	if len(calls.GetMethods()) != n || len(calls.GetTraces()) != 0 && len(calls.GetTraces()) != n {
		return region.Errorf(region.ErrInvalid, "a batch has a method for each of its calls, and a trace for each or for none")
	}
	if slices.ContainsFunc(calls.GetRequests(), func(r []byte) bool { return len(r) > rpc.MaxBatchedRequestBytes }) {
		return region.Errorf(region.ErrInvalid, "a request of a batch is too large; the limit is %d bytes", rpc.MaxBatchedRequestBytes)
	}
	b, err := c.add(ctx, calls)
	if err != nil {
		return err
	}
	c.running.Add(n)
	for i := range n {
		c.workers.Go(func() {
			defer c.running.Done()
			c.finish(b, c.call(b, i))
		})
	}
	return nil
}

// add numbers the calls of a batch, if it has any, and cancels the earlier batches that it names.
func (c *carrier) add(ctx context.Context, calls *wire.CallBatch) (*batch, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, first := range calls.GetCanceled() {
		if b := c.batches[first]; b != nil {
			b.cancel()
		}
	}
	b := &batch{calls: calls, first: c.next, running: len(calls.GetRequests())}
	if c.unanswered += b.running; c.unanswered > rpc.MaxBatchedCalls {
		return nil, region.Errorf(region.ErrInvalid, "a stream has too many calls unanswered; the limit is %d", rpc.MaxBatchedCalls)
	}
	if b.running > 0 {
		const longest = 100 * 365 * 24 * time.Hour // More would overflow.
		timeout := time.Duration(min(max(calls.GetTimeoutMicros(), 0), longest.Microseconds())) * time.Microsecond
		b.ctx, b.cancel = context.WithTimeout(ctx, timeout)
		c.batches[b.first] = b
		c.next += uint64(b.running)
	}
	return b, nil
}

func (c *carrier) call(b *batch, i int) outcome {
	o, ctx := outcome{number: b.first + uint64(i)}, b.ctx
	m, known := c.methods[b.calls.GetMethods()[i]]
	if !known {
		o.err = rpc.WireError(region.Errorf(region.ErrUnavailable, "this node does not answer %v", b.calls.GetMethods()[i]))
		return o
	}
	if traces := b.calls.GetTraces(); len(traces) > 0 {
		ctx = tracing.Resume(ctx, traces[i])
	}
	reply, err := m.handler(m.service, ctx, func(into any) error {
		request, _ := into.(proto.Message)
		if err := proto.Unmarshal(b.calls.GetRequests()[i], request); err != nil {
			return region.Errorf(region.ErrInvalid, "a request of a batch cannot be decoded: %v", err)
		}
		return nil
	}, c.interceptor)
	if tracked, ok := reply.(Tracked); ok {
		reply, o.sent = tracked.Message, tracked.Sent
	}
	if message, ok := reply.(proto.Message); ok && err == nil {
		o.reply, err = proto.Marshal(message)
	}
	if !rpc.HasKind(err) && (errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded)) {
		err = region.Errorf(region.ErrUnknownOutcome, "%v", err) // as the caller of a call that came alone would take it
	}
	o.err = rpc.WireError(err)
	return o
}

func (c *carrier) finish(b *batch, o outcome) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if b.running--; b.running == 0 {
		b.cancel()
		delete(c.batches, b.first)
	}
	c.outcomes = append(c.outcomes, o)
	c.flush()
}

func (c *carrier) sayClosing() {
	defer c.running.Done()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.toClose = true
	c.flush()
}

// flush sends until there is nothing left, unless another goroutine is doing so. It needs mu, and lets go of it meanwhile.
func (c *carrier) flush() {
	if c.sending {
		return
	}
	c.sending = true
	for len(c.outcomes) > 0 || c.toClose {
		if len(c.batches) > 0 {
			rpc.Gather(&c.mu, func() int { return len(c.outcomes) })
		}
		message := c.take()
		c.mu.Unlock()
		_ = c.stream.SendMsg(message) // If the stream has broken, Recv fails too.
		c.mu.Lock()
	}
	c.sending = false
}

// take returns about a page of outcomes. It needs mu.
func (c *carrier) take() proto.Message {
	n, bytes := 0, 0
	for ; n < len(c.outcomes) && bytes < rpc.PageBytes; n++ {
		bytes += len(c.outcomes[n].reply)
	}
	replies := &wire.ReplyBatch{Numbers: make([]uint64, n), Replies: make([][]byte, n), Closing: c.toClose}
	var tracked []func()
	for i, o := range c.outcomes[:n] {
		replies.Numbers[i], replies.Replies[i] = o.number, o.reply
		if o.err != nil {
			if replies.Errors == nil {
				replies.Errors = map[uint64]*wire.Error{}
			}
			replies.Errors[o.number] = o.err
		}
		if o.sent != nil {
			tracked = append(tracked, o.sent)
		}
	}
	c.outcomes, c.unanswered, c.toClose = slices.Delete(c.outcomes, 0, n), c.unanswered-n, false
	if len(tracked) == 0 {
		return replies
	}
	return Tracked{Message: replies, Sent: func() {
		for _, sent := range tracked {
			sent()
		}
	}}
}
