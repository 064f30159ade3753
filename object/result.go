package object

import (
	"cmp"
	"encoding/json"
	"errors"

	"github.com/rootmeta/rootmeta/internal/method"
	"github.com/rootmeta/rootmeta/internal/method/codec"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
)

// A Result is what came of a message or a task. It is the argument of the method that was named with [Then].
type Result[In, Out any] struct {
	// Key is that of the object that got the message, and Argument is what it was sent.
	Key      string
	Argument In
	// Reply is zero unless Err is nil. Err is otherwise an [*Error].
	Reply Out
	Err   error
}

// A composite is a pointer to a Result, whose parts are each encoded as they would be alone.
type composite interface {
	check() error
	encode() ([]byte, error)
	decode([]byte) error
}

func isComposite[T any]() bool {
	_, is := any((*T)(nil)).(composite) // Only an interface can be asked what a type parameter is.
	return is
}

func compositeOf[T any](value *T) composite {
	c, _ := any(value).(composite)
	return c
}

func checkArgument[In any]() error {
	if isComposite[In]() {
		return compositeOf(new(In)).check()
	}
	return codec.Check[In]()
}

func encodeArgument[In any](argument In) ([]byte, error) {
	if isComposite[In]() {
		return compositeOf(new(argument)).encode()
	}
	return codec.Marshal(argument)
}

func decodeArgument[In any](data []byte) (In, error) {
	if isComposite[In]() {
		argument := new(In)
		err := compositeOf(argument).decode(data)
		return *argument, err
	}
	return codec.UnmarshalArgument[In](data)
}

func (*Result[In, Out]) check() error { return cmp.Or(checkArgument[In](), codec.Check[Out]()) }

func (r *Result[In, Out]) encode() (_ []byte, err error) {
	answer := method.Answer{Key: []byte(r.Key)}
	if answer.Argument, err = encodeArgument(r.Argument); err != nil {
		return nil, err
	}
	if failure, failed := errors.AsType[method.OwnError](own(r.Err)); failed {
		answer.Error = &method.AnswerError{Kind: rpc.KindName(r.Err), Code: failure.Code, Message: r.Err.Error()}
	} else if answer.Reply, err = codec.Marshal(r.Reply); err != nil {
		return nil, err
	}
	return answer.Encode()
}

func (r *Result[In, Out]) decode(data []byte) (err error) {
	var answer method.Answer
	if err := json.Unmarshal(data, &answer); err != nil {
		return err
	}
	r.Key = string(answer.Key)
	if r.Argument, err = decodeArgument[In](answer.Argument); err != nil {
		return err
	}
	if e := answer.Error; e != nil {
		_, r.Err = result[Out](nil, method.OwnError{Err: rpc.Error(&wire.Error{Kind: e.Kind, Message: e.Message}), Code: e.Code})
		return nil
	}
	r.Reply, err = codec.UnmarshalReply[Out](answer.Reply)
	return err
}
