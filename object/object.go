package object

import (
	"iter"
	"time"

	"github.com/rootmeta/rootmeta/internal/method"
	"github.com/rootmeta/rootmeta/internal/method/codec"
	"github.com/rootmeta/rootmeta/region"
)

// An Object is a method's hold on one key's state: an ordered map of entries, and an alarm. An object
// needs no creating, and one with neither takes no room. It is of use only until the method returns.
//
// Its operations return no errors. If one fails, or passes a limit, the method's context ends, later ones
// do nothing, and the call changes nothing, whatever the method returns.
type Object struct {
	txn   *method.Txn
	reads codec.Reads
}

// Key returns the object's key.
func (o *Object) Key() string { return o.txn.Key() }

// Now returns the time at which the call began, by the server's clock or a test's.
func (o *Object) Now() time.Time { return o.txn.Now() }

// Get returns the value of an entry, and whether there is one.
func (o *Object) Get(key string) (value []byte, found bool) {
	text, found := o.txn.Get(key)
	if !found {
		return nil, false
	}
	return []byte(text), true
}

// Set writes an entry.
func (o *Object) Set(key string, value []byte) { o.txn.Set(key, string(value)) }

// Delete removes an entry, if it is there.
func (o *Object) Delete(key string) { o.txn.Delete(key) }

// Ascend yields the entries within keys, in order. The loop may write, and sees what it has written.
func (o *Object) Ascend(keys region.Range) iter.Seq2[string, []byte] { return o.entries(keys, false) }

// Descend is [Object.Ascend] from the high end down.
func (o *Object) Descend(keys region.Range) iter.Seq2[string, []byte] { return o.entries(keys, true) }

func (o *Object) entries(keys region.Range, reverse bool) iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		o.txn.Range(keys, reverse)(func(key, value string) bool { return yield(key, []byte(value)) })
	}
}

// Clear removes every entry, the alarm and the timers. Each counts towards the limit of one call's writes. Messages and
// tasks that are pending go on. It also erases the replies of earlier calls: a repeat of one still changes nothing,
// but gets [region.ErrUnknownOutcome].
func (o *Object) Clear() { o.txn.Clear() }

// Alarm returns the time of the alarm, and whether one is set.
func (o *Object) Alarm() (at time.Time, set bool) { return o.txn.Alarm() }

// SetAlarm has the table's [OnAlarm] handler run on this object, at that time or soon after. It replaces any earlier alarm.
// The time must be before the year 10000, as must a timer's.
func (o *Object) SetAlarm(at time.Time) { o.txn.SetAlarm(at) }

// ClearAlarm removes the alarm, if one is set.
func (o *Object) ClearAlarm() { o.txn.ClearAlarm() }
