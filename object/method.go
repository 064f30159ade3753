package object

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/rootmeta/rootmeta/internal/method"
	"github.com/rootmeta/rootmeta/internal/method/codec"
	"github.com/rootmeta/rootmeta/region"
)

// A Method names an operation on the objects of a table, and gives the types of its argument and its
// reply. Both travel as JSON, in protobuf's own mapping if they are pointers to protobuf messages.
type Method[In, Out any] struct {
	// Table may be changed to a view of it, in a copy that is used for calls.
	Table, Name string
	// ReadOnly says that it may not write. It then waits for no write of its own, and needs only the right to read.
	ReadOnly bool
}

// NewMethod declares a method that may write.
func NewMethod[In, Out any](table, name string) Method[In, Out] {
	return Method[In, Out]{Table: table, Name: name}
}

// NewQuery declares a read-only method.
func NewQuery[In, Out any](table, name string) Method[In, Out] {
	return Method[In, Out]{Table: table, Name: name, ReadOnly: true}
}

// A Handler is the code of a method, an alarm or a task, for package server to run.
type Handler method.Handler

// Formerly returns the handler of a method that has been renamed. It answers to the old names too, and a
// call that is repeated under another of its names is known as a repeat.
func (h Handler) Formerly(names ...string) Handler {
	return Handler(method.Handler(h).Formerly(names...))
}

// Handle gives the method its code. If f returns an error or panics, none of its writes is made.
//
// f need not be deterministic. But it may run more than once for one call, of which only one run counts,
// so whatever it does outside its object should be safe to repeat. Its context ends after ten seconds,
// and when its region closes.
func (m Method[In, Out]) Handle(f func(ctx context.Context, o *Object, argument In) (Out, error)) Handler {
	run, flaw := erase(func(ctx context.Context, txn *method.Txn, argument In) (Out, error) {
		return f(ctx, &Object{txn: txn}, argument)
	})
	return Handler(method.NewHandler(m.Table, m.Name, m.ReadOnly, run).Unless(flaw))
}

// erase returns f without its types, and what is wrong with those.
func erase[In, Out any](f func(context.Context, *method.Txn, In) (Out, error)) (_ method.Func, flaw error) {
	return func(ctx context.Context, txn *method.Txn, argument []byte) ([]byte, error) {
		in, err := decodeArgument[In](argument)
		if err != nil {
			return nil, region.Errorf(region.ErrInvalid, "bad argument: %v", err)
		}
		out, err := f(ctx, txn, in)
		if err != nil {
			return nil, own(err)
		}
		reply, err := codec.Marshal(out)
		if err != nil {
			return nil, fmt.Errorf("its reply cannot be encoded: %w", err)
		}
		return reply, nil
	}, cmp.Or(checkArgument[In](), codec.Check[Out]())
}

// OnAlarm gives a table the code that runs when an object's alarm is due. The alarm is removed in the same
// write as f's own, and f may set the next. If f fails, the alarm stays, and is tried again within a minute.
func OnAlarm(table string, f func(ctx context.Context, o *Object) error) Handler {
	return Handler(method.NewHandler(table, method.OnAlarm, false, func(ctx context.Context, txn *method.Txn, _ []byte) ([]byte, error) {
		return nil, own(f(ctx, &Object{txn: txn}))
	}))
}

func own(err error) error {
	if err == nil {
		return nil
	}
	e := method.OwnError{Err: err}
	if coded, ok := errors.AsType[*Error](err); ok {
		e.Code = coded.Code
	}
	return e
}
