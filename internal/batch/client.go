package batch

import (
	"cmp"
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// A Client gathers the calls that go through one pool.
type Client struct {
	pool    *rpc.Pool
	off     bool
	senders sync.WaitGroup

	mu    sync.Mutex
	lanes map[destination]*lane // those with a call in flight; nil once closed
}

type destination struct{ server, method string }

type lane struct {
	calls int
	queue []*item
	stall *time.Timer // runs while there is a queue
}

// An item is a call that waits. If it is done with neither an outcome nor an error, it has to go alone.
type item struct {
	request  []byte
	deadline time.Time
	done     chan struct{}
	outcome  *wire.BatchResponse_Outcome
	err      error
}

// NewClient takes the options that the pool was made with.
func NewClient(pool *rpc.Pool, options []grpc.DialOption) *Client {
	harmless := slices.ContainsFunc(options, func(o grpc.DialOption) bool {
		_, is := o.(Harmless)
		return is
	})
	return &Client{pool: pool, off: len(options) > 0 && !harmless, lanes: map[destination]*lane{}}
}

// Close returns when no goroutine is left. The pool must be closed first.
func (c *Client) Close() {
	c.mu.Lock()
	for _, l := range c.lanes {
		for len(l.queue) > 0 {
			finish(l.take(), nil)
		}
	}
	c.lanes = nil
	c.mu.Unlock()
	c.senders.Wait()
}

// Conn is [rpc.Pool.Conn].
func (c *Client) Conn(server string) grpc.ClientConnInterface {
	if c.off {
		return c.pool.Conn(server)
	}
	return conn{c.pool.Conn(server), c, server}
}

type conn struct {
	grpc.ClientConnInterface
	client *Client
	server string
}

// Invoke has gRPC's signature, which is why its messages are of any type.
func (c conn) Invoke(ctx context.Context, method string, request, reply any, options ...grpc.CallOption) error {
	alone := func() error { return c.ClientConnInterface.Invoke(ctx, method, request, reply, options...) }
	in, _ := request.(proto.Message)
	out, _ := reply.(proto.Message)
	deadline, bounded := ctx.Deadline()
	if _, own := metadata.FromOutgoingContext(ctx); own || !bounded || callsInFlight[method] == 0 || proto.Size(in) > maxItemBytes {
		return alone()
	}
	to := destination{c.server, method}
	if l, free := c.client.enter(to); free {
		defer c.client.leave(to, l)
		return alone()
	}
	encoded, err := proto.Marshal(in)
	it := &item{request: encoded, deadline: deadline, done: make(chan struct{})}
	if err != nil || !c.client.enqueue(to, it) {
		return alone()
	}
	select {
	case <-it.done:
	case <-ctx.Done():
		return rpc.Abandoned(ctx, c.server, !c.client.withdraw(to, it))
	}
	switch {
	case it.err != nil:
		return it.err
	case it.outcome == nil:
		return alone()
	case it.outcome.GetTooLarge():
		return afterStart(alone())
	case it.outcome.GetError() != nil:
		return rpc.Error(it.outcome.GetError())
	}
	return proto.Unmarshal(it.outcome.GetReply(), out)
}

// afterStart keeps an error from saying that nothing was done.
func afterStart(err error) error {
	if errors.Is(err, region.ErrUnavailable) || errors.Is(err, region.ErrStaleRoute) {
		return region.Errorf(region.ErrUnknownOutcome, "%v", err)
	}
	return err
}

// enter takes a place in a lane, if one is free.
func (c *Client) enter(to destination) (l *lane, free bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if l = c.lanes[to]; l == nil {
		if c.lanes == nil {
			return nil, true
		}
		l = &lane{}
		c.lanes[to] = l
	}
	if free = l.calls < callsInFlight[to.method]; free {
		l.calls++
	}
	return l, free
}

// leave gives a place to whatever has queued meanwhile.
func (c *Client) leave(to destination, l *lane) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case l == nil || c.lanes[to] != l:
	case len(l.queue) > 0:
		c.dispatch(to, l, l.take())
	case l.calls > 1:
		l.calls--
	default:
		delete(c.lanes, to)
	}
}

func (c *Client) enqueue(to destination, it *item) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	l := c.lanes[to]
	if l == nil || l.calls < callsInFlight[to.method] {
		return false
	}
	if l.queue = append(l.queue, it); l.stall == nil {
		l.stall = time.AfterFunc(patience, func() { c.overtake(to, l) })
	} else if len(l.queue) == 1 {
		l.stall.Reset(patience)
	}
	return true
}

// overtake sends a queue that has waited too long. The calls that held it up no longer count.
func (c *Client) overtake(to destination, stalled *lane) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.lanes[to] != stalled || len(stalled.queue) == 0 {
		return
	}
	l := &lane{}
	for c.lanes[to] = l; len(stalled.queue) > 0; l.calls++ {
		c.dispatch(to, l, stalled.take())
	}
}

// withdraw reports whether an item was still queued, and so will never be sent.
func (c *Client) withdraw(to destination, it *item) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	l := c.lanes[to]
	if l == nil || !slices.Contains(l.queue, it) {
		return false
	}
	l.queue = slices.DeleteFunc(l.queue, func(other *item) bool { return other == it })
	return true
}

func (l *lane) take() []*item {
	n := min(len(l.queue), maxItems)
	items := l.queue[:n:n]
	if l.queue = l.queue[n:]; len(l.queue) == 0 {
		l.stall.Stop()
	}
	return items
}

// dispatch needs mu.
func (c *Client) dispatch(to destination, l *lane, items []*item) {
	c.senders.Go(func() { c.send(to, l, items) })
}

// send makes one call for many callers. It belongs to none, so none can cancel it for the others.
func (c *Client) send(to destination, l *lane, items []*item) {
	request := &wire.BatchRequest{Method: to.method, Requests: make([][]byte, len(items))}
	for i, it := range items {
		request.Requests[i] = it.request
	}
	last := slices.MaxFunc(items, func(a, b *item) int { return a.deadline.Compare(b.deadline) })
	ctx, cancel := context.WithDeadline(context.Background(), last.deadline)
	defer cancel()
	batches := wire.NewBatchesClient(c.pool.Conn(to.server))
	reply, err := batches.Run(ctx, request)
	deliver(items, reply)
	runtime.Gosched() // Those who were just answered may be back at once, and the first would take the place alone.
	c.leave(to, l)
	for err == nil && reply.GetTicket() != "" {
		if reply, err = batches.Run(ctx, &wire.BatchRequest{Ticket: reply.GetTicket()}); err != nil {
			err = region.Errorf(region.ErrUnknownOutcome, "%v", err)
		}
		deliver(items, reply)
	}
	if errors.Is(err, region.ErrDenied) { // Alone, each is told what it lacks.
		finish(items, nil)
	} else {
		finish(items, cmp.Or(err, errNoOutcome))
	}
}

// deliver leaves nil in the place of each item that it answers.
func deliver(items []*item, reply *wire.BatchResponse) {
	for _, o := range reply.GetOutcomes() {
		if i := int(o.GetIndex()); i < len(items) && items[i] != nil {
			items[i].outcome = o
			close(items[i].done)
			items[i] = nil
		}
	}
}

var errNoOutcome = region.Errorf(region.ErrUnknownOutcome, "the server has left a call of a batch unanswered")

func finish(items []*item, err error) {
	for _, it := range items {
		if it != nil {
			it.err = err
			close(it.done)
		}
	}
}
