package objects

import (
	"cmp"
	"math"
	"strings"
	"time"

	"github.com/rootmeta/rootmeta/internal/method"
	"github.com/rootmeta/rootmeta/internal/method/objectrow"
)

// A timer says when something of an object may be due: its alarm, the expiry of its receipts, the first of its own timers, its
// messages for one receiver, or one of its tasks. The region's purge has one too. It is only a hint: the rows decide.
type timer struct {
	micros int64
	key    string
	part   objectrow.Part
	rest   string // the receiver's address, or the rest of a task's row
	paused bool   // The time is the end of a pause after a failure.
}

var never = timer{micros: math.MaxInt64}

func (a timer) before(b timer) bool {
	if a.micros != b.micros {
		return a.micros < b.micros
	}
	return cmp.Or(cmp.Compare(a.key, b.key), cmp.Compare(a.part, b.part), cmp.Compare(a.rest, b.rest)) < 0
}

// posted reports whether the timer is for something that a method has sent.
func (a timer) posted() bool { return a.part.HoldsMessages() }

// job returns what such a timer is for, whenever that is due. A job is done by one goroutine at a time.
func (a timer) job() timer {
	a.micros, a.paused = 0, false
	return a
}

// timerOf returns the timer that a row stands for, if any.
func timerOf(row, value string) (t timer, ok bool) {
	key, part, rest := objectrow.Split(row)
	switch part {
	case objectrow.Alarm, objectrow.Timer:
	case objectrow.Expiry:
		value = rest
	case objectrow.Cleared:
		key = ""
	case objectrow.Outbox:
		t.rest, _ = objectrow.CutNumber(rest)
	case objectrow.Task:
		t.rest = rest
	default:
		return t, false
	}
	if t.micros, _ = objectrow.CutTime(value); t.micros > 0 && (t.rest != "" || objectrow.IsPausedTimer(row)) {
		p, _ := method.Decode(row, value) // The job reports any damage.
		if t.paused = p.GetAttempts() > 0; t.paused && !p.Waits(time.Now()) {
			t.micros = min(t.micros, time.Now().UnixMicro())
		}
	}
	t.key, t.part, t.rest = strings.Clone(key), part, strings.Clone(t.rest)
	return t, true
}

// skipFrom returns the next row after one that can stand for another timer, or be a failed message. It is "" for the very next.
func skipFrom(row string) string {
	switch key, part, rest := objectrow.Split(row); part {
	case objectrow.Alarm, objectrow.Cleared, objectrow.Task, objectrow.Failed:
		return ""
	case objectrow.Expiry, objectrow.Receipt, objectrow.Entry:
		return objectrow.Key(key, objectrow.Cleared, "")
	case objectrow.Timer:
		if objectrow.IsPausedTimer(row) {
			return ""
		}
		return objectrow.Key(key, objectrow.Outbox, "")
	case objectrow.Outbox:
		address, _ := objectrow.CutNumber(rest)
		return objectrow.Key(key, objectrow.Outbox, objectrow.Numbered(address, math.MaxUint64))
	default:
		return objectrow.Key(key, objectrow.End, "")
	}
}
