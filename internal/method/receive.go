package method

// A receiver keeps a mark for each sender: the number of the last message that it has taken from it. The mark is written
// in the same entry as what the message did. A delivery begins with the pair's oldest message that is pending, and stops at
// the first that fails. So a message takes effect once and in order, however late and however often it comes.
//
// Once a pair has nothing pending, the sender has the mark forgotten. A delivery that was delayed could then pass for
// new. So one that finds no mark has to show that it is recent: see package ticket.

import (
	"time"

	"github.com/rootmeta/rootmeta/internal/method/objectrow"
	"github.com/rootmeta/rootmeta/internal/wire"
)

// Several messages or timers share a turn and an entry, until they have taken this long or written this much.
const (
	maxSharedTime                   = 10 * time.Millisecond
	maxSharedWrites, maxSharedBytes = 4096, 1 << 20
)

// A Runner runs the method of a transaction's [Txn.Cause]. It fails as [Handler.Run] does.
type Runner func(*Txn) (*wire.CallResponse, error)

// nested returns a transaction for one message, whose writes count only if they are absorbed.
func (t *Txn) nested(cause *wire.Message, from Origin) *Txn {
	inner := NewTxn(t.key, t.now, t.version, &t.rows)
	if cause.GetFromTable() != "" { // An operator has had it tried again.
		from.Table, from.Key = cause.GetFromTable(), cause.GetFromKey()
	}
	inner.Cause, inner.Origin, inner.Rounded = cause, from, t.Rounded
	return inner
}

func (t *Txn) absorb(inner *Txn) {
	t.version = inner.version
	inner.rows.Writes.Scan(func(row string, w Write) bool {
		t.put(row, w)
		return true
	})
}

func (t *Txn) full(began time.Time) bool {
	return t.rows.Writes.Len() > maxSharedWrites || t.bytes > maxSharedBytes || time.Since(began) > maxSharedTime
}

func (t *Txn) markOf(from *wire.Sender) (row string, last uint64, found bool, err error) {
	row = objectrow.Key(t.key, objectrow.Mark, from.GetUid()+"\x00"+objectrow.Address(from.GetCalls(), string(from.GetKey())))
	value, found, err := t.rows.Get(row)
	_, last = objectrow.CutNumber(value)
	return row, last, found, err
}

// Receive runs the messages of a delivery that are new. After an error the transaction must be dropped.
func (t *Txn) Receive(request *wire.DeliverRequest, recent bool, run Runner) (*wire.DeliverResponse, error) {
	mark, last, marked, err := t.markOf(request.GetSender())
	if err != nil || !marked && !recent {
		return &wire.DeliverResponse{Stale: true}, err
	}
	response, began := &wire.DeliverResponse{}, time.Now()
	for i, m := range request.GetMessages() {
		if number := request.GetNumbers()[i]; number > last {
			if t.rows.Writes.Len() > 0 && t.full(began) {
				break
			}
			inner := t.nested(m, Origin{Table: request.GetSender().GetTable(), Key: request.GetSender().GetKey(), number: number})
			result, err := run(inner)
			if err != nil {
				return nil, err
			}
			if !Concludes(result) {
				response.Error = reason(result)
				break
			}
			t.absorb(inner)
			t.put(mark, Write{Value: objectrow.Numbered("", number)})
			if err := t.conclude(m, request.GetSender(), result); err != nil {
				return nil, err
			}
		}
		response.Taken++
	}
	return response, nil
}

// Forget removes a sender's mark, unless a later message has moved it on, and reports whether it did.
func (t *Txn) Forget(from *wire.Sender, upTo uint64) (bool, error) {
	mark, last, marked, err := t.markOf(from)
	if !marked || last > upTo {
		return false, err
	}
	t.put(mark, Write{Deleted: true})
	return true, nil
}
