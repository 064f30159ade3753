package method

// An object's timers lie in order of time, so only the first has to be looked at.
//
// Those that are paused after a failure lie apart, ahead of the others. A pause may have been set by a clock that was a
// year ahead. Among the other timers it would then pass for one that is due in a year, long after the clock was put right.

import (
	"time"

	"github.com/rootmeta/rootmeta/internal/method/objectrow"
	"github.com/rootmeta/rootmeta/region"
)

// Fire takes some of the timers that are due in an object of a table. It returns when the next is, or 0 if there is none.
// After an error the transaction must be dropped.
//
// A timer to the object itself is taken and run in one entry, so a call that has cancelled or replaced it has won.
// Any other becomes a message.
func (t *Txn) Fire(table string, run Runner) (nextMicros int64, err error) {
	for began, first := time.Now(), true; ; first = false {
		next, err := t.firstTimer() // Of all, each time: one may set another that is overdue.
		if err != nil || next.Message == nil || next.Due > t.now.UnixMicro() || !first && t.full(began) {
			return next.Due, err
		}
		if err := t.fire(table, next, run); err != nil {
			return 0, err
		}
	}
}

// NextTimer returns when the object's first timer is due, or 0 if it has none.
func (t *Txn) NextTimer() (micros int64, err error) {
	p, err := t.firstTimer()
	return p.Due, err
}

// firstTimer returns the timer that is due first, or the zero value. A pause that is longer than any can be is over now.
func (t *Txn) firstTimer() (Posted, error) {
	within := func(start, end string) (Posted, error) {
		return t.first(objectrow.Within(t.key, objectrow.Timer, region.Range{Start: start, End: end}))
	}
	first, err := within("", "")
	if err != nil || !objectrow.IsPausedTimer(first.Row) {
		return first, err
	}
	pastPaused := region.Prefix(objectrow.Paused).End
	tooLate := objectrow.Paused + objectrow.Timed(t.now.Add(LongestPause).UnixMicro()+1, "")
	if over, err := within(tooLate, pastPaused); err != nil || over.Message != nil {
		over.Due = t.now.UnixMicro()
		return over, err
	}
	if other, err := within(pastPaused, ""); err != nil || other.Message != nil && other.Due <= first.Due {
		return other, err
	}
	return first, nil
}

func (t *Txn) fire(table string, p Posted, run Runner) error {
	if objectrow.IsPausedTimer(p.Row) && p.GetSince() > t.now.UnixMicro() { // By a true clock it was not even due.
		return t.reschedule(p, p.GetSince())
	}
	if p.GetTable() != table || string(p.GetKey()) != t.key {
		if err := t.remove(p); err != nil {
			return err
		}
		_, err := t.post(p.Message, 0)
		return err
	}
	inner := t.nested(p.Message, Origin{Table: table, Key: p.GetKey(), number: p.Number})
	if err := inner.remove(p); err != nil { // First, so that the method may use the name again.
		return err
	}
	result, err := run(inner)
	switch {
	case err != nil:
		return err
	case !Concludes(result):
		return t.postpone(p, reason(result))
	case result.GetError() == nil:
		t.absorb(inner)
	default:
		if err := t.remove(p); err != nil {
			return err
		}
	}
	return t.conclude(p.Message, nil, result)
}
