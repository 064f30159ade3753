package storm

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rootmeta/rootmeta/object"
	"github.com/rootmeta/rootmeta/region"
)

var (
	// BankTables are the tables of [BankHandlers].
	BankTables = [...]string{"checking", "savings"}
	// BankKeys are the keys of the accounts in each.
	BankKeys = Keys(accounts / len(BankTables))
)

const accounts = 8

// An accountID stands for a table and a key, not all of which JSON could carry.
type accountID int

func (id accountID) table() string  { return BankTables[int(id)%len(BankTables)] }
func (id accountID) key() string    { return BankKeys[int(id)/len(BankTables)] }
func (id accountID) String() string { return fmt.Sprintf("%s %q", id.table(), id.key()) }

// An action is what a client orders an account to do.
type action int

const (
	payNow   action = iota // by messages
	payLater               // by a timer to the payee
	hold                   // by a named timer to itself, which then pays
	release                // cancels that
	clearing               // by a task, whose result then pays
)

// A transfer is an order, and the argument of all that follows from it.
type transfer struct {
	Action   action
	From, To accountID
	Amount   int
	// Due is the time of a timer or a task. A message that comes before it is held up by its receiver.
	Due time.Time
	// Count is how many messages to send, or how many runs of a task are to fail.
	Count int
	Name  string
	// Then asks for the result, and Refuse for the receiver's own error or the task's verdict.
	Then, Refuse bool
	// OneClock says that Due can be checked on another server than the one that waited for it.
	OneClock bool

	// Serial is the sender's number for it, and Place is how many of the pair's messages were to be accepted before it.
	Serial, Place int
}

// A flow sums up what one account has sent to another, or has received from it.
type flow struct{ Messages, Timers, TimerSerials int }

// An account keeps what it needs to notice a broken promise. Since an error would change nothing, it notes those in Broken.
type account struct {
	Balance, Serial int
	Sent, Received  [accounts]flow
	// Awaited has the serials whose results are still to come, and Answered that of the last from each payee.
	Awaited  []int
	Answered [accounts]int
	Holds    map[string]transfer
	// Abandoned counts the messages that it has sent to be refused, with no Then.
	Abandoned int
	Broken    []string
}

var (
	errRefused  = &object.Error{Code: "refused"}
	errTooEarly = &object.Error{Code: "early"}
)

type outcome = object.Result[transfer, int]

// A teller is the methods of one table.
type teller struct {
	order, credit, mature object.Method[transfer, int]
	answered, cleared     object.Method[outcome, int]
	clear                 object.Task[transfer, int]
	read                  object.Method[struct{}, account]
}

func (id accountID) teller() teller {
	table := id.table()
	return teller{
		order: object.NewMethod[transfer, int](table, "order"), credit: object.NewMethod[transfer, int](table, "credit"),
		mature: object.NewMethod[transfer, int](table, "mature"), clear: object.NewTask[transfer, int](table, "clear"),
		answered: object.NewMethod[outcome, int](table, "answered"), cleared: object.NewMethod[outcome, int](table, "cleared"),
		read: object.NewQuery[struct{}, account](table, "read"),
	}
}

// BankHandlers returns the methods of the workload on messages, timers and tasks.
func BankHandlers() (handlers []object.Handler) {
	for id := range accountID(len(BankTables)) {
		t := id.teller()
		handlers = append(handlers,
			handle(t.order, (*account).order), handle(t.credit, (*account).credit), handle(t.mature, (*account).mature),
			handle(t.answered, (*account).answered), handle(t.cleared, (*account).cleared), t.clear.Handle(clearTransfer),
			t.read.Handle(func(_ context.Context, o *object.Object, _ struct{}) (account, error) {
				return object.Value[account](o, "account").Get(), nil
			}))
	}
	return handlers
}

// handle stores the account even after an error, which has to undo that.
func handle[In any](m object.Method[In, int], f func(*account, *object.Object, In) (int, error)) object.Handler {
	return m.Handle(func(_ context.Context, o *object.Object, argument In) (int, error) {
		stored := object.Value[account](o, "account")
		a := stored.Get()
		reply, err := f(&a, o, argument)
		stored.Set(a)
		return reply, err
	})
}

func (a *account) expect(holds bool, what string, t transfer) {
	const maxBroken = 4
	if !holds && len(a.Broken) < maxBroken {
		a.Broken = append(a.Broken, fmt.Sprintf("%s: %+v", what, t))
	}
}

func (a *account) number(t transfer) transfer {
	a.Serial++
	t.Serial = a.Serial
	return t
}

