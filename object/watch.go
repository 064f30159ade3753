package object

import (
	"context"
	"iter"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/method"
	"github.com/rootmeta/rootmeta/internal/method/codec"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// Watch yields the reply of a query, and again whenever a write to the object has changed it. It shows only what is
// durable, and never an older state after a newer one. A reader who is slow skips to the latest.
//
// An error that the query returns is a state like any other: it is yielded, and the watch goes on. Any other error
// is the last thing yielded, and the end of ctx is one. After its first reply, a watch outlasts any outage.
func (m Method[In, Out]) Watch(ctx context.Context, c *client.Client, key string, argument In) iter.Seq2[Out, error] {
	data, err := encodeArgument(argument)
	if err != nil {
		err = region.Errorf(region.ErrInvalid, "the argument of %s cannot be encoded: %v", m.Name, err)
	} else if flaw := codec.Check[Out](); flaw != nil {
		err = region.Errorf(region.ErrInvalid, "the reply of %s cannot be decoded: %v", m.Name, flaw)
	} else {
		err = method.CheckWatch(key, &wire.WatchRequest{Method: m.Name, Argument: data})
	}
	return func(yield func(Out, error) bool) {
		if err != nil {
			yield(result[Out](nil, err))
			return
		}
		for response, err := range c.Session().Table(m.Table).Watch(ctx, key, m.Name, data) {
			var reply []byte
			if err == nil {
				reply, err = method.Result(response)
			}
			value, err := result[Out](reply, err)
			if !yield(value, err) || err != nil && !response.GetOwn() {
				return
			}
		}
	}
}
