package session

import (
	"context"
	"fmt"

	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// lookups lets concurrent queries for one server of the index share a call.
type lookups struct {
	lanes[*wire.Query, wire.Answer]
	pool *rpc.Pool
}

func newLookups(pool *rpc.Pool) *lookups {
	ls := &lookups{pool: pool}
	// One call is in flight to a server while the next is gathered. A second would halve the batches.
	ls.places, ls.most, ls.send = 1, 256, ls.sendAll
	return ls
}

func (ls *lookups) ask(ctx context.Context, server string, query *wire.Query) (*wire.Answer, error) {
	abandoned := func(bool) error {
		return region.Errorf(region.ErrUnavailable, "no reply from %s: %v", region.Escape(server), ctx.Err())
	}
	if len(query.GetProbes()) <= 1 { // Otherwise it is a batch already.
		to := destination{server: server}
		if l, free := ls.enter(to); free {
			defer ls.leave(to, l)
		} else if answer, err := ls.await(ctx, to, query, abandoned); answer != nil || err != nil {
			return answer, err
		}
	}
	answers, err := ls.call(ctx, server, []*wire.Query{query})
	if err != nil {
		return nil, err
	}
	return answers[0], nil
}

func (ls *lookups) call(ctx context.Context, server string, queries []*wire.Query) ([]*wire.Answer, error) {
	reply, err := wire.NewIndexClient(ls.pool.Conn(server)).Lookup(ctx, &wire.LookupRequest{Queries: queries})
	if err == nil && len(reply.GetAnswers()) != len(queries) {
		err = fmt.Errorf("%s gave %d answers to %d queries", region.Escape(server), len(reply.GetAnswers()), len(queries))
	}
	return reply.GetAnswers(), err
}

func (ls *lookups) sendAll(ctx context.Context, to destination, items []*item[*wire.Query, wire.Answer], free func()) {
	defer free()
	queries := make([]*wire.Query, len(items))
	for i, it := range items {
		queries[i] = it.request
	}
	answers, err := ls.call(ctx, to.server, queries)
	for i, it := range items {
		switch {
		case Transient(err):
			it.finish(nil, err)
		case err == nil && (answers[i].GetAnswered() > 0 || answers[i].GetError() != nil):
			it.finish(answers[i], nil)
		default: // The reply was full, or one query may have had the whole call denied.
			it.finish(nil, nil)
		}
	}
}
