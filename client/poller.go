package client

import (
	"context"
	"sync"
	"time"

	"google.golang.org/grpc"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/session"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// longPollWait is well above the time for which a server holds a poll.
const longPollWait = 15 * time.Second

// A feed is a stretch of the index, and the version up to which its changes are known.
type feed struct {
	span    region.Range
	version uint64
}

// news is what one poll brought.
type news struct {
	routes  []region.Route
	deleted bool
	err     error
}

// reach waits for the region of the index where span starts to answer, and returns its part of
// the span at its present version.
func reach(ctx context.Context, c *session.Session, table string, span region.Range) (f feed, err error) {
	err = c.Retry(ctx, "watch "+table, func(ctx context.Context) error {
		index, reply, err := c.ListIndex(ctx, table, span, 1)
		f = feed{span: span.Intersect(index.Range), version: reply.GetVersion()}
		return err
	})
	return f, err
}

// A poller follows feeds, each on a goroutine of its own, and funnels their news into one channel.
type poller struct {
	session *session.Session
	table   string
	news    chan news
	running sync.WaitGroup
}

func (p *poller) start(ctx context.Context, f feed) {
	p.running.Go(func() {
		for ctx.Err() == nil {
			n := p.next(ctx, &f)
			select {
			case p.news <- n:
			case <-ctx.Done():
			}
			if n.err != nil {
				return
			}
		}
	})
}

// next polls until one is answered. A server with its limit of watchers lists but refuses polls, so
// reach alone would never give up. Only the pauses count: a poll may be held for long before it fails.
func (p *poller) next(ctx context.Context, f *feed) news {
	backoff := wait.Backoff{First: 5 * session.ShortestPause, Longest: session.LongestPause}
	for paused := time.Duration(0); ; {
		n := p.poll(ctx, f)
		if !session.Transient(n.err) {
			return n
		}
		if timeout := p.session.Timeout(); timeout > 0 && paused >= timeout {
			return news{err: session.GiveUp(ctx, "watch "+p.table, paused, n.err)}
		}
		pause := backoff.Next()
		paused += pause
		_ = wait.Sleep(ctx, pause) // reach sees the same error.
		if _, err := reach(ctx, p.session, p.table, f.span); err != nil {
			return news{err: err}
		}
	}
}

// poll waits for the next changes of a feed. If its region has split, the rest of the span becomes
// a new feed: successors carry on the versions of the region that they came from.
func (p *poller) poll(ctx context.Context, f *feed) news {
	index := p.session.IndexOf(p.table)
	brief, cancel := context.WithTimeout(ctx, session.ShortestAttempt)
	r, err := session.LocateIndex(brief, index, f.span.Start)
	cancel()
	if err != nil {
		return news{err: err}
	}
	if here := f.span.Intersect(r.Range); here != f.span {
		p.start(ctx, feed{span: region.Range{Start: here.End, End: f.span.End}, version: f.version})
		f.span = here
	}
	long, cancel := context.WithTimeout(ctx, longPollWait)
	defer cancel()
	var reply *wire.ChangesResponse
	err = p.session.Send(long, index, r, session.LongPollCheckEvery, func(ctx context.Context, conn grpc.ClientConnInterface) (err error) {
		request := &wire.ChangesRequest{Target: rpc.Target(r, f.span.Start), Range: rpc.WireRange(f.span), AfterVersion: f.version}
		reply, err = wire.NewIndexClient(conn).Changes(ctx, request)
		return err
	})
	switch {
	case err != nil:
		return news{err: rpc.Repeatable(err)}
	case reply.GetBehind():
		return news{err: errBehind}
	}
	f.version = reply.GetVersion()
	routes, err := rpc.Unpack(reply.GetRoutes())
	return news{routes: routes, deleted: reply.GetDeleted(), err: err}
}
