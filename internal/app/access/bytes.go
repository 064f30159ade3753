package access

// gRPC has read a whole request before an interceptor sees it, which is too late to spare the memory, and
// a refusal then wastes the reading. So a request that can be large first waits for room, unread:
// flow control keeps all but its first few bytes with its sender.

import (
	"context"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/region"
)

// A size says what about a method can be large.
type size int

const (
	small size = iota
	largeRequest
	largeReply
)

const (
	maxWaitingRequests = 1024
	// A request waits this long for room, or half the time that it has left.
	roomPatience = time.Second
	// A request that is being read counts as the largest of late, and as at least a part in minGuessShare
	// of the budget. After guessFor it no longer counts, so that slow senders cannot keep the others out.
	minGuessShare = 8
	guessFor      = 250 * time.Millisecond
)

// A byteBudget counts the bytes of requests, from when they are read until they are answered.
// One request may overdraw it, since its size is known only once it is read.
type byteBudget struct {
	limit int64

	mu           sync.Mutex
	used, recent int64
	waiting      []chan int64 // oldest first; each is sent what has been taken for it
}

func newByteBudget(limit int64) *byteBudget { return &byteBudget{limit: limit} }

// takeGuess needs mu.
func (b *byteBudget) takeGuess() int64 {
	guess := max(b.recent, b.limit/minGuessShare)
	b.used += guess
	return guess
}

// reserve waits for room, and returns the bytes that it has taken.
func (b *byteBudget) reserve(ctx context.Context) (int64, error) {
	b.mu.Lock()
	if b.used < b.limit && len(b.waiting) == 0 {
		defer b.mu.Unlock()
		return b.takeGuess(), nil
	}
	if len(b.waiting) == maxWaitingRequests {
		b.mu.Unlock()
		return 0, b.refusal()
	}
	turn := make(chan int64, 1)
	b.waiting = append(b.waiting, turn)
	b.mu.Unlock()

	patience := roomPatience
	if deadline, ok := ctx.Deadline(); ok {
		patience = min(patience, time.Until(deadline)/2)
	}
	timer := time.NewTimer(patience)
	defer timer.Stop()
	select {
	case taken := <-turn:
		return taken, nil
	case <-timer.C:
	case <-ctx.Done():
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if i := slices.Index(b.waiting, turn); i >= 0 {
		b.waiting = slices.Delete(b.waiting, i, i+1)
		return 0, b.refusal()
	}
	return <-turn, nil
}

func (b *byteBudget) refusal() error {
	return region.Errorf(region.ErrUnavailable, "the server is overloaded: it has its limit of %d MiB of requests in flight", b.limit>>20)
}

// exchange gives back some bytes, and takes those of a request that has been read, if any.
func (b *byteBudget) exchange(back, read int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.used += read - back; read > 0 {
		b.recent = max(read, b.recent-b.recent/8)
	}
	for len(b.waiting) > 0 && b.used < b.limit {
		b.waiting[0] <- b.takeGuess()
		b.waiting = b.waiting[1:]
	}
}

// Weighing returns a registrar whose methods admit large requests by their bytes. The cluster's own
// nodes do not wait, so that users cannot hold up a failover. refused is told of each that is turned away.
func (l *Limiter) Weighing(server grpc.ServiceRegistrar, refused func(method string, err error)) grpc.ServiceRegistrar {
	return weighing{server, l, refused}
}

type weighing struct {
	server  grpc.ServiceRegistrar
	limiter *Limiter
	refused func(method string, err error)
}

// RegisterService has gRPC's signatures, which are why it has values of any type.
func (w weighing) RegisterService(desc *grpc.ServiceDesc, service any) {
	weighed := *desc
	weighed.Methods = slices.Clone(desc.Methods)
	for i, m := range desc.Methods {
		name := "/" + desc.ServiceName + "/" + m.MethodName
		if methods[name].size != largeRequest {
			continue
		}
		weighed.Methods[i].Handler = func(service any, ctx context.Context, decode func(any) error, interceptor grpc.UnaryServerInterceptor) (any, error) {
			if w.limiter.fromNode(ctx) {
				return m.Handler(service, ctx, decode, interceptor)
			}
			budget := w.limiter.bytes
			if methods[name].class == classRelays {
				budget = w.limiter.relayBytes
			}
			guess, err := budget.reserve(ctx)
			if err != nil {
				w.refused(name, err)
				return nil, rpc.Portable(err)
			}
			var bytes int64
			defer func() { budget.exchange(bytes, 0) }()
			return m.Handler(service, ctx, func(request any) error {
				slow := time.AfterFunc(guessFor, func() { budget.exchange(guess, 0) })
				err := decode(request)
				if message, ok := request.(proto.Message); ok {
					bytes = int64(proto.Size(message))
				}
				if slow.Stop() {
					budget.exchange(guess, bytes)
				} else {
					budget.exchange(0, bytes)
				}
				return err
			}, interceptor)
		}
	}
	w.server.RegisterService(&weighed, service)
}
