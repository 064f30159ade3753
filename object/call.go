package object

import (
	"cmp"
	"context"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/method"
	"github.com/rootmeta/rootmeta/internal/method/ambient"
	"github.com/rootmeta/rootmeta/internal/method/codec"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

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
//
// A jump of a server's clock does not shorten the day, unless the clock is ahead for the whole first ten minutes of
// the process.
func IdempotencyKey(key string) CallOption {
	return func(o *options) { o.idempotencyKey, o.named = key, true }
}

// Call runs the method on the object at key, and returns its reply once its writes are durable. It retries
// by itself, and takes effect once. If it fails, it has changed nothing, unless the error is
// [region.ErrUnknownOutcome]: to be able to try again after that, give an [IdempotencyKey].
//
// Within a method, a call that writes is refused unless it has such a key. Use [Method.Send] there.
func (m Method[In, Out]) Call(ctx context.Context, c *client.Client, key string, argument In, with ...CallOption) (Out, error) {
	request, err := m.request(ctx, argument, with)
	if err = cmp.Or(err, method.CheckObjectKey(key)); err != nil {
		return result[Out](nil, err)
	}
	return outcome[Out](c.Session().Table(m.Table).Call(ctx, key, request))
}

// request checks a call, but for its key, and encodes it.
func (m Method[In, Out]) request(ctx context.Context, argument In, with []CallOption) (*wire.CallRequest, error) {
	var o options
	for _, option := range with {
		option(&o)
	}
	if o.named && o.idempotencyKey == "" {
		return nil, region.Errorf(region.ErrInvalid, "the idempotency key of a call of %s is empty", m.Name)
	}
	if !m.ReadOnly && !o.named && ambient.Of(ctx).InTurn {
		return nil, region.Errorf(region.ErrInvalid,
			"a method cannot call %s, which writes: it may run twice, or fail afterwards; use Send, which is part of its own write", m.Name)
	}
	if err := codec.Check[Out](); err != nil {
		return nil, region.Errorf(region.ErrInvalid, "the reply of %s cannot be decoded: %v", m.Name, err)
	}
	data, err := encodeArgument(argument)
	if err != nil {
		return nil, region.Errorf(region.ErrInvalid, "the argument of %s cannot be encoded: %v", m.Name, err)
	}
	if err := method.CheckRequest(m.Name, o.idempotencyKey, data); err != nil {
		return nil, err
	}
	return &wire.CallRequest{Method: m.Name, Argument: data, IdempotencyKey: []byte(o.idempotencyKey), ReadOnly: m.ReadOnly}, nil
}

// outcome returns what a caller gets for a response, or for the want of one.
func outcome[Out any](response *wire.CallResponse, err error) (Out, error) {
	if err != nil {
		return result[Out](nil, err)
	}
	return result[Out](method.Result(response))
}
