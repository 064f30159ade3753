package objecttest

import (
	"cmp"
	"time"

	"github.com/rootmeta/rootmeta/internal/method"
	"github.com/rootmeta/rootmeta/internal/method/objectrow"
)

// A Message is a message, a timer or a task that has not taken effect.
type Message struct {
	// FromTable and FromKey are the sender's.
	FromTable, FromKey string
	// Table, Key and Method are what it is for. A task has its own name, and its sender's key.
	Table, Key, Method string
	// Argument is JSON.
	Argument string
	// Due is when it is next to be tried, or when it failed.
	Due time.Time
	// Failures counts its attempts, and Error is why the last one failed.
	Failures int
	Error    string
}

// Pending returns the messages, timers and tasks that are still to run, in order of sender.
func (f *Fake) Pending() []Message { return f.messages(false) }

// Failed returns those that are kept as failed, since their own error had no [object.Then] to go to.
func (f *Fake) Failed() []Message { return f.messages(true) }

func (f *Fake) messages(failed bool) (found []Message) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, table := range f.handlers.Tables() {
		f.tables[table].Writes.Scan(func(row string, w method.Write) bool {
			key, part, _ := objectrow.Split(row)
			if !part.HoldsMessages() || failed != (part == objectrow.Failed) {
				return true
			}
			p, _ := method.Decode(row, w.Value) // Memory cannot fail.
			m := Message{
				FromTable: cmp.Or(p.GetFromTable(), table), FromKey: cmp.Or(string(p.GetFromKey()), key),
				Table: p.GetTable(), Key: string(p.GetKey()), Method: p.GetMethod(), Argument: string(p.GetArgument()),
				Due: time.UnixMicro(p.Due).UTC(), Failures: int(p.GetAttempts()), Error: p.GetError(),
			}
			if !failed && m.Due.Before(f.now) {
				m.Due = f.now
			}
			found = append(found, m)
			return true
		})
	}
	return found
}