func (a *account) order(o *object.Object, t transfer) (int, error) {
	switch own := t.From.teller(); t.Action {
	case payNow:
		for range t.Count {
			a.pay(o, t)
		}
	case payLater:
		t = a.number(t)
		a.Balance -= t.Amount
		a.Sent[t.To].Timers++
		a.Sent[t.To].TimerSerials += t.Serial
		t.To.teller().credit.Send(o, t.To.key(), t, object.At(t.Due))
	case hold:
		if t = a.number(t); a.Holds == nil {
			a.Holds = map[string]transfer{}
		}
		a.Holds[t.Name] = t
		own.mature.Send(o, o.Key(), t, object.At(t.Due), object.Named(t.Name))
	case release:
		delete(a.Holds, t.Name)
		o.Cancel(t.Name)
	case clearing:
		t = a.number(t)
		a.Awaited = append(a.Awaited, t.Serial)
		own.clear.Start(o, t, object.At(t.Due), object.Then(own.cleared))
	}
	return 0, nil
}

// pay sends one message. The money of one that is refused comes back with its result, and is not debited if there is to be none.
func (a *account) pay(o *object.Object, t transfer) {
	t = a.number(t)
	t.Action, t.Place = payNow, a.Sent[t.To].Messages
	var options []object.SendOption
	if t.Then {
		a.Awaited, options = append(a.Awaited, t.Serial), append(options, object.Then(t.From.teller().answered))
	}
	if !t.Refuse {
		a.Sent[t.To].Messages++
	}
	if t.Refuse && !t.Then {
		a.Abandoned++
	} else {
		a.Balance -= t.Amount
	}
	t.To.teller().credit.Send(o, t.To.key(), t, options...)
}

func (a *account) credit(o *object.Object, t transfer) (int, error) {
	from, early := &a.Received[t.From], o.Now().Before(t.Due)
	a.Balance += t.Amount
	if t.Action == payLater {
		a.expect(!early || !t.OneClock, "a timer ran early", t)
		from.Timers++
		from.TimerSerials += t.Serial
		return 0, nil
	}
	inOrder := t.Place == from.Messages
	a.expect(inOrder, fmt.Sprintf("a message ran twice or out of order, after %d others", from.Messages), t)
	from.Messages++
	switch {
	case inOrder && early:
		return 0, region.Errorf(region.ErrUnavailable, "the account is not open yet")
	case inOrder && t.Refuse:
		return 0, errRefused
	}
	return t.Serial, nil
}

func (a *account) mature(o *object.Object, t transfer) (int, error) {
	a.expect(a.Holds[t.Name].Serial == t.Serial, "a timer ran twice, or though it was cancelled or replaced", t)
	a.expect(!o.Now().Before(t.Due), "a timer ran early", t)
	delete(a.Holds, t.Name)
	a.pay(o, t)
	return 0, nil
}

// take checks the result of a message or a task.
func (a *account) take(r outcome) {
	t := r.Argument
	a.expect(slices.Contains(a.Awaited, t.Serial), "a result came twice", t)
	a.Awaited = slices.DeleteFunc(a.Awaited, func(serial int) bool { return serial == t.Serial })
	right := t.Refuse && errors.Is(r.Err, errRefused) || !t.Refuse && r.Err == nil && r.Reply == t.Serial
	a.expect(right, fmt.Sprintf("the result is %d, %v", r.Reply, r.Err), t)
}

func (a *account) answered(_ *object.Object, r outcome) (int, error) {
	t := r.Argument
	a.take(r)
	a.expect(t.Serial > a.Answered[t.To], "a result came out of order", t)
	if a.Answered[t.To] = t.Serial; r.Err != nil {
		a.Balance += t.Amount
	}
	return 0, nil
}

func (a *account) cleared(o *object.Object, r outcome) (int, error) {
	if a.take(r); r.Err == nil {
		a.pay(o, r.Argument)
	}
	return 0, nil
}

// clearTransfer takes a while, so that faults and changes of layout meet it.
func clearTransfer(ctx context.Context, run object.Run, t transfer) (int, error) {
	const takes = 100 * time.Millisecond
	if t.OneClock && time.Now().Before(t.Due) {
		return 0, errTooEarly
	}
	select {
	case <-time.After(takes):
	case <-ctx.Done():
		return 0, ctx.Err()
	}
	switch {
	case run.Failures < t.Count:
		return 0, errors.New("the clearing house is closed")
	case t.Refuse:
		return 0, errRefused
	}
	return t.Serial, nil
}
