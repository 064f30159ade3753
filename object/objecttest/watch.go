package objecttest

import (
	"bytes"
	"context"

	"github.com/rootmeta/rootmeta/internal/method"
	"github.com/rootmeta/rootmeta/internal/wire"
)

// poll runs a query after each write to its object, until the response is news.
func (f *Fake) poll(ctx context.Context, request *wire.WatchRequest) (*wire.WatchResponse, error) {
	target := request.GetTarget()
	if _, err := f.handlers.FindQuery("the fake", target.GetTable(), request.GetMethod()); err != nil {
		return nil, err
	}
	for {
		written := f.nextWrite(objectID{target.GetTable(), string(target.GetKey())})
		response, err := f.call(ctx, &wire.CallRequest{Target: target, Method: request.GetMethod(), Argument: request.GetArgument()})
		if err != nil {
			return nil, err
		}
		if news := method.Watched(response); !bytes.Equal(news.GetHash(), request.GetHash()) {
			return news, nil
		}
		select {
		case <-written:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// nextWrite returns a channel that closes when an object is next written.
func (f *Fake) nextWrite(id objectID) <-chan struct{} {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.watched[id] == nil {
		f.watched[id] = make(chan struct{})
	}
	return f.watched[id]
}
