package object

import (
	"fmt"
	"reflect"
	"time"

	"github.com/rootmeta/rootmeta/internal/wire"
)

// A SendOption adjusts a message or a task.
type SendOption func(*sending)

type sending struct {
	*wire.Message
	now, at time.Time
	result  reflect.Type // what the method of Then takes
}

// After makes a message a timer, or puts off a task. It counts from [Object.Now].
func After(d time.Duration) SendOption { return func(s *sending) { s.at = s.now.Add(d) } }

// At is [After] with a time. It runs then or soon after, never before.
func At(t time.Time) SendOption { return func(s *sending) { s.at = t } }

// Named gives a timer or a task a name for [Object.Cancel], and replaces the sender's earlier one of that name.
// A message with a name and no time is a timer that is due at once.
func Named(name string) SendOption { return func(s *sending) { s.Name = append([]byte{}, name...) } }

// Then has the [Result] of a message or a task sent back, as a message for m at the sender's key.
func Then[In, Out, Ignored any](m Method[Result[In, Out], Ignored]) SendOption {
	return func(s *sending) {
		s.ThenTable, s.ThenMethod, s.result = m.Table, m.Name, reflect.TypeFor[Result[In, Out]]()
	}
}

// Send has the method run on the object at key, once this call's writes are durable. If the call fails, nothing is sent.
//
// A message takes effect once, however long its receiver is down, and after all that this object has sent it before.
// If the method returns an error, that goes to [Then], or else the message is kept as failed. Any other failure, and
// an error that is [region.ErrUnavailable], holds up the later messages for that receiver until the cause has passed.
func (m Method[In, Out]) Send(o *Object, key string, argument In, with ...SendOption) {
	if s, ok := prepare[In, Out](o, m.Table, m.Name, argument, with); ok {
		s.Key = []byte(key)
		o.txn.Send(s.Message, s.at)
	}
}

// prepare fails the call unless it returns true.
func prepare[In, Out any](o *Object, table, name string, argument In, with []SendOption) (sending, bool) {
	s := sending{Message: &wire.Message{Table: table, Method: name}, now: o.Now()}
	for _, option := range with {
		option(&s)
	}
	var err error
	if s.Argument, err = encodeArgument(argument); err != nil {
		err = fmt.Errorf("the argument of %s cannot be encoded: %w", name, err)
	} else if want := reflect.TypeFor[Result[In, Out]](); s.result != nil && s.result != want {
		err = fmt.Errorf("%s cannot take the result of %s: its argument is %v, and would have to be %v", s.GetThenMethod(), name, s.result, want)
	}
	o.txn.Refuse(err)
	return s, err == nil
}

// Cancel calls off the timer or the task of that name, if there is one. It is too late for a timer to another object that
// has come due. A run of a task that has begun goes on, but its result is dropped.
func (o *Object) Cancel(name string) { o.txn.Cancel(name) }
