package object

import (
	"context"
	"iter"
	"sync"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/method"
	"github.com/rootmeta/rootmeta/internal/method/ambient"
	"github.com/rootmeta/rootmeta/internal/method/codec"
	"github.com/rootmeta/rootmeta/internal/session"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// callsAtOnce is how far a fan-out runs ahead of its reader.
const callsAtOnce = 32

// A CallOption adjusts a call.
type CallOption func(*options)

type options struct {
	idempotencyKey string
	named          bool
}

// IdempotencyKey names a call. For a day, a call to the same object under that name gets the first one's reply
// and changes nothing, whoever makes it. One with another method or argument is refused, as is an empty name.
//
// An [Error] with a code is remembered like a reply. After a failure that may pass, the name is still free.
func IdempotencyKey(key string) CallOption {
	return func(o *options) { o.idempotencyKey, o.named = key, true }
}

// Call runs the method on the object at key, and returns its reply once its writes are durable. It retries
// by itself, and takes effect once. If it fails, it has changed nothing, unless the error is
// [region.ErrUnknownOutcome]: to be able to try again after that, give an [IdempotencyKey].
//
// Within a method, a call that writes is refused unless it has such a key. Use [Method.Send] there.
func (m Method[In, Out]) Call(ctx context.Context, c *client.Client, key string, argument In, with ...CallOption) (Out, error) {
	var o options
	for _, option := range with {
		option(&o)
	}
	if o.named && o.idempotencyKey == "" {
		return result[Out](nil, region.Errorf(region.ErrInvalid, "the idempotency key of a call of %s is empty", m.Name))
	}
	if !m.ReadOnly && !o.named && ambient.Of(ctx).InTurn {
		return result[Out](nil, region.Errorf(region.ErrInvalid,
			"a method cannot call %s, which writes: it may run twice, or fail afterwards; use Send, which is part of its own write", m.Name))
	}
	if err := codec.Check[Out](); err != nil {
		return result[Out](nil, region.Errorf(region.ErrInvalid, "the reply of %s cannot be decoded: %v", m.Name, err))
	}
	data, err := encodeArgument(argument)
	if err != nil {
		return result[Out](nil, region.Errorf(region.ErrInvalid, "the argument of %s cannot be encoded: %v", m.Name, err))
	}
	request := &wire.CallRequest{Method: m.Name, Argument: data, IdempotencyKey: []byte(o.idempotencyKey), ReadOnly: m.ReadOnly}
	if err := method.CheckCall(key, m.Name, o.idempotencyKey, data); err != nil {
		return result[Out](nil, err)
	}
	response, err := c.Session().Table(m.Table).Call(ctx, key, request)
	if err != nil {
		return result[Out](nil, err)
	}
	return result[Out](method.Result(response))
}

// A Reply is what one object of a range answered.
type Reply[Out any] struct {
	Key   string
	Value Out
}

// CallRange calls the method on each object within keys that has an entry, several at a time, and yields
// the replies in order of key. The calls are not atomic together. One that fails yields its key and its
// error, and the rest go on; an error with no key is the last. If the loop ends early, a few more may have been made.
func (m Method[In, Out]) CallRange(ctx context.Context, c *client.Client, keys region.Range, argument In, with ...CallOption) iter.Seq2[Reply[Out], error] {
	type call struct {
		Reply[Out]
		err  error
		done sync.WaitGroup
	}
	return func(yield func(Reply[Out], error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		var window []*call
		defer func() {
			cancel()
			for _, left := range window {
				left.done.Wait()
			}
		}()
		// drain yields until only so many calls are left.
		drain := func(left int) bool {
			for ; len(window) > left; window = window[1:] {
				if window[0].done.Wait(); !yield(window[0].Reply, window[0].err) {
					return false
				}
			}
			return true
		}
		for row, err := range c.Session().Table(m.Table).Scan(ctx, session.Scan{Keys: keys, Show: wire.ScanRequest_SHOW_OBJECTS}) {
			next := &call{Reply: Reply[Out]{Key: string(row.GetKey())}, err: err}
			if window = append(window, next); err == nil {
				next.done.Go(func() { next.Value, next.err = m.Call(ctx, c, next.Key, argument, with...) })
			}
			if !drain(callsAtOnce - 1) {
				return
			}
		}
		drain(0)
	}
}
