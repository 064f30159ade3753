package rpcserver

import (
	"context"
	"crypto/rand"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/internal/base/tracing"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

const (
	// maxReplyBytes is for all the replies of a batch, which are held until they are asked for.
	maxReplyBytes = 256 << 10
	// Past maxTickets, a batch waits for all its calls.
	maxTickets = 1024
	maxRounds  = 4 // of patience
	ticketLife = 2 * time.Second
	// Idle workers keep their grown stacks, which a new goroutine for each call would grow again.
	maxIdleWorkers = 256
)

// Batches is a registrar that also answers batches of the methods that are registered through it.
type Batches struct {
	next    grpc.ServiceRegistrar
	methods map[string]method
	ctx     context.Context
	cancel  context.CancelFunc
	jobs    chan job
	idle    atomic.Int32
	workers sync.WaitGroup // added to under starting, while ctx lasts

	starting sync.RWMutex
	mu       sync.Mutex
	tickets  map[string]*run
}

// A method has gRPC's types, whose services and messages are of any.
type method struct {
	service any
	handler grpc.MethodHandler
}

// A run is a batch at work.
type run struct {
	method
	ctx         context.Context
	cancel      context.CancelFunc
	interceptor grpc.UnaryServerInterceptor
	expiry      *time.Timer

	mu          sync.Mutex
	ready       []*wire.BatchResponse_Outcome
	left, bytes int
	news        chan struct{} // is sent to when ready gets its first outcome
	ended       chan struct{}
}

type job struct {
	run     *run
	index   int
	request []byte
	trace   string
}

// NewBatches registers the service Batches.
func NewBatches(next grpc.ServiceRegistrar) *Batches {
	s := &Batches{next: next, methods: map[string]method{}, jobs: make(chan job), tickets: map[string]*run{}}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	desc := wire.Batches_ServiceDesc
	desc.Methods = []grpc.MethodDesc{{MethodName: desc.Methods[0].MethodName, Handler: s.handle}}
	next.RegisterService(&desc, wire.UnimplementedBatchesServer{})
	return s
}

// RegisterService is for before the first call.
func (s *Batches) RegisterService(desc *grpc.ServiceDesc, service any) {
	for _, m := range desc.Methods {
		if name := "/" + desc.ServiceName + "/" + m.MethodName; rpc.Batchable(name) {
			s.methods[name] = method{service, m.Handler}
		}
	}
	s.next.RegisterService(desc, service)
}

// Close cancels the calls that are running, and waits for them.
func (s *Batches) Close() {
	s.starting.Lock()
	s.cancel()
	s.starting.Unlock()
	s.workers.Wait()
}

// handle is not generated, because it needs the interceptor for each call. The batch itself only shows that it may be let in.
func (s *Batches) handle(_ any, ctx context.Context, decode func(any) error, interceptor grpc.UnaryServerInterceptor) (any, error) {
	request := &wire.BatchRequest{}
	err := decode(request)
	if err == nil && interceptor != nil {
		_, err = interceptor(ctx, request, &grpc.UnaryServerInfo{FullMethod: wire.Batches_Run_FullMethodName}, func(context.Context, any) (any, error) { return nil, nil })
	}
	if err != nil {
		return nil, err
	}
	r, err := s.find(ctx, request, interceptor)
	if err != nil {
		return nil, rpc.Portable(err)
	}
	reply, err := s.collect(ctx, r)
	return reply, rpc.Portable(err)
}

// find starts a batch, or takes up the one that a ticket stands for.
func (s *Batches) find(ctx context.Context, request *wire.BatchRequest, interceptor grpc.UnaryServerInterceptor) (*run, error) {
	if request.GetTicket() != "" {
		if r := s.redeem(request.GetTicket()); r != nil {
			r.expiry.Stop()
			return r, nil
		}
		return nil, region.Errorf(region.ErrUnknownOutcome, "the rest of a batch was asked for too late")
	}
	m, known := s.methods[request.GetMethod()]
	requests := request.GetRequests()
	if !known || len(requests) == 0 || len(requests) > rpc.MaxBatchItems || slices.ContainsFunc(requests, func(r []byte) bool { return len(r) > rpc.MaxBatchItemBytes }) {
		return nil, region.Errorf(region.ErrInvalid, "a batch has 1 to %d gets, writes or calls, each of up to %d bytes", rpc.MaxBatchItems, rpc.MaxBatchItemBytes)
	}
	traces := request.GetTraces()
	if len(traces) > 0 && len(traces) != len(requests) {
		return nil, region.Errorf(region.ErrInvalid, "a batch has a trace for each of its calls, or none")
	}
	s.starting.RLock()
	defer s.starting.RUnlock()
	if s.ctx.Err() != nil {
		return nil, region.Errorf(region.ErrUnavailable, "the node is stopping")
	}
	r := &run{method: m, interceptor: interceptor, left: len(requests), news: make(chan struct{}, 1), ended: make(chan struct{})}
	var cancel context.CancelFunc
	if deadline, ok := ctx.Deadline(); ok {
		r.ctx, cancel = context.WithDeadline(context.WithoutCancel(ctx), deadline)
	} else {
		r.ctx, cancel = context.WithCancel(context.WithoutCancel(ctx))
	}
	stop := context.AfterFunc(s.ctx, cancel)
	r.cancel = func() {
		stop()
		cancel()
	}
	for i, encoded := range requests {
		j := job{run: r, index: i, request: encoded}
		if len(traces) > 0 {
			j.trace = traces[i]
		}
		select {
		case s.jobs <- j:
		default:
			first := j // Only a job that needs a new worker goes to the heap.
			s.workers.Go(func() { s.work(first) })
		}
	}
	return r, nil
}

func (s *Batches) work(j job) {
	for j.do(); s.idle.Add(1) <= maxIdleWorkers; j.do() {
		select {
		case j = <-s.jobs:
			s.idle.Add(-1)
		case <-s.ctx.Done():
			return
		}
	}
	s.idle.Add(-1)
}

func (j job) do() {
	r, o := j.run, &wire.BatchResponse_Outcome{Index: uint32(j.index)}
	reply, err := r.handler(r.service, tracing.Resume(r.ctx, j.trace), func(into any) error {
		request, _ := into.(proto.Message)
		if err := proto.Unmarshal(j.request, request); err != nil {
			return region.Errorf(region.ErrInvalid, "a request of a batch cannot be decoded: %v", err)
		}
		return nil
	}, r.interceptor)
	if message, ok := reply.(proto.Message); ok && err == nil {
		o.Reply, err = proto.Marshal(message)
	}
	o.Error = rpc.WireError(err)
	r.mu.Lock()
	defer r.mu.Unlock()
	if o.TooLarge = r.bytes+len(o.GetReply()) > maxReplyBytes; o.GetTooLarge() {
		o.Reply = nil
	}
	r.ready, r.bytes, r.left = append(r.ready, o), r.bytes+len(o.GetReply()), r.left-1
	if r.left == 0 {
		close(r.ended)
	}
	if len(r.ready) == 1 {
		r.news <- struct{}{}
	}
}

// collect waits for one outcome, and then for as long as others keep coming.
func (s *Batches) collect(ctx context.Context, r *run) (*wire.BatchResponse, error) {
	select {
	case <-r.news:
	case <-ctx.Done():
		r.cancel()
		return nil, region.Errorf(region.ErrUnknownOutcome, "%v", ctx.Err())
	}
	pause := time.NewTicker(rpc.BatchPatience)
	defer pause.Stop()
	for reply, before, rounds := (&wire.BatchResponse{}), 1, 1; ; rounds++ {
		select {
		case <-r.ended:
		case <-pause.C:
		}
		r.mu.Lock()
		if r.left == 0 {
			r.cancel()
		} else if len(r.ready) == before || rounds >= maxRounds {
			reply.Ticket = s.issue(r)
		}
		if before = len(r.ready); r.left == 0 || reply.GetTicket() != "" {
			reply.Outcomes, r.ready = r.ready, nil
		}
		if r.mu.Unlock(); len(reply.GetOutcomes()) > 0 {
			return reply, nil
		}
	}
}

// issue returns a ticket, if there is room for one.
func (s *Batches) issue(r *run) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.tickets) == maxTickets {
		return ""
	}
	ticket := rand.Text()
	s.tickets[ticket], r.expiry = r, time.AfterFunc(ticketLife, func() {
		if s.redeem(ticket) != nil {
			r.cancel()
		}
	})
	return ticket
}

func (s *Batches) redeem(ticket string) *run {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := s.tickets[ticket]
	delete(s.tickets, ticket)
	return r
}
