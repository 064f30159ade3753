package access

import (
	"context"
	"sync"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/catalog"
	"github.com/rootmeta/rootmeta/internal/wire"
)

// reviewEvery is how often the rights behind the polls that wait are looked at again.
const reviewEvery = 2 * time.Second

// watchObject checks the right to read before a poll, while it waits, and before its answer.
func watchObject(c *call, request *wire.WatchRequest, handle next[wire.WatchRequest, wire.WatchResponse]) (*wire.WatchResponse, error) {
	target := request.GetTarget()
	allowed := func() error { return c.needTarget(c.reach(target.GetTable(), catalog.Read), catalog.Read, target) }
	if err := allowed(); err != nil {
		return nil, err
	}
	whole := c.ctx
	waiting, interrupt := context.WithCancel(whole)
	defer interrupt()
	defer c.gate.polls.add(c.gate, reader{c.token, target.GetTable()}, &poll{string(target.GetKey()), interrupt})()
	c.ctx = waiting
	news, err := handle(request)
	c.ctx = whole
	if err != nil && waiting.Err() != nil && whole.Err() == nil {
		news, err = &wire.WatchResponse{}, nil // If the right turns out to hold, the caller just polls again.
	}
	if err == nil {
		err = c.recheck()
	}
	if err == nil {
		err = allowed()
	}
	return news, err
}

func relayedWatch(c *call, request *wire.WatchRequest) error { return relayed(c, request.GetTarget()) }

// openPolls interrupts the polls whose rights are gone, or cannot be checked. A poll waits for minutes, and one review
// does for all that a token has on a table. The zero value is ready.
type openPolls struct {
	mu       sync.Mutex
	byReader map[reader]*readerPolls
}

type reader struct{ token, table string }

type readerPolls struct {
	polls map[*poll]struct{}
	stop  context.CancelFunc // ends the reviews
}

type poll struct {
	key       string
	interrupt context.CancelFunc
}

func (o *openPolls) add(g *Gate, r reader, p *poll) (remove func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.byReader == nil {
		o.byReader = map[reader]*readerPolls{}
	}
	open := o.byReader[r]
	if open == nil {
		ctx, stop := context.WithCancel(context.Background())
		open = &readerPolls{map[*poll]struct{}{}, stop}
		o.byReader[r] = open
		go o.review(ctx, g, r, open)
	}
	open.polls[p] = struct{}{}
	return func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		delete(open.polls, p)
		if len(open.polls) == 0 {
			open.stop()
			delete(o.byReader, r)
		}
	}
}

func (o *openPolls) review(ctx context.Context, g *Gate, r reader, open *readerPolls) {
	for wait.Sleep(ctx, reviewEvery) == nil {
		var readable reach
		if c := (&call{ctx: ctx, gate: g, token: r.token}); c.recheck() == nil && c.user != nil {
			readable = c.reach(r.table, catalog.Read)
		}
		if readable.whole {
			continue
		}
		o.mu.Lock()
		for p := range open.polls {
			if !readable.contains(p.key) {
				p.interrupt()
			}
		}
		o.mu.Unlock()
	}
}
