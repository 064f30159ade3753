package rpc

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rootmeta/rootmeta/internal/base/lazy"
	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/wire"
)

// A batchStream is the client's end of Batches.Carry. One goroutine sends and another receives, so that a caller never
// waits for the network in a way that its context cannot end.
type batchStream struct {
	address string
	ctx     context.Context
	cancel  context.CancelFunc
	news    chan struct{} // tells the sender that there is something to send
	open    atomic.Bool   // It takes calls. This is set under mu.

	mu       sync.Mutex
	retired  bool
	queue    []*batchedCall
	canceled []uint64
	sent     map[uint64]*batchedCall // and unanswered, by number
	next     uint64
	bytes    int // of the requests that are queued or sent
	waiting  int // callers
}

type batchedCall struct {
	method   wire.CallBatch_Method
	request  []byte
	trace    string
	deadline time.Time
	done     chan struct{}

	// These are under the stream's mu until done is closed.
	batch     *sentBatch // nil until it is sent
	abandoned bool
	reply     []byte
	err       error
}

// A sentBatch has one context on the server, which ends when none of its calls is wanted any more.
type sentBatch struct {
	first              uint64
	unanswered, wanted int
}

func newBatchStream(of caller) *batchStream {
	ctx := context.Background()
	if of.relayed {
		ctx = Relaying(ctx, of.token)
	}
	s := &batchStream{address: of.address, news: make(chan struct{}, 1), sent: map[uint64]*batchedCall{}}
	s.ctx, s.cancel = context.WithCancel(ctx)
	return s
}

// invoke returns a call's encoded reply. If that was not taken, nothing has been sent.
func (s *batchStream) invoke(ctx context.Context, call *batchedCall) (reply []byte, taken bool, err error) {
	if !s.enqueue(call) {
		return nil, false, nil
	}
	if !lazy.Await(ctx, call.done) && s.abandon(call) {
		return nil, true, callError(status.FromContextError(ctx.Err()).Err(), s.address, call.batch != nil)
	}
	return call.reply, call.batch != nil, call.err
}

func (s *batchStream) enqueue(call *batchedCall) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.open.Load() || len(s.queue)+len(s.sent) == MaxBatchedCalls || s.bytes >= maxBatchedBytes {
		return false
	}
	s.queue = append(s.queue, call)
	s.bytes += len(call.request)
	s.waiting++
	if len(s.queue) == 1 {
		s.wakeSender()
	}
	return true
}

func (s *batchStream) wakeSender() {
	select {
	case s.news <- struct{}{}:
	default:
	}
}

// abandon fails if the call has ended meanwhile.
func (s *batchStream) abandon(call *batchedCall) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if wait.Closed(call.done) {
		return false
	}
	call.abandoned = true
	if call.batch == nil {
		s.queue = slices.DeleteFunc(s.queue, func(other *batchedCall) bool { return other == call })
		s.bytes -= len(call.request)
	}
	s.forget(call)
	return true
}

// forget notes that nobody waits for a call any more. It needs mu.
func (s *batchStream) forget(call *batchedCall) {
	if b := call.batch; b != nil {
		if b.wanted--; b.wanted == 0 && b.unanswered > 0 {
			s.canceled = append(s.canceled, b.first)
			s.wakeSender()
		}
	}
	if s.waiting--; s.waiting == 0 && s.retired {
		s.cancel()
	}
}

// retire lets no more calls in, and ends the stream once nobody waits.
func (s *batchStream) retire() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open.Store(false)
	if s.retired = true; s.waiting == 0 {
		s.cancel()
	}
}

// run opens the stream, and returns when that has ended. If it cannot be opened, each call finds out why by going alone.
func (s *batchStream) run(pool *Pool) {
	defer s.cancel()
	stream, err := wire.NewBatchesClient(pool.Conn(s.address)).Carry(s.ctx)
	if err != nil {
		return
	}
	if greeting, err := stream.Recv(); err != nil || greeting.GetClosing() {
		return
	}
	s.mu.Lock()
	s.open.Store(!s.retired)
	s.mu.Unlock()
	pool.streams.Go(func() { s.send(stream) })
	for {
		replies, err := stream.Recv()
		if err != nil {
			s.fail(err)
			return
		}
		if s.deliver(replies); replies.GetClosing() {
			s.retire()
		}
	}
}

func (s *batchStream) send(stream wire.Batches_CarryClient) {
	for {
		select {
		case <-s.news:
		case <-s.ctx.Done():
			return
		}
		if batch := s.take(); batch != nil && stream.Send(batch) != nil {
			return // The receiver is told why.
		}
	}
}

// take returns all that there is to send, or nil.
func (s *batchStream) take() *wire.CallBatch {
	s.mu.Lock()
	Gather(&s.mu, func() int { return len(s.queue) })
	defer s.mu.Unlock()
	n := len(s.queue)
	if n == 0 && len(s.canceled) == 0 {
		return nil
	}
	batch := &wire.CallBatch{Methods: make([]wire.CallBatch_Method, n), Requests: make([][]byte, n), Canceled: s.canceled}
	sent, last := &sentBatch{first: s.next, unanswered: n, wanted: n}, time.Time{}
	for i, call := range s.queue {
		batch.Methods[i], batch.Requests[i] = call.method, call.request
		if call.trace != "" {
			if batch.Traces == nil {
				batch.Traces = make([]string, n)
			}
			batch.Traces[i] = call.trace
		}
		if call.deadline.After(last) {
			last = call.deadline
		}
		call.batch, s.sent[s.next] = sent, call
		s.next++
	}
	batch.TimeoutMicros = max(0, time.Until(last).Microseconds()+1)
	clear(s.queue)
	s.queue, s.canceled = s.queue[:0], nil
	return batch
}

func (s *batchStream) deliver(replies *wire.ReplyBatch) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, number := range replies.GetNumbers() {
		call := s.sent[number]
		if call == nil || i >= len(replies.GetReplies()) {
			continue
		}
		delete(s.sent, number)
		s.bytes -= len(call.request)
		if call.batch.unanswered--; call.abandoned {
			continue
		}
		call.reply, call.err = replies.GetReplies()[i], Error(replies.GetErrors()[number])
		close(call.done)
		s.forget(call)
	}
}

// fail ends every call. Whatever broke the stream, one that was sent may have been carried out.
func (s *batchStream) fail(cause error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open.Store(false)
	err := callError(status.Error(codes.Unavailable, status.Convert(cause).Message()), s.address, true)
	for _, call := range s.sent {
		if !call.abandoned {
			call.err = err
			close(call.done)
		}
	}
	for _, call := range s.queue {
		close(call.done)
	}
	s.sent, s.queue = nil, nil
}

// Gather yields for as long as that makes a queue grow, so that goroutines which are only waiting for a core get into its
// next batch. The caller holds the queue's lock, which Gather lets go of meanwhile. The queue must have a bound.
func Gather(mu *sync.Mutex, queued func() int) {
	for n := 0; n < queued(); {
		n = queued()
		mu.Unlock()
		runtime.Gosched()
		mu.Lock()
	}
}
