package state

import (
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/internal/wire"
)

// A SteadyClock ages what the master keeps for its callers: outcomes, restores and stagings. By the
// wall clock, a jump forward would end all of them under their callers, and a jump back keep them
// for as long. This one goes on from the latest time in the journal, at the monotonic clock's rate.
// So it never makes anything older than it is, whatever the masters' clocks say.
type SteadyClock struct {
	resumed    time.Time
	fromMillis int64
}

func resumeClock(fromMillis int64) SteadyClock { return SteadyClock{time.Now(), fromMillis} }

// NowMillis returns the time to store.
func (c SteadyClock) NowMillis() int64 { return c.fromMillis + time.Since(c.resumed).Milliseconds() }

func (c SteadyClock) since(millis int64) time.Duration {
	return time.Duration(c.NowMillis()-millis) * time.Millisecond
}

// A timed message has a time from a [SteadyClock].
type timed interface {
	proto.Message
	GetTime() int64
}

func latest[M timed](t *Table[M]) (millis int64) {
	for _, m := range t.All() {
		millis = max(millis, m.GetTime())
	}
	return millis
}

func expired[M timed](t *Table[M], c SteadyClock) (deletes []Edit) {
	for key, m := range t.All() {
		if c.since(m.GetTime()) > retention {
			deletes = append(deletes, t.Delete(key))
		}
	}
	return deletes
}

// Heartbeats say when callers were last heard from.
type Heartbeats struct {
	Table[*wire.Heard]
	clock SteadyClock
}

// Heard returns the edit that says that a caller has just been heard from.
func (h *Heartbeats) Heard(key string) Edit {
	return h.Put(key, &wire.Heard{Time: h.clock.NowMillis()})
}

// Silence returns for how long a caller has not been heard from, in this term: it could not be before.
func (h *Heartbeats) Silence(key string) time.Duration {
	last, _ := h.Get(key)
	return min(h.clock.since(last.GetTime()), time.Since(h.clock.resumed))
}
