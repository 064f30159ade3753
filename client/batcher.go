package client

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

const (
	// One call is in flight to a server while the next is gathered. A second would halve the batches.
	mostLookupCalls  = 1
	mostBatchQueries = 256
)

// A batcher lets concurrent lookups on one server share a call. Nobody waits for company: a query
// is queued only while the server has as many calls as it may, and goes out with the next.
type batcher struct {
	pool *rpc.Pool

	mu      sync.Mutex
	lanes   map[string]*lane // the servers with a call in flight
	closed  bool
	senders sync.WaitGroup
}

type lane struct {
	calls int
	queue []*rider
}

// A rider is a queued query.
type rider struct {
	ctx   context.Context
	query *wire.Query
	done  chan struct{}
	// With neither of these, the query has to be sent by itself.
	answer *wire.Answer
	err    error
}

func newBatcher(pool *rpc.Pool) *batcher {
	return &batcher{pool: pool, lanes: map[string]*lane{}}
}

// wait returns when no goroutine is left. The pool must be closed first.
func (b *batcher) wait() {
	b.mu.Lock()
	b.closed = true
	b.mu.Unlock()
	b.senders.Wait()
}

func (b *batcher) lookup(ctx context.Context, server string, query *wire.Query) (*wire.Answer, error) {
	if len(query.GetProbes()) > 1 { // It is a batch already.
		return b.alone(ctx, server, query)
	}
	b.mu.Lock()
	l := b.lanes[server]
	if l == nil {
		l = &lane{}
		b.lanes[server] = l
	}
	if l.calls < mostLookupCalls {
		l.calls++
		b.mu.Unlock()
		defer b.handOver(server, l)
		return b.alone(ctx, server, query)
	}
	r := &rider{ctx: ctx, query: query, done: make(chan struct{})}
	l.queue = append(l.queue, r)
	b.mu.Unlock()
	select {
	case <-r.done:
	case <-ctx.Done():
		return nil, region.Errorf(region.ErrUnavailable, "no reply from %s: %v", region.Escape(server), ctx.Err())
	}
	if r.answer == nil && r.err == nil {
		return b.alone(ctx, server, query)
	}
	return r.answer, r.err
}

func (b *batcher) alone(ctx context.Context, server string, query *wire.Query) (*wire.Answer, error) {
	answers, err := b.call(ctx, server, []*wire.Query{query})
	if err != nil {
		return nil, err
	}
	return answers[0], nil
}

func (b *batcher) call(ctx context.Context, server string, queries []*wire.Query) ([]*wire.Answer, error) {
	reply, err := wire.NewIndexClient(b.pool.Conn(server)).Lookup(ctx, &wire.LookupRequest{Queries: queries})
	if err == nil && len(reply.GetAnswers()) != len(queries) {
		err = fmt.Errorf("%s gave %d answers to %d queries", region.Escape(server), len(reply.GetAnswers()), len(queries))
	}
	return reply.GetAnswers(), err
}

// handOver gives a finished call's place to whatever has queued meanwhile.
func (b *batcher) handOver(server string, l *lane) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		for _, r := range l.queue {
			close(r.done)
		}
		l.queue = nil
	}
	if len(l.queue) == 0 {
		if l.calls--; l.calls == 0 {
			delete(b.lanes, server)
		}
		return
	}
	n := min(len(l.queue), mostBatchQueries)
	batch := l.queue[:n:n]
	l.queue = l.queue[n:]
	b.senders.Go(func() {
		defer b.handOver(server, l)
		b.send(server, batch)
	})
}

// send makes one call for many callers. It belongs to none, so none can cancel it for the others.
func (b *batcher) send(server string, batch []*rider) {
	var queries []*wire.Query
	var riders []*rider
	var latest time.Time
	for _, r := range batch {
		if r.ctx.Err() != nil {
			continue
		}
		deadline, ok := r.ctx.Deadline()
		if !ok {
			deadline = time.Now().Add(shortestAttempt)
		}
		if deadline.After(latest) {
			latest = deadline
		}
		riders, queries = append(riders, r), append(queries, r.query)
	}
	if len(riders) == 0 {
		return
	}
	ctx, cancel := context.WithDeadline(context.Background(), latest)
	defer cancel()
	answers, err := b.call(ctx, server, queries)
	for i, r := range riders {
		switch {
		case transient(err):
			r.err = err
		case err != nil: // One query may have had the whole call denied.
		case answers[i].GetAnswered() > 0 || answers[i].GetError() != nil:
			r.answer = answers[i]
		}
		close(r.done)
	}
}
