package object

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/method"
	"github.com/rootmeta/rootmeta/internal/method/ambient"
)

// A Task names work outside the cluster, such as a request to another service, and gives the types of its argument and its
// reply. An object starts it, and it then runs in that object's server, while the object goes on taking calls.
type Task[In, Out any] struct {
	// Table is that of the objects that start it.
	Table, Name string
	// Timeout bounds one run. Zero is a minute.
	Timeout time.Duration
	// Limit is how many may run at once in one server. Zero is 64.
	Limit int
}

// NewTask declares a task.
func NewTask[In, Out any](table, name string) Task[In, Out] {
	return Task[In, Out]{Table: table, Name: name}
}

// A Run is one attempt at a task.
type Run struct {
	// ID is the same for every run of one task, and is no other's. Give it to the other service as an idempotency key.
	ID string
	// Key is that of the object that started the task.
	Key string
	// Failures counts the earlier runs that are known to have failed.
	Failures int
}

// Handle gives the task its code. If f fails it is run again, after a pause that grows to half a minute, until it returns a
// reply or a verdict: an [Error] with a code, or one of [region.ErrInvalid], [region.ErrConflict], [region.ErrExists] and
// [region.ErrNoRow]. Either goes to [Then]. Without that, a verdict is kept as failed.
//
// f may also run again after it has succeeded, or beside an earlier run, as when its object moves. Its result is taken once.
func (t Task[In, Out]) Handle(f func(ctx context.Context, run Run, argument In) (Out, error)) Handler {
	const defaultTimeout, defaultLimit = time.Minute, 64
	run, flaw := erase(func(ctx context.Context, txn *method.Txn, argument In) (Out, error) {
		return f(ctx, Run{ID: txn.Cause.GetTaskId(), Key: txn.Key(), Failures: int(txn.Cause.GetAttempts())}, argument)
	})
	if t.Timeout < 0 || t.Limit < 0 {
		flaw = errors.New("its Timeout and its Limit cannot be negative")
	}
	return Handler(method.NewTask(t.Table, t.Name, cmp.Or(t.Timeout, defaultTimeout), cmp.Or(t.Limit, defaultLimit), run).Unless(flaw))
}

// Start has the task run, once this call's writes are durable. If the call fails, it does not. Tasks run in no order.
func (t Task[In, Out]) Start(o *Object, argument In, with ...SendOption) {
	if s, ok := prepare[In, Out](o, t.Table, t.Name, argument, with); ok {
		o.txn.Start(s.Message, s.at)
	}
}

// Client returns a client of the cluster, given the context of a method, an alarm or a task, and otherwise nil. It has
// the server's own rights, and must not be closed.
//
// A method may use it for queries and reads, but its object waits meanwhile, so two that query each other both run out of
// time. To change another object, use [Method.Send].
func Client(ctx context.Context) *client.Client { return ambient.Of(ctx).Client }
