package session

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"time"

	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

const (
	// One call is in flight to a server while the next is gathered. A second would halve the batches.
	maxLookupCalls  = 1
	maxBatchQueries = 256
)

// A batcher lets concurrent lookups on one server share a call. Nobody waits for company: a query
// is queued only while the server has as many calls as it may, and goes out with the next.
type batcher struct {
	pool *rpc.Pool

	mu      sync.Mutex
	queues  map[string]*serverQueue // the servers with a call in flight
	closed  bool
	senders sync.WaitGroup
}

type serverQueue struct {
	calls int
	queue []*queuedQuery
}

// A queuedQuery waits for the next call to its server.
type queuedQuery struct {
	ctx   context.Context
	query *wire.Query
	done  chan struct{}
	// With neither of these, the query has to be sent by itself.
	answer *wire.Answer
	err    error
}

func newBatcher(pool *rpc.Pool) *batcher {
	return &batcher{pool: pool, queues: map[string]*serverQueue{}}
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
	l := b.queues[server]
	if l == nil {
		l = &serverQueue{}
		b.queues[server] = l
	}
	if l.calls < maxLookupCalls {
		l.calls++
		b.mu.Unlock()
		defer b.handOver(server, l)
		return b.alone(ctx, server, query)
	}
	r := &queuedQuery{ctx: ctx, query: query, done: make(chan struct{})}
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
func (b *batcher) handOver(server string, l *serverQueue) {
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
			delete(b.queues, server)
		}
		return
	}
	n := min(len(l.queue), maxBatchQueries)
	batch := l.queue[:n:n]
	l.queue = l.queue[n:]
	b.senders.Go(func() {
		defer b.handOver(server, l)
		b.send(server, batch)
		runtime.Gosched() // Those who were just answered may be back at once, and the first would take the place alone.
	})
}

// send makes one call for many callers. It belongs to none, so none can cancel it for the others.
func (b *batcher) send(server string, batch []*queuedQuery) {
	queries, sent := make([]*wire.Query, 0, len(batch)), batch[:0]
	var latest time.Time
	for _, r := range batch {
		if r.ctx.Err() != nil {
			continue
		}
		deadline, ok := r.ctx.Deadline()
		if !ok {
			deadline = time.Now().Add(ShortestAttempt)
		}
		if deadline.After(latest) {
			latest = deadline
		}
		sent, queries = append(sent, r), append(queries, r.query)
	}
	if len(sent) == 0 {
		return
	}
	ctx, cancel := context.WithDeadline(context.Background(), latest)
	defer cancel()
	answers, err := b.call(ctx, server, queries)
	for i, r := range sent {
		switch {
		case Transient(err):
			r.err = err
		case err != nil: // One query may have had the whole call denied.
		case answers[i].GetAnswered() > 0 || answers[i].GetError() != nil:
			r.answer = answers[i]
		}
		close(r.done)
	}
}
