package method

import (
	"cmp"
	"context"
	"iter"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/workers"
	"github.com/rootmeta/rootmeta/internal/method/objectrow"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// A page of a range starts small, so that a method which wants the first entry pays for little more.
const (
	maxPageEntries = 256
	maxPageBytes   = 1 << 20
)

// A Txn is one call's hold on its object. Its operations return no errors: the first failure fails the
// call, whatever the method returns, and from then on they do nothing. Nor do they once the call is
// over, so a method that has been abandoned is harmless.
type Txn struct {
	key string
	now time.Time
	// A clearing raises the version, which puts it after the object's earlier calls. So does each message, whose
	// number it is. began is what it was before.
	began, version uint64
	// Steady, if set, tells the time by a clock that does not jump. A clearing dates its purge by that.
	Steady func() time.Time
	// Rounded, if set, is told of each time that has been rounded up to be stored.
	Rounded func(at time.Time, micros int64)
	// Workers, if set, run its handler.
	Workers *workers.Set
	// Outside says that the call is a client's. Cause is the message, the timer or the task that it runs for, if any.
	Outside bool
	Cause   *wire.Message
	Origin  Origin
	trace   string // the span of its handler, which what it sends carries on

	lock     chan struct{} // a mutex that may be held while the store is read
	cancel   context.CancelFunc
	readOnly bool
	over     bool
	rows     Overlay
	edits    int // how often rows has changed
	bytes    int
	refused  error // the method has broken a rule
	broken   error // the rows could not be read
}

// NewTxn begins a call on the object with that key. The version must be no lower than the [Txn.Version]
// of any earlier call on the object that may take effect.
func NewTxn(key string, now time.Time, version uint64, base Rows) *Txn {
	return &Txn{key: key, now: now, began: version, version: version, lock: make(chan struct{}, 1), rows: Overlay{Base: base}}
}

// Version returns the one that the call began with, or a higher one if it has sent something or cleared the object.
func (t *Txn) Version() uint64 { return t.version }

// Drawn returns by how much the call has raised the version.
func (t *Txn) Drawn() uint64 { return t.version - t.began }

// discard undoes a call that is over.
func (t *Txn) discard() { t.rows.Writes, t.version = Writes{}, t.began }

// Key returns the object's key.
func (t *Txn) Key() string { return t.key }

// Now returns when the call began.
func (t *Txn) Now() time.Time { return t.now }

// Rows returns the rows as the call leaves them. It is for before and after [Handler.Run].
func (t *Txn) Rows() *Overlay { return &t.rows }

// do runs an operation, if the call can still succeed.
func (t *Txn) do(operation func()) {
	t.lock <- struct{}{}
	defer func() { <-t.lock }()
	if t.over {
		return
	}
	if operation(); t.refused != nil || t.broken != nil {
		t.over = true
		t.cancel()
	}
}

// Refuse fails the call, if err is not nil.
func (t *Txn) Refuse(err error) {
	if err != nil {
		t.do(func() { t.refused = err })
	}
}

func (t *Txn) get(row string) (value string, found bool) {
	t.do(func() { value, found, t.broken = t.rows.Get(row) })
	return value, found
}

func (t *Txn) write(row string, w Write) {
	t.change(func() error {
		t.put(row, w)
		return nil
	})
}

// change is do for an operation that writes. Its error says that the rows could not be read.
func (t *Txn) change(operation func() error) {
	t.do(func() {
		if t.readOnly {
			t.refused = region.Errorf(region.ErrInvalid, "it is read-only, and tried to write")
			return
		}
		t.broken = operation()
		if t.rows.Writes.Len() > MaxWrites || t.bytes > MaxWriteBytes {
			t.refused = region.Errorf(region.ErrInvalid, "it writes too much; the limit of one call is %d entries and %d MiB", MaxWrites, MaxWriteBytes>>20)
		}
	})
}

// put and the operations that use it alone take no lock. They are for within do, or for before and after [Handler.Run].
func (t *Txn) put(row string, w Write) {
	earlier, again := t.rows.Writes.Set(row, w)
	if t.edits, t.bytes = t.edits+1, t.bytes+len(w.Value)-len(earlier.Value); !again {
		t.bytes += len(row)
	}
}

// Get returns an entry's value.
func (t *Txn) Get(key string) (value string, found bool) {
	return t.get(objectrow.Key(t.key, objectrow.Entry, key))
}

// Set writes an entry.
func (t *Txn) Set(key, value string) {
	t.Refuse(cmp.Or(within("an entry's key", len(key), MaxEntryKeyBytes), within("an entry's value", len(value), MaxValueBytes)))
	t.write(objectrow.Key(t.key, objectrow.Entry, key), Write{Value: value})
}

// Delete removes an entry, if it is there.
func (t *Txn) Delete(key string) {
	if len(key) <= MaxEntryKeyBytes {
		t.write(objectrow.Key(t.key, objectrow.Entry, key), Write{Deleted: true})
	}
}

// Alarm returns the time of the alarm, if one is set.
func (t *Txn) Alarm() (at time.Time, set bool) {
	value, set := t.get(objectrow.Key(t.key, objectrow.Alarm, ""))
	if micros, _ := objectrow.CutTime(value); set {
		at = time.UnixMicro(micros)
	}
	return at, set
}

// SetAlarm replaces the alarm.
func (t *Txn) SetAlarm(at time.Time) {
	t.Refuse(checkYear("an alarm", at))
	var set string
	if at.Before(t.now) { // It is late only from now on.
		set = objectrow.Timed(t.now.UnixMicro(), "")
	}
	t.write(objectrow.Key(t.key, objectrow.Alarm, ""), Write{Value: objectrow.Timed(t.roundUp(at), set)})
}

// roundUp returns a time as it is stored, so that no alarm or timer fires early.
func (t *Txn) roundUp(at time.Time) (micros int64) {
	micros = at.Add(time.Microsecond - 1).UnixMicro()
	if t.Rounded != nil && micros != at.UnixMicro() {
		t.Rounded(at, micros)
	}
	return micros
}

func checkYear(what string, at time.Time) error {
	const lastYear = 9999 // Far later, microseconds would overflow into the past.
	if at.Year() > lastYear {
		return region.Errorf(region.ErrInvalid, "%s is set for the year %d; the limit is %d", what, at.Year(), lastYear)
	}
	return nil
}

// ClearAlarm removes the alarm, if one is set.
func (t *Txn) ClearAlarm() { t.write(objectrow.Key(t.key, objectrow.Alarm, ""), Write{Deleted: true}) }

// TakeAlarm removes the alarm, if it is due, so that the handler which runs next may set another.
// It returns since when the alarm could have run, or the zero time.
func (t *Txn) TakeAlarm() (since time.Time, err error) {
	row := objectrow.Key(t.key, objectrow.Alarm, "")
	value, set, err := t.rows.Get(row)
	at, rest := objectrow.CutTime(value)
	if !set || at > t.now.UnixMicro() {
		return since, err
	}
	t.rows.Writes.Set(row, Write{Deleted: true})
	setAt, _ := objectrow.CutTime(rest)
	return time.UnixMicro(max(at, setAt)), nil
}

// Range yields the entries within keys. It holds no lock while it yields, and sees what is written meanwhile.
func (t *Txn) Range(keys region.Range, reverse bool) iter.Seq2[string, string] {
	return func(yield func(key, value string) bool) {
		left, prefix := objectrow.Within(t.key, objectrow.Entry, keys), len(objectrow.Key(t.key, objectrow.Entry, ""))
		for size := 1; ; {
			page, edits := t.page(left, reverse, size)
			if size = min(4*size, maxPageEntries); len(page) == 0 {
				return
			}
			for _, e := range page {
				if !yield(e.row[prefix:], e.value) {
					return
				}
				if reverse {
					left.End = e.row
				} else {
					left.Start = e.row + "\x00"
				}
				unchanged := false
				if t.do(func() { unchanged = t.edits == edits }); !unchanged {
					size = 1
					break
				}
			}
		}
	}
}

type entry struct{ row, value string }

func (t *Txn) page(rows region.Range, reverse bool, size int) (page []entry, edits int) {
	t.do(func() {
		bytes := 0
		edits, t.broken = t.edits, t.rows.Scan(rows, reverse, func(row, value string) bool {
			page, bytes = append(page, entry{row, value}), bytes+len(value)
			return len(page) < size && bytes < maxPageBytes
		})
	})
	return page, edits
}
