package method

// A message, a timer and a task are each a row of the object that sent it, written in the entry of that call.
//
// Each has a number, which is a version of the object's region and so is higher than all that the object has used before,
// whatever has been split, merged or restored meanwhile. The messages for one receiver lie together in the outbox, in
// order of number. A timer is given a new number as it joins them.

import (
	"cmp"
	"crypto/rand"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/internal/catalog"
	"github.com/rootmeta/rootmeta/internal/method/objectrow"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// A Posted is a message as an object keeps it.
type Posted struct {
	*wire.Message
	Row    string
	Part   objectrow.Part
	Number uint64
	// Due is when it is next to be tried, in Unix microseconds, or when it failed. It is 0 for at once.
	Due int64
}

// Waits reports whether it is too soon to try a message or a task. A pause that is longer than any can be was set by
// a clock that was ahead, and is over.
func (p Posted) Waits(now time.Time) bool {
	left := time.UnixMicro(p.Due).Sub(now)
	return left > 0 && (p.GetAttempts() == 0 || left <= LongestPause)
}

// Decode reads a row of a part that holds messages.
func Decode(row, value string) (Posted, error) {
	_, part, rest := objectrow.Split(row)
	p := Posted{Message: &wire.Message{}, Row: row, Part: part}
	_, p.Number = objectrow.CutNumber(rest)
	p.Due, value = objectrow.CutTime(value)
	if err := proto.Unmarshal([]byte(value), p.Message); err != nil {
		return p, region.Errorf(region.ErrDamaged, "a message cannot be read: %v", err)
	}
	return p, nil
}

func encode(due int64, m *wire.Message) Write {
	stored, _ := proto.Marshal(m) // Its text is valid.
	return Write{Value: objectrow.Timed(due, string(stored))}
}

// scanPosted visits the messages in some rows, until visit returns false.
func scanPosted(rows Rows, within region.Range, visit func(Posted) bool) error {
	var damage error
	err := rows.Scan(within, false, func(row, value string) bool {
		var p Posted
		p, damage = Decode(row, value)
		return damage == nil && visit(p)
	})
	return cmp.Or(err, damage)
}

// first returns the first message in some rows, or the zero value.
func (t *Txn) first(within region.Range) (first Posted, err error) {
	err = scanPosted(&t.rows, within, func(p Posted) bool {
		first = p
		return false
	})
	return first, err
}

// Send posts a message, which the caller gives up. With a time or a name, that is a timer.
func (t *Txn) Send(m *wire.Message, at time.Time) {
	t.Refuse(CheckCall(string(m.GetKey()), m.GetMethod(), "", nil))
	t.send(m, at)
}

// Start is Send for a task.
func (t *Txn) Start(m *wire.Message, at time.Time) {
	t.Refuse(region.CheckName("task", m.GetMethod()))
	m.Key, m.TaskId = []byte(t.key), rand.Text()
	t.send(m, at)
}

func (t *Txn) send(m *wire.Message, at time.Time) {
	m.Table, m.ThenTable = catalog.Canonical(m.GetTable()), catalog.Canonical(m.GetThenTable())
	if t.Refuse(cmp.Or(checkMessage(m), checkYear("a timer", at))); at.IsZero() && t.Cause != nil {
		m.Hops = t.Cause.GetHops() + 1
	}
	var due int64
	if !at.IsZero() {
		due = max(t.roundUp(at), 1)
	} else if m.Name != nil && m.GetTaskId() == "" {
		due = t.now.UnixMicro() // Any earlier, and a loop of these would keep the object's other timers from ever being first.
	}
	m.Since, m.Trace = max(due, t.now.UnixMicro()), t.trace
	t.change(func() error {
		backlog, err := t.post(m, due)
		if backlog > MaxBacklog && t.Outside {
			t.refused = region.Errorf(region.ErrUnavailable, "the object's backlog has no room for this call; the limit is %d messages and tasks pending", MaxBacklog)
		}
		return err
	})
}

func checkMessage(m *wire.Message) error {
	if m.GetThenMethod() != "" || m.GetThenTable() != "" {
		if err := cmp.Or(region.CheckTable(m.GetThenTable()), region.CheckName("method", m.GetThenMethod())); err != nil {
			return err
		}
	}
	if m.Name != nil && len(m.GetName()) == 0 {
		return region.Errorf(region.ErrInvalid, "the name of a timer cannot be empty")
	}
	return cmp.Or(region.CheckTable(m.GetTable()),
		within("the argument of a message", len(m.GetArgument()), MaxMessageBytes), within("the name of a timer", len(m.GetName()), MaxNameBytes))
}

// post gives a message a number and a row. It returns the size of the backlog, if it has added to that.
func (t *Txn) post(m *wire.Message, due int64) (backlog uint64, _ error) {
	part, rest := objectrow.Outbox, objectrow.Address(m.GetTable(), string(m.GetKey()))
	switch {
	case m.GetTaskId() != "":
		part, rest = objectrow.Task, objectrow.Address(m.GetTable(), m.GetMethod())
	case due > m.GetSince() && m.GetAttempts() > 0:
		part, rest = objectrow.Timer, objectrow.Paused+objectrow.Timed(due, "")
	case due > 0:
		part, rest = objectrow.Timer, objectrow.Timed(due, "")
	default:
		m.Name = nil // It is too late to call it off.
	}
	t.version++
	rest = objectrow.Numbered(rest, t.version)
	if m.Name != nil {
		if err := t.callOff(string(m.GetName())); err != nil {
			return 0, err
		}
		t.put(objectrow.Key(t.key, objectrow.Name, string(m.GetName())), Write{Value: string([]byte{byte(part)}) + rest})
	}
	t.put(objectrow.Key(t.key, part, rest), encode(due, m))
	if part == objectrow.Timer {
		return 0, nil
	}
	return t.count(1)
}

// count changes the size of the backlog, and returns it.
func (t *Txn) count(change int) (uint64, error) {
	row := objectrow.Key(t.key, objectrow.Backlog, "")
	value, _, err := t.rows.Get(row)
	_, backlog := objectrow.CutNumber(value)
	if backlog = uint64(max(int64(backlog)+int64(change), 0)); backlog == 0 {
		t.put(row, Write{Deleted: true})
	} else {
		t.put(row, Write{Value: objectrow.Numbered("", backlog)})
	}
	return backlog, err
}

// remove deletes a message that is there.
func (t *Txn) remove(p Posted) (err error) {
	t.put(p.Row, Write{Deleted: true})
	if p.Name != nil {
		t.put(objectrow.Key(t.key, objectrow.Name, string(p.GetName())), Write{Deleted: true})
	}
	if p.Part == objectrow.Outbox || p.Part == objectrow.Task {
		_, err = t.count(-1)
	}
	return err
}

// Find returns the message in a row, if that is there.
func Find(rows Rows, row string) (p Posted, found bool, err error) {
	value, found, err := rows.Get(row)
	if !found || err != nil {
		return p, false, err
	}
	p, err = Decode(row, value)
	return p, err == nil, err
}

// Cancel calls off the timer or the task of that name, if there is one.
func (t *Txn) Cancel(name string) {
	if len(name) <= MaxNameBytes {
		t.change(func() error { return t.callOff(name) })
	}
}

func (t *Txn) callOff(name string) error {
	row := objectrow.Key(t.key, objectrow.Name, name)
	place, _, err := t.rows.Get(row)
	if place == "" || err != nil {
		return err
	}
	t.put(row, Write{Deleted: true})
	p, found, err := Find(&t.rows, objectrow.Key(t.key, objectrow.Part(place[0]), place[1:]))
	if !found && err == nil { // A restore has held it.
		_, number := objectrow.CutNumber(place)
		p, found, err = Find(&t.rows, objectrow.Key(t.key, objectrow.Failed, objectrow.Numbered("", number)))
	}
	if !found {
		return err
	}
	return t.remove(p)
}

// scanTimers visits the timers that a clearing removes. It keeps a task, and so the task's result too.
func (t *Txn) scanTimers(visit func(Posted) bool) error {
	return scanPosted(&t.rows, objectrow.Within(t.key, objectrow.Timer, region.Range{}), func(p Posted) bool {
		p.Argument = nil
		return p.GetResult() || visit(p)
	})
}

func (t *Txn) clearTimers() error {
	var timers []Posted
	err := t.scanTimers(func(p Posted) bool {
		timers = append(timers, p)
		return len(timers) <= MaxWrites // Past that, the call is about to be refused.
	})
	for _, p := range timers {
		err = cmp.Or(err, t.remove(p))
	}
	return err
}
